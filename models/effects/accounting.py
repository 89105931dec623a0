"""Draws up a model's account, from its weights and from what was measured in training."""

from itertools import pairwise, zip_longest

import numpy as np

from lassoflow.datasets.targets.interface import Target
from lassoflow.models.effects.account import Account, Bar, ColumnEffect, JointTerm, Level, Seen
from lassoflow.models.effects.levels import Levels, most_telling
from lassoflow.models.effects.measurements import (
    MeasuredColumn,
    MeasuredTerm,
    Measurements,
    Tally,
)
from lassoflow.models.effects.numbers import range_name
from lassoflow.models.effects.parts import Column, Parts

MOST_JOINT = 1000


def most_telling_joint(parts: Parts, sizes: np.ndarray) -> list[int]:
    return parts.joint[np.argsort(-sizes[parts.joint], kind="stable")[:MOST_JOINT]].tolist()


def unmeasured(parts: Parts, weights: np.ndarray, intercepts: np.ndarray) -> Measurements:
    """As if the training rows had been one row without features."""
    sizes, zeros = np.abs(weights).max(axis=0), (0.0,) * len(weights)
    columns = [
        MeasuredColumn(mean=zeros, centre=zeros, importance=0, listed=most_telling(parts, c, sizes))
        for c in parts.columns
    ]
    joint = [MeasuredTerm(feature=at, rows=()) for at in most_telling_joint(parts, sizes)]
    return Measurements(rows=(), base=intercepts.tolist(), columns=(*columns,), joint=(*joint,))


def account_of(
    parts: Parts,
    weights: np.ndarray,
    known: Measurements,
    unit: str,
    target: Target,
    has_trees: bool,
) -> Account:
    pairs = zip(parts.columns, known.columns, strict=True)
    columns = [_column(parts, column, weights, own, bool(known.rows)) for column, own in pairs]
    joint = [_joint(parts, weights[:, term.feature], term) for term in known.joint]
    return Account(
        unit=unit,
        has_classes=bool(target.classes),
        outputs=target.classes if target.n_margins > 1 else (),
        base=known.base,
        seen=_seen(known.rows) if known.rows else None,
        columns=tuple(sorted(columns, key=lambda column: -_size(column))),
        joint=tuple(sorted(joint, key=lambda term: -(term.importance or 0))),
        unlisted=len(parts.joint) - len(joint),
        trees=known.trees,
        notes=tuple(_notes(known, has_trees)),
    )


def unit_of(target: Target, label: str | None) -> str:
    """What a score is, in words."""
    if target.classes:
        return f"log-odds of {target.positive!r}" if target.positive else "logit of each class"
    unit = repr(label) if label else "the label"
    unit += f" for one unit of {target.exposure!r}" * bool(target.exposure)
    return f"expected {unit}" if target.family == "gaussian" else f"logarithm of expected {unit}"


def _notes(known: Measurements, has_trees: bool) -> list[str]:
    notes = [
        "The model keeps no figures of its training rows, so effects are measured from a row "
        "without features."
    ] * (not known.rows)
    if has_trees:
        size = "" if known.trees is None else f" by {known.trees:.2g} on average"
        counted = " Importances and reasons count the trees too." * bool(known.rows)
        notes.append(
            f"The levels and joint terms are those of the linear part. Trees then move a row's "
            f"score{size}.{counted}"
        )
    return notes


def _seen(tally: Tally) -> Seen:
    return Seen(rows=int(tally[0]), share=tally[1], outcome=tally[2:] or None)


def _column(
    parts: Parts, column: Column, weights: np.ndarray, known: MeasuredColumn, is_measured: bool
) -> ColumnEffect:
    made, overall = Levels(parts, column, weights, known), iter(known.overall)
    levels = [
        level.model_copy(update={"seen": tally and _seen(tally), "overall": next(overall, None)})
        for level, tally in zip_longest(made.levels, known.levels)
    ]
    if column.kind != "number":
        levels.sort(key=lambda level: (level.kind == "other", -_telling(level)))
    bars = [
        Bar(
            low=low,
            high=high,
            seen=_seen(tally),
            name=range_name(low, high, known.decimals)[0],
            overall=next(overall, None),
        )
        for (low, high), tally in zip(pairwise(known.edges), known.bars, strict=True)
    ]
    return ColumnEffect(
        name=column.name,
        column=column.column,
        kind=column.kind,
        importance=known.importance if is_measured else None,
        levels=tuple(levels),
        unlisted=made.unlisted,
        histogram=tuple(bars),
        decimals=known.decimals,
        without=tuple(0.0 - mean for mean in known.mean) if column.kind == "terms" else None,
        extrapolates=bool(made.number and made.number.extrapolates),
        logarithmic=bool(made.number and made.number.slope and made.number.slope.logarithmic),
    )


def _telling(level: Level) -> float:
    return max(map(abs, level.overall or level.effect)) * (
        level.seen.share**0.5 if level.seen else 1
    )


def _size(column: ColumnEffect) -> float:
    """Its importance or, for want of that, the size of its largest effect."""
    if column.importance is not None:
        return column.importance
    return max((abs(effect) for level in column.levels for effect in level.effect), default=0.0)


def _joint(parts: Parts, weight: np.ndarray, known: MeasuredTerm) -> JointTerm:
    seen = _seen(known.rows) if known.rows else None
    return JointTerm(
        name=parts.names[known.feature],
        conditions=parts.conditions(known.feature),
        weight=weight.tolist(),
        importance=2 * seen.share * (1 - seen.share) * np.abs(weight).mean() if seen else None,
        seen=seen,
    )
