"""One spelling for a cell, whichever file format it came in."""

import json
import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numba import njit

from lassoflow.datasets.features.buffers import string_buffers, strings_from
from lassoflow.datasets.features.hashing import hash_spans, hash_strings

_TRUE, _FALSE = (int.from_bytes(word) for word in (b"true", b"false"))
_POINT, _ZERO, _NINE, _MINUS, _SPACE, _T, _F, _E = b".09- tfe"
# Accents, Hangul letters and kana marks that macOS stores apart, and how they start in UTF-8.
_COMBINING = "[\u0300-\u036f\u1161-\u11c2\u3099\u309a]"
_COMBINING_STARTS = (b"\xcc", b"\xcd", b"\xe1\x85", b"\xe1\x86", b"\xe1\x87", b"\xe3\x82")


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
        text = values if values.type == pa.large_string() else values.cast(pa.large_string())
    except pa.ArrowInvalid:  # bytes that are not UTF-8
        decoded = [(value or b"").decode(errors="replace") for value in values.to_pylist()]
        text = pa.array(decoded, pa.large_string())
    return text.fill_null("") if text.null_count else text


def as_typed_text(values: pa.Array) -> pa.Array:
    """`as_text` as a keyboard gives it: straight apostrophes, plain spaces, accents composed."""
    text = as_text(values)
    offsets, data = string_buffers(text)
    if _is_ascii(offsets, data):
        return text
    content = data[offsets[0] : offsets[-1]].tobytes()
    for fancy, plain in ("’", "'"), ("\u00a0", " "):
        if fancy.encode() in content:
            text = pc.replace_substring(text, fancy, plain)
    if not any(start in content for start in _COMBINING_STARTS):
        return text
    apart = pc.match_substring_regex(text, _COMBINING)
    composed = [unicodedata.normalize("NFC", cell) for cell in text.filter(apart).to_pylist()]
    return pc.replace_with_mask(text, apart, pa.array(composed, text.type))


def _is_ascii(offsets: np.ndarray, data: np.ndarray) -> bool:
    return bool(data[offsets[0] : offsets[-1]].max(initial=0) < 0x80)


def cell_buffers(values: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The offsets and bytes of `as_bytes`, without a copy where none is needed."""
    if not is_stringlike(values.type):
        return string_buffers(as_text(values))
    return string_buffers(values.fill_null("") if values.null_count else values)


def as_bytes(values: pa.Array) -> pa.Array:
    raw = (values if is_binary(values.type) else as_text(values)).cast(pa.large_binary())
    return raw.fill_null(b"") if raw.null_count else raw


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
    return strings_from(*_tidy(*string_buffers(as_typed_text(values))))


@njit(nogil=True, cache=True)
def _maybe_untidy(offsets: np.ndarray, data: np.ndarray) -> np.ndarray:
    """The cells that `_tidy` might change."""
    found = np.zeros(len(offsets) - 1, np.bool_)
    for row in range(len(found)):
        start, end = offsets[row], offsets[row + 1]
        if start < end:
            first, last = data[np.uint64(start)], data[np.uint64(end - 1)]
            boolean = ((first | 32 == _T) | (first | 32 == _F)) & (last | 32 == _E)
            found[row] = (first <= _SPACE) | (last <= _SPACE) | (boolean & (end - start <= 5))
            if (first <= _NINE) & (last == _ZERO):
                while end > start + 1 and data[end - 1] == _ZERO:
                    end -= 1
                found[row] |= data[end - 1] == _POINT
    return found


def category_keys(values: pa.Array) -> np.ndarray:
    """The hashes of `as_categories`, without rewriting the cells that are tidy already."""
    offsets, data = cell_buffers(values)
    if not _is_ascii(offsets, data):
        offsets, data = string_buffers(as_typed_text(values))
    keys = hash_spans(data, offsets[:-1], offsets[1:])
    if len(rows := np.flatnonzero(_maybe_untidy(offsets, data))):
        keys[rows] = hash_strings(as_categories(values.take(rows)))
    return keys
