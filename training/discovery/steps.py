"""Finds where a number's effect jumps, by the best partition of its range on the residuals."""

import numpy as np

from lassoflow.datasets.features.edges import HANDFUL, quantile_edges
from lassoflow.training.discovery.residuals import Residuals

QUANTILES = 128
MOST_STEPS = 48  # of one column
# What a step must gain, in nats. Among so many places chance alone offers nearly this much, and a
# column keeps its bins unless its steps gain `LEAST_GAIN` beyond their price.
PRICE, LEAST_GAIN = 3.0, 5.0
_RIDGE = 1.0


def find_steps(numbers: np.ndarray, residuals: Residuals) -> tuple[tuple[float, ...], Residuals]:
    """The thresholds, if any pay, and the residuals once their effect is taken out."""
    known = numbers[~np.isnan(numbers)]
    # Quantiles of the distinct values too, or a column of mostly zeros would get none.
    edges = np.union1d(*(quantile_edges(v, QUANTILES, 1) for v in (known, np.unique(known))))
    size = len(edges) + 1
    bins = np.where(np.isnan(numbers), size, np.searchsorted(edges, numbers, side="right"))
    slopes, curvatures = (
        np.pad(sums[:, :size].cumsum(axis=1), [(0, 0), (1, 0)])
        for sums in residuals.sums(bins, size + 1)
    )
    price = PRICE + (len(slopes) - 1) / 2  # each further class's weight fits some noise too
    # What one level gains on the bins from each start (a column) to each end (a row).
    gains = np.zeros((size + 1, size + 1))
    for slope, curvature in zip(slopes, curvatures, strict=True):
        gains += (slope[:, None] - slope) ** 2 / (
            2 * (abs(curvature[:, None] - curvature) + _RIDGE)
        )
    rows = np.append(0, np.bincount(bins, minlength=size)[:size].cumsum())
    gains[np.abs(rows[:, None] - rows) < HANDFUL] = -np.inf
    if gains.max() < LEAST_GAIN:  # which spares most of a wide table's columns the search
        return (), residuals
    cuts, gain = _partition(gains, price)
    while len(cuts) - 2 > MOST_STEPS:
        cuts, _ = _partition(gains, price := 2 * price)
    if gain < LEAST_GAIN or len(cuts) == 2:
        return (), residuals
    levels = np.diff(slopes[:, cuts]) / (np.diff(curvatures[:, cuts]) + _RIDGE)
    by_bin = np.pad(np.repeat(levels.clip(-2, 2), np.diff(cuts), axis=1), [(0, 0), (0, 1)])
    return tuple(edges[cuts[1:-1] - 1].tolist()), residuals.moved(by_bin[:, bins])


def _partition(gains: np.ndarray, price: float) -> tuple[np.ndarray, float]:
    """The bounds of the runs of bins that gain most in all, at a price for each cut."""
    count = len(gains)
    best, starts = np.full(count, price), np.zeros(count, int)
    for end in range(1, count):
        totals = best[:end] + gains[end, :end] - price
        starts[end], best[end] = totals.argmax(), totals.max()
    cuts = [count - 1]
    while cuts[-1]:
        cuts.append(starts[cuts[-1]])
    return np.array(cuts[::-1]), float(best[-1])
