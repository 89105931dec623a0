"""What the readers of sparse formats share: parsed rows, their checks, and pieces of kernels.

A kernel's text always ends in a line feed, at which every scan stops, so few check bounds.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numba import njit

from lassoflow.core.errors import shown
from lassoflow.core.kernels import kernel
from lassoflow.datasets.numbers import finite_number, read_plain_numbers
from lassoflow.datasets.readers.columns import (
    USUAL_NUMBER,
    canonical_labels,
    is_weight,
    weight_problem,
)
from lassoflow.datasets.readers.layout import IDS, LABEL, NAMES, VALUES, WEIGHT, Layout
from lassoflow.datasets.readers.lines import NOT_TEXT, Chunk, TextFile
from lassoflow.datasets.readers.reader import BadRows, Wanted
from lassoflow.datasets.strings import NEWLINE, SPACE, TAB, byte_at
from lassoflow.solvers.rows.csr import LARGEST_VALUE

# The columns of the table in which a kernel describes each row. A FAULT of 0 is none.
ROW_FIELDS = 6
LINE, HEAD_START, HEAD_END, END, FAULT, FAULT_AT = range(ROW_FIELDS)
# Rounding a smaller value to float32 moves it by 0.00003 at most.
LARGE = 1024


def narrow_values(values: np.ndarray) -> np.ndarray:
    """As float32, unless that would change a large value, such as a timestamp."""
    with np.errstate(over="ignore"):  # only in rows that are dropped
        narrow = values.astype(np.float32, copy=False)
    if narrow.min(initial=0) > -LARGE and narrow.max(initial=0) < LARGE:
        return narrow
    return values if need_doubles(values, narrow).any() else narrow


def need_doubles(values: np.ndarray, narrow: np.ndarray) -> np.ndarray:
    """Which of the values are large, and differ from their float32 copy."""
    return (np.abs(narrow) >= LARGE) & (narrow != values)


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
        columns = {
            LABEL: self.labels,
            IDS: pa.ListArray.from_arrays(offsets, pa.array(self.ids, pa.uint64())),
            VALUES: pa.ListArray.from_arrays(offsets, pa.array(narrow_values(self.values))),
        }
        if self.names is not None:
            columns[NAMES] = pa.ListArray.from_arrays(offsets, self.names)
        if self.weights is not None:
            columns[WEIGHT] = pa.array(self.weights, pa.float64())
        batch = pa.table(columns)
        return batch if self.usable.all() else batch.filter(self.usable)


# It can be pickled, and holds no file, so another process can call it.
ChunkParser = Callable[[Chunk, BadRows], SparseRows]


@dataclass
class LineReader:
    """The reader of a format with a row on each line, whose chunks can each be parsed alone."""

    text: TextFile
    layout: Layout
    parse: ChunkParser

    def batches(self, bad_rows: BadRows, wanted: Wanted = None) -> Iterator[pa.Table]:
        return (rows.to_batch() for rows in self.rows(bad_rows))

    def rows(self, bad_rows: BadRows) -> Iterator[SparseRows]:
        return (self.parse(chunk, bad_rows) for chunk in self.text.chunks())


def parsed_rows(
    file: str,
    chunk: Chunk,
    rows: np.ndarray,
    ids: np.ndarray,
    values: np.ndarray,
    read_head: Callable[[str], tuple[str, float]],
    describe: Callable[[Chunk, np.ndarray], str],
    bad_rows: BadRows,
) -> SparseRows:
    """The rows that a kernel has parsed, with labels and weights. Faulty ones go to `bad_rows`.

    `read_head` gives the label and weight that stand before a row's features, or raises
    ValueError; it sees each spelling once, and no bare number. `describe` explains the fault of
    an entry of `rows`.
    """
    heads, of_row = _distinct_spans(chunk.data, rows[:, HEAD_START], rows[:, HEAD_END])
    is_unusual = pc.invert(pc.match_substring_regex(heads, f"^{USUAL_NUMBER}$"))
    unusual = np.flatnonzero(is_unusual).tolist()
    read, weights, problems = dict.fromkeys(unusual, ""), np.ones(len(heads)), {}
    for at, head in zip(unusual, heads.filter(is_unusual).to_pylist(), strict=True):
        try:
            read[at], weights[at] = read_head(head.decode())
        except UnicodeDecodeError:
            problems[at] = f"the label {NOT_TEXT}"
        except ValueError as problem:
            problems[at] = str(problem)
    labels = pc.replace_with_mask(heads, is_unusual, pa.array([*read.values()], pa.binary()))
    canonical = canonical_labels(labels).take(of_row)
    screened = bad_rows.screen(pa.table({LABEL: canonical}))
    usable = (rows[:, FAULT] == 0) & ~np.isin(of_row, list(problems))
    usable[[*screened]] = False
    for at in np.flatnonzero(~usable).tolist():
        row = rows[at]
        cause = describe(chunk, row) if row[FAULT] else screened.get(at) or problems[of_row[at]]
        bad_rows.reject(file, chunk.first_line + row[LINE], cause, chunk.line_at(row[HEAD_START]))
    indptr = np.append(0, rows[:, END])
    size = indptr[-1]
    return SparseRows(canonical, indptr, ids[:size], values[:size], usable, weights[of_row])


def _distinct_spans(
    data: bytes, starts: np.ndarray, ends: np.ndarray
) -> tuple[pa.Array, np.ndarray]:
    """The distinct byte strings among rising spans of `data`, and which one each span is."""
    if not len(starts):
        return pa.array([], pa.binary()), np.empty(0, np.int32)
    offsets = np.column_stack([starts, ends]).astype(np.int32).ravel()
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    spans_and_gaps = pa.Array.from_buffers(pa.binary(), len(offsets) - 1, buffers)
    encoded = spans_and_gaps.take(np.arange(0, len(offsets), 2)).dictionary_encode()
    return encoded.dictionary, encoded.indices.to_numpy()


def check_label(label: str) -> str:
    """The label itself, if a sparse row may have it. Raises ValueError with the cause."""
    if not label.isprintable():
        raise ValueError(f"the label {shown(label)} holds a character that is not printable")
    if "," in label:
        raise ValueError(f"{shown(label)} is several labels, and a row may have only one")
    if _is_not_finite(label):
        raise ValueError(f"the label {shown(label)} is not finite")
    return label


def _is_not_finite(word: str) -> bool:
    return word.lower().lstrip("+-") in ("nan", "inf", "infinity")


def value_problem(token: bytes) -> str:
    """Why the value of a `feature:value` token was refused."""
    _, colon, written = token.decode(errors="replace").partition(":")
    if _is_not_finite(written):
        return f"the value in {shown(token)} is not finite"
    if colon and np.isnan(read_plain_numbers(pa.array([written]))[0]):
        hint = "; write decimals with a point" if "," in written.strip(",") else ""
        return f"the value in {shown(token)} is not a number{hint}"
    return f"the value of {shown(token)} is beyond the limit of ±{LARGEST_VALUE:g}"


def parse_weight(written: str) -> float:
    """A row's weight. Raises ValueError with the cause."""
    if not is_weight(weight := finite_number(written)):
        raise ValueError(weight_problem(written))
    return weight


@njit(inline="always")
def is_blank(byte: np.int64) -> np.bool_:
    return (byte == SPACE) | (byte == TAB)


@kernel(forceinline=True)
def skip_blanks(text: np.ndarray, position: int) -> int:
    while is_blank(byte_at(text, position)):
        position += 1
    return position


@kernel(forceinline=True)
def end_of_line(text: np.ndarray, position: int) -> int:
    while byte_at(text, position) != NEWLINE:
        position += 1
    return position
