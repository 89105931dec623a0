"""Settles by a trial whether the effects on a positive, skewed label add or multiply."""

from lassoflow.datasets.targets.choice import AnyTarget
from lassoflow.solvers.evaluation.choice import CLEARLY, for_search
from lassoflow.solvers.evaluation.metrics import Metric
from lassoflow.training.discovery.trials import Trials


def better_target(trials: Trials) -> AnyTarget:
    """The rows' rival target, unless their own has a clearly lower squared error.

    Where they tie, the log link is less swayed by the largest labels and predicts none below 0.
    """
    own, rival = trials.rows.target, trials.rows.rival
    assert rival
    adding, multiplying = (
        trials.fit(trials.rows.families, target=target, metric=Metric.RMSE).judged
        for target in (own, rival)
    )
    if for_search(adding).beats(multiplying, CLEARLY):
        return own.model_copy(update={"reason": f"{own.reason}, and it did better than gamma"})
    return rival
