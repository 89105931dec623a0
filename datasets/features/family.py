"""The base class of feature families, the terms that they find, and how terms become rows."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import groupby
from typing import ClassVar, NamedTuple

import numpy as np
import pyarrow as pa
import scipy.sparse as sp
from pydantic import ConfigDict

from lassoflow.configs.features import IDF_WEIGHTINGS, Weighting
from lassoflow.core.kernels import kernel
from lassoflow.core.storage import Value
from lassoflow.datasets.features.cells import Cells, Distinct
from lassoflow.datasets.features.hashing import buckets_of
from lassoflow.datasets.features.operands import Condition, Operands, operand_text
from lassoflow.datasets.strings import as_text, joined
from lassoflow.solvers.rows.csr import frozen

_ONES = frozen(np.empty(0, np.float32))  # stands for "all ones" in kernels
_MANY_ROWS = 10_000


@dataclass(frozen=True)
class Terms:
    """Keys and values row by row, laid out as in CSR. No values means that all are 1.

    `operands` gives the operands of the terms at some positions. Where the keys are
    buckets, `unhashed` has the keys that they came from.
    """

    indptr: np.ndarray
    keys: np.ndarray
    values: np.ndarray | None
    operands: Callable[[np.ndarray], Operands]
    unhashed: np.ndarray | None = None

    def only(self, kept: np.ndarray) -> "Terms":
        places, operands = np.flatnonzero(kept), self.operands
        values, unhashed = (a if a is None else a[places] for a in (self.values, self.unhashed))
        indptr = np.searchsorted(places, self.indptr)
        return Terms(indptr, self.keys[places], values, lambda at: operands(places[at]), unhashed)

    def merged(self, *, add: bool) -> "Terms":
        """The terms with each key once in a row, and its values added up or else set to 1."""
        given = frozen(self.indptr), frozen(self.keys, np.uint64), _or_ones(self.values)
        firsts = np.empty(len(self.keys), np.int64)
        indptr, keys, sums = _merge_rows(*given, _slots_for(self.indptr), firsts, skip_zeros=False)
        firsts = firsts[: len(keys)]
        operands = self.operands  # not `self`, whose arrays can then be freed
        return Terms(
            indptr,
            keys,
            sums if add else None,
            lambda at: operands(firsts[at]),
            None if self.unhashed is None else self.unhashed[firsts],
        )


class CsrRows(NamedTuple):
    """Terms with a column each, or -1 for those to leave out."""

    indptr: np.ndarray
    columns: np.ndarray
    values: np.ndarray | None

    def summed(self) -> "CsrRows":
        """The rows without left-out terms and zeros, and with each cell's values added up."""
        given = frozen(self.indptr), frozen(self.columns, np.int32), _or_ones(self.values)
        indptr, columns, sums = _merge_rows(*given, _slots_for(self.indptr), None, skip_zeros=True)
        rows = CsrRows(indptr, columns, sums)
        return side_by_side([rows], len(indptr) - 1) if (sums == 0).any() else rows

    def normalized(self) -> "CsrRows":
        """The rows scaled to unit length, counting only the terms that have a column."""
        values = (self.columns >= 0) * (1.0 if self.values is None else self.values)
        sizes = np.diff(self.indptr)
        rows = np.repeat(np.arange(len(sizes)), sizes)
        lengths = np.sqrt(np.bincount(rows, np.square(values, dtype=np.float64), len(sizes)))
        return self._replace(values=values / np.where(lengths, lengths, 1)[rows])


class Spec(Value):
    """A value that is saved as JSON."""

    model_config = ConfigDict(extra="forbid", frozen=True)


