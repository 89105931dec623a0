"""Finds a table's header among its first rows, and the titles, units and totals around it."""

import re
from dataclasses import dataclass

from lassoflow.core.errors import InputError, shown
from lassoflow.datasets.numbers import MISSING_WORDS
from lassoflow.datasets.readers.columns import folded, positional_name
from lassoflow.datasets.readers.label_column import USUAL_LABEL_NAMES
from lassoflow.datasets.readers.layout import Layout
from lassoflow.datasets.readers.order import is_category
from lassoflow.datasets.readers.reader import Request

MOST_TITLE_LINES = 30
TELLING_NAMES = {name for name in USUAL_LABEL_NAMES if len(name) > 1}

_NUMBER_OR_DATE = re.compile(r"[+\-−(]?[$€£]?[.,]?\d[\d.,:/\-+eETZ '\u00a0\u202f]*[%)€]?")
_TOTAL = re.compile(r"((grand )?totals?|sum|summe|gesamt|totale|totaal|итого|合计|合計):?", re.I)
# What SurveyMonkey writes below its questions, and how the third header of Qualtrics starts.
_SURVEY_SUBHEADINGS = {"Response", "Open-Ended Response"}
_QUALTRICS_IDS = '{"ImportId":'
_CELLS_AT_EACH_END = 250
_LONGEST_NAME = 80
_LONGEST_UNIT = 12
_FEWEST_ROWS_FOR_A_PATTERN = 8

Row = list[str]


@dataclass(frozen=True)
class TableStart:
    """The top of a table, as positions among the rows examined. Other rows above data are notes."""

    names: list[str]
    header: int | None
    first_data: int


def expected_names(request: Request) -> set[str]:
    """Folded names whose presence marks a row as the header."""
    if request.known:
        names = list(request.known.columns) if request.known.header else []
    else:
        given = request.config.label, request.config.exposure
        names = [name for name in given if isinstance(name, str)]
    return {folded(name) for name in names if not _is_number(name)} - {""}


def known_widths(known: Layout | None) -> dict[int, list[str]]:
    """The columns that a file without a header may have, by their number."""
    if known is None:
        return {}
    # With only one of label and weight, it is the label that a file to be scored lacks.
    unlabelled = [name for name in known.columns if name != known.label]
    return {len(names): list(names) for names in (known.feature_columns, unlabelled, known.columns)}


def find_table_start(file: str, rows: list[Row], width: int, request: Request) -> TableStart:
    """Find the header and the data among the first non-empty rows, whose usual width is `width`."""
    rows = [list(map(str.strip, row)) for row in rows]
    known = request.known
    header = None if request.config.header is False else _header_row(rows, width, request)
    if header is None:
        first = 0
        while first < min(len(rows) - 1, MOST_TITLE_LINES) and _is_note(rows[first:], width):
            first += 1
    else:
        first = header + 1 + _further_headers(rows[header], rows[header + 1 :], known)
        names = _names(rows[header], rows[header + 1 :], width)
        if first > header + 1:
            names = _with_subheadings(names, rows[header + 1], known)
        if known is None or known.header or set(names) <= set(known.columns):
            _check_unlike_data(file, rows[header:], request)
            return TableStart(names, header, first)
    if known is None:
        return TableStart([positional_name(position) for position in range(width)], None, first)
    widths = known_widths(known)
    while width > max(widths) and not any(any(row[width - 1 :]) for row in rows):
        width -= 1
    if width not in widths:
        raise InputError(
            f"{file} has no header that names the expected columns, and its {width} columns are "
            f"not the {' or '.join(map(str, sorted(widths)))} expected; it starts "
            f"{shown(', '.join(rows[0]))}"
        )
    return TableStart(widths[width], header, first)


def _check_unlike_data(file: str, rows: list[Row], request: Request) -> None:
    if request.known or request.config.header or _votes(rows).above_numbers:
        return
    if named_in(rows[0], expected_names(request) | TELLING_NAMES):
        return
    for position, cell in _end_cells(rows[0]):
        below = _values(_others(rows, 0), position)
        if _are_categories(below) and cell.casefold() in map(str.casefold, below):
            raise InputError(
                f"{file}: cannot tell whether the first row is a header, since {shown(cell)} is "
                "also a value below it; set data.header to true or false"
            )


def is_total_row(row: Row, above: list[Row]) -> bool:
    """Whether the row has a word such as "Total", which no row above has, and then numbers."""
    filled = [(at, cell.strip()) for at, cell in enumerate(row) if cell.strip()]
    if len(filled) < 2 or not _TOTAL.fullmatch(filled[0][1]):
        return False
    position, word = filled[0]
    values = _values(above, position)
    is_text = any(len(value.split()) > 3 for value in values)
    return not is_text and word not in values and all(_is_number(cell) for _, cell in filled[1:])


