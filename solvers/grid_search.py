"""Reads an estimator's `Cs`, `cv`, `scoring` and `rule`, and chooses its model by them."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold, check_cv
from sklearn.utils import check_consistent_length

from lassoflow.core.errors import InputError
from lassoflow.solvers.condensing import condensed
from lassoflow.solvers.estimator_base import Training, first_C
from lassoflow.solvers.evaluation.choice import choose_C
from lassoflow.solvers.evaluation.folds import Fold, dealt
from lassoflow.solvers.evaluation.metrics import Estimate, Metric
from lassoflow.solvers.evaluation.validation import FoldValidation
from lassoflow.solvers.interface import Solution, smallest_useful_C
from lassoflow.solvers.problems import Candidate, Method, Problem
from lassoflow.solvers.pruning import Budget

AUTO_COUNT, AUTO_SPAN = 20, 1e5
# A grid that follows a number is solved so many times larger a C at a time, until the held-out
# loss is this share above its lowest. Past that, models only overfit more, and cost the most.
_FIRST_STAGE, _STAGE, _OVERFIT = 100, 10, 0.01
_FLAT = 1e-4  # a share of the loss
_RIDGE_START = 0.01  # of its unpenalised size, that a weight has where an L2 grid starts
_SKLEARN_METRICS = {
    "neg_log_loss": Metric.LOG_LOSS,
    "roc_auc": Metric.AUC,
    "average_precision": Metric.PR_AUC,
    "neg_mean_squared_error": Metric.RMSE,
    "neg_root_mean_squared_error": Metric.RMSE,
    "neg_mean_absolute_error": Metric.MAE,
}


class Validated(NamedTuple):
    """The candidates, each one's held-out score, and the certified fit of the chosen one."""

    candidates: list[Candidate]
    scores: np.ndarray
    fit: Solution


