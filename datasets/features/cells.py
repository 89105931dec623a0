"""A batch of raw rows, with each reading of a column made once."""

from collections.abc import Callable, Hashable
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lassoflow.core.errors import InputError
from lassoflow.datasets.features.dates import Dates, fitting_orders, read_dates
from lassoflow.datasets.numbers import LARGEST_NUMBER, UNREADABLE, Numbers, read_numbers
from lassoflow.datasets.strings import as_bytes

T = TypeVar("T")

_TELLING_BYTES = 200
A_NUMBER = f"a finite number up to {LARGEST_NUMBER:g}"


def cell_start(cells: pa.Array, row: int) -> bytes:
    """Enough of a cell to show it, and to find it again."""
    return as_bytes(cells.slice(row, 1))[0].as_py()[:_TELLING_BYTES]


def quoted(cell: bytes) -> str:
    """A cell as a message shows it."""
    text = cell.decode(errors="replace")
    return repr(text if len(text) <= 40 else text[:40] + "...")


class CellError(InputError):
    """A cell that its column's kind cannot read. `tracing_cells` adds its file and line."""

    def __init__(self, column: str, cell: bytes, expected: str, doubt: str = "") -> None:
        super().__init__(column, cell, expected, doubt)  # so that a Dask worker can send it back
        self._column, self._cell = column, cell
        self._message = (
            f"column {column!r} holds {quoted(cell)}{doubt} where {expected} is expected"
        )

    def __str__(self) -> str:
        return self._message

    def row_in(self, table: pa.Table) -> int | None:
        """The first row that holds this cell."""
        cells = Cells(table)
        if not cells.n_rows or not cells.has(self._column):
            return None
        starts = pc.binary_slice(as_bytes(cells.column(self._column)), 0, _TELLING_BYTES)
        row = pc.index(starts, self._cell).as_py()
        return None if row < 0 else row


class MissingColumn(InputError):
    """Its argument is the column's name. `tracing_cells` names the file."""

    def __str__(self) -> str:
        return f"the rows have no column {self.args[0]!r}, which the features need"


def even_slices(n_rows: int, pieces: int) -> list[tuple[int, int]]:
    """The starts and sizes of at least one and at most `pieces` runs of rows."""
    pieces = max(1, min(pieces, n_rows))
    bounds = [n_rows * piece // pieces for piece in range(pieces + 1)]
    return [(start, end - start) for start, end in pairwise(bounds)]


class Cells:
    def __init__(self, batch: pa.Table) -> None:
        self.batch = batch
        self.n_rows = batch.num_rows
        self._readings: dict[Hashable, Any] = {}

    def once(self, key: Hashable, read: Callable[[], T]) -> T:
        if key not in self._readings:
            self._readings[key] = read()
        return self._readings[key]

    def has(self, name: str) -> bool:
        return self.batch.schema.get_field_index(name) >= 0

    def column(self, name: str) -> pa.Array:
        if not self.has(name):
            raise MissingColumn(name)
        column = self.batch.column(name)
        array = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
        return array.dictionary_decode() if pa.types.is_dictionary(array.type) else array

    def parsed(self, name: str) -> Numbers:
        return self.once(("numbers", name), lambda: read_numbers(self.column(name)))

    def numbers(self, name: str, lenient: bool = False) -> np.ndarray:
        """NaN where missing. Words are refused, or count as missing if `lenient`."""
        column, numbers = self.column(name), self.parsed(name)
        bad = np.abs(numbers.values) > LARGEST_NUMBER
        if not lenient:
            bad |= numbers.forms == UNREADABLE
        if bad.any():
            raise CellError(name, cell_start(column, int(bad.argmax())), A_NUMBER)
        return numbers.values

    def dates(self, name: str, day_first: bool | None) -> Dates:
        return self.once(("dates", name, day_first), lambda: self._dates(name, day_first))

    def _dates(self, name: str, day_first: bool | None) -> Dates:
        column = self.column(name)
        dates = read_dates(column, day_first)
        if not dates.unreadable.any():
            return dates
        # Where training needed no order, a spreadsheet may since have rewritten the dates.
        orders = fitting_orders(column) if day_first is None else []
        if len(orders) == 1:
            return read_dates(column, orders[0])
        doubt = ", which reads both day first and month first," if orders else ""
        cell = cell_start(column, int(dates.unreadable.argmax()))
        raise CellError(name, cell, "a date such as 2024-12-31", doubt)
