"""How the cells of a column are written, counted over every row."""

from dataclasses import dataclass, field

import numpy as np

from lassoflow.datasets.features import numbers
from lassoflow.datasets.features.cells import Cells, cell_start, quoted
from lassoflow.datasets.features.text import cell_buffers, is_stringlike


@dataclass(frozen=True)
class Sighting:
    cell: bytes
    place: str

    def __str__(self) -> str:
        return f"{quoted(self.cell)} in {self.place}"


@dataclass
class Survey:
    """Each `first_` field describes a cell: no number, too large, or the likes of `$5`."""

    forms: np.ndarray = field(default_factory=lambda: np.zeros(numbers.N_FORMS, np.int64))
    first_word: Sighting | None = None
    first_huge: Sighting | None = None
    first_formatted: Sighting | None = None
    longest: int = 0

    @classmethod
    def of(cls, batch: Cells, name: str, source: str, first_row: int = 0) -> "Survey":
        cells, read = batch.column(name), batch.parsed(name)

        def first(found: np.ndarray) -> Sighting | None:
            if not found.any():
                return None
            row = int(found.argmax())
            return Sighting(cell_start(cells, row), f"data row {first_row + row + 1} of {source}")

        return cls(
            np.array([np.count_nonzero(read.forms == form) for form in range(numbers.N_FORMS)]),
            first(read.forms == numbers.UNREADABLE),
            first(np.abs(read.values) > numbers.LARGEST_NUMBER),
            first(read.forms == numbers.FORMATTED),
            int(np.diff(cell_buffers(cells)[0]).max(initial=0)) if is_stringlike(cells.type) else 0,
        )

    def __add__(self, later: "Survey") -> "Survey":
        return Survey(
            self.forms + later.forms,
            self.first_word or later.first_word,
            self.first_huge or later.first_huge,
            self.first_formatted or later.first_formatted,
            max(self.longest, later.longest),
        )

    @property
    def filled(self) -> int:
        return int(self.forms.sum() - self.forms[numbers.MISSING])

    @property
    def words(self) -> int:
        return int(self.forms[numbers.UNREADABLE])

    @property
    def zero_padded(self) -> bool:
        return bool(self.forms[numbers.ZERO_PADDED])
