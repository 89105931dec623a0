"""Vowpal Wabbit text: `label [weight] ['tag]|namespace feature[:value] ...`."""

import re
from dataclasses import replace
from enum import IntEnum
from functools import partial

import numpy as np
import pyarrow as pa
from numba import njit

from lassoflow.core.errors import InputError, shown
from lassoflow.core.kernels import kernel
from lassoflow.datasets.numbers import scan_number
from lassoflow.datasets.readers import limits
from lassoflow.datasets.readers.layout import Layout
from lassoflow.datasets.readers.lines import NOT_TEXT, Chunk, TextFile, is_utf8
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
from lassoflow.datasets.strings import COLON, NEWLINE, byte_at
from lassoflow.solvers.rows.csr import LARGEST_VALUE

_BAR, _CARET, _APOSTROPHE, _HASH, _ZERO = map(ord, "|^'#0")
_MOST_DIGITS = 10
# A feature's id is the 64-bit FNV-1a hash of its name. Saved models depend on that.
_FNV_BASIS, _FNV_PRIME = np.uint64(0xCBF29CE484222325), np.uint64(0x100000001B3)
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)
_ENDS_NAME = np.isin(np.arange(256), list(b" \t\n|:"))


class Fault(IntEnum):
    NONE = 0
    NO_BAR = 1
    BAD_VALUE = 2
    NOT_TEXT = 3
    NO_ROOM = 4  # not the row's fault: the buffer of names must grow


class VwReader(LineReader):
    def __init__(self, text: TextFile, request: Request) -> None:
        if request.config.weight is not None and request.known is None:
            raise InputError(f"{text.name} carries weights after its labels; unset data.weight")
        layout = Layout(format="vw", encoding=text.encoding)
        super().__init__(text, layout, partial(_parse, text.name))


def _parse(file: str, chunk: Chunk, bad_rows: BadRows) -> SparseRows:
    rows, ids, values, names = _run_kernel(file, chunk)
    if not is_utf8(chunk.data):
        for row in rows:
            if not is_utf8(chunk.line_at(row[HEAD_START])):
                row[FAULT] = Fault.NOT_TEXT
    parsed = parsed_rows(file, chunk, rows, ids, values, _read_head, _describe, bad_rows)
    return replace(parsed, names=names)


