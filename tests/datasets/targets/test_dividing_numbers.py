"""Copies, groups and times are found by a number's exact values, and not by its strata."""

import numpy as np
import pandas as pd
import pytest

from lassoflow.datasets.splits import SPLITS
from support.amounts import policies
from support.stores import column

N = 1500


@pytest.fixture
def random():
    return np.random.default_rng(0)


def ingest(shop, table, **options):
    return shop.ingest(table.to_dict("list"), **options)


def are_apart(rows, name):
    found = [set(column(rows, split, name)) for split in SPLITS]
    return all(found) and sum(map(len, found)) == len(set().union(*found))


def test_a_strong_category_marks_neither_groups_nor_copies(shop, random):
    town = random.integers(100, size=N)
    table = pd.DataFrame({"town": [f"t{k}" for k in town], "street": [f"s{k}" for k in town // 2]})
    table["label"] = 1000 * (town % 5) + random.normal(size=N)
    rows = ingest(shop, table)
    assert rows.division.by == "rows"
    assert "copies" not in rows.division.reason
    assert not are_apart(rows, "town")


@pytest.mark.parametrize("name", ["customer_id", "who"])
def test_a_number_that_each_customer_keeps_marks_groups(shop, random, name):
    who = random.integers(300, size=N)
    table = pd.DataFrame({name: [f"c{k}" for k in who], "x": random.normal(size=N)})
    rows = ingest(shop, table.assign(label=random.lognormal(size=300)[who]))
    assert (rows.division.by, rows.division.column) == ("groups", name)
    assert are_apart(rows, name)


def test_a_column_that_rises_with_the_label_marks_no_groups(shop, random):
    size = random.integers(300, size=N)
    table = pd.DataFrame({"size": size, "x": random.normal(size=N), "label": size**1.5})
    assert ingest(shop, table).division.by == "rows"


@pytest.mark.parametrize(("family", "data"), [("gamma", {}), ("tweedie", {"exposure": "years"})])
def test_copies_stay_on_one_side(shop, random, family, data):
    table = policies(family, 500).assign(x=random.normal(size=500))
    table = table.iloc[random.integers(500, size=N)].assign(id=range(N))
    rows = ingest(shop, table, label=-3, **data)
    assert "copies of a row stay on one side" in rows.division.reason
    assert are_apart(rows, "x")


def test_a_test_file_loses_its_copies_but_not_rows_that_are_merely_alike(shop, random):
    table = pd.DataFrame({"a": random.normal(size=N), "b": random.normal(size=N), "years": 1})
    table["label"] = 3 * table.a + 2 * table.b

    def overlap(test):
        file = shop.file(test[:200].to_dict("list"))
        return ingest(shop, table, test=file, exposure="years").summary["overlap"]["test"]

    assert overlap(table) == 200
    assert overlap(table.assign(label=table.label + 1e-6)) == 0
    assert overlap(table.assign(years=2)) == 0


def test_a_trend_is_split_by_time_and_carried_forward(shop, random):
    day = np.arange(N) // 10
    table = pd.DataFrame({"date": pd.Timestamp("2024-01-01") + pd.to_timedelta(day, "D")})
    table = table.assign(visits=500 + 7 * day, label=day + random.normal(0, 9, N))
    rows = ingest(shop, table.assign(x=random.normal(size=N)))
    assert rows.division.by == "time"
    assert rows.times("train").max() < rows.times("validation").min()
    assert rows.summary["columns"]["visits"] == "numeric"


def test_an_exposure_is_no_clock(shop):
    table = policies("poisson").assign(day=lambda rows: (365 * rows.pop("years")).round())
    assert ingest(shop, table, label="claims", exposure="day").division.by == "rows"


def test_weights_count_cases_of_counts_but_not_of_averages(shop, random):
    table = policies("poisson", 20_000).assign(age=lambda rows: rows.age // 10)
    counted = table.groupby(["age", "region", "claims"]).size().reset_index(name="n")
    rows = ingest(shop, counted, label="claims", weight="n", family="poisson")
    assert rows.summary["rows"] == 20_000
    averages = counted.assign(claims=random.gamma(2, 400, len(counted)).round())
    rows = ingest(shop, averages, label="claims", weight="n", family="gamma")
    assert rows.summary["rows"] == len(averages)
