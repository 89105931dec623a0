"""Measures how closely a column follows a label that is a number, in any unit and on any scale.

A copy keeps the label's order, whether it is converted, rounded or ranked. An honest column,
however strong, mixes up the order of rows whose labels are close.
"""

from bisect import bisect_right
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lassoflow.datasets.features.timeline import rank_correlation, ranks_of

_LEAST_CONCORDANCE = 0.4  # that of a copy so coarse that it is 0 in five rows of six
_ROWS_A_BAND, _FEWEST_BANDS = 20, 4
# The outer tenths of two bands span 0.2 of the way between their middles, if labels lie evenly.
_OUTER, _WIDEST_BORDER = 0.1, 0.33


class Likeness(NamedTuple):
    """How a column compares with the labels, in the `rows` where it is filled.

    Attributes
    ----------
    support : those of the rows that do not have the commonest label.
    unexplained : the share of the variance of the labels' ranks that the column's ranks leave.
    out_of_order : the fewest rows without which the column never falls, or never rises, as they do.
    has_gaps : whether its values may mark clusters of labels, and not bands cut from them.
    """

    rows: int
    support: int
    unexplained: float
    out_of_order: int
    has_gaps: bool


def likenesses(
    labels: np.ndarray, values: np.ndarray, most_unexplained: float, least_support: int
) -> Iterator[tuple[int, Likeness]]:
    """Of `values`, of shape (columns, rows), those that explain enough of the labels' variance."""
    for at in _suspects(labels, values):
        known = np.isfinite(values[at])
        own, column = labels[known], values[at, known].astype(np.float64)
        support = len(own) - int(np.unique(own, return_counts=True)[1].max(initial=0))
        if support < least_support or not (correlation := rank_correlation(column, own)):
            continue
        # Rounding a long tail ties most of its ranks, but keeps its variance.
        linear = np.corrcoef(column / np.abs(column).max(), own / np.abs(own).max())[0, 1]
        if 1 - max(correlation**2, linear**2) <= most_unexplained:
            order = np.lexsort((column := column * np.sign(correlation), own))
            errors = len(own) - _longest_rise(column[order])
            gaps = _has_gaps(column[order], own[order])
            yield at, Likeness(len(own), support, 1 - correlation**2, errors, gaps)


def in_order_of_labels(categories: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """A number for each row's category, which rises with that category's labels."""
    _, groups, sizes = np.unique(categories, return_inverse=True, return_counts=True)
    return (np.bincount(groups, ranks_of(labels)) / sizes)[groups]


def _suspects(labels: np.ndarray, values: np.ndarray) -> list[int]:
    """One quick test of all columns: whether the labels mostly rise or fall in a column's order."""
    ranks, n_rows = ranks_of(labels) - len(labels) / 2, len(labels)
    filled = np.count_nonzero(~np.isnan(values), axis=1)[:, None]  # the others are sorted last
    places = np.where(np.arange(n_rows) < filled, np.arange(n_rows) - (filled - 1) / 2, 0)
    concordance = np.abs((ranks[np.argsort(values, axis=1)] * places).sum(axis=1))
    best = np.sort(ranks) @ np.arange(n_rows) * (filled[:, 0] / n_rows) ** 2
    return np.flatnonzero(concordance > _LEAST_CONCORDANCE * best).tolist()


def _longest_rise(numbers: np.ndarray) -> int:
    """The length of the longest subsequence that never falls."""
    ends: list[float] = []
    for number in numbers.tolist():
        at = bisect_right(ends, number)
        ends[at : at + 1] = [number]
    return len(ends)


def _has_gaps(column: np.ndarray, rising_labels: np.ndarray) -> bool:
    """Whether the labels thin out between the column's values, as around a category's effects."""
    order = np.argsort(column, kind="stable")
    starts = np.flatnonzero(np.diff(column[order])) + 1
    if len(column) < _ROWS_A_BAND * (len(starts) + 1):
        return False
    bands = [band for band in np.split(rising_labels[order], starts) if len(band) >= _ROWS_A_BAND]
    low, middle, high = np.transpose([np.quantile(b, [_OUTER, 0.5, 1 - _OUTER]) for b in bands])
    are_wide = low[1:] - high[:-1] > _WIDEST_BORDER * np.diff(middle)
    is_unclear = len(starts) + 1 < _FEWEST_BANDS  # a band may itself hold several clusters
    return bool((low < high).any() and (is_unclear or 2 * are_wide.sum() > len(are_wide)))
