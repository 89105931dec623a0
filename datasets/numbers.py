"""Reads numbers from text: `scan_number` is the parser, for table cells and sparse formats alike.

Around it stand the spellings of spreadsheets (`$1,200`) and of locales (`1.234,5`).
"""

import math
import re
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numba import njit

from lassoflow.core.kernels import kernel
from lassoflow.datasets.strings import as_text, as_words, byte_at, cell_buffers, short_word, trimmed

MISSING_WORDS = ("", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-", ".", "\\n")
# Larger numbers would overflow float32 features or the sums that scale them.
LARGEST_NUMBER = 1e30

# How a cell is written.
PLAIN, MISSING, UNREADABLE, ZERO_PADDED, FORMATTED = range(5)

_POINT, _ZERO, _PLUS, _MINUS, _E, _A, _Z = b".0+-eaz"
MISSING_CODES = np.array([int.from_bytes(word.encode()) for word in MISSING_WORDS])  # `short_word`s
_INF, _INFINITY = (int.from_bytes(word) for word in (b"inf", b"infinity"))
# Every letter but those that start NA and inf.
_STARTS_A_WORD = np.array([bytes([b]).isalpha() and b not in b"nNiI" for b in range(256)])

_MAX_DIGITS = 18  # as many as fit an int64
_EXACT_MANTISSA, _EXACT_POWERS = 2**53, 22
_LOWEST_POWER, _HIGHEST_POWER = -280, 308
_POWERS = [Fraction(10) ** power for power in range(_LOWEST_POWER, _HIGHEST_POWER + 1)]
_POWER_HIGH = np.array([*map(float, _POWERS), np.inf])
_POWER_LOW = np.array([float(power - Fraction(float(power))) for power in _POWERS])
_HIGHEST_EXACT_POWER = 40  # past any limit on values, and far from overflow

_GAP = "[ \u00a0\u202f]*"
_CURRENCY = f"{_GAP}[$€£¥₹₽₩]{_GAP}"
# What spreadsheets write around a number: -$5, $(5), 5 €, 5%, 5-.
_BEFORE = rf"(?:[+\-−(]?(?:{_CURRENCY})?|{_CURRENCY}[\-−(])"
_AFTER = rf"(?:{_CURRENCY}|{_GAP}%)?[\-)]?"
# Commas count only where they cannot be decimal marks, since only delimited files have a locale.
_FORMATTED = (
    rf"^\s*(?:{_BEFORE}(?:\d+\.?\d*|\.\d+|\d{{1,3}},\d{{3}}(?:(?:,\d{{3}})*\.\d+|(?:,\d{{3}})+))"
    rf"|[-(]?[$£][-(]?\d{{1,3}},\d{{3}}){_AFTER}\s*$"
)
_LONGEST_FORMATTED = 64
_GROUP_MARKS = {decimal: other + " '’\u00a0\u202f" for decimal, other in (".,", ",.")}
# A number with grouped digits, by its decimal mark.
SPELLINGS = {
    decimal: re.compile(
        rf"^ *{_BEFORE}(([1-9][0-9]{{0,2}}([{marks}][0-9]{{3}})+|[0-9]+)"
        rf"([{decimal}][0-9]*)?|[{decimal}][0-9]+)([eE][+-]?[0-9]+)?{_AFTER} *$"
    )
    for decimal, marks in _GROUP_MARKS.items()
}
_SHORT_NUMBER = re.compile(r"[+-]?(\d{1,40}\.?\d{0,40}|\.\d{1,40})([eE][+-]?\d{1,2})?", re.ASCII)


@njit(inline="always")
def is_digit(byte: np.int64) -> np.bool_:
    return np.uint64(byte - _ZERO) < np.uint64(10)


@kernel(forceinline=True)  # inlined by numba instead, it makes parsing three times as slow
def _peek(text: np.ndarray, position: int, end: int) -> np.int64:
    return byte_at(text, position) if position < end else np.int64(0)


@kernel(forceinline=True)
def scan_number(text: np.ndarray, start: int, end: int, exact: bool) -> tuple[float, int]:
    """The decimal number that `text[start:end]` starts with, or NaN, and the position after it.

    Table cells are not read `exact`: a long one may be off in its last bit, and an exponent has at
    most three digits. A row's split comes from a hash of those bits, so they must stay as they are.
    """
    sign = _peek(text, start, end)
    position = first = start + int((sign == _MINUS) | (sign == _PLUS))
    mantissa, power, point = np.int64(0), 0, 0
    while True:
        byte = _peek(text, position, end)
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
    if byte | 32 == _E:
        exponent, position = _scan_exponent(text, position, end, exact)
        power += exponent
    if exact and not (mantissa <= _EXACT_MANTISSA and -_EXACT_POWERS <= power <= 0):
        value = _times_power_of_ten(mantissa, power)
    else:
        scale = _POWER_HIGH[np.uint64(min(abs(power), _HIGHEST_POWER + 1) - _LOWEST_POWER)]
        value = mantissa * scale if power > 0 and mantissa else mantissa / scale
    return (-value if sign == _MINUS else value), position


@kernel(forceinline=True)
def _scan_exponent(text: np.ndarray, letter: int, end: int, exact: bool) -> tuple[int, int]:
    sign = _peek(text, letter + 1, end)
    position = first = letter + 1 + int((sign == _MINUS) | (sign == _PLUS))
    exponent = 0
    while is_digit(_peek(text, position, end)) and (exact or position < first + 3):
        exponent = min(exponent * 10 + int(byte_at(text, position)) - _ZERO, 10**9)
        position += 1
    return (-exponent if sign == _MINUS else exponent), (letter if position == first else position)


@kernel()
def _times_power_of_ten(mantissa: np.int64, power: int) -> float:
    """Multiplies in about 106 bits (Dekker's product), so that only the last addition rounds."""
    if mantissa == 0 or power < 2 * _LOWEST_POWER:
        return 0.0
    if power > _HIGHEST_EXACT_POWER:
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


class Numbers(NamedTuple):
    """A column's values, NaN where there is no number, and the form of each cell."""

    values: np.ndarray
    forms: np.ndarray


def read_numbers(cells: pa.Array) -> Numbers:
    """A column of any type as numbers. The likes of `$1,200`, `(0.38)` and `12%` count too."""
    if pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type):
        values = cells.to_numpy(zero_copy_only=False).astype(np.float64)
        return Numbers(values, np.where(np.isnan(values), MISSING, PLAIN).astype(np.uint8))
    if pa.types.is_nested(cells.type):
        forms = np.where(cells.is_null(), MISSING, UNREADABLE).astype(np.uint8)
        return Numbers(np.full(len(cells), np.nan), forms)
    buffers = cell_buffers(cells)
    values, forms = _parse_cells(*buffers, False)
    if len(rows := _letterless_words(*buffers, forms)):
        values[rows] = _formatted(as_text(cells.take(rows)))
        forms[rows] = np.where(np.isnan(values[rows]), UNREADABLE, FORMATTED)
    return Numbers(values, forms)


