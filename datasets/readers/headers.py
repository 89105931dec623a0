"""Find where a delimited file's table starts, and what its columns are called."""

import re
from dataclasses import dataclass

from lassoflow.datasets.readers.bad_rows import shown
from lassoflow.datasets.readers.columns import USUAL_LABEL_NAMES, folded, positional_name
from lassoflow.datasets.readers.layout import Layout
from lassoflow.datasets.readers.numbers import MISSING_MARKS
from lassoflow.datasets.readers.reader import Request
from lassoflow.solvers.errors import InputError

MOST_TITLE_LINES = 30

_NUMBER_OR_DATE = re.compile(r"[+\-−(]?[$€£]?[.,]?\d[\d.,:/\-+eETZ '\u00a0\u202f]*[%)€]?")


@dataclass(frozen=True)
class Top:
    """The top of a table, as positions among the rows examined."""

    names: list[str]
    first: int
    """The header, or without one the first row of data. Title lines come before it."""
    has_header: bool


def expected_names(request: Request) -> set[str]:
    """Folded names whose presence marks a row as the header."""
    if request.known:
        names = list(request.known.columns) if request.known.header else []
    else:
        names = [name for name in [request.config.label] if isinstance(name, str)]
    return {folded(name) for name in names if not _is_number(name)} - {""}


def known_widths(known: Layout | None) -> dict[int, list[str]]:
    """The columns that a file without a header may have, by their number."""
    if known is None:
        return {}
    unlabelled = [name for name in known.columns if name != known.label]
    # Without one of label and weight, it is the label that a file to be scored lacks.
    return {len(names): list(names) for names in (known.feature_columns, unlabelled, known.columns)}


def find_top(file: str, rows: list[list[str]], width: int, request: Request) -> Top:
    """`rows` are the first rows that hold anything, and `width` is their commonest width."""
    rows = [[cell.strip() for cell in row] for row in rows]
    header = (
        None
        if request.config.header is False and not request.known
        else (_header_row(rows, width, request))
    )
    if header is not None:
        return Top(_names(rows[header], rows[header + 1 :], width), header, True)
    first = next((at for at, row in enumerate(rows) if not _is_comment(row, width)), 0)
    names = [positional_name(position) for position in range(width)]
    if request.known is None:
        return Top(names, first, False)
    widths = known_widths(request.known)
    while width not in widths and not any(any(row[width - 1 :]) for row in rows) and width > 1:
        width -= 1
    if width not in widths:
        raise InputError(
            f"{file} has no header that names the expected columns, and its {width} columns are "
            f"not the {' or '.join(map(str, sorted(widths)))} expected; it starts "
            f"{shown(', '.join(rows[first]))}"
        )
    return Top(widths[width], first, False)


def _header_row(rows: list[list[str]], width: int, request: Request) -> int | None:
    top = rows[: MOST_TITLE_LINES + 1]
    expected, known = expected_names(request), request.known
    found = [len(expected.intersection(map(folded, row))) for row in top]
    spanning = [at for at, row in enumerate(top) if not _is_title(row, width)]
    named = max(spanning or range(len(top)), key=lambda at: found[at])
    if found[named] and (not known or named in spanning[:1] or 2 * found[named] > len(expected)):
        return named
    first = spanning[0] if spanning else 0
    if request.config.header and not known:
        return first
    body = [row for row in rows[first + 1 :] if row != rows[first]]
    if known and rows[first] == list(known.columns):
        return first
    if known and not known.header and len(rows[first]) == width:
        # Positions name these columns, so a header added since has nothing to say.
        return None
    if _looks_like_names(rows[first], body, sure=known is not None):
        return first
    # A title may have as many cells as the table; then the next row is the header.
    return None


def _is_title(row: list[str], width: int) -> bool:
    filled = sum(map(bool, row))
    return _is_comment(row, width) or (filled < width and filled <= max(1, width // 2))


def _is_comment(row: list[str], width: int) -> bool:
    return row[0].startswith("#") and len(row) != width


def _is_number(cell: str) -> bool:
    return bool(_NUMBER_OR_DATE.fullmatch(cell))


def _looks_like_names(row: list[str], body: list[list[str]], sure: bool) -> bool:
    """Text above a column of numbers marks a header; a number or a repeated value marks data."""
    like_data = False
    for position, cell in enumerate(row):
        if cell.lower() in MISSING_MARKS:
            continue
        below = [other[position] for other in body if position < len(other)]
        below = [value for value in below if value.lower() not in MISSING_MARKS]
        if _is_number(cell) or cell in below or len(cell) > 80:
            like_data = True
        elif (below and all(map(_is_number, below))) or (folded(cell) in USUAL_LABEL_NAMES and len(cell) > 1):
            return True
    if len(row) > 2 and row == [str(position) for position in range(len(row))]:
        return True  # pandas numbers unnamed columns
    return not like_data and not sure


def _names(header: list[str], body: list[list[str]], width: int) -> list[str]:
    def is_blank(position: int) -> bool:
        return not any(row[position] for row in body if position < len(row))

    names = [" ".join(name.split()) if "\n" in name else name for name in header]
    names[0] = names[0].removeprefix("# ")  # as numpy.savetxt writes it
    row_names = [row[0] for row in body]
    numbered = row_names == [str(number + 1) for number in range(len(body))]
    if len(names) == width - 1 and numbered and not is_blank(width - 1):
        names.insert(0, "")  # R leaves the column of row names out of the header
    while len(names) > 1 and not names[-1] and is_blank(len(names) - 1):
        names.pop()
    return [name or positional_name(position) for position, name in enumerate(names)]
