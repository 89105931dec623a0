"""A number's levels: its slope, steps, bins, codes and single values, summed."""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from lassoflow.datasets.features.categories import Categories
from lassoflow.datasets.features.family import Family
from lassoflow.datasets.features.operands import Condition
from lassoflow.datasets.features.quantities import NumberColumn, Quantity
from lassoflow.models.effects.account import Level
from lassoflow.models.effects.parts import Column, Parts

_SHOWN_DEVIATIONS = 3  # of a slope that has no ends
_LONG_TAIL = 6  # a tail that ends at so many times the median size
_DECADES = -1.0, 0.0, 1.0, 10.0, 100.0, 1000.0


class _Span(NamedTuple):
    """A feature that is 1 where a column reads from `low` up to `high`: a step, bin or value.

    It is 0 for the `codes`, which have features of their own, and maybe for zero.
    """

    weight: np.ndarray
    column: NumberColumn
    low: float
    high: float
    codes: tuple[float, ...] = ()
    skips_zero: bool = False

    def holds(self, numbers: np.ndarray, *, are_exact: bool) -> np.ndarray:
        """Unless the numbers `are_exact`, each stands for its range, and so is no code or zero."""
        read = _read(self.column, numbers)
        if are_exact:
            read = np.where(np.isin(numbers, self.column.special), numbers, read)
            read = np.where(np.isin(numbers, self.codes), np.nan, read)
        is_skipped = self.skips_zero & (read == 0) & (are_exact | (numbers != 0))
        return (self.low <= read) & (read < self.high) & ~is_skipped


class NumberEffect:
    """The summed effect of the features that read one column as a number, less its `mean`.

    Attributes
    ----------
    slope : the family whose scaled value has a weight, if any.
    codes : the values that act otherwise than the range that they lie in.
    """

    def __init__(self, parts: Parts, column: Column, weights: np.ndarray, mean: np.ndarray) -> None:
        assert column.number
        self.slope: Quantity | None = None
        self._mean, self._rise, self._typical = mean, np.zeros(len(mean)), column.number.typical
        self._spans: list[_Span] = []
        self._points: dict[float | None, np.ndarray] = {}  # weights by code, or None for missing
        for feature in column.features.tolist():
            for condition in () if parts.is_text(feature) else parts.conditions(feature):
                if not condition.masked:
                    self._add(parts.family(feature), condition, weights[:, feature])
        self.codes = {*column.number.special, *(0.0 for span in self._spans if span.skips_zero)}
        self._cuts = {end for s in self._spans for end in (s.low, s.high) if math.isfinite(end)}

    def _add(self, family: Family | None, condition: Condition, weight: np.ndarray) -> None:
        test, value = condition.test, condition.value
        if isinstance(family, Categories) and test != "missing":
            (field,) = family.fields
            assert field.binned
            if test == "equals":
                unit = 10 ** (field.decimals or 0)
                value = (round(value * unit) - 0.5) / unit, (round(value * unit) + 0.5) / unit
            self._spans.append(_Span(weight, field.binned, *value))
        elif not isinstance(family, Quantity) or test in ("missing", "equals"):
            self._points[value] = self._points.get(value, 0) + weight
        elif test == "number":
            self.slope, self._rise = family, weight
        else:
            low, high = value if test == "within" else (value, math.inf)
            skips_zero = family.skip_zeros and test == "within"
            self._spans.append(_Span(weight, family.column, low, high, family.special, skips_zero))
            if test == "at_least" and value in family.column.edges[: family.steps_of_missing]:
                self._points[None] = self._points.get(None, 0) + weight

    @property
    def extrapolates(self) -> bool:
        return bool(self.slope and not self.slope.clip and self.slope.column.low is None)

    def at(self, number: float) -> np.ndarray:
        """The effect of one number, of a special code, or of NaN for a missing one."""
        if math.isnan(number):
            if self._typical is None:
                return self._points.get(None, 0) - self._mean
            number = self._typical
        sloped = 0 if self.slope and number in self.slope.special else self._sloped(number)
        flat = self._flat(np.array([number]), are_exact=True)[0]
        return flat + sloped + self._points.get(number, 0)

    def ranges(self, decimals: int | None, boolean: bool) -> list[Level]:
        knots = self._knots()
        start, end, cuts = min(knots, default=0), max(knots, default=0), sorted(self._cuts | knots)
        lows, highs = [-math.inf, *cuts], [*cuts, math.inf]
        inside = [-math.inf, *(low / 2 + high / 2 for low, high in pairwise(cuts))]
        inside += [np.finfo(float).max] * bool(cuts)
        pieces: list[tuple[float, float, np.ndarray, np.ndarray]] = []
        flats = self._flat(np.array(inside), are_exact=False)
        for low, high, flat in zip(lows, highs, flats, strict=True):
            first, last = (flat + self._sloped(min(max(x, start), end)) for x in (low, high))
            if pieces and all(np.array_equal(first, own) for own in (last, *pieces[-1][2:])):
                low = pieces.pop()[0]
            pieces.append((low, high, first, last))
        return [_range(*piece, decimals, boolean) for piece in pieces]

    def _knots(self) -> set[float]:
        """The places at which the slope parts ranges. It is shown from the first to the last."""
        if not (slope := self.slope):
            return set()
        knots = {end for end in (slope.column.low, slope.column.high) if end is not None}
        if slope.logarithmic:
            knots |= {*_DECADES, *self._cuts}
        elif self.extrapolates:
            reach = _SHOWN_DEVIATIONS * slope.scale
            digits = 1 - math.floor(math.log10(reach))
            knots = {round(slope.center + side * reach, digits) for side in (-1, 1)} | self._cuts
        elif slope.clip:
            knots = {*slope.clip}
        return {*_read(slope.column, np.array([*knots])).tolist()}

    def _sloped(self, number: float) -> np.ndarray | float:
        if not (slope := self.slope):
            return 0.0
        read = _read(slope.column, np.array(number))
        if slope.logarithmic:
            return self._rise * np.sign(read) * np.log1p(np.abs(read))
        clipped = np.clip(read, *slope.clip) if slope.clip else read
        return self._rise * (clipped - slope.center) / slope.scale

    def _flat(self, numbers: np.ndarray, *, are_exact: bool) -> np.ndarray:
        total = np.tile(0.0 - self._mean, (len(numbers), 1))
        for span in self._spans:
            total[span.holds(numbers, are_exact=are_exact)] += span.weight
        return total


