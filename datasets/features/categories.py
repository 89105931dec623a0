"""One-hot features of one field, or of several crossed."""

from collections.abc import Iterable, Iterator
from functools import reduce
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lassoflow.configs.features import DatePart
from lassoflow.datasets.dates import PLAIN_DATES, Dates, DateStyle
from lassoflow.datasets.features.cells import Cells
from lassoflow.datasets.features.family import Family, Spec, Terms
from lassoflow.datasets.features.hashing import chained
from lassoflow.datasets.features.quantities import NumberColumn, Quantity
from lassoflow.datasets.features.spellings import Respelling, as_categories, category_keys
from lassoflow.datasets.strings import (
    as_text,
    joined,
)

_EMPTY, _MISSING, _QUOTED_MISSING = (
    pa.scalar(text, pa.large_string()) for text in ("", "(missing)", '"(missing)"')
)


class Field(Spec):
    """One category a row: the cell itself, a part of its date, or its number's bin or level."""

    column: str
    part: DatePart | None = None
    day_first: bool | None = None
    binned: NumberColumn | None = None
    zone: int | None = None
    """The offset from UTC, in seconds, at which a time that names its zone is read."""
    ignored: tuple[Respelling, ...] = ()
    style: DateStyle = PLAIN_DATES
    decimals: int | None = None
    """If set, the number of `binned` is rounded to so many decimals, and each value is a level."""

    @property
    def title(self) -> str:
        return f"{self.column}.{self.part}" if self.part else self.column

    @property
    def kind(self) -> str:
        return "date" if self.part else "numeric" if self.binned else "categorical"

    def dates(self, cells: Cells) -> Dates:
        return cells.dates(self.column, self.day_first, self.style)

    def text(self, cells: Cells) -> pa.Array:
        return as_categories(self._values(cells))

    def hashes(self, cells: Cells) -> np.ndarray:
        return cells.once(("keys", self), lambda: category_keys(self._values(cells), self.ignored))

    def names(self, cells: Cells, rows: np.ndarray) -> pa.Array:
        values = self._values(cells).take(rows)
        if self.decimals:
            values = pc.divide(values.cast(pa.float64()), 10.0**self.decimals)
        text = as_categories(values)
        text = pc.if_else(pc.equal(text, _MISSING), _QUOTED_MISSING, text)
        return pc.if_else(pc.equal(text, _EMPTY), _MISSING, text)

    def _values(self, cells: Cells) -> pa.Array:
        return cells.once(("values", self), lambda: self._read(cells))

    def _read(self, cells: Cells) -> pa.Array:
        if self.part:
            dates = self.dates(cells)
            return (dates if self.zone is None else dates.in_zone(self.zone)).part(self.part)
        if self.binned:
            numbers = self.binned.read(cells)
            if self.decimals is not None:
                levels = np.floor(np.nan_to_num(numbers) * 10.0**self.decimals + 0.5)
                return pa.array(levels.astype(np.int64), mask=np.isnan(numbers))
            bins = pa.array(self.binned.bins(numbers), mask=np.isnan(numbers))
            return as_text(pa.array(self.binned.bin_names()).take(bins))
        return cells.column(self.column)


class Categories(Family):
    type: Literal["categories"] = "categories"
    fields: tuple[Field, ...]
    beside_number: bool = False
    """Whether the column is read as a number too, whose family has the column's name as title."""

    @property
    def title(self) -> str:
        title = " & ".join(field.title for field in self.fields)
        return f"{title} (as categories)" if self.beside_number else title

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


def number_columns(families: Iterable[Family]) -> Iterator[NumberColumn]:
    """Each way in which these families read a column as numbers."""
    for family in families:
        if isinstance(family, Quantity):
            yield family.column
        elif isinstance(family, Categories):
            yield from (field.binned for field in family.fields if field.binned)