def _run_kernel(file: str, chunk: Chunk) -> tuple[np.ndarray, np.ndarray, np.ndarray, pa.Array]:
    most = len(chunk.data) // len(b"a ") + 1
    ids, values = np.empty(most, np.uint64), np.empty(most)
    offsets = np.empty(most + 1, np.int32)
    rows = np.empty((chunk.n_lines, ROW_FIELDS), np.int64)
    longest = _no_line_is_longer(chunk.data)
    # Each name repeats its namespace, so the names may be far longer than the text.
    for room in (4 * len(chunk.data) + _MOST_DIGITS, limits.MAX_BATCH_NAME_BYTES):
        names = np.empty(room, np.uint8)
        slots = np.full(1 << longest.bit_length(), -1, np.int32)
        n_rows = parse_lines(chunk.array, rows, ids, values, names, offsets, slots)
        if n_rows >= 0:
            n = int(rows[n_rows - 1, END]) if n_rows else 0
            buffers = pa.py_buffer(offsets[: n + 1]), pa.py_buffer(names[: offsets[n]])
            return rows[:n_rows], ids, values, pa.StringArray.from_buffers(n, *buffers)
    raise InputError(
        f"{file}, from line {chunk.first_line}: the feature names of one batch pass "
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
        raise ValueError(
            f"{shown(label)} is a cost or bandit label; only a class or a number is supported"
        )
    if base.strip("+-0."):
        raise ValueError(f"an initial prediction ({shown(base)}) is not supported")
    return check_label(label), parse_weight(weight) if weight else 1.0


def _describe(chunk: Chunk, row: np.ndarray) -> str:
    fault, position = row[FAULT], row[FAULT_AT]
    if fault == Fault.NOT_TEXT:
        return f"the row {NOT_TEXT}"
    if fault == Fault.NO_BAR:
        return f"expected a | before the features in {shown(chunk.line_at(position))}"
    token = re.split(rb"[ \t|]", chunk.rest_of_line(position).removeprefix(b"|"), maxsplit=1)[0]
    return value_problem(token)


@kernel()
def parse_lines(
    text: np.ndarray,
    rows: np.ndarray,
    ids: np.ndarray,
    values: np.ndarray,
    names: np.ndarray,
    name_offsets: np.ndarray,
    slots: np.ndarray,
) -> int:
    """Parse whole lines and return the number of rows, or -1 if `names` is too small.

    A row's head is its label, weight and base, without the tag. Its features end at
    `rows[row, END]`; a faulty row has none. `slots` is scratch space, all -1, whose size is a
    power of two no smaller than the longest line.
    """
    position = n_rows = n_features = line = name_offsets[0] = np.int64(0)
    while position < len(text):
        start = position = skip_blanks(text, position)
        if byte_at(text, start) != NEWLINE and byte_at(text, start) != _HASH:
            head_end, bar = _scan_head(text, start)
            fault, stopped, end = Fault.NO_BAR, start, n_features
            if byte_at(text, bar) == _BAR:
                fault, stopped, end = _parse_features(
                    text, bar, ids, values, names, name_offsets, slots, n_features
                )
            if fault == Fault.NO_ROOM:
                return -1
            if fault == Fault.NONE:
                n_features = end
            else:
                _forget(slots, ids, n_features, end)
            row = rows[n_rows]
            row[LINE], row[HEAD_START], row[HEAD_END] = line, start, head_end
            row[END], row[FAULT], row[FAULT_AT] = n_features, fault, stopped
            n_rows, position = n_rows + 1, stopped
        position, line = end_of_line(text, position) + 1, line + 1
    return int(n_rows)


@njit(inline="always")
def _ends_token(byte: np.int64) -> np.bool_:
    return is_blank(byte) | (byte == _BAR) | (byte == NEWLINE)


@njit(inline="always")
def _ends_name(byte: np.int64) -> np.bool_:
    return _ENDS_NAME[np.uint64(byte)]


@njit(inline="always")
def _hashed(state: np.uint64, byte: np.int64) -> np.uint64:
    return (state ^ np.uint64(byte)) * _FNV_PRIME


@kernel(forceinline=True)
def _scan_head(text: np.ndarray, position: int) -> tuple[int, int]:
    """Where the head ends, and the first bar. A tag touches the bar or starts with `'`."""
    head_end = position
    while byte_at(text, position) != _BAR and byte_at(text, position) != NEWLINE:
        is_tag = byte_at(text, position) == _APOSTROPHE
        while not _ends_token(byte_at(text, position)):
            position += 1
        if not is_tag and byte_at(text, position) != _BAR:
            head_end = position
        position = skip_blanks(text, position)
    return head_end, position


@kernel(forceinline=True)
def _parse_features(
    text: np.ndarray,
    position: int,
    ids: np.ndarray,
    values: np.ndarray,
    names: np.ndarray,
    name_offsets: np.ndarray,
    slots: np.ndarray,
    first: int,
) -> tuple[Fault, int, int]:
    """Returns the fault, where parsing stopped, and the end of the row's features."""
    end, fault, unnamed = first, Fault.NONE, 0
    space_start, space_end, space_hash, scale = position, position, _FNV_BASIS, 1.0
    while byte_at(text, position) != NEWLINE:
        is_namespace = byte_at(text, position) == _BAR
        start = name_end = position + int(is_namespace)
        feature = _FNV_BASIS if is_namespace else space_hash
        # The name is copied as it is scanned, and kept only if the feature is new to the row.
        size = np.int64(name_offsets[np.uint64(end)])
        if size + (space_end - space_start) + (len(text) - start) + _MOST_DIGITS >= len(names):
            fault = Fault.NO_ROOM
            break
        if space_end > space_start:
            size = _append(names, size, text, space_start, space_end)
            names[np.uint64(size)] = _CARET
            size += 1
        while not _ends_name(byte_at(text, name_end)):
            byte = byte_at(text, name_end)
            feature, names[np.uint64(size)] = _hashed(feature, byte), byte
            name_end, size = name_end + 1, size + 1
        if name_end == start and not is_namespace:  # named by its place, as in Vowpal Wabbit
            power = 1
            while power * 10 <= unnamed:
                power *= 10
            while power:
                byte = _ZERO + unnamed // power % 10
                feature, names[np.uint64(size)] = _hashed(feature, byte), byte
                size, power = size + 1, power // 10
            unnamed += 1
        value, after = 1.0, name_end
        if byte_at(text, name_end) == COLON:
            value, after = scan_number(text, name_end + 1, len(text), True)
        value *= 1.0 if is_namespace else scale
        if not (abs(value) <= LARGEST_VALUE) & _ends_token(byte_at(text, after)):
            fault = Fault.BAD_VALUE
            break
        if is_namespace:
            space_start, space_end, scale, unnamed = start, name_end, value, 0
            space_hash = _hashed(feature, _CARET) if name_end > start else _FNV_BASIS
        else:
            slot = _find_slot(slots, ids, feature, first)
            if slots[slot] >= first:  # a repeated feature adds up, as it does in Vowpal Wabbit
                values[slots[slot]] = np.float32(values[slots[slot]]) + value
                if abs(values[slots[slot]]) > LARGEST_VALUE:
                    fault = Fault.BAD_VALUE
                    break
            else:
                name_offsets[np.uint64(end + 1)] = size
                slots[slot], ids[np.uint64(end)], values[np.uint64(end)] = end, feature, value
                end += 1
        position = skip_blanks(text, after)
    return fault, position, end


@kernel(forceinline=True)
def _append(names: np.ndarray, size: int, text: np.ndarray, start: int, end: int) -> int:
    while start < end:
        names[np.uint64(size)] = text[np.uint64(start)]
        size, start = size + 1, start + 1
    return size


@kernel(forceinline=True)
def _find_slot(slots: np.ndarray, ids: np.ndarray, feature: np.uint64, first: int) -> np.uint64:
    """Linear probing. An entry below `first` is an earlier row's, so its slot is free."""
    mask = np.uint64(len(slots) - 1)
    slot = ((feature * _GOLDEN_RATIO) >> np.uint64(32)) & mask
    while slots[slot] >= first and ids[np.uint64(slots[slot])] != feature:
        slot = (slot + np.uint64(1)) & mask
    return slot


@kernel()
def _forget(slots: np.ndarray, ids: np.ndarray, first: int, end: int) -> None:
    """Free a faulty row's slots, last first so that each is still found."""
    for at in range(end - 1, first - 1, -1):
        slots[_find_slot(slots, ids, ids[at], first)] = -1