def _header_row(rows: list[Row], width: int, request: Request) -> int | None:
    top = range(min(len(rows), MOST_TITLE_LINES + 1))
    expected, known = expected_names(request), request.known
    spanning = [at for at in top if not _is_title(rows[at], width)] or list(top)
    if spanning[0] and _are_merged_headings(rows[spanning[0] - 1 :], expected, known):
        return spanning[0] - 1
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
    numbers = [cell for _, cell in _end_cells(row) if _is_number(cell)]
    years = len(numbers) > 1 and all(re.fullmatch(r"(19|20)\d\d", cell) for cell in numbers)
    votes = _Votes()
    for position, cell in _end_cells(row):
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


def _end_cells(row: Row) -> list[tuple[int, str]]:
    """The cells at each end of a row, which are enough to judge it by, with their positions."""
    ends = {*range(len(row))[:_CELLS_AT_EACH_END], *range(len(row))[-_CELLS_AT_EACH_END:]}
    return [(position, row[position]) for position in sorted(ends)]


def named_in(row: Row, names: set[str]) -> set[str]:
    # Most cells of a wide table are numbers, which no name is.
    cells = (cell for cell in set(row) if not cell.lstrip("-").replace(".", "", 1).isdigit())
    return {cell for cell in cells if folded(cell) in names} if names else set()


def _count_names(rows: list[Row], at: int, names: set[str]) -> int:
    """How many of `names` a row has. A cell that recurs in its column is a value, not a name."""
    if not (named := named_in(rows[at], names)):
        return 0
    others = _others(rows, at)
    doubtful = set().union(*map(named.intersection, others))
    matches = [(position, cell) for position, cell in enumerate(rows[at]) if cell in named]
    return sum(cell not in doubtful or cell not in _values(others, at) for at, cell in matches)


def _others(rows: list[Row], at: int) -> list[Row]:
    """The other rows. A few copies of this one are dropped: joined files repeat their header."""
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
    """Whether the first row of a table without a header is clearly a title or a comment."""
    row = rows[0]
    if row[0].startswith("#") and len(row) != width:
        return True
    below = _values([other for other in rows[1:] if any(other[1:])], 0)
    if any(row[1:]) or _is_number(row[0]) or len(below) < _FEWEST_ROWS_FOR_A_PATTERN:
        return False
    return row[0] not in below and (all(map(_is_number, below)) or _are_categories(below))


def _are_merged_headings(rows: list[Row], expected: set[str], known: Layout | None) -> bool:
    """Whether a row as empty as a title is the header, since the row below it cannot be."""
    headings, below = rows[:2]
    if sum(map(bool, headings)) < 2 or not _further_headers(headings, rows[1:], known):
        return False
    if found := named_in(headings, expected):
        return len(found) > len(named_in(below, expected))
    names = [cell for cell in below if cell]
    return len(set(names)) < len(names) or not _SURVEY_SUBHEADINGS.isdisjoint(names)


def _further_headers(header: Row, body: list[Row], known: Layout | None) -> int:
    """How many rows below the header hold units or more names, and no data."""
    if len(body) > 2 and body[1][0].startswith(_QUALTRICS_IDS):
        return 2
    if len(body) < 2:
        return 0
    row, rest = body[0], _others(body, 0)
    if known is None and set(row) <= {"", "-"}:  # in a file to be scored, that is a row
        return int(len(body) > _FEWEST_ROWS_FOR_A_PATTERN)
    words, gaps = [], 0
    for at, cell in _end_cells(row):
        below, name = _values(rest, at), header[at] if at < len(header) else ""
        gaps += (bool(cell) and not name) or (not cell and len(below) == len(rest))
        if cell.lower() in MISSING_WORDS:
            continue
        # A question with several answers has a column for each, which holds that answer or none.
        is_option = set(below) == {cell} and len(below) < len(rest)
        if _is_number(cell) or (cell in below and not is_option):
            return 0
        if not is_option:
            if known and name in known.profiles and is_category(cell, known.profiles[name]):
                return 0
            words.append((cell, below))
    if any(cell in _SURVEY_SUBHEADINGS for cell, _ in words):
        return 1
    if len(body) <= _FEWEST_ROWS_FOR_A_PATTERN or max(map(len, row)) > _LONGEST_NAME:
        return 0
    above_numbers = sum(bool(below) and all(map(_is_number, below)) for _, below in words)
    above_categories = sum(_are_categories(below) for _, below in words)
    # One word above numbers may be a row's stray cell, and new categories may just be rare.
    is_unit = max(map(len, row)) <= _LONGEST_UNIT and (known is None or len(words) == 1)
    if above_numbers:
        return int(above_numbers + above_categories > 1 or is_unit)
    is_repeated = len({cell for cell, _ in words}) < len(words)
    if known:
        return int(above_categories > 1 and gaps > 0 and (is_repeated or "" in header))
    return int(above_categories > 1 and (gaps > 0 or is_repeated or above_categories == len(row)))


def _with_subheadings(names: list[str], subheadings: Row, known: Layout | None) -> list[str]:
    """The names, with merged headings joined to their subheadings unless a model knows them."""
    heading, joined = "", list(names)
    for at, (name, subheading) in enumerate(zip(names, subheadings, strict=False)):
        if name != positional_name(at):
            heading = name
        elif heading and subheading and not (known and name in known.columns):
            both = " ".join([heading, *subheading.split()])
            joined[at] = name if both in joined else both
    return joined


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
