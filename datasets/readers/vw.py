"""Vowpal Wabbit text: `label [weight] ['tag]|namespace feature[:value] ...`."""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from lassoflow.core.errors import InputError, shown
from lassoflow.datasets.readers import limits
from lassoflow.datasets.readers import vw_kernel as kernel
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
from lassoflow.datasets.readers.text import NOT_TEXT, Chunk, TextFile, is_utf8
from lassoflow.datasets.readers.vw_kernel import Fault


class VwReader:
    def __init__(self, text: TextFile, request: Request) -> None:
        self._text = text
        self.layout = Layout(format="vw")
        if request.config.weight is not None and request.known is None:
            raise InputError(f"{text.name} carries weights after its labels; unset data.weight")

    def batches(self, bad_rows: BadRows) -> Iterator[pa.Table]:
        return (self._parse(chunk, bad_rows).to_batch() for chunk in self._text.chunks())

    def _parse(self, chunk: Chunk, bad_rows: BadRows) -> SparseRows:
        rows, ids, values, names = self._run_kernel(chunk)
        starts = rows[:, kernel.HEAD_START]
        heads = read_heads(chunk.data, starts, rows[:, kernel.HEAD_END], _read_head)
        usable = (rows[:, kernel.FAULT] == Fault.NONE) & heads.usable
        if not is_utf8(chunk.data):
            usable &= np.array([is_utf8(chunk.line_at(start)) for start in starts], bool)
        for row in np.flatnonzero(~usable).tolist():
            line = chunk.line_at(starts[row])
            cause = _describe(chunk, line, rows[row]) or heads.problem(row)
            bad_rows.reject(self._text.name, chunk.first_line + rows[row, kernel.LINE], cause, line)
        indptr = np.append(0, rows[:, kernel.END])
        return SparseRows(heads.labels, indptr, ids, values, usable, heads.weights, names)

    def _run_kernel(self, chunk: Chunk) -> tuple[np.ndarray, np.ndarray, np.ndarray, pa.Array]:
        most = len(chunk.data) // len(b"a ") + 1
        ids, values = np.empty(most, np.uint64), np.empty(most, np.float32)
        offsets = np.empty(most + 1, np.int32)
        rows = np.empty((chunk.n_lines, kernel.ROW_FIELDS), np.int64)
        longest = _no_line_is_longer(chunk.data)
        # Each name repeats its namespace, so the names may be far longer than the text.
        for room in (4 * len(chunk.data), limits.MAX_BATCH_NAME_BYTES):
            names = np.empty(room, np.uint8)
            slots = np.full(1 << longest.bit_length(), -1, np.int32)
            n_rows = kernel.parse_lines(chunk.array, rows, ids, values, names, offsets, slots)
            if n_rows >= 0:
                n = int(rows[n_rows - 1, kernel.END]) if n_rows else 0
                buffers = pa.py_buffer(offsets[: n + 1]), pa.py_buffer(names[: offsets[n]])
                return rows[:n_rows], ids[:n], values[:n], pa.StringArray.from_buffers(n, *buffers)
        raise InputError(
            f"{self._text.name}, from line {chunk.first_line}: the feature names of one batch pass "
            f"the limit of {room // limits.MIB} MiB; shorten the namespaces"
        )


def _no_line_is_longer(data: bytes, stride: int = 8192) -> int:
    """A bound from the line ends at every stride or so, which spares a pass over all bytes."""
    start, longest = 0, stride
    while start < len(data):
        end = data.find(b"\n", start + stride) + 1 or len(data)
        start, longest = end, max(longest, end - start)
    return longest


def _read_head(head: str) -> tuple[str, float]:
    label, weight, base, *extra = [*head.split(), "", "", ""]
    if any(extra):
        raise ValueError(f"expected a label, a weight and a tag before the |, found {shown(head)}")
    if ":" in label:
        raise ValueError(f"{shown(label)} is a cost or bandit label; only classes are supported")
    if base.strip("+-0."):
        raise ValueError(f"an initial prediction ({shown(base)}) is not supported")
    return check_label(label), parse_weight(weight) if weight else 1.0


def _describe(chunk: Chunk, line: bytes, row: np.ndarray) -> str | None:
    if not is_utf8(line):
        return f"the row {NOT_TEXT}"
    fault, position = row[kernel.FAULT], row[kernel.FAULT_AT]
    if fault == Fault.NONE:
        return None
    if fault == Fault.NO_BAR:
        return f"expected a | before the features in {shown(line)}"
    rest = chunk.data[position : chunk.data.index(b"\n", position)]
    token = re.split(rb"[ \t|]", rest.removeprefix(b"|"), maxsplit=1)[0]
    return value_problem(token) if fault == Fault.BAD_VALUE else f"{shown(token)} has no name"
