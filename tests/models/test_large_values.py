"""Timestamps in sparse rows and vectors give the result of the same data less a constant."""

import csv
import json

import numpy as np
import onnxruntime
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse as sp
from liblinear import liblinearutil
from sklearn.metrics import log_loss, roc_auc_score

from lassoflow.configs.data import DataConfig
from lassoflow.datasets.features.cells import Cells
from lassoflow.datasets.readers.layout import IDS, VALUES
from lassoflow.datasets.sampling import joined_table
from lassoflow.datasets.source import open_data
from lassoflow.datasets.splits import SplitRule, hash_rows
from lassoflow.models import export_model, load_model
from lassoflow.models.export.matrix import save_matrix
from lassoflow.models.folder import save_model
from lassoflow.solvers import BlockProximalClassifier, L1LogisticRegression
from support.online import Updated
from support.reading import source_of
from support.trained import linear_model_of

EPOCH, N = 1_700_000_000, 600
RANDOM = np.random.default_rng(0)
SECONDS, NOISE = RANDOM.uniform(1, 100, N).round(3), RANDOM.normal(size=N).round(3)
Y = (SECONDS + RANDOM.normal(0, 12, N) > 50).astype(int)


def written(path, times, y=Y):
    """Rows of a time and some noise, in the format that the suffix names."""
    X = np.column_stack([times, NOISE])
    rows = list(zip(y.tolist(), X.tolist(), strict=True))
    if path.suffix == ".npz":
        sp.save_npz(path, sp.csr_matrix(X))
        np.savez(path, **dict(np.load(path)), y=y)
    elif path.suffix == ".parquet":
        pq.write_table(pa.table({"label": y, "v": X.tolist()}), path)
    elif path.suffix == ".jsonl":
        path.write_text("".join(json.dumps({"label": k, "v": x}) + "\n" for k, x in rows))
    else:
        form = "{} 1:{} 2:{}\n" if path.suffix == ".svm" else "{} |f at:{} z:{}\n"
        path.write_text("".join(form.format(k, *x).replace("1:0.0 ", "") for k, x in rows))
    return path


def fitted(path, *settings):
    """On all rows, so that two files' models can be compared."""
    held_out = f"data.validation={path}", f"data.test={path}"
    return linear_model_of(path, "search.Cs=1", "refine.tol=1e-8", *held_out, *settings)


def assert_standalone_exports_agree(model, path, folder):
    for format in "python", "c":
        export_model(model, format, folder / f"model.{format}", check=str(path))


@pytest.mark.parametrize("suffix", [".svm", ".vw", ".npz", ".parquet", ".jsonl"])
def test_timestamps_score_as_the_shifted_data_does(tmp_path, suffix):
    raw = written(tmp_path / f"raw{suffix}", EPOCH + SECONDS)
    small = written(tmp_path / f"small{suffix}", SECONDS)
    save_model(fitted(raw), tmp_path / "model")
    model = load_model(tmp_path / "model")
    found, expected = model.predict_proba(raw)[:, 1], fitted(small).predict_proba(small)[:, 1]
    assert roc_auc_score(Y, found) > 0.95
    np.testing.assert_allclose(found, expected, atol=1e-3)
    assert_standalone_exports_agree(model, raw, tmp_path)


def test_every_route_gives_the_same_score(tmp_path):
    raw = written(tmp_path / "raw.svm", EPOCH + SECONDS)
    model, X = fitted(raw), np.column_stack([EPOCH + SECONDS, NOISE])
    expected = model.predict_proba(raw)
    dicts = [{1: at, 2: z} for at, z in X.tolist()]
    lines = [{"line": line} for line in raw.read_text().splitlines()]
    for rows in X, sp.csr_matrix(X), dicts, lines:
        np.testing.assert_allclose(model.predict_proba(rows), expected, atol=1e-9)
    np.testing.assert_allclose(model.predict_proba(dicts[0]), expected[:1], atol=1e-9)

    export_model(model, "liblinear", tmp_path / "liblinear")
    peer = liblinearutil.load_model(str(tmp_path / "liblinear"))
    chances = liblinearutil.predict([], sp.csr_matrix(X), peer, "-b 1 -q")[2]
    np.testing.assert_allclose(np.array(chances)[:, 0], expected[:, 1], atol=1e-6)

    export_model(model, "onnx", tmp_path / "model.onnx")
    with open_data(DataConfig(path=str(raw))) as data:
        save_matrix(model, data, tmp_path / "reduced.npz")
    features = {"features": sp.load_npz(tmp_path / "reduced.npz").toarray()}
    chances = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, features)[1]
    np.testing.assert_allclose(chances, expected, atol=1e-5)

    export_model(model, "csv", tmp_path / "weights.csv")
    first = next(csv.DictReader((tmp_path / "weights.csv").read_text().splitlines()))
    np.testing.assert_allclose(X[:, 0] - float(first["center"]), features["features"][:, 0], 1e-6)


