"""scikit-learn regressors that search, refine, and prove how near the optimum they are."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from lassoflow.solvers.estimator_base import (
    Training,
    check_number_family,
    needs_positive,
    validated,
    warn_if_empty,
    warn_unless_converged,
)
from lassoflow.solvers.evaluation.choice import Rule
from lassoflow.solvers.grid_search import GridSearch
from lassoflow.solvers.interface import Solution
from lassoflow.solvers.losses import loss_of
from lassoflow.solvers.path import check_exposure


class LinearRegressor(RegressorMixin, BaseEstimator):
    """Predicts a number from `coef_` and `intercept_`, through the family's link."""

    family: str
    power: float | None
    coef_: np.ndarray
    intercept_: float

    def predict(self, X: Any, exposure: Any = None) -> np.ndarray:
        """The expected value of each row of `X`, for its `exposure` or else for one unit."""
        check_is_fitted(self, "coef_")
        X = validated(self, X, reset=False, ensure_all_finite=True)
        rates = loss_of(self.family_).inverse_link(X @ self.coef_ + self.intercept_)
        return rates if exposure is None else rates * check_exposure(exposure, len(rates))

    def score(self, X: Any, y: Any, sample_weight: Any = None, exposure: Any = None) -> float:
        """The R² of the predictions, whatever the family."""
        return float(r2_score(y, self.predict(X, exposure), sample_weight=sample_weight))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.positive_only = needs_positive(self.family)
        return tags

    def _training(self, X: Any, y: Any, sample_weight: Any, exposure: Any) -> Training:
        return Training.of(self, X, y, sample_weight, check_number_family(self.family), exposure)

    def _keep(self, solution: Solution) -> Self:
        self.coef_, self.intercept_ = solution.coef.toarray()[0], float(solution.intercept[0])
        self.family_, self.objective_ = self.family, solution.objective
        self.dual_gap_, self.outcome_, self.n_iter_ = solution.gap, solution.outcome, solution.steps
        warn_unless_converged(solution, stacklevel=4)
        return self


@dataclass(repr=False, eq=False)
class L1Regression(LinearRegressor):
    """The lasso or elastic net for a number, solved to a proven tolerance.

    It minimises half the deviance, summed over the rows, plus the penalty divided by C. For
    "gaussian" that is scikit-learn's `Lasso` or `ElasticNet` with alpha = 1 / (C · rows).

    Parameters
    ----------
    C : the inverse of the penalty's strength, as in `glm_path`.
    family : "gaussian" for the squared error; or, under a log link, "poisson" for counts, "gamma"
        for amounts above 0, and "tweedie" for amounts that may be 0.
    power : for "tweedie", above 1 and below 2. The default is 1.5.
    l1_ratio, fit_intercept, penalty_factors, tol, max_iter, n_jobs : as in `L1LogisticRegression`.
    warm_start : start from the last fit, if it had the same family and width.

    Attributes
    ----------
    coef_, intercept_ : of shape (d,), and a number. Under a log link they give the logarithm.
    family_ : the family that was fitted.
    objective_, dual_gap_, outcome_, n_iter_ : as in `L1LogisticRegression`.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = L1Regression(C=0.002).fit(X, y)
    >>> model.coef_.nonzero()[0].tolist(), model.dual_gap_ <= 1e-6
    ([2, 8], True)
    """

    C: float = 1.0
    _: KW_ONLY
    family: str = "gaussian"
    power: float | None = None
    l1_ratio: float = 1.0
    fit_intercept: bool = True
    penalty_factors: Any = None
    tol: float = 1e-6
    max_iter: int = 200
    warm_start: bool = False
    n_jobs: int | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None, exposure: Any = None) -> Self:
        """Fit to `X` (rows, features), sparse or dense, and numbers `y` (rows,).

        A row's expected value is its `exposure`, such as years insured, times the model's rate.
        """
        training, start = self._training(X, y, sample_weight, exposure), None
        was_like = hasattr(self, "coef_") and len(self.coef_) == training.rows.X.shape[1]
        if self.warm_start and was_like and self.family_ == self.family:
            start = sp.csr_matrix(self.coef_), np.array([self.intercept_ * self.fit_intercept])
        with training.solver() as solver:
            return self._keep(solver.refine(training.penalty.at(self.C), start))


@dataclass(repr=False, eq=False)
class L1RegressionCV(LinearRegressor):
    """`L1Regression` with C chosen by cross-validation, on a grid that follows the data.

    Under L1, labels in cents therefore give the model of labels in dollars. Parameters and
    attributes not listed here mean what they do in `L1Regression` and `L1LogisticRegressionCV`.

    Parameters
    ----------
    Cs : values of C; or how many to spread from the C at which the first feature enters to
        100,000 times that. Those stop early once the held-out score is clearly past its best.
    cv : a number of shuffled folds, or any scikit-learn splitter or list of splits.
    scoring : "deviance", "rmse", "mae" or "r2". scikit-learn's "neg_mean_squared_error",
        "neg_root_mean_squared_error" and "neg_mean_absolute_error" mean "rmse" and "mae".

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True)
    >>> round(L1RegressionCV().fit(X, y).score(X, y), 1)
    0.5
    """

    Cs: Any = 24
    _: KW_ONLY
    family: str = "gaussian"
    power: float | None = None
    cv: Any = 5
    scoring: str = "deviance"
    rule: Rule = "best"
    l1_ratio: float = 1.0
    fit_intercept: bool = True
    penalty_factors: Any = None
    tol: float = 1e-6
    max_iter: int = 200
    n_jobs: int | None = None

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, exposure: Any = None
    ) -> Self:
        """Fit as `L1Regression` does. Rows of one of `groups` share a fold."""
        training = self._training(X, y, sample_weight, exposure)
        search = GridSearch(self, training, groups)
        candidates, self.scores_, fit = search.plain()
        self.Cs_, self.nnz_, self.fold_scores_ = search.table(candidates)
        self.C_ = fit.penalty.C
        warn_if_empty(training, fit)
        return self._keep(fit)
