"""One-hot features of one field, or of several crossed."""

from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lassoflow.configs.features import DatePart, Direction
from lassoflow.datasets.dates import PLAIN_DATES, Dates, DateStyle
from lassoflow.datasets.features.cells import Cells, Distinct
from lassoflow.datasets.features.family import Family, Spec, Terms
from lassoflow.datasets.features.hashing import chained
from lassoflow.datasets.features.operands import Condition, Operands, operand_text
from lassoflow.datasets.features.quantities import NumberColumn, Quantity
from lassoflow.datasets.features.spellings import Respelling, as_categories, category_keys
from lassoflow.datasets.strings import as_bytes, as_text, joined

_EMPTY, _MISSING, _QUOTED_MISSING = (
    pa.scalar(text, pa.large_string()) for text in ("", "(missing)", '"(missing)"')
)


class Field(Spec):
    """A way to read one category a row: the cell, a part of its date, or its bin or level."""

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

    def hashes(self, cells: Cells) -> np.ndarray:
        return cells.once(("keys", self), lambda: self._hashes(cells))

    def _hashes(self, cells: Cells) -> np.ndarray:
        if cells.distinct(self.column):
            return cells.by_value(self.column, self.hashes)
        return category_keys(self._values(cells), self.ignored)

    @property
    def _bins(self) -> NumberColumn | None:
        return self.binned if self.decimals is None else None

    def operand(self, cells: Cells, rows: np.ndarray) -> pa.Array:
        """These rows' text, bin position, or level times 10**decimals. Missing is empty."""
        if distinct := cells.distinct(self.column):
            return self.operand(distinct.cells, distinct.codes[rows])
        values = self._values(cells).take(rows)
        if self._bins:
            values = pc.index_in(values, as_text(pa.array(self._bins.bin_names())))
        return as_bytes(as_categories(values))

    def keyed_text(self, operand: pa.Array) -> pa.Array:
        """The text whose hash is the category's key."""
        if self._bins:
            return as_text(pa.array(self._bins.bin_names()).take(_as_integers(operand)))
        return as_categories(operand, self.ignored)

    def names(self, operand: pa.Array) -> pa.Array:
        return joined(f"{self.title}=", operand_text(operand, self._spelt))

    def _spelt(self, operand: pa.Array) -> pa.Array:
        text = self.keyed_text(operand) if self._bins else as_text(operand)
        if self.decimals:
            levels = _as_integers(operand).cast(pa.float64())
            text = as_categories(pc.divide(levels, 10.0**self.decimals))
        text = pc.if_else(pc.equal(text, _MISSING), _QUOTED_MISSING, text)
        return pc.if_else(pc.equal(text, _EMPTY), _MISSING, text)

    def condition(self, operand: bytes) -> Condition:
        if not operand:
            return Condition(self.column, "missing", part=self.part)
        if self._bins:
            return Condition(self.column, "within", self._bins.bin_range(int(operand)))
        if (decimals := self.decimals) is not None:
            return Condition.of(self.column, "equals", operand, lambda n: int(n) / 10**decimals)
        return Condition.of(self.column, "equals", operand)._replace(part=self.part)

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


def _as_integers(operand: pa.Array) -> pa.Array:
    return pc.if_else(pc.equal(operand, b""), None, operand).cast(pa.int64())


class Categories(Family):
    """A feature for each combination of the fields' categories. Each field gives one operand."""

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

    def distinct(self, cells: Cells) -> Distinct | None:
        is_plain = len(self.fields) == 1 and self.bits is None and not self.left_out
        return cells.distinct(self.fields[0].column) if is_plain else None

    def occurrences(self, cells: Cells) -> Terms:
        keys = reduce(chained, (field.hashes(cells) for field in self.fields))

        def operands(rows: np.ndarray) -> Operands:
            return [field.operand(cells, rows) for field in self.fields]

        return Terms(np.arange(len(keys) + 1), keys, None, operands)

    def name_parts(self, operands: Operands) -> list[pa.Array]:
        return list(map(Field.names, self.fields, operands))

    def conditions(self, operands: Sequence[bytes]) -> tuple[Condition, ...]:
        return tuple(map(Field.condition, self.fields, operands))


def fields_of(family: Family) -> tuple[Field, ...]:
    """The fields that a family of categories, or a rule, reads. Other families have none."""
    return getattr(family, "fields", ())


def number_columns(families: Iterable[Family]) -> Iterator[NumberColumn]:
    """Each way in which these families read a column as numbers."""
    for family in families:
        if isinstance(family, Quantity):
            yield family.column
        yield from (field.binned for field in fields_of(family) if field.binned)


def monotone_columns(families: Iterable[Family]) -> dict[str, Direction]:
    return {column.name: column.monotone for column in number_columns(families) if column.monotone}
