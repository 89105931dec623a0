"""Columns whose cells hold several items: vectors, maps of numbers, and sets of tags."""

import ast
import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lassoflow.datasets.features.cells import CellError, Cells, cell_start
from lassoflow.datasets.features.family import Terms
from lassoflow.datasets.features.operands import Condition
from lassoflow.datasets.features.shifts import Shiftable
from lassoflow.datasets.features.spellings import Respelling, as_categories, category_keys
from lassoflow.datasets.numbers import MISSING, MISSING_WORDS, UNREADABLE, read_numbers
from lassoflow.datasets.readers.arrow import SPARK_VECTOR
from lassoflow.datasets.strings import as_bytes, as_text, joined
from lassoflow.solvers.rows.csr import LARGEST_VALUE

_ENOUGH_ROWS, _LEAST_TIMESTAMP = 20, 1e8
_EXPECTED = {
    "vector": f"a list or map of numbers up to {LARGEST_VALUE:g}, such as [0.5, 2]",
    "tags": 'a list such as ["a", "b"]',
}


class Items(NamedTuple):
    """Row r has the items `indptr[r]:indptr[r + 1]`. Those of a list have no `keys`."""

    indptr: np.ndarray
    keys: pa.Array | None
    values: pa.Array

    @property
    def positions(self) -> np.ndarray:
        """Each item's place in its row."""
        return np.arange(self.indptr[-1]) - np.repeat(self.indptr[:-1], np.diff(self.indptr))


class UnreadableRow(ValueError):
    """A cell is not a valid list or map. The argument is its row."""


def read_items(column: pa.Array) -> Items:
    """The items of a column of lists or maps, or of their form in JSON, pandas or CSV."""
    if pa.types.is_map(column.type):
        column = column.cast(pa.list_(pa.struct([column.type.key_field, column.type.item_field])))
    if hasattr(column, "value_lengths") or pa.types.is_fixed_size_list(column.type):
        sizes, items = pc.list_value_length(column).fill_null(0).to_numpy(), column.flatten()
        indptr = np.append(0, sizes.cumsum(dtype=np.int64))
        if pa.types.is_struct(items.type) and items.type.num_fields == 2:  # Polars' maps too
            return Items(indptr, *items.flatten())
        return Items(indptr, None, items)
    cells = column.to_pylist() if pa.types.is_struct(column.type) else as_text(column).to_pylist()
    rows = [_as_collection(cell, row) for row, cell in enumerate(cells)]
    indptr = np.cumsum([0, *map(len, rows)])
    if not any(isinstance(row, dict) for row in rows):
        return Items(indptr, None, _texts([item for row in rows for item in row]))
    pairs = [pair for r in rows for pair in (r.items() if isinstance(r, dict) else enumerate(r))]
    return Items(indptr, _texts([key for key, _ in pairs]), _texts([value for _, value in pairs]))


def _as_collection(cell: Any, row: int) -> list | dict:
    if cell is None or (isinstance(cell, str) and cell.strip().lower() in MISSING_WORDS):
        return []
    for parse in json.loads, ast.literal_eval:  # the second is for what pandas writes
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            cell = parse(cell) if isinstance(cell, str) else cell
    if isinstance(cell, dict) and cell.keys() == SPARK_VECTOR:
        indices, values = (None if cell["type"] else cell["indices"]), cell["values"] or []
        return dict(enumerate(values) if indices is None else zip(indices, values, strict=False))
    if isinstance(cell, dict):
        return {key: value for key, value in cell.items() if value is not None}
    if not isinstance(cell, list | tuple | set):
        raise UnreadableRow(row)
    is_map = cell and all(isinstance(item, list | tuple) and len(item) == 2 for item in cell)
    return {str(key): value for key, value in cell} if is_map else list(cell)


def _texts(items: list[Any]) -> pa.Array:
    return pa.array([None if item is None else str(item) for item in items], pa.large_string())


def kind_of_items(items: Items) -> Literal["vector", "tags"] | None:
    """What the items are. Lists of integers are tags, unless they look like counts or times."""
    if pa.types.is_nested(items.values.type) or not len(items.values):
        return None
    values, forms = read_numbers(items.values)
    if (forms == UNREADABLE).any():
        return "tags"
    values, sizes = values[forms != MISSING], np.diff(items.indptr)
    if items.keys is not None or pa.types.is_floating(items.values.type) or (values % 1).any():
        return "vector"
    if len(widths := np.unique(sizes[sizes > 0])) > 1 or len(values) < items.indptr[-1]:
        return "tags"
    rows = values.reshape(-1, widths[0])
    if len(rows) >= _ENOUGH_ROWS and _has_timestamps(rows):
        return "vector"
    repeats = np.diff(np.sort(rows), axis=1) == 0
    return "vector" if repeats.any(axis=1).mean() > 0.1 else "tags"


def _has_timestamps(rows: np.ndarray) -> bool:
    """Whether some position holds large numbers that seldom recur, and so are no tags."""
    large = rows[:, rows.min(axis=0) >= _LEAST_TIMESTAMP]
    distinct = 1 + np.count_nonzero(np.diff(np.sort(large, axis=0), axis=0), axis=0)
    return bool((distinct > len(rows) / 2).any())


class ItemFeatures(Shiftable):
    """A vector's numbers as they are, by position or key; or a 1 for each tag of a row."""

    type: Literal["vector", "tags"]
    column: str
    ignored: tuple[Respelling, ...] = ()

    @property
    def title(self) -> str:
        return self.column

    @property
    def inputs(self) -> dict[str, str]:
        return {self.column: self.type}

    @property
    def repeats(self) -> bool:
        return True

    def expected_terms(self, cells: Cells) -> int:
        return cells.column(self.column).nbytes // 4

    def as_written(self, cells: Cells) -> Terms:
        try:
            items = read_items(column := cells.column(self.column))
            values = self._values(items) if self.type == "vector" else None
        except UnreadableRow as error:
            cell = cell_start(column, error.args[0])
            raise CellError(self.column, cell, _EXPECTED[self.type]) from None
        labels = self.labels(items).dictionary_encode(null_encoding="encode")
        codes, text = labels.indices.to_numpy(), as_categories(labels.dictionary)
        kept = (pc.binary_length(text).to_numpy() > 0)[codes] if values is None else values != 0
        indptr, codes = np.append(0, kept.cumsum())[items.indptr], codes[kept]
        return Terms(
            indptr,
            category_keys(text, self.ignored)[codes],
            None if values is None else values[kept],
            lambda at: [as_bytes(text.take(codes[at]))],
        )

    @property
    def affixes(self) -> tuple[str, str]:
        return (f"{self.column}=", "") if self.type == "tags" else (f"{self.column}[", "]")

    def conditions(self, operands: Sequence[bytes]) -> tuple[Condition, ...]:
        if self.type == "tags":
            return (Condition.of(self.column, "contains", operands[0]),)
        return super().conditions(operands)

    def labels(self, items: Items) -> pa.Array:
        """The position, key or tag that decides each item's feature."""
        if self.type == "vector":
            return pa.array(items.positions) if items.keys is None else items.keys
        if items.keys is None:
            return items.values
        return joined(as_text(items.keys), ":", as_text(items.values))

    def _values(self, items: Items) -> np.ndarray:
        values, forms = read_numbers(items.values)
        if (bad := (forms == UNREADABLE) | (np.abs(values) > LARGEST_VALUE)).any():
            raise UnreadableRow(int(np.searchsorted(items.indptr, bad.argmax(), "right")) - 1)
        return np.nan_to_num(values)
