"""A saved selector, as a transformer and as a writer of matrices."""

import json
import pickle
import shutil

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.datasets import load_svmlight_file
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from lassoflow.configs.data import DataConfig
from lassoflow.core.errors import InputError
from lassoflow.datasets.source import open_data
from lassoflow.models import SavedSelector, load_model
from lassoflow.models.export import matrix as reduced
from lassoflow.models.folder import save_model
from support.pipeline import additive_table, as_csv
from support.trained import linear_model_of

ROWS = additive_table(300, seed=1).assign(count=np.arange(300.0) % 3 + 1)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("selector")
    data = as_csv(additive_table(1000).assign(count=1), tmp_path_factory.mktemp("data"))
    save_model(linear_model_of(data, "data.weight=count", label="bought"), folder)
    return folder


@pytest.fixture(scope="module")
def model(folder):
    return load_model(folder)


@pytest.fixture
def written(model, tmp_path, monkeypatch):
    """Writes rows' matrix under a name, in several batches, and gives the file and the notes."""
    monkeypatch.setattr(reduced, "_CELLS_A_ROW_GROUP", 40 * model.nnz)

    def write(name, rows=ROWS):
        parts = as_csv(rows[:100], tmp_path, "a.csv"), as_csv(rows[100:], tmp_path, "b.csv")
        with open_data(DataConfig(path=parts)) as data:
            count, notes = reduced.save_matrix(model, data, tmp_path / name)
        assert count == len(rows)
        return tmp_path / name, " ".join(notes)

    return write


def test_it_feeds_raw_rows_to_a_tuned_pipeline(folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "copy")
    pipeline = make_pipeline(SavedSelector(copy), LogisticRegression())
    grid = GridSearchCV(pipeline, {"logisticregression__C": [1e-6, 1]}, cv=2)
    grid.fit(ROWS.drop(columns="bought"), ROWS["bought"])
    assert grid.best_params_ == {"logisticregression__C": 1}
    pickled, expected = pickle.dumps(grid), grid.predict_proba(ROWS)
    shutil.rmtree(copy)
    np.testing.assert_array_equal(pickle.loads(pickled).predict_proba(ROWS), expected)


def test_it_needs_no_fit_and_names_its_columns(folder, model):
    selector = SavedSelector(folder, sparse_output=False).set_output(transform="pandas")
    table = clone(selector).transform(ROWS[5:])
    expected = model.transform(ROWS[5:]).toarray()
    pd.testing.assert_frame_equal(
        table, pd.DataFrame(expected, ROWS.index[5:], model.feature_names)
    )


def test_parquet_has_a_column_for_each_feature(model, written):
    table = pd.read_parquet(written("matrix.parquet")[0])
    assert list(table) == ["bought", "count", *model.feature_names]
    assert table[["bought", "count"]].values.tolist() == ROWS[["bought", "count"]].values.tolist()
    np.testing.assert_array_equal(table.iloc[:, 2:], model.transform(ROWS).toarray())


def test_wide_parquet_holds_lists(model, written, monkeypatch):
    monkeypatch.setattr(reduced, "MOST_PARQUET_COLUMNS", 1)
    file, notes = written("matrix.parquet")
    table, matrix = pq.read_table(file), np.zeros((len(ROWS), model.nnz))
    for line, row in zip(matrix, table.to_pylist(), strict=True):
        line[row["indices"]] = row["values"]
    np.testing.assert_array_equal(matrix, model.transform(ROWS).toarray())
    assert json.loads(table.schema.metadata[b"feature_names"]) == model.feature_names
    assert "lists" in notes


def test_npz_opens_in_scipy(model, written):
    file, _ = written("matrix.npz")
    np.testing.assert_array_equal(sp.load_npz(file).toarray(), model.transform(ROWS).toarray())
    with np.load(file, allow_pickle=False) as arrays:
        assert arrays["feature_names"].tolist() == model.feature_names
        assert arrays["y"].tolist() == ROWS["bought"].tolist()
        assert arrays["sample_weight"].tolist() == ROWS["count"].tolist()


def test_svmlight_opens_in_scikit_learn(model, written):
    file, notes = written("matrix.svm")
    X, y = load_svmlight_file(file, n_features=model.nnz, dtype=np.float32, zero_based=False)
    np.testing.assert_array_equal(X.toarray(), model.transform(ROWS).toarray())
    np.testing.assert_array_equal(y, ROWS["bought"] == "yes")
    assert "0 is no, 1 is yes" in notes
    assert "weights" in notes


def test_rows_need_no_label(written):
    rows = ROWS.drop(columns=["bought", "count"])
    assert pd.read_parquet(written("matrix.parquet", rows)[0])["bought"].isna().all()
    with np.load(written("matrix.npz", rows)[0]) as arrays:
        assert "y" not in arrays
    assert "300 without one got 0" in written("matrix.svm", rows)[1]


def test_another_suffix_is_refused(written):
    with pytest.raises(InputError, match=r"\.parquet, \.npz or \.svm"):
        written("matrix.csv")
