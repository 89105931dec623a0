import json
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest
import scipy.sparse as sp

from lassoflow.configs.features import FeaturesConfig
from lassoflow.datasets.features import base
from lassoflow.datasets.features.definitions import Definitions
from lassoflow.datasets.features.featurizer import load_featurizer
from lassoflow.datasets.features.stream import StreamFeaturizer, definitions_at
from lassoflow.solvers import InputError
from support.reading import source_of
from support.stores import NO_SPLIT, Workshop, alternating, matrix_of, named_rows, same_matrix

N = 1500
RANDOM = np.random.default_rng(0)
ROWS = {
    "age": [None if row % 10 == 0 else int(RANDOM.integers(18, 80)) for row in range(N)],
    "shop": RANDOM.integers(30, size=N).tolist(),
    "color": RANDOM.choice(["red", "blue", None], N).tolist(),
    "when": [f"2024-03-{1 + row % 28:02} {row % 24:02}:15" for row in range(N)],
    "text": [" ".join(f"w{w}" for w in RANDOM.integers(40, size=8)) for _ in range(N)],
}
CROSSES = [["shop", "color"], ["when.hour", "color"]]


@pytest.fixture(scope="module", params=[None, 6], ids=["exact", "hashed"])
def store(request, tmp_path_factory):
    shop = Workshop(tmp_path_factory.mktemp("store"))
    features = {"crosses": CROSSES, "hashing": request.param}
    return shop.store({"label": alternating(N), **ROWS}, features)


def test_typed_rows_give_the_features_of_their_csv(store):
    matrix = store.featurizer.transform(pa.table(ROWS))
    assert matrix.dtype == np.float32
    assert matrix.data.all()
    assert same_matrix(matrix, matrix_of(store, "train"))


def test_a_large_batch_is_transformed_in_slices(store, monkeypatch):
    monkeypatch.setattr(base, "TERMS_AT_ONCE", 10_000)
    assert same_matrix(store.featurizer.transform(pa.table(ROWS)), matrix_of(store, "train"))


def test_every_feature_has_its_own_name(store):
    names = store.featurizer.names()
    assert len(set(names)) == store.n_features
    assert all(name.startswith(tuple(ROWS)) for name in names)


def test_a_saved_selection_computes_its_columns_in_order(store, tmp_path):
    columns = np.random.default_rng(1).permutation(store.n_features)[:60]
    store.featurizer.select(columns).save(tmp_path)
    loaded = load_featurizer(tmp_path)
    assert loaded.names() == store.featurizer.names(columns)
    assert same_matrix(loaded.transform(pa.table(ROWS)), matrix_of(store, "train", columns))
    assert loaded.transform(pa.table(ROWS).slice(0, 0)).shape == (0, 60)


def test_a_selection_reads_only_the_columns_it_needs(store):
    selection = store.featurizer.select([store.featurizer.names().index("color=red")])
    assert selection.input_columns == {"color": "categorical"}
    assert named_rows(selection, {"color": ["red", "blue"]}) == [{"color=red": 1}, {}]
    with pytest.raises(InputError, match="no column 'color'"):
        selection.transform(pa.table({"age": [1]}))


def test_nothing_selected(store, tmp_path):
    store.featurizer.select([]).for_trees().save(tmp_path)
    loaded = load_featurizer(tmp_path)
    assert (loaded.names(), loaded.input_columns) == ([], {})
    assert loaded.transform(pa.table(ROWS)).shape == (N, 0)


@pytest.mark.parametrize("columns", [[-1], [10**9], [1, 1], [0.5], [True]])
def test_a_bad_selection_is_refused(store, columns):
    with pytest.raises(InputError, match="column"):
        store.featurizer.select(columns)


def test_trees_get_raw_numbers_in_place_of_bins(store):
    names = store.featurizer.names()
    bins = [column for column, name in enumerate(names) if name.startswith("age=[")]
    trees = store.featurizer.select([names.index("color=red"), *bins[:3]]).for_trees()
    rows = named_rows(trees, {"age": [41, None, 0], "color": ["red", "blue", "blue"]})
    assert rows == [{"age": 41, "color=red": 1}, {"age=(missing)": 1}, {"age": 18}]


def test_one_row_in_full(shop):
    table = {
        "label": [0, 1, 0],
        "n": [1, 3, None],
        "c": ["NA", None, "US"],
        "d": ["2024-03-04"] * 3,
    }
    columns = {"n": {"bins": 2}, "d": {"parts": ["weekday", "month"]}}
    store = shop.store(table, {"columns": columns, "crosses": [["c", "n"], ["d", "c"]]})
    first, second, third = named_rows(store.featurizer, matrix_of(store, "train"))
    assert first == {
        "n": -1,
        "n=[-inf, 1.5)": 1,
        "c=NA": 1,
        "d.weekday=Mon": 1,
        "d.month=3": 1,
        "c=NA & n=[-inf, 1.5)": 1,
        "d.date=2024-03-04 & c=NA": 1,
    }
    assert {"c=(missing)", "n=[1.5, inf)"} < set(second)
    assert "n=(missing)" in third
    assert "n" not in third


def test_a_cross_keeps_its_fields_apart(shop):
    table = {"label": [0, 1, 0, 1], "a": ["x", "y", "xy", "x"], "b": ["y", "x", "z", "yz"]}
    assert shop.store(table, {"crosses": [["a", "b"]]}).summary["families"]["a & b"] == 4


