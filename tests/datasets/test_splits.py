from datetime import date, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from lassoflow.datasets.ingestion import parts, routing
from lassoflow.datasets.readers import limits
from lassoflow.datasets.splits import SPLITS
from lassoflow.solvers import InputError
from support.stores import alternating, column, matrix_of, same_matrix


def rows(n_rows, seed=0):
    random = np.random.default_rng(seed)
    return {
        "label": random.integers(2, size=n_rows).tolist(),
        "name": [f"n{row}" for row in range(n_rows)],
        "x": random.normal(size=n_rows).tolist(),
    }


def sides(ingested, name="name"):
    return {split: set(column(ingested, split, name)) for split in SPLITS}


def test_a_row_keeps_its_side_when_rows_are_added_reordered_or_relabelled(shop, small_parts):
    table = rows(3000)
    before = shop.ingest({name: cells[:2000] for name, cells in table.items()})
    changed = {name: table[name][::-1] for name in ("x", "name")} | {"label": alternating(3000)}
    after = sides(shop.ingest(changed))
    assert all(names < after[split] for split, names in sides(before).items())
    assert [len(after[split]) / 3000 for split in SPLITS] == pytest.approx(
        [0.7, 0.15, 0.15], abs=0.03
    )
    assigned = before.split_rule.assign(pa.table(table))
    assert all(name in after[SPLITS[i]] for name, i in zip(table["name"], assigned, strict=True))


def test_the_split_depends_on_the_seed_but_not_on_the_format(shop):
    table, parquet = rows(1000), shop.path(".parquet")
    pq.write_table(pa.table(table), parquet)
    assert sides(shop.ingest(table)) == sides(shop.ingest(parquet))
    assert sides(shop.ingest(table)) != sides(shop.ingest(table, seed=1))


def test_copies_of_a_sparse_row_stay_together_whatever_the_order_of_its_ids(shop):
    lines = [f"{i % 2} {i}:1 {i + 1}:2\n{i % 2} {i + 1}:2 {i}:1\n" for i in range(1, 400)]
    ingested = shop.ingest(shop.file("".join(lines), ".svm"))
    assert sum(len(set(ingested.places(split))) for split in SPLITS) == 399


def test_nothing_is_fitted_on_held_out_rows(shop):
    table = rows(1000)
    table["text"] = [f"word{row} word{row} and more" for row in range(1000)]
    features = {"columns": {"name": "categorical", "text": {"weighting": "tfidf", "min_count": 1}}}
    ingested = shop.ingest(table, features)
    store = shop.build(ingested)
    kept = sides(ingested)["train"]
    alone = {
        column_name: [cell for cell, name in zip(cells, table["name"], strict=True) if name in kept]
        for column_name, cells in table.items()
    }
    expected = shop.store(alone, features)
    assert store.featurizer.names() == expected.featurizer.names()
    assert same_matrix(matrix_of(store, "train"), matrix_of(expected, "train"))
    assert store.summary["splits"]["test"]["unseen"]["name"] == 1


def test_few_rows_are_stratified_and_it_is_said(shop, small_parts):
    ingested = shop.ingest(rows(100) | {"label": [1] * 20 + [0] * 80})
    assert not ingested.split_rule.stable
    assert "stratified" in str(ingested.division)
    counts = [list(ingested.summary["splits"][split]["labels"].values()) for split in SPLITS]
    assert counts == [[56, 14], [12, 3], [12, 3]]


@pytest.mark.parametrize("seed", range(3))
def test_three_rare_rows_reach_every_split(shop, seed):
    ingested = shop.ingest(rows(500) | {"label": [1] * 3 + [0] * 497}, seed=seed)
    assert [ingested.summary["splits"][split]["labels"]["1"] for split in SPLITS] == [1, 1, 1]


def test_a_split_without_a_class_says_why(shop):
    ingested = shop.ingest(shop.file("0 1:1\n" * 9 + "1 1:1\n", ".svm"))
    assert "the test split has no row of class '1': the data has only 1" in ingested.warnings


