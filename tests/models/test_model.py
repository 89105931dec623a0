import csv
import io
import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse as sp
from scipy.special import softmax

from lassoflow.core.errors import InputError
from lassoflow.core.storage import write_checked
from lassoflow.datasets import read_svmlight
from lassoflow.datasets.targets.classes import ClassTarget
from lassoflow.flows.pipeline import select, train
from lassoflow.models import load_model
from lassoflow.models.folder import save_model
from lassoflow.models.predictions import prediction_tables
from lassoflow.models.tables import write_csv
from support.pipeline import additive_table, as_csv, quick_config


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    path = as_csv(additive_table(1500), tmp_path_factory.mktemp("data"))
    return train(quick_config(path, label="bought")).folders


@pytest.fixture
def copy(folders, tmp_path):
    return shutil.copytree(folders["xgboost"], tmp_path / "model")


def with_classes(model, *classes):
    origin = model.origin.model_copy(update={"target": ClassTarget(classes=classes).typed(False)})
    return replace(model, origin=origin)


def predictions(model, rows):
    text = io.StringIO()
    write_csv(prediction_tables(model, rows), text)
    return list(csv.DictReader(io.StringIO(text.getvalue())))


@pytest.mark.parametrize("kind", ["linear", "xgboost"])
def test_every_form_of_rows_scores_alike(folders, kind, tmp_path):
    model, rows = load_model(folders[kind]), additive_table(50, seed=1)
    expected = model.predict_proba(rows)
    unlabelled = rows.drop(columns="bought").iloc[:, ::-1]
    unlabelled.to_parquet(tmp_path / "rows.parquet")
    for form in [
        as_csv(rows, tmp_path),
        (as_csv(rows[:20], tmp_path, "a.csv"), as_csv(rows[20:], tmp_path, "b.csv")),
        tmp_path / "rows.parquet",
        pa.Table.from_pandas(unlabelled),
        unlabelled.astype({"colour": "category"}).rename(columns=str.upper),
    ]:
        np.testing.assert_allclose(model.predict_proba(form), expected, rtol=1e-6)
    np.testing.assert_array_equal(model.predict_proba(rows.iloc[[7]]), expected[[7]])
    assert model.predict_proba(rows.iloc[:0]).shape == (0, 2)


def test_a_selector_gives_the_columns_that_the_weights_multiply(folders):
    model, rows = load_model(folders["linear"]), additive_table(50, seed=1)
    matrix, chances = model.transform(rows), model.predict_proba(rows)
    assert matrix.shape == (50, len(model.feature_names))
    assert model.weights.all()
    log_odds = np.log(chances[:, 1] / chances[:, 0])
    np.testing.assert_allclose(matrix @ model.weights[0] + model.intercepts[0], log_odds)


def test_a_missing_column_is_named(folders):
    with pytest.raises(InputError, match="'colour'"):
        load_model(folders["linear"]).predict(additive_table(5).drop(columns="colour"))


@pytest.mark.parametrize("base", [0, 1])
def test_svmlight_models_score_files_matrices_and_lines_alike(tmp_path, base):
    lines = [f"{k % 2 * 2 - 1:+} {k % 2 + base}:1 {k + 2 + base}:0.5" for k in range(90)]
    (tmp_path / "rows.svm").write_text("\n".join(lines))
    X, y = read_svmlight(tmp_path / "rows.svm")
    for folder in train(quick_config(tmp_path / "rows.svm")).folders.values():
        model = load_model(folder)
        expected = model.predict_proba(tmp_path / "rows.svm")
        np.testing.assert_array_equal(model.predict(X), y)
        for form in [X, X.toarray(), pd.DataFrame({"line": lines})]:
            np.testing.assert_array_equal(model.predict_proba(form), expected)
        nothing = model.predict_proba(pd.DataFrame({"line": ["", "1", "1:0", "9999:1"]}))
        np.testing.assert_array_equal(nothing, nothing[[0] * 4])


