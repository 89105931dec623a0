import errno
import os

import numpy as np
import pytest
import scipy.sparse as sp
from distributed import Client
from sklearn.datasets import load_svmlight_file

from lassoflow.configs.data import DataConfig
from lassoflow.configs.features import FeaturesConfig
from lassoflow.datasets.engines.cluster import ClusterEngine
from lassoflow.datasets.engines.engine import ThreadEngine
from lassoflow.datasets.inspection import inspect_data
from lassoflow.datasets.splits import SPLITS
from lassoflow.datasets.store import vocabulary
from lassoflow.datasets.store.blocks import BlockFile, BlockStore
from lassoflow.datasets.store.build import build_store
from lassoflow.solvers import InputError
from lassoflow.solvers.rows.csr import CsrBlock
from support.reading import fingerprint_of
from support.shared_data import shared_path
from support.stores import NO_SPLIT, alternating, matrix_of, named_rows, same_matrix

TABLE = {
    "label": alternating(3000),
    "c": [f"c{row % 37}" for row in range(3000)],
    "x": [row * 0.37 % 5 for row in range(3000)],
}


def contents(store):
    return {file.name: file.read_bytes() for file in store.folder.rglob("*") if file.is_file()}


def test_svmlight_equals_scikit_learns_matrix(shop):
    path = shared_path("rcv1-sample/train.svm.gz")
    X, y = load_svmlight_file(str(path), zero_based=True, dtype=np.float32)
    store = shop.store(path)
    ids = [int(name) for name in store.featurizer.names()]
    assert ids == sorted(set(X.indices))
    assert same_matrix(matrix_of(store, "train"), X[:, ids])
    assert np.array_equal(store.labels("train"), y > 0)
    assert len(store.blocks["train"]) > 1


def test_huge_ids_are_compacted(shop):
    store = shop.store(shop.file("1 4294967297:1 1:0\n0 18446744073709551615:1\n", ".svm"))
    assert store.featurizer.names() == ["4294967297", "18446744073709551615"]
    assert matrix_of(store, "train").toarray().tolist() == [[1, 0], [0, 1]]
    assert store.load("train")[0].values is None


def test_an_id_is_the_same_feature_in_a_file_of_another_width_or_base(shop):
    test = shop.file("0 1:3\n1 1:3 9:1\n", ".svm")
    store = shop.store(shop.file("1 0:1 5:1\n0 1:1\n", ".svm"), test=test)
    assert named_rows(store.featurizer, matrix_of(store, "test")) == [{"1": 3}, {"1": 3}]
    assert store.summary["splits"]["test"]["unseen"] == {"ids": 1 / 3}
    assert store.featurizer.first_id == 0
    assert shop.store(test).featurizer.first_id == 1


def test_vowpal_wabbit_features_keep_their_names(shop):
    store = shop.store(shop.file("1 2 |a red size:3\n-1 |a blue\n", ".vw"))
    assert [name[2:] for name in sorted(store.featurizer.names())] == ["blue", "red", "size"]
    assert store.weights("train").tolist() == [2, 1]


def test_files_may_type_a_column_differently(shop):
    folder = shop.path()
    folder.mkdir()
    (folder / "a.jsonl").write_text('{"label": 0, "c": 1, "tags": ["x", "y"]}\n')
    (folder / "b.jsonl").write_text('{"label": 1, "c": "one", "tags": null}\n')
    store = shop.store(folder, {"min_count": 1})
    assert sorted(store.featurizer.names()) == ["c=1", "c=one", "tags=x", "tags=y"]


def test_raw_batches_are_in_the_stores_order(shop, small_parts):
    ingested = shop.ingest(TABLE)
    store = BlockStore.open(shop.build(ingested).folder)
    for split in SPLITS:
        batches = list(ingested.batches(split))
        assert len(batches) == len(store.blocks[split]) > 1
        matrix = sp.vstack([store.featurizer.transform(batch) for batch in batches])
        assert same_matrix(matrix, matrix_of(store, split))
        codes = np.concatenate([ingested.target.encode(batch) for batch in batches])
        assert np.array_equal(codes, store.labels(split))


@pytest.mark.parametrize("features", [{}, {"hashing": 8}, {"min_count": 3}])
def test_a_store_that_extends_another_equals_one_built_afresh(shop, small_parts, features):
    later = {
        "t": range(3000),
        "new": [f"n{row // 100}-{row % 40}" for row in range(3000)],
        "late": [row % 7 * (row > 2500) for row in range(3000)],
        "y": [row % 11 for row in range(3000)],
    }
    kinds = {"columns": {"new": {"kind": "categorical"}, "late": {"kind": "numeric"}}}
    ingested = shop.ingest(TABLE | later, features | kinds, {"time": "t"})
    options = {"engine": ThreadEngine(2), "training": SPLITS}
    first, afresh = shop.build(ingested), build_store(ingested, shop.path(), **options)
    if "min_count" not in features:  # else a training row may gain a feature
        (ingested.folder / ingested.parts["train"][0].file).unlink()
    extended = build_store(ingested, shop.path(), earlier=first, **options)
    assert extended.n_features > first.n_features
    assert (extended.blocks["train"] == first.blocks["train"]) == ("min_count" not in features)
    assert extended.summary == afresh.summary
    vocabulary = extended.featurizer.vocabulary
    order = np.lexsort((vocabulary.key, vocabulary.family))
    assert all(map(np.array_equal, vocabulary.take(order), afresh.featurizer.vocabulary))
    for split in SPLITS:
        assert same_matrix(matrix_of(extended, split, order), matrix_of(afresh, split))
    if "hashing" not in features:  # a bucket keeps the name that the training rows gave it
        assert extended.featurizer.names(order) == afresh.featurizer.names()


