"""Which split a row falls in."""

from collections.abc import Iterable, Sequence
from typing import Literal

import numpy as np
import pyarrow as pa

from lassoflow.core.errors import InputError
from lassoflow.core.kernels import kernel
from lassoflow.datasets.dates import PLAIN_DATES, DateStyle, read_dates
from lassoflow.datasets.features.cells import Cells
from lassoflow.datasets.features.family import Spec
from lassoflow.datasets.features.hashing import chain, hash_strings, salt_key, salted
from lassoflow.datasets.features.ids import SparseIds
from lassoflow.datasets.features.spellings import category_keys
from lassoflow.datasets.numbers import MISSING, UNREADABLE
from lassoflow.datasets.readers.columns import folded
from lassoflow.datasets.readers.layout import IDS
from lassoflow.datasets.readers.sparse_rows import need_doubles
from lassoflow.datasets.strings import as_bytes, is_binary
from lassoflow.solvers.rows.csr import frozen

SPLITS = ("train", "validation", "test")
TRAIN, VALIDATION, TEST = range(3)
DROPPED = -1
_NO_WORDS = np.empty(0, np.uint64)
_NO_BITS, _BITS_OF_ONE = np.empty(0, np.uint32), np.float32(1).view(np.uint32)


class SplitRule(Spec):
    """Gives each row a position, and cuts the positions in three.

    The position is the row's time, or a number in [0, 1) from a hash of the row or its group.
    """

    method: Literal["hash", "group", "time", "stratified"]
    seed: int
    columns: tuple[str, ...]
    """The columns from which a row's hash is computed."""
    key: str | None = None
    """The group or time column."""
    clock: str | None = None
    """The column that tells each row's time, however the rows were split. See `time_column`."""
    dates: bool = False
    day_first: bool | None = None
    style: DateStyle = PLAIN_DATES
    found: bool = False
    """Whether the run chose `key` itself. Its empty cells are then no error."""
    adjusted: bool = False
    """Whether other rows had a say in some row's split, as they do among equal rows."""
    validation_from: float | None = None
    test_from: float | None = None
    gap: float = 0.0
    exact_values: bool = False
    """Whether a sparse row's hash takes in large values whole. Up to 0.2.0 it rounded them."""

    @property
    def stable(self) -> bool:
        """Whether `assign` repeats training's split."""
        return self.method != "stratified" and not self.adjusted

    @property
    def time_column(self) -> str | None:
        """Up to 0.2.0, only a split by time knew of one."""
        return self.key if self.method == "time" else self.clock

    def times(self, cells: Cells) -> np.ndarray:
        """Each row's time, in seconds since 1970 if it is a date. It is NaN where unknown."""
        if (name := self.time_column) is None or not cells.has(name):
            return np.full(cells.n_rows, np.nan)
        if not self.dates:
            return cells.parsed(name).values
        return cells.by_value(
            name, lambda own: read_dates(own.column(name), self.day_first, self.style).utc
        )

    def assign(self, batch: pa.Table) -> np.ndarray:
        """Each row's index into ("train", "validation", "test"), or -1 within a time gap."""
        return self.cut(self.positions(Cells(batch)))

    def positions(self, cells: Cells) -> np.ndarray:
        """Each row's position, of shape (rows,)."""
        if self.key is None:
            return self.shuffled(self.row_keys(cells))
        if self.method == "time":
            return self.times(cells) if self.found else self._checked_times(cells, self.key)
        return self.shuffled(self.group_keys(cells, self.key))

    def shuffled(self, keys: np.ndarray) -> np.ndarray:
        """A position in [0, 1) for each key, which looks random and depends on nothing else."""
        return (salted(keys, f"split {self.seed}") >> np.uint64(11)) / 2.0**53

    def group_keys(self, cells: Cells, name: str) -> np.ndarray:
        keys = cells.by_value(name, lambda own: category_keys(own.column(name)))
        if self.found and (is_empty := cells.parsed(name).forms == MISSING).any():
            keys = np.where(is_empty, self.row_keys(cells), keys)
        return keys

    def cut(self, positions: np.ndarray) -> np.ndarray:
        """The split of each position, as `assign` numbers them."""
        splits = np.full(len(positions), TRAIN, np.int8)
        for split, start in (VALIDATION, self.validation_from), (TEST, self.test_from):
            if start is not None:
                splits[positions >= start - self.gap] = DROPPED
                splits[positions >= start] = split
        return splits

    def row_keys(self, cells: Cells) -> np.ndarray:
        """A hash of each row, without its label and weight."""
        reading = self.columns, self.exact_values
        return cells.once(("row keys", reading), lambda: hash_rows(cells, *reading))

    def _checked_times(self, cells: Cells, name: str) -> np.ndarray:
        times = (
            cells.dates(name, self.day_first, self.style).utc if self.dates else cells.numbers(name)
        )
        if np.isnan(times).any():
            raise InputError(f"split.time: column {name!r} is empty in some rows")
        return times


