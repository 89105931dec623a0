"""Summarises the numbers of many columns at once, in ways that no outlier can upset."""

from typing import NamedTuple

import numpy as np

from lassoflow.datasets.features.edges import HANDFUL
from lassoflow.datasets.numbers import LARGEST_NUMBER

_FAR = 3  # interquartile ranges of the distinct values, beyond the nearer quartile
_TAIL = 100  # one row in so many, at either end, lies outside the usual range
_MIDDLE = 20  # one row in so many, on either side of the median, is about as typical
_MOST_SPECIAL = 8


class NumberSummary(NamedTuple):
    """A summary of a column's finite numbers, of which there may be none.

    Attributes
    ----------
    size, distinct, whole, low, high : describe all the numbers.
    special : values that are common and yet far from all others, as the code 999 is among ages.
    mostly_zero : whether at least half of the other numbers are 0.
    usual_low, usual_high : the range of those others, without its thin tails and its outliers.
    mean, deviation : of the others, once they are clipped to that range.
    median, leeway : of the others. A number within `leeway` of the median is about as typical.
    """

    size: int
    distinct: int
    whole: bool
    low: float
    high: float
    special: tuple[float, ...]
    mostly_zero: bool
    usual_low: float
    usual_high: float
    mean: float
    deviation: float
    median: float
    leeway: float


def number_summaries(values: np.ndarray, *, seeks_codes: bool = True) -> list[NumberSummary]:
    """One summary for each row of `values`, which has the shape (columns, rows)."""
    # NaN sorts last. One more makes sure that there is a first and a last cell.
    values = np.where(np.abs(values) <= LARGEST_NUMBER, values, np.nan)
    values = np.sort(np.pad(values, ((0, 0), (0, 1)), constant_values=np.nan), axis=1)
    sizes = (known := ~np.isnan(values)).sum(axis=1)
    ranks = np.cumsum(known & (np.diff(values, prepend=np.nan) != 0), axis=1, dtype=np.int32)
    whole = (values == np.floor(values)).all(axis=1, where=known)
    overall = [sizes, ranks[:, -1], whole, values[:, 0].copy(), _at(values, sizes - 1)]

    lowest, highest = _fences(values, ranks)
    is_far = (values < lowest) | (values > highest)
    repeats = values[:, HANDFUL - 1 :] == values[:, : 1 - HANDFUL]
    special: list[tuple[float, ...]] = [()] * len(values)
    for at in np.flatnonzero((repeats & is_far[:, HANDFUL - 1 :]).any(axis=1) & seeks_codes):
        special[at] = _special(values[at, : sizes[at]], values[at, known[at] & ~is_far[at]])
        values[at] = np.sort(np.where(np.isin(values[at], special[at]), np.nan, values[at]))

    of_others = *_usual(values, lowest, highest), *_middle(values)
    figures = [figure.tolist() for figure in (*overall, *of_others)]
    figures.insert(len(overall), special)
    return list(map(NumberSummary, *figures))


def _at(values: np.ndarray, positions: np.ndarray) -> np.ndarray:
    return values[np.arange(len(values)), positions]


def _fences(values: np.ndarray, ranks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The bounds beyond which a number is an outlier.

    They come from the distinct values, so that they hold even if a placeholder fills most rows.
    """
    last = ranks[:, -1:] - 1
    first, third = (
        _at(values, (ranks > rank).argmax(axis=1)) for rank in (-(-last // 4), 3 * last // 4)
    )
    gaps = np.diff(values)
    finest = np.min(gaps, axis=1, where=gaps > 0, initial=np.inf)
    reach = _FAR * np.fmax(third - first, finest)
    return (first - reach)[:, None], (third + reach)[:, None]


def _special(values: np.ndarray, near: np.ndarray) -> tuple[float, ...]:
    """The common values that lie beyond a gap wider than the whole range on its near side."""
    distinct, counts = np.unique(values, return_counts=True)
    is_apart = np.zeros(len(distinct), bool)
    for side, start, end in (1, near[0], near[-1]), (-1, near[-1], near[0]):
        outwards = side * distinct[::side]
        is_gap = (np.diff(outwards) > outwards[:-1] - side * start) & (outwards[1:] > side * end)
        is_apart[::side][1:] |= np.logical_or.accumulate(is_gap)
    found = distinct[is_apart & (counts >= HANDFUL)]
    # More such values are a second cluster of the quantity, and no codes.
    return tuple(found.tolist()) if len(found) <= _MOST_SPECIAL else ()


def _usual(values: np.ndarray, lowest: np.ndarray, highest: np.ndarray) -> list[np.ndarray]:
    """The figures of a `NumberSummary` from `mostly_zero` to `deviation`."""
    sizes = (known := ~np.isnan(values)).sum(axis=1)
    nonzero = sizes - (values == 0).sum(axis=1)
    first, last = (values < lowest).sum(axis=1), (values <= highest).sum(axis=1) - 1
    tail = nonzero // _TAIL
    low, high = (
        _at(values, np.maximum(first, tail)),
        _at(values, np.minimum(last, sizes - 1 - tail)),
    )
    is_varied = low < high
    low, high = (
        np.where(is_varied, end, _at(values, at)) for end, at in ((low, first), (high, last))
    )
    mostly_zero = 2 * nonzero <= sizes
    low, high = np.where(mostly_zero, [np.fmin(low, 0), np.fmax(high, 0)], [low, high])
    clipped = np.clip(values, low[:, None], high[:, None])
    means = clipped.sum(axis=1, where=known) / np.maximum(sizes, 1)
    squares = np.square(clipped - means[:, None]).sum(axis=1, where=known)
    return [mostly_zero, low, high, means, np.sqrt(squares / np.maximum(sizes, 1))]


def _middle(values: np.ndarray) -> list[np.ndarray]:
    """The `median` and the `leeway`, which is 0 where many rows share the median."""
    last = np.maximum((~np.isnan(values)).sum(axis=1) - 1, 0)
    reach = np.maximum(last // _MIDDLE, HANDFUL)
    below, median, above = (
        _at(values, np.clip(last // 2 + side * reach, 0, last)) for side in (-1, 0, 1)
    )
    return [median, np.minimum(median - below, above - median)]
