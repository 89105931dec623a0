import gzip

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

from lassoflow.core.errors import InputError
from lassoflow.datasets.readers import limits
from lassoflow.datasets.readers.layout import CONTENT, LABEL
from support.reading import fingerprint_of, read, read_sparse, source_of
from support.shared_data import shared_path

DENSE = np.array([[0, 1.5, 0], [0, 0, 0], [2, 0, 3]])
SPARSE_ROWS = [("1", [(1, 1.5)]), ("0", []), ("1", [(0, 2), (2, 3)])]


@pytest.mark.parametrize(("name", "n_rows"), [("imdb/test", 25_000), ("20news/test", 7532)])
def test_real_parquet_comes_in_bounded_batches(name, n_rows):
    batches = list(source_of(shared_path(f"{name}.parquet")).batches())
    assert sum(map(len, batches)) == n_rows
    assert max(batch.nbytes for batch in batches) < 2 * limits.BATCH_BYTES


def test_parquet_keeps_types_and_drops_the_pandas_index(file):
    frame = pd.DataFrame({"Target": [1.0, np.nan], "n": [3, 4], "s": [{"a": "x"}] * 2}, [7, 2])
    expected = [{"n": 3, "s.a": "x", LABEL: "1"}, {"n": 4, "s.a": "x", LABEL: None}]
    assert read(file(frame.to_parquet(index=True))) == expected
    assert read(file(gzip.compress(frame.to_parquet()))) == expected
    with pytest.raises(InputError, match="truncated or damaged"):
        read(file(frame.to_parquet()[:-20]))


def test_partition_folders_are_columns(tmp_path):
    pd.DataFrame({"label": ["a b", "c"], "n": [1, 2]}).to_parquet(
        tmp_path, partition_cols=["label"]
    )
    assert read(tmp_path) == [{"n": 1, LABEL: "a b"}, {"n": 2, LABEL: "c"}]


@pytest.mark.parametrize("kind", [sp.csr_matrix, sp.csc_matrix, sp.coo_matrix, sp.coo_array])
def test_npz_with_labels_beside_it(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(limits, "BATCH_ROWS", 2)
    sp.save_npz(tmp_path / "x.npz", kind(DENSE))
    with pytest.raises(InputError, match=r"save them beside it as .*x\.labels\.npy"):
        read(tmp_path / "x.npz")
    np.save(tmp_path / "x.labels.npy", [1, 0, 1])
    assert read_sparse(tmp_path / "x.npz") == read_sparse(tmp_path) == SPARSE_ROWS
    before = fingerprint_of(tmp_path / "x.npz")
    np.save(tmp_path / "x.labels.npy", [1, 1, 1])
    assert fingerprint_of(tmp_path / "x.npz") != before


def save_parts(path, **changes):
    X = sp.csr_matrix(DENSE)
    parts = {"data": X.data, "indices": X.indices, "indptr": X.indptr, "shape": X.shape}
    np.savez(path / "x.npz", **{**parts, "y": [1, 0, 1], **changes})
    return path / "x.npz"


def test_npz_with_labels_inside_it(tmp_path):
    assert read_sparse(save_parts(tmp_path, shape=(3, 2**40))) == SPARSE_ROWS


def test_npz_parts_each_hold_their_labels_and_need_their_weights(tmp_path):
    save_parts(tmp_path, w=[1, 2, 3]).rename(tmp_path / "a.npz")
    save_parts(tmp_path)
    assert read_sparse(tmp_path) == SPARSE_ROWS * 2
    with pytest.raises(InputError, match="only one of them has 'w'"):
        read_sparse(tmp_path, weight="w")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"y": np.array([1, 0, 1], object)}, "pickles are never loaded"),
        ({"y": [1, 0]}, "3 rows but 2 labels"),
        ({"data": [1, np.nan, 3]}, "row 3: column 0 holds nan"),
        ({"indptr": [0, 1, 1, 10**15]}, "ends early"),
    ],
)
def test_unsound_npz_is_refused(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        read(save_parts(tmp_path, **changes))


@pytest.mark.parametrize("layout", ["csr", "csc", "coo"])
@pytest.mark.parametrize("index", [-1, 3, 2**32 + 1, 0.5])
def test_an_index_outside_the_matrix_is_refused(tmp_path, layout, index):
    indices = [1, index, 2]
    path = save_parts(tmp_path, format=layout, indices=indices, row=[0, 2, 2], col=indices)
    with pytest.raises(InputError, match=r"x\.npz is not a usable sparse matrix: .*(ind|axis)"):
        read(path)


@pytest.mark.parametrize("layout", ["csr", "csc"])
@pytest.mark.parametrize(
    "indptr",
    [[0, 10**9, 0, 0], [0, 2**63 - 1, -2, 3], [0, 3, 1, 3], [1, 1, 1, 3], [0, 1, 3], [0, -5, 1, 3]],
)
def test_pointers_that_do_not_rise_from_zero_are_refused(tmp_path, layout, indptr):
    with pytest.raises(InputError, match="not a usable sparse matrix: its indptr"):
        read(save_parts(tmp_path, format=layout, indptr=indptr))


def test_a_folder_per_class_gives_files_byte_for_byte(file, tmp_path):
    packed = gzip.compress(b"MZ")
    for name, content in {"bad/deep/a": packed, "good/b": b"", "good/.DS_Store": b"x"}.items():
        file(content, f"set/{name}")
    file("notes", "set/README.txt")
    source = source_of(tmp_path / "set")
    assert read(tmp_path / "set") == [
        {CONTENT: packed, LABEL: "bad"},
        {CONTENT: b"", LABEL: "good"},
    ]
    assert read(file(b"1,2", "new"), trained=source.layout) == [{CONTENT: b"1,2", LABEL: None}]
    before = fingerprint_of(tmp_path / "set")
    (tmp_path / "set/good").rename(tmp_path / "set/fine")
    assert fingerprint_of(tmp_path / "set") != before


def test_split_folders_are_not_taken_for_classes(file, tmp_path):
    file("a", "train/pos/1.txt")
    file("b", "test/pos/1.txt")
    with pytest.raises(InputError, match="splits, not classes"):
        read(tmp_path)
