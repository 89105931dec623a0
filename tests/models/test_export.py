"""Each exported file is scored by its format's own runtime."""

import csv
import json
import sys
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import scipy.sparse as sp

from lassoflow.configs.data import DataConfig
from lassoflow.core.errors import InputError
from lassoflow.datasets.source import open_data
from lassoflow.models import export_model
from lassoflow.models.export.matrix import save_matrix
from lassoflow.models.output import as_spreadsheet_text
from support.exports import liblinear_scores
from support.pipeline import additive_table, as_csv, pets_table
from support.trained import as_svmlight, linear_model_of, numbered_rows


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    """By name, a model and the file that it was trained on."""
    folder = tmp_path_factory.mktemp("tables")
    two, three = as_csv(additive_table(1000), folder), as_csv(pets_table(600), folder, "pets.csv")
    binary = linear_model_of(two, label="0")
    return {
        "two classes": (binary, two),
        "threshold": (replace(binary, threshold=0.2), two),
        "no features": (linear_model_of(two, "search.Cs=1e-6", label="0"), two),
        "three classes": (linear_model_of(three, label="0"), three),
    }


@pytest.mark.parametrize("labels", [(-1, 1), (0, 1), (2, 7)])
def test_liblinear_scores_the_original_file_alike(tmp_path, labels):
    data = as_svmlight(*numbered_rows(labels), tmp_path / "rows.svm")
    model = linear_model_of(data)
    assert 0 < model.nnz < 30
    assert export_model(model, "liblinear", tmp_path / "model") == []
    predicted, chances = liblinear_scores(tmp_path / "model", data)
    np.testing.assert_array_equal(predicted, model.predict(data))
    np.testing.assert_allclose(chances[labels[1]], model.predict_proba(data)[:, 1], rtol=1e-12)


@pytest.mark.parametrize("format", ["svmlight", "npz", "npz with an empty first column"])
def test_ids_from_zero_move_up_by_one(tmp_path, format):
    X, y = numbered_rows()
    if format == "svmlight":
        data = as_svmlight(X, y, tmp_path / "rows.svm", zero_based=True)
    else:
        X = X if format == "npz" else sp.hstack([0 * X[:, :1].toarray(), X], format="csr")
        sp.save_npz(data := tmp_path / "rows.npz", X)
        np.savez(data, **np.load(data), y=y)
    model = linear_model_of(data)
    (note,) = export_model(model, "liblinear", tmp_path / "model")
    assert "i + 1" in note
    _, chances = liblinear_scores(tmp_path / "model", as_svmlight(X, y, tmp_path / "from_one.svm"))
    np.testing.assert_allclose(chances[1], model.predict_proba(data)[:, 1], rtol=1e-12)


@pytest.mark.parametrize("name", ["two classes", "no features", "three classes"])
def test_liblinear_scores_a_tables_reduced_matrix_alike(tables, name, tmp_path):
    model, data = tables[name]
    notes = " ".join(export_model(model, "liblinear", tmp_path / "model"))
    assert "lassoflow transform" in notes
    assert f"1 is {model.classes[1]}" in notes
    with open_data(DataConfig(path=data)) as opened:
        save_matrix(model, opened, tmp_path / "rows.svm")
    predicted, chances = liblinear_scores(tmp_path / "model", tmp_path / "rows.svm")
    np.testing.assert_array_equal(model.classes[np.int64(predicted)], model.predict(data))
    if name == "three classes":
        assert "not a softmax" in notes
    else:
        np.testing.assert_allclose(chances[1], model.predict_proba(data)[:, 1], atol=1e-6)


def test_a_threshold_that_liblinear_cannot_hold_is_named(tables, tmp_path):
    assert (
        "threshold of 0.2" in export_model(tables["threshold"][0], "liblinear", tmp_path / "m")[-1]
    )


