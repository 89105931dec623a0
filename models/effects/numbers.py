"""A number's levels: its slope, steps, bins, codes and single values, summed."""

import math

import numpy as np

from lassoflow.datasets.features.categories import fields_of
from lassoflow.datasets.features.quantities import NumberColumn, Quantity
from lassoflow.models.effects.account import Level
from lassoflow.models.effects.parts import Column, Parts

_SHOWN_DEVIATIONS = 3  # of a slope that has no ends
_DECADES = 0.0, 1.0, 10.0, 100.0, 1000.0


class NumberEffect:
    """The summed effect of the features that read one column as a number.

    Attributes
    ----------
    slope : the family whose scaled value has a weight, if any.
    codes : the values that act otherwise than the range that they lie in.
    """

    def __init__(self, parts: Parts, column: Column, weights: np.ndarray, mean: np.ndarray) -> None:
        assert column.number
        self._mean, self._tests = mean, []
        self.slope: Quantity | None = None
        self.codes, self._cuts = {*column.number.special}, set[float]()
        for feature in column.features.tolist():
            if parts.is_text(feature) or not (conditions := parts.conditions(feature)):
                continue
            family, (_, test, value, _, masked, _) = parts.family(feature), conditions[0]
            assert family
            if isinstance(family, Quantity) and test == "number":
                self.slope, self._rise = family, weights[:, feature]
            elif not masked:
                self._tests.append((_Test(family, test, value), weights[:, feature]))
                self._cuts |= {*self._tests[-1][0].ends} - {-math.inf, math.inf}
                self.codes |= {0.0} if self._tests[-1][0].skips_zero else set()

    @property
    def extrapolates(self) -> bool:
        return bool(self.slope and not self.slope.clip and self.slope.column.low is None)

    def at(self, number: float) -> np.ndarray:
        """The effect of one number, of a special code, or of NaN for a missing one."""
        is_code = bool(self.slope) and number in self.slope.special  # type: ignore[union-attr]
        sloped = 0 if is_code or math.isnan(number) else self._sloped(number)
        return self._flat(np.array([number]), as_codes=True)[0] + sloped

    def ranges(self, decimals: int | None, boolean: bool) -> list[Level]:
        start, end, knots = self._slope_ends()
        cuts = sorted(self._cuts | knots)
        lows, highs = np.array([-np.inf, *cuts]), np.array([*cuts, np.inf])
        inside = np.where(np.isinf(lows), -np.inf, np.nan_to_num(lows) / 2 + highs / 2)
        pieces: list[list] = []
        for low, high, flat in zip(lows.tolist(), highs.tolist(), self._flat(inside), strict=True):
            first, last = (flat + self._sloped(min(max(x, start), end)) for x in (low, high))
            if pieces and all(np.array_equal(first, own) for own in (last, *pieces[-1][2:])):
                pieces[-1][1] = high
            else:
                pieces.append([low, high, first, last])
        return [_range(*piece, decimals, boolean) for piece in pieces]

    def _slope_ends(self) -> tuple[float, float, set[float]]:
        """Where the slope starts and ends, and the places at which it parts ranges."""
        if not (slope := self.slope):
            return 0.0, 0.0, set()
        if slope.logarithmic:
            knots = {*_DECADES, *slope.column.edges, *self._cuts}
        elif self.extrapolates:
            reach = _SHOWN_DEVIATIONS * slope.scale
            knots = {float(f"{slope.center + side * reach:.3g}") for side in (-1, 1)}
            knots |= self._cuts if len(knots) > 1 else {slope.center - reach, slope.center + reach}
        else:
            knots = {*(slope.clip or (-math.inf, math.inf))}
        knots = {float(_read(slope.column, np.array(knot))) for knot in knots}
        return min(knots), max(knots), knots

    def _sloped(self, number: float) -> np.ndarray | float:
        if not (slope := self.slope):
            return 0.0
        read = _read(slope.column, np.array(number))
        if slope.logarithmic:
            return self._rise * np.sign(read) * np.log1p(np.abs(read))
        return (
            self._rise * (np.clip(read, *slope.clip or (None, None)) - slope.center) / slope.scale
        )

    def _flat(self, numbers: np.ndarray, as_codes: bool = False) -> np.ndarray:
        total = np.tile(-self._mean, (len(numbers), 1))
        for test, weight in self._tests:
            total[test.holds(numbers, as_codes)] += weight
        return total


class _Test:
    """A feature that is 1 from one end up to the other, or for a code, or for a missing number."""

    def __init__(self, family: object, test: str, value: float | tuple[float, float]) -> None:
        self._test, self._value, self.ends = test, value, (math.inf, math.inf)
        if isinstance(family, Quantity):
            self._column, self._own_codes = family.column, family.special
            self.skips_zero = family.skip_zeros and test == "within"
        else:
            (field,) = fields_of(family)
            self._column, self._own_codes, self.skips_zero = field.binned, (), False
            if test == "equals":
                whole, unit = round(value * 10**field.decimals), 10**field.decimals
                self._test, self.ends = "within", ((whole - 0.5) / unit, (whole + 0.5) / unit)
        if test in ("at_least", "within"):
            self.ends = value if test == "within" else (value, math.inf)

    def holds(self, numbers: np.ndarray, as_codes: bool) -> np.ndarray:
        if self._test in ("missing", "equals"):
            return (
                np.isnan(numbers)
                if self._test == "missing"
                else (numbers == self._value) & as_codes
            )
        read, (low, high) = _read(self._column, numbers), self.ends
        if as_codes:
            read = np.where(np.isin(numbers, self._column.special), numbers, read)
            read = np.where(np.isin(numbers, self._own_codes), np.nan, read)
        is_skipped = self.skips_zero & (read == 0) & (as_codes | (numbers != 0))
        return (low <= read) & ((read < high) | (high == math.inf)) & ~is_skipped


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
    name, value = _range_name(low, high, decimals)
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


def _range_name(low: float, high: float, decimals: int | None) -> tuple[str, float | None]:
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
        return f"{spelt(low)} or more", None
    return f"{'' if math.isinf(low) else f'{spelt(low)} to '}under {spelt(high)}", None


def spelt(number: float) -> str:
    return f"{number:.12g}"


def bar_edges(numbers: np.ndarray, decimals: int | None, bars: int = 20) -> list[float]:
    """Round, evenly spaced edges around all numbers but the outermost."""
    low, high = np.quantile(numbers, [0.005, 0.995], method="nearest").tolist()
    if low == high:
        low, high = float(numbers.min()), float(numbers.max())
    least = max((high - low) / bars, 0 if decimals is None else 10.0**-decimals, abs(high) * 1e-9)
    power = 10.0 ** math.floor(math.log10(least or 1))
    width = next(power * step for step in (1, 2, 5, 10) if power * step >= least * (1 - 1e-9))
    edges = np.arange(math.floor(low / width), math.floor(high / width + 1e-9) + 2) * width
    return [float(spelt(edge)) for edge in edges]
