"""What the estimators share: posing the problem, finding C, and predicting from the weights."""

import warnings
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any, Self, get_args

import numpy as np
import scipy.sparse as sp
from scipy.special import log_softmax, softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from lassoflow.core.errors import InputError
from lassoflow.solvers.dispatch import open_solver
from lassoflow.solvers.evaluation.classification import Classification
from lassoflow.solvers.evaluation.regression import Regression, amounts
from lassoflow.solvers.evaluation.task import Task
from lassoflow.solvers.family import FamilyName
from lassoflow.solvers.interface import (
    Progress,
    Solution,
    Solver,
    SolverSettings,
    smallest_useful_C,
)
from lassoflow.solvers.losses import loss_of
from lassoflow.solvers.losses.interface import Loss, Responses, Units
from lassoflow.solvers.outcome import Outcome
from lassoflow.solvers.path import number_rows
from lassoflow.solvers.penalty import Penalty
from lassoflow.solvers.quantities import why_a_quantity
from lassoflow.solvers.rows.arrays import ArrayRows
from lassoflow.solvers.validation import check_penalty_factors, check_sample_weight, check_structure


class NoFeatures(np.ndarray):
    """The dense output of a selector that kept nothing, on which our models fit a constant.

    scikit-learn's conventions make them refuse a plain array with no columns, as a mistake.
    """


def validated(estimator: BaseEstimator, X: Any, y: Any = "no_validation", **options: Any) -> Any:
    """scikit-learn's `validate_data`, on a matrix that is known to be safe to convert."""
    check_structure(X)
    if type(X) is not np.ndarray and getattr(X, "shape", ())[1:] == (0,):
        X, options["ensure_min_features"] = sp.csr_matrix(X.shape), 0
    # Values are checked by `as_csr`, whose one-line message names the row and column.
    options.setdefault("ensure_all_finite", False)
    return validate_data(
        estimator, X, y, accept_sparse="csr", dtype=[np.float64, np.float32], **options
    )


def check_number_family(family: str) -> str:
    if loss_of(family).has_classes:
        raise InputError(f"the family {family!r} is for classes, so it needs a classifier")
    return family


def needs_positive(family: Any) -> bool:
    """Whether the family refuses negative labels. An unknown one is left for `fit` to refuse."""
    return family in get_args(FamilyName) and loss_of(family).link == "log"


def is_quantity(y: Any) -> bool:
    """Whether a selector takes `y` as a number, by the pipeline's rule, and not as classes."""
    if (y := np.asarray(y)).dtype.kind not in "iuf":
        return False
    labels, counts = np.unique(y.astype(float), return_counts=True)
    # To scikit-learn, a fraction is never a class.
    return bool((labels != labels.round()).any() or why_a_quantity(labels, counts))


