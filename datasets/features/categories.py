"""One-hot features of one field, or of several crossed."""

from functools import reduce
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lassoflow.configs.features import DatePart
from lassoflow.datasets.features.cells import Cells
from lassoflow.datasets.features.family import Family, Spec, Terms
from lassoflow.datasets.features.hashing import chained
from lassoflow.datasets.features.quantities import NumberColumn
from lassoflow.datasets.features.spellings import Respelling, as_categories, category_keys
from lassoflow.datasets.strings import (
    as_text,
    joined,
)

_EMPTY, _MISSING, _QUOTED_MISSING = (
    pa.scalar(text, pa.large_string()) for text in ("", "(missing)", '"(missing)"')
)


class Field(Spec):
    """One category a row: the cell itself, a part of its date, or the bin of its number."""

    column: str
    part: DatePart | None = None
    day_first: bool | None = None
    binned: NumberColumn | None = None
    zone: int | None = None
    """The offset from UTC, in seconds, at which a time that names its zone is read."""
    ignored: tuple[Respelling, ...] = ()

    @property
    def title(self) -> str:
        return f"{self.column}.{self.part}" if self.part else self.column

    @property
    def kind(self) -> str:
        return "date" if self.part else "numeric" if self.binned else "categorical"

    def text(self, cells: Cells) -> pa.Array:
        return as_categories(self._values(cells))

    def hashes(self, cells: Cells) -> np.ndarray:
        return cells.once(("keys", self), lambda: category_keys(self._values(cells), self.ignored))

    def names(self, cells: Cells, rows: np.ndarray) -> pa.Array:
        text = as_categories(self._values(cells).take(rows))
        text = pc.if_else(pc.equal(text, _MISSING), _QUOTED_MISSING, text)
        return pc.if_else(pc.equal(text, _EMPTY), _MISSING, text)

    def _values(self, cells: Cells) -> pa.Array:
        return cells.once(("values", self), lambda: self._read(cells))

    def _read(self, cells: Cells) -> pa.Array:
        if self.part:
            dates = cells.dates(self.column, self.day_first)
            return (dates if self.zone is None else dates.in_zone(self.zone)).part(self.part)
        if self.binned:
            numbers = self.binned.read(cells)
            bins = pa.array(self.binned.bins(numbers), mask=np.isnan(numbers))
            return as_text(pa.array(self.binned.bin_names()).take(bins))
        return cells.column(self.column)


class Categories(Family):
    type: Literal["categories"] = "categories"
    fields: tuple[Field, ...]

    @property
    def title(self) -> str:
        return " & ".join(field.title for field in self.fields)

    @property
    def inputs(self) -> dict[str, str]:
        return {field.column: field.kind for field in self.fields}

    def occurrences(self, cells: Cells) -> Terms:
        keys = reduce(chained, (field.hashes(cells) for field in self.fields))
        return Terms(np.arange(len(keys) + 1), keys, None, lambda at: self._names(cells, at))

    def _names(self, cells: Cells, rows: np.ndarray) -> pa.Array:
        pieces: list[str | pa.Array] = []
        for field in self.fields:
            pieces += [" & ", f"{field.title}=", field.names(cells, rows)]
        return joined(*pieces[1:])