class Family(Spec):
    """The features that come from one column or cross in one way."""

    open_ended: ClassVar[bool] = True
    """Whether new rows can bring new keys. Only such families are hashed."""

    min_count: int = 1
    max_features: int | None = None
    weighting: Weighting = "binary"
    normalize: bool = False
    bits: int | None = None
    left_out: tuple[int, ...] = ()
    """The keys of the words or items that give the label away. No model learns from them."""

    @property
    @abstractmethod
    def title(self) -> str:
        """The family's name, which is unique within a featurizer."""

    @property
    @abstractmethod
    def inputs(self) -> dict[str, str]:
        """The columns that are read, and as what kind."""

    @abstractmethod
    def occurrences(self, cells: Cells) -> Terms:
        """The terms before hashing."""

    @property
    def affixes(self) -> tuple[str, str]:
        """The text that stands before and after the operand in a name."""
        return "", ""

    def name_parts(self, operands: Operands) -> list[pa.Array]:
        """The names of the features that have these operands, as a part for each condition."""
        before, after = self.affixes
        return [joined(before, operand_text(operands[0], self._spelt), after)]

    def _spelt(self, operand: pa.Array) -> pa.Array:
        return as_text(operand)

    def conditions(self, operands: Sequence[bytes]) -> tuple[Condition, ...]:
        """What the feature that has these operands tests."""
        return (Condition.of(next(iter(self.inputs)), "contains", operands[0]),)

    @property
    def repeats(self) -> bool:
        """Whether a row can hold a key twice."""
        return False

    @property
    def uses_idf(self) -> bool:
        return self.weighting in IDF_WEIGHTINGS

    def expected_terms(self, cells: Cells) -> int:
        """Roughly how many occurrences a batch has, found at no cost."""
        return cells.n_rows

    def distinct(self, _cells: Cells) -> Distinct | None:
        """Its column's values, if they are encoded and each gives one term, of value 1."""
        return None

    def _are_left_out(self, _cells: Cells, keys: np.ndarray) -> np.ndarray:
        return np.isin(keys, np.array(self.left_out, np.uint64))

    def terms(self, cells: Cells, *, learning: bool = False) -> Terms:
        """Each row's distinct keys, with their values.

        Scoring keeps the terms that are left out, as exported code does. They have no weights.
        """
        terms = self.occurrences(cells)
        if learning and self.left_out:
            terms = terms.only(~self._are_left_out(cells, terms.keys))
        if self.bits is not None:
            terms = replace(terms, keys=buckets_of(terms.keys, self.bits), unhashed=terms.keys)
        if not self.repeats:
            return terms
        terms = terms.merged(add=terms.values is not None or self.weighting != "binary")
        if self.weighting != "sublinear" or terms.values is None:
            return terms
        # Over all of a row's terms, known or not, so that a model needs only its own vocabulary.
        logs = 1 + np.log(terms.values, dtype=np.float64)  # float32's differ between libraries
        damped = CsrRows(terms.indptr, np.zeros(len(terms.keys), np.int8), logs)
        return replace(terms, values=damped.normalized().values)


def _or_ones(values: np.ndarray | None) -> np.ndarray:
    return _ONES if values is None else frozen(values, np.float32)


def _slots_for(indptr: np.ndarray) -> np.ndarray:
    """A hash table for the longest row. It stays mostly empty, so that branches predict well."""
    longest = int(np.diff(indptr).max(initial=0))
    return np.full(max(1 << (2 * longest).bit_length(), 8192), -1, np.int32)