def _read(column: NumberColumn, numbers: np.ndarray) -> np.ndarray:
    return numbers if column.low is None else np.clip(numbers, column.low, column.high)


def _range(
    low: float,
    high: float,
    first: np.ndarray,
    last: np.ndarray,
    decimals: int | None,
    boolean: bool,
) -> Level:
    name, value = range_name(low, high, decimals)
    if boolean and (
        holds := [word for at, word in enumerate(("false", "true")) if low <= at < high]
    ):
        name = " or ".join(holds)
    return Level(
        name=name,
        kind="range",
        value=value,
        low=low if math.isfinite(low) else None,
        high=high if math.isfinite(high) else None,
        effect=first.tolist(),
        effect_at_high=None if np.array_equal(first, last) else last.tolist(),
    )


def range_name(low: float, high: float, decimals: int | None) -> tuple[str, float | None]:
    """A range's name, by the first and last values in it if those are known; and any only value."""
    if math.isinf(low) and math.isinf(high):
        return "any number", None
    if decimals is not None:
        unit = 10.0**decimals
        first, after = (np.ceil(np.round(end * unit, 6)) for end in (low, high))
        if first < after:
            start, end = float(first / unit) + 0.0, float((after - 1) / unit)
            if start == end:
                return spelt(start), start
            if math.isinf(low):
                return f"up to {spelt(end)}", None
            return f"{spelt(start)} {'or more' if math.isinf(high) else f'to {spelt(end)}'}", None
    if math.isinf(high):
        return f"{briefly(low)} or more", None
    return f"{'' if math.isinf(low) else f'{briefly(low)} to '}under {briefly(high)}", None


def briefly(number: float) -> str:
    """For a name: with six digits, or with all that stand before the point."""
    return f"{number:.6g}" if abs(number) < 1e5 else spelt(float(round(number)))


def spelt(number: float) -> str:
    return f"{number:.15g}"


def bar_edges(numbers: np.ndarray, decimals: int | None, bars: int = 20) -> list[float]:
    """Round edges around all numbers but the outermost: even ones, unless the tail is long."""
    low, high = np.quantile(numbers, [0.005, 0.995], method="nearest").tolist()
    if low == high:
        low, high = float(numbers.min()), float(numbers.max())
    sizes, unit = np.abs(numbers[numbers != 0]), 0 if decimals is None else 10.0**-decimals
    if high - low > bars * unit and max(-low, high) > _LONG_TAIL * np.median(sizes):
        # Numbers of both signs pass through zero, and need no fine bars there.
        small = np.quantile(sizes, 0.25 if low < 0 < high else 0.03)
        return _growing_edges(low, high, small, unit, bars)
    least = max((high - low) / bars, unit, abs(high) * 1e-9)
    power = 10.0 ** math.floor(math.log10(least or 1))
    width = next(power * step for step in (1, 2, 5, 10) if power * step >= least * (1 - 1e-9))
    edges = np.arange(math.floor(low / width), math.floor(high / width + 1e-9) + 2) * width
    return [float(spelt(edge)) for edge in edges]


def _growing_edges(low: float, high: float, small: float, unit: float, bars: int) -> list[float]:
    """Zero, and multiples of `unit` on either side that grow from a `small` size."""
    largest = max(-low, high)
    first, last = math.floor(math.log10(max(small, largest / 1e8))), math.log10(largest) + 2
    for steps in (1, 1.5, 2, 3, 5, 7), (1, 2, 5), (1,):
        sizes = np.outer(10.0 ** np.arange(first, last), steps).ravel()
        sizes = sizes[max(np.searchsorted(sizes, small, "right") - 1, 0) :]
        sizes = sizes[np.isclose(sizes / unit, np.round(sizes / unit))] if unit else sizes
        edges = np.array([float(spelt(edge)) for edge in (*-sizes[::-1], 0, *sizes)])
        start, end = np.searchsorted(edges, [low, high], "right")
        if end - start < bars:
            break
    return edges[start - 1 : end + 1].tolist()
