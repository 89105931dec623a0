"""The scikit-learn transformer that keeps the features an L1 model uses."""

from dataclasses import KW_ONLY, dataclass, replace
from numbers import Integral
from typing import Any, Self, cast

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.sparsefuncs import mean_variance_axis
from sklearn.utils.validation import check_is_fitted

from lassoflow.core.errors import InputError
from lassoflow.solvers.estimator_base import (
    NoFeatures,
    Training,
    fit_for_size,
    is_quantity,
    needs_positive,
    warn_if_empty,
    warn_unless_converged,
)
from lassoflow.solvers.evaluation.choice import Rule
from lassoflow.solvers.grid_search import GridSearch
from lassoflow.solvers.interface import Solution
from lassoflow.solvers.quantities import suited_family
from lassoflow.solvers.validation import check_numbers, check_structure


@dataclass(repr=False, eq=False)
class L1FeatureSelector(SelectorMixin, BaseEstimator):
    """Keep the features with a non-zero weight. Of identical columns, L1 keeps one.

    Parameters not listed here mean what they do in `L1LogisticRegressionCV` or, for a number, in
    `L1RegressionCV`.

    Parameters
    ----------
    C : the inverse of the penalty's strength. If None, it is the smallest that selects
        `max_features` or, without that, it is chosen by cross-validation.
    max_features : keep at most this many: those whose weights move the margin most.
    family : "logistic" for classes, or one of `L1Regression`'s. If None, `y` decides as it does in
        `lassoflow train`, so small whole numbers are classes unless there is an exposure.
    prune : also try elastic net, label-aware factors and pruning, as `lassoflow select` does, and
        let cross-validation choose. That takes longer, and needs fewer features for the same loss.
        `dual_gap_` is then a bound for the problem on the kept features alone, and `C_` is for a
        number that has been scaled to a size of 1.
    penalty_factors : multiplies each feature's penalty; a feature with 0 is always kept.
    n_subsamples : for stability selection, how many random halves of the rows to refit on.
    min_frequency : keep the features chosen in at least this share of those refits instead.
    random_state : seeds the halves.

    Attributes
    ----------
    family_, C_, coef_, intercept_, dual_gap_, n_iter_ : the model that selects.
    support_ : the mask of kept features.
    selection_frequencies_ : the share of refits that chose each feature, if there were any.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> X, digit = load_digits(return_X_y=True)
    >>> L1FeatureSelector(max_features=10).fit_transform(X, digit == 8).shape
    (1797, 10)
    """

    C: float | None = None
    _: KW_ONLY
    max_features: int | None = None
    Cs: Any = 16
    cv: Any = 3
    scoring: str = "log_loss"
    rule: Rule = "one_standard_error"
    l1_ratio: float = 1.0
    fit_intercept: bool = True
    class_weight: Any = None
    penalty_factors: Any = None
    n_subsamples: int = 0
    min_frequency: float | None = None
    tol: float = 1e-3
    max_iter: int = 200
    n_jobs: int | None = None
    random_state: Any = None
    prune: bool = False
    family: str | None = None
    power: float | None = None

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, exposure: Any = None
    ) -> Self:
        """Select from `X` (rows, features) by `y` (rows,). Rows of one of `groups` share a fold."""
        family = self.family or self._family_of(y, has_exposure=exposure is not None)
        training = Training.of(self, X, y, sample_weight, family, exposure)
        forced = training.penalty.factors_of(np.arange(training.rows.X.shape[1])) == 0
        self._check_parameters(int(forced.sum()))
        fit = self._solve(training, groups)
        warn_unless_converged(fit, stacklevel=3)
        self.C_, self.coef_, self.intercept_ = fit.penalty.C, fit.coef.toarray(), fit.intercept
        self.family_, self.dual_gap_, self.n_iter_ = family, fit.gap, fit.steps
        self.support_ = forced | self.coef_.any(axis=0)
        if self.n_subsamples:
            self.selection_frequencies_ = self._count_selections(training) / self.n_subsamples
            if self.min_frequency is not None:
                self.support_ = forced | (self.selection_frequencies_ >= self.min_frequency)
        if self.max_features is not None and self.support_.sum() > self.max_features:
            self._drop_weakest(training.rows.X, forced, self.max_features)
        if not forced.any():
            warn_if_empty(training, fit)
        return self

    def transform(self, X: Any) -> Any:
        """The kept columns of `X`. If there are none, our estimators fit a constant on them."""
        check_structure(X)
        kept = super().transform(X)
        if kept.shape[1] or not isinstance(kept, np.ndarray):
            return kept
        return sp.csr_matrix(kept) if sp.issparse(X) else kept.view(NoFeatures)

    def inverse_transform(self, X: Any) -> Any:
        """`X` with columns of zeros where features were dropped."""
        check_structure(X)
        return super().inverse_transform(X)

    def _family_of(self, y: Any, *, has_exposure: bool) -> str:
        if not has_exposure and (self.class_weight is not None or not is_quantity(y)):
            return "logistic"
        values = check_numbers(np.ravel(y), np.size(y), "y")
        return suited_family(values, values.min(initial=np.inf), has_exposure=has_exposure)[0]

    def _solve(self, training: Training, groups: Any) -> Solution:
        if self.prune:
            # Pruning starts from elastic nets, whose balance depends on the label's unit.
            training = training.standardised()
            fit = GridSearch(self, training, groups).pruned(self.max_features).fit
            coef, intercept = training.task.units.users_weights(fit.weights)
            return replace(fit, coef=coef, intercept=intercept)
        if self.C is None and self.max_features is None:
            return GridSearch(self, training, groups).plain().fit
        with training.solver() as solver:
            if self.C is None and self.max_features:
                found = fit_for_size(training, solver, self.max_features)
                return solver.refine(found.penalty, found.weights)
            return solver.refine(training.penalty.at(cast(float, self.C)))

    def _check_parameters(self, n_forced: int) -> None:
        if self.prune and (self.C is not None or self.n_subsamples):
            raise InputError("prune chooses C and the features, so it takes no C or n_subsamples")
        most = self.max_features
        if most is not None and (not isinstance(most, Integral) or most < max(1, n_forced)):
            raise InputError(
                f"max_features must be a whole number from {max(1, n_forced)}, which leaves room "
                f"for the features that are always kept, not {most!r}"
            )
        if not isinstance(self.n_subsamples, Integral) or self.n_subsamples < 0:
            raise InputError(f"n_subsamples must be a whole number, not {self.n_subsamples!r}")
        if self.min_frequency is not None and not (
            self.n_subsamples and 0 < self.min_frequency <= 1
        ):
            raise InputError("min_frequency must be above 0 and at most 1, and needs n_subsamples")

    def _count_selections(self, training: Training) -> np.ndarray:
        rows, random = training.rows, check_random_state(self.random_state)
        strata = training.strata
        by_stratum = [np.flatnonzero(strata == k) for k in np.unique(strata)]
        counts = np.zeros(rows.X.shape[1])
        for _ in range(self.n_subsamples):
            half = [random.permutation(group)[: (len(group) + 1) // 2] for group in by_stratum]
            # Doubled weights keep the balance between loss and penalty that C has on all rows.
            with training.solver(rows.subset(np.concatenate(half), scale=2)) as solver:
                counts[solver.path(training.penalty, [self.C_])[0].support] += 1
        return counts

    def _drop_weakest(self, X: sp.csr_matrix, forced: np.ndarray, room: int) -> None:
        kept = np.flatnonzero(self.support_)
        _, variances = mean_variance_axis(X[:, kept], axis=0)
        effect = np.abs(self.coef_[:, kept]).sum(axis=0) * np.sqrt(variances)
        effect[forced[kept]] = np.inf
        self.support_[kept[np.argsort(-effect, kind="stable")[room:]]] = False

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self, "support_")
        return self.support_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.required = True
        tags.target_tags.positive_only = needs_positive(self.family)
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
