"""Tells which rows a model has not trained on.

Its split rule may say so. Where it cannot, as after a refit on all rows, a list of marks does:
32-bit hashes of its training rows, or of their groups. A collision only loses a row.
"""

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from lassoflow.datasets.dates import SECONDS_A_DAY
from lassoflow.datasets.encoding import decoded
from lassoflow.datasets.features.cells import Batch, Cells
from lassoflow.datasets.features.hashing import among, salted
from lassoflow.datasets.ingestion.parts import Part
from lassoflow.datasets.ingestion.sparse_lists import widened
from lassoflow.datasets.splits import SPLITS, SplitRule, distinct_keys
from lassoflow.models.model import Origin
from lassoflow.training.dataset import Dataset, with_marks

_BEYOND_CHANCE = 5.0  # standard deviations
_NO_MARKS = np.empty(0, np.uint32)


class Glance(NamedTuple):
    """All that is needed of a split's raw rows, from one pass over them.

    Attributes
    ----------
    row_marks : those that identify a row, or a set of copies. A common pattern has none.
    marks : those that `unseen_by` needs, which may be of groups.
    times : each row's time. It is empty if the rows have none.
    drawn : the rows that were asked for.
    """

    row_marks: np.ndarray
    marks: np.ndarray
    times: np.ndarray
    drawn: list[pa.Table]

    @classmethod
    def of(cls, data: Dataset, split: str, drawn: np.ndarray | None = None) -> "Glance":
        """`drawn` marks the rows to keep."""
        rows, rule, common = data.ingested, data.ingested.split_rule, _common_marks(data)
        folder, by_group = rows.folder, rule.method == "group"

        def telling(marks: np.ndarray) -> np.ndarray:
            return marks[~among(marks, common)]

        def read(part: Part, keep: np.ndarray) -> tuple:
            cells = Cells(batch := widened(part.read_narrow(folder)))
            return (
                telling(short_hashes(rule.row_keys(cells))),
                telling(row_marks(rule, cells)) if by_group else _NO_MARKS,
                rule.times(cells) if rule.time_column else np.empty(0),
                decoded(batch.filter(pa.array(keep))) if keep.any() else None,
            )

        drawn = np.zeros(rows.n_rows(split), bool) if drawn is None else drawn
        parts = data.engine.map_blocks(read, with_marks(rows.parts[split], drawn))
        *arrays, tables = zip((_NO_MARKS, _NO_MARKS, np.empty(0), None), *parts, strict=True)
        own, groups, times = map(np.concatenate, arrays)
        return cls(own, groups if by_group else own, times, [*filter(None, tables)])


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
    def of(
        cls, data: Dataset, splits: Collection[str], known: Mapping[str, Glance] | None = None
    ) -> "LearnedRows":
        """The splits are read, unless they are `known`."""
        glances = [known[split] if known else Glance.of(data, split) for split in splits]
        is_all = all(split in splits for split in SPLITS if data.ingested.parts[split])
        marks = distinct_keys((glance.row_marks for glance in glances), np.uint32)
        ends = newest_time(glances), data.rows.fingerprint if is_all else None
        return cls(marks, _common_marks(data), *ends)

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


def newest_time(glances: Iterable[Glance]) -> float | None:
    newest = (np.fmax.reduce(glance.times, initial=math.nan) for glance in glances)
    return None if math.isnan(time := np.fmax.reduce([math.nan, *newest])) else float(time)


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


def row_marks(rule: SplitRule, batch: Batch) -> np.ndarray:
    cells = Cells.of(batch)
    by_group = rule.method == "group"
    return short_hashes(rule.positions(cells).view(np.uint64) if by_group else rule.row_keys(cells))
