"""The commands export and transform."""

import runpy
from dataclasses import replace

import pytest
import scipy.sparse as sp
import xgboost

from lassoflow.cli.main import run
from lassoflow.models import load_model
from lassoflow.models.folder import save_model
from lassoflow.models.trees import Trees
from support.trained import as_svmlight, linear_model_of, numbered_rows


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Holds rows.svm, and the models `linear` and `boosted`."""
    folder, (X, y) = tmp_path_factory.mktemp("reuse"), numbered_rows()
    model = linear_model_of(as_svmlight(X, y, folder / "rows.svm"))
    booster = xgboost.train({"nthread": 1}, xgboost.DMatrix(model.transform(X), y > 0), 1)
    save_model(model, folder / "linear")
    save_model(replace(model, trees=Trees(booster, "scratch")), folder / "boosted")
    return folder


@pytest.fixture
def command(folder, capsys, monkeypatch):
    monkeypatch.chdir(folder)
    return lambda line: (run(line.split()), *capsys.readouterr())


@pytest.mark.parametrize("format", ["liblinear", "onnx", "csv"])
def test_export_says_when_it_leaves_trees_out(command, folder, format):
    for name in ["linear", "boosted"]:
        status, out, err = command(f"export {name} --format {format} --out new/{name}")
        assert (status, out, "without the trees" in err) == (0, "", name == "boosted")
    assert (folder / "new/linear").read_bytes() == (folder / "new/boosted").read_bytes() != b""


@pytest.mark.parametrize("name", ["linear", "boosted"])
def test_a_whole_model_is_exported_and_checked(command, folder, name):
    status, out, err = command(f"export {name} --format python --out {name}.py --check rows.svm")
    assert (status, out, "on 400 rows" in err, "without the trees" in err) == (0, "", True, False)
    assert runpy.run_path(f"{name}.py")["CLASSES"] == [-1, 1]


def test_transform_writes_the_reduced_matrix(command, folder):
    status, _, err = command("transform linear rows.svm --out reduced.npz")
    assert (status, "wrote 400 rows" in err) == (0, True)
    assert (sp.load_npz("reduced.npz") != load_model("linear").transform("rows.svm")).nnz == 0


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("transform linear rows.svm --out rows.svm", "the data itself"),
        ("transform linear absent.svm --out reduced.svm", "does not exist"),
        ("transform linear rows.svm --out rows.svm/reduced.svm", "cannot write"),
        ("export linear --format csv --out linear", "is a folder"),
        ("export linear --format pmml --out model.pmml", "'liblinear', 'onnx', 'csv'"),
        ("export linear --format sql --out model.sql", "numbered features"),
        ("export linear --format c --out rows.svm --check rows.svm", "the data itself"),
        ("export linear --format csv --out w.csv --check rows.svm", "can be checked"),
        ("predict linear rows.svm --explain 0", "1 to 1,000"),
        ("predict linear rows.svm --adverse", "needs --explain"),
    ],
)
def test_bad_arguments_name_their_cause_and_change_nothing(command, folder, line, cause):
    def contents():
        return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}

    before = contents()
    status, out, err = command(line)
    assert (status, out, contents()) == (2, "", before)
    assert cause in err
