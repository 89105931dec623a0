"""The rules that choose C and the decision threshold from validation rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from lassoflow.core.errors import InputError
from lassoflow.solvers.evaluation.metrics import Estimate, Ranking

Rule = Literal["bounded", "one_standard_error", "best"]
ThresholdTarget = Literal["accuracy", "f1", "precision", "recall", "false_positive_rate"]

# The lead, in paired standard errors, that makes one model clearly better than another.
CLEARLY = 2.0
MOST_COST = 0.02  # of the best model's shortfall, which is all that a `bounded` choice gives up
FEW_UNITS = 10  # fewer say too little of their own spread for a search to steer by it


@dataclass(frozen=True)
class Choice:
    """Positions in the grid of C values."""

    index: int
    best: int
    edge: Literal["smallest", "largest"] | None  # the end past which a better choice may lie


def for_search(found: Estimate) -> Estimate:
    """With the error that tells a search's models apart: by rows, if the units are few.

    Over three days, even a model without features is often within one error of the best.
    """
    return found.by_unit(None) if found.units and found.units.count < FEW_UNITS else found


def choose_C(
    Cs: Sequence[float] | np.ndarray,
    nnz: Sequence[int] | np.ndarray,
    estimates: Sequence[Estimate],
    *,
    rule: Rule = "one_standard_error",
    eligible: Sequence[bool] | np.ndarray | None = None,
) -> Choice:
    """The best eligible model, or the sparsest within one paired standard error of it.

    Few rows leave that error wide, so the rule "bounded" also limits what sparsity may cost.

    `estimates` holds one metric for each C, all on the same rows. Of equally sparse models the
    better one wins, and then the smaller C.
    """
    candidates = [k for k in range(len(Cs)) if eligible is None or eligible[k]]
    if not candidates:
        raise InputError("no value of C is eligible")
    if any(np.isnan(estimates[k].value) for k in candidates):
        raise InputError("the validation rows do not define the metric: their labels must differ")
    best = min(candidates, key=lambda k: (-estimates[k].merit, nnz[k], Cs[k]))
    index = best
    if rule != "best":
        leader = for_search(estimates[best])
        if rule == "bounded":  # but no features are kept that chance alone may have favoured
            most = (1 + MOST_COST) * leader.shortfall
            candidates = [k for k in candidates if estimates[k].shortfall <= most or not nnz[k]]
        candidates.sort(key=lambda k: (nnz[k], -estimates[k].merit, Cs[k]))
        index = next((k for k in candidates if not leader.beats(estimates[k], 1.0)), best)
    if len(Cs) > 1 and Cs[index] == max(Cs):
        return Choice(index, best, "largest")
    if len(Cs) > 1 and Cs[index] == min(Cs) and nnz[index] > 0:
        return Choice(index, best, "smallest")
    return Choice(index, best, None)


def choose_threshold(
    labels: np.ndarray,
    probabilities: np.ndarray,
    weights: np.ndarray,
    target: ThresholdTarget,
    value: float = 0.5,
) -> float | None:
    """The threshold on the positive class's probability that serves `target` on these rows.

    Accuracy and F1 are maximised. For precision and false-positive rate it gives the most recall
    that holds `value`; for recall, the fewest false positives. None if no threshold holds it.
    """
    ranking = Ranking.of(labels == 1, probabilities, weights, exact=True)
    # Cut k flags the k highest scores; its threshold lies midway to the next one.
    bounds = np.concatenate([[1.0], ranking.scores, [0.0]])
    hits = np.append(0, np.cumsum(ranking.positives))
    false_alarms = np.append(0, np.cumsum(ranking.negatives))
    slack = 1e-12
    if target == "accuracy":
        merit = hits - false_alarms
    elif target == "f1":
        merit = hits / (hits + false_alarms + hits[-1])
    elif target == "recall":
        merit = np.where(hits >= value * hits[-1] - slack, -false_alarms, -np.inf)
    elif target == "precision":
        merit = np.where(np.append(0, ranking.precision) >= value - slack, hits, -np.inf)
    else:
        merit = np.where(false_alarms <= value * false_alarms[-1] + slack, hits, -np.inf)
    cut = int(np.argmax(merit))
    if merit[cut] == -np.inf:
        return None
    above, below = bounds[cut], bounds[cut + 1]
    return float(min((above + below) / 2, max(np.nextafter(above, 0), below)))
