"""A model's account as plain rows, which a DataFrame or a CSV file can take.

With more than two classes, each level and term has a row for every class.
"""

from collections.abc import Iterator
from typing import Any

from lassoflow.models.effects.account import Account, JointTerm, Seen

Row = dict[str, Any]


def level_rows(account: Account) -> list[Row]:
    """A row for each level of each number and category, in the account's order."""
    return [
        {"column": column.name, "importance": column.importance, "level": level.name}
        | {"kind": level.kind, "value": level.value, "low": level.low, "high": level.high}
        | output
        | {"effect": level.effect[at], "effect_at_high": (level.effect_at_high or level.effect)[at]}
        | {"overall": level.overall and level.overall[at]}
        | _seen(level.seen, at)
        for column in account.columns
        if column.kind != "terms"
        for level in column.levels
        for at, output in _outputs(account)
    ]


def term_rows(account: Account) -> list[Row]:
    """A row for each joint term, and then for each n-gram, tag or item that is listed."""
    terms = [
        (term.name, "joint", _columns(term), term.importance, term.weight, term.seen)
        for term in account.joint
    ]
    terms += [
        (level.name, "term", column.name, None, level.effect, level.seen)
        for column in account.columns
        if column.kind == "terms"
        for level in column.levels
    ]
    return [
        {"term": name, "kind": kind, "column": column, "importance": importance}
        | output
        | {"weight": weight[at]}
        | _seen(seen, at)
        for name, kind, column, importance, weight, seen in terms
        for at, output in _outputs(account)
    ]


def _columns(term: JointTerm) -> str:
    return " & ".join(dict.fromkeys(condition.column for condition in term.conditions))


def _outputs(account: Account) -> Iterator[tuple[int, Row]]:
    return enumerate([{"class": name} for name in account.outputs] or [{}])


def _seen(seen: Seen | None, at: int) -> Row:
    outcome = seen.outcome[at] if seen and seen.outcome else None
    return {"rows": seen and seen.rows, "share": seen and seen.share, "outcome": outcome}
