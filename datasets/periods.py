"""Cuts time into periods: those of the calendar for dates, and round steps for numbers."""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from lassoflow.core.errors import InputError
from lassoflow.datasets.dates import SECONDS_A_DAY
from lassoflow.datasets.numbers import finite_number

_MONTH = 365.25 / 12 * SECONDS_A_DAY
_FIRST_MONDAY = 4 * SECONDS_A_DAY
_MANY_PERIODS, _FEW_PERIODS, _FEW_ROWS, _FEWEST_DAYS = 20, 6, 100, 5
_SLACK = 1.1  # February is a month too


@dataclass(frozen=True)
class Length:
    """How long a period is: `size` seconds or units, or else so many calendar `months`.

    A length of dates has a `name`, such as "week".
    """

    size: float
    name: str | None = None
    months: int = 0
    origin: float = 0.0

    def starts(self, times: np.ndarray, ahead: int = 0) -> np.ndarray:
        """The start of each time's period, or of the one that lies so many `ahead`."""
        if self.months:
            months = np.floor(times).astype("datetime64[s]").astype("datetime64[M]").astype(int)
            months = (months // self.months + ahead) * self.months
            return months.astype("datetime64[M]").astype("datetime64[s]").astype(float)
        steps = np.round((times - self.origin) / self.size)
        return self._edges(steps - (self._edges(steps) > times) + ahead)

    def _edges(self, steps: np.ndarray) -> np.ndarray:
        edges = self.origin + steps * self.size
        return edges.round(12) if self.size % 1 else edges  # so that three steps of 0.1 are 0.3

    def periods(self, times: np.ndarray) -> list["Period"]:
        """Those that hold any of the times, the earliest first."""
        starts = np.unique(self.starts(times))
        ends = self.starts(starts, 1)
        return [Period(*edges, self) for edges in zip(starts.tolist(), ends.tolist(), strict=True)]

    def value(self, time: float) -> str | float:
        """A time as `--json` gives it: a date as text, or a number."""
        if self.name is None:
            return time if time % 1 else int(time)
        return str(np.datetime64(int(time), "s").astype("M8[m]" if self == HOUR else "M8[D]"))

    def __str__(self) -> str:
        return self.name or f"step of {self.value(self.size)}"


CALENDAR = (
    HOUR := Length(3600, "hour"),
    DAY := Length(SECONDS_A_DAY, "day"),
    Length(7 * SECONDS_A_DAY, "week", origin=_FIRST_MONDAY),
    Length(_MONTH, "month", months=1),
    Length(3 * _MONTH, "quarter", months=3),
    Length(12 * _MONTH, "year", months=12),
)


@dataclass(frozen=True)
class Period:
    """The times from `start` to just before `end`."""

    start: float
    end: float
    length: Length

    def __str__(self) -> str:
        return str(self.length.value(self.start))


def named_length(text: str, dates: bool) -> Length:
    """The length that the user has asked for."""
    if not dates:
        if not (size := finite_number(text)) > 0:
            raise InputError(
                f"the times are numbers, so --every takes a positive one, not {text!r}"
            )
        return Length(size)
    names = {str(length): length for length in CALENDAR}
    if text.lower() not in names:
        raise InputError(f"--every takes one of {', '.join(names)}, not {text!r}")
    return names[text.lower()]


def cadence(times: np.ndarray, dates: bool, least: float = 0.0) -> Length:
    """The length that suits the usual gap between two or more sorted, distinct times."""
    gap = _SLACK * max(float(np.median(np.diff(times))), least)
    lengths = _lengths(times, dates)
    return [lengths[0], *(length for length in lengths if length.size <= gap)][-1]


def fitting_length(times: np.ndarray, counts: np.ndarray, dates: bool) -> Length:
    """For a table with `counts` rows at each of those times, which does not say how often it grows.

    Periods grow, up to a month, while there are many of them, so that the last few span much of
    the table. They also grow while they hold too few rows to judge a model by.
    """
    lengths = _lengths(times, dates)
    for length, longer in pairwise(lengths[lengths.index(cadence(times, dates)) :]):
        rows = np.bincount(np.unique(length.starts(times), return_inverse=True)[1], counts)
        count = len(np.unique(longer.starts(times)))
        has_many = count >= _MANY_PERIODS and longer.months <= 1
        if not (has_many or (np.median(rows) < _FEW_ROWS and count >= _FEW_PERIODS)):
            return length
    return lengths[-1]


def _lengths(times: np.ndarray, dates: bool) -> list[Length]:
    """Those to choose from, the shortest first."""
    if dates:
        has_hours = len(np.unique(DAY.starts(times))) < _FEWEST_DAYS and np.ptp(times % DAY.size)
        return [*CALENDAR[0 if has_hours else 1 :]]
    sizes = _SLACK * np.median(np.diff(times)), _SLACK * np.ptp(times)
    first, last = (math.floor(math.log10(size)) for size in sizes)
    return [Length(float(f"1e{power}")) for power in range(first, last + 1)]
