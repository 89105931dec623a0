"""Cells read as numbers. Readers have already rewritten a locale's marks to the plain ones."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numba import njit

from lassoflow.datasets.features.buffers import string_buffers
from lassoflow.datasets.features.text import as_bytes, short_word, trimmed

# Larger numbers would overflow float32 features or the sums that scale them.
LARGEST_NUMBER = 1e30
MISSING_WORDS = ("", "na", "n/a", "#n/a", "nan", "null", "none", "\\n", "?", "-", ".")

# How a cell is written.
N_FORMS = 4
PLAIN, MISSING, UNREADABLE, ZERO_PADDED = range(N_FORMS)

_MISSING = np.array([int.from_bytes(word.encode()) for word in MISSING_WORDS])
_INF, _INFINITY = (int.from_bytes(word) for word in (b"inf", b"infinity"))
_POINT, _ZERO, _NINE, _PLUS, _MINUS, _E = b".09+-e"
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


@dataclass(frozen=True)
class Numbers:
    """A column's values, NaN where there is no number, and the form of each cell."""

    values: np.ndarray
    forms: np.ndarray


def read_numbers(cells: pa.Array) -> Numbers:
    if pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type):
        values = cells.to_numpy(zero_copy_only=False).astype(np.float64)
        return Numbers(values, np.where(np.isnan(values), MISSING, PLAIN).astype(np.uint8))
    return Numbers(*_parse(*string_buffers(as_bytes(cells))))
