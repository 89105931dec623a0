"""Rewrite numbers from a locale's spelling (`1.234,5` or `1,234.5`) to the plain one."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lassoflow.core.errors import InputError, shown
from lassoflow.datasets.readers.reader import Request

MISSING_WORDS = ("", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-", ".", "\\n")

_SPACES = " '’\u00a0\u202f"
_GAP = "[ \u00a0\u202f]*"
_CURRENCY = f"{_GAP}[$€£¥₹₽₩]{_GAP}"
# What spreadsheets write around a number: -$5, $(5), 5 €, 5%, 5-.
BEFORE_NUMBER = rf"(?:[+\-−(]?(?:{_CURRENCY})?|{_CURRENCY}[\-−(])"
AFTER_NUMBER = rf"(?:{_CURRENCY}|{_GAP}%)?[\-)]?"

_GROUP_MARKS = {".": "," + _SPACES, ",": "." + _SPACES}
_PATTERNS = {
    decimal: rf"^ *{BEFORE_NUMBER}(([1-9][0-9]{{0,2}}([{marks}][0-9]{{3}})+|[0-9]+)"
    rf"([{decimal}][0-9]*)?|[{decimal}][0-9]+)([eE][+-]?[0-9]+)?{AFTER_NUMBER} *$"
    for decimal, marks in _GROUP_MARKS.items()
}
_SPELLINGS = {decimal: re.compile(pattern) for decimal, pattern in _PATTERNS.items()}
_SHARE_OF_NUMBERS = 0.9
_MOST_CELLS_SNIFFED = 2000


@dataclass(frozen=True)
class NumberStyle:
    decimal: str | None
    """None while no cell has shown which mark it is."""
    columns: frozenset[int]
    """The columns of numbers. Cells elsewhere, and cells that are no number, are left alone."""

    def is_put_in_doubt_by(self, columns: list[pa.Array]) -> bool:
        return self.decimal is None and any(b"," in _content(columns[at]) for at in self.columns)

    def plain(self, position: int, column: pa.Array) -> pa.Array:
        if position not in self.columns:
            return column
        decimal, content = self.decimal or ".", _content(column)
        marks = dict.fromkeys(_GROUP_MARKS[decimal], "") | {"−": "-"}
        if decimal == ",":
            marks[","] = "."
        rewritten = column
        for mark, plain in marks.items():
            if mark.encode() in content:
                rewritten = pc.replace_substring(rewritten, mark, plain)
        if rewritten is column:
            return column
        return pc.if_else(pc.match_substring_regex(column, _PATTERNS[decimal]), rewritten, column)


def _content(column: pa.Array) -> bytes:
    return column.buffers()[2].to_pybytes()


def sniff_numbers(
    file: str, request: Request, delimiter: str, columns: list[pa.Array], lines: np.ndarray
) -> NumberStyle:
    """Decide the decimal mark by the values that can be read in only one way."""
    numeric: dict[str, set[int]] = {".": set(), ",": set()}
    evidence = dict.fromkeys(numeric, 0)
    examples: dict[str, str] = {}
    for position, column in enumerate(columns):
        distinct = column.unique().drop_null()[:_MOST_CELLS_SNIFFED].to_pylist()
        cells = {cell for cell in distinct if cell.strip().lower() not in MISSING_WORDS}
        read = {mark: set(filter(_SPELLINGS[mark].match, cells)) for mark in numeric}
        for mark, other in ((".", ","), (",", ".")):
            if len(read[mark]) < _SHARE_OF_NUMBERS * len(cells):
                continue
            numeric[mark].add(position)
            evidence[mark] += len(read[mark] - read[other])
            marked = (cell for cell in distinct if mark in cell and cell in read[mark])
            if mark not in examples and (cell := next(marked, None)):
                line = lines[column.index(cell).as_py()]
                examples[mark] = f"{file}, line {line}: the {mark!r} in {shown(cell)}"
    decimal = request.config.decimal or _decimal_mark(request, delimiter, evidence, examples)
    return NumberStyle(decimal, frozenset(numeric[decimal or "."]))


def _decimal_mark(
    request: Request, delimiter: str, evidence: dict[str, int], examples: dict[str, str]
) -> str | None:
    if any(evidence.values()):
        return max(evidence, key=lambda mark: evidence[mark])
    usual = request.known.dialect if request.known else None
    if examples and usual and usual.delimiter == delimiter and usual.decimal:
        return usual.decimal
    if "," in examples and delimiter != ",":
        raise InputError(
            f"{examples[',']} may mark decimals or thousands; set data.decimal to ',' or '.'"
        )
    if "." in examples and delimiter == ";":
        request.warn(f"{examples['.']} was read as a decimal point; data.decimal changes that")
    # Locales with a decimal comma do not separate cells by commas.
    return "." if examples else None