def test_groups_stay_together_and_are_no_feature(shop):
    table = rows(2000) | {"patient": [row % 100 for row in range(2000)]}
    ingested = shop.ingest(table, split={"group": "patient"})
    sizes = [len(groups) for groups in sides(ingested, "patient").values()]
    assert sum(sizes) == 100
    assert min(sizes) > 5
    assert ingested.summary["columns"]["patient"] == "ignore"


def test_a_class_held_by_too_few_groups_is_explained(shop):
    with pytest.raises(InputError, match="too few groups of 'g'"):
        shop.ingest(rows(20) | {"g": ["a"] * 20}, split={"group": "g", "test": 0.8})


@pytest.mark.parametrize(
    "spell",
    [
        lambda day: day,
        lambda day: date(2024, 1, 1) + timedelta(day),
        lambda day: f"{date(2024, 1, 1) + timedelta(day):%d/%m/%Y}",
    ],
    ids=["number", "iso", "day first"],
)
def test_time_split_with_a_gap(shop, small_parts, spell):
    days = [row // 20 for row in range(2000)]
    table = rows(2000) | {"t": [spell(day) for day in days], "day": days}
    ingested = shop.ingest(table, split={"time": "t", "gap": 3})
    found = [sorted(map(int, side)) for side in sides(ingested, "day").values()]
    assert found == [list(range(67)), list(range(70, 82)), list(range(85, 100))]
    assert ingested.summary["gap_rows"] == 6 * 20


@pytest.mark.parametrize(
    ("times", "gap", "message"),
    [
        ([1, 1, 2, 2], 0, "too few distinct times"),
        ([1, 2, 3, None], 0, "is empty in some rows"),
        (["01/02/2024"] * 4, 0, "day_first"),
        ([1, 2, 3, 4], 99, "outside split.gap"),
    ],
)
def test_times_that_cannot_be_split(shop, times, gap, message):
    with pytest.raises(InputError, match=message):
        shop.ingest({"label": [0, 1, 0, 1], "t": times}, split={"time": "t", "gap": gap})


def test_an_explicit_file_must_have_the_used_columns(shop):
    validation = shop.file({"label": [0, 1], "name": ["a", "b"]})
    with pytest.raises(InputError, match=f"{validation.name} has no column 'x'"):
        shop.ingest(rows(50), validation=validation)


def test_negative_sampling_keeps_the_weighted_class_balance(shop):
    n_rows = 20_000
    table = rows(n_rows) | {
        "label": [int(row % 20 == 0) for row in range(n_rows)],
        "w": [2] * n_rows,
    }
    full = shop.store(table, split={}, weight="w")
    ingested = shop.ingest(table, split={"negative_rate": 0.2}, weight="w")
    store = shop.build(ingested)
    labels, weights = store.labels("train"), store.weights("train")
    assert labels.sum() == full.labels("train").sum()
    assert set(zip(labels, weights, strict=True)) == {(0, 10), (1, 2)}
    assert weights.sum() == pytest.approx(full.weights("train").sum(), rel=0.05)
    assert len(labels) + ingested.summary["sampled_out_rows"] == len(full.labels("train"))
    assert np.array_equal(store.weights("validation"), full.weights("validation"))


def test_the_cuts_in_time_do_not_depend_on_how_a_large_file_is_read(shop, monkeypatch):
    # The test rows should begin in the middle of a day, so a sample's least error would move them.
    monkeypatch.setattr(routing, "_TIMES_SAMPLED", 300)
    monkeypatch.setattr(limits, "BATCH_ROWS", 7)
    table = rows(3000) | {"day": np.repeat(np.arange(10), 300)}
    pq.write_table(pa.table(table), path := shop.path(".parquet"))
    for size in range(500, 20_000, 1500):
        monkeypatch.setattr(parts, "PART_BYTES", size)
        ingested = shop.ingest(path, split={"time": "day"})
        assert [*map(ingested.n_rows, SPLITS)] == [2100, 300, 600]
