"""What score-batch says of the rows that it scored."""

import numpy as np
import pytest

from lassoflow.flows import score_batch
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


@pytest.mark.parametrize(
    ("change", "warning"),
    [
        ({"size": np.nan}, "column 'size' is missing in 100%"),
        ({"colour": "mauve"}, "'colour' has values that training never saw, such as 'mauve'"),
        ({"size": ROWS["size"] + 3}, "the scores have moved"),
    ],
)
def test_rows_that_stray_draw_a_warning(shop, tmp_path, change, warning):
    scores, _ = scored(shop, ROWS.assign(**change), tmp_path)
    assert warning in scores.figures.warnings[0]
