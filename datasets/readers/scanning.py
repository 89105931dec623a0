"""Compiled pieces that the svmlight and Vowpal Wabbit parsers share.

Text always ends in a line feed, at which every scan stops, so none checks bounds.
"""

from fractions import Fraction

import numpy as np
from numba import njit

NEWLINE, TAB, SPACE, HASH, COLON = map(ord, "\n\t #:")
_PLUS, _MINUS, _POINT, _ZERO, _LETTER_E = map(ord, "+-.0e")

_MAX_DIGITS = 18  # as many as fit an int64
_EXACT_MANTISSA = 2**53
_EXACT_POWERS = 22
_LOWEST_POWER, _HIGHEST_POWER = -280, 40
_POWERS = [Fraction(10) ** power for power in range(_LOWEST_POWER, _HIGHEST_POWER + 1)]
_POWER_HIGH = np.array([float(power) for power in _POWERS])
_POWER_LOW = np.array([float(power - Fraction(float(power))) for power in _POWERS])


@njit(inline="always")
def byte_at(text: np.ndarray, position: int) -> np.int64:
    # An unsigned index spares the check for a negative one.
    return np.int64(text[np.uint64(position)])


@njit(inline="always")
def is_blank(byte: np.int64) -> np.bool_:
    return (byte == SPACE) | (byte == TAB)


@njit(inline="always")
def is_digit(byte: np.int64) -> np.bool_:
    return np.uint64(byte - _ZERO) < np.uint64(10)


@njit(nogil=True, cache=True, forceinline=True)
def skip_blanks(text: np.ndarray, position: int) -> int:
    while is_blank(byte_at(text, position)):
        position += 1
    return position


@njit(nogil=True, cache=True, forceinline=True)
def end_of_line(text: np.ndarray, position: int) -> int:
    while byte_at(text, position) != NEWLINE:
        position += 1
    return position


@njit(nogil=True, cache=True, forceinline=True)
def scan_number(text: np.ndarray, start: int) -> tuple[float, int]:
    """The decimal number at `start` and the position after it; NaN if there is none."""
    sign = byte_at(text, start)
    position = first = start + int((sign == _MINUS) | (sign == _PLUS))
    mantissa, power, point = np.int64(0), 0, 0
    while True:
        byte = byte_at(text, position)
        if is_digit(byte):
            if mantissa < 10 ** (_MAX_DIGITS - 1):
                mantissa = mantissa * 10 + (byte - _ZERO)
                power -= point
            else:
                power += 1 - point
        elif byte == _POINT and not point:
            point = 1
        else:
            break
        position += 1
    if position - first == point:
        return np.nan, start
    if byte | 32 == _LETTER_E:
        exponent, position = _scan_exponent(text, position)
        power += exponent
    if mantissa <= _EXACT_MANTISSA and -_EXACT_POWERS <= power <= 0:
        value = mantissa / _POWER_HIGH[np.uint64(-power - _LOWEST_POWER)]
    else:
        value = _times_power_of_ten(mantissa, power)
    return (-value if sign == _MINUS else value), position


@njit(nogil=True, cache=True, forceinline=True)
def _scan_exponent(text: np.ndarray, letter: int) -> tuple[int, int]:
    sign = byte_at(text, letter + 1)
    position = first = letter + 1 + int((sign == _MINUS) | (sign == _PLUS))
    exponent = 0
    while is_digit(byte_at(text, position)):
        exponent = min(exponent * 10 + int(byte_at(text, position)) - _ZERO, 10**9)
        position += 1
    return (-exponent if sign == _MINUS else exponent), (letter if position == first else position)


@njit(nogil=True, cache=True)
def _times_power_of_ten(mantissa: np.int64, power: int) -> float:
    """Multiplies in about 106 bits (Dekker's product), so that only the last addition rounds."""
    if mantissa == 0 or power < 2 * _LOWEST_POWER:
        return 0.0
    if power > _HIGHEST_POWER:
        return np.inf
    if power < _LOWEST_POWER:
        return mantissa * _POWER_HIGH[power - 2 * _LOWEST_POWER] * _POWER_HIGH[0]
    a, b = float(mantissa), _POWER_HIGH[power - _LOWEST_POWER]
    a_rest, b_rest = float(mantissa - np.int64(a)), _POWER_LOW[power - _LOWEST_POWER]
    a_high, b_high = _upper_half(a), _upper_half(b)
    a_low, b_low = a - a_high, b - b_high
    product = a * b
    lost = ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low
    return product + (lost + (a * b_rest + a_rest * b))


@njit(inline="always")
def _upper_half(value: float) -> float:
    scaled = value * (2.0**27 + 1.0)
    return scaled - (scaled - value)
