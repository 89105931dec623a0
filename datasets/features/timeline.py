"""Finds the columns that only tell when a row happened, and whether they help on later rows.

A model scores rows later than all that it learned from. What it learned of one year or one day
would then be missing, or be applied to a day that only shares a number with it.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import stdtrit

from lassoflow.configs.features import DatePart
from lassoflow.datasets.dates import SECONDS_A_DAY
from lassoflow.datasets.sampling import Sample
from lassoflow.solvers.evaluation.regression import rates

IN_STEP = 0.9  # the correlation of ranks from which two things rise together
_COUNTS = 0.99  # that from which a number does nothing else
_CYCLES: dict[DatePart, int] = {"month": 365, "day": 31, "weekday": 7, "hour": 1}  # in days
_LEAST_LATER = 0.15  # the share of the rows that must come after a whole cycle
_LEAST_KNOWN = 0.9  # the share of those rows whose values must have occurred before
_FEWEST_UNITS, _ENOUGH_UNITS = 3, 5
_PRIOR_ROWS = 10  # by which each value's effect is shrunk
_SURE, _MANY_ROWS = 0.975, 500_000
_MOST_CLASSES = 16


def ranks_of(values: np.ndarray) -> np.ndarray:
    """From 0 to the number of values. Equal values share the middle of their places."""
    _, levels, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - counts / 2)[levels]


def rank_correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Spearman's, or 0 if either is constant. SciPy's takes half a second to import."""
    ranks = [ranks_of(first), ranks_of(second)]
    if not (len(first) and np.ptp(ranks, axis=1).all()):
        return 0.0
    return float(np.ravel(np.corrcoef(ranks))[1])


class Worth(NamedTuple):
    """A reading of time that `recurs` may be crossed. One that `helps` is a feature by itself."""

    recurs: bool = False
    helps: bool = False


