"""A run's data over time, in brief: its labels by period, and a sample for column statistics."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from lassoflow.core.personal import blurred_range
from lassoflow.datasets.dates import SECONDS_A_DAY
from lassoflow.datasets.features.family import Spec
from lassoflow.datasets.features.hashing import hash_strings
from lassoflow.datasets.numbers import MISSING, read_numbers
from lassoflow.datasets.sampling import Sample
from lassoflow.datasets.source import Data
from lassoflow.datasets.splits import distinct_keys
from lassoflow.datasets.strings import as_bytes
from lassoflow.datasets.targets.interface import Target
from lassoflow.datasets.time_range import EPOCH
from lassoflow.tracking.registry.run_rows import RunRows, runs_of
from lassoflow.tracking.registry.sizes import sizes_by_period
from lassoflow.training.online.feed import UpdateResult
from lassoflow.training.online.folder import Holdout

CHUNKS = 20  # periods, where the rows have no dates
FEWEST_DAYS, MOST_DAYS = 4, 400
RECENT_PERIODS = 30  # the ones from which a column's usual state is taken
FEWEST_ROWS = 30


class ColumnProfile(Spec):
    """A column's usual state. `variety` is the share of cells that differ from the commonest."""

    missing: float
    variety: float
    low: float | None = None
    high: float | None = None

    def widened(self, other: "ColumnProfile") -> "ColumnProfile":
        """A profile that allows whatever this one or `other` allows."""
        ends = [end for end in (self.low, self.high, other.low, other.high) if end is not None]
        return ColumnProfile(
            missing=max(self.missing, other.missing),
            variety=min(self.variety, other.variety),
            low=min(ends, default=None),
            high=max(ends, default=None),
        )


class ColumnCells(NamedTuple):
    """A column of a sample. One that the rows lack is all missing. `keys` number its values."""

    missing: np.ndarray
    keys: np.ndarray
    numbers: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, sample: Sample, name: str) -> "ColumnCells":
        def read() -> ColumnCells:
            cells = sample.cells
            column = cells.column(name) if cells.has(name) else pa.nulls(len(sample.codes))
            _, keys = np.unique(hash_strings(as_bytes(column)), return_inverse=True)
            parsed = read_numbers(column)
            return cls(parsed.forms == MISSING, keys, parsed.values, sample.weights)

        return sample.cells.once(("profiled", name), read)

    def take(self, rows: np.ndarray) -> "ColumnCells":
        return ColumnCells(*(array[rows] for array in self))

    def share(self, marked: np.ndarray) -> float:
        return float(np.average(marked, weights=self.weights))

    def profile(self) -> ColumnProfile:
        groups = self.keys[~self.missing]
        totals = np.bincount(groups, self.weights[~self.missing], 1)
        numbers = self.numbers[np.isfinite(self.numbers)]
        is_numeric = 2 * len(numbers) > len(groups)
        low, high = blurred_range(numbers.min(), numbers.max()) if is_numeric else (None, None)
        return ColumnProfile(
            missing=self.share(self.missing),
            variety=(totals.sum() - totals.max()) / self.weights.sum(),
            low=low,
            high=high,
        )


@dataclass(frozen=True)
class Observed:
    """The rows of a run, in periods: days, or else runs of equally many rows.

    Attributes
    ----------
    counts : the `label_counts` of each period. Rows that were sampled out count too.
    days : each period's day since 1970, if they are days.
    n_newest : how many of the last periods may hold rows that are new; 0 without an order in time.
    newest, clock : the last day since 1970 or, if `clock` names a column, its last value.
    absent_days : the days at the end of the window that had no files.
    sizes : if the label is a number, the `Sizes` of each period.
    """

    counts: np.ndarray
    sample: Sample | None
    n_newest: int
    days: np.ndarray | None = None
    newest: float | None = None
    clock: str | None = None
    absent_days: Sequence[date] = ()
    has_daily_files: bool = False
    sizes: np.ndarray | None = None

    def column_profile(self, name: str, before: int | None = None) -> ColumnProfile | None:
        """A column's state in its worst period or, given `before`, in most periods before that."""
        if (sample := self.sample) is None:
            return None
        cells, end = ColumnCells.of(sample, name), len(self.counts) if before is None else before
        recent = self._rows_by_period[:end][-RECENT_PERIODS:]
        parts = [cells.take(rows).profile() for rows in recent if len(rows) >= FEWEST_ROWS]
        if not (earlier := sample.periods < end).any():
            return None
        whole, share = cells.take(earlier).profile(), 1.0 if before is None else 0.8
        missing = np.quantile([part.missing for part in parts or [whole]], share)
        variety = np.quantile([part.variety for part in parts or [whole]], 1 - share)
        return whole.model_copy(update={"missing": float(missing), "variety": float(variety)})

    @cached_property
    def _rows_by_period(self) -> list[np.ndarray]:
        assert self.sample
        return [np.flatnonzero(self.sample.periods == k) for k in range(len(self.counts))]

    def follows_periods(self, name: str, before: int) -> bool:
        """Whether a column changes only from one of those periods to another, as a date does."""
        if (sample := self.sample) is None:
            return False
        earlier = sample.periods < before
        keys, periods = ColumnCells.of(sample, name).keys[earlier], sample.periods[earlier]
        _, firsts, own = np.unique(periods, return_index=True, return_inverse=True)
        return bool((keys == keys[firsts[own]]).all() and (keys != keys[:1]).any())

    def describe(self, period: int | None) -> str:
        """Where some rows lie, for a message. None stands for all."""
        if period is None:
            return "in this run's rows"
        if self.days is None:
            return "in the newest rows"
        return f"on {as_date(self.days[period])}"


