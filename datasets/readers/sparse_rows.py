"""Parsed rows of a sparse format, and their form as a batch."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from lassoflow.core.errors import shown
from lassoflow.datasets.readers.labels import canonical_labels
from lassoflow.datasets.readers.layout import IDS, LABEL, NAMES, VALUES, WEIGHT
from lassoflow.datasets.readers.text import NOT_TEXT
from lassoflow.solvers.rows.csr import LARGEST_VALUE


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
        with np.errstate(over="ignore"):  # only in rows that are dropped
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


@dataclass(frozen=True)
class Heads:
    """What stands before each row's features."""

    labels: pa.Array
    weights: np.ndarray
    _problems: np.ndarray

    @property
    def usable(self) -> np.ndarray:
        return ~self._problems.astype(bool)

    def problem(self, row: int) -> str:
        return self._problems[row]


def read_heads(
    data: bytes, starts: np.ndarray, ends: np.ndarray, read: Callable[[str], tuple[str, float]]
) -> Heads:
    """`read` gives a head's label and weight, or raises ValueError. It sees each spelling once."""
    spellings, of_row = _distinct_spans(data, starts, ends)
    labels, weights = [""] * len(spellings), np.ones(len(spellings))
    problems = np.full(len(spellings), None)
    for at, spelling in enumerate(spellings):
        try:
            labels[at], weights[at] = read(spelling.decode())
        except UnicodeDecodeError:
            problems[at] = f"the label {NOT_TEXT}"
        except ValueError as problem:
            problems[at] = str(problem)
    canonical = canonical_labels(pa.array(labels, pa.string()))
    return Heads(canonical.take(of_row), weights[of_row], problems[of_row])


def _distinct_spans(data: bytes, starts: np.ndarray, ends: np.ndarray) -> tuple[list, np.ndarray]:
    """The distinct byte strings among rising spans of `data`, and which one each span is."""
    if not len(starts):
        return [], np.empty(0, np.int32)
    offsets = np.column_stack([starts, ends]).astype(np.int32).ravel()
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    spans_and_gaps = pa.Array.from_buffers(pa.binary(), len(offsets) - 1, buffers)
    encoded = spans_and_gaps.take(np.arange(0, len(offsets), 2)).dictionary_encode()
    return encoded.dictionary.to_pylist(), encoded.indices.to_numpy()


def check_label(label: str) -> str:
    """Raises ValueError with the cause."""
    if not label.isprintable():
        raise ValueError(f"the label {shown(label)} holds a character that is not printable")
    if "," in label:
        raise ValueError(f"{shown(label)} is several labels, and a row may have only one")
    if label.lower().lstrip("+-") in ("nan", "inf", "infinity"):
        raise ValueError(f"the label {shown(label)} is not finite")
    return label


def value_problem(token: bytes) -> str:
    """Why the value of a `feature:value` token was refused."""
    _, colon, written = token.partition(b":")
    try:
        value = float(written if colon else 1)
    except ValueError:
        hint = "; write decimals with a point" if b"," in written.strip(b",") else ""
        return f"the value in {shown(token)} is not a number{hint}"
    if not math.isfinite(value):
        return f"the value in {shown(token)} is not finite"
    if not re.fullmatch(rb"[\d.eE+-]*", written):
        return f"the value in {shown(token)} is not a number"
    return f"the value of {shown(token)} is beyond the limit of ±{LARGEST_VALUE:g}"


def parse_weight(written: str) -> float:
    """Raises ValueError with the cause."""
    try:
        weight = float(written)
    except ValueError:
        weight = math.nan
    if not 0 <= weight <= LARGEST_VALUE:
        raise ValueError(f"the weight {shown(written)} is not a number from 0 up")
    return weight
