"""Counts of each column's cells, and a summary of its numbers, taken for all columns at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lassoflow.core.errors import shown
from lassoflow.datasets.features.cells import Cells, cell_start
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

    Each `first_` field describes a cell: a word, too large a number, or the likes of `$5`.
    """

    filled: int = 0
    words: int = 0
    zero_padded: bool = False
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
            self.first_word or later.first_word,
            self.first_huge or later.first_huge,
            self.first_formatted or later.first_formatted,
            max(self.longest, later.longest),
        )


NO_CELLS = CellStats()


def cell_stats(
    cells: Cells, names: Sequence[str], source: str, first_row: int = 0
) -> dict[str, CellStats]:
    values, forms = cells.parsed_together(names)
    words = forms == UNREADABLE
    counts = (forms != MISSING).sum(axis=1), words.sum(axis=1), (forms == ZERO_PADDED).any(axis=1)
    stats = list(map(CellStats, *(count.tolist() for count in counts)))
    marked = {"first_word": words, "first_formatted": forms == FORMATTED}
    for field, found in (marked | {"first_huge": np.abs(values) > LARGEST_NUMBER}).items():
        for at in np.flatnonzero(found.any(axis=1)).tolist():
            column, row = cells.column(names[at]), int(found[at].argmax())
            place = f"data row {first_row + row + 1} of {source}"
            setattr(stats[at], field, CellExample(cell_start(column, row), place))
            if found is words and is_stringlike(column.type):
                stats[at].longest = int(np.diff(cell_buffers(column)[0]).max())
    return dict(zip(names, stats, strict=True))


class NumberSummary(NamedTuple):
    """Of a column's finite numbers, of which there may be none."""

    size: int
    distinct: int
    nonzero: int
    whole: bool
    low: float
    high: float
    mean: float
    deviation: float


def number_summaries(cells: Cells, names: Sequence[str]) -> dict[str, NumberSummary]:
    values = cells.parsed_together(names).values
    # NaN sorts last. One more makes sure that there is a first and a last cell.
    values = np.where(np.abs(values) <= LARGEST_NUMBER, values, np.nan)
    values = np.sort(np.pad(values, ((0, 0), (0, 1)), constant_values=np.nan), axis=1)
    sizes = (known := ~np.isnan(values)).sum(axis=1)
    means = values.sum(axis=1, where=known) / np.maximum(sizes, 1)
    squares = np.square(values - means[:, None]).sum(axis=1, where=known)
    figures = [
        sizes,
        (known[:, :-1] & (values[:, :-1] != values[:, 1:])).sum(axis=1),
        (known & (values != 0)).sum(axis=1),
        (values == np.floor(values)).all(axis=1, where=known),
        values[:, 0],
        values[np.arange(len(names)), sizes - 1],
        means,
        np.sqrt(squares / np.maximum(sizes, 1)),
    ]
    summaries = map(NumberSummary, *(figure.tolist() for figure in figures))
    return dict(zip(names, summaries, strict=True))
