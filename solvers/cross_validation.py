"""How the estimators choose a model: by the rows that folds hold out."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold, check_cv

from lassoflow.core.errors import InputError
from lassoflow.solvers.estimator_base import Training, first_C
from lassoflow.solvers.evaluation.choice import choose_C
from lassoflow.solvers.evaluation.folds import Folds
from lassoflow.solvers.evaluation.metrics import Estimate, Metric, estimate, to_probabilities
from lassoflow.solvers.interface import Solution
from lassoflow.solvers.pruning import Budget, Candidate, Method, Problem, Pruner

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


@dataclass
class CrossValidation:
    """Under an estimator's `Cs`, `cv`, `scoring` and `rule`."""

    estimator: Any
    training: Training
    groups: Any

    def __post_init__(self) -> None:
        scoring, rule = self.estimator.scoring, self.estimator.rule
        known = {metric.value: metric for metric in Metric} | _SKLEARN_METRICS
        self.grid = self._grid(self.estimator.Cs)
        if scoring not in known:
            raise InputError(f"scoring must be one of {', '.join(known)}, not {scoring!r}")
        if rule not in ("best", "one_standard_error"):
            raise InputError(f"rule must be 'best' or 'one_standard_error', not {rule!r}")
        self.metric = known[scoring]

    @cached_property
    def folds(self) -> Folds:
        cv, rows = self.estimator.cv, self.training.rows
        if isinstance(cv, Integral):
            # Rows are often sorted by time or label; a fixed shuffle keeps fits repeatable.
            fewest = int(np.sort(np.bincount(rows.codes))[-2])
            if fewest < 2:
                raise InputError(
                    "a class has only 1 sample, too few to validate on; give C instead"
                )
            kind = StratifiedKFold if self.groups is None else StratifiedGroupKFold
            cv = kind(min(int(cv), fewest), shuffle=True, random_state=0)
        grouping = {} if self.groups is None else {"groups": self.groups}
        splits = check_cv(cv, rows.codes, classifier=True).split(rows.X, rows.codes, **grouping)
        every = np.arange(len(rows.codes))
        return Folds(rows, [(every[train], every[held]) for train, held in splits])

    def plain(self) -> Validated:
        """Chooses among the grid's models. Only one fold's solver is open at a time."""
        training, paths = self.training, []
        for train, _ in self.folds.folds:
            with training.solver(training.rows.subset(train)) as solver:
                paths.append(solver.path(training.penalty, self.grid))
        with training.solver() as solver:
            fits = zip(solver.path(training.penalty, self.grid), *paths, strict=True)
            found = [Candidate(Method(training.penalty.l1_ratio), own) for own in fits]
            return self._choose(Problem(solver, training.penalty), found)

    def pruned(self, max_features: int | None) -> Validated:
        """Chooses among the grid's models, and those that pruning adds."""
        training, budget = self.training, Budget(max_features)

        def losses(candidates: Sequence[Candidate]) -> list[float]:
            return [self._estimate(c, Metric.LOG_LOSS).value for c in candidates]

        with self.folds.problems(training.penalty, training.settings) as problems:
            pruner = Pruner(problems, losses)
            found = pruner.path(Method(training.penalty.l1_ratio), self.grid.tolist())
            found += pruner.extend([], min(found, key=lambda c: c.loss).solution.penalty.C, budget)
            return self._choose(problems[0], list(filter(budget.allows, found)), warn=False)

    def fold_scores(self, candidates: Sequence[Candidate]) -> np.ndarray:
        """(folds, candidates). NaN where a fold's rows do not define the metric."""
        ends = np.cumsum([len(held) for _, held in self.folds.folds])[:-1]
        parts = np.split(np.arange(len(self.folds.held_out)), ends)
        return np.array(
            [[self._estimate(c, self.metric, part).value for c in candidates] for part in parts]
        )

    def _choose(self, problem: Problem, found: list[Candidate], *, warn: bool = True) -> Validated:
        estimates = [self.folds.by_row(self._estimate(c, self.metric)) for c in found]
        Cs, sizes = [c.solution.penalty.C for c in found], [c.nnz for c in found]
        choice = choose_C(Cs, sizes, estimates, rule=self.estimator.rule)
        if warn and choice.edge:
            warnings.warn(
                f"the chosen C={Cs[choice.index]:.3g} is the grid's {choice.edge}, so a better one "
                "may lie beyond it; give other Cs",
                stacklevel=4,
            )
        chosen = found[choice.index]
        scores = np.array([score.value for score in estimates])
        return Validated(found, scores, problem.refine(chosen.method, chosen.solution))

    def _estimate(self, candidate: Candidate, metric: Metric, part: Any = slice(None)) -> Estimate:
        held, margins = self.folds.held_out[part], self.folds.margins(candidate.fits[1:])[part]
        labels, weights = self.training.rows.codes[held], self.training.sample_weights[held]
        return estimate(metric, labels, to_probabilities(margins), weights)

    def _grid(self, Cs: Any) -> np.ndarray:
        if isinstance(Cs, str):
            if Cs != "auto":
                raise InputError(f"Cs must be 'auto', a count or values of C, not {Cs!r}")
            return (first_C(self.training) or 1.0) * np.geomspace(1, AUTO_SPAN, AUTO_COUNT)
        is_count = isinstance(Cs, Integral)
        grid = np.geomspace(0.01, 100, max(int(Cs), 0)) if is_count else np.unique(Cs)
        if not grid.size:
            raise InputError("Cs must be a positive count, or hold at least one value")
        return grid
