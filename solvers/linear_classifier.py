"""What every estimator shares once it has `classes_`, `coef_` and `intercept_`."""

import warnings
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from scipy.special import log_softmax, softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from lassoflow.solvers.interface import Solution
from lassoflow.solvers.outcome import Outcome
from lassoflow.solvers.validation import check_structure


class NoFeatures(np.ndarray):
    """The dense output of a selector that kept nothing, on which classifiers fit the base rate.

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
