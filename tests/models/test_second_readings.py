"""Columns whose kind is declared, doubtful or written in an odd way, trained with no settings."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from lassoflow.solvers import InputError
from support.defaults import auc, default_model, drawn_labels, risk
from support.homes import home as home

N = 3000


def risks(model, name, cells):
    """Of a batch, which each row alone must match."""
    found = risk(model, pd.DataFrame({name: cells, "noise": 0.5}))
    alone = [risk(model, {name: cell, "noise": 0.5})[0] for cell in cells]
    assert alone == pytest.approx(found, abs=1e-6)
    return found


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def learned(rng, folder, name, cells, margins, *overrides, suffix="csv"):
    """A model of one column, once it is seen to be about as good as the truth on unseen rows."""
    rows = pd.DataFrame({name: cells, "y": drawn_labels(rng, margins)})
    rows["noise"] = rng.random(len(rows))  # without it, equal cells would fall in one split
    cut = len(rows) * 3 // 4
    model = default_model(rows[:cut], folder, *overrides, suffix=suffix)
    assert auc(model, rows[cut:]) > roc_auc_score(rows["y"][cut:], margins[cut:]) - 0.05 > 0.6
    return model


@pytest.mark.parametrize(
    "spell",
    [lambda k: k + 1, lambda k: 250 + k / 100, lambda k: f"{k // 10}E{k % 10}{k % 7}"],
    ids=["integers", "decimals", "exponents"],
)
def test_codes_that_are_numbers_get_a_level_each(rng, tmp_path, spell):
    codes = rng.integers(50, size=N)
    learned(rng, tmp_path, "district", [*map(spell, codes)], rng.choice([-2, 2], 50)[codes])


def test_so_do_a_few_codes_in_small_data(rng, tmp_path):
    codes = rng.integers(5, size=400)
    learned(rng, tmp_path, "region", codes, np.array([2, -2, 2, -2, 2])[codes], "split.repeats=1")


def test_a_smooth_quantity_gets_no_levels(rng, tmp_path):
    ages = rng.integers(18, 90, N)
    model = learned(rng, tmp_path, "age", ages, (ages - 50) / 12, "search.penalty=l2")
    assert [family.title for family in model.featurizer.families] == ["age", "noise"]


def test_a_declared_category_of_digits_is_no_quantity(rng, tmp_path):
    codes = rng.integers(50, size=N)
    cells, margins = pd.Categorical(codes.astype(str)), rng.choice([-2, 2], 50)[codes]
    model = learned(rng, tmp_path, "district", cells, margins, suffix="parquet")
    alone = [f.title for f in model.featurizer.families if [*f.inputs] == ["district"]]
    assert alone == ["district"]
    assert model.featurizer.input_columns["district"] == "categorical"


@pytest.mark.parametrize("name", ["visit_number", "visit_id"])
def test_a_quantity_that_is_named_like_an_id_is_learned(rng, tmp_path, name):
    visits = rng.integers(1, 8000, N)
    learned(rng, tmp_path, name, visits, (visits - 4000) / 1000)


def test_the_ids_of_a_sorted_file_are_no_quantity(rng, tmp_path):
    rows = pd.DataFrame({"id": np.sort(rng.choice(10**6, N, replace=False)), "x": rng.random(N)})
    model = default_model(rows.assign(y=np.arange(N) * 2 // N), tmp_path)
    assert "id" not in model.featurizer.input_columns


def test_numbers_beside_remarks_are_read_both_ways(rng, tmp_path):
    level = rng.uniform(0, 100, N).round(2)
    cells = np.where(level < 5, "<5", np.where(level > 95, ">95", level.astype(str)))
    model = learned(rng, tmp_path, "level", cells, (level - 50) / 12)
    below, middle, above = risks(model, "level", ["<5", "50", ">95"])
    assert below + 0.3 < middle < above - 0.3


@pytest.mark.parametrize("form", ["{} kg", "{}kg", "USD {}"])
def test_numbers_with_a_unit_are_numbers(rng, tmp_path, form):
    mass = rng.uniform(40, 120, N).round(1)
    model = learned(rng, tmp_path, "mass", [*map(form.format, mass)], (mass - 80) / 10)
    assert len({*risks(model, "mass", [form.format(90), "90"])}) == 1
    with pytest.raises(InputError, match="holds '90 lb'"):
        model.predict({"mass": "90 lb", "noise": 0})


def test_a_word_typed_in_any_case_is_one_category(rng, tmp_path):
    codes = rng.integers(6, size=N)
    cells = np.array(["Paris", "PARIS", "paris", "Lyon", "LYON", "lyon"])[codes]
    model = learned(rng, tmp_path, "city", cells, np.where(codes < 3, 2, -2))
    assert len({*risks(model, "city", ["Paris", "PARIS", "pAris"])}) == 1


DATE_FORMS = {
    "digits": lambda times: times.strftime("%Y%m%d").astype(int),
    "digits to the second": lambda times: times.strftime("%Y%m%d%H%M%S"),
    "seconds": lambda times: times.as_unit("s").asi8,
    "milliseconds": lambda times: times.as_unit("ms").asi8,
    "nanoseconds": lambda times: times.as_unit("ns").asi8,
    "spreadsheet": lambda times: (times - pd.Timestamp("1899-12-30")) / pd.Timedelta("1D"),
    "text": lambda times: times.strftime("%Y-%m-%d"),
}
PLACEHOLDERS = {
    "digits": [0, 99999999, 99991231],
    "seconds": [0, -1, 2**31 - 1],
    "text": ["9999-12-31", "0001-01-01", "1900-01-01", "00/00/0000", "unknown"],
}


def weekends(rng):
    times = pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(700 * 86400, size=N), "s")
    return times, np.where(times.day_of_week >= 5, 2, -1.0)


@pytest.mark.parametrize("form", DATE_FORMS)
def test_dates_that_are_numbers_are_dates(rng, tmp_path, form):
    times, margins = weekends(rng)
    model = learned(rng, tmp_path, "order_date", DATE_FORMS[form](times), margins)
    assert {"order_date.weekday=Sat", "order_date.weekday=Sun"} <= {*model.feature_names}


def test_unix_time_needs_no_telling_name(rng, tmp_path):
    times, _ = weekends(rng)
    learned(rng, tmp_path, "ts", DATE_FORMS["seconds"](times), np.where(times.hour < 8, 2, -1.0))


@pytest.mark.parametrize("declared", [[], ["features.columns.due=date"]], ids=["guessed", "set"])
@pytest.mark.parametrize("form", PLACEHOLDERS)
def test_placeholder_dates_are_missing(rng, tmp_path, form, declared):
    times, margins = weekends(rng)
    cells, placeholders = np.array(DATE_FORMS[form](times), object), PLACEHOLDERS[form]
    cells[::30], margins[::30] = np.resize(np.array(placeholders, object), N // 30), 3
    model = learned(rng, tmp_path, "due", cells, margins, *declared)
    names = np.array(model.feature_names)
    for cell in placeholders:
        found = names[model.transform(pd.DataFrame({"due": [cell], "noise": 0})).indices]
        parts = [name for name in found if name.startswith("due.") and " & " not in name]
        assert all(name.endswith("=(missing)") for name in parts)
        assert risks(model, "due", [cell])[0] > 0.7
    with pytest.raises(InputError, match="holds 'tomorrow'"):
        model.predict({"due": "tomorrow", "noise": 0})


def test_the_last_instant_of_an_hour_has_one_score(rng, tmp_path):
    times, _ = weekends(rng)
    model = learned(
        rng, tmp_path, "at", times, np.where(times.hour == 9, 3, times.hour % 2 * 2 - 2)
    )
    cells = ["2023-06-01 09:59:59.9999999", "2023-06-01 09:30:00", "2023-06-01 10:00:00"]
    last, within, later = risks(model, "at", cells)
    assert last == within
    assert later < last - 0.3
