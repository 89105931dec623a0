"""Counts of each column's cells, taken for all columns at once."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from lassoflow.core.errors import shown
from lassoflow.datasets.features.cells import Cells, Distinct, cell_start
from lassoflow.datasets.numbers import FORMATTED, LARGEST_NUMBER, MISSING, UNREADABLE, ZERO_PADDED
from lassoflow.datasets.strings import cell_buffers, is_stringlike


@dataclass(frozen=True)
class CellExample:
    cell: bytes
    place: str

    def __str__(self) -> str:
        return f"{shown(self.cell)} in {self.place}"


@dataclass(slots=True)
class CellStats:
    """`words` are filled cells that are no number; `longest` is the longest of them, in bytes.

    `low` and `high` are the range of the numbers. Each `first_` field describes a cell: a word,
    too large a number, or the likes of `$5`.
    """

    filled: int = 0
    words: int = 0
    zero_padded: bool = False
    low: float = math.inf
    high: float = -math.inf
    first_word: CellExample | None = None
    first_huge: CellExample | None = None
    first_formatted: CellExample | None = None
    longest: int = 0

    def __add__(self, later: "CellStats") -> "CellStats":
        if self is NO_CELLS:
            return later
        return CellStats(
            self.filled + later.filled,
            self.words + later.words,
            self.zero_padded or later.zero_padded,
            min(self.low, later.low),
            max(self.high, later.high),
            self.first_word or later.first_word,
            self.first_huge or later.first_huge,
            self.first_formatted or later.first_formatted,
            max(self.longest, later.longest),
        )


NO_CELLS = CellStats()


def cell_stats(
    cells: Cells,
    names: Sequence[str],
    source: str,
    first_row: int = 0,
    counted: np.ndarray | None = None,
) -> dict[str, CellStats]:
    """The stats of each column, over all rows or those marked as `counted`."""
    counted = None if counted is None or counted.all() else counted

    def place(row: int) -> str:
        return f"data row {first_row + row + 1} of {source}"

    encoded = {name: cells.distinct(name) for name in names if counted is None}
    stats = _stats(cells, [name for name in names if not encoded.get(name)], place, counted)
    for name, distinct in encoded.items():
        if distinct:
            stats |= _stats(distinct.cells, [name], place, distinct=distinct)
    return {name: stats[name] for name in names}


def _stats(
    cells: Cells,
    names: Sequence[str],
    place: Callable[[int], str],
    counted: np.ndarray | None = None,
    distinct: Distinct | None = None,
) -> dict[str, CellStats]:
    """If the cells are a column's `distinct` values, each stands for the rows that hold it."""
    values, forms = cells.parsed_together(names)
    if counted is not None:
        values[:, ~counted], forms[:, ~counted] = np.nan, MISSING
    words = forms == UNREADABLE
    rows = (m @ distinct.counts if distinct else m.sum(axis=1) for m in (forms != MISSING, words))
    counts = *rows, (forms == ZERO_PADDED).any(axis=1)
    ends = np.fmin.reduce(values, 1, initial=np.inf), np.fmax.reduce(values, 1, initial=-np.inf)
    stats = list(map(CellStats, *(figure.tolist() for figure in (*counts, *ends))))
    marked = {"first_word": words, "first_formatted": forms == FORMATTED}
    for field, found in (marked | {"first_huge": np.abs(values) > LARGEST_NUMBER}).items():
        for at in np.flatnonzero(found.any(axis=1)).tolist():
            column, row = cells.column(names[at]), int(found[at].argmax())
            first = int((distinct.codes == row).argmax()) if distinct else row
            setattr(stats[at], field, CellExample(cell_start(column, row), place(first)))
            if found is words and is_stringlike(column.type):
                stats[at].longest = int(np.diff(cell_buffers(column)[0]).max())
    return dict(zip(names, stats, strict=True))
