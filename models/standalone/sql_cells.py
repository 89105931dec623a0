"""SQL that reads a cell as text or as a number, whatever type the engine gave its column.

A cell is read through its text, which is checked before any cast. A cell that cannot be read
therefore gives its row NULL, and never stops the query.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from lassoflow.models.standalone.runtime import (
    LARGEST_NUMBER,
    MISSING_WORDS,
    PLAIN_MARKS,
    TRUTHS,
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
    text,
)

MISSING_CODE = -1  # of a bin or a part of a date
SINGLE_TYPES = ("float", "real")  # in DuckDB and in PostgreSQL
ZONED_TYPE = "timestamp with time zone"

# PostgreSQL stops at a number that is too large or too small for a double, so the pattern
# matches none of those. Its second form is how the engines print the smallest doubles.
_LONGEST_NUMBER = 200
_NUMBER = (
    "^[+-]?(([0-9]+[.]?[0-9]*|[.][0-9]+)(e[+-]?0*[0-9][0-9]?)?"
    "|[1-9]([.][0-9]+)?e-([12][0-9][0-9]|3[01][0-9]|32[0-3])|5e-324)$"
)


# Any cell


def cell(steps: Steps, column: str) -> str:
    return steps.let(f"input.{identifier(column)}")


def cell_type(steps: Steps, column: str) -> str:
    """The engine's name for it, in lower case and without a size. SQLite's REAL is `double`."""
    raw = cell(steps, column)
    # COALESCE gives the type that lies beneath a PostgreSQL domain.
    name = f"RTRIM(CAST(pg_typeof(COALESCE({raw}, NULL)) AS TEXT), '(0123456789,)')"
    return steps.let(either(sqlite=f"REPLACE(TYPEOF({raw}), 'real', 'double')", others=name))


def cell_text(steps: Steps, column: str) -> str:
    return f"COALESCE(CAST({cell(steps, column)} AS TEXT), '')"


def cell_word(steps: Steps, column: str) -> str:
    """The cell's text in lower case, without outer spaces."""
    return steps.let(f"LOWER({trimmed(cell_text(steps, column))})")


def trimmed(value: str) -> str:
    """The text without the spaces and control characters at its ends."""
    blanks = ", ".join(map(str, range(1, 33)))
    start = either(sqlite="TRIM(", others="REGEXP_REPLACE(")
    end = either(sqlite=f"CHAR({blanks}))", others=r"'^[\x01- ]+|[\x01- ]+$', '', 'g')")
    return f"{start}{value}, {end}"


def truths(word: str, form: str) -> list[tuple[str, str]]:
    """The branches that give 1 or 0, written in this form, for the likes of yes and no."""
    spellings = {digit: [truth for truth in TRUTHS if TRUTHS[truth] == digit] for digit in "10"}
    return [(among(word, words), form.format(digit)) for digit, words in spellings.items()]


# Numbers


def read_number(steps: Steps, reading: Description, edges: Iterable[float]) -> str:
    """The cell's number, or NULL where it stays missing. It is compared with the `edges`."""
    column = reading["column"]
    word, parsed = cell_word(steps, column), cell_number(steps, column, reading["unit"])
    branches = truths(word, "{}") if reading["boolean"] else []
    value = steps.let(case(*branches, (f"ABS({parsed}) <= {number(LARGEST_NUMBER)}", parsed)))

    is_missing = among_words(word, [*MISSING_WORDS, *reading["words"]])
    if reading["lenient"]:  # any word counts as missing, but the likes of 1,200 and 1e999 do not
        is_infinite = among(f"LTRIM({word}, '+-')", ["inf", "infinity"])
        is_word = f"UPPER({word}) <> {word} AND LTRIM({word}, '0123456789+-.e') <> ''"
        is_plain = f"LTRIM({word}, {text(PLAIN_MARKS)}) = '' AND {word} NOT LIKE '%-'"
        is_plain += f" AND {parsed} IS NULL AND LENGTH({word}) < {_LONGEST_NUMBER}"
        is_missing += f" OR ({is_word} AND NOT {is_infinite}) OR ({is_plain})"
    steps.refuse(f"{value} IS NULL AND NOT ({is_missing})")

    if doubtful := ", ".join(map(number, _doubtful_singles(edges))):
        is_single = among(cell_type(steps, column), SINGLE_TYPES)
        steps.refuse(f"{is_single} AND {value} IN ({doubtful})")

    pairs = zip(map(number, reading["special"]), map(number, reading["tolerances"]), strict=True)
    codes = [(f"ABS({value} - {code}) <= {tolerance}", code) for code, tolerance in pairs]
    ends = [] if reading["low"] is None else beyond(value, reading["low"], reading["high"])
    gaps = [] if reading["typical"] is None else [(f"{value} IS NULL", number(reading["typical"]))]
    return steps.let(case(*gaps, *codes, *ends, otherwise=value))


def read_exposure(steps: Steps, exposure: Description) -> str:
    """The row's exposure, which is 1 where it is missing."""
    word, parsed = cell_word(steps, exposure["column"]), cell_number(steps, exposure["column"])
    is_usable = f"{parsed} BETWEEN {number(exposure['low'])} AND {number(exposure['high'])}"
    value = steps.named("exposure", case((is_usable, parsed), (among(word, MISSING_WORDS), "1")))
    steps.refuse(f"{value} IS NULL")
    return value


def beyond(value: str, low: float, high: float) -> list[tuple[str, str]]:
    """The branches that give the nearer end for a value outside a range."""
    return [(f"{value} < {number(low)}", number(low)), (f"{value} > {number(high)}", number(high))]


def among_words(word: str, words: Sequence[str]) -> str:
    """The engines differ in whether LOWER changes letters beyond ASCII."""
    return among(word, dict.fromkeys([*words, *map(str.lower, words)]))


def cell_number(steps: Steps, column: str, unit: str = "") -> str:
    """NULL unless the cell is a plain number, such as `-1.5e3`, with or without the `unit`."""
    raw, word = cell(steps, column), cell_word(steps, column)
    if unit:
        size, rest = len(unit), f"LENGTH({word}) - {len(unit)}"
        bare = case(
            (f"SUBSTR({word}, 1, {size}) = {text(unit)}", f"SUBSTR({word}, {size + 1})"),
            (
                f"{rest} > 0 AND SUBSTR({word}, {rest} + 1) = {text(unit)}",
                f"SUBSTR({word}, 1, {rest})",
            ),
            otherwise=word,
        )
        word = steps.let(trimmed(steps.let(bare)))
    # SQLite prints too few digits of a number. It turns text into a number for a comparison
    # only if all of the text is one.
    sqlite = case(
        (f"TYPEOF({raw}) = 'real'", raw), (f"CAST({word} AS NUMERIC) = {word}", double(word))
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
