"""svmlight (LIBSVM) text: `label id:value id:value ...`."""

import re
from collections import Counter
from collections.abc import Iterator
from os import PathLike, fspath
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from lassoflow.configs.data import DataConfig
from lassoflow.core.errors import InputError, shown
from lassoflow.core.redaction import redact
from lassoflow.datasets.readers import svmlight_kernel as kernel
from lassoflow.datasets.readers.bad_rows import BadRows, NoRows
from lassoflow.datasets.readers.layout import Layout
from lassoflow.datasets.readers.locations import find_files, unzipped
from lassoflow.datasets.readers.reader import Request
from lassoflow.datasets.readers.sparse_rows import (
    SparseRows,
    check_label,
    parse_weight,
    read_heads,
    value_problem,
)
from lassoflow.datasets.readers.svmlight_kernel import Fault
from lassoflow.datasets.readers.text import Chunk, TextFile

if TYPE_CHECKING:
    import scipy.sparse as sp

_WEIGHT_IN_LABEL = "label"


class SvmlightReader:
    def __init__(self, text: TextFile, request: Request) -> None:
        self._text = text
        self._needs_labels = request.known is None
        weight = request.known.weight if request.known else request.config.weight
        if weight not in (None, _WEIGHT_IN_LABEL):
            raise InputError(
                f"{text.name} is svmlight, which has no column {weight!r}; "
                f"for rows that start with label:weight, set data.weight to {_WEIGHT_IN_LABEL}"
            )
        self.layout = Layout(format="svmlight", weight=None if weight is None else str(weight))

    def batches(self, bad_rows: BadRows) -> Iterator[pa.Table]:
        return (rows.to_batch() for rows in self.rows(bad_rows))

    def rows(self, bad_rows: BadRows) -> Iterator[SparseRows]:
        return (self._parse(chunk, bad_rows) for chunk in self._text.chunks())

    def _parse(self, chunk: Chunk, bad_rows: BadRows) -> SparseRows:
        weighted = self.layout.weight is not None
        most_pairs = len(chunk.data) // len(b"1:1 ") + 1
        ids, values = np.empty(most_pairs, np.uint64), np.empty(most_pairs)
        rows = np.empty((chunk.n_lines, kernel.ROW_FIELDS), np.int64)
        rows = rows[: kernel.parse_lines(chunk.array, weighted, rows, ids, values)]
        starts = rows[:, kernel.LABEL_START]
        heads = read_heads(chunk.data, starts, rows[:, kernel.LABEL_END], self._read_head)
        usable = (rows[:, kernel.FAULT] == Fault.NONE) & heads.usable
        for row in np.flatnonzero(~usable).tolist():
            line = chunk.line_at(starts[row])
            cause = _describe(chunk, rows[row]) or heads.problem(row)
            bad_rows.reject(self._text.name, chunk.first_line + rows[row, kernel.LINE], cause, line)
        indptr = np.append(0, rows[:, kernel.END])
        ids, values = ids[: indptr[-1]], values[: indptr[-1]]
        weights = heads.weights if weighted else None
        return SparseRows(heads.labels, indptr, ids, values, usable, weights)

    def _read_head(self, head: str) -> tuple[str, float]:
        label, colon, weight = head.partition(":")
        if not label and self._needs_labels:
            raise ValueError(
                "the row has no label; if rows start with label:weight, "
                f"set data.weight to {_WEIGHT_IN_LABEL}"
            )
        return check_label(label), parse_weight(weight) if colon else 1.0


def _describe(chunk: Chunk, row: np.ndarray) -> str | None:
    fault, position = row[kernel.FAULT], row[kernel.FAULT_AT]
    if fault == Fault.NONE:
        return None
    if fault == Fault.REPEATED_ID:
        written = re.findall(rb"(?<!\S)0*(\d+):", chunk.data[row[kernel.LABEL_END] : position])
        return f"feature {Counter(written).most_common(1)[0][0].decode()} appears more than once"
    rest = chunk.data[position : chunk.data.index(b"\n", position)]
    token = re.split(rb"[ \t#]", rest, maxsplit=1)[0]
    if fault == Fault.BAD_VALUE:
        return value_problem(token)
    if fault == Fault.ID_TOO_LARGE:
        return f"the feature id in {shown(token)} is beyond the limit of 2^64 - 1"
    return f"expected id:value with a whole id from 0 up, found {shown(token)}"


def read_svmlight(
    path: str | PathLike[str], *, zero_based: bool | None = None, n_features: int | None = None
) -> "tuple[sp.csr_matrix, np.ndarray]":
    """Load svmlight text as a float64 CSR matrix and its labels.

    Parameters
    ----------
    path : a file, folder, glob or fsspec URL, compressed or not.
    zero_based : whether id 0 is the first column. By default it is if any row uses id 0.
    n_features : the width; ids beyond it are ignored. By default, up to the largest id.
        Give both of these to read a test file as its training file was read.

    Returns
    -------
    X, y : `y` is float64 when every label is a number, and strings otherwise.
    """
    import scipy.sparse as sp

    name, request = redact(fspath(path)), Request(DataConfig())
    files = [member for file in find_files(fspath(path)) for member in unzipped(file)]
    readers = (SvmlightReader(TextFile(file, request), request) for file in files)
    labels, lengths, ids, values = [], [], [], []
    for rows in (rows for reader in readers for rows in reader.rows(BadRows(request.config))):
        labels.append(rows.labels)
        lengths.append(np.diff(rows.indptr))
        ids.append(rows.ids)
        values.append(rows.values)
    indptr = np.cumsum(np.concatenate([[0], *lengths]))
    if len(indptr) == 1:
        raise NoRows(f"{name} has no rows")
    columns, width = _as_columns(name, ids, zero_based)
    shape = (len(indptr) - 1, max(width, n_features or 1))
    X = sp.csr_matrix((np.concatenate(values), columns, indptr), shape)
    if n_features is not None:
        X.resize(shape[0], n_features)
    return X, _label_array(pa.concat_arrays(labels))


def _as_columns(
    name: str, ids: list[np.ndarray], zero_based: bool | None
) -> tuple[np.ndarray, int]:
    largest = max(int(part.max(initial=0)) for part in ids)
    uses_zero = any(part.min(initial=1) == 0 for part in ids)
    if uses_zero and zero_based is False:
        raise InputError(f"{name} uses feature id 0, so it is not one-based")
    if largest >= 2**63 - 1:
        raise InputError(
            f"{name} uses feature id {largest}, and a SciPy matrix ends at 2^63 - 2; "
            "`lassoflow train` maps such ids to compact columns"
        )
    base = 0 if uses_zero or zero_based else 1
    columns = np.concatenate(ids, dtype=np.int32 if largest < 2**31 else np.int64, casting="unsafe")
    np.subtract(columns, base, out=columns)
    return columns, largest + 1 - base


def _label_array(labels: pa.Array) -> np.ndarray:
    try:
        return labels.cast(pa.float64()).to_numpy(zero_copy_only=False, writable=True)
    except pa.ArrowInvalid:
        return np.array(labels.to_pylist())
