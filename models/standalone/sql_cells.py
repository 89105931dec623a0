"""SQL that reads a cell as a number or a date, whatever type the engine gave its column.

A cell is read through its text, which is checked before any cast. A cell that cannot be read
therefore gives its row NULL, and never stops the query.
"""

from collections.abc import Iterable
from datetime import date

import numpy as np

from lassoflow.models.standalone.runtime import (
    LARGEST_NUMBER,
    MISSING_WORDS,
    NO_DATES,
    TRUTHS,
    WEEKDAYS,
    Description,
)
from lassoflow.models.standalone.sql_syntax import (
    Steps,
    among,
    case,
    double,
    either,
    identifier,
    number,
)

MISSING_CODE = -1  # of a bin or a part of a date
SINGLE_TYPES = ("float", "real")  # in DuckDB and in PostgreSQL
ZONED_TYPE = "timestamp with time zone"

_MARCH_OF_YEAR_0 = -305  # as an ordinal of `datetime`
# PostgreSQL stops at a number that is too large or too small for a double, so the pattern
# matches none of those. Its second form is how the engines print the smallest doubles.
_LONGEST_NUMBER = 200
_NUMBER = (
    "^[+-]?(([0-9]+[.]?[0-9]*|[.][0-9]+)(e[+-]?0*[0-9][0-9]?)?"
    "|[1-9]([.][0-9]+)?e-([12][0-9][0-9]|3[01][0-9]|32[0-3])|5e-324)$"
)
# The forms of an ISO date and of its zone, with each digit as 0.
_DATE_SHAPES = ("0000-00-00", "0000-00-00 00:00", "0000-00-00t00:00")
_ZONES = ("", "z", "utc", "gmt")
_OFFSET_SHAPES = ("+00", "+0000", "+00:00", "-00", "-0000", "-00:00")


# Any cell


def cell(steps: Steps, column: str) -> str:
    return steps.let(f"input.{identifier(column)}")


def cell_type(steps: Steps, column: str) -> str:
    """The engine's name for it, in lower case and without a size. SQLite's REAL is `double`."""
    own = cell(steps, column)
    # COALESCE gives the type that lies beneath a PostgreSQL domain.
    name = f"RTRIM(CAST(pg_typeof(COALESCE({own}, NULL)) AS TEXT), '(0123456789,)')"
    return steps.let(either(sqlite=f"REPLACE(TYPEOF({own}), 'real', 'double')", others=name))


def cell_text(steps: Steps, column: str) -> str:
    return f"COALESCE(CAST({cell(steps, column)} AS TEXT), '')"


def cell_word(steps: Steps, column: str) -> str:
    """Its text in lower case, without outer spaces."""
    return steps.let(f"LOWER({trimmed(cell_text(steps, column))})")


def trimmed(value: str) -> str:
    """Without the spaces and control characters at its ends."""
    blanks = ", ".join(map(str, range(1, 33)))
    start = either(sqlite="TRIM(", others="REGEXP_REPLACE(")
    end = either(sqlite=f"CHAR({blanks}))", others=r"'^[\x01- ]+|[\x01- ]+$', '', 'g')")
    return f"{start}{value}, {end}"


def truths(word: str, form: str) -> list[tuple[str, str]]:
    """The branches that give 1 or 0, written in this form, for the likes of yes and no."""
    spellings = {digit: [own for own in TRUTHS if TRUTHS[own] == digit] for digit in "10"}
    return [(among(word, own), form.format(digit)) for digit, own in spellings.items()]


# Numbers


