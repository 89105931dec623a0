"""Find where a delimited file's table starts, and what its columns are called."""

import re
from dataclasses import dataclass

from lassoflow.core.errors import InputError, shown
from lassoflow.datasets.readers.columns import USUAL_LABEL_NAMES, folded, positional_name
from lassoflow.datasets.readers.layout import Layout
from lassoflow.datasets.readers.numbers import MISSING_WORDS
from lassoflow.datasets.readers.reader import Request

MOST_TITLE_LINES = 30
TELLING_NAMES = {name for name in USUAL_LABEL_NAMES if len(name) > 1}

_NUMBER_OR_DATE = re.compile(r"[+\-−(]?[$€£]?[.,]?\d[\d.,:/\-+eETZ '\u00a0\u202f]*[%)€]?")
_TOTAL = re.compile(r"((grand )?totals?|sum|summe|gesamt|totale|totaal|итого|合计|合計):?", re.I)
_LONGEST_NAME = 80
_LONGEST_UNIT = 12
_FEWEST_ROWS_FOR_A_PATTERN = 8

Row = list[str]


@dataclass(frozen=True)
class Top:
    """The top of a table, as positions among the rows examined. Other rows above data are notes."""

    names: list[str]
    header: int | None
    first_data: int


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
    # With only one of label and weight, it is the label that a file to be scored lacks.
    unlabelled = [name for name in known.columns if name != known.label]
    return {len(names): list(names) for names in (known.feature_columns, unlabelled, known.columns)}


def find_top(file: str, rows: list[Row], width: int, request: Request) -> Top:
    """`rows` are the first rows that hold anything, and `width` is their commonest width."""
    rows = [[cell.strip() for cell in row] for row in rows]
    known = request.known
    header = None if request.config.header is False else _header_row(rows, width, request)
    if header is None:
        first = 0
        while first < min(len(rows) - 1, MOST_TITLE_LINES) and _is_note(rows[first:], width):
            first += 1
    else:
        first = header + 1 + _starts_with_units(rows[header + 1 :], known)
        names = _names(rows[header], rows[header + 1 :], width)
        if known is None or known.header or set(names) <= set(known.columns):
            _warn_if_like_data(file, rows[header:], request)
            return Top(names, header, first)
    if known is None:
        return Top([positional_name(position) for position in range(width)], None, first)
    widths = known_widths(known)
    while width > max(widths) and not any(any(row[width - 1 :]) for row in rows):
        width -= 1
    if width not in widths:
        raise InputError(
            f"{file} has no header that names the expected columns, and its {width} columns are "
            f"not the {' or '.join(map(str, sorted(widths)))} expected; it starts "
            f"{shown(', '.join(rows[0]))}"
        )
    return Top(widths[width], header, first)


def _warn_if_like_data(file: str, rows: list[Row], request: Request) -> None:
    if request.known or request.config.header or _votes(rows).above_numbers:
        return
    for position, cell in enumerate(rows[0]):
        if cell.casefold() in map(str.casefold, _values(_others(rows, 0), position)):
            request.warn(
                f"{file}: the row with {shown(cell)} was taken as the header, though that is also "
                "a value below it; data.header changes that"
            )
            return


def is_total_row(row: Row, above: list[Row]) -> bool:
    """A spreadsheet's closing row: the word "Total", which no row above has, and then numbers."""
    filled = [(at, cell.strip()) for at, cell in enumerate(row) if cell.strip()]
    if len(filled) < 2 or not _TOTAL.fullmatch(filled[0][1]):
        return False
    position, word = filled[0]
    values = _values(above, position)
    is_text = any(len(value.split()) > 3 for value in values)
    return not is_text and word not in values and all(_is_number(cell) for _, cell in filled[1:])


def _header_row(rows: list[Row], width: int, request: Request) -> int | None:
    top = range(min(len(rows), MOST_TITLE_LINES + 1))
    spanning = [at for at in top if not _is_title(rows[at], width)] or list(top)
    expected, known = expected_names(request), request.known
    found = {at: _count_names(rows, at, expected) for at in spanning}
    named = max(spanning, key=lambda at: found[at])
    if found[named] and (not known or 2 * found[named] > width or not _votes(rows[named:]).data):
        return named
    first = spanning[0]
    if request.config.header or (known and rows[first] == list(known.columns)):
        return first
    # A title can be as wide as a narrow table.
    for at in spanning:
        if _count_names(rows, at, TELLING_NAMES) and (at == first or not _votes(rows[at:]).data):
            return at
    if len(rows[first]) > 2 and rows[first] == list(map(str, range(len(rows[first])))):
        return first  # pandas numbers unnamed columns
    votes = _votes(rows[first:])
    if votes.above_numbers and votes.above_numbers + votes.above_categories > votes.data:
        return first
    return None if votes.data or known else first


