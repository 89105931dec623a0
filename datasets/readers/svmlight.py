"""svmlight (LIBSVM) text: `label id:value id:value ...`."""

import re
from collections import Counter
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from lassoflow.core.errors import InputError, shown
from lassoflow.datasets.readers import svmlight_kernel as kernel
from lassoflow.datasets.readers.bad_rows import BadRows
from lassoflow.datasets.readers.layout import Layout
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
