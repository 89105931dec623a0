"""A batch of raw rows, whose columns are read as numbers or as dates, each reading made once."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Sequence
from itertools import count, pairwise
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lassoflow.core.errors import InputError, shown
from lassoflow.datasets.dates import PLAIN_DATES, Dates, DateStyle, fitting_orders, read_dates
from lassoflow.datasets.encoding import UsedValues, is_encoded
from lassoflow.datasets.features.spellings import as_categories
from lassoflow.datasets.numbers import (
    LARGEST_NUMBER,
    MISSING,
    UNREADABLE,
    Numbers,
    read_numbers,
    read_with_unit,
)
from lassoflow.datasets.readers.layout import LABEL
from lassoflow.datasets.strings import as_bytes, is_among, is_stringlike

T = TypeVar("T")

_TELLING_BYTES = 200
_SHORT_COLUMN, _FEW_COLUMNS, _JOINED_AT_ONCE, _MOST_COLUMNS = 2000, 8, 250, 1 << 32
_JOINABLE = {pa.StringArray, pa.LargeStringArray, pa.DoubleArray, pa.FloatArray}
_JOINABLE |= {pa.Int64Array, pa.Int32Array, pa.Int16Array, pa.Int8Array, pa.UInt8Array}
A_NUMBER = f"a finite number up to {LARGEST_NUMBER:g}"


def cell_start(cells: pa.Array, row: int) -> bytes:
    """Enough of a cell to show it, and to find it again."""
    cell = cells[row] if is_stringlike(cells.type) else as_bytes(cells.slice(row, 1))[0]
    return cell.as_buffer().to_pybytes()[:_TELLING_BYTES] if cell.is_valid else b""


class CellError(InputError):
    """A cell that its column's kind cannot read. `tracing_cells` adds its file and line.

    With `if_labelled`, the same cell does no harm in a row that has no label.
    """

    def __init__(
        self, column: str, cell: bytes, expected: str, doubt: str = "", if_labelled: bool = False
    ) -> None:
        super().__init__(column, cell, expected, doubt, if_labelled)  # so that it can be pickled
        self._column, self._cell, self._if_labelled = column, cell, if_labelled
        self._problem = f"holds {shown(cell)}{doubt}" if cell else "is empty"
        self._problem += f" where {expected} is expected"

    def __str__(self) -> str:
        return self.cause(None)

    def cause(self, label: str | None) -> str:
        """The message, given the name of the label's column, if it has one."""
        if self._column != LABEL:
            return f"column {self._column!r} {self._problem}"
        return (
            f"the label's column {label!r} {self._problem}"
            if label
            else f"the label {self._problem}"
        )

    def rows_in(self, table: pa.Table) -> np.ndarray:
        """Which rows hold this cell."""
        cells = Cells(table)
        if not cells.n_rows or not cells.has(self._column):
            return np.zeros(cells.n_rows, bool)
        starts = pc.binary_slice(as_bytes(cells.column(self._column)), 0, _TELLING_BYTES)
        rows = pc.equal(starts, self._cell).fill_null(False).to_numpy(zero_copy_only=False)
        return rows & (cells.parsed(LABEL).forms != MISSING) if self._if_labelled else rows

    def row_in(self, table: pa.Table) -> int | None:
        """The first row that holds this cell."""
        return int(rows.argmax()) if (rows := self.rows_in(table)).any() else None


class MissingColumn(InputError):
    """A needed column is absent. The argument is its name; `tracing_cells` adds the file."""

    def __str__(self) -> str:
        return f"the rows have no column {self.args[0]!r}, which the features need"