def read_number(steps: Steps, reading: Description, edges: Iterable[float]) -> str:
    """The cell's number, or NULL where it is missing. It will be compared with the `edges`."""
    column = reading["column"]
    word, parsed = cell_word(steps, column), cell_number(steps, column)
    branches = truths(word, "{}") if reading["boolean"] else []
    value = steps.let(case(*branches, (f"ABS({parsed}) <= {number(LARGEST_NUMBER)}", parsed)))

    is_missing = among(word, MISSING_WORDS)
    if reading["lenient"]:  # a word counts as missing, but the likes of 1,200 and 1e999 do not
        is_infinite = among(f"LTRIM({word}, '+-')", ["inf", "infinity"])
        is_word = f"UPPER({word}) <> {word} AND LTRIM({word}, '0123456789+-.e') <> ''"
        is_missing += f" OR ({is_word} AND NOT {is_infinite})"
    steps.refuse(f"{value} IS NULL AND NOT ({is_missing})")

    if doubtful := ", ".join(map(number, _doubtful_singles(edges))):
        is_single = among(cell_type(steps, column), SINGLE_TYPES)
        steps.refuse(f"{is_single} AND {value} IN ({doubtful})")
    return value


def cell_number(steps: Steps, column: str) -> str:
    """NULL unless the cell is a plain number, such as `-1.5e3`."""
    own, word = cell(steps, column), cell_word(steps, column)
    # SQLite prints too few digits of a number. It turns text into a number for a comparison
    # only if all of the text is one.
    sqlite = case(
        (f"TYPEOF({own}) = 'real'", own), (f"CAST({word} AS NUMERIC) = {word}", double(word))
    )
    # A FLOAT of DuckDB's reaches `predict` as its bits, and a REAL of PostgreSQL's as its digits.
    is_float = f"{cell_type(steps, column)} = 'float'"
    cast = case((is_float, double(f"CAST({word} AS REAL)")), otherwise=double(word))
    others = case((f"LENGTH({word}) < {_LONGEST_NUMBER} AND {word} ~ '{_NUMBER}'", cast))
    return steps.let(either(sqlite=sqlite, others=others))


def _doubtful_singles(edges: Iterable[float]) -> list[float]:
    """The single-precision numbers whose bits lie on one side of an edge, and digits on the other.

    A REAL 0.7 is 0.69999999. Whether it reaches an edge at 0.7 depends on where it came from.
    """
    doubtful = []
    for edge in edges:
        bits, digits = float(single := np.float32(edge)), float(str(single))
        doubtful += [bits, digits] if (bits >= edge) != (digits >= edge) else []
    return doubtful


# Dates


def date_part(steps: Steps, field: Description) -> str:
    """As `date_code` numbers it. Days count from 1 March, so that a leap day ends its year."""
    minutes = read_date(steps, field)
    days = steps.let(f"FLOOR({minutes} / 1440e0)")
    if (part := field["part"]) in ("hour", "weekday", "date"):
        hour, weekday = f"FLOOR({minutes} / 60e0) - 24 * {days}", _rest(f"({days} + 2)", 7)
        value = {"hour": hour, "weekday": weekday, "date": days}[part]
    else:
        guess = steps.let(f"FLOOR({days} * 400e0 / 146097e0) + 1")
        year = steps.let(case((f"{_days(guess)} > {days}", f"{guess} - 1"), otherwise=guess))
        passed = steps.let(f"{days} - {_days(year)}")
        month = steps.let(f"FLOOR((5 * {passed} + 2) / 153e0)")
        value = {
            "year": f"{year} + FLOOR({month} / 10e0)",
            "month": _rest(f"({month} + 2)", 12) + " + 1",
            "day": f"{passed} - FLOOR((153 * {month} + 2) / 5e0) + 1",
        }[part]
    return steps.let(f"COALESCE({value}, {MISSING_CODE})")


def date_code(part: str, value: str) -> int:
    """The number that `date_part` gives for a part that a feature names."""
    if not value:
        return MISSING_CODE
    if part == "date":
        return date.fromisoformat(value).toordinal() - _MARCH_OF_YEAR_0
    return WEEKDAYS.index(value) if part == "weekday" else int(value)


