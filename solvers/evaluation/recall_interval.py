"""The interval of `recall_at_fpr`, whose threshold may rest on very few negatives.

At a rate of 1%, one of a hundred negatives sets the threshold, and no derivative says how far off
that is. So the threshold gets bounds of its own, from the negatives' order.
"""

import numpy as np
from scipy.special import bdtrik, logit

from lassoflow.solvers.evaluation.metrics import (
    SMALLEST_PROBABILITY,
    Estimate,
    Ranking,
    weighted_mean,
    wilson,
)

_TAIL = 0.1  # the highest share of the negatives, whose spacing says how far higher ones lie
_FEWEST_IN_TAIL = 5


def recall_interval(
    found: Estimate, labels: np.ndarray, probabilities: np.ndarray, weights: np.ndarray, rows: float
) -> tuple[float, float]:
    """At 95%, and no narrower than `found`'s own. It rests on so many independent `rows`."""
    codes = [1] if probabilities.shape[1] == 2 else np.unique(labels[weights > 0])
    ends = [_by_threshold(found, labels == k, probabilities[:, k], weights) for k in codes]
    by_positives = wilson(found.value, max(rows, 1) * len(codes))
    down, up = np.hypot(np.mean(ends, axis=0) - found.value, np.array(by_positives) - found.value)
    low, high = found.interval(rows)
    return float(np.clip(found.value - down, 0, low)), float(np.clip(found.value + up, high, 1))


def _by_threshold(
    found: Estimate, is_positive: np.ndarray, scores: np.ndarray, weights: np.ndarray
) -> tuple[float, float]:
    """One class's recall at the highest and the lowest threshold that may be the true one."""
    rate = found.false_positive_rate
    assert rate
    ranking, negatives = Ranking.of(is_positive, scores, weights), weights * ~is_positive
    rates, recalls = ranking.false_positive_rate, np.append(0, ranking.recall)
    margins = logit(np.clip(ranking.scores, SMALLEST_PROBABILITY, 1 - SMALLEST_PROBABILITY))
    beyond = weighted_mean(ranking.cell // 2 <= np.searchsorted(rates, rate), negatives)
    beyond = beyond.by_unit(found.units.of_row if found.units else None)
    count = np.ceil(negatives.sum() ** 2 / (negatives @ negatives) / beyond.design_effect)
    least, most = np.ceil(bdtrik([0.025, 0.975], count, rate)) / count
    high = recalls[np.searchsorted(rates, most + 0.5 / count, side="right")]
    if least > 0:
        return recalls[np.searchsorted(rates, least - 0.5 / count, side="right")], high
    # Even the highest negative may lie below the threshold. Their tail is taken to fall
    # exponentially in the log odds.
    edge = min(np.searchsorted(rates, max(_TAIL, _FEWEST_IN_TAIL / count)), len(rates) - 1)
    tail = ranking.negatives[:edge]
    scale = np.average(margins[:edge] - margins[edge], weights=tail) if tail.any() else 0.0
    further = scale * np.log(max((1 - 0.025 ** (1 / count)) / rate, 1))
    highest = margins[np.argmax(rates > 0)]
    return recalls[np.count_nonzero(margins > highest + further)], high
