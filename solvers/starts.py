"""Where a solve starts, given the results at other values of C."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp

from lassoflow.solvers.interface import Solution, Weights

_FORESIGHT = 0.8  # of the way along the line through two results; the path bends away from it

# The places of the non-zero weights, their values, and the intercepts.
Point = tuple[np.ndarray, np.ndarray, Any]


def on_line(Cs: Sequence[float], point_at: Callable[[int], Point], C: float) -> Point:
    """On the line, by log C, through the points at the two nearest of the rising `Cs`.

    Past the last of them it goes at most one step further, and no weight changes its sign.
    """
    above = min(bisect_left(Cs, C), len(Cs) - 1)
    if not above:
        return point_at(0)
    low_places, low_values, low_intercept = point_at(above - 1)
    high_places, high_values, high_intercept = point_at(above)
    places, inverse = np.unique(np.concatenate([low_places, high_places]), return_inverse=True)
    low, high = np.zeros((2, len(places)))
    low[inverse[: len(low_places)]], high[inverse[len(low_places) :]] = low_values, high_values
    step, past = np.diff(np.log([Cs[above - 1], Cs[above], C]))
    share = 0 if not step else past / step if past < 0 else _FORESIGHT * min(past / step, 1)
    values = high + share * (high - low)
    kept = values * high > 0 if past > 0 else values != 0
    return places[kept], values[kept], high_intercept + share * (high_intercept - low_intercept)


def predicted(known: Sequence[Solution], C: float) -> Weights:
    """The same for whole solutions."""
    shape = known[0].coef.shape

    def point_at(k: int) -> Point:
        coef = known[k].coef.tocoo()
        return np.ravel_multi_index((coef.row, coef.col), shape), coef.data, known[k].intercept

    places, values, intercept = on_line([fit.penalty.C for fit in known], point_at, C)
    return sp.csr_matrix((values, np.unravel_index(places, shape)), shape), intercept