def test_huge_ids_are_refused_unless_reduced(tmp_path):
    (data := tmp_path / "rows.svm").write_text(f"1 {2**64 - 1}:1\n0 3:1\n1 {2**64 - 1}:2\n" * 30)
    model = linear_model_of(data)
    with pytest.raises(InputError, match="--reduced"):
        export_model(model, "liblinear", tmp_path / "model")
    assert [file.name for file in tmp_path.iterdir()] == ["rows.svm"]
    export_model(model, "liblinear", tmp_path / "model", reduced=True)
    _, chances = liblinear_scores(tmp_path / "model", model.transform(data).astype(float))
    np.testing.assert_allclose(chances[1], model.predict_proba(data)[:, 1], rtol=1e-12)


def check_onnx(model, data, file):
    export_model(model, "onnx", file)
    onnx.checker.check_model(file, full_check=True)
    session = onnxruntime.InferenceSession(file)
    labels, chances = session.run(None, {"features": model.transform(data).toarray()})
    np.testing.assert_allclose(chances, model.predict_proba(data), atol=1e-5)
    np.testing.assert_array_equal(labels, model.predict(data))
    metadata = session.get_modelmeta().custom_metadata_map
    assert json.loads(metadata["feature_names"]) == model.feature_names


@pytest.mark.parametrize("name", ["two classes", "threshold", "no features", "three classes"])
def test_onnxruntime_scores_alike(tables, name, tmp_path):
    check_onnx(*tables[name], tmp_path / "model.onnx")


def test_onnx_keeps_integer_labels(tmp_path):
    data = as_svmlight(*numbered_rows((2, 5, 9)), tmp_path / "rows.svm")
    check_onnx(linear_model_of(data), data, tmp_path / "model.onnx")


def test_onnx_without_its_package_says_what_to_install(tables, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(InputError, match="pip install onnx"):
        export_model(tables["two classes"][0], "onnx", tmp_path / "model.onnx")


@pytest.mark.parametrize("name", ["two classes", "no features", "three classes"])
def test_the_csv_holds_every_weight_exactly(tables, name, tmp_path):
    model, _ = tables[name]
    export_model(model, "csv", tmp_path / "weights.csv")
    table = pd.read_csv(tmp_path / "weights.csv", index_col="feature")
    assert list(table.index) == [*model.feature_names, "(intercept)"]
    weights = table.iloc[:, : len(model.weights)]
    np.testing.assert_array_equal(weights, np.vstack([model.weights.T, model.intercepts]))
    by_class = [f"weight_{label}" for label in model.classes]
    assert list(weights) == (by_class if name == "three classes" else ["weight"])


def test_an_odds_ratio_is_for_one_unit_of_the_column_itself(tmp_path):
    rows = additive_table().eval("size = 29 * size + 100")
    model = linear_model_of(as_csv(rows, tmp_path), "features.columns.size.bins=0", label="bought")
    export_model(model, "csv", tmp_path / "weights.csv")
    line = pd.read_csv(tmp_path / "weights.csv", index_col="feature").loc["size"]
    no, yes = model.predict_proba(rows.iloc[[0, 0]].assign(size=[90, 91])).T
    assert line["odds_ratio"] == pytest.approx((yes / no)[1] / (yes / no)[0])
    assert (line["center"], line["scale"]) == pytest.approx((100, 29), rel=0.05)


def test_a_name_that_is_a_formula_stays_text_in_the_csv(tmp_path):
    table = additive_table(500).rename(columns={"colour": '=SUM(1,"2")'})
    export_model(linear_model_of(as_csv(table, tmp_path), label="0"), "csv", tmp_path / "w.csv")
    with open(tmp_path / "w.csv", newline="") as file:
        names = [row[0] for row in csv.reader(file)]
    assert '\'=SUM(1,"2")=black' in names
    assert not any(name.startswith("=") for name in names)


@pytest.mark.parametrize(
    ("text", "cell"),
    [
        *[(plain, plain) for plain in ["-1.5e3", "-", "a-b", "x=1", "a; b"]],
        *[(formula, f"'{formula}") for formula in ["=A1", "+A1", "-A1", "@A1", " =A1", "\tx"]],
        ("a;=A1", "a;'=A1"),
        ("a\r=A1", "a\n'=A1"),
    ],
)
def test_spreadsheet_text(text, cell):
    assert as_spreadsheet_text(text) == cell
