"""Parsed rows of a sparse format, and their form as a batch."""

import math
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from lassoflow.datasets.readers.bad_rows import shown
from lassoflow.datasets.readers.layout import IDS, LABEL, NAMES, VALUES, WEIGHT
from lassoflow.solvers.csr import LARGEST_VALUE


@dataclass(frozen=True)
class SparseRows:
    """Row `i` owns `ids`, `values` and `names` from `indptr[i]` to `indptr[i + 1]`."""

    labels: pa.Array
    indptr: np.ndarray
    ids: np.ndarray
    values: np.ndarray
    usable: np.ndarray
    weights: np.ndarray | None = None
    names: pa.Array | None = None

    def to_batch(self) -> pa.Table:
        """The usable rows."""
        offsets = pa.array(self.indptr.astype(np.int32))
        values = self.values.astype(np.float32, copy=False)
        columns = {
            LABEL: self.labels,
            IDS: pa.ListArray.from_arrays(offsets, pa.array(self.ids, pa.uint64())),
            VALUES: pa.ListArray.from_arrays(offsets, pa.array(values)),
        }
        if self.names is not None:
            columns[NAMES] = pa.ListArray.from_arrays(offsets, self.names)
        if self.weights is not None:
            columns[WEIGHT] = pa.array(self.weights, pa.float64())
        batch = pa.table(columns)
        return batch if self.usable.all() else batch.filter(self.usable)


def distinct_spans(data: bytes, starts: np.ndarray, ends: np.ndarray) -> tuple[list, np.ndarray]:
    """The distinct byte strings among rising spans of `data`, and which one each span is."""
    if not len(starts):
        return [], np.empty(0, np.int32)
    offsets = np.column_stack([starts, ends]).astype(np.int32).ravel()
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    spans_and_gaps = pa.Array.from_buffers(pa.binary(), len(offsets) - 1, buffers)
    encoded = spans_and_gaps.take(np.arange(0, len(offsets), 2)).dictionary_encode()
    return encoded.dictionary.to_pylist(), encoded.indices.to_numpy()


def value_problem(token: bytes) -> str:
    """Why the value of a `feature:value` token was refused."""
    written = token.partition(b":")[2]
    try:
        value = float(written)
    except ValueError:
        hint = "; write decimals with a point" if b"," in written.strip(b",") else ""
        return f"the value in {shown(token)} is not a number{hint}"
    if not math.isfinite(value):
        return f"the value in {shown(token)} is not finite"
    if abs(value) > LARGEST_VALUE:
        return f"the value in {shown(token)} is beyond the limit of ±{LARGEST_VALUE:g}"
    return f"the value in {shown(token)} is not a number"


def parse_weight(written: str) -> float:
    """Raises ValueError with the cause."""
    try:
        weight = float(written)
    except ValueError:
        weight = math.nan
    if not 0 <= weight <= LARGEST_VALUE:
        raise ValueError(f"the weight {shown(written)} is not a number from 0 up")
    return weight
