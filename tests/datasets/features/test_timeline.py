import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.special import expit

from lassoflow.configs.features import FeaturesConfig
from lassoflow.datasets.features.stream import StreamFeaturizer
from lassoflow.datasets.features.timeline import Timeline
from lassoflow.datasets.sampling import Sample
from lassoflow.datasets.targets.classes import ClassTarget
from lassoflow.training.discovery.crosses import find_crosses
from lassoflow.training.discovery.residuals import Residuals
from support.tables import fit


def dated(days, per_day, margin, seed=0, start="2023-01-01"):
    """`margin` takes the rows' times and their days' numbers."""
    random = np.random.default_rng(seed)
    numbers = np.repeat(np.arange(days), per_day)
    hours = np.sort(24 * numbers + random.integers(24, size=len(numbers)))
    at, x = pd.Timestamp(start) + pd.to_timedelta(hours, "h"), random.normal(size=len(numbers))
    label = random.random(len(x)) < expit(x + np.asarray(margin(at, numbers)))
    return pd.DataFrame({"label": label * 1, "at": at, "x": x.round(3)})


def stormy(_at, days):
    return np.random.default_rng(1).normal(size=days.max() + 1)[days]


def weekends(at, _days):
    return 1.5 * (at.day_of_week >= 5)


def rising(_at, days):
    return 3 * days / days.max() - 1.5


def planned(shop, rows, features=None, **split):
    """The titles of the families but that of `x`, those that may be crossed, and the warnings."""
    ingested = shop.ingest(rows.to_dict("list"), features, split)
    titles = ({part.title for part in parts} for parts in (ingested.families, ingested.crossable))
    return *(found - {"x"} for found in titles), " ".join(ingested.warnings)


@pytest.mark.parametrize(
    ("days", "per_day", "margin", "parts"),
    [
        (120, 60, stormy, set()),
        (1100, 4, rising, set()),
        (21, 200, weekends, {"at.weekday"}),
        (21, 200, lambda at, days: stormy(at, days) + at.hour / 12 - 1, {"at.hour"}),
        (4, 1000, lambda at, _: at.hour / 12 - 1, {"at.hour"}),
        (150, 40, lambda at, _: 2 * (at.day >= 25), {"at.day"}),
        (1100, 4, lambda at, _: np.cos(at.month * np.pi / 6), {"at.month"}),
        (300, 10, lambda at, _: np.cos(at.month * np.pi / 6), set()),
    ],
)
def test_a_part_of_the_clock_must_recur_and_help(shop, days, per_day, margin, parts):
    assert planned(shop, dated(days, per_day, margin))[0] == parts


@pytest.mark.long
def test_a_slight_daily_cycle_is_nearly_always_offered_and_noise_seldom(shop):
    def offers(margin):
        tables = (dated(10, 4000, margin, seed).drop(columns="x") for seed in range(8))
        return sum("at.hour" in planned(shop, rows)[0] for rows in tables)

    assert offers(lambda at, _: 0.25 * np.sin(at.hour * np.pi / 12) - 1.8) >= 7
    assert offers(lambda at, days: stormy(at, days) / 4 - 1.8) <= 1


def test_parts_that_recur_may_be_crossed(shop):
    assert planned(shop, dated(21, 50, stormy))[1] == {"at.weekday", "at.hour"}


def test_named_parts_stay_and_a_random_split_keeps_all(shop):
    rows = dated(800, 2, stormy)
    assert planned(shop, rows, {"columns": {"at": {"parts": ["year"]}}})[0] == {"at.year"}
    assert len(planned(shop, rows, random=True)[0]) == 5


def test_a_date_that_follows_the_clock_is_doubted_and_a_birth_is_not(shop):
    rows, random = dated(1100, 2, rising), np.random.default_rng(0)
    rows["due"] = (rows["at"] + pd.Timedelta(days=30)).dt.strftime("%Y%m%d")
    rows["born"] = pd.Timestamp("1950") + pd.to_timedelta(random.integers(15000, size=2200), "D")
    expected = {f"born.{part}" for part in ("year", "month", "day", "weekday")}
    assert planned(shop, rows, time="at")[0] == expected