@dataclass
class _Votes:
    """How many cells of a row look like names, and how many like data."""

    above_numbers: int = 0
    above_categories: int = 0
    data: int = 0


def _votes(rows: list[Row]) -> _Votes:
    row, body = rows[0], _others(rows, 0)
    numbers = [cell for cell in row if _is_number(cell)]
    years = len(numbers) > 1 and all(re.fullmatch(r"(19|20)\d\d", cell) for cell in numbers)
    votes = _Votes()
    for position, cell in enumerate(row):
        below = _values(body, position)
        if cell.lower() in MISSING_WORDS or (years and cell in numbers and cell not in below):
            continue
        if _is_number(cell) or cell in below or len(cell) > _LONGEST_NAME:
            votes.data += 1
        elif below and all(map(_is_number, below)):
            votes.above_numbers += 1
        elif _are_categories(below):
            votes.above_categories += 1
    return votes


def _count_names(rows: list[Row], at: int, names: set[str]) -> int:
    """A cell that comes again in its column is a value, whatever it says."""
    matches = [(position, cell) for position, cell in enumerate(rows[at]) if folded(cell) in names]
    others = _others(rows, at) if matches else []
    return sum(cell not in _values(others, position) for position, cell in matches)


def _others(rows: list[Row], at: int) -> list[Row]:
    """The other rows, less the odd copy of this one: joined files repeat their header."""
    different = [row for row in rows if row != rows[at]]
    copies = len(rows) - len(different) - 1
    return different if 3 * copies <= len(different) else rows[:at] + rows[at + 1 :]


def _values(rows: list[Row], position: int) -> list[str]:
    cells = (row[position].strip() for row in rows if position < len(row))
    return [cell for cell in cells if cell.lower() not in MISSING_WORDS]


def _is_number(cell: str) -> bool:
    return bool(_NUMBER_OR_DATE.fullmatch(cell))


def _are_categories(values: list[str]) -> bool:
    return len(values) >= _FEWEST_ROWS_FOR_A_PATTERN and 4 * len(set(values)) <= len(values)


def _is_title(row: Row, width: int) -> bool:
    filled = sum(map(bool, row))
    is_comment = row[0].startswith("#") and len(row) != width
    return is_comment or (filled < width and filled <= max(1, width // 2))


def _is_note(rows: list[Row], width: int) -> bool:
    """Without a header to mark the table's start, only a plain misfit is taken for a title."""
    row = rows[0]
    if row[0].startswith("#") and len(row) != width:
        return True
    below = _values([other for other in rows[1:] if any(other[1:])], 0)
    if any(row[1:]) or _is_number(row[0]) or len(below) < _FEWEST_ROWS_FOR_A_PATTERN:
        return False
    return row[0] not in below and (all(map(_is_number, below)) or _are_categories(below))


def _starts_with_units(body: list[Row], known: Layout | None) -> bool:
    if len(body) <= _FEWEST_ROWS_FOR_A_PATTERN or max(map(len, body[0])) > _LONGEST_UNIT:
        return False
    if known is None and set(body[0]) <= {"", "-"}:  # in a file to be scored, that is a row
        return True
    votes = _votes(body)
    return votes.above_numbers > 0 and not votes.data


def _names(header: Row, body: list[Row], width: int) -> list[str]:
    def is_blank(position: int) -> bool:
        return not any(row[position] for row in body if position < len(row))

    names = [" ".join(name.split()) if "\n" in name else name for name in header]
    names[0] = names[0].removeprefix("# ")  # as numpy.savetxt writes it
    numbered = [row[0] for row in body] == [str(number + 1) for number in range(len(body))]
    if len(names) == width - 1 and numbered and not is_blank(width - 1):
        names.insert(0, "")  # R leaves the column of row names out of the header
    while len(names) > 1 and not names[-1] and is_blank(len(names) - 1):
        names.pop()
    return [name or positional_name(position) for position, name in enumerate(names)]