class LinearClassifier(ClassifierMixin, BaseEstimator):
    """With two classes `coef_` has one row, which scores the second class."""

    classes_: np.ndarray
    coef_: np.ndarray
    intercept_: np.ndarray

    def decision_function(self, X: Any) -> np.ndarray:
        """Scores of shape (n, K), or with two classes the second one's log odds."""
        scores = self._scores(X)
        return scores[:, 1] if len(self.classes_) == 2 else scores

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest label of each row of `X` (rows, features)."""
        best = self._scores(X).argmax(axis=1)
        return self.classes_[best]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Probabilities of shape (rows, classes), in the order of `classes_`."""
        return softmax(self._scores(X), axis=1)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logarithms of `predict_proba`."""
        return log_softmax(self._scores(X), axis=1)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _keep(self, classes: np.ndarray, solution: Solution) -> Self:
        self.classes_, self.coef_ = classes, solution.coef.toarray()
        self.intercept_, self.objective_ = solution.intercept, solution.objective
        self.dual_gap_, self.outcome_, self.n_iter_ = solution.gap, solution.outcome, solution.steps
        warn_unless_converged(solution, stacklevel=4)
        return self

    def _scores(self, X: Any) -> np.ndarray:
        check_is_fitted(self, "coef_")
        X = validated(self, X, reset=False, ensure_all_finite=True)
        scores = X @ self.coef_.T + self.intercept_
        return np.pad(scores, [(0, 0), (len(self.classes_) - len(self.coef_), 0)])


def warn_unless_converged(solution: Solution, stacklevel: int) -> None:
    if solution.outcome != Outcome.CONVERGED:
        proof = "" if solution.gap is None else f" with a duality gap of {solution.gap:.2g}"
        message = f"the solver ended {solution.outcome}{proof}; raise max_iter or tol"
        warnings.warn(message, ConvergenceWarning, stacklevel=stacklevel)


_SIZE_GRID_SPAN, _SIZE_GRID_POINTS = 1e6, 16
_STRATA = 5


class _Numbers(Regression):
    def __init__(self, loss: Loss, units: Units | None = None) -> None:
        self._loss, self._units = loss, units or Units()

    @property
    def loss(self) -> Loss:
        return self._loss

    @property
    def units(self) -> Units:
        return self._units


@dataclass(frozen=True)
class Training:
    """An estimator's checked rows and options.

    `labels` are the `task`'s, and `sample_weights` leaves out class weights and exposures.
    """

    rows: ArrayRows
    task: Task
    labels: np.ndarray
    sample_weights: np.ndarray
    penalty: Penalty
    settings: SolverSettings

    @classmethod
    def of(
        cls,
        estimator: Any,
        X: Any,
        y: Any,
        sample_weight: Any,
        family: str = "logistic",
        exposure: Any = None,
    ) -> "Training":
        settings = SolverSettings(
            fit_intercept=estimator.fit_intercept, gap=estimator.tol, max_steps=estimator.max_iter
        )
        loss = loss_of(family, getattr(estimator, "power", None))
        names, class_weight = getattr(X, "columns", None), getattr(estimator, "class_weight", None)
        X, y = validated(estimator, X, y)
        task: Task
        if loss.has_classes:
            if exposure is not None:
                raise InputError("exposure needs a label that is a number, not classes")
            rows = ArrayRows.checked(X, y, sample_weight, class_weight, estimator.n_jobs)
            task, labels = Classification(), rows.codes
        else:
            if class_weight is not None:
                raise InputError("class_weight needs the family 'logistic'")
            rows = number_rows(loss, X, y, sample_weight, exposure, estimator.n_jobs)
            task, labels = _Numbers(loss), amounts(y, 1.0 if exposure is None else exposure)
        factors = check_penalty_factors(estimator.penalty_factors, X.shape[1], names)
        weights = check_sample_weight(sample_weight, len(y))
        return cls(rows, task, labels, weights, Penalty(1.0, estimator.l1_ratio, factors), settings)

    @property
    def responses(self) -> Responses:
        rows = self.rows
        return Responses(rows.codes, rows.weights, 0.0 if rows.offsets is None else rows.offsets)

    @property
    def strata(self) -> np.ndarray:
        """Each row's class or range of values, which folds and subsamples share out evenly."""
        if self.rows.n_classes:
            return self.rows.codes
        edges = np.quantile(self.rows.codes, np.arange(1, _STRATA) / _STRATA, method="lower")
        return np.searchsorted(edges, self.rows.codes)

    def standardised(self) -> "Training":
        """With numbers in the `task.units` that the loss chooses, whatever the user's are."""
        if (loss := self.task.loss).has_classes:
            return self
        units = loss.units(self.responses, self.settings.fit_intercept)
        labels, _, offset = loss.standardised(self.responses, units)
        rows = replace(self.rows, codes=labels, offsets=np.full(len(labels), offset))
        return replace(self, rows=rows, task=_Numbers(loss, units))

    def solver(self, rows: ArrayRows | None = None) -> AbstractContextManager[Solver]:
        """On all rows, or on a subset."""
        return open_solver(rows or self.rows, self.penalty, self.settings, self.task.loss)


def fit_for_size(training: Training, solver: Solver, n_features: int) -> Solution:
    """About the smallest C that selects `n_features`, by a coarse grid and then a fine one."""

    def past_enough(progress: Progress) -> range:
        enough = np.flatnonzero(progress.finished & (progress.nnz >= n_features))
        return range(enough[0] + 1 if len(enough) else _SIZE_GRID_POINTS, _SIZE_GRID_POINTS)

    low = smallest_useful_C(solver, training.penalty) or 1.0
    high = low * _SIZE_GRID_SPAN
    for _ in range(2):
        grid = np.geomspace(low, high, _SIZE_GRID_POINTS + 1)
        path = solver.path(training.penalty, grid[1:], callback=past_enough)
        if (found := next((fit for fit in path if len(fit.support) >= n_features), None)) is None:
            return path[-1]
        low, high = grid[grid < found.penalty.C][-1], found.penalty.C
    assert found is not None
    return found


def first_C(training: Training) -> float | None:
    with training.solver() as solver:
        return smallest_useful_C(solver, training.penalty)


def warn_if_empty(training: Training, fit: Solution) -> None:
    if fit.coef.nnz:
        return
    first = first_C(training)
    advice = (
        f"the first enters above C={first:.3g}"
        if first
        else "no C would, since none is correlated with the labels"
    )
    warnings.warn(f"C={fit.penalty.C:.3g} selects no feature; {advice}", stacklevel=3)