@dataclass(frozen=True)
class Timeline:
    """A sample of the training rows of a split by time.

    Attributes
    ----------
    clock : the column by which the rows are split.
    times : each row's time, which is NaN where unknown.
    dated : whether the times are seconds since 1970.
    """

    rows: Sample
    clock: str | None
    times: np.ndarray
    dated: bool

    @cached_property
    def _order(self) -> np.ndarray:
        return np.argsort(self.times, kind="stable")[: np.count_nonzero(~np.isnan(self.times))]

    def _known(self, numbers: np.ndarray) -> np.ndarray:
        """The rows that have a time and a number, in the order of time. None, if many lack one."""
        rows = self._order[~np.isnan(numbers[self._order])]
        return rows if 2 * len(rows) > len(self._order) else rows[:0]

    def rises_with(self, dates: np.ndarray) -> bool:
        rows = self._known(dates)
        return rank_correlation(dates[rows], self.times[rows]) >= IN_STEP

    def is_counted_by(self, numbers: np.ndarray) -> bool:
        """Whether the numbers only rise, or only fall. A switch that is thrown once is no count."""
        rows = self._known(numbers)
        steps = np.diff(numbers[rows])
        if np.count_nonzero(steps) < 2:
            return False
        # Rows of one time may lie in any order, even in that of these numbers.
        is_steady = not steps[np.diff(self.times[rows]) == 0].any()
        if is_steady and not steps.min() < 0 < steps.max():
            return True
        return abs(rank_correlation(numbers[rows], self.times[rows])) >= _COUNTS

    def is_divided_by(self, keys: np.ndarray) -> bool:
        """Whether each category has one stretch of time to itself, as `2024-Q1` does."""
        changes = np.diff(keys[self._order]) != 0
        if changes[np.diff(self.times[self._order]) == 0].any():
            return False
        return 1 < changes.sum() + 1 == len(np.unique(keys[self._order])) <= len(changes) / 2

    @cached_property
    def _calendar(self) -> list[tuple[DatePart, np.ndarray]]:
        """The usual numberings of each row's day and its neighbours, which suit any time zone.

        Each comes with the part of a date that has the same cycle.
        """
        days = np.nan_to_num(self.times // SECONDS_A_DAY) + np.array([[0], [-1], [1]])
        distinct, places = np.unique(days.ravel(), return_inverse=True)
        dates = pa.array(distinct.astype(np.int32), pa.date32())
        numberings: list[tuple[DatePart, pa.Array]] = [
            ("month", pc.month(dates)),
            ("weekday", pc.day_of_week(dates)),
            ("day", pc.day(dates)),
            ("year", pc.year(dates)),
            *(("month", of(dates)) for of in (pc.quarter, pc.iso_week, pc.day_of_year)),
            ("month", pc.divide(pc.add(pc.day_of_year(dates), 6), 7)),
        ]
        return [(part, n.to_numpy()[places].reshape(days.shape)) for part, n in numberings]

    def part_numbered_by(self, numbers: np.ndarray) -> DatePart | None:
        """The part of the rows' dates that these numbers repeat, if any."""
        if not self.dated or not len(rows := self._known(numbers)):
            return None
        for part, numbering in self._calendar:
            if part != "weekday" and (numbering == numbers).any(axis=0)[rows].all():
                return part
        # The days of the week are numbered from various days on.
        are_weekdays = np.isin(numbers, range(8)).all() and self.part_named_by(numbers) == "weekday"
        return "weekday" if are_weekdays else None

    def part_named_by(self, keys: np.ndarray) -> DatePart | None:
        """The month or the weekday, if these categories are its names in any language."""
        names, codes = np.unique(keys[self._order], return_inverse=True)
        for part, numbering in self._calendar[:2] if self.dated and len(names) > 1 else ():
            numbers = numbering[0, self._order]
            if len(names) == len(np.unique(numbers)) == len(np.unique(codes * 13 + numbers)):
                return part
        return None

    def worth(self, part: DatePart, dates: np.ndarray) -> Worth:
        """Learns a part of these local dates from the earlier rows, and tries it on the later."""
        rows = np.argsort(dates, kind="stable")[: np.count_nonzero(~np.isnan(dates))]
        if part not in _CYCLES or not len(rows):
            return Worth()
        times = dates[rows] / SECONDS_A_DAY
        values, units = _values_and_units(part, times)
        later = times >= max(times[0] + _CYCLES[part], np.floor(np.median(times)))
        if later.mean() < _LEAST_LATER or len(np.unique(values[later])) < 2:
            return Worth()
        if np.isin(values[later], values[~later]).mean() < _LEAST_KNOWN:
            return Worth()
        if len(np.unique(units[later])) < _ENOUGH_UNITS:  # then a day's hours must do as units
            units = units * 32 + values
        labels, weights = self._labels[rows], self.rows.weights[rows]
        labels = labels - np.average(labels[~later], axis=0, weights=weights[~later])
        sums = np.zeros((32, labels.shape[1]))
        np.add.at(sums, values[~later], (labels * weights[:, None])[~later])
        sizes = np.bincount(values[~later], weights[~later], 32) + _PRIOR_ROWS * weights.mean()
        effects = (sums / sizes[:, None])[values[later]]
        labels, weights, units = labels[later], weights[later], units[later]
        if len(np.unique(units)) >= _ENOUGH_UNITS:  # a steady rise is not a cycle
            labels, effects = (_detrended(x, times[later], weights) for x in (labels, effects))
        # A sample may show that a slight effect recurs, and yet be too small to gain by it.
        clearly = float(stdtrit(len(np.unique(units)) - 1, _SURE))
        # Hours recur daily, so very many rows learn them almost free of noise: a hint is enough.
        clearly = 1.0 if part == "hour" and self.rows.weights.sum() >= _MANY_ROWS else clearly
        agrees = _is_above_zero(weights * (effects * labels).sum(axis=1), units, clearly)
        return Worth(True, agrees or _improves(effects, labels, weights, units))

    @cached_property
    def drifts(self) -> bool:
        """Whether the latest labels foretell the next ones better than the usual labels do."""
        times, labels = self.times[self._order], self._labels[self._order]
        weights = self.rows.weights[self._order]
        starts = np.unique(np.searchsorted(times, times[np.arange(12) * len(times) // 12]))
        if len(starts) < 2 * _FEWEST_UNITS:
            return False
        sums = np.add.reduceat(labels * weights[:, None], starts)
        sizes = np.add.reduceat(weights, starts)[:, None]
        usual, shares = (sums.cumsum(axis=0) / sizes.cumsum(axis=0))[2:-1], sums / sizes
        latest = (shares[1:-2] + shares[2:-1]) / 2
        return _improves(latest - usual, shares[3:] - usual, sizes[3:, 0], starts[3:])

    @cached_property
    def _labels(self) -> np.ndarray:
        """A column of ones and zeros for each of the commonest classes, or a number's ranks."""
        if (amounts := self.rows.amounts) is not None:
            return ranks_of(rates(amounts))[:, None] / len(amounts)
        commonest = np.argsort(-np.bincount(self.rows.codes), kind="stable")[:_MOST_CLASSES]
        return (self.rows.codes[:, None] == commonest).astype(float)


def _values_and_units(part: DatePart, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For times in days: the part, as a number below 32, and the day or month that each lies in."""
    days = np.floor(times).astype(np.int64)
    months = days.astype("datetime64[D]").astype("datetime64[M]")
    match part:
        case "month":
            return months.astype(np.int64) % 12, months.astype(np.int64)
        case "day":
            return days - months.astype("datetime64[D]").astype(np.int64), days
        case "weekday":
            return days % 7, days
        case _:
            return np.rint(times * SECONDS_A_DAY).astype(np.int64) // 3600 % 24, days


def _detrended(columns: np.ndarray, times: np.ndarray, weights: np.ndarray) -> np.ndarray:
    times = times - np.average(times, weights=weights)
    columns = columns - np.average(columns, axis=0, weights=weights)
    return columns - np.outer(times, (weights * times) @ columns / (weights @ times**2))


def _improves(
    effects: np.ndarray, residuals: np.ndarray, weights: np.ndarray, units: np.ndarray
) -> bool:
    """Whether the effects lower the squared residuals by more than a standard error."""
    return _is_above_zero(weights * (effects * (2 * residuals - effects)).sum(axis=1), units, 1)


def _is_above_zero(terms: np.ndarray, units: np.ndarray, standard_errors: float) -> bool:
    sums = np.bincount(np.unique(units, return_inverse=True)[1], terms)
    if len(sums) < _FEWEST_UNITS:
        return False
    return bool(sums.sum() > standard_errors * sums.std(ddof=1) * np.sqrt(len(sums)))
