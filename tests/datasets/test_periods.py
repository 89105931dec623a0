"""The length of a backtest's periods, and where they start."""

import numpy as np
import pytest

from lassoflow.datasets.periods import Length, cadence, fitting_length, named_length
from lassoflow.datasets.source import with_window


def seconds(first, last, step="D", every=1):
    return np.arange(first, last, every, f"datetime64[{step}]").astype("M8[s]").astype(float)


@pytest.mark.parametrize(
    ("times", "rows", "name"),
    [
        (seconds("2024-01-01", "2024-01-03", "m"), 10, "hour"),
        (seconds("2024-01-01", "2024-01-31", "h"), 500, "day"),
        (seconds("2024-01-01", "2024-01-04"), 500, "day"),
        (seconds("2024-01-01", "2024-03-01"), 20, "week"),
        (seconds("2024-01-01", "2025-01-01"), 900, "week"),
        (seconds("2024-01-01", "2025-01-01"), 5, "month"),
        (seconds("2015-01-01", "2025-01-01"), 900, "month"),
        (seconds("2024-01", "2024-07", "M"), 900, "month"),
        (seconds("2015", "2025", "Y"), 900, "year"),
    ],
)
def test_a_table_of_dates_gets_periods_of_the_calendar(times, rows, name):
    assert fitting_length(times, np.full(len(times), rows), dates=True).name == name


@pytest.mark.parametrize(
    ("times", "rows", "size"),
    [
        (np.arange(1.0, 53), 200, 1),
        (np.arange(5000.0), 1, 100),
        (np.linspace(0, 1, 2000), 1, 0.1),
        (seconds("2024-01-01", "2025-01-01", "h"), 3, 1e6),
    ],
)
def test_numbers_get_round_steps(times, rows, size):
    assert fitting_length(times, np.full(len(times), rows), dates=False) == Length(size)


@pytest.mark.parametrize(("days", "name"), [(1, "day"), (3, "day"), (7, "week"), (28, "month")])
def test_files_give_periods_as_often_as_they_come(days, name):
    assert cadence(seconds("2024-01-01", "2025-01-01", every=days), dates=True).name == name


@pytest.mark.parametrize(
    ("name", "start", "end"),
    [
        ("hour", "1969-02-14T09:00", "1969-02-14T10:00"),
        ("week", "1969-02-10", "1969-02-17"),
        ("month", "1969-02-01", "1969-03-01"),
        ("quarter", "1969-01-01", "1969-04-01"),
    ],
)
def test_a_period_starts_and_ends_as_in_the_calendar(name, start, end):
    length = named_length(name, dates=True)
    (period,) = length.periods(np.array(["1969-02-14T09:59:59"], "M8[s]").astype(float))
    assert (str(period), length.value(period.end)) == (start, end)


def test_a_number_on_an_edge_starts_its_period():
    times = np.arange(-30, 30) / 10
    assert [period.start for period in Length(0.1).periods(times)] == times.tolist()


@pytest.mark.parametrize(
    ("path", "changed"),
    [
        ("{date}/{date-9..date-1:%Y%m%d}.csv", "{date}/{date-3..date-1:%Y%m%d}.csv"),
        ("{date-1:%Y}/{date-1}.csv", "{date-3..date-1:%Y}/{date-3..date-1}.csv"),
    ],
)
def test_a_path_takes_another_window(path, changed):
    assert with_window(path, -3, -1) == changed