def test_a_matrix_keeps_its_columns_when_the_first_was_empty_in_training(tmp_path):
    y = np.arange(90) % 2
    X = sp.csr_matrix(np.column_stack([0 * y, y, np.arange(90) / 90]))
    arrays = {name: getattr(X, name) for name in ["data", "indices", "indptr", "shape"]}
    np.savez(tmp_path / "rows.npz", format="csr", y=y, **arrays)
    model = load_model(select(quick_config(tmp_path / "rows.npz")).model)
    np.testing.assert_array_equal(model.predict(X), y)


def test_the_format_holds_three_classes(folders, tmp_path):
    linear, rows = load_model(folders["linear"]), additive_table(20, seed=1)
    weights = np.random.default_rng(0).normal(size=(3, linear.nnz))
    model = replace(with_classes(linear, "a", "b", "c"), weights=weights, intercepts=np.arange(3.0))
    save_model(model, tmp_path)
    expected = softmax(linear.transform(rows) @ weights.T + np.arange(3), axis=1)
    table = pd.DataFrame(predictions(load_model(tmp_path), rows))
    np.testing.assert_allclose(table.filter(like="probability_").astype(float), expected)
    assert table["prediction"].tolist() == ["abc"[k] for k in expected.argmax(axis=1)]


@pytest.mark.parametrize(
    ("classes", "cells"),
    [
        (("-1", "1"), {"-1", "1"}),
        (("007", 'a, "b"'), {"007", 'a, "b"'}),
        (("-", "=1+1"), {"-", "'=1+1"}),
    ],
)
def test_labels_stay_text_in_the_csv(folders, classes, cells):
    model = with_classes(load_model(folders["linear"]), *classes)
    assert {row["prediction"] for row in predictions(model, additive_table(50))} == cells


def test_saving_replaces_a_model_and_keeps_other_files(folders, copy):
    (copy / "notes.txt").write_text("mine")
    save_model(load_model(folders["linear"]), copy)
    assert load_model(copy).kind == "linear"
    assert {f.name for f in copy.iterdir()} == {
        "featurizer",
        "measurements.bin",
        "model.json",
        "notes.txt",
        "weights.npy",
    }


def test_saving_never_replaces_a_strangers_file(folders, tmp_path):
    (tmp_path / "model.json").write_text("{}")
    with pytest.raises(InputError, match="not part of a lassoflow model"):
        save_model(load_model(folders["linear"]), tmp_path)
    assert (tmp_path / "model.json").read_text() == "{}"


def test_a_newer_format_is_refused(copy):
    manifest = json.loads((copy / "model.json").read_text())
    (copy / "model.json").write_text(json.dumps(manifest | {"format_version": 99}))
    with pytest.raises(InputError, match=r"format version 99.*upgrade"):
        load_model(copy)


@pytest.mark.parametrize("name", ["model.json", "weights.npy", "trees.ubj"])
@pytest.mark.parametrize("share", [0, 0.5])
def test_a_truncated_file_is_an_input_error(copy, name, share):
    content = (copy / name).read_bytes()
    (copy / name).write_bytes(content[: int(len(content) * share)])
    with pytest.raises(InputError, match=r"damaged|not a lassoflow model"):
        load_model(copy)


def test_pickled_weights_are_never_loaded(copy):
    pickled = io.BytesIO()
    np.save(pickled, np.load(copy / "weights.npy").astype(object))
    manifest = json.loads((copy / "model.json").read_text())
    del manifest["manifest_checksum"]
    manifest["checksums"]["weights.npy"] = write_checked(copy / "weights.npy", pickled.getbuffer())
    (copy / "model.json").write_text(json.dumps(manifest))
    with pytest.raises(InputError, match="allow_pickle"):
        load_model(copy)


@pytest.mark.parametrize("kind", ["linear", "xgboost"])
def test_one_row_may_be_a_dict_or_a_series(folders, kind):
    model, rows = load_model(folders[kind]), additive_table(40, seed=1)
    expected = model.predict_proba(rows)
    for at, series in rows.iterrows():
        shouted = {name.upper(): value for name, value in series.items()}
        for row in series, series.to_dict(), shouted:
            assert model.single_proba(row) == pytest.approx(expected[at], abs=1e-6)
    assert model.predict(rows.iloc[0]).tolist() == model.predict(rows)[:1].tolist()
    with pytest.raises(InputError, match="no column 'colour'"):
        model.predict_proba(rows.iloc[0].drop("colour"))
