"""A batch of raw rows, with each reading of a column made once."""

from collections.abc import Callable, Hashable
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from lassoflow.datasets.features.dates import Dates, fitting_orders, read_dates
from lassoflow.datasets.features.numbers import LARGEST_NUMBER, UNREADABLE, Numbers, read_numbers
from lassoflow.datasets.features.text import cell_buffers
from lassoflow.solvers.errors import InputError

T = TypeVar("T")


def quoted(cells: pa.Array, row: int) -> str:
    """A cell as a message shows it."""
    (start, end), data = cell_buffers(cells.slice(row, 1))
    text = data[start : min(end, start + 200)].tobytes().decode(errors="replace")
    return repr(text if len(text) <= 40 else text[:40] + "...")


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
            raise InputError(f"the rows have no column {name!r}, which the features need")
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
            raise InputError(
                f"column {name!r} holds {quoted(column, int(bad.argmax()))} where a finite "
                f"number up to {LARGEST_NUMBER:g} is expected"
            )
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
        raise InputError(
            f"column {name!r} holds {quoted(column, int(dates.unreadable.argmax()))}{doubt} where "
            "a date such as 2024-12-31 is expected"
        )
