"""What a command's output may replace, and what it may not."""

import json
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest

from lassoflow.core.errors import InputError
from lassoflow.core.storage import checksums_in
from lassoflow.flows import pipeline, score_batch
from lassoflow.models import export_model, load_model
from lassoflow.models.folder import save_model
from lassoflow.tracking.packaging import package_model
from support.online import Updated
from support.pipeline import QUICK, additive_table, as_csv, as_flags, quick_config
from support.trained import linear_model_of

ROWS = additive_table(600)
SETTINGS = [*QUICK, "search.Cs=1", "xgboost.enabled=false"]


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("made")
    model = linear_model_of(as_csv(ROWS, folder), label="bought")
    save_model(model, folder / "m")
    package_model(model, folder / "packed")
    Updated(folder / "rows.csv", folder / "stream", label="bought")
    with closing(sqlite3.connect(folder / "theirs.db")) as database:
        database.execute("CREATE TABLE t (a)")
    return folder


@pytest.fixture(autouse=True)
def here(made, tmp_path, monkeypatch):
    shutil.copytree(made, tmp_path, dirs_exist_ok=True)
    (tmp_path / "link.npz").symlink_to("stream/weights.npy")
    (tmp_path / "alias").symlink_to("m")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "arguments",
    [
        "export m --format csv --out m/model.json",
        "export m --format c --out alias/featurizer/../model.json",
        "export m --format python --out m/trees.ubj",
        "export m --format csv --out packed/MLmodel",
        "export m --format csv --out packed/data/model/weights.npy",
        "export m --format csv --out theirs.db",
        "predict m rows.csv --out m/weights.npy",
        "predict m rows.csv --out m/featurizer/vocabulary.parquet",
        "predict m rows.csv --out stream/online/standing.json",
        "transform m rows.csv --out link.npz",
        "select rows.csv --label bought --no-prefect --matrix m/featurizer/definitions.parquet",
        "train rows.csv --label bought --no-prefect --out m/featurizer",
        "train rows.csv --label bought --no-prefect --out packed/data/model/featurizer",
        "train rows.csv --label bought --no-prefect --out stream",
        "update rows.csv --label bought --no-prefect --model stream/online/replaced",
    ],
)
def test_no_output_lands_on_a_model_or_a_database(arguments, command, tmp_path):
    before = checksums_in(tmp_path)
    assert "; name another" in command(*arguments.split(), status=2).err
    assert checksums_in(tmp_path) == before


@pytest.mark.parametrize("name", ["mlflow.db", "mlflow.db-wal", "prefect/prefect.db", "cache/a/b"])
def test_no_output_lands_on_the_state_in_the_home(name, command, home):
    before = checksums_in(home)
    assert "home" in command("predict", "m", "rows.csv", "--out", home / name, status=2).err
    assert checksums_in(home) == before


def test_no_output_lands_on_its_own_input(tmp_path):
    (tmp_path / "job.yaml").write_text("seed: 1\n")
    before = checksums_in(tmp_path)
    with pytest.raises(InputError, match=r"job\.yaml is an input"):
        score_batch.fn("job.yaml", "rows.csv", "job.yaml", "m")
    with pytest.raises(InputError, match=r"rows\.csv is an input"):
        export_model(load_model("m"), "python", "rows.csv", check="rows.csv")
    assert checksums_in(tmp_path) == before


def test_the_file_beside_the_scores_is_replaced_only_if_it_is_ours(command, tmp_path):
    (beside := tmp_path / "p.csv.meta.json").write_text('{"owner": "ann"}')
    with pytest.raises(InputError, match="was not written by lassoflow"):
        score_batch.fn(data="rows.csv", out="p.csv", model="m")
    assert not (tmp_path / "p.csv").exists()
    command("predict", "m", "rows.csv", "--out", "p.csv")
    assert json.loads(beside.read_text()) == {"owner": "ann"}
    beside.unlink()
    for model in "m", "stream":
        score_batch.fn(data="rows.csv", out="p.csv", model=model)
        assert json.loads(beside.read_text())["model"] == model
    command("predict", "m", "rows.csv", "--out", "p.csv")
    assert not beside.exists()


def test_an_output_replaces_an_earlier_one_even_beside_a_model_or_in_the_home(command, home):
    for out in "m/scores.csv", home / "scores.csv":
        for model in "stream", "m":
            command("predict", model, "rows.csv", "--out", out)
        chances = np.loadtxt(out, delimiter=",", skiprows=1, usecols=1)
        np.testing.assert_allclose(chances, load_model("m").predict_proba(ROWS)[:, 1])


@pytest.mark.long
def test_a_held_model_replaces_only_nothing_or_one_that_failed_the_same_gate(command, tmp_path):
    def train(rows, out, *settings, status=0):
        options = ["--label", "bought", "--no-prefect", "--json", "--out", out]
        flags = as_flags([*SETTINGS, *settings])
        printed = command("train", as_csv(rows, tmp_path), *options, *flags, status=status)
        return json.loads(printed.out), printed.err

    floor, good = "gates.floors=[{metric: auc, at_least: 0.999}]", checksums_in(tmp_path / "m")
    held, said = train(ROWS, "m", floor, "registry.fail_on_hold=true", status=3)
    assert held["registry"]["failed_gates"] == ["floors"]
    assert checksums_in(tmp_path / "m") == good
    assert "the model in m was not replaced" in said
    assert held["warnings"][-1].endswith(f"the new model is in {held['model']}")

    assert train(ROWS, "new", floor)[0]["model"] == str(tmp_path / "new")
    np.testing.assert_array_equal(load_model("new").weights, load_model(held["model"]).weights)
    train(ROWS, "new", floor, "search.Cs=0.5")
    assert load_model("new").fit.C == 0.5
    train(ROWS, "m", "search.Cs=0.25")
    assert load_model("m").fit.C == 0.25


def test_a_run_that_fails_before_the_gates_leaves_the_model(tmp_path, monkeypatch):
    good = checksums_in(tmp_path / "m")
    monkeypatch.setattr(pipeline, "register", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        pipeline.train(quick_config("rows.csv", *SETTINGS, label="bought"), tmp_path / "m")
    assert checksums_in(tmp_path / "m") == good
