"""The pieces of a query for SQLite, DuckDB and PostgreSQL: literals, names and a row's steps."""

import re
from collections.abc import Iterable
from typing import Literal

from lassoflow.core.errors import InputError

Dialect = Literal["sqlite", "duckdb", "postgres"]

MOST_STEP_COLUMNS = 1600  # PostgreSQL's limit
# It keeps a planner from copying each expression into every place that uses it.
FENCE = "LIMIT 1 OFFSET 0"

# Until `in_dialect` writes them out, names and choices are marked by NUL, which no user's text has.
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
    return _EITHER.sub(choice, _NAME.sub(r"v\1", query))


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

    def let(self, expression: str) -> str:
        """A name that stands for the expression."""
        if _NAME.fullmatch(expression):
            return expression
        if expression not in self._places:
            self._places[expression] = len(self._levels)
            used = (self._levels[at] for at in _used(expression))
            self._levels.append(1 + max(used, default=0))
        return _name(self._places[expression])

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
        return (
            "(\n    WITH " + ",\n    ".join(steps) + f"\n    SELECT {result} FROM step{last}\n  )"
        )


def _name(place: int) -> str:
    return f"\0{place}\0"


def _used(expression: str) -> set[int]:
    return {*map(int, _NAME.findall(expression))}