class GridSearch:
    """Solves a grid of C on all rows and on each fold's, and chooses among the models."""

    def __init__(self, estimator: Any, training: Training, groups: Any) -> None:
        scoring, rule, task = estimator.scoring, estimator.rule, training.task
        known = {metric.value: metric for metric in Metric} | _SKLEARN_METRICS
        self.grid = _grid(estimator.Cs, training)
        self.follows_data = not task.loss.has_classes and isinstance(estimator.Cs, str | Integral)
        if scoring not in known:
            names = (name for name, metric in known.items() if metric in task.metrics)
            raise InputError(f"scoring must be one of {', '.join(names)}, not {scoring!r}")
        if rule not in ("best", "one_standard_error"):
            raise InputError(f"rule must be 'best' or 'one_standard_error', not {rule!r}")
        self.training, self.metric, self.rule = training, task.metric(known[scoring]), rule
        folds, weights = _folds(estimator.cv, training, groups), training.sample_weights
        self.validation = FoldValidation(
            training.rows, folds, weights, target=task, labels=training.labels
        )

    def plain(self) -> Validated:
        """Chooses among the grid's models."""
        found, estimates = self._candidates()
        with self.training.solver() as solver:
            return self._choose(Problem(solver, self.training.penalty), found, estimates)

    def pruned(self, max_features: int | None) -> Validated:
        """Chooses among the grid's models, and those that pruning adds."""
        (found, _), budget = self._candidates(), Budget(max_features)
        best = found[np.argmin(self.validation.losses(found))]
        with self.validation.pruner(self.training.penalty, self.training.settings) as pruner:
            found += pruner.extend([], best.solution.penalty.C, budget)
            found = [*filter(budget.allows, found)]
            estimates = [*self.validation.estimates(found, self.metric)]
            return self._choose(pruner.problems[0], found, estimates, warn=False)

    def _candidates(self) -> tuple[list[Candidate], list[Estimate]]:
        """The grid's models and their scores. Only one solver is open at a time, to save memory."""
        penalty, validation, grid = self.training.penalty, self.validation, self.grid
        fitting = [condensed(rows, validation.target.loss) for rows in validation.fitting]
        found, estimates = list[Candidate](), list[Estimate]()
        end = _FIRST_STAGE * grid[0] if self.follows_data else np.inf
        while len(Cs := grid[len(found) :]):
            Cs, paths = Cs[: max(1, np.count_nonzero(Cs <= end))], []
            for k, rows in enumerate(fitting):
                with self.training.solver(rows) as solver:
                    paths.append(solver.path(penalty, Cs, known=[c.fits[k] for c in found]))
            new = [Candidate(Method(penalty.l1_ratio), fits) for fits in zip(*paths, strict=True)]
            found += new
            estimates += validation.estimates(new, self.metric)
            if self.follows_data and _has_overfit(estimates):
                break
            end = _STAGE * Cs[-1]
        return found, estimates

    def table(self, candidates: Sequence[Candidate]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The values of C, the numbers of features, and the scores by (fold, candidate).

        A score is NaN where a fold's rows do not define the metric.
        """
        validation, scores = self.validation, []
        ends = np.cumsum([len(held) for _, held in validation.folds])[:-1]
        for predictions in validation.predictions(candidates):
            arrays = validation.labels, predictions, validation.weights
            by_fold = zip(*(np.split(array, ends) for array in arrays), strict=True)
            scores.append(
                [validation.target.estimate(self.metric, *rows).value for rows in by_fold]
            )
        sizes = np.array([candidate.nnz for candidate in candidates])
        return self.grid[: len(candidates)], sizes, np.array(scores).T

    def _choose(
        self,
        problem: Problem,
        found: list[Candidate],
        estimates: list[Estimate],
        *,
        warn: bool = True,
    ) -> Validated:
        Cs, sizes = [c.solution.penalty.C for c in found], [c.nnz for c in found]
        choice = choose_C(Cs, sizes, estimates, rule=self.rule)
        # Plenty of rows often favour no penalty at all, which a number's grid comes close to.
        is_settled = self.follows_data and choice.edge == "largest" and _is_flat(estimates)
        if warn and choice.edge and not is_settled:
            warnings.warn(
                f"the chosen C={Cs[choice.index]:.3g} is the grid's {choice.edge}, so a better one "
                "may lie beyond it; give other Cs",
                stacklevel=4,
            )
        chosen = found[choice.index]
        scores = np.array([score.value for score in estimates])
        return Validated(found, scores, problem.refine(chosen.method, chosen.solution))


def _has_overfit(estimates: Sequence[Estimate]) -> bool:
    best, last = max(estimates, key=lambda found: found.merit), estimates[-1]
    return last.shortfall > (1 + _OVERFIT) * best.shortfall and best.beats(last, 1.0)


def _is_flat(estimates: Sequence[Estimate]) -> bool:
    return estimates[-2].shortfall - estimates[-1].shortfall <= _FLAT * estimates[0].shortfall


def _folds(cv: Any, training: Training, groups: Any) -> list[Fold]:
    rows, every = training.rows, np.arange(len(training.labels))
    if isinstance(cv, Integral) and not rows.n_classes:
        check_consistent_length(every, groups)
        units = every if groups is None else np.asarray(groups)
        if int(cv) < 2:
            raise InputError(f"cv must be 2 or more folds, not {cv}")
        if len(np.unique(units)) < 2:
            raise InputError("there is only 1 sample or group, too few to validate on; give C")
        return dealt(training.strata, units, int(cv), np.random.default_rng(0))
    if isinstance(cv, Integral):
        # Rows are often sorted by time or label; a fixed shuffle keeps fits repeatable.
        fewest = int(np.sort(np.bincount(rows.codes))[-2])
        if fewest < 2:
            raise InputError("a class has only 1 sample, too few to validate on; give C instead")
        kind = StratifiedKFold if groups is None else StratifiedGroupKFold
        cv = kind(min(int(cv), fewest), shuffle=True, random_state=0)
    grouping = {} if groups is None else {"groups": groups}
    splits = check_cv(cv, rows.codes, classifier=True).split(rows.X, rows.codes, **grouping)
    return [(every[train], every[held]) for train, held in splits]


def _grid(Cs: Any, training: Training) -> np.ndarray:
    if isinstance(Cs, str) and Cs != "auto":
        raise InputError(f"Cs must be 'auto', a count or values of C, not {Cs!r}")
    count = AUTO_COUNT if isinstance(Cs, str) else int(Cs) if isinstance(Cs, Integral) else None
    if (np.size(Cs) if count is None else count) < 1:
        raise InputError("Cs must be a positive count, or hold at least one value")
    if count is None:
        return np.unique(Cs)
    if not training.rows.n_classes:
        return _first_C_of_number(training) * np.geomspace(1, AUTO_SPAN, count)
    if isinstance(Cs, str):
        return (first_C(training) or 1.0) * np.geomspace(1, AUTO_SPAN, count)
    return np.geomspace(0.01, 100, count)


def _first_C_of_number(training: Training) -> float:
    """Where the first weight passes the L1 part of the penalty, and the L2 part lets it grow.

    The label's unit moves the two apart, so either may come last.
    """
    penalty, width = training.penalty, training.rows.X.shape[1]
    intercept = training.task.loss.null_intercept(training.responses)
    null = sp.csr_matrix((1, width)), np.array([intercept * training.settings.fit_intercept])
    with training.solver() as solver:
        first = penalty.l1_ratio * (smallest_useful_C(solver, replace(penalty, l1_ratio=1)) or 0)
        if penalty.l2 and (largest := solver.curvatures(null).max(initial=0)):
            first = max(first, _RIDGE_START * (1 - penalty.l1_ratio) / largest)
    return first or 1.0
