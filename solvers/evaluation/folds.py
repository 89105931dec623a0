"""Ways to draw folds."""

import numpy as np

# The rows to train on, and those to hold out.
Fold = tuple[np.ndarray, np.ndarray]


def dealt(
    strata: np.ndarray, groups: np.ndarray, count: int, random: np.random.Generator
) -> list[Fold]:
    """Random folds that keep each group whole, and share out each stratum evenly."""
    _, firsts, group = np.unique(groups, return_index=True, return_inverse=True)
    order = random.permutation(len(firsts))
    order = order[np.argsort(strata[firsts[order]], kind="stable")]
    fold = (np.argsort(order) % count)[group]
    return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in np.unique(fold)]


def forward(times: np.ndarray, count: int, gap: float) -> list[Fold]:
    """The later half of the rows in spans of time, each learned from the rows `gap` before it."""
    starts = np.unique(np.quantile(times, 0.5 + np.arange(count) / (2 * count), method="lower"))
    return [
        (np.flatnonzero(times < start - gap), np.flatnonzero((start <= times) & (times < end)))
        for start, end in zip(starts, [*starts[1:], np.inf], strict=True)
    ]


def units_of(keys: np.ndarray) -> np.ndarray | None:
    """Numbers the rows' units, which equal keys mark. None if all keys differ."""
    distinct, _ = np.unique(keys, return_counts=True)  # with counts it sorts, which is quickest
    return np.searchsorted(distinct, keys) if len(distinct) < len(keys) else None
