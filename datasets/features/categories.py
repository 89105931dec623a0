"""One-hot features of one field, or of several crossed."""

from functools import reduce
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numba import njit

from lassoflow.configs.features import DatePart
from lassoflow.datasets.features.cells import Cells
from lassoflow.datasets.features.family import Family, Spec, Terms
from lassoflow.datasets.features.hashing import chained, hash_spans, hash_strings
from lassoflow.datasets.features.quantities import NumberColumn
from lassoflow.datasets.strings import (
    as_text,
    as_typed_text,
    cell_buffers,
    is_ascii,
    joined,
    short_word,
    string_buffers,
    strings_from,
    trimmed,
)

_EMPTY, _MISSING = (pa.scalar(text, pa.large_string()) for text in ("", "(missing)"))
_TRUE, _FALSE = (int.from_bytes(word) for word in (b"true", b"false"))
_POINT, _ZERO, _NINE, _MINUS, _SPACE, _T, _F, _E = b".09- tfe"


class Field(Spec):
    """One category a row: the cell itself, a part of its date, or the bin of its number."""

    column: str
    part: DatePart | None = None
    day_first: bool | None = None
    binned: NumberColumn | None = None

    @property
    def title(self) -> str:
        return f"{self.column}.{self.part}" if self.part else self.column

    @property
    def kind(self) -> str:
        return "date" if self.part else "numeric" if self.binned else "categorical"

    def text(self, cells: Cells) -> pa.Array:
        return as_categories(self._values(cells))

    def keys(self, cells: Cells) -> np.ndarray:
        return cells.once(("keys", self), lambda: category_keys(self._values(cells)))

    def names(self, cells: Cells, rows: np.ndarray) -> pa.Array:
        text = as_categories(self._values(cells).take(rows))
        return pc.if_else(pc.equal(text, _EMPTY), _MISSING, text)

    def _values(self, cells: Cells) -> pa.Array:
        return cells.once(("values", self), lambda: self._read(cells))

    def _read(self, cells: Cells) -> pa.Array:
        if self.part:
            return cells.dates(self.column, self.day_first).part(self.part)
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
        keys = reduce(chained, (field.keys(cells) for field in self.fields))
        return Terms(np.arange(len(keys) + 1), keys, None, lambda at: self._names(cells, at))

    def _names(self, cells: Cells, rows: np.ndarray) -> pa.Array:
        pieces: list[str | pa.Array] = []
        for field in self.fields:
            pieces += [" & ", f"{field.title}=", field.names(cells, rows)]
        return joined(*pieces[1:])


@njit(nogil=True, cache=True, inline="always")
def _end_of_integer(data: np.ndarray, start: int, end: int) -> int:
    """Where the point is in the likes of `12.00`; `end` for anything else."""
    point = end - 1
    while point > start and data[point] == _ZERO:
        point -= 1
    if point <= start or point == end - 1 or data[point] != _POINT:
        return end
    for i in range(start + (data[start] == _MINUS), point):
        if not _ZERO <= data[i] <= _NINE:
            return end
    return point


@njit(nogil=True, cache=True)
def _tidy(offsets: np.ndarray, data: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    new_offsets = np.zeros(len(offsets), np.int64)
    new_data = np.empty(offsets[-1] - offsets[0], np.uint8)
    size = 0
    for row in range(len(offsets) - 1):
        start, end = trimmed(data, offsets[row], offsets[row + 1])
        end = _end_of_integer(data, start, end)
        word = short_word(data, start, end) if 4 <= end - start <= 5 else 0
        to_lower = 32 if word in (_TRUE, _FALSE) else 0
        for i in range(start, end):
            new_data[size] = data[i] | to_lower
            size += 1
        new_offsets[row + 1] = size
    return new_offsets, new_data[:size]


def as_categories(values: pa.Array) -> pa.Array:
    """Text without what saving a file adds: outer spaces, `.0` on integers, `TRUE` for true."""
    return strings_from(*_tidy(*string_buffers(as_typed_text(values))))


@njit(nogil=True, cache=True)
def _maybe_untidy(offsets: np.ndarray, data: np.ndarray) -> np.ndarray:
    """The cells that `_tidy` might change."""
    found = np.zeros(len(offsets) - 1, np.bool_)
    for row in range(len(found)):
        start, end = offsets[row], offsets[row + 1]
        if start < end:
            first, last = data[np.uint64(start)], data[np.uint64(end - 1)]
            boolean = ((first | 32 == _T) | (first | 32 == _F)) & (last | 32 == _E)
            found[row] = (first <= _SPACE) | (last <= _SPACE) | (boolean & (end - start <= 5))
            if (first <= _NINE) & (last == _ZERO):
                while end > start + 1 and data[end - 1] == _ZERO:
                    end -= 1
                found[row] |= data[end - 1] == _POINT
    return found


def category_keys(values: pa.Array) -> np.ndarray:
    """The hashes of `as_categories`, without rewriting the cells that are tidy already."""
    offsets, data = cell_buffers(values)
    if not is_ascii(offsets, data):
        offsets, data = string_buffers(as_typed_text(values))
    keys = hash_spans(data, offsets[:-1], offsets[1:])
    if len(rows := np.flatnonzero(_maybe_untidy(offsets, data))):
        keys[rows] = hash_strings(as_categories(values.take(rows)))
    return keys
