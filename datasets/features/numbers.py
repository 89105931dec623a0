"""Cells read as numbers. Readers have already rewritten a locale's marks to the plain ones."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numba import njit

from lassoflow.datasets.features.text import as_text, cell_buffers, short_word, trimmed
from lassoflow.datasets.readers.numbers import AFTER_NUMBER, BEFORE_NUMBER, MISSING_WORDS

# Larger numbers would overflow float32 features or the sums that scale them.
LARGEST_NUMBER = 1e30

# How a cell is written.
N_FORMS = 5
PLAIN, MISSING, UNREADABLE, ZERO_PADDED, FORMATTED = range(N_FORMS)

# Commas count only where they cannot be decimal marks, since only delimited files have a locale.
_FORMATTED = (
    rf"^\s*(?:{BEFORE_NUMBER}(?:\d+\.?\d*|\.\d+|\d{{1,3}},\d{{3}}(?:(?:,\d{{3}})*\.\d+|(?:,\d{{3}})+))"
    rf"|[-(]?[$£][-(]?\d{{1,3}},\d{{3}}){AFTER_NUMBER}\s*$"
)
_LONGEST_FORMATTED = 64

_MISSING = np.array([int.from_bytes(word.encode()) for word in MISSING_WORDS])
_INF, _INFINITY = (int.from_bytes(word) for word in (b"inf", b"infinity"))
_POINT, _ZERO, _NINE, _PLUS, _MINUS, _E, _A, _Z = b".09+-eaz"
# Every letter but those that start NA and inf.
_STARTS_A_WORD = np.array([bytes([b]).isalpha() and b not in b"nNiI" for b in range(256)])
_POWERS = np.array([float(f"1e{power}") for power in range(309)] + [np.inf])


@njit(nogil=True, cache=True)
def _exponent(data: np.ndarray, start: int, end: int) -> tuple[int, bool]:
    """The value of a suffix such as `e-05`, and whether it is one."""
    if data[start] | 32 != _E or start + 1 == end:
        return 0, False
    negative = data[start + 1] == _MINUS
    first = start + 1 + (negative or data[start + 1] == _PLUS)
    power = 0
    for i in range(first, end):
        if not _ZERO <= data[i] <= _NINE:
            return 0, False
        power = power * 10 + data[i] - _ZERO
    return -power if negative else power, 0 < end - first <= 3


@njit(nogil=True, cache=True, inline="always")
def _unsigned(data: np.ndarray, start: int, end: int) -> tuple[float, int]:
    mantissa = power = digits = 0
    fraction = False
    i = start
    while i < end:
        byte = data[i]
        if _ZERO <= byte <= _NINE:
            if mantissa < 10**17:
                mantissa = mantissa * 10 + byte - _ZERO
            else:
                power += 1
            power -= fraction
            digits += 1
        elif byte == _POINT and not fraction:
            fraction = True
        else:
            break
        i += 1
    if digits == 0:
        return np.nan, UNREADABLE
    form = ZERO_PADDED if not fraction and digits > 1 and data[start] == _ZERO else PLAIN
    if i < end:
        exponent, valid = _exponent(data, i, end)
        if not valid:
            return np.nan, UNREADABLE
        power += exponent
    scale = _POWERS[min(abs(power), len(_POWERS) - 1)]
    return (mantissa * scale if power > 0 and mantissa else mantissa / scale), form


@njit(nogil=True, cache=True)
def _parse(offsets: np.ndarray, data: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    values = np.empty(len(offsets) - 1, np.float64)
    forms = np.empty(len(values), np.uint8)
    for row in range(len(values)):
        if offsets[row] < offsets[row + 1] and _STARTS_A_WORD[data[offsets[row]]]:
            values[row], forms[row] = np.nan, UNREADABLE
            continue
        start, end = trimmed(data, offsets[row], offsets[row + 1])
        negative = start < end and data[start] == _MINUS
        first = start + (negative or (start < end and data[start] == _PLUS))
        value, form = _unsigned(data, first, end)
        if form == UNREADABLE:
            word = short_word(data, start, end)
            for missing in _MISSING:
                form = MISSING if word == missing else form
            if short_word(data, first, end) in (_INF, _INFINITY):
                value, form = np.inf, PLAIN
        values[row] = -value if negative else value
        forms[row] = form
    return values, forms


@njit(nogil=True, cache=True)
def _letterless_words(offsets: np.ndarray, data: np.ndarray, forms: np.ndarray) -> np.ndarray:
    """The few cells worth a slower look."""
    found = forms == UNREADABLE
    for row in range(len(forms)):
        i, end = offsets[row], offsets[row + 1]
        if found[row]:
            while i < end <= offsets[row] + _LONGEST_FORMATTED and not _A <= data[i] | 32 <= _Z:
                i += 1
            found[row] = i == end
    return np.flatnonzero(found)


def _formatted(text: pa.Array) -> np.ndarray:
    """The values of the likes of `$1,200`, `(0.38)` and `12%`; NaN for other cells."""
    if pc.any(pc.match_substring_regex(text, "[０-９]")).as_py():
        text = pc.utf8_normalize(text, "NFKC")

    def has(pattern: str) -> np.ndarray:
        return pc.match_substring_regex(text, pattern).to_numpy(zero_copy_only=False)

    values = np.full(len(text), np.nan)
    rows = np.flatnonzero(has(_FORMATTED))
    text = text.take(rows)
    sizes = pc.replace_substring_regex(text, r"[^\d.]", "").cast(pa.float64()).to_numpy()
    signed = np.where(has("[-−(]"), -sizes, sizes) / np.where(has("%"), 100, 1)
    values[rows] = np.where((has(r"\(") == has(r"\)")) & ~has("[-−+(].*-"), signed, np.nan)
    return values


@dataclass(frozen=True)
class Numbers:
    """A column's values, NaN where there is no number, and the form of each cell."""

    values: np.ndarray
    forms: np.ndarray


def read_numbers(cells: pa.Array) -> Numbers:
    if pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type):
        values = cells.to_numpy(zero_copy_only=False).astype(np.float64)
        return Numbers(values, np.where(np.isnan(values), MISSING, PLAIN).astype(np.uint8))
    buffers = cell_buffers(cells)
    values, forms = _parse(*buffers)
    if len(rows := _letterless_words(*buffers, forms)):
        values[rows] = _formatted(as_text(cells.take(rows)))
        forms[rows] = np.where(np.isnan(values[rows]), UNREADABLE, FORMATTED)
    return Numbers(values, forms)