@kernel()
def _merge_rows(
    indptr: np.ndarray,
    keys: np.ndarray,
    values: np.ndarray,
    slots: np.ndarray,
    firsts: np.ndarray | None,
    skip_zeros: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """New row pointers, each row's distinct keys but negative ones, and their values' sums.

    `firsts`, if given, is filled with the position at which each of those keys first stands.
    """
    new_indptr = np.zeros(len(indptr), np.int64)
    kept, sums = np.empty(len(keys), keys.dtype), np.empty(len(keys), np.float32)
    mask, size = np.uint64(len(slots) - 1), 0
    for row in range(len(indptr) - 1):
        row_start = size  # slots that point before this are left from earlier rows, so free
        for i in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            key, value = keys[i], values[i] if len(values) else np.float32(1)
            if key < 0 or (skip_zeros and value == 0):
                continue
            slot = (np.uint64(key) * np.uint64(0x9E3779B1) >> np.uint64(8)) & mask
            while slots[slot] >= row_start and kept[slots[slot]] != key:
                slot = (slot + np.uint64(1)) & mask
            if slots[slot] < row_start:
                slots[slot], kept[np.uint64(size)], sums[np.uint64(size)] = size, key, value
                if firsts is not None:
                    firsts[np.uint64(size)] = i
                size += 1
            else:
                sums[slots[slot]] += value
        new_indptr[row + 1] = size
    return new_indptr, kept[:size], sums[:size]


@kernel()
def _count(indptr: np.ndarray, columns: np.ndarray, counts: np.ndarray) -> None:
    for row in range(len(counts)):
        for i in range(indptr[row], indptr[row + 1]):
            counts[row] += columns[i] >= 0


@kernel()
def _append(
    indptr: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    ends: np.ndarray,
    all_columns: np.ndarray,
    all_values: np.ndarray,
) -> None:
    for row in range(len(ends)):
        end = ends[row]
        for i in range(indptr[row], indptr[row + 1]):
            if columns[i] >= 0:
                all_columns[end] = columns[i]
                if len(values):
                    all_values[end] = values[i]
                end += 1
        ends[row] = end


def side_by_side(parts: Sequence[CsrRows], n_rows: int) -> CsrRows:
    """The parts' rows joined, without left-out terms and zeros."""
    parts = [_without_zeros(part) for part in parts]
    if n_rows >= _MANY_ROWS:
        parts = [*_with_singles_joined(parts, n_rows)]
    if len(parts) == 1 and parts[0].values is None and parts[0].columns.min(initial=0) >= 0:
        return parts[0]
    parts = [CsrRows(frozen(p.indptr), frozen(p.columns), p.values) for p in parts]
    indptr = np.zeros(n_rows + 1, np.int64)
    for part in parts:
        _count(part.indptr, part.columns, indptr[1:])
    np.cumsum(indptr, out=indptr)
    binary = all(part.values is None for part in parts)
    columns = np.empty(indptr[-1], np.int32)
    values = np.ones(0 if binary else indptr[-1], np.float32)
    ends = indptr[:-1].copy()
    for part in parts:
        _append(part.indptr, part.columns, _or_ones(part.values), ends, columns, values)
    return CsrRows(indptr, columns, None if (values == 1).all() else values)


@lru_cache(4)
def one_each(n_rows: int) -> np.ndarray:
    """The row pointers of rows that have one term each. A batch's families share them."""
    return frozen(np.arange(n_rows + 1))


def _with_singles_joined(parts: Sequence[CsrRows], n_rows: int) -> Iterator[CsrRows]:
    """Neighbours that each give every row a single 1, as categories do, are joined in one pass."""
    steps = one_each(n_rows)

    def is_single(part: CsrRows) -> bool:
        return part.values is None and (part.indptr is steps or np.array_equal(part.indptr, steps))

    for are_single, run in groupby(parts, is_single):
        if are_single:
            indptr, columns = _by_row(np.stack([part.columns for part in run]))
            yield CsrRows(indptr, columns, None)
        else:
            yield from run


@kernel()
def _by_row(by_part: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    indptr, columns = np.zeros(by_part.shape[1] + 1, np.int64), np.empty(by_part.size, np.int32)
    size = np.uint64(0)
    for row in range(by_part.shape[1]):
        for part in range(len(by_part)):
            columns[size] = column = by_part[part, row]
            size += np.uint64(column >= 0)
        indptr[row + 1] = size
    return indptr, columns[:size]


def _without_zeros(part: CsrRows) -> CsrRows:
    columns = part.columns if part.values is None else np.where(part.values, part.columns, -1)
    return CsrRows(part.indptr, columns.astype(np.int32, copy=False), part.values)


def to_scipy(rows: CsrRows, n_features: int) -> sp.csr_matrix:
    values = np.ones(len(rows.columns), np.float32) if rows.values is None else rows.values
    return sp.csr_matrix((values, rows.columns, rows.indptr), (len(rows.indptr) - 1, n_features))
