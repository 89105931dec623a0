"""One spelling for a cell, whichever file format it came in."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numba import njit

from lassoflow.datasets.features.buffers import string_buffers, strings_from

_TRUE, _FALSE = (int.from_bytes(word) for word in (b"true", b"false"))
_POINT, _ZERO, _NINE, _MINUS, _SPACE = b".09- "


def is_binary(kind: pa.DataType) -> bool:
    return pa.types.is_binary(kind) or pa.types.is_large_binary(kind)


def is_stringlike(kind: pa.DataType) -> bool:
    return is_binary(kind) or pa.types.is_string(kind) or pa.types.is_large_string(kind)


def as_text(values: pa.Array) -> pa.Array:
    """A large_string array in which a missing value is the empty string."""
    if pa.types.is_floating(values.type):
        values = _float_text(values)
    elif pa.types.is_timestamp(values.type):
        values = pc.replace_substring_regex(values.cast(pa.string()), r"\.0+($|[Z+-])", r"\1")
    elif pa.types.is_nested(values.type):
        values = pa.array([_nested_text(value) for value in values.to_pylist()], pa.large_string())
    try:
        text = values.cast(pa.large_string())
    except pa.ArrowInvalid:  # bytes that are not UTF-8
        decoded = [(value or b"").decode(errors="replace") for value in values.to_pylist()]
        text = pa.array(decoded, pa.large_string())
    return text.fill_null("") if text.null_count else text


def as_bytes(values: pa.Array) -> pa.Array:
    text = values if is_binary(values.type) else as_text(values)
    return text.cast(pa.large_binary()).fill_null(b"")


def _float_text(values: pa.Array) -> pa.Array:
    """Whole numbers in full, since a table with gaps often holds its integer IDs as floats."""
    numbers = values.to_numpy(zero_copy_only=False).astype(np.float64)
    whole = (numbers == np.floor(numbers)) & (np.abs(numbers) < 2.0**63)
    integers = pa.array(np.where(whole, numbers, 0).astype(np.int64)).cast(pa.string())
    others = pc.if_else(pa.array(np.isnan(numbers)), "", values.cast(pa.string()))
    return pc.if_else(pa.array(whole), integers, others)


def _nested_text(value: object) -> str | None:
    return None if value is None else json.dumps(value, default=str, ensure_ascii=False)


@njit(nogil=True, cache=True, inline="always")
def trimmed(data: np.ndarray, start: int, end: int) -> tuple[int, int]:
    while start < end and data[start] <= _SPACE:
        start += 1
    while start < end and data[end - 1] <= _SPACE:
        end -= 1
    return start, end


@njit(nogil=True, cache=True, inline="always")
def short_word(data: np.ndarray, start: int, end: int) -> int:
    """Up to eight bytes as one integer, with ASCII letters in lower case; else -1."""
    if end - start > 8:
        return -1
    word = 0
    for i in range(start, end):
        word = (word << 8) | (data[i] | 32 if 65 <= data[i] <= 90 else data[i])
    return word


@njit(nogil=True, cache=True, inline="always")
def _end_of_integer(data: np.ndarray, start: int, end: int) -> int:
    """Where the point is in the likes of `12.00`; `end` for anything else."""
    point = end - 1
    while point > start and data[point] == _ZERO:
        point -= 1
    if point <= start or point == end - 1 or data[point] != _POINT:
        return end
    for i in range(start + (data[start] == _MINUS), point):
        if not _ZERO <= data[i] <= _NINE:
            return end
    return point


@njit(nogil=True, cache=True)
def _tidy(offsets: np.ndarray, data: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    new_offsets = np.zeros(len(offsets), np.int64)
    new_data = np.empty(offsets[-1] - offsets[0], np.uint8)
    size = 0
    for row in range(len(offsets) - 1):
        start, end = trimmed(data, offsets[row], offsets[row + 1])
        end = _end_of_integer(data, start, end)
        word = short_word(data, start, end) if 4 <= end - start <= 5 else 0
        to_lower = 32 if word in (_TRUE, _FALSE) else 0
        for i in range(start, end):
            new_data[size] = data[i] | to_lower
            size += 1
        new_offsets[row + 1] = size
    return new_offsets, new_data[:size]


def as_categories(values: pa.Array) -> pa.Array:
    """Text without what saving a file adds: outer spaces, `.0` on integers, `TRUE` for true."""
    return strings_from(*_tidy(*string_buffers(as_text(values))))