def read_plain_numbers(cells: pa.Array) -> np.ndarray:
    """Text cells as exact numbers, with NaN for any other spelling."""
    return _parse_cells(*cell_buffers(cells), True)[0]


def read_with_unit(cells: pa.Array, unit: str) -> np.ndarray:
    """The plain numbers that have this unit before or after them, and NaN for other cells."""
    pattern = f"^{re.escape(unit)}|{re.escape(unit)}$"
    bare = pc.replace_substring_regex(as_words(cells), pattern, "", max_replacements=1)
    return read_plain_numbers(bare)


@kernel()
def _parse_cells(
    offsets: np.ndarray, data: np.ndarray, exact: bool
) -> tuple[np.ndarray, np.ndarray]:
    values = np.empty(len(offsets) - 1, np.float64)
    forms = np.empty(len(values), np.uint8)
    for row in range(len(values)):
        if offsets[row] < offsets[row + 1] and _STARTS_A_WORD[data[offsets[row]]]:
            values[row], forms[row] = np.nan, UNREADABLE
            continue
        start, end = trimmed(data, offsets[row], offsets[row + 1])
        sign = _peek(data, start, end)
        first = start + int((sign == _MINUS) | (sign == _PLUS))
        value, after = scan_number(data, start, end, exact)
        form = PLAIN
        if start < after == end:
            if end > first + 1 and byte_at(data, first) == _ZERO:
                point = first + 1
                while is_digit(_peek(data, point, end)):
                    point += 1
                if point > first + 1 and _peek(data, point, end) != _POINT:
                    form = ZERO_PADDED
        elif short_word(data, first, end) in (_INF, _INFINITY):
            value = -np.inf if sign == _MINUS else np.inf
        else:
            value, form, word = np.nan, UNREADABLE, short_word(data, start, end)
            for missing in MISSING_CODES:
                form = MISSING if word == missing else form
        values[row], forms[row] = value, form
    return values, forms


@kernel()
def _letterless_words(offsets: np.ndarray, data: np.ndarray, forms: np.ndarray) -> np.ndarray:
    """The rows of unreadable cells that hold no letter, and so may be formatted numbers."""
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


def finite_number(word: str) -> float:
    """One word as Python reads it, or NaN. Saved models order and cut their labels by this."""
    try:
        return number if math.isfinite(number := float(word)) else math.nan
    except ValueError:
        return math.nan


def canonical_number(word: str) -> str:
    """`+1`, `1.0` and `1e0` all give `1`, and no integer loses a digit. Other words stay."""
    if not _SHORT_NUMBER.fullmatch(signed := word.replace("\N{MINUS SIGN}", "-")):
        return word
    number = Decimal(signed)
    return str(int(number)) if number == int(number) else repr(float(number))


@dataclass(frozen=True)
class NumberStyle:
    """How a delimited file writes its numbers, and the means to rewrite them plainly."""

    decimal: str | None
    """None while no cell has shown which mark it is."""
    columns: frozenset[int]
    """The columns of numbers. Other columns, and cells that are no number, are left alone."""

    @property
    def marks(self) -> dict[str, str]:
        """What `plain` replaces, and by what."""
        marks = dict.fromkeys(_GROUP_MARKS[self.decimal or "."], "") | {"−": "-"}
        return marks | ({",": "."} if self.decimal == "," else {})

    def is_put_in_doubt_by(self, columns: pa.ListArray) -> bool:
        """Whether these cells bring the first comma, which may settle the decimal mark."""
        own = columns.take(pa.array(sorted(self.columns), pa.int64())).flatten()
        return self.decimal is None and len(own) > 0 and b"," in cell_buffers(own)[1].tobytes()

    def plain(self, position: int, column: pa.Array) -> pa.Array:
        """The column at a position, with a decimal point and no marks between digits."""
        if position not in self.columns:
            return column
        decimal, content = self.decimal or ".", column.buffers()[2].to_pybytes()
        rewritten = column
        for mark, plain in self.marks.items():
            if mark.encode() in content:
                rewritten = pc.replace_substring(rewritten, mark, plain)
        if rewritten is column:
            return column
        return pc.if_else(
            pc.match_substring_regex(column, SPELLINGS[decimal].pattern), rewritten, column
        )