def test_columns_that_count_time_are_treated_like_its_parts(shop):
    rows = dated(42, 100, weekends, start="2023-12-12")
    at, days = rows["at"].dt, np.arange(len(rows)) // 100
    counts = {"y": at.year, "m": at.strftime("%m"), "d": at.day, "w": at.isocalendar().week}
    counts |= {"mon": at.month_name(), "n": 3.5 * rows.index, "t": days}
    counts["sprint"] = [f"s{day // 10}" for day in days]
    honest = {"dow": at.day_name(), "wind": stormy(at, days), "switch": 1 * (days > 17)}
    titles, crossable, warnings = planned(shop, rows.assign(**counts, **honest))
    assert titles == {"at.weekday", *honest}
    assert crossable == {"at.weekday", "at.hour", *honest}
    assert all(f"{name!r} only counts time" in warnings for name in counts)
    assert "t" in planned(shop, rows.assign(t=days), {"columns": {"t": "numeric"}})[0]


def test_a_row_just_after_training_gets_no_jump(tmp_path):
    def counted(rows):
        at = rows["at"].dt
        return rows.assign(
            month=at.month, week=at.isocalendar().week, n=at.year * 400 + at.day_of_year
        )

    counted(dated(365, 8, rising)).to_csv(path := tmp_path / "year.csv", index=False)
    model = fit(path).model
    assert set(model.featurizer.input_columns) == {"x", "n"}
    rows = pd.DataFrame({"at": pd.to_datetime(["2023-12-29", "2024-01-05"]), "x": 0.0})
    before, after = model.predict_proba(counted(rows))[:, 1]
    assert before == after > 0.55


def test_a_stream_takes_no_year_from_dates_that_move_with_it():
    rows = pa.table({"at": ["2023-12-29", "2023-12-30"], "born": ["1961-02-03", "1999-08-07"]})
    titles = {family.title for family in StreamFeaturizer.for_rows(rows, FeaturesConfig()).families}
    assert {"at.weekday", "born.year"} <= titles
    assert not titles & {"at.year", "at.month", "at.day"}


@pytest.mark.parametrize(("stormy_days", "found"), [([3, 24], 0), (range(3, 28, 2), 1)])
def test_a_cross_with_a_part_of_the_date_must_hold_on_several_days(stormy_days, found):
    random, days = np.random.default_rng(0), np.repeat(np.arange(28), 1000)
    airport, part = random.integers(2, size=len(days)), days % (7 if not found else 2)
    margins = 3 * np.isin(days, stormy_days) * (2 * airport - 1)
    labels = (random.random(len(days)) < expit(margins)) * 1
    flat = np.ones(len(days)), np.zeros((len(days), 1))
    residuals = Residuals(ClassTarget(classes=("0", "1")), labels, *flat, 21_000)
    keys = {"airport": airport, "part": part}
    assert len([*find_crosses(keys, residuals, 1, None)]) == 1
    assert len([*find_crosses(keys, residuals, 1, days)]) == found


@pytest.mark.parametrize(
    ("swing", "stands_for", "least", "most"), [(0.17, 300, 37, 40), (0, 300, 0, 10), (0, 1, 0, 2)]
)
def test_a_slight_daily_cycle_is_kept_where_the_rows_are_many(swing, stands_for, least, most):
    def helps(seed):
        rng = np.random.default_rng(seed)
        hours = rng.integers(7 * 24, size=22_000)
        labels = rng.binomial(1, expit(swing * np.sin(hours * np.pi / 12) - 1.7))
        sample = Sample(None, labels, 0 * labels, np.full(len(hours), float(stands_for)))
        return Timeline(sample, "time", 3600.0 * hours, True).worth("hour", 3600.0 * hours).helps

    assert least <= sum(map(helps, range(40))) <= most
