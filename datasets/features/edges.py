"""Places the edges of a number's bins and steps between its values, never on one.

An edge on a value would move that value's rows to another bin when a program rounds the value
differently, as float32 does.
"""

import numpy as np

HANDFUL = 10  # rows; fewer cannot support a weight of their own
_MOST_DECIMALS = 6
FLOAT32_ERROR = 2e-7  # relative, with a margin


def decimals_of(numbers: np.ndarray) -> int | None:
    """The fewest decimals that spell all these numbers, or None if a few do not."""
    for decimals in range(_MOST_DECIMALS + 1):
        if _is_whole(numbers * 10.0**decimals).all():
            return decimals
    return None


def _is_whole(numbers: np.ndarray) -> np.ndarray:
    error = np.abs(numbers - np.round(numbers))
    return error <= np.minimum(FLOAT32_ERROR * np.abs(numbers), 0.01)


def quantile_edges(numbers: np.ndarray, bins: int, fewest: int = HANDFUL) -> tuple[float, ...]:
    """Edges for bins of about equal size, or for a bin per value if there are few values.

    A bin has at least the `fewest` rows, unless there are too few rows for that.
    """
    values = np.sort(numbers)
    if (decimals := decimals_of(values)) is not None:
        values = np.round(values, decimals)
    # A cut is the position of a bin's first row.
    cuts, slack = np.flatnonzero(np.diff(values)) + 1, 0
    if bins < 2 or not len(cuts):
        return ()
    if len(cuts) >= bins:
        quantiles = values[np.arange(1, bins) * len(values) // bins]
        # A value that fills a bin by itself is also parted from the values above it.
        first, last = (np.searchsorted(values, quantiles, side) for side in ("left", "right"))
        cuts = np.union1d(first, last[last - first > len(values) / bins])
        slack = len(values) // (8 * bins)
    cuts = _spaced(cuts, len(values), max(1, min(fewest, len(values) // (2 * bins))))
    # With some slack in the rows, an edge can be a rounder number.
    below = values[np.maximum(cuts - 1 - slack, 0)]
    above = values[np.minimum(cuts + slack, len(values) - 1)]
    edges = _round_number_between(below, above, decimals)
    exact = _round_number_between(values[cuts - 1], values[cuts], decimals)
    passed = np.searchsorted(values, edges)
    is_near = np.abs(passed - cuts) <= slack
    is_clear = values[np.minimum(passed, len(values) - 1)] != edges
    return tuple(np.unique(np.where(is_near & is_clear, edges, exact)).tolist())


def _spaced(cuts: np.ndarray, size: int, fewest: int) -> np.ndarray:
    """The cuts that leave at least `fewest` of the `size` rows in every bin."""
    kept = [0]
    for cut in cuts.tolist():
        if kept[-1] + fewest <= cut <= size - fewest:
            kept.append(cut)
    return np.array(kept[1:], int)


def _round_number_between(below: np.ndarray, above: np.ndarray, decimals: int | None) -> np.ndarray:
    """A number with few digits near the middle of each gap, which `decimals` cannot spell."""
    middle, width = (below + above) / 2, above - below
    edges = middle
    for finer in (2, 1, 0):
        places = np.clip(finer - np.ceil(np.log10(width)), -300, 300)
        rounded = _rounded(middle, places)
        edges = np.where(np.abs(rounded - middle) <= width / 4, rounded, edges)
    if decimals is None:
        return edges
    steps = edges * 10.0**decimals
    return np.where(_is_whole(steps), np.round(steps) - 0.5, np.floor(steps) + 0.5) / 10.0**decimals


def _rounded(numbers: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Each number rounded to its own count of decimal places, which may be negative."""
    power = 10.0 ** np.abs(places)
    return np.where(places < 0, np.rint(numbers / power) * power, np.rint(numbers * power) / power)