def as_date(day: float) -> date:
    return EPOCH + timedelta(float(day))


def as_day(day: date | None) -> float | None:
    return float((day - EPOCH).days) if day else None


def label_counts(target: Target, labels: np.ndarray) -> np.ndarray:
    """The rows of each class or, for a number, those whose label is 0 and the others."""
    return np.bincount(_counted_as(target, labels), minlength=len(target.classes) or 2)


def _counted_as(target: Target, labels: np.ndarray) -> np.ndarray:
    return labels if target.classes else (labels["value"] != 0).astype(np.int32)


def observe_training(run: RunRows, negative_rate: float) -> Observed:
    data, opened, rule = run.data, run.opened, run.rule
    rows, store, partitions = data.ingested, data.store, opened.days()
    newest = as_day(max((d for s in opened.splits for d in opened.days(s)), default=None))
    splits = run.own_splits
    time = np.concatenate([run.times.get(split, []) for split in splits])
    has_times, days, clock = not np.isnan(time).all(), None, None
    if has_times:
        time[np.isnan(time)] = np.fmin.reduce(time)
    else:  # each split keeps the order of the files
        time = np.concatenate([np.linspace(0, 1, rows.n_rows(split)) for split in splits])
    runs = [time[part] for part in runs_of(len(time))]
    if has_times and rule.dates:
        days = distinct_keys((np.unique(np.unique(t) // SECONDS_A_DAY) for t in runs), float)
        days = days[-MOST_DAYS:]
        if newest is None or (rule.method == "time" and not rule.found):
            newest = float(days[-1])
        days = days if len(days) >= FEWEST_DAYS else None
    elif has_times and newest is None:
        newest, clock = float(time.max()), rule.time_column
    if days is None:
        starts = np.unique(np.quantile(time, np.arange(CHUNKS) / CHUNKS, method="lower"))
    else:
        starts = days * SECONDS_A_DAY
    periods = np.concatenate([starts[1:].searchsorted(t, "right").astype(np.int16) for t in runs])
    del time, runs
    target, labels, sizes = data.target, run.own_labels, None
    if not target.classes:
        weights = store.weights(*splits)
        sizes = sizes_by_period(labels, weights, periods, len(starts))
    counts = _counts(target, labels, periods, len(starts))
    if negative_rate < 1:
        first = slice(rows.n_rows("train"))
        kept = _counts(target, labels[first], periods[first], len(starts))[:, 0]
        counts[:, 0] += kept * (1 / negative_rate - 1)
    has_ordered_files = partitions == sorted(partitions) and len({*partitions}) > 1
    is_ordered = has_times or has_ordered_files
    n_newest = min(7, max(1, len(starts) // 3)) if is_ordered and len(starts) > 1 else 0
    ends = newest, clock, opened.absent_days
    sample = run.sample(periods)
    return Observed(counts, sample, n_newest, days, *ends, len({*partitions}) > 1, sizes)


def _counts(target: Target, labels: np.ndarray, periods: np.ndarray, n_periods: int) -> np.ndarray:
    counts = np.zeros((n_periods, len(target.classes) or 2))
    for part in runs_of(len(labels)):
        places = periods[part].astype(np.intp) * counts.shape[1] + _counted_as(target, labels[part])
        counts += np.bincount(places, minlength=counts.size).reshape(counts.shape)
    return counts


def observe_update(
    learned: UpdateResult, holdout: Holdout | None, opened: Data, day: date | None
) -> Observed:
    """The update's rows are the last period, after those of the learner's window."""
    target, sampler = learned.learner.setup.origin.target, learned.sampler
    latest = learned.class_rows
    if not learned.rows:  # an earlier run learned them, and ended before it could register them
        for table in holdout.tables if holdout else []:
            sampler.add(table, codes := target.encode(table))
            latest = latest + np.bincount(codes, minlength=2)
    labels = learned.learner.window()[:, 0].astype(np.int64)
    earlier = labels[: max(0, len(labels) - int(latest.sum()))]
    chunks = np.array_split(earlier, np.clip(len(earlier) // max(latest.sum(), 200), 1, CHUNKS))
    counts = np.array([*(np.bincount(part, minlength=2) for part in chunks if len(part)), latest])
    sample = sampler.sample()
    sample = sample and replace(sample, periods=sample.periods + len(counts) - 1)
    return Observed(counts, sample, 1, newest=as_day(day), absent_days=opened.absent_days)
