"""SQL that reads cells as categories, numbers and dates, alike in SQLite, DuckDB and PostgreSQL."""

import re
from collections.abc import Collection, Iterable
from datetime import date
from itertools import count

from lassoflow.core.errors import InputError
from lassoflow.models.standalone.letters import letters_for
from lassoflow.models.standalone.runtime import (
    LARGEST_NUMBER,
    MISSING_WORDS,
    NO_DATES,
    TRUTHS,
    WEEKDAYS,
    Description,
)

MOST_STEP_COLUMNS = 1600  # PostgreSQL's limit
MISSING_CODE = -1  # of a bin or a part of a date
# It keeps a planner from copying each expression into every place that uses it.
FENCE = "LIMIT 1 OFFSET 0"

_NESTED_CALLS = 12  # SQLite's parser has a small stack
_DIGITS = "'0123456789'"
_BLANKS = "' \t\n\r'"
_NAME = re.compile(r"\0(\d+)\0")  # no user's text holds a NUL
_MARCH_OF_YEAR_0 = -305  # as an ordinal of `datetime`


def text(value: str) -> str:
    return "'" + _without_nul(value).replace("'", "''") + "'"


def identifier(name: str) -> str:
    if not name:
        raise InputError("SQL cannot name a column whose name is empty")
    return '"' + _without_nul(name).replace('"', '""') + '"'


def column(name: str) -> str:
    return f"input.{identifier(name)}"


def number(value: float) -> str:
    """With an exponent, or DuckDB would take it for a DECIMAL."""
    return spelt if "e" in (spelt := repr(float(value))) else f"{spelt}e0"


def double(expression: str) -> str:
    return f"CAST({expression} AS DOUBLE PRECISION)"


def case(*branches: tuple[str, str], otherwise: str = "NULL") -> str:
    if not branches:
        return otherwise
    return f"CASE {' '.join(f'WHEN {c} THEN {v}' for c, v in branches)} ELSE {otherwise} END"


def _among(expression: str, words: Iterable[str]) -> str:
    return f"{expression} IN ({', '.join(map(text, words))})"


def _without_nul(value: str) -> str:
    if "\0" in value:
        raise InputError(f"SQL cannot hold the NUL character in {value!r}")
    return value


