"""A run of labelled rows in compressed sparse row form."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

# Squares of values are summed in float32, which must not overflow.
LARGEST_VALUE = 1e15
# From here up, float32 cannot hold every whole number.
LARGEST_WHOLE = 2**24
_FEWEST_ENTRIES, _FEWEST_STEPS = 10, 256
# Gives an uninitialised array of a length and dtype, on the heap or mapped from disk.
Allocate = Callable[[int, Any], np.ndarray]


def frozen(array: np.ndarray, dtype: type | None = None) -> np.ndarray:
    """A contiguous read-only view: numba compiles a kernel again for each mix of flags."""
    view = np.ascontiguousarray(array, dtype).view()
    view.setflags(write=False)
    return view


@dataclass(frozen=True)
class CsrBlock:
    """Rows of a matrix with their labels. The arrays may be read-only memory maps.

    Attributes
    ----------
    indptr : int64, one more than the rows; starts at 0.
    indices : int32 columns, each at most once in a row, in any order.
    values : float32 or float64, or None when every stored value is 1.
    labels : float64 numbers, or int32 class codes from 0. Of two classes, 1 is the positive one.
    weights : float64 row weights.
    offsets : float64 terms that are added to the rows' margins, or None.
    """

    indptr: np.ndarray
    indices: np.ndarray
    values: np.ndarray | None
    labels: np.ndarray
    weights: np.ndarray
    offsets: np.ndarray | None = None

    @classmethod
    def from_scipy(
        cls,
        X: sp.csr_matrix,
        labels: np.ndarray,
        weights: np.ndarray,
        offsets: np.ndarray | None = None,
    ) -> "CsrBlock":
        values = X.data[: X.nnz]
        all_ones = not values.size or (values[0] == 1 and values.min() == values.max())
        return cls(
            X.indptr.astype(np.int64, copy=False),
            X.indices[: X.nnz].astype(np.int32, copy=False),
            None if all_ones else values,
            labels,
            weights,
            offsets,
        )

    @property
    def n_rows(self) -> int:
        return len(self.labels)

    @property
    def nnz(self) -> int:
        return len(self.indices)

    def slice_rows(self, start: int, stop: int) -> "CsrBlock":
        entries = slice(self.indptr[start], self.indptr[stop])
        ends = self.indptr[start : stop + 1]
        return CsrBlock(
            ends - ends[0] if ends[0] else ends,
            self.indices[entries],
            None if self.values is None else self.values[entries],
            self.labels[start:stop],
            self.weights[start:stop],
            None if self.offsets is None else self.offsets[start:stop],
        )

    def to_scipy(self, n_features: int) -> sp.csr_matrix:
        values = np.ones(self.nnz, np.float32) if self.values is None else self.values
        return sp.csr_matrix((values, self.indices, self.indptr), (self.n_rows, n_features))


def poorly_resolved(blocks: Iterable[CsrBlock]) -> Iterator[tuple[int, int, float]]:
    """The columns of large values that float32 can barely tell apart, such as close timestamps.

    Yields each with its number of large entries and their range, which may be 0.
    """
    found: dict[int, tuple[int, float, float]] = {}
    for block in blocks:
        values = block.values
        if values is None or max(values.max(initial=0), -values.min(initial=0)) < LARGEST_WHOLE:
            continue
        large = np.flatnonzero(np.abs(values) >= LARGEST_WHOLE)
        large = large[np.argsort(block.indices[large], kind="stable")]
        columns, starts, counts = np.unique(block.indices[large], True, return_counts=True)
        lows, highs = (f.reduceat(values[large], starts) for f in (np.minimum, np.maximum))
        for column, count, low, high in zip(columns.tolist(), counts, lows, highs, strict=True):
            seen, lowest, highest = found.get(column, (0, low, high))
            found[column] = seen + count, min(lowest, low), max(highest, high)
    for column, (count, low, high) in found.items():
        step = np.spacing(np.float32(abs(high)))
        if count >= _FEWEST_ENTRIES and high - low < _FEWEST_STEPS * step:
            yield column, count, float(high - low)
