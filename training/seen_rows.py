"""Tells which rows a model has not trained on.

Its split rule may say so. Where it cannot, as after a refit on all rows, a list of marks does:
32-bit hashes of its training rows, or of their groups. A collision only loses a row.
"""

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from lassoflow.datasets.dates import SECONDS_A_DAY
from lassoflow.datasets.features.cells import Batch, Cells
from lassoflow.datasets.features.hashing import among, salted
from lassoflow.datasets.splits import SPLITS, SplitRule, distinct_keys
from lassoflow.models.model import Origin
from lassoflow.training.dataset import Dataset

_BEYOND_CHANCE = 5.0  # standard deviations


@dataclass(frozen=True)
class LearnedRows:
    """The very rows that a model learned from, whatever their groups.

    Attributes
    ----------
    marks : the sorted marks that identify one of those rows, or a set of copies.
    common : the sorted marks of patterns that separate cases share.
    until : the time of the newest of those rows, if they have times.
    fingerprint : that of the files, if they held no other rows.
    """

    marks: np.ndarray
    common: np.ndarray
    until: float | None = None
    fingerprint: str | None = None

    @classmethod
    def of(cls, data: Dataset, splits: Collection[str]) -> "LearnedRows":
        is_all = all(split in splits for split in SPLITS if data.ingested.parts[split])
        ends = newest_time(data, splits), data.rows.fingerprint if is_all else None
        return cls(_marks(data, splits, by_group=False), _common_marks(data), *ends)

    def among(self, rule: SplitRule, batch: Batch) -> np.ndarray:
        """Which of a batch's rows these are. `rule` is the model's."""
        cells = Cells.of(batch)
        marks = short_hashes(rule.row_keys(cells))
        found, collisions = among(marks, self.marks), len(marks) * len(self.marks) / 2**32
        found &= found.sum() > collisions + _BEYOND_CHANCE * math.sqrt(collisions)
        if self.until is None or not len(self.common):
            return found
        # Where equal rows are separate cases, their time tells more than their values do.
        times = rule.times(cells)
        return (found & ~(times > self.until)) | (among(marks, self.common) & (times <= self.until))


def newest_time(data: Dataset, splits: Iterable[str]) -> float | None:
    """That of these splits' rows, if they have times."""
    dated = splits if data.ingested.split_rule.time_column else ()
    newest = (np.fmax.reduce(data.times(split), initial=math.nan) for split in dated)
    return None if math.isnan(time := np.fmax.reduce([math.nan, *newest])) else float(time)


def marks_of(data: Dataset, splits: Iterable[str]) -> np.ndarray:
    """Those that `unseen_by` needs. A common pattern has none, since it identifies no row."""
    return _marks(data, splits, by_group=data.ingested.split_rule.method == "group")


def _marks(data: Dataset, splits: Iterable[str], *, by_group: bool) -> np.ndarray:
    rule, common = data.ingested.split_rule, _common_marks(data)

    def read(batch: pa.Table) -> np.ndarray:
        marks = row_marks(rule, batch) if by_group else short_hashes(rule.row_keys(Cells(batch)))
        return marks[~among(marks, common)]

    by_split = (
        data.once(("marks", split, by_group), partial(data.map_batches, read, split))
        for split in splits
    )
    return distinct_keys((part for parts in by_split for part in parts), np.uint32)


def _common_marks(data: Dataset) -> np.ndarray:
    return np.unique(short_hashes(data.ingested.common_keys()))


def unseen_by(origin: Origin, marks: np.ndarray | None, batch: pa.Table) -> np.ndarray:
    """For each row, whether the model is known not to have trained on it, nor on its group."""
    rule = origin.split_rule
    if marks is not None:
        return ~among(row_marks(rule, batch), marks)
    if not rule.stable:
        return np.zeros(batch.num_rows, bool)
    trained = [SPLITS.index(split) for split in origin.trained_on]
    return ~np.isin(rule.assign(batch), trained)


def periods_of(rule: SplitRule, cells: Cells) -> np.ndarray:
    """Each row's day or, if its time is no date, that time."""
    return rule.times(cells) // SECONDS_A_DAY if rule.dates else rule.times(cells)


def unit_keys(rule: SplitRule, cells: Cells) -> np.ndarray:
    """Equal for the rows of one group or day, and NaN for rows that have neither."""
    has_groups = rule.method == "group" and rule.key and cells.has(rule.key)
    return rule.positions(cells) if has_groups else periods_of(rule, cells)


def short_hashes(keys: np.ndarray) -> np.ndarray:
    return (salted(keys, "mark") >> np.uint64(32)).astype(np.uint32)


def row_marks(rule: SplitRule, batch: pa.Table) -> np.ndarray:
    cells = Cells(batch)
    by_group = rule.method == "group"
    return short_hashes(rule.positions(cells).view(np.uint64) if by_group else rule.row_keys(cells))
