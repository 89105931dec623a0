"""Reads an estimator's `Cs`, `cv`, `scoring` and `rule`, and chooses its model by them."""

import warnings
from collections.abc import Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold, check_cv

from lassoflow.core.errors import InputError
from lassoflow.solvers.dispatch import open_solver
from lassoflow.solvers.estimator_base import Training, first_C
from lassoflow.solvers.evaluation.choice import choose_C
from lassoflow.solvers.evaluation.folds import Fold
from lassoflow.solvers.evaluation.metrics import Metric, estimate
from lassoflow.solvers.evaluation.validation import FoldValidation
from lassoflow.solvers.interface import Solution
from lassoflow.solvers.pruning import Budget, Candidate, Method, Problem
from lassoflow.solvers.rows.arrays import ArrayRows

AUTO_COUNT, AUTO_SPAN = 20, 1e5
_SKLEARN_METRICS = {
    "neg_log_loss": Metric.LOG_LOSS,
    "roc_auc": Metric.AUC,
    "average_precision": Metric.PR_AUC,
}


class Validated(NamedTuple):
    """The candidates, each one's held-out score, and the certified fit of the chosen one."""

    candidates: list[Candidate]
    scores: np.ndarray
    fit: Solution


class GridSearch:
    """Solves a grid of C on all rows and on each fold's, and chooses among the models."""

    def __init__(self, estimator: Any, training: Training, groups: Any) -> None:
        scoring, rule = estimator.scoring, estimator.rule
        known = {metric.value: metric for metric in Metric} | _SKLEARN_METRICS
        self.grid = _grid(estimator.Cs, training)
        if scoring not in known:
            raise InputError(f"scoring must be one of {', '.join(known)}, not {scoring!r}")
        if rule not in ("best", "one_standard_error"):
            raise InputError(f"rule must be 'best' or 'one_standard_error', not {rule!r}")
        self.training, self.metric, self.rule = training, known[scoring], rule
        folds = _folds(estimator.cv, training.rows, groups)
        self.validation = FoldValidation(training.rows, folds, training.sample_weights)

    def plain(self) -> Validated:
        """Chooses among the grid's models. Only one solver is open at a time, to save memory."""
        penalty, paths = self.training.penalty, []
        for rows in self.validation.fitting[1:]:
            with open_solver(rows, penalty, self.training.settings) as solver:
                paths.append(solver.path(penalty, self.grid))
        with self.training.solver() as solver:
            fits = zip(solver.path(penalty, self.grid), *paths, strict=True)
            found = [Candidate(Method(penalty.l1_ratio), same_C) for same_C in fits]
            return self._choose(Problem(solver, penalty), found)

    def pruned(self, max_features: int | None) -> Validated:
        """Chooses among the grid's models, and those that pruning adds."""
        penalty, budget = self.training.penalty, Budget(max_features)
        with self.validation.pruner(penalty, self.training.settings) as pruner:
            found = pruner.path(Method(penalty.l1_ratio), self.grid.tolist())
            found += pruner.extend([], min(found, key=lambda c: c.loss).solution.penalty.C, budget)
            return self._choose(pruner.problems[0], [*filter(budget.allows, found)], warn=False)

    def fold_scores(self, candidates: Sequence[Candidate]) -> np.ndarray:
        """(folds, candidates). NaN where a fold's rows do not define the metric."""
        validation, scores = self.validation, []
        ends = np.cumsum([len(held) for _, held in validation.folds])[:-1]
        for probabilities in validation.predictions(candidates):
            arrays = validation.labels, probabilities, validation.weights
            by_fold = zip(*(np.split(array, ends) for array in arrays), strict=True)
            scores.append([estimate(self.metric, *rows).value for rows in by_fold])
        return np.array(scores).T

    def _choose(self, problem: Problem, found: list[Candidate], *, warn: bool = True) -> Validated:
        estimates = list(self.validation.estimates(found, self.metric))
        Cs, sizes = [c.solution.penalty.C for c in found], [c.nnz for c in found]
        choice = choose_C(Cs, sizes, estimates, rule=self.rule)
        if warn and choice.edge:
            warnings.warn(
                f"the chosen C={Cs[choice.index]:.3g} is the grid's {choice.edge}, so a better one "
                "may lie beyond it; give other Cs",
                stacklevel=4,
            )
        chosen = found[choice.index]
        scores = np.array([score.value for score in estimates])
        return Validated(found, scores, problem.refine(chosen.method, chosen.solution))


def _folds(cv: Any, rows: ArrayRows, groups: Any) -> list[Fold]:
    if isinstance(cv, Integral):
        # Rows are often sorted by time or label; a fixed shuffle keeps fits repeatable.
        fewest = int(np.sort(np.bincount(rows.codes))[-2])
        if fewest < 2:
            raise InputError("a class has only 1 sample, too few to validate on; give C instead")
        kind = StratifiedKFold if groups is None else StratifiedGroupKFold
        cv = kind(min(int(cv), fewest), shuffle=True, random_state=0)
    grouping = {} if groups is None else {"groups": groups}
    splits = check_cv(cv, rows.codes, classifier=True).split(rows.X, rows.codes, **grouping)
    every = np.arange(len(rows.codes))
    return [(every[train], every[held]) for train, held in splits]


def _grid(Cs: Any, training: Training) -> np.ndarray:
    if isinstance(Cs, str):
        if Cs != "auto":
            raise InputError(f"Cs must be 'auto', a count or values of C, not {Cs!r}")
        return (first_C(training) or 1.0) * np.geomspace(1, AUTO_SPAN, AUTO_COUNT)
    grid = np.geomspace(0.01, 100, max(int(Cs), 0)) if isinstance(Cs, Integral) else np.unique(Cs)
    if not grid.size:
        raise InputError("Cs must be a positive count, or hold at least one value")
    return grid
