"""A model's account in a few words, for a terminal."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from rich.cells import cell_len, set_cell_size

from lassoflow.core.errors import printable
from lassoflow.models.effects.account import Account, Bar, ColumnEffect, Level, Scores
from lassoflow.models.effects.numbers import briefly

_LONGEST_NAME, _TERMS_A_SIDE = 20, 3
_ONLY_JOINT = "acts together with other columns"
_STEADY = 0.6  # a curve rises or falls if so much of its way up and down leads from end to end
_RARE = 0.005  # levels with a smaller share of the rows do not speak for their column


class _Point(NamedTuple):
    name: str
    scores: Scores


def fitted(text: str, width: int) -> str:
    """Users' text, made safe for a terminal and cut to so many of its cells."""
    text = printable(text)
    return text if cell_len(text) <= width else set_cell_size(text, width - 1) + "…"


def amount(account: Account, score: float, sign: str = "+") -> str:
    """A score or an effect, with as many decimals as suit the account's largest column."""
    size = max((column.importance or 0 for column in account.columns[:1]), default=0)
    if not (size := size or abs(score)) or not 1e-5 < size < 1e9:
        return f"{score:{sign}z.3g}"
    return f"{score:{sign}z,.{max(0, 2 - math.floor(math.log10(2 * size)))}f}"


def summary_rows(account: Account, count: int) -> list[list[str]]:
    """The name, importance and phrase of the first `count` columns. A row takes 100 cells."""
    rows = [
        [
            fitted(column.name, 24),
            "" if column.importance is None else amount(account, column.importance, ""),
            phrase(account, column),
        ]
        for column in account.columns[:count]
    ]
    room = 86 - max([6, *(cell_len(row[0]) for row in rows)])
    return [[*row[:2], fitted(row[2], room)] for row in rows]


def phrase(account: Account, column: ColumnEffect) -> str:
    """How a column acts on the score: with many classes, on the one that it moves the most."""
    curve, others = _points(column)
    if not (points := curve + others):
        return _ONLY_JOINT
    at = int(np.ptp([[0] * len(account.base), *(p.scores for p in points)], axis=0).argmax())
    lead = f"for {fitted(account.outputs[at], _LONGEST_NAME)}: " if account.outputs else ""
    if column.kind == "terms" and account.outputs:
        names = (fitted(point.name, _LONGEST_NAME) for point in points[: 2 * _TERMS_A_SIDE])
        return f"the most telling are {', '.join(names)}"
    if column.kind == "terms":
        return _of_terms(points)
    ranked = sorted(points, key=lambda point: point.scores[at])
    if ranked[0].scores[at] == ranked[-1].scores[at]:
        return _ONLY_JOINT

    def level(point: _Point) -> str:
        return f"{fitted(point.name, _LONGEST_NAME)} {amount(account, point.scores[at])}"

    def place(point: _Point) -> str:
        return f"{amount(account, point.scores[at])} ({point.name})"

    if not curve or not np.ptp(values := [point.scores[at] for point in curve]):
        return f"{lead}{level(ranked[-1])}, {level(ranked[0])}"
    first, second = sorted([np.argmin(values), np.argmax(values)])
    if curve[first].name == curve[second].name:  # the two sides of a step
        curve[first] = curve[first]._replace(name=f"just under {curve[first].name}")
    low, high = place(curve[np.argmin(values)]), place(curve[np.argmax(values)])
    rise, way = values[-1] - values[0], np.abs(np.diff(values)).sum()
    if abs(rise) < _STEADY * max(np.ptp(values), way / 2):
        text = f"highest {high}, lowest {low}"
    else:
        text = f"rises from {low} to {high}" if rise > 0 else f"falls from {high} to {low}"
    beyond = [p for p in (ranked[0], ranked[-1]) if not min(values) <= p.scores[at] <= max(values)]
    return lead + text + "".join(f"; {level(point)}" for point in beyond[:1])


def _of_terms(points: list[_Point]) -> str:
    sides = {
        word: [fitted(point.name, _LONGEST_NAME) for point in points if sign * point.scores[0] > 0]
        for word, sign in (("raised by", 1), ("lowered by", -1))
    }
    said = (f"{word} {', '.join(own[:_TERMS_A_SIDE])}" for word, own in sides.items() if own)
    return "; ".join(said)


def _points(column: ColumnEffect) -> tuple[list[_Point], list[_Point]]:
    """Points along a number's range, and the other levels. They count rules and trees if known."""
    levels = column.levels
    common = tuple(own for own in levels if not own.seen or own.seen.share >= _RARE)
    if column.kind != "terms" and len(common) > 1:
        levels = common
    others = [_Point(own.name, own.overall or own.effect) for own in levels if own.kind != "range"]
    ranges = [own for own in levels if own.kind == "range"]
    if not any(bar.overall for bar in column.histogram):
        return [point for own in ranges for point in ends(own)], others
    bars = [bar for bar in column.histogram if bar.seen.share >= _RARE]
    # Even bars suit most numbers, but a skewed one has nearly all its rows in the first.
    finer: Sequence[Bar | Level] = min(bars, ranges, key=_largest_share)
    return [_Point(own.name, own.overall) for own in finer if own.overall], others


def _largest_share(pieces: Sequence[Bar | Level]) -> float:
    return max((piece.seen.share for piece in pieces if piece.seen), default=1)


def ends(level: Level) -> list[_Point]:
    """A level's effect: at both ends if it is a range with a slope, and otherwise once."""
    low, high, last = level.low, level.high, level.effect_at_high
    if last is None or low is None or high is None:
        return [_Point(level.name, level.effect)]
    if isinstance(level.value, float):
        way = (level.value - low) / (high - low)
        return [_Point(level.name, (*(np.array(level.effect) * (1 - way) + np.array(last) * way),))]
    return [_Point(briefly(low), level.effect), _Point(briefly(high), last)]
