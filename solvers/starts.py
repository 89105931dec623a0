"""Where a solve starts, given the results at other values of C."""

from bisect import bisect_left
from collections.abc import Sequence

import numpy as np

from lassoflow.solvers.interface import Solution, Weights

_FORESIGHT = 0.8  # of the way along the line through two results; the path bends away from it


def predicted(known: Sequence[Solution], C: float) -> Weights:
    """On the line, by log C, through the two nearest of `known`, whose values of C rise.

    Past the last of them it goes at most one step further, and no weight changes its sign.
    """
    above = bisect_left(known, C, key=lambda fit: fit.penalty.C)
    if not above or len(known) == 1:
        return known[0].weights
    low, high = known[min(above, len(known) - 1) - 1 :][:2]
    step, past = np.diff(np.log([low.penalty.C, high.penalty.C, C]))
    share = 0 if not step else past / step if past < 0 else _FORESIGHT * min(past / step, 1)
    coef = high.coef + share * (high.coef - low.coef)
    if past > 0:
        coef = coef.multiply(coef.multiply(high.coef) > 0).tocsr()
    return coef, high.intercept + share * (high.intercept - low.intercept)
