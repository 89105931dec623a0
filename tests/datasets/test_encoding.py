import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from lassoflow.configs.data import DataConfig
from lassoflow.datasets import encoding
from lassoflow.datasets.encoding import (
    bytes_saved,
    concatenated,
    decoded,
    encoded,
    has_missing,
    is_encoded,
)
from lassoflow.datasets.features.cells import CellError, Cells
from lassoflow.datasets.features.stats import cell_stats
from lassoflow.datasets.ingestion import parts
from lassoflow.datasets.readers import limits
from lassoflow.datasets.source import open_data
from lassoflow.datasets.splits import SPLITS, hash_rows
from support.stores import matrix_of, same_matrix

N_ROWS = 24_000


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)

    def drawn(values, kind=None):
        return pa.array(values, kind).take(random.integers(len(values), size=N_ROWS))

    hours = np.datetime64("2026-03-02T00", "s") + np.arange(N_ROWS) // 100 * 3600
    return pa.table(
        {
            "label": drawn(["yes", "no"]),
            "hour": hours,
            "town": drawn(["Paris", "PARIS", " Paris", "Köln", "", None, "NA", "a@example.com"]),
            "price": drawn(["1", "2.5", "$3", "007", "", "unknown", *map(str, range(9, 400))]),
            "code": drawn([-1, 0, 7, 2**40, None]),
            "site": drawn([f"site-of-a-long-name-{at}" for at in range(3000)], pa.large_string()),
            "day": drawn([0, 20_000, 20_001, None], pa.date32()),
            "visit": [f"v{row}" for row in range(N_ROWS)],
            "share": random.random(N_ROWS),
        }
    )


def test_columns_that_repeat_are_encoded_and_come_back_the_same(table):
    narrow = encoded(table.slice(5))
    assert [field.name for field in narrow.schema if not is_encoded(field)] == ["visit", "share"]
    assert decoded(narrow).equals(table.slice(5))
    assert narrow.nbytes + bytes_saved(narrow) == pytest.approx(table.nbytes, rel=0.01)
    assert narrow.nbytes < table.nbytes / 2


def test_joined_rows_list_each_value_once_and_no_other(table):
    first, second = encoded(table[:12_000]), encoded(table[12_000:])
    joined = encoded(concatenated([first[11_000:], table[:10], second]))
    expected = pa.concat_tables([table[11_000:12_000], table[:10], table[12_000:]])
    assert decoded(joined).equals(expected)
    for name in "hour", "town", "site":
        assert joined[name].chunk(0).dictionary.equals(expected[name].unique())


def test_encoded_cells_read_as_plain_ones_do(table):
    plain, coded = Cells(table[7000:10_000]), Cells(encoded(table)[7000:10_000])
    names = table.column_names
    assert coded.distinct("price")
    assert np.array_equal(hash_rows(coded, names), hash_rows(plain, names))
    for counted in None, np.arange(3000) % 3 > 0:
        stats = [cell_stats(cells, names, "a.csv", 50, counted) for cells in (coded, plain)]
        assert stats[0] == stats[1]
    with pytest.raises(CellError, match="'price' holds 'unknown'"):
        coded.numbers("price")
    others = encoded(table).filter(np.array(table["price"]) != "unknown")
    assert np.nanmax(Cells(others).numbers("price")) == 399


@pytest.mark.parametrize("split", [{"time": "hour"}, {"random": True}])
def test_encoding_changes_neither_the_rows_nor_the_store(shop, table, monkeypatch, split):
    monkeypatch.setattr(parts, "PART_BYTES", 1 << 20)
    pq.write_table(table, file := shop.path(".parquet"))
    features = {"crosses": [["town", "code"]], "columns": {"code": {"kind": "categorical"}}}
    monkeypatch.setattr(encoding, "LEAST_ENCODED_ROWS", 2000)
    coded = shop.ingest(file, features, split)
    monkeypatch.setattr(encoding, "LEAST_ENCODED_ROWS", 2 * N_ROWS)
    plain = shop.ingest(file, features, split)
    assert is_encoded(next(coded.batches("train", encoded=True))["town"])
    assert coded.model_dump(exclude={"parts"}) == plain.model_dump(exclude={"parts"})
    store, expected = shop.build(coded), shop.build(plain)
    assert store.featurizer.names() == expected.featurizer.names()
    assert store.summary == expected.summary
    for name in SPLITS:
        assert same_matrix(matrix_of(store, name), matrix_of(expected, name))
        assert pa.concat_tables(coded.batches(name)).equals(pa.concat_tables(plain.batches(name)))
        assert np.array_equal(coded.places(name), plain.places(name))


def test_a_large_table_has_fewer_blocks_and_the_same_matrix(shop, table, monkeypatch):
    monkeypatch.setattr(parts, "PART_BYTES", 200_000)
    monkeypatch.setattr(encoding, "LEAST_ENCODED_ROWS", 2000)
    table = table.select(["label", "hour", "town", "site"])
    pq.write_table(table, file := shop.path(".parquet"), row_group_size=8000)
    small = shop.build(shop.ingest(file, split={"time": "hour"}))
    monkeypatch.setattr(limits, "LARGE_SOURCE_BYTES", 0)
    monkeypatch.setattr(limits, "TASK_BYTES", 1)
    large = shop.build(shop.ingest(file, split={"time": "hour"}))
    assert len(large.blocks["train"]) < len(small.blocks["train"])
    for name in SPLITS:
        assert same_matrix(matrix_of(large, name), matrix_of(small, name))


@pytest.mark.parametrize(
    "kind",
    [pa.string(), pa.large_string(), pa.string_view(), pa.dictionary(pa.int8(), pa.string())],
)
def test_parquet_codes_are_read_as_the_same_batches(table, tmp_path, monkeypatch, kind):
    monkeypatch.setattr(limits, "BATCH_ROWS", 10_000)
    table = table.select(["label", "visit"]).append_column("town", table["town"].cast(kind))
    pq.write_table(table, file := tmp_path / "rows.parquet", row_group_size=12_000)
    with open_data(DataConfig(path=file, label="label")) as data:
        coded, plain = ([*data.source().batches(encoded=on)] for on in (True, False))
    assert [f.name for b in coded for f in b.schema if is_encoded(f)] == ["town"] * len(plain)
    assert [*map(decoded, coded)] == plain
    assert [*map(has_missing, coded[0].columns)] == [False, True, False]