def distinct_keys(pieces: Iterable[np.ndarray], dtype: type = np.uint64) -> np.ndarray:
    """Sorted. `np.unique` would hash them, which takes many times the time and memory."""
    (keys := np.concatenate([np.empty(0, dtype), *pieces])).sort()
    return keys[np.append(True, keys[1:] != keys[:-1])[: len(keys)]]


def hash_rows(cells: Cells, columns: Sequence[str], exact_values: bool = True) -> np.ndarray:
    """Each row's hash: a sum, which neither empty cells nor the order of columns or ids changes."""
    if cells.has(IDS):
        terms = SparseIds().as_written(cells)
        bits = _NO_BITS if terms.values is None else _value_bits(terms.values, exact_values)
        return _sparse_row_keys(frozen(terms.indptr), frozen(terms.keys), frozen(bits))
    keys = np.zeros(cells.n_rows, np.uint64)
    names = []
    for name in filter(cells.has, columns):
        if distinct := cells.distinct(name):
            keys += hash_rows(distinct.cells, [name]).take(distinct.codes)
        else:
            names.append(name)
    values, forms = cells.parsed_together(names)
    for at, has_words in enumerate((forms == UNREADABLE).any(axis=1).tolist()):
        words = _NO_WORDS
        if has_words:
            is_raw = is_binary((column := cells.column(names[at])).type)
            words = hash_strings(as_bytes(column)) if is_raw else category_keys(column)
        _add_cell_keys(values[at], forms[at], words, salt_key(folded(names[at])), keys)
    return keys


def _value_bits(values: np.ndarray, exact: bool) -> np.ndarray:
    """32 bits for each value, which do not depend on the type that its batch holds it in."""
    bits = (narrow := values.astype(np.float32, copy=False)).view(np.uint32)
    if exact and values.dtype == np.float64:
        large = need_doubles(values, narrow)
        bits[large] = salted(values[large].view(np.uint64), "value") | np.uint64(1)
    return bits


@kernel()
def _add_cell_keys(
    numbers: np.ndarray, forms: np.ndarray, words: np.ndarray, salt: np.uint64, keys: np.ndarray
) -> None:
    for row, number in enumerate(numbers):
        if forms[row] == UNREADABLE:
            keys[row] += chain(words[row], salt)
        elif forms[row] != MISSING:
            # Fractions in single precision, which any file format keeps.
            rough = number if number == np.floor(number) else np.float64(np.float32(number))
            keys[row] += chain(np.float64(rough + 0.0).view(np.uint64), salt)


@kernel()
def _sparse_row_keys(indptr: np.ndarray, ids: np.ndarray, value_bits: np.ndarray) -> np.ndarray:
    keys = np.zeros(len(indptr) - 1, np.uint64)
    for row in range(len(keys)):
        for i in range(indptr[row], indptr[row + 1]):
            bits = value_bits[i] if len(value_bits) else _BITS_OF_ONE
            if bits & 0x7FFFFFFF:
                keys[row] += chain(ids[i], np.uint64(bits))
    return keys
