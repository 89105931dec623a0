"""A category's text, without what saving a file adds or changes."""

from collections.abc import Collection
from typing import Literal, get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lassoflow.core.kernels import kernel
from lassoflow.datasets.features.hashing import hash_spans, hash_strings
from lassoflow.datasets.numbers import MISSING_CODES, scan_number
from lassoflow.datasets.strings import (
    as_typed_text,
    cell_buffers,
    is_ascii,
    short_word,
    string_buffers,
    strings_from,
    trimmed,
)
from lassoflow.solvers.rows.csr import frozen

# What may be ignored besides: A for a, 007 or 7e+00 for 7, NA for blank, true or yes for 1,
# a closing full stop, and the full-width letters that an East Asian keyboard gives.
Respelling = Literal["case", "number", "missing", "boolean", "stop", "width"]
RESPELLINGS: tuple[Respelling, ...] = get_args(Respelling)
# These are ignored unless they tell two of training's values apart.
LOOSE: tuple[Respelling, ...] = "case", "number", "missing"
_CASE, _NUMBER, _MISSING, _BOOLEAN, _STOP = 1, 2, 4, 8, 16
_WIDE = "[\uff01-\uff5e]"
_NARROWED = {wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)}

_TRUE, _FALSE = (int.from_bytes(word) for word in (b"true", b"false"))
_YES = (_TRUE, *map(int.from_bytes, (b"t", b"yes", b"y")))
_NO = (_FALSE, *map(int.from_bytes, (b"f", b"no", b"n")))
_POINT, _ZERO, _NINE, _MINUS, _SPACE, _T, _F, _E, _A, _Z = b".09- tfeAZ"
_MOST_DIGITS = 17  # of an integer that an exponent stands for, with its sign


def as_categories(values: pa.Array, ignored: Collection[Respelling] = ()) -> pa.Array:
    """Text without outer spaces, `.0` on integers, `TRUE` for true, and what is `ignored`."""
    return strings_from(*_category_buffers(values, ignored))


def _category_buffers(
    values: pa.Array, ignored: Collection[Respelling]
) -> tuple[np.ndarray, np.ndarray]:
    if not is_ascii(*(buffers := cell_buffers(values))):
        text = as_typed_text(values)
        if "width" in ignored and (wide := pc.match_substring_regex(text, _WIDE)).true_count:
            narrow = [cell.translate(_NARROWED) for cell in text.filter(wide).to_pylist()]
            text = pc.replace_with_mask(text, wide, pa.array(narrow, text.type))
        buffers = string_buffers(pc.utf8_lower(text) if "case" in ignored else text)
    return _tidy(*buffers, sum(1 << RESPELLINGS.index(name) for name in ignored))


def category_keys(values: pa.Array, ignored: Collection[Respelling] = ()) -> np.ndarray:
    """The hashes of `as_categories`, without rewriting the cells that are tidy already."""
    if ignored:
        offsets, data = map(frozen, _category_buffers(values, ignored))
        return hash_spans(data, offsets[:-1], offsets[1:])
    offsets, data = cell_buffers(values)
    if not is_ascii(offsets, data):
        offsets, data = string_buffers(as_typed_text(values))
    keys = hash_spans(data, offsets[:-1], offsets[1:])
    if len(rows := np.flatnonzero(_maybe_untidy(offsets, data))):
        keys[rows] = hash_strings(as_categories(values.take(rows)))
    return keys


def harmless_respellings(values: pa.Array) -> tuple[Respelling, ...]:
    """The respellings that can be ignored without merging values that may differ in meaning."""
    distinct = as_categories(as_categories(values).unique(), ["stop"]).unique()
    found: list[Respelling] = ["stop"]
    name: Respelling
    # Where full-width letters are the usual spelling, an SQL export can match them as they are.
    narrow = as_categories(distinct, ["width", "stop"]).unique()
    if len(narrow) < len(distinct) or narrow.equals(distinct):
        distinct, found = narrow, ["stop", "width"]
    if _is_typed_in_any_case(distinct):
        distinct = as_categories(distinct, ["case"]).unique()
    for name in (*LOOSE, "boolean"):
        spellings = as_categories(distinct, [*found, name]).unique()
        # Else the grade F would be read as 0.
        fits = name != "boolean" or (
            len(spellings) <= 3 and {*spellings.to_pylist()} <= {*"01", ""}
        )
        found += [name] * (fits and len(spellings) == len(distinct))
    return tuple(found)


def _is_typed_in_any_case(distinct: pa.Array) -> bool:
    """Whether values differ in case only as `Paris` and `PARIS` do, and not as codes do."""
    lower = pc.utf8_lower(distinct)
    counts = pc.value_counts(lower)
    shared = counts.field("values").filter(pc.greater(counts.field("counts"), 1))
    alike = distinct.filter(pc.is_in(lower, shared)).to_pylist()
    is_typed = (v in (v.lower(), v.upper(), v.title(), v.capitalize()) for v in alike)
    return all(is_typed) and any(sum(map(str.isalpha, value)) >= 3 for value in alike)


@kernel()
def _tidy(offsets: np.ndarray, data: np.ndarray, flags: int) -> tuple[np.ndarray, np.ndarray]:
    new_offsets = np.zeros(len(offsets), np.int64)
    # Pages that are never written cost no memory.
    text = np.empty(offsets[-1] - offsets[0] + _MOST_DIGITS * len(offsets), np.uint8)
    size = 0
    for row in range(len(offsets) - 1):
        start, end = trimmed(data, offsets[row], offsets[row + 1])
        if flags & _STOP and end - start > 1 and data[end - 1] == _POINT:
            before = data[end - 2]
            end -= not (_ZERO <= before <= _NINE or before in (_POINT, _SPACE))
        end = _end_of_integer(data, start, end)
        word = short_word(data, start, end) if end - start <= 5 else -1
        if flags & _MISSING:
            for missing in MISSING_CODES:
                end = start if word == missing else end
        if flags & _BOOLEAN and (word in _YES or word in _NO):
            text[size], size, end = _ZERO + (word in _YES), size + 1, start
        elif flags & _NUMBER and start < end and data[start] <= _NINE:
            size, start, end = _plain_number(data, start, end, text, size)
        to_lower = 32 if flags & _CASE or word in (_TRUE, _FALSE) else 0
        for i in range(start, end):
            text[size] = data[i] | to_lower if _A <= data[i] <= _Z else data[i]
            size += 1
        new_offsets[row + 1] = size
    return new_offsets, text[:size]


@kernel()
def _plain_number(
    data: np.ndarray, start: int, end: int, text: np.ndarray, size: int
) -> tuple[int, int, int]:
    """Writes a number's sign or digits. Returns the new size, and the span that is left to copy."""
    value, after = scan_number(data, start, end, True)
    has_point = has_exponent = False
    for i in range(start, after):
        has_point |= data[i] == _POINT
        has_exponent |= data[i] | 32 == _E
    if after != end or (has_exponent and not (abs(value) < 2.0**53 and value == int(value))):
        return size, start, end
    if value < 0:
        text[size], size = _MINUS, size + 1
    if has_exponent:
        whole, power = int(abs(value)), 1
        while power * 10 <= whole:
            power *= 10
        while power:
            text[size], size, power = _ZERO + whole // power % 10, size + 1, power // 10
        return size, end, end
    while start < end - 1 and data[start] <= _ZERO and data[start] != _POINT:  # a sign, or zeros
        start += 1
    while has_point and data[end - 1] == _ZERO:
        end -= 1
    return size, start, end


@kernel(inline="always")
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


@kernel()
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
