"""Ways for an estimator to find its C: cross-validation, or a wanted number of features."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import StratifiedKFold, check_cv

from lassoflow.core.errors import InputError
from lassoflow.solvers.evaluation.choice import Rule, choose_C
from lassoflow.solvers.evaluation.metrics import Metric, estimate, to_probabilities
from lassoflow.solvers.fitter import Fit, Fitter, Training

_SKLEARN_METRICS = {
    "neg_log_loss": Metric.LOG_LOSS,
    "roc_auc": Metric.AUC,
    "average_precision": Metric.PR_AUC,
}
_SIZE_GRID_SPAN, _SIZE_GRID_POINTS = 1e6, 16


@dataclass(frozen=True)
class Validated:
    """For each C, rising: its score on held-out rows, and its fit on all rows."""

    Cs: np.ndarray
    scores: np.ndarray
    fits: list[Fit]
    chosen: int


def cross_validate(
    training: Training, fitter: Fitter, Cs: Any, cv: Any, scoring: str, rule: Rule
) -> Validated:
    """Score each C on the held-out rows of all folds together, and apply the rule."""
    grid, metric = _grid(Cs), _metric(scoring)
    if rule not in ("best", "one_standard_error"):
        raise InputError(f"rule must be 'best' or 'one_standard_error', not {rule!r}")
    held_out, margins = [], []
    every_row = np.arange(len(training.codes))
    for train, test in _folds(cv, training):
        with training.subset(every_row[train]).fitter() as fold:
            margins.append([fit.margins(training.X)[test] for fit in fold.path(grid)])
        held_out.append(test)
    rows = np.concatenate(held_out)
    labels, weights = training.codes[rows], training.sample_weights[rows]
    estimates = [
        estimate(metric, labels, to_probabilities(np.concatenate(by_fold)), weights)
        for by_fold in zip(*margins, strict=True)
    ]
    fits = list(fitter.path(grid))
    choice = choose_C(grid, [len(fit.support) for fit in fits], estimates, rule=rule)
    return Validated(grid, np.array([score.value for score in estimates]), fits, choice.index)


def fit_for_size(training: Training, fitter: Fitter, n_features: int) -> tuple[float, Fit]:
    """About the smallest C that selects `n_features`, by a coarse grid and then a fine one."""
    low = smallest_useful_C(training)
    high = low * _SIZE_GRID_SPAN
    for _ in range(2):
        grid = np.geomspace(low, high, _SIZE_GRID_POINTS + 1)
        fits = fitter.path(grid[1:], n_features)
        enough = [k for k, fit in enumerate(fits) if len(fit.support) >= n_features]
        if not enough:
            return high, fits[-1]
        low, high = grid[enough[0]], grid[enough[0] + 1]
    return high, fits[enough[0]]


def smallest_useful_C(training: Training) -> float:
    """Below this C, no feature's gradient at the base rate reaches the penalty."""
    is_class = training.codes[:, None] == np.arange(len(training.classes))
    shares = np.average(is_class, axis=0, weights=training.weights)
    base_rate = shares if training.fit_intercept else 1 / len(shares)
    gradient = np.abs(training.X.T @ ((is_class - base_rate) * training.weights[:, None]))
    gradient = gradient.max(axis=1)
    if training.factors is not None:
        gradient = gradient[training.factors > 0] / training.factors[training.factors > 0]
    return max(training.l1_ratio, 1e-3) / (gradient.max(initial=0) or 1)


def _grid(Cs: Any) -> np.ndarray:
    grid = np.geomspace(0.01, 100, max(int(Cs), 0)) if isinstance(Cs, Integral) else np.unique(Cs)
    if not grid.size:
        raise InputError("Cs must be a positive count, or hold at least one value")
    return grid


def _metric(scoring: str) -> Metric:
    known = {metric.value: metric for metric in Metric} | _SKLEARN_METRICS
    if scoring not in known:
        raise InputError(f"scoring must be one of {', '.join(known)}, not {scoring!r}")
    return known[scoring]


def _folds(cv: Any, training: Training) -> Any:
    if isinstance(cv, Integral):
        # Rows are often sorted by time or label; a fixed shuffle keeps fits repeatable.
        fewest = int(np.sort(np.bincount(training.codes))[-2])
        if fewest < 2:
            raise InputError("a class has only 1 sample, too few to validate on; give C instead")
        cv = StratifiedKFold(min(int(cv), fewest), shuffle=True, random_state=0)
    return check_cv(cv, training.codes, classifier=True).split(training.X, training.codes)