def even_slices(n_rows: int, pieces: int) -> list[tuple[int, int]]:
    """The starts and sizes of at least one and at most `pieces` runs of rows."""
    pieces = max(1, min(pieces, n_rows))
    bounds = [n_rows * piece // pieces for piece in range(pieces + 1)]
    return [(start, end - start) for start, end in pairwise(bounds)]


class Distinct(NamedTuple):
    """A column's values as `cells` with a row for each. The rest is as in `UsedValues`."""

    cells: "Cells"
    codes: np.ndarray
    counts: np.ndarray


class Cells:
    def __init__(self, batch: pa.Table) -> None:
        self.batch, self._schema = batch, batch.schema
        self.n_rows = batch.num_rows
        self._readings: dict[Hashable, Any] = {}
        self._columns: dict[str, pa.Array] = {}
        self._encoded: Collection[str] | None = None
        self._blocks: list[Numbers] = []  # each of shape (columns, rows)
        self._parsed: dict[str, int] = {}  # a column's block, and its place there

    @classmethod
    def of(cls, batch: "Batch") -> "Cells":
        return batch if isinstance(batch, Cells) else cls(batch)

    def once(self, key: Hashable, read: Callable[[], T]) -> T:
        if key not in self._readings:
            self._readings[key] = read()
        return self._readings[key]

    def has(self, name: str) -> bool:
        return name in self._columns or self._schema.get_field_index(name) >= 0

    def column(self, name: str) -> pa.Array:
        if (array := self._columns.get(name)) is None:
            array = self._stored(name)
            array = array.dictionary_decode() if isinstance(array, pa.DictionaryArray) else array
            self._columns[name] = array
        return array

    def _stored(self, name: str) -> pa.Array:
        if (position := self._schema.get_field_index(name)) < 0:
            raise MissingColumn(name)
        column = self.batch.column(position)
        return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()

    def distinct(self, name: str) -> Distinct | None:
        """The values of a column that is encoded, so that each need be read only once."""
        if self._encoded is None:
            is_short = self.n_rows < _SHORT_COLUMN
            self._encoded = () if is_short else {f.name for f in self._schema if is_encoded(f)}
        if name not in self._encoded:
            return None
        return self.once(("distinct", name), lambda: self._distinct(name))

    def _distinct(self, name: str) -> Distinct | None:
        if (column := self._stored(name)).indices.null_count:
            return None
        values, codes, counts = UsedValues.of(column)
        return Distinct(Cells(pa.table({name: values})), codes, counts)

    def by_value(self, name: str, read: Callable[["Cells"], np.ndarray]) -> np.ndarray:
        """`read(self)`, where each row's result follows from its cell in this column alone."""
        distinct = self.distinct(name)
        return read(distinct.cells).take(distinct.codes) if distinct else read(self)

    def parsed(self, name: str) -> Numbers:
        if name not in self._parsed:
            if distinct := self.distinct(name):
                read = Numbers(*(a.take(distinct.codes) for a in distinct.cells.parsed(name)))
            else:
                read = read_numbers(self.column(name))
            self._keep([name], Numbers(read.values[None], read.forms[None]))
        block, row = divmod(self._parsed[name], _MOST_COLUMNS)
        return Numbers(self._blocks[block].values[row], self._blocks[block].forms[row])

    def _keep(self, names: Sequence[str], block: Numbers) -> None:
        """Remember where columns lie as integers, which cost the garbage collector nothing."""
        self._parsed.update(zip(names, count(len(self._blocks) * _MOST_COLUMNS)))
        self._blocks.append(block)

    def parsed_together(self, names: Sequence[str]) -> Numbers:
        """The numbers of these columns, of shape (columns, rows)."""
        if len(names) == 1:
            return Numbers(*(part[None].copy() for part in self.parsed(names[0])))
        new = [name for name in names if name not in self._parsed]
        if 0 < self.n_rows < _SHORT_COLUMN and len(new) > _FEW_COLUMNS:
            self._parse_joined(new)
        for name in names:
            if name not in self._parsed:
                self.parsed(name)
        blocks, rows = np.divmod(
            np.array([self._parsed[name] for name in names], int), _MOST_COLUMNS
        )
        shape = len(names), self.n_rows
        values, forms = np.empty(shape), np.empty(shape, np.uint8)
        for block in np.unique(blocks):
            held, read = np.flatnonzero(blocks == block), self._blocks[block]
            values[held], forms[held] = read.values[rows[held]], read.forms[rows[held]]
        return Numbers(values, forms)

    def _parse_joined(self, names: Sequence[str]) -> None:
        """Short columns of one type are joined end to end, and read in one call."""
        positions = [at for at in map(self._schema.get_field_index, names) if at >= 0]
        for start in range(0, len(positions), _JOINED_AT_ONCE):
            (batch,) = (
                self.batch.select(positions[start : start + _JOINED_AT_ONCE])
                .combine_chunks()
                .to_batches()
            )
            alike: dict[type, dict[str, pa.Array]] = defaultdict(dict)
            for name, column in zip(batch.schema.names, batch.columns, strict=True):
                alike[type(column)][name] = column
            for group in (alike[kind] for kind in _JOINABLE if kind in alike):
                read = read_numbers(pa.concat_arrays([*group.values()]))
                self._keep([*group], Numbers(*(part.reshape(len(group), -1) for part in read)))

    def numbers(
        self,
        name: str,
        lenient: bool = False,
        boolean: bool = False,
        known_words: Collection[str] = (),
        unit: str = "",
    ) -> np.ndarray:
        """The numbers, with NaN where they are missing. `NumberColumn` explains the arguments."""
        if distinct := self.distinct(name):
            values = distinct.cells.numbers(name, lenient, boolean, known_words, unit)
            return values.take(distinct.codes)
        column, (values, forms) = self.column(name), self.parsed(name)
        words = forms == UNREADABLE
        if boolean and words.any():
            truths = read_numbers(as_categories(column, ["boolean"])).values
            values, words = np.where(words, truths, values), words & np.isnan(truths)
        if unit and words.any():
            measures = read_with_unit(column, unit)
            values, words = np.where(words, measures, values), words & np.isnan(measures)
        if known_words and not lenient and words.any():
            words[words] = ~is_among(column.filter(words), known_words)
        bad = (np.abs(values) > LARGEST_NUMBER) | (words & (not lenient))
        if bad.any():
            raise CellError(name, cell_start(column, int(bad.argmax())), A_NUMBER)
        return values

    def dates(self, name: str, day_first: bool | None, style: DateStyle = PLAIN_DATES) -> Dates:
        key = "dates", name, day_first, style
        return self.once(key, lambda: self._dates(name, day_first, style))

    def _dates(self, name: str, day_first: bool | None, style: DateStyle) -> Dates:
        if distinct := self.distinct(name):
            return distinct.cells.dates(name, day_first, style).take(distinct.codes)
        column = self.column(name)
        dates = read_dates(column, day_first, style)
        if not dates.unreadable.any():
            return dates
        # Where training needed no order, a spreadsheet may since have rewritten the dates.
        orders = fitting_orders(column, style) if day_first is None else []
        if len(orders) == 1:
            return read_dates(column, orders[0], style)
        doubt = ", which reads both day first and month first," if orders else ""
        cell = cell_start(column, int(dates.unreadable.argmax()))
        raise CellError(name, cell, "a date such as 2024-12-31", doubt)


# Raw rows. Those who are given the same `Cells` share its readings.
Batch: TypeAlias = pa.Table | Cells
