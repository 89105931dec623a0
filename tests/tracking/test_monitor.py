"""What score-batch says of the rows that it scored."""

import json
import runpy

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

from lassoflow.flows import score_batch
from lassoflow.models import load_model
from support.nights import Nights, rows_of
from support.pipeline import as_csv

ROWS = rows_of(20, 22).drop(columns="bought")


@pytest.fixture(scope="module")
def shop(home, tmp_path_factory):
    nights = Nights(tmp_path_factory.mktemp("shop"), "shop")
    nights.train(13)
    return nights


def scored(shop, rows, folder):
    named = ["registry.name=shop", "tracking.experiment=shop"]
    scores = score_batch.fn(data=as_csv(rows, folder), out=str(folder / "p.csv"), overrides=named)
    experiment = shop.client.get_experiment_by_name("shop").experiment_id
    return scores, shop.client.search_runs([experiment], max_results=1)[0].data.metrics


def test_ordinary_rows_are_measured_and_draw_no_warning(shop, tmp_path):
    scores, metrics = scored(shop, ROWS, tmp_path)
    chances = np.loadtxt(scores.out, delimiter=",", skiprows=1, usecols=1)
    assert metrics["score/p90"] == pytest.approx(np.percentile(chances, 90))
    assert metrics["missing/size"] == pytest.approx(ROWS["size"].isna().mean())
    assert (metrics["unseen/colour"], scores.figures.warnings) == (0, [])


@pytest.mark.parametrize("suffix", ["parquet", "jsonl"])
def test_the_output_names_its_model_whose_run_holds_the_export(shop, tmp_path, suffix):
    out, named = tmp_path / f"p.{suffix}", ["registry.name=shop"]
    score_batch.fn(data=as_csv(ROWS, tmp_path), out=str(out), overrides=named, keep=["colour"])
    if suffix == "parquet":
        table = pd.read_parquet(out)
        about = {k.decode(): v.decode() for k, v in pq.read_schema(out).metadata.items()}
    else:
        table = pd.read_json(out, lines=True)
        about = json.loads((tmp_path / "p.jsonl.meta.json").read_text())
    assert about["model"] == "models:/shop/1"
    assert table["colour"].tolist() == ROWS["colour"].tolist()
    kind = load_model(about["model"]).kind
    export = shop.client.download_artifacts(about["run_id"], f"export/{kind}.py", str(tmp_path))
    chances = runpy.run_path(export)["predict_proba"](ROWS.iloc[0].to_dict())
    assert chances[1] == pytest.approx(table["probability"][0], abs=1e-6)


@pytest.mark.parametrize(
    ("change", "warning"),
    [
        ({"size": np.nan}, "column 'size' is missing in 100%"),
        ({"colour": "mauve"}, "'colour' has values that training never saw, such as 'mauve'"),
        ({"size": ROWS["size"] + 3}, "the scores have shifted"),
    ],
)
def test_rows_that_stray_draw_a_warning(shop, tmp_path, change, warning):
    scores, _ = scored(shop, ROWS.assign(**change), tmp_path)
    assert warning in " ".join(scores.figures.warnings)
