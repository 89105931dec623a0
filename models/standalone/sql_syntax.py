"""The pieces of a query for SQLite, DuckDB and PostgreSQL: literals, names and a row's steps."""

import re
from collections.abc import Iterable
from typing import Literal

from lassoflow.core.errors import InputError

Dialect = Literal["sqlite", "duckdb", "postgres"]

MOST_STEP_COLUMNS = 1600  # PostgreSQL's limit
# It keeps a planner from copying each expression into every place that uses it.
FENCE = "LIMIT 1 OFFSET 0"

_SPLITTER = "536870913e0"  # 2 ** 29 + 1, as a double has 29 bits more than a single
_LONGEST_NAME = 50  # in bytes; PostgreSQL cuts a name at 63
_OWN_NAME = re.compile(r"v\d+|input|sums|added|total|")

# Until they are written out, names and choices are marked by NUL, which no user's text has.
_NAME = re.compile(r"\0(\d+)\0")
_EITHER = re.compile(r"\0<(.*?)\0\|(.*?)\0>")
# Comments nest in DuckDB and PostgreSQL and not in SQLite, so each skips the others' part.
_BOTH = "/* /* */ \\1 -- */ \\2\n          "


def either(*, sqlite: str, others: str) -> str:
    """One expression for SQLite, and another for DuckDB and PostgreSQL.

    Each may end up inside a comment, so neither may hold a user's text or a line break.
    """
    return f"\0<{sqlite}\0|{others}\0>"


def in_dialect(query: str, dialect: Dialect | None) -> str:
    """The finished query. Without a dialect, it runs on all three engines."""
    choice = _BOTH if dialect is None else r"\1" if dialect == "sqlite" else r"\2"
    return _EITHER.sub(choice, query)


def text(value: str) -> str:
    literal = "'" + _without_nul(value).replace("'", "''") + "'"
    # Programs that read the query from a file would turn a carriage return into a line feed.
    return literal.replace("\r", f"' || {either(sqlite='CHAR', others='CHR')}(13) || '")


def identifier(name: str) -> str:
    if not name:
        raise InputError("SQL cannot name a column whose name is empty")
    return '"' + _without_nul(name).replace('"', '""') + '"'


def number(value: float) -> str:
    """A literal with an exponent, without which DuckDB would take it for a DECIMAL."""
    return spelt if "e" in (spelt := repr(float(value))) else f"{spelt}e0"


def double(expression: str) -> str:
    return f"CAST({expression} AS DOUBLE PRECISION)"


def rounded_to_single(name: str) -> str:
    """A double, rounded to single precision by Veltkamp's method, since SQLite has no such type."""
    return f"({name} * {_SPLITTER} - ({name} * {_SPLITTER} - {name}))"


def single_sum(start: str, terms: list[str]) -> str:
    """The sum as XGBoost makes it: in order, and rounded to single precision after each term.

    Over hundreds of trees, those roundings come to more than 1e-6. SQLite can round only a value
    that has a name, so there a recursive query adds one term at a time.
    """
    total, count = rounded_to_single("total"), len(terms)
    before = "WITH RECURSIVE sums (added, total) AS (SELECT 0,"
    after = f"END FROM sums WHERE added < {count}) SELECT {total} FROM sums WHERE added = {count}"
    parts = [f"{either(sqlite=before, others='CAST(')} {start}"]
    for at, term in enumerate(terms):
        step = "" if at else f"UNION ALL SELECT added + 1, {total} + CASE added "
        joint = either(sqlite=f"{step}WHEN {at} THEN", others="AS REAL) + CAST(")
        parts.append(f"{joint}\n          {term}")
    return double(f"({' '.join(parts)} {either(sqlite=after, others='AS REAL)')})")


def case(*branches: tuple[str, str], otherwise: str = "NULL") -> str:
    if not branches:
        return otherwise
    return f"CASE {' '.join(f'WHEN {c} THEN {v}' for c, v in branches)} ELSE {otherwise} END"


def among(expression: str, words: Iterable[str]) -> str:
    return f"{expression} IN ({', '.join(map(text, words))})"


def _without_nul(value: str) -> str:
    if "\0" in value:
        raise InputError(f"SQL cannot hold the NUL character in {value!r}")
    return value


class Steps:
    """The named values of one row. Each is computed once, a step after those that it uses.

    Attributes
    ----------
    refusals : the conditions under which a row gets NULL in place of a score.
    """

    def __init__(self) -> None:
        self.refusals: dict[str, None] = {}
        self._places: dict[str, int] = {}
        self._levels: list[int] = []
        self._titles: dict[int, str] = {}

    def let(self, expression: str) -> str:
        """A name that stands for the expression."""
        if _NAME.fullmatch(expression):
            return expression
        if expression not in self._places:
            self._places[expression] = len(self._levels)
            used = (self._levels[at] for at in _used(expression))
            self._levels.append(1 + max(used, default=0))
        return _name(self._places[expression])

    def named(self, title: str, expression: str) -> str:
        """As `let`, and the query calls it by the words of the title, unless it has a title."""
        (place,) = _used(name := self.let(expression))
        words = "_".join(re.findall(r"\w+", title.lower()))
        words = words.encode()[:_LONGEST_NAME].decode(errors="ignore")
        while _OWN_NAME.fullmatch(words) or words in self._titles.values():
            words += "_"
        self._titles.setdefault(place, words)
        return name

    def _spelt(self, name: re.Match[str]) -> str:
        title = self._titles.get(int(name[1]))
        return identifier(title) if title else f"v{name[1]}"

    def refuse(self, condition: str) -> None:
        self.refusals[self.let(condition)] = None

    def subquery(self, result: str) -> str:
        """Each step passes on only the values that a later one needs."""
        expressions, needed = [*self._places], _used(result)
        last = max((self._levels[at] for at in needed), default=0)
        steps: list[str] = []
        for level in range(last, 0, -1):
            if len(needed) > MOST_STEP_COLUMNS:
                raise InputError("this model reads too many columns for one SQL query")
            current = {at for at in needed if self._levels[at] == level}
            passed = [", ".join(map(_name, sorted(needed - current)))] if needed - current else []
            values = ",\n        ".join(
                passed + [f"{expressions[at]} AS {_name(at)}" for at in sorted(current)]
            )
            source = f"FROM step{level - 1} " if level > 1 else ""
            steps.insert(0, f"step{level} AS (\n      SELECT {values}\n      {source}{FENCE})")
            needed = (needed - current).union(*(_used(expressions[at]) for at in current))
        query = (
            "(\n    WITH " + ",\n    ".join(steps) + f"\n    SELECT {result} FROM step{last}\n  )"
        )
        return _NAME.sub(self._spelt, query)


def _name(place: int) -> str:
    return f"\0{place}\0"


def _used(expression: str) -> set[int]:
    return {*map(int, _NAME.findall(expression))}