def test_an_empty_split(shop):
    store = shop.store(TABLE)
    assert store.load("test") == []
    assert store.labels("test").shape == store.weights("test").shape == (0,)
    assert matrix_of(store, "test", [2, 1]).shape == (0, 2)


@pytest.mark.parametrize("features", [{}, {"other_columns": "ignore"}])
def test_no_features_is_said(shop, features):
    store = shop.store({"label": [0, 1], "x": [5, 5]}, features)
    assert matrix_of(store, "train").shape == (2, 0)
    assert "no features" in store.warnings[0]


def test_threads_and_a_cluster_write_the_same_bytes(shop, small_parts):
    expected = contents(shop.build(shop.ingest(TABLE, n_jobs=1), n_jobs=1))
    assert contents(shop.build(shop.ingest(TABLE))) == expected
    loopback = {"protocol": "tcp", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with Client(processes=False, n_workers=2, **loopback) as client:
        engine = ClusterEngine(client.scheduler.address, shop.folder)
        assert contents(build_store(shop.ingest(TABLE), shop.path(), engine=engine)) == expected
        assert client.cluster.scheduler.n_tasks > 10


@pytest.mark.parametrize("damage", [lambda b: b[:-4], lambda b: b[:-1] + b"\x7f", lambda b: b""])
def test_a_damaged_block_is_an_error(shop, damage):
    folder = shop.store(TABLE).folder
    path = folder / "train-00000.csr"
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=r"train-00000\.csr is missing or damaged"):
        BlockStore.open(folder).load("train")


def test_damaged_rows_leave_no_store(shop):
    ingested, folder = shop.ingest(TABLE), shop.path()
    (ingested.folder / ingested.parts["test"][0].file).write_bytes(b"")
    with pytest.raises(InputError, match="damaged"):
        build_store(ingested, folder, engine=ThreadEngine())
    assert not folder.exists()


def test_a_full_disk_leaves_no_store(shop, small_parts, monkeypatch):
    write = BlockFile.write

    def write_until_full(folder, file, block):
        if file == "train-00003.csr":
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return write(folder, file, block)

    monkeypatch.setattr(BlockFile, "write", write_until_full)
    folder = shop.path()
    with pytest.raises(InputError, match="no room to write"):
        build_store(shop.ingest(TABLE), folder, engine=ThreadEngine())
    assert not folder.exists()


def test_a_folder_in_use_is_left_alone(shop):
    ingested = shop.ingest(TABLE)
    with pytest.raises(InputError, match="is not empty"):
        build_store(ingested, ingested.folder, engine=ThreadEngine())
    assert next(ingested.batches("train")).num_rows


def test_too_many_features_are_refused(shop, monkeypatch):
    monkeypatch.setattr(vocabulary, "MOST_FEATURES", 30)
    with pytest.raises(InputError, match="more than 30 features"):
        shop.store(TABLE)


def test_the_fingerprint_follows_content_alone(shop):
    a, copy, b = (shop.file(text, ".svm") for text in ("1 1:1\n", "1 1:1\n", "0 1:1\n"))
    assert fingerprint_of(a) == fingerprint_of(copy)
    others = [{"path": a}, {"path": b}, {"path": a, "test": b}, {"path": a, "validation": b}]
    assert len({fingerprint_of(**data) for data in others}) == 4


def test_skipped_rows_are_counted_and_kept(shop):
    path = shop.file("1 1:1\n0 2:1\n1 3:x\n", ".svm")
    ingested = shop.ingest(path, split=NO_SPLIT, on_bad_rows="skip", max_bad_share=0.5)
    assert ingested.summary["skipped_rows"] == 1
    assert "3:x" in ingested.rejects[0].read_text()


def test_inspect_counts_the_whole_file():
    report = inspect_data(DataConfig(path=shared_path("a9a/a9a.gz")), FeaturesConfig())
    assert (report["rows"], report["features"], report["nnz"]) == (32_561, 123, 451_592)
    assert report["labels"] == {"-1": 24_720, "1": 7841}


def test_inspect_describes_data_that_cannot_be_trained_on(shop):
    report = inspect_data(DataConfig(path=shop.file({"label": [1, 1], "c": ["a", "b"]})))
    assert (report["labels"], report["columns"]) == ({"1": 2}, {"c": "categorical"})


@pytest.mark.parametrize(
    ("indptr", "weights", "size"),
    [([0, 2, 4], [1, 1], 24), ([0, 1, 4], [1, 1], 48), ([0, 2, 4], [1, 3], 40), ([0], [], 0)],
)
def test_a_block_stores_no_array_that_is_implied(tmp_path, indptr, weights, size):
    indices, labels = np.arange(indptr[-1], dtype=np.int32), np.zeros(len(weights), np.int32)
    block = CsrBlock(np.array(indptr), indices, None, labels, np.array(weights, float))
    read = BlockFile.write(tmp_path, "block", block).read(tmp_path, check=True)
    assert (read.indptr.tolist(), read.weights.tolist()) == (indptr, weights)
    assert (read.indices.tolist(), (tmp_path / "block").stat().st_size) == ([*indices], size)


def test_labels_are_checked_without_reading_the_features(shop):
    folder = shop.store(TABLE).folder
    path, block = folder / "train-00000.csr", BlockStore.open(folder).load("train")[0]
    content = path.read_bytes()
    first_label = content.index(block.labels.tobytes())
    path.write_bytes(content[:-1] + b"\x7f")
    assert BlockStore.open(folder).labels("train").tolist() == TABLE["label"]
    for damaged in content[:first_label] + b"\7" + content[first_label + 1 :], content[:-4]:
        path.write_bytes(damaged)
        with pytest.raises(InputError, match="damaged"):
            BlockStore.open(folder).weights("train")
