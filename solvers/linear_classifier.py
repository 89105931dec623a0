"""What every estimator shares once it has `classes_`, `coef_` and `intercept_`."""

import warnings
from typing import Any

import numpy as np
from scipy.special import log_softmax, softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from lassoflow.solvers.outcome import Outcome

# Values are checked by `as_csr`, whose one-line message names the row and column.
ACCEPTED: dict[str, Any] = {
    "accept_sparse": "csr",
    "dtype": [np.float64, np.float32],
    "ensure_all_finite": False,
}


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
        best = self._scores(X).argmax(axis=1)
        return self.classes_[best]

    def predict_proba(self, X: Any) -> np.ndarray:
        return softmax(self._scores(X), axis=1)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        return log_softmax(self._scores(X), axis=1)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _scores(self, X: Any) -> np.ndarray:
        check_is_fitted(self, "coef_")
        X = validate_data(self, X, reset=False, **ACCEPTED | {"ensure_all_finite": True})
        scores = X @ self.coef_.T + self.intercept_
        return np.pad(scores, [(0, 0), (len(self.classes_) - len(self.coef_), 0)])


def warn_unless_converged(outcome: Outcome, gap: float | None) -> None:
    if outcome != Outcome.CONVERGED:
        proof = "" if gap is None else f" with a duality gap of {gap:.2g}"
        message = f"the solver ended {outcome}{proof}; raise max_iter or tol"
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
