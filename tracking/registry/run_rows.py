"""A training run's raw rows, by split or by time, with the columns that other models need."""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from lassoflow.datasets.dates import SECONDS_A_DAY
from lassoflow.datasets.features.cells import Cells, even_slices
from lassoflow.datasets.features.hashing import among
from lassoflow.datasets.ingestion.sparse_lists import widened
from lassoflow.datasets.readers.layout import DAY
from lassoflow.datasets.sampling import MOST_BYTES, MOST_ROWS, RowSampler, Sample, joined_table
from lassoflow.datasets.source import Data
from lassoflow.datasets.splits import SPLITS, SplitRule, distinct_keys
from lassoflow.training.dataset import Dataset, with_marks
from lassoflow.training.seen_rows import Glance

JUDGED_SHARE = 0.15  # of rows that were not split by time: the newest, which judge
_ROWS_AT_ONCE = 1 << 18
_FEWEST_DRAWN = 30  # rows, however large they are


@dataclass(frozen=True)
class RunRows:
    """Times are those of `SplitRule.times`. A test file has none here: no model learns it.

    Columns may be encoded, so they should be read through `Cells`.
    """

    data: Dataset
    opened: Data

    @property
    def rule(self) -> SplitRule:
        return self.data.ingested.split_rule

    @property
    def has_test_file(self) -> bool:
        return "test" in self.opened.splits

    @property
    def held_out_split(self) -> str:
        return "test" if self.data.ingested.parts["test"] else "validation"

    @property
    def own_splits(self) -> list[str]:
        """Those of the training data, as validation and test files may lie anywhere in time."""
        return [split for split in SPLITS if split not in self.opened.splits[1:]]

    @cached_property
    def own_labels(self) -> np.ndarray:
        return self.data.store.labels(*self.own_splits)

    @cached_property
    def glances(self) -> dict[str, Glance]:
        drawn = self.data.marks_at(self.own_splits, self._drawn.periods)
        splits = SPLITS[:-1] if self.has_test_file else SPLITS
        return {split: Glance.of(self.data, split, drawn.get(split)) for split in splits}

    @cached_property
    def _drawn(self) -> Sample:
        """A sample without cells, which has the rows' positions for its periods."""
        rows, labels, target = self.data.ingested, self.own_labels, self.data.target
        size = sum(part.bytes for split in self.own_splits for part in rows.parts[split])
        most = min(MOST_ROWS, max(MOST_BYTES * len(labels) // size, _FEWEST_DRAWN))
        sampler = RowSampler(target.n_strata, most)
        for run in runs_of(len(labels)):
            positions = np.arange(run.start, run.stop)
            sampler.add(
                pa.table({"": pa.nulls(len(positions))}), target.strata(labels[run]), positions
            )
        drawn = sampler.sample()
        assert drawn
        return drawn

    def sample(self, periods: np.ndarray) -> Sample:
        """Of the `own_splits`, given each of their rows' periods."""
        tables = [table for glance in self.glances.values() for table in glance.drawn]
        cells = Cells(joined_table(tables))
        return replace(self._drawn, cells=cells, periods=periods[self._drawn.periods])

    @cached_property
    def times(self) -> dict[str, np.ndarray]:
        """By split, each row's time. It is empty if the rows have none."""
        return {split: of.times for split, of in self.glances.items() if self.rule.time_column}

    @cached_property
    def _sorted_times(self) -> np.ndarray:
        (times := np.concatenate([np.empty(0), *self.times.values()])).sort()
        return times[: np.searchsorted(times, np.nan)]

    def time_at(self, share: float) -> float:
        """The time that this share of the rows come before, or else infinity."""
        times = self._sorted_times
        return float(times[round(share * (len(times) - 1))]) if len(times) else math.inf

    def first_after(self, time: float, skipping: int = 0) -> float:
        """The time of the first row after `time`, or of a later row; infinity if there is none."""
        at = np.searchsorted(self._sorted_times, time, "right") + skipping
        return float(self._sorted_times[at]) if at < len(self._sorted_times) else math.inf

    def last_before(self, time: float) -> float | None:
        at = np.searchsorted(self._sorted_times, time)
        return float(self._sorted_times[at - 1]) if at else None

    @cached_property
    def judged_from(self) -> float:
        """The time from which rows may judge the run's model: that of its test split."""
        times = self.times.get(self.held_out_split, np.empty(0))
        if self.rule.method == "time" and not np.isnan(times).all():
            return float(np.nanmin(times))
        return self.time_at(1 - JUDGED_SHARE)

    def can_learn_before(self, time: float) -> bool:
        """Whether there are rows from that time on, and the earlier ones vary as they must."""
        if math.isinf(time):
            return False
        target, is_own = self.data.target, [*self.times] == self.own_splits
        labels = self.own_labels if is_own else self.data.store.labels(*self.times)
        is_earlier = ~np.concatenate([times >= time for times in self.times.values()])
        if not target.classes:
            return target.varies(labels, is_earlier)
        return np.count_nonzero(np.bincount(labels[is_earlier])) == np.count_nonzero(
            np.bincount(labels)
        )

    def as_own_time(self, time: float | None, rule: SplitRule) -> float | None:
        """A time of rows that `rule` dated, or None if it says nothing about these rows."""
        theirs, ours = rule.time_column, self.rule.time_column
        if time is None or not ours or rule.dates != self.rule.dates:
            return None
        if theirs == ours:
            return time
        return end_of_day(time // SECONDS_A_DAY) if DAY in (theirs, ours) else None

    def between(self, start: float, end: float, columns: Collection[str]) -> Iterator[pa.Table]:
        """The rows from `start` until just before `end`."""
        ingested = self.data.ingested
        if self._unread(columns):
            for split in self.times.keys() & self.opened.splits:
                for batch in self._read_again(split, columns):
                    times = self.rule.times(Cells(batch))
                    yield batch.filter((start <= times) & (times < end))
            return
        for split, times in self.times.items():
            for part, keep in with_marks(ingested.parts[split], (start <= times) & (times < end)):
                if keep.any():
                    batch = widened(part.read_narrow(ingested.folder))
                    yield batch if keep.all() else batch.filter(keep)

    def of_split(self, split: str, columns: Collection[str]) -> Iterator[pa.Table]:
        rule, batches = self.rule, self.data.ingested.batches(split, encoded=True)
        home = split if split in self.opened.splits else "train"
        if not self._unread(columns):
            yield from batches
        elif home != split and rule.stable:
            for batch in self._read_again(home, columns):
                yield batch.filter(rule.assign(batch) == SPLITS.index(split))
        else:
            known = distinct_keys(rule.row_keys(Cells(batch)) for batch in batches)
            for batch in self._read_again(home, columns):
                yield batch.filter(among(rule.row_keys(Cells(batch)), known))

    def outside(self, splits: Collection[str], columns: Collection[str]) -> Iterator[pa.Table]:
        """The rows of all other splits."""
        for split in SPLITS:
            if split not in splits and self.data.ingested.parts[split]:
                yield from self.of_split(split, columns)

    @cached_property
    def _ingested_columns(self) -> set[str]:
        return set(self.data.sample().column_names)

    def _unread(self, columns: Collection[str]) -> set[str]:
        """Those of the files' columns that this run had no use for."""
        return {*self.data.ingested.layout.feature_columns} & {*columns} - self._ingested_columns

    def _read_again(self, split: str, columns: Collection[str]) -> Iterator[pa.Table]:
        wanted = self._ingested_columns | self._unread(columns)
        return self.opened.source(split).batches(wanted, dated=True)


def runs_of(n_rows: int) -> list[slice]:
    """Runs of rows, whose figures take little memory."""
    return [slice(at, at + size) for at, size in even_slices(n_rows, n_rows // _ROWS_AT_ONCE)]


def end_of_day(day: float) -> float:
    """The last moment of a day since 1970, in seconds."""
    return float(np.nextafter((day + 1) * SECONDS_A_DAY, -math.inf))