@pytest.mark.parametrize("suffix", [".svm", ".parquet"])
def test_a_timestamp_that_some_rows_lack_tells_by_its_value_and_its_presence(tmp_path, suffix):
    has_time = np.arange(N) % 3 > 0
    y = np.where(has_time, Y, 1)
    raw = written(tmp_path / f"raw{suffix}", (EPOCH + SECONDS) * has_time, y)
    model = fitted(raw)
    chances = model.predict_proba(raw)[:, 1]
    assert roc_auc_score(y[has_time], chances[has_time]) > 0.95
    assert chances[~has_time].min() > 0.9
    assert {"1 is present", "v[0] is present"} & {*model.feature_names}
    assert model.origin.last_id in (2, None)
    assert_standalone_exports_agree(model, raw, tmp_path)
    assert "reduced matrix" in export_model(model, "liblinear", tmp_path / "liblinear")[0]


def test_hashed_ids_streams_and_lists_of_integers_keep_the_differences(tmp_path):
    raw = written(tmp_path / "raw.svm", EPOCH + SECONDS)
    for model in fitted(raw, "features.hashing=8"), Updated(raw, tmp_path / "online").model:
        assert roc_auc_score(Y, model.predict_proba(raw)[:, 1]) > 0.95
        assert_standalone_exports_agree(model, raw, tmp_path)
    whole = np.column_stack([1000 * (EPOCH + SECONDS), np.arange(N) % 5]).astype(np.int64)
    pq.write_table(pa.table({"label": Y, "v": whole.tolist()}), path := tmp_path / "ms.parquet")
    assert roc_auc_score(Y, fitted(path).predict_proba(path)[:, 1]) > 0.95


def test_only_values_that_need_it_are_held_as_doubles_and_a_rows_hash_ignores_that(tmp_path):
    (narrow,) = source_of(written(tmp_path / "a.svm", SECONDS)).batches()
    (wide,) = source_of(written(tmp_path / "b.svm", np.append(SECONDS[:-1], EPOCH + 1))).batches()
    assert [b[VALUES].type.value_type for b in (narrow, wide)] == [pa.float32(), pa.float64()]
    np.testing.assert_array_equal(*(hash_rows(Cells(b), [])[:-1] for b in (narrow, wide)))
    assert joined_table([narrow, wide])[VALUES][-1][0].as_py() == EPOCH + 1


def test_rows_a_second_apart_differ_but_a_released_models_split_stays_as_it_was():
    ids = pa.array([[1], [1]], pa.list_(pa.uint64()))
    rows = pa.table({IDS: ids, VALUES: [[EPOCH + 1.0], [EPOCH + 2.0]]})
    assert len({*hash_rows(Cells(rows), [])}) == 2
    rounded = rows.set_column(1, VALUES, pa.array([[1.7e9]] * 2, pa.list_(pa.float32())))
    released = SplitRule(method="hash", seed=0, columns=())
    np.testing.assert_array_equal(*(released.positions(Cells(own)) for own in (rows, rounded)))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("edges", [[50], [33, 66]])
@pytest.mark.parametrize(
    "model",
    [L1LogisticRegression(), BlockProximalClassifier(), BlockProximalClassifier(penalty="l0")],
    ids=["l1", "blocks", "l0"],
)
def test_the_estimators_reach_the_optimum_of_the_shifted_data(model, edges):
    y = np.digitize(SECONDS + np.random.default_rng(1).normal(0, 12, N), edges)
    small, large = (np.column_stack([start + SECONDS, NOISE]) for start in (0, EPOCH))
    losses = [log_loss(y, model.fit(X, y).predict_proba(X)) for X in (small, large)]
    assert losses[1] == pytest.approx(losses[0], rel=1e-3)