def read_date(steps: Steps, field: Description) -> str:
    """The minutes since 1 March of the year 0 on the field's clock, or NULL where it is missing."""
    word = cell_word(steps, field["column"])
    minutes = _iso_minutes(steps, word, field["zone"])
    is_unread = f"{minutes} IS NULL"
    if field["zone"] is None:  # the model reads the clock as written, which this type has lost
        is_unread = f"({is_unread} OR {cell_type(steps, field['column'])} = '{ZONED_TYPE}')"
    steps.refuse(f"{is_unread} AND NOT {among(word, NO_DATES)}")
    return minutes


def _iso_minutes(steps: Steps, word: str, zone: int | None) -> str:
    """NULL unless the word is an ISO date or time that exists."""
    clock, named_zone = _iso_pieces(steps, word)

    def digits(of: str, start: int, size: int = 2) -> str:
        return steps.let(double(f"'0' || SUBSTR({of}, {start}, {size})"))

    year = digits(clock, 1, 4)
    month, day, hour, minute, second = (digits(clock, start) for start in (6, 9, 12, 15, 18))
    start = steps.let(f"{year} + FLOOR(({month} - 3) / 12e0)")
    days = f"{_days(start)} + FLOOR((153 * ({_rest(f'({month} + 9)', 12)}) + 2) / 5e0) + {day} - 1"
    minutes = f"({days}) * 1440 + {hour} * 60 + {minute} + FLOOR({second} / 60e0)"
    if zone is not None:
        offset = steps.let(case((f"SUBSTR({named_zone}, 1, 1) IN ('+', '-')", named_zone)))
        span = f"({digits(offset, 2)} * 60 + {digits(offset, 4)})"
        ahead = case((f"SUBSTR({offset}, 1, 1) = '-'", f"-{span}"), otherwise=span)
        shift = f"{number(zone / 60)} - COALESCE({ahead}, 0)"
        minutes += " + " + case((f"{named_zone} = ''", "0"), otherwise=shift)

    last_day = case(
        (f"{month} = 2", f"{_days(year)} - {_days(start)} - 337"),
        (f"{month} IN (4, 6, 9, 11)", "30"),
        otherwise="31",
    )
    exists = f"{year} > 999 AND {month} BETWEEN 1 AND 12 AND {day} BETWEEN 1 AND {last_day}"
    return steps.let(case((f"{exists} AND {hour} <= 24 AND {minute} < 60", minutes)))


def _iso_pieces(steps: Steps, word: str) -> tuple[str, str]:
    """The word before its zone, and the zone without a colon. Both are NULL for another form."""
    shape = word
    for digit in "123456789":
        shape = f"REPLACE({shape}, '{digit}', '0')"
    shape = steps.let(shape)
    after_seconds = case(
        (f"SUBSTR({shape}, 17, 5) = ':00.0'", f"LTRIM(SUBSTR({shape}, 21), '0')"),
        (f"SUBSTR({shape}, 17, 3) = ':00'", f"SUBSTR({shape}, 20)"),
        otherwise=f"SUBSTR({shape}, 17)",
    )
    ending = steps.let(after_seconds)
    endings = [space + own for own in (*_ZONES, *_OFFSET_SHAPES) for space in ("", " ")]
    is_iso = f"{among(f'SUBSTR({shape}, 1, 16)', _DATE_SHAPES)} AND {among(ending, endings)}"
    length = steps.let(case((is_iso, f"LENGTH({word}) - LENGTH({ending})")))
    zone = f"REPLACE(LTRIM(SUBSTR({word}, {length} + 1)), ':', '')"
    return steps.let(f"SUBSTR({word}, 1, {length})"), steps.let(zone)


def _rest(value: str, divisor: int) -> str:
    return f"{value} - {divisor} * FLOOR({value} / {divisor}e0)"


def _days(year: str) -> str:
    leaps = f"FLOOR({year} / 4e0) - FLOOR({year} / 100e0) + FLOOR({year} / 400e0)"
    return f"(365 * {year} + {leaps})"
