"""Which raw columns matter: the loss of a model that is fitted again without each of them."""

from collections import defaultdict

import numpy as np

from lassoflow.core.storage import Value
from lassoflow.solvers.problems import Candidate
from lassoflow.training.problem import TrainingProblem

MOST_REFITS = 40


class ColumnUse(Value):
    """How many selected features read a column, and the rise in validation loss without them.

    Where very many columns are used, only those with the largest weights have a `loss`.
    """

    column: str
    features: int
    loss: float | None = None
    error: float | None = None


def column_uses(problem: TrainingProblem, chosen: Candidate) -> list[ColumnUse]:
    """The columns that `chosen` uses, the most important first."""
    featurizer, model = problem.data.store.featurizer, chosen.solution
    features: dict[str, list[int]] = defaultdict(list)
    for feature in np.unique(np.concatenate([fit.support for fit in chosen.fits])):
        for name in featurizer.families[featurizer.vocabulary.family[feature]].inputs:
            features[name].append(feature)
    counts = {name: int(np.isin(found, model.support).sum()) for name, found in features.items()}
    used = sorted(filter(counts.get, counts), key=lambda n: -abs(model.coef[:, features[n]]).sum())
    with problem.pruner() as pruner:
        refits = pruner.without(chosen, [np.array(features[n]) for n in used[:MOST_REFITS]])
    whole, *others = problem.validation.estimates(refits, problem.target.loss_metric)
    measured = [
        ColumnUse(
            column=n, features=counts[n], loss=e.value - whole.value, error=e.paired_error(whole)
        )
        for n, e in zip(used, others, strict=False)
    ]
    rest = [ColumnUse(column=name, features=counts[name]) for name in used[MOST_REFITS:]]
    return sorted(measured, key=lambda use: -(use.loss or 0)) + rest
