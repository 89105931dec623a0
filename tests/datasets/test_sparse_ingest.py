"""Sparse files of many chunks, which are parsed apart and stored narrow."""

import gzip
import json
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest

from lassoflow.core.errors import InputError
from lassoflow.datasets.readers import limits
from lassoflow.datasets.readers.layout import IDS, PLACE
from lassoflow.datasets.readers.opening import Source
from lassoflow.datasets.store import vocabulary
from support.reading import source_of
from support.stores import NO_SPLIT, column, matrix_of

ONES = [f"{row % 2} {row + 1}:1 {row + 2}:1\n" for row in range(1500)]


@pytest.fixture(autouse=True)
def small_chunks(small_parts, monkeypatch):
    monkeypatch.setattr(limits, "BATCH_BYTES", 1024)
    monkeypatch.setattr(limits, "SAMPLE_BYTES", 1024)


@pytest.mark.parametrize("odd", ["1\n", "1 7:0.5\n", f"1 {2**32}:1\n", "# no row\n" * 300])
def test_ingested_rows_are_those_of_the_reader(shop, odd):
    path = shop.file("".join([*ONES[:700], odd, *ONES[700:]]), ".svm")
    rows = pa.concat_tables(shop.ingest(path, split=NO_SPLIT).batches("train"))
    assert rows.drop_columns(PLACE).equals(pa.concat_tables(source_of(path).batches()))


def test_a_row_of_ones_keeps_its_split_among_other_values(shop):
    mixed = [line + f"1 {row + 1}:2\n" for row, line in enumerate(ONES)]
    alone, among = (shop.ingest(shop.file("".join(lines), ".svm")) for lines in (ONES, mixed))
    assert column(alone, "test", IDS) == [ids for ids in column(among, "test", IDS) if ids[1:]]


def test_ones_that_share_a_bucket_add_up(shop):
    ids = " ".join(f"{at}:1" for at in range(1, 3001))
    store = shop.store(shop.file(f"0 {ids}\n1 1:1\n", ".svm"), {"hashing": 10})
    assert matrix_of(store, "train")[0].sum() == 3000


def test_random_draws_do_not_depend_on_where_rows_are_parsed(shop, monkeypatch):
    monkeypatch.setattr(limits, "BATCH_BYTES", 3000)  # so that parts also cut chunks
    path, split = shop.file("".join(ONES), ".svm"), {"negative_rate": 0.5}
    in_tasks = column(shop.ingest(path, split=split), "train", IDS)
    monkeypatch.setattr(Source, "stretches", lambda *_: None)
    assert column(shop.ingest(path, split=split), "train", IDS) == in_tasks


def test_a_bad_line_comes_before_later_damage(shop):
    text = "".join([*ONES[:1400], "1 3:x\n", *ONES[1400:]])
    (path := shop.path(".svm.gz")).write_bytes(
        gzip.compress((text + "0 1:1\n" * 2000).encode())[:-8]
    )
    with pytest.raises(InputError, match="line 1401"):
        shop.ingest(path)


def test_rejects_are_in_the_order_of_the_lines(shop):
    lines = [line if row % 100 else "1 3:x\n" for row, line in enumerate(ONES, 1)]
    path = shop.file("".join(lines), ".svm")
    (rejects,) = shop.ingest(path, on_bad_rows="skip", max_bad_share=0.1).rejects
    numbers = [json.loads(line)["line"] for line in rejects.read_text().splitlines()]
    assert numbers == list(range(100, 1501, 100))
    with pytest.raises(InputError, match=r"15 of 1,500 rows are malformed.*line 100:"):
        shop.ingest(path, on_bad_rows="skip", max_bad_share=0.001)


def test_blocks_of_small_and_of_huge_ids_are_counted_together(shop, monkeypatch):
    monkeypatch.setattr(vocabulary, "RANGE_KEYS", 256)
    random = np.random.default_rng(0)
    rows = [random.choice(100 + row // 4, 4, replace=False).tolist() for row in range(3000)]
    for row in rows[::700]:
        row.append(2**40)
    lines = [f"{at % 2} {' '.join(f'{i}:1' for i in row)}\n" for at, row in enumerate(rows)]
    store = shop.store(shop.file("".join(lines), ".svm"), {"min_count": 5})
    found = zip(store.featurizer.names(), matrix_of(store, "train").getnnz(axis=0), strict=True)
    counts = Counter(i for row in rows for i in row)
    assert [*found] == [(str(i), n) for i, n in sorted(counts.items()) if n >= 5]
