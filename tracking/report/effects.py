"""What the report shows of the winning model's account."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from lassoflow.models.effects.account import ColumnEffect, Scores, Seen
from lassoflow.models.effects.phrases import amount
from lassoflow.models.effects.plots import about_panels, main_columns, plot_column
from lassoflow.models.effects.style import as_svg
from lassoflow.models.model import Model

MOST_COLUMNS, MOST_JOINT, MOST_TEXTS, TERMS_A_SIDE, TERMS_A_CLASS = 30, 100, 4, 15, 8


class Term(NamedTuple):
    """A rule, cross or n-gram, with the position of the score that it moves most."""

    name: str
    score: int
    weight: float
    seen: Seen | None

    @classmethod
    def of(cls, name: str, weights: Scores, seen: Seen | None) -> "Term":
        return cls(name, score := int(np.abs(weights).argmax()), weights[score], seen)


def contents(model: Model) -> dict[str, Any]:
    account = model.account
    drawn = [column for column in main_columns(model) if column.kind != "terms"]
    texts = [c for c in account.columns if c.kind == "terms"][:MOST_TEXTS]
    return {
        "account": account,
        "importances": account.columns[:MOST_COLUMNS],
        "monotone": model.origin.constraints.monotone,
        "amount": partial(amount, account),
        "panels": [as_svg(plot_column(model, column)) for column in drawn],
        "about_panels": about_panels(model, drawn),
        "texts": [
            (c, _by_class(c, account.outputs) if account.outputs else _sides(c)) for c in texts
        ],
        "joint": [
            Term.of(term.name, term.weight, term.seen) for term in account.joint[:MOST_JOINT]
        ],
    }


def _sides(column: ColumnEffect) -> list[list[Term]]:
    """The most telling terms that raise the score, and those that lower it."""
    terms = [Term.of(level.name, level.effect, level.seen) for level in column.levels]
    sides = ([term for term in terms if sign * term.weight > 0] for sign in (1, -1))
    return [side[:TERMS_A_SIDE] for side in sides if side]


def _by_class(column: ColumnEffect, classes: tuple[str, ...]) -> dict[str, list[str]]:
    """The most telling terms, each under the class that it favours most."""
    found: dict[str, list[str]] = {name: [] for name in classes}
    for level in column.levels:
        if max(level.effect) > 0:
            found[classes[np.argmax(level.effect)]].append(level.name)
    return {name: terms[:TERMS_A_CLASS] for name, terms in found.items() if terms}
