"""Rewrite numbers from a locale's spelling (`1.234,5` or `1,234.5`) to the plain one."""

import re
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from lassoflow.datasets.readers.bad_rows import shown
from lassoflow.solvers.errors import InputError

MISSING_MARKS = frozenset(["", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-", ".", "\\n"])

_SPACES = " '’\u00a0\u202f"
_GROUP_MARKS = {".": "," + _SPACES, ",": "." + _SPACES}
_PATTERNS = {
    decimal: rf"^ *[+\-−]?(([1-9][0-9]{{0,2}}([{marks}][0-9]{{3}})+|[0-9]+)([{decimal}][0-9]*)?"
    rf"|[{decimal}][0-9]+)([eE][+-]?[0-9]+)? *$"
    for decimal, marks in _GROUP_MARKS.items()
}
_SPELLINGS = {decimal: re.compile(pattern) for decimal, pattern in _PATTERNS.items()}
_SHARE_OF_NUMBERS = 0.9


@dataclass(frozen=True)
class NumberStyle:
    decimal: str
    columns: frozenset[int]
    """The columns of numbers. Cells elsewhere, and cells that are no number, are left alone."""

    def plain(self, position: int, column: pa.Array) -> pa.Array:
        marks = _GROUP_MARKS[self.decimal] + ",−"
        if position not in self.columns:
            return column
        content = column.buffers()[2].to_pybytes()
        present = [mark for mark in marks if mark.encode() in content]
        if not present:
            return column
        rewritten = column
        for mark in dict.fromkeys(present):
            plain = {self.decimal: ".", "−": "-"}.get(mark, "")
            rewritten = pc.replace_substring(rewritten, mark, plain)
        is_number = pc.match_substring_regex(column, _PATTERNS[self.decimal])
        return pc.if_else(is_number, rewritten, column)


def sniff_numbers(
    file: str, columns: list[pa.Array], lines: list[int], delimiter: str, decimal: str | None
) -> NumberStyle:
    """Decide the decimal mark by the values that can be read in only one way."""
    numeric: dict[str, set[int]] = {".": set(), ",": set()}
    evidence = dict.fromkeys(numeric, 0)
    ambiguous: dict[str, tuple[int, str]] = {}
    for position, column in enumerate(columns):
        distinct = column.unique().drop_null().to_pylist()
        cells = {cell for cell in distinct if cell.strip().lower() not in MISSING_MARKS}
        read = {mark: set(filter(_SPELLINGS[mark].match, cells)) for mark in numeric}
        for mark, other in (".,", ",."):
            if len(read[mark]) >= _SHARE_OF_NUMBERS * len(cells):
                numeric[mark].add(position)
                evidence[mark] += len(read[mark] - read[other])
                if cell := min((cell for cell in read[mark] if mark in cell), default=None):
                    ambiguous.setdefault(mark, (position, cell))
    if decimal is None and any(evidence.values()):
        decimal = max(evidence, key=lambda mark: evidence[mark])
    # Without evidence, a comma-separated file is taken to group thousands with its commas.
    if decimal is None and "," in ambiguous and delimiter != ",":
        position, cell = ambiguous[","]
        line = lines[columns[position].index(cell).as_py()]
        raise InputError(
            f"{file}, line {line}: the comma in {shown(cell)} may mark decimals or thousands; "
            "set data.decimal to ',' or '.'"
        )
    return NumberStyle(decimal or ".", frozenset(numeric[decimal or "."]))