def test_a_column_of_mostly_zeros_stays_sparse(shop):
    values = [row % 7 + 1 if row % 10 == 0 else 0 for row in range(2000)]
    matrix = matrix_of(shop.store({"label": alternating(2000), "n": values}), "train")
    assert (matrix.getnnz(axis=1) > 0).tolist() == [value != 0 for value in values]


def test_a_word_among_new_numbers_is_refused(store):
    with pytest.raises(InputError, match="column 'age' holds 'forty'"):
        store.featurizer.transform(pa.table({**ROWS, "age": ["forty"] * N}))


def test_unseen_values_are_counted(shop):
    test = shop.file({"label": [0, 1, 0], "c": ["a", "x", "y"], "n": [7, 8, 9]})
    store = shop.store({"label": [0, 1], "c": ["a", "b"], "n": [1, 2]}, test=test)
    assert store.summary["splits"]["test"]["unseen"] == {"c": 2 / 3}


def test_fifty_thousand_features_and_their_weights_fit_in_two_megabytes(shop):
    n_rows = 50_000
    table = {
        "label": alternating(n_rows),
        **{c: [f"{v:08x}" for v in RANDOM.integers(2**32, size=n_rows)] for c in ("site", "ad")},
    }
    store = shop.store(table, {"crosses": [["site", "ad"]]})
    folder = shop.path()
    store.featurizer.select(np.arange(store.n_features)[-n_rows:]).save(folder)
    assert sum(file.stat().st_size for file in folder.iterdir()) + 4 * n_rows < 2_000_000
    assert {file.suffix for file in folder.iterdir()} == {".json", ".parquet"}


def test_a_damaged_or_newer_featurizer_is_refused(store, tmp_path):
    store.featurizer.select([0, 1]).save(tmp_path)
    (tmp_path / "definitions.parquet").write_bytes(b"PAR1")
    with pytest.raises(InputError, match=r"definitions\.parquet is missing or damaged"):
        load_featurizer(tmp_path)
    (tmp_path / "featurizer.json").write_text(json.dumps({"format_version": 4}))
    with pytest.raises(InputError, match=r"format version 4.*upgrade"):
        load_featurizer(tmp_path)


@pytest.fixture(scope="module")
def stream():
    return StreamFeaturizer.for_rows(pa.table(ROWS)[:200], FeaturesConfig(crosses=CROSSES))


def test_a_stream_featurizer_learns_nothing_from_its_first_batch(stream):
    other = StreamFeaturizer.for_rows(pa.table(ROWS)[900:], FeaturesConfig(crosses=CROSSES))
    assert same_matrix(stream.transform(pa.table(ROWS)), other.transform(pa.table(ROWS)))


def test_a_stream_featurizer_names_values_that_come_later(stream, tmp_path):
    late = pa.table({**{name: cells[1:2] for name, cells in ROWS.items()}, "color": ["teal"]})
    columns = stream.transform(late).indices
    found = [
        definitions_at(terms, buckets, np.arange(len(buckets)), family)
        for family, (_, terms, buckets) in enumerate(stream.hashed(late))
    ]
    named = StreamFeaturizer(stream.families, stream.bits, None, Definitions.joined(found))
    named.save(tmp_path / "all")
    load_featurizer(tmp_path / "all").select(columns).save(tmp_path / "some")
    selection = load_featurizer(tmp_path / "some")
    (row,) = named_rows(selection, selection.transform(late))
    assert row["color=teal"] == row["when.hour=1 & color=teal"] == 1
    assert row["age"] == pytest.approx(np.log1p(ROWS["age"][1]))
    assert not any(name.startswith("bucket") for name in row)
    rows = pa.table(ROWS)
    assert same_matrix(selection.transform(rows), stream.transform(rows)[:, columns])


def test_values_in_one_bucket_add_up_and_leave_no_stored_zero(shop):
    path = shop.file("".join(f"1 1:2 {other}:-2\n" for other in range(2, 30)), ".svm")
    (batch,) = source_of(path).batches()
    matrix = StreamFeaturizer.for_rows(batch, FeaturesConfig(hashing=1)).transform(batch)
    assert set(matrix.getnnz(axis=1)) == {0, 2}
    ingested = shop.ingest(
        shop.file(path.read_text() + "0 1:1\n", ".svm"), {"hashing": 1}, NO_SPLIT
    )
    assert set(matrix_of(shop.build(ingested), "train")[:-1].getnnz(axis=1)) == {0, 2}


def test_a_stream_cannot_use_tfidf():
    with pytest.raises(InputError, match="tfidf"):
        StreamFeaturizer.for_rows(
            pa.table(ROWS), FeaturesConfig(columns={"text": {"weighting": "tfidf"}})
        )


def test_another_process_hashes_alike(stream, tmp_path):
    stream.save(tmp_path)
    script = (
        "import json, sys, pyarrow, scipy.sparse\n"
        "from lassoflow.datasets.features.featurizer import load_featurizer\n"
        "matrix = load_featurizer(sys.argv[1]).transform(pyarrow.table(json.load(sys.stdin)))\n"
        "scipy.sparse.save_npz(sys.argv[1] + '/matrix.npz', matrix)\n"
    )
    command = [sys.executable, "-c", script, str(tmp_path)]
    subprocess.run(command, input=json.dumps(ROWS), text=True, check=True)
    assert same_matrix(sp.load_npz(tmp_path / "matrix.npz"), stream.transform(pa.table(ROWS)))
