"""Writes an additive model's account as a scorecard: whole points for each range and level."""

import csv
import math
from collections.abc import Iterator, Sequence
from typing import BinaryIO, NamedTuple

from lassoflow.core.errors import InputError, listed, log
from lassoflow.datasets.labels import find_label
from lassoflow.datasets.readers.columns import canonical_label
from lassoflow.models.effects.account import Account, Seen
from lassoflow.models.model import Model
from lassoflow.models.output import as_spreadsheet_text, as_text

HEADER = "column", "level", "kind", "low", "high", "value", "rows", "outcome", "points"
USUAL_FOR_CLASSES, USUAL_FOR_FACTORS = (600.0, 50.0, 20.0), (0.0, 1.0, 100.0)
_LARGEST = 1e150  # so that products stay finite


class Scale(NamedTuple):
    """A score is worth `offset` + `factor` × score points."""

    offset: float
    factor: float
    words: str


def write_scorecard(
    model: Model, file: BinaryIO, scale: Sequence[float] | str | None, favour: object
) -> list[str]:
    """A line for the base, which states the scale, and one for each level. Returns notes."""
    account = model.account
    if obstacle := next(_obstacles(model), None):
        raise InputError(f"a scorecard adds up points for ranges and levels, but {obstacle}")
    offset, factor, words = _scale(model, scale, favour)
    base = round(offset + factor * account.base[0])
    lines = [["(base)", words, "base", None, None, None, *_figures(account.seen), base]]
    for column in account.columns:
        for level in column.levels:
            test = level.kind, level.low, level.high, level.value if level.kind == "value" else None
            points = round(factor * level.effect[0])
            lines.append([column.name, level.name, *test, *_figures(level.seen), points])
    with as_text(file) as text:
        writer = csv.writer(text, lineterminator="\n")
        writer.writerows([HEADER, *(map(_cell, line) for line in lines)])
    log.info(f"the scale: {words}")
    masked = {
        test.column for tests in model.featurizer.conditions() for test in tests if test.masked
    }
    return [
        f"personal values of {name!r} are masked, so the card cannot score their rows; to show "
        "them, train with features.mask_personal=false"
        for name in sorted(masked)
    ]


def _obstacles(model: Model) -> Iterator[str]:
    """What the model has that no card can hold, each with its remedy."""
    account, again = model.account, "train it with --config scorecard"
    if account.outputs:
        yield f"this model has {len(account.outputs)} classes; {again}, and set data.positive"
    for name in (column.column for column in account.columns if column.kind == "terms"):
        yield f"a row may have many terms of {name!r}; {again}, and ignore that column"
    if model.is_online or any(family.bits for family in model.featurizer.families):
        yield f"this model's features are hashed; {again}, and without features.hashing"
    if model.trees:
        yield f"this model has trees; {again}"
    if account.joint:
        yield f"this model joins columns, as in {account.joint[0].name!r}; {again}"
    for column in account.columns:
        if any(level.effect_at_high for level in column.levels):
            yield f"{column.name!r} has a slope; {again}"
        if column.unlisted:
            yield f"{column.name!r} has too many levels to list; {again}"


def _scale(model: Model, given: Sequence[float] | str | None, favour: object) -> Scale:
    """`given` holds some points, the odds or the prediction that has them, and a step."""
    classes, is_sum = model.target.classes, model.target.loss.link == "identity"
    if favour is not None and not classes:
        raise InputError("only a class can be favoured, and this model predicts a number")
    usual = USUAL_FOR_CLASSES if classes else USUAL_FOR_FACTORS
    if given is None:
        given = (0.0, 0.0, _points_a_unit(model.account)) if is_sum else usual
    try:
        points, at, step = map(float, given.split(",") if isinstance(given, str) else given)
    except (TypeError, ValueError):
        points = at = step = math.nan
    if not (abs(points) + abs(at) + step < _LARGEST and step > 0 and (is_sum or at > 0)):
        raise InputError(
            "the scale is three numbers, such as 600,50,20: some points, the odds or the "
            "prediction that has them, and the points that double it"
        )
    if classes:
        side = _favoured(model, favour)
        anchor = f"odds of {at:.15g} to 1 for {classes[side]!r}"
        factor = step / math.log(2)
        words = f"{points:.15g} points at {anchor}; every {step:.15g} more double the odds"
        words += f"; an outcome is the rate of {classes[1]!r}"
        return Scale(points - factor * math.log(at), factor if side else -factor, words)
    anchor = f"{points:.15g} points at a prediction of {at:.15g}"
    anchor += f" for a unit of {model.exposure!r}" if model.exposure else ""
    if is_sum:
        return Scale(points - step * at, step, f"{anchor}; each point adds {1 / step:.15g}")
    factor = step / math.log(2)
    return Scale(
        points - factor * math.log(at), factor, f"{anchor}; every {step:.15g} more double it"
    )


def _favoured(model: Model, favour: object) -> int:
    """The class that more points make likelier. Good loans are commoner than bad ones."""
    seen, classes = model.account.seen, model.target.classes
    if favour is None:
        return int(bool(seen and seen.outcome and seen.outcome[0] > 0.5))
    label = str(favour) if favour in classes else canonical_label(str(favour))
    if (side := find_label(label, classes)) is None:
        raise InputError(f"the class to favour must be one of {listed(classes)}, not {favour!r}")
    return side


def _points_a_unit(account: Account) -> float:
    """The power of ten at which the largest effect has from 30 to 300 points."""
    effects = (abs(level.effect[0]) for column in account.columns for level in column.levels)
    return 10.0 ** math.floor(
        math.log10(300 / (max(effects, default=0) or abs(account.base[0]) or 1))
    )


def _figures(seen: Seen | None) -> tuple[int | None, float | None]:
    outcome = float(f"{seen.outcome[0]:.4g}") if seen and seen.outcome else None
    return seen.rows if seen else None, outcome


def _cell(value: object) -> object:
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return as_spreadsheet_text(value) if isinstance(value, str) else value
