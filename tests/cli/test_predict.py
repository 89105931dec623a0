"""What `predict` writes besides the scores, and in which formats."""

import io
import json

import numpy as np
import pandas as pd
import pytest

from lassoflow.models.folder import save_model
from support.commands import command as command
from support.pipeline import additive_table, as_csv
from support.trained import linear_model_of

SIGNATURE = b"\x90ff."
READERS = {
    "csv": lambda path: pd.read_csv(path, dtype={"id": str}, float_precision="round_trip"),
    "parquet": pd.read_parquet,
    "jsonl": lambda path: pd.DataFrame(map(json.loads, path.read_text().splitlines())),
}


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    model = linear_model_of(as_csv(additive_table(600), folder), label="bought")
    save_model(model, folder / "model")
    rows = additive_table(20, seed=1).assign(id=[f"{n:03}" for n in range(20)], prediction="=1+1")
    return model, folder / "model", rows, as_csv(rows, folder, "new.csv")


@pytest.mark.parametrize("suffix", READERS)
def test_columns_are_kept_in_the_format_of_the_suffix(command, shop, suffix, tmp_path):
    model, folder, rows, file = shop
    keep = ["--keep", "id", "--keep", "bought", "--keep", "prediction"]
    command("predict", folder, file, *keep, "--out", out := tmp_path / f"scores.{suffix}")
    table = READERS[suffix](out)
    assert list(table) == ["prediction", "probability", "id", "bought", "prediction_"]
    assert table["probability"].tolist() == model.predict_proba(file)[:, 1].tolist()
    assert table[["id", "bought"]].to_dict() == rows[["id", "bought"]].to_dict()
    assert {*table["prediction_"]} == {"'=1+1" if suffix == "csv" else "=1+1"}


def test_a_column_to_keep_must_be_there(command, shop):
    printed = command("predict", shop[1], shop[3], "--keep", "number", status=2)
    assert (printed.out, "no column 'number' to keep" in printed.err) == ("", True)


def test_raw_files_are_all_scored_with_their_paths_and_offsets(command, tmp_path):
    rng = np.random.default_rng(0)
    for at in range(200):
        folder = tmp_path / "classes" / ["clean", "flagged"][at % 2]
        folder.mkdir(exist_ok=True, parents=True)
        (folder / str(at)).write_bytes(rng.bytes(9) + SIGNATURE * (at % 2) + rng.bytes(9))
    model = linear_model_of(tmp_path / "classes", "features.columns.content.max_bytes=30")
    save_model(model, tmp_path / "model")
    files = {".hidden": b"ab" + SIGNATURE, "LICENSE": b"", "long": bytes(30) + SIGNATURE, "z": b"z"}
    (inbox := tmp_path / "inbox").mkdir()
    for name, content in files.items():
        (inbox / name).write_bytes(content)
    printed = command("predict", tmp_path / "model", inbox, "--explain", 1).out
    table = pd.read_csv(io.StringIO(printed))
    reasons = ["feature_1", "contribution_1", "value_1", "offset_1", "base"]
    assert list(table)[2:] == [*reasons, "truncated", "path"]
    assert table["path"].tolist() == [str(inbox / name) for name in files]
    assert table["truncated"].tolist() == [False, False, True, False]
    assert table["prediction"].tolist() == ["flagged", "clean", "clean", "clean"]
    assert table.loc[0, ["feature_1", "offset_1"]].tolist() == ["content.bytes[90 66 66 2e]", 2]
    assert table["probability"].tolist() == pytest.approx(model.predict_proba(inbox)[:, 1])