class Steps:
    """The named values of one row. Each is computed once, a step after those that it uses.

    Attributes
    ----------
    refusals : conditions that hold where a cell is one that `predict` would refuse.
    """

    def __init__(self) -> None:
        self.refusals: dict[str, None] = {}
        self._names: dict[str, str] = {}
        self._levels: list[int] = []

    def let(self, expression: str) -> str:
        """A name that stands for the expression."""
        if _NAME.fullmatch(expression):
            return expression
        if expression not in self._names:
            if len(self._levels) == MOST_STEP_COLUMNS:
                raise InputError("this model reads too many columns for one SQL query")
            self._names[expression] = f"\0{len(self._levels)}\0"
            used = (self._levels[int(at)] for at in _NAME.findall(expression))
            self._levels.append(1 + max(used, default=0))
        return self._names[expression]

    def subquery(self, result: str) -> str:
        steps, earlier = [], ""
        for level in range(1, max(self._levels) + 1):
            pairs = zip(self._names.items(), self._levels, strict=True)
            own = [f"{expression} AS {name}" for (expression, name), at in pairs if at == level]
            values = ",\n        ".join(["*"] * bool(earlier) + own)
            steps.append(f"step{level} AS (\n      SELECT {values}\n      {earlier}{FENCE})")
            earlier = f"FROM step{level} "
        query = "(\n    WITH " + ",\n    ".join(steps) + f"\n    SELECT {result} {earlier}\n  )"
        return _NAME.sub(r"v\1", query)

    def number(self, reading: Description) -> str:
        """NULL where it is missing."""
        word = self._word(reading["column"])
        branches = [(_among(word, MISSING_WORDS), "NULL")]
        is_other = f"(LTRIM({word}, '0123456789+-.e') <> '' OR LTRIM({word}, '+-.e') = '')"
        refused = f"{is_other} AND NOT {_among(word, MISSING_WORDS)}"
        if reading["boolean"]:
            branches += self._truths(word, "{}")
            refused += f" AND NOT {_among(word, TRUTHS)}"
        if reading["lenient"]:  # a word counts as missing, but the likes of 1,200 do not
            is_infinite = _among(f"LTRIM({word}, '+-')", ["inf", "infinity"])
            refused += f" AND (UPPER({word}) = {word} OR {is_infinite})"
        # As text, a number would lose digits; but PostgreSQL cannot cast a boolean.
        own = double(word if reading["boolean"] else column(reading["column"]))
        value = self.let(case(*branches, (is_other, "NULL"), otherwise=own))
        self.refusals[f"({refused}) OR ABS({value}) > {number(LARGEST_NUMBER)}"] = None
        return value

    def category(self, field: Description, known: Collection[str]) -> str:
        """The cell's text, respelt only in those ways that can lead to a `known` one."""
        ignored, letters = field["ignored"], letters_for(known)
        pairs = {"\u00a0": " "} | ({"\u2019": "'"} if "'" in "".join(known) else {})
        pairs |= letters.composed | (letters.lowered if "case" in ignored else {})
        value = f"COALESCE(CAST({column(field['column'])} AS TEXT), '')"
        for done, (old, new) in zip(count(1), pairs.items()):
            value = f"REPLACE({value}, {text(old)}, {text(new)})"
            value = value if done % _NESTED_CALLS else self.let(value)
        value = f"TRIM({value}, {_BLANKS})"
        value = self.let(f"LOWER({value})" if "case" in ignored else value)
        has_numbers = any(re.fullmatch(r"-?[\d.]+", own) for own in known)
        if has_numbers or "-" in known:
            body = self.let(f"RTRIM({value}, '0')")
            rest = "LTRIM(" + _after(body, "'-'") + f", {_DIGITS})"
            is_whole = f"{rest} = '.' AND {body} NOT IN ('.', {value})"
            value = self.let(case((is_whole, f"RTRIM({body}, '.')"), otherwise=value))
        word, branches = f"LOWER({value})", []
        if "missing" in ignored and "" in known:
            branches.append((_among(word, MISSING_WORDS), "''"))
        if "boolean" in ignored:
            branches += self._truths(word, "'{}'")
        if {"true", "false"} & {*known}:
            branches.append((_among(word, ["true", "false"]), word))
        if "number" in ignored and has_numbers:
            branches += self._plain_number(value)
        return self.let(case(*branches, otherwise=value))

    def _plain_number(self, value: str) -> list[tuple[str, str]]:
        """The branches that give 7 for 007, +7 and 7e0."""
        signs = "'+', '-'"
        unsigned = self.let(_after(value, signs))
        fraction = self.let(f"LTRIM({unsigned}, {_DIGITS})")
        rest = self.let("LTRIM(" + _after(fraction, "'.'") + f", {_DIGITS})")
        has_digit = f"{unsigned} NOT IN ({rest}, '.' || {rest})"
        power = self.let(_after(f"SUBSTR({rest}, 2)", signs))
        has_power = f"SUBSTR({rest}, 1, 1) IN ('e', 'E') AND {power} <> ''"
        has_power += f" AND LTRIM({power}, {_DIGITS}) = '' AND LENGTH(LTRIM({power}, '0')) < 3"
        own = self.let(case((f"{has_digit} AND {has_power}", double(value))))
        digits = f"LTRIM({unsigned}, '0')"
        digits = case(
            (f"{digits} = ''", "'0'"),
            (f"{fraction} = ''", digits),
            otherwise=f"RTRIM({digits}, '0')",
        )
        is_negative = f"SUBSTR({value}, 1, 1) = '-' AND LTRIM({unsigned}, '0.') <> ''"
        sign = case((is_negative, "'-'"), otherwise="''")
        is_whole = f"ABS({own}) < {2**53} AND {own} = FLOOR({own})"
        return [
            (f"{has_digit} AND {rest} = ''", f"{sign} || {digits}"),
            (is_whole, f"CAST(CAST({own} AS BIGINT) AS TEXT)"),
        ]

    def date_part(self, field: Description) -> str:
        """As `date_code` numbers it. Days count from 1 March, so that a leap day ends its year."""
        minutes = self._minutes(field)
        days = self.let(f"FLOOR({minutes} / 1440e0)")
        if (part := field["part"]) in ("hour", "weekday", "date"):
            hour, weekday = f"FLOOR({minutes} / 60e0) - 24 * {days}", _rest(f"({days} + 2)", 7)
            value = {"hour": hour, "weekday": weekday, "date": days}[part]
        else:
            guess = self.let(f"FLOOR({days} * 400e0 / 146097e0) + 1")
            year = self.let(case((f"{_days(guess)} > {days}", f"{guess} - 1"), otherwise=guess))
            passed = self.let(f"{days} - {_days(year)}")
            month = self.let(f"FLOOR((5 * {passed} + 2) / 153e0)")
            value = {
                "year": f"{year} + FLOOR({month} / 10e0)",
                "month": _rest(f"({month} + 2)", 12) + " + 1",
                "day": f"{passed} - FLOOR((153 * {month} + 2) / 5e0) + 1",
            }[part]
        return self.let(f"COALESCE({value}, {MISSING_CODE})")

    def _minutes(self, field: Description) -> str:
        """Since the first of those days, on the field's clock."""
        word = self._word(field["column"])

        def digits(start: int, size: int = 2, of: str = word) -> str:
            piece = f"SUBSTR({of}, {start}, {size})"
            is_number = f"LENGTH({piece}) = {size} AND LTRIM({piece}, {_DIGITS}) = ''"
            return self.let(case((is_number, double(piece))))

        year, month, day = digits(1, 4), digits(6), digits(9)
        clock = case((f"LENGTH({word}) = 10", "0"), otherwise=f"{digits(12)} * 60 + {digits(15)}")
        zone = self.let(f"REPLACE(LTRIM(SUBSTR({word}, 17), '0123456789:. '), ':', '')")
        span = f"({digits(2, of=zone)} * 60 + COALESCE({digits(4, of=zone)}, 0))"
        offset = case(
            (_among(zone, ["", "z", "utc", "gmt"]), "0"),
            (f"{zone} LIKE '+%'", span),
            (f"{zone} LIKE '-%'", f"-{span}"),
        )
        shift = "0" if field["zone"] is None else f"{number(field['zone'] / 60)} - {offset}"
        clock += " + " + case((f"{zone} = ''", "0"), (f"{offset} IS NOT NULL", shift))
        start = self.let(f"{year} + FLOOR(({month} - 3) / 12e0)")
        days = f"{_days(start)} + FLOOR((153 * ({_rest(f'({month} + 9)', 12)}) + 2) / 5e0) + {day}"
        is_date = f"{word} LIKE '____-__-__%' AND {year} > 999"
        is_date += f" AND {month} BETWEEN 1 AND 12 AND {day} BETWEEN 1 AND 31"
        minutes = self.let(case((is_date, f"({days} - 1) * 1440 + {clock}")))
        self.refusals[f"({minutes} IS NULL AND NOT {_among(word, NO_DATES)})"] = None
        return minutes

    def _word(self, name: str) -> str:
        return self.let(f"LOWER(TRIM(COALESCE(CAST({column(name)} AS TEXT), ''), {_BLANKS}))")

    @staticmethod
    def _truths(word: str, form: str) -> list[tuple[str, str]]:
        spellings = {digit: [own for own in TRUTHS if TRUTHS[own] == digit] for digit in "10"}
        return [(_among(word, own), form.format(digit)) for digit, own in spellings.items()]


def date_code(part: str, value: str) -> int:
    """The number that `Steps.date_part` gives for a part that a feature names."""
    if not value:
        return MISSING_CODE
    if part == "date":
        return date.fromisoformat(value).toordinal() - _MARCH_OF_YEAR_0
    return WEEKDAYS.index(value) if part == "weekday" else int(value)


def _after(value: str, firsts: str) -> str:
    """The text without its first character, if that is one of these."""
    return case((f"SUBSTR({value}, 1, 1) IN ({firsts})", f"SUBSTR({value}, 2)"), otherwise=value)


def _rest(value: str, divisor: int) -> str:
    return f"{value} - {divisor} * FLOOR({value} / {divisor}e0)"


def _days(year: str) -> str:
    leaps = f"FLOOR({year} / 4e0) - FLOOR({year} / 100e0) + FLOOR({year} / 400e0)"
    return f"(365 * {year} + {leaps})"
