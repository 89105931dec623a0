"""How rows are divided with no settings."""

from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest

from lassoflow.datasets.splits import SPLITS
from support.stores import column


def noise(n_rows, seed=0):
    random = np.random.default_rng(seed)
    x, z = random.normal(size=(2, n_rows)).round(9)
    return pd.DataFrame({"label": random.integers(2, size=n_rows), "x": x, "z": z})


def dates(n_rows, n_days, first="2024-01-01"):
    return pd.Timestamp(first) + pd.to_timedelta(np.arange(n_rows) * n_days / n_rows, "D")


def ingest(shop, table, **options):
    table.to_csv(path := shop.path(".csv"), index=False)
    return shop.ingest(path, **options)


def how(rows):
    return rows.division.by, rows.division.column


def sides(rows, name):
    return [set(column(rows, split, name)) for split in SPLITS]


def are_apart(rows, name):
    found = sides(rows, name)
    return all(found) and sum(map(len, found)) == len(set().union(*found))


def go_forward(rows):
    train, validation, test = (rows.times(split) // 86_400 for split in SPLITS)
    return np.nanmax(train) < validation.min() <= validation.max() < test.min()


@pytest.mark.parametrize(
    ("name", "spell"),
    [
        ("opened", lambda at: at.strftime("%d/%m/%Y")),
        ("created_at", lambda at: at.strftime("%Y-%m-%dT%H:%M:%SZ")),
        ("timestamp", lambda at: (at - pd.Timestamp(0)) // pd.Timedelta("1s")),
        ("ts", lambda at: (at - pd.Timestamp(0)) // pd.Timedelta("1ms")),
        ("order_date", lambda at: at.strftime("%Y%m%d")),
    ],
)
def test_dated_rows_are_judged_on_later_days_in_any_order(shop, name, spell):
    table = noise(2000).assign(**{name: spell(dates(2000, 40))}).sample(frac=1, random_state=0)
    rows = ingest(shop, table)
    assert how(rows) == ("time", name)
    assert go_forward(rows)
    assert len(np.unique(rows.places("test"))) == 6


@pytest.mark.parametrize(
    ("name", "n_days", "is_sorted"),
    [("DateOfBirth", 900, True), ("c3", 20_000, False), ("member_since", 900, False)],
)
def test_a_date_that_describes_a_person_is_no_clock(shop, name, n_days, is_sorted):
    table = noise(1000).assign(**{name: dates(1000, n_days, "1950-01-01").date})
    assert how(ingest(shop, table if is_sorted else table.sort_values("x"))) == ("rows", None)


def test_of_several_dates_the_one_that_orders_the_rows_is_the_clock(shop):
    table = noise(1000).assign(started=dates(1000, 90).date[np.argsort(noise(1000).x)])
    assert how(ingest(shop, table.assign(seen=dates(1000, 90).date))) == ("time", "seen")


def test_a_count_of_days_is_a_clock_if_it_orders_the_rows_or_outruns_a_month(shop):
    table = noise(1000).assign(day=np.arange(1000) // 40, size=np.arange(1000) // 30)
    assert how(ingest(shop, table)) == ("time", "day")
    assert how(ingest(shop, table.sort_values("x"))) == ("rows", None)
    assert how(ingest(shop, table.sort_values("x").eval("day = 3 * day"))) == ("time", "day")
    assert how(ingest(shop, table.drop(columns="day"))) == ("rows", None)


def test_rows_without_a_date_are_trained_on(shop):
    days = pd.Series(dates(1000, 20).date).mask(np.arange(1000) % 100 == 99)
    rows = ingest(shop, noise(1000).assign(date=days))
    assert go_forward(rows)
    assert np.isnan(rows.times("train")).sum() == 10


@pytest.mark.parametrize(
    ("name", "step"),
    [
        ("log-{:%Y%m%d}.svm", 1),
        ("{:%Y-%m}.csv", 31),
        ("dt={:%F}/part.csv", 1),
        ("year={0.year}/month={0.month}/day={0.day}/part.csv", 1),
    ],
)
def test_dates_in_paths_split_by_time(shop, name, step):
    folder = shop.path()
    for k in range(10):
        rows, path = noise(50, k), folder / name.format(date(2024, 3, 5) + timedelta(k * step))
        path.parent.mkdir(parents=True, exist_ok=True)
        lines = (f"{y} 1:{x} 2:{z}\n" for y, x, z in rows.itertuples(index=False))
        path.write_text("".join(lines) if ".svm" in name else rows.to_csv(index=False))
    rows = shop.ingest(folder)
    assert rows.division.by == "time"
    assert go_forward(rows)


def test_of_two_dated_files_the_later_one_judges(shop):
    (folder := shop.path()).mkdir()
    for k in 1, 2:
        noise(300, k).to_csv(folder / f"2024-05-0{k}.csv", index=False)
    sizes = [len(side) for side in sides(shop.ingest(folder), "x")]
    assert sizes == pytest.approx([300, 150, 150], abs=25)


def test_a_class_that_only_the_last_days_have_is_still_learned(shop):
    table = noise(1000).assign(date=dates(1000, 20).date)
    table.loc[995:, "label"] = 2
    rows = ingest(shop, table)
    assert how(rows) == ("time", "date")
    assert rows.summary["splits"]["train"]["labels"]["2"] == 5


def test_where_later_rows_cannot_judge_the_split_is_random_and_says_so(shop):
    table = noise(1000).assign(date=dates(1000, 20).date, label=np.arange(1000) < 500)
    rows = ingest(shop, table)
    assert "at random: a split by time would leave too little" in str(rows.division)
    assert rows.split_rule.time_column == "date"


def patients(ids):
    table = noise(800).assign(patient=np.repeat(ids, 8))
    return table.assign(label=np.repeat(noise(100, 1).label.to_numpy(), 8))


@pytest.mark.parametrize("ids", [np.arange(100), [f"P{k}" for k in range(100)]])
@pytest.mark.parametrize("features", [None, {"columns": {"patient": "ignore"}}])
def test_groups_stay_on_one_side_even_if_their_column_is_ignored(shop, ids, features):
    rows = ingest(shop, patients(ids).sample(frac=1, random_state=0), features=features)
    assert how(rows) == ("groups", "patient")
    assert are_apart(rows, "patient")
    assert rows.summary["columns"]["patient"] == "ignore"


@pytest.mark.parametrize("count", [8, 100])
def test_a_named_id_marks_groups_though_they_are_few_or_numbered_by_class(shop, count):
    subject = np.arange(800) * count // 800
    rows = ingest(shop, noise(800).assign(subject=subject, label=(subject >= count / 2) * 1))
    assert how(rows) == ("groups", "subject")
    assert are_apart(rows, "subject")


def test_a_telling_category_or_number_marks_no_groups(shop):
    table = noise(3000).assign(shop=[f"s{k % 60}" for k in range(3000)])
    by_shop = table.assign(label=(np.arange(3000) % 2 * 2 - 1 + table.z > 0) * 1)
    assert how(ingest(shop, by_shop)) == ("rows", None)
    by_number = table.assign(x=table.x.round(1), label=(table.x.round(1) > 0) * 1)
    assert how(ingest(shop, by_number)) == ("rows", None)


@pytest.mark.parametrize("at_once", [800, 300])
def test_dated_groups_go_with_their_first_row_unless_all_begin_together(shop, monkeypatch, at_once):
    monkeypatch.setattr("lassoflow.datasets.ingestion.places._ROWS_DATED_AT_ONCE", at_once)
    table, visits = patients(np.arange(100)), pd.to_timedelta(np.arange(800) % 8 * 5, "D")
    arriving = ingest(shop, table.assign(date=(dates(100, 100).repeat(8) + visits).date))
    monthly = ingest(shop, table.assign(date=(pd.Timestamp("2024-01-01") + visits).date))
    assert (how(arriving), how(monthly)) == (("time", "date"), ("groups", "patient"))
    assert are_apart(arriving, "patient")
    assert are_apart(monthly, "patient")


def test_settings_overrule_what_is_found(shop):
    table = patients(np.arange(100)).assign(date=dates(800, 40).date, ward=np.arange(800) % 30)
    assert how(ingest(shop, table, split={"random": True})) == ("rows", None)
    assert how(ingest(shop, table, split={"group": "ward"})) == ("groups", "ward")
    assert how(ingest(shop, table, split={"time": "x"})) == ("time", "x")


@pytest.mark.parametrize("beside", [{}, {"id": range(900)}, {"date": dates(900, 30).date}])
def test_copies_stay_on_one_side_whatever_numbers_or_dates_them(shop, beside):
    rows = ingest(shop, pd.concat([noise(300)] * 3).assign(**beside))
    assert "copies of a row stay on one side" in str(rows.division)
    assert are_apart(rows, "x")


def test_oversampled_rows_are_copies(shop):
    table = noise(1030).assign(label=(np.arange(1030) < 30) * 1)
    assert are_apart(ingest(shop, pd.concat([table, *[table[:30]] * 32])), "x")


@pytest.mark.parametrize("rate", [0, 0.3])
@pytest.mark.parametrize("seed", range(3))
def test_a_common_pattern_is_on_every_side_even_among_copies(shop, rate, seed):
    block = pd.DataFrame({"label": (np.arange(400) < 400 * rate) * 1, "x": 99.0, "z": 99.0})
    rows = ingest(shop, pd.concat([noise(300), block, noise(300)]), seed=seed)
    found = [np.array(column(rows, split, "x"), float) for split in SPLITS]
    assert [np.mean(x == 99) for x in found] == pytest.approx([0.4] * 3, abs=0.15)
    assert sum(len(set(x)) - 1 for x in found) == noise(300).x.nunique()


def test_a_full_grid_is_on_every_side_though_a_rule_gives_its_labels(shop):
    a, b = np.random.default_rng(0).integers(7, size=(2, 5000))
    rows = ingest(shop, pd.DataFrame({"label": (a + b) % 2, "a": a, "b": b}))
    assert len(rows.common_keys()) == 49


def test_a_test_file_loses_copies_of_training_rows_but_not_common_patterns(shop):
    table, fresh = noise(1000).assign(id=range(1000)), noise(60, 1)
    pd.concat([table[:40], fresh]).assign(id=range(5000, 5100)).to_csv(
        test := shop.path(".csv"), index=False
    )
    rows = ingest(shop, table, test=test)
    assert (rows.division.by, rows.summary["splits"]["test"]["rows"]) == ("files", 60)
    assert any(f"40 rows of {test} are copies" in warning for warning in rows.warnings)
    noise(300, 1).round().to_csv(test, index=False)
    assert ingest(shop, noise(1000).round(), test=test).summary["overlap"] == {"test": 0}
