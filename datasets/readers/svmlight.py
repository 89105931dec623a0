"""svmlight (LIBSVM) text: `label id:value id:value ...`."""

import re
from collections import Counter
from dataclasses import replace
from enum import IntEnum
from functools import partial

import numpy as np
from numba import njit

from lassoflow.core.errors import InputError, shown
from lassoflow.core.kernels import kernel
from lassoflow.datasets.numbers import is_digit, scan_number
from lassoflow.datasets.readers.layout import Layout
from lassoflow.datasets.readers.lines import Chunk, TextFile
from lassoflow.datasets.readers.reader import BadRows, Request
from lassoflow.datasets.readers.sparse_rows import (
    END,
    FAULT,
    FAULT_AT,
    HEAD_END,
    HEAD_START,
    LINE,
    ROW_FIELDS,
    LineReader,
    SparseRows,
    check_label,
    end_of_line,
    is_blank,
    parse_weight,
    parsed_rows,
    skip_blanks,
    value_problem,
)
from lassoflow.datasets.strings import COLON, HASH, NEWLINE, byte_at
from lassoflow.solvers.rows.csr import LARGEST_VALUE

_WEIGHT_IN_LABEL = "label"
_Q, _I, _D, _ZERO = map(ord, "qid0")
_TENTH_OF_LARGEST_ID, _LAST_DIGIT_OF_LARGEST_ID = map(np.uint64, divmod(2**64 - 1, 10))


class Fault(IntEnum):
    NONE = 0
    NOT_A_PAIR = 1
    ID_TOO_LARGE = 2
    BAD_VALUE = 3
    REPEATED_ID = 4


class SvmlightReader(LineReader):
    def __init__(self, text: TextFile, request: Request) -> None:
        weight = request.known.weight if request.known else request.config.weight
        if weight not in (None, _WEIGHT_IN_LABEL):
            raise InputError(
                f"{text.name} is svmlight, which has no column {weight!r}; "
                f"for rows that start with label:weight, set data.weight to {_WEIGHT_IN_LABEL}"
            )
        layout = Layout(format="svmlight", weight=None if weight is None else str(weight))
        parse = partial(_parse, text.name, weight is not None, request.known is None)
        super().__init__(text, layout, parse)


def _parse(
    file: str, weighted: bool, needs_labels: bool, chunk: Chunk, bad_rows: BadRows
) -> SparseRows:
    most_pairs = len(chunk.data) // len(b"1:1 ") + 1
    ids, values = np.empty(most_pairs, np.uint64), np.empty(most_pairs)
    rows = np.empty((chunk.n_lines, ROW_FIELDS), np.int64)
    rows = rows[: parse_lines(chunk.array, weighted, rows, ids, values)]
    read_head = partial(_read_head, needs_labels)
    parsed = parsed_rows(file, chunk, rows, ids, values, read_head, _describe, bad_rows)
    return parsed if weighted else replace(parsed, weights=None)


def _read_head(needs_labels: bool, head: str) -> tuple[str, float]:
    label, colon, weight = head.partition(":")
    if not label and needs_labels:
        raise ValueError(
            "the row has no label; if rows start with label:weight, "
            f"set data.weight to {_WEIGHT_IN_LABEL}"
        )
    return check_label(label), parse_weight(weight) if colon else 1.0


def _describe(chunk: Chunk, row: np.ndarray) -> str:
    fault, position = row[FAULT], row[FAULT_AT]
    if fault == Fault.REPEATED_ID:
        written = re.findall(rb"(?<!\S)0*(\d+):", chunk.data[row[HEAD_END] : position])
        return f"feature {Counter(written).most_common(1)[0][0].decode()} appears more than once"
    token = re.split(rb"[ \t#]", chunk.rest_of_line(position), maxsplit=1)[0]
    if fault == Fault.BAD_VALUE:
        return value_problem(token)
    if fault == Fault.ID_TOO_LARGE:
        return f"the feature id in {shown(token)} is beyond the limit of 2^64 - 1"
    return f"expected id:value with a whole id from 0 up, found {shown(token)}"


