"""The commands, in this process."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

from lassoflow.cli.main import run
from lassoflow.models import load_model
from support.pipeline import QUICK, additive_table, as_csv, as_flags

FAST = ["--no-prefect", *as_flags(QUICK)]
METRICS = {"auc", "accuracy", "log_loss"}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return as_csv(additive_table(1500), tmp_path_factory.mktemp("data"))


@pytest.fixture(scope="module")
def model(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("out") / "model"
    assert run(["train", data, "--label", "bought", "--out", str(folder), *FAST]) == 0
    return folder


def test_train_prints_json_alone_on_standard_output(command, data):
    printed = command("train", data, "--label", "0", "--json", *FAST)
    result = json.loads(printed.out)
    assert set(result) >= {"run_id", "model", "path", "chosen", "champion", "test", "seconds"}
    keys = {"C", "nnz", "objective", "outcome", *METRICS}
    assert [set(point) for point in result["path"]] == [keys] * 4
    assert set(result["chosen"]) == {"C", "nnz", "gap", "problem"}
    assert set(result["test"]["linear"]) == set(result["test"]["xgboost"]) >= METRICS
    assert {"ingest", "build", "search", "choose", "refine", "xgboost"} <= set(result["seconds"])
    assert load_model(result["model"]).kind == result["champion"]
    assert "search: done" in printed.err


def test_the_output_leads_with_the_result_and_the_columns(command, data, model):
    lines = command("train", data, "--label", "bought", *FAST).out.splitlines()
    (champion,) = [line for line in lines[:4] if "<- winner" in line]
    assert any(line.startswith(f"Chosen: C={load_model(model).fit.C:.3g} ") for line in lines)
    first = next(at for at, line in enumerate(lines) if line.startswith("column ")) + 1
    assert lines[first].split()[0] == load_model(model).account.columns[0].name
    assert champion.split()[0] == load_model(model).kind


def test_select_stops_after_refinement(command, data, tmp_path):
    printed = command("select", data, "--label", "bought", "--json", "--out", tmp_path, *FAST)
    result = json.loads(printed.out)
    assert set(result) >= {"run_id", "model", "path", "chosen", "report", "seconds"}
    assert "test" not in result
    assert "xgboost" not in result["seconds"]
    assert load_model(tmp_path).transform(data).shape == (1500, result["chosen"]["nnz"])


def test_select_writes_the_reduced_matrix(command, data, tmp_path):
    arguments = ["select", data, "--label", "bought", "--out", tmp_path / "selector", *FAST]
    assert ".npz" in command(*arguments, "--matrix", tmp_path / "rows.doc", status=2).err
    assert list(tmp_path.iterdir()) == []
    command(*arguments, "--matrix", tmp_path / "rows.npz")
    expected = load_model(tmp_path / "selector").transform(data)
    np.testing.assert_array_equal(sp.load_npz(tmp_path / "rows.npz").toarray(), expected.toarray())


def test_predict_writes_one_row_for_each_in_order(command, data, model, tmp_path):
    printed = command("predict", model, data).out
    table = pd.read_csv(io.StringIO(printed), dtype=str)
    expected = load_model(model).predict_proba(data)[:, 1]
    assert list(table) == ["prediction", "probability"]
    np.testing.assert_array_equal(table["probability"].map(float), expected)
    np.testing.assert_array_equal(table["prediction"], np.where(expected > 0.5, "yes", "no"))
    assert command("predict", model, data, "--out", tmp_path / "p.csv").out == ""
    assert (tmp_path / "p.csv").read_text() == printed


def test_predict_ignores_and_counts_ids_that_training_never_saw(command, tmp_path):
    (tmp_path / "train.svm").write_text("1 1:1 5:1\n0 2:1\n")
    (tmp_path / "new.svm").write_text("1 1:1\n1 1:1 9:1 10:1\n")
    command("select", tmp_path / "train.svm", "--out", tmp_path / "model", *FAST)
    printed = command("predict", tmp_path / "model", tmp_path / "new.svm")
    _, plain, widened = printed.out.splitlines()
    assert plain == widened
    assert plain.startswith("1,")
    assert printed.err == "warning: ignored ids above 5, the largest in training: 2 in all\n"


def test_predict_passes_on_the_readers_guesses(command, data, model, tmp_path):
    (tmp_path / "bare.csv").write_text(Path(data).read_text().partition("\n")[2])
    assert "no header" in command("predict", model, tmp_path / "bare.csv").err


def test_a_failed_predict_leaves_the_earlier_output(command, data, model, tmp_path):
    (tmp_path / "bad.csv").write_text(Path(data).read_text() + "no,red,huge,0,s1\n")
    (tmp_path / "p.csv").write_text("earlier")
    printed = command("predict", model, tmp_path / "bad.csv", "--out", tmp_path / "p.csv", status=2)
    assert "huge" in printed.err
    assert sorted(file.name for file in tmp_path.iterdir()) == ["bad.csv", "p.csv"]
    assert (tmp_path / "p.csv").read_text() == "earlier"


def test_predict_never_overwrites_its_input(command, data, model):
    assert "the data itself" in command("predict", model, data, "--out", data, status=2).err


def test_inspect_describes_a_table(command, data):
    report = json.loads(command("inspect", data, "--label", "bought", "--json").out)
    assert (report["rows"], report["skipped_rows"]) == (1500, 0)
    assert report["labels"] == additive_table(1500)["bought"].value_counts().to_dict()
    assert (report["columns"]["size"], report["columns"]["shop"]) == ("numeric", "categorical")
    assert "rows: 1,500" in command("inspect", data, "--label", "bought").out


def test_users_text_cannot_drive_the_terminal(command, tmp_path):
    (tmp_path / "rows.csv").write_text("label,x\n" + "[bold]a,1\nb\x1b[2J,2\n" * 20)
    printed = command("inspect", tmp_path / "rows.csv").out
    assert "[bold]a" in printed
    assert "\x1b" not in printed


@pytest.mark.parametrize("mode", [["--no-prefect"], []], ids=["plain", "prefect"])
@pytest.mark.parametrize(
    ("content", "flags", "cause"),
    [
        (None, [], "does not exist"),
        ("", [], "empty"),
        ("1 1:1\n0 2:1\n1 3:x\n", [], "line 3"),
        ("1 1:1\n0 2:nan\n", [], "line 2"),
        ("1 1:1\n1 2:1\n", [], "one class"),
        ("y,x\n1,2\n0,3\n", ["--label", "z"], "'z'"),
        ("1 1:1\n0 2:1\n", ["--set", "search.toll=1"], "'search.tol'"),
        ("1 1:1\n0 2:1\n", ["--out", __file__], "not a folder"),
    ],
)
def test_bad_input_gets_one_line(command, tmp_path, home, content, flags, cause, mode):
    if content is not None:
        (tmp_path / "rows").write_text(content)
    printed = command("train", tmp_path / "rows", *flags, *mode, status=2)
    (line,) = printed.err.splitlines()
    assert line.startswith("error: ")
    assert cause in line.replace(str(tmp_path), "")
    assert printed.out == ""
    assert not (home / "prefect").exists()


def test_a_missing_model_or_data_argument_is_explained(command, data):
    assert "no such model" in command("predict", "nowhere", data, status=2).err
    assert "--config demo" in command("train", status=2).err


def test_clearing_the_cache_keeps_models(command, data):
    result = json.loads(command("train", data, "--label", "bought", "--json", *FAST).out)
    entries = json.loads(command("cache", "--json").out)
    assert {"ingest", "build", "search"} <= {entry["stage"] for entry in entries}
    assert (
        json.loads(command("cache", "--older-than", "1", "--max-size", "1GB", "--json").out) == []
    )
    assert "10GB" in command("cache", "--max-size", "plenty", status=2).err
    assert "Removed" in command("cache", "--clear").out
    assert json.loads(command("cache", "--json").out) == []
    assert len(load_model(result["model"]).predict(data)) == 1500
