"""Reads only the rows of a range of times, as if the data held no others."""

import math
from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np
import pyarrow as pa

from lassoflow.datasets.dates import SECONDS_A_DAY
from lassoflow.datasets.features.cells import Cells
from lassoflow.datasets.readers.opening import Source
from lassoflow.datasets.readers.reader import NoRows, Scoring, Wanted
from lassoflow.datasets.splits import SplitRule

EPOCH = date(1970, 1, 1)


def seconds_of(day: date) -> float:
    return float((day - EPOCH).days * SECONDS_A_DAY)


@dataclass(frozen=True)
class TimeRange:
    """The times from `start` to just before `end`. An unknown time lies in no range.

    `rule` reads each row's time from a column. Without one, whole files count by their paths' days.
    """

    start: float = -math.inf
    end: float = math.inf
    rule: SplitRule | None = None

    def holds(self, times: Any) -> Any:
        return np.isfinite(times) & (self.start <= times) & (times < self.end)

    @property
    def key(self) -> str:
        """All that decides which rows it holds."""
        rule = self.rule
        clock = rule and (rule.time_column, rule.dates, rule.day_first, rule.style)
        return repr((float(self.start), float(self.end), clock))


class SourceDuring(Source):
    """The rows of a table whose time column lies in a range."""

    def __init__(self, during: TimeRange, *source: Any) -> None:
        super().__init__(*source)
        self._during = during

    def stretches(self, *_: Any) -> None:
        """Only `batches` leaves out the other rows."""

    def batches(
        self, columns: Wanted = None, scoring: Scoring | None = None, **how: bool
    ) -> Generator[pa.Table, None, None]:
        rule, n_rows = self._during.rule, 0
        assert rule
        assert rule.time_column
        unwanted = [] if columns is None or rule.time_column in columns else [rule.time_column]
        wanted = None if columns is None else {*columns, *unwanted}
        with closing(super().batches(wanted, scoring, **how)) as batches:
            for batch in batches:
                if len(kept := batch.filter(self._during.holds(rule.times(Cells(batch))))):
                    n_rows += len(kept)
                    yield kept.drop_columns(unwanted)
        if not n_rows:
            raise NoRows(f"{self.name} has no rows of those times")