@kernel()
def parse_lines(
    text: np.ndarray, weighted: bool, rows: np.ndarray, ids: np.ndarray, values: np.ndarray
) -> int:
    """Parse whole lines and return the number of rows, faulty ones included.

    A row's pairs end at `rows[row, END]` in `ids` and `values`; a faulty row has none. A first
    token with a colon is a pair of an unlabelled row, unless `weighted` (`label:weight`).
    """
    position = n_rows = n_pairs = line = np.int64(0)
    while position < len(text):
        start = position = skip_blanks(text, position)
        if not _ends_row(byte_at(text, position)):
            has_colon = False
            while not _ends_token(byte_at(text, position)):
                has_colon |= byte_at(text, position) == COLON
                position += 1
            if has_colon and not weighted:
                position = start
            row = rows[n_rows]
            row[LINE], row[HEAD_START], row[HEAD_END] = line, start, position
            fault, position, end = _parse_pairs(text, position, ids, values, n_pairs)
            if fault == Fault.NONE:
                n_pairs = end
            row[END], row[FAULT], row[FAULT_AT] = n_pairs, fault, position
            n_rows += 1
        position = end_of_line(text, position) + 1
        line += 1
    return int(n_rows)


@njit(inline="always")
def _ends_row(byte: np.int64) -> np.bool_:
    return (byte == NEWLINE) | (byte == HASH)


@njit(inline="always")
def _ends_token(byte: np.int64) -> np.bool_:
    return is_blank(byte) | _ends_row(byte)


@kernel(forceinline=True)
def _parse_pairs(
    text: np.ndarray, position: int, ids: np.ndarray, values: np.ndarray, first: int
) -> tuple[Fault, int, int]:
    """Returns the fault, where parsing stopped, and the end of the row's pairs."""
    end, rising, previous, fault = first, True, np.uint64(0), Fault.NONE
    position = _skip_query_id(text, skip_blanks(text, position))
    while not _ends_row(byte_at(text, position)):
        feature, colon = _scan_id(text, position)
        if colon == position or byte_at(text, colon) != COLON:
            fault = Fault.ID_TOO_LARGE if is_digit(byte_at(text, colon)) else Fault.NOT_A_PAIR
            break
        # Most values are ones or small counts, and this reads them faster.
        if is_digit(byte_at(text, colon + 1)) and _ends_token(byte_at(text, colon + 2)):
            value, after = float(byte_at(text, colon + 1) - _ZERO), colon + 2
        else:
            value, after = scan_number(text, colon + 1, len(text), True)
        if not (abs(value) <= LARGEST_VALUE) & _ends_token(byte_at(text, after)):
            fault = Fault.BAD_VALUE
            break
        rising &= bool(feature > previous) | (end == first)
        ids[np.uint64(end)], values[np.uint64(end)], previous = feature, value, feature
        end += 1
        position = skip_blanks(text, after)
    if fault == Fault.NONE and not rising and not _sort_distinct(ids[first:end], values[first:end]):
        fault = Fault.REPEATED_ID
    return fault, position, end


@kernel(forceinline=True)
def _scan_id(text: np.ndarray, position: int) -> tuple[np.uint64, int]:
    """Stops at the digit that would take the id past 64 bits."""
    feature = np.uint64(0)
    while is_digit(byte_at(text, position)):
        digit = np.uint64(byte_at(text, position) - _ZERO)
        if feature >= _TENTH_OF_LARGEST_ID and (
            feature > _TENTH_OF_LARGEST_ID or digit > _LAST_DIGIT_OF_LARGEST_ID
        ):
            break
        feature = feature * np.uint64(10) + digit
        position += 1
    return feature, position


@kernel(forceinline=True)
def _skip_query_id(text: np.ndarray, position: int) -> int:
    for offset, letter in enumerate((_Q, _I, _D, COLON)):
        if byte_at(text, position + offset) | 32 != letter:
            return position
    while not _ends_token(byte_at(text, position)):
        position += 1
    return skip_blanks(text, position)


@kernel()
def _sort_distinct(ids: np.ndarray, values: np.ndarray) -> bool:
    """Heapsort the pairs by id, in place, and tell whether the ids all differ."""
    size = len(ids)
    unheaped = size // 2
    while size > 1:
        if unheaped:
            unheaped -= 1
        else:
            size -= 1
            _swap(ids, values, 0, size)
        parent = unheaped
        while 2 * parent + 1 < size:
            child = 2 * parent + 1
            if child + 1 < size and ids[child + 1] > ids[child]:
                child += 1
            if ids[parent] >= ids[child]:
                break
            _swap(ids, values, parent, child)
            parent = child
    distinct = True
    for at in range(1, len(ids)):
        distinct &= ids[at] != ids[at - 1]
    return distinct


@njit(inline="always")
def _swap(ids: np.ndarray, values: np.ndarray, a: int, b: int) -> None:
    ids[a], ids[b] = ids[b], ids[a]
    values[a], values[b] = values[b], values[a]
