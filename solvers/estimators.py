"""scikit-learn classifiers that search, refine, and prove how near the optimum they are."""

from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import validate_data

from lassoflow.core.errors import InputError
from lassoflow.solvers.evaluation.choice import Rule
from lassoflow.solvers.fitter import Fit, Training
from lassoflow.solvers.linear_classifier import ACCEPTED, LinearClassifier, warn_unless_converged
from lassoflow.solvers.tuning import cross_validate
from lassoflow.solvers.validation import (
    as_csr,
    check_penalty_factors,
    check_sample_weight,
    encode_labels,
    training_weights,
)


def prepare_training(estimator: Any, X: Any, y: Any, sample_weight: Any) -> Training:
    """Check the rows and the parameters that this module's estimators and the selector share."""
    if not isinstance(estimator.tol, Real) or not 0 <= float(estimator.tol) < np.inf:
        raise InputError(f"tol must be a finite number, 0 or more, not {estimator.tol!r}")
    if not isinstance(estimator.max_iter, Integral) or estimator.max_iter < 1:
        raise InputError(f"max_iter must be a whole number above 0, not {estimator.max_iter!r}")
    X, y = validate_data(estimator, X, y, **ACCEPTED)
    classes, codes = encode_labels(y, X.shape[0])
    return Training(
        X=as_csr(X),
        codes=codes,
        classes=classes,
        weights=training_weights(classes, codes, sample_weight, estimator.class_weight),
        sample_weights=check_sample_weight(sample_weight, len(codes)),
        l1_ratio=estimator.l1_ratio,
        fit_intercept=estimator.fit_intercept,
        factors=check_penalty_factors(estimator.penalty_factors, X.shape[1]),
        n_jobs=estimator.n_jobs,
    )


class _CertifiedClassifier(LinearClassifier):
    def _keep(self, training: Training, fit: Fit) -> None:
        self.classes_, self.coef_ = training.classes, fit.coef.toarray()
        self.intercept_, self.objective_ = fit.intercept, fit.objective
        self.dual_gap_, self.outcome_, self.n_iter_ = fit.gap, fit.outcome, fit.steps


class L1LogisticRegression(_CertifiedClassifier):
    """Logistic regression with an L1 or elastic-net penalty, solved to a proven tolerance.

    More than two classes give scikit-learn's multinomial model. Intercepts are not penalised.

    Parameters
    ----------
    C : the inverse of the penalty's strength, as in LIBLINEAR and scikit-learn.
    l1_ratio : 1 for L1, 0 for squared L2, between for elastic net.
    class_weight : None, "balanced" or a dict from label to weight.
    penalty_factors : multiplies each feature's penalty; 0 leaves it unpenalised. Two classes only.
    tol : the relative duality gap to reach.
    max_iter : the limit on refinement's Newton steps.
    n_jobs : threads; by default, one for each core.

    Attributes
    ----------
    coef_, intercept_ : of shapes (1, d) and (1,), or (K, d) and (K,) for more than two classes.
    objective_ : loss plus penalty, divided by the number of rows.
    dual_gap_ : the objective exceeds the optimum by at most this share of itself.
    outcome_, n_iter_ : how refinement ended, and after how many steps.
    """

    def __init__(
        self,
        C: float = 1.0,
        *,
        l1_ratio: float = 1.0,
        fit_intercept: bool = True,
        class_weight: Any = None,
        penalty_factors: Any = None,
        tol: float = 1e-3,
        max_iter: int = 200,
        n_jobs: int | None = None,
    ) -> None:
        self.C = C
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.penalty_factors = penalty_factors
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        training = prepare_training(self, X, y, sample_weight)
        with training.fitter() as fitter:
            self._keep(training, fitter.certify(self.C, self.tol, self.max_iter))
        warn_unless_converged(self.outcome_, self.dual_gap_)
        return self


class L1LogisticRegressionCV(_CertifiedClassifier):
    """`L1LogisticRegression` with C chosen by cross-validation. Each fold is one search.

    Parameters
    ----------
    Cs : values of C, or how many to spread over 0.01 to 100.
    cv : a number of stratified, shuffled folds, or any scikit-learn splitter or list of splits.
    scoring : "log_loss", "auc", "pr_auc", "accuracy" or "recall_at_fpr" (at 1%).
        scikit-learn's "neg_log_loss", "roc_auc" and "average_precision" mean the first three.
    rule : "best", or "one_standard_error" for the sparsest model that is about as good.

    Attributes
    ----------
    C_ : the chosen value.
    Cs_, scores_, nnz_ : each value, rising, with its held-out metric and number of features.
    """

    def __init__(
        self,
        Cs: Any = 16,
        *,
        cv: Any = 5,
        scoring: str = "log_loss",
        rule: Rule = "best",
        l1_ratio: float = 1.0,
        fit_intercept: bool = True,
        class_weight: Any = None,
        penalty_factors: Any = None,
        tol: float = 1e-3,
        max_iter: int = 200,
        n_jobs: int | None = None,
    ) -> None:
        self.Cs = Cs
        self.cv = cv
        self.scoring = scoring
        self.rule = rule
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.penalty_factors = penalty_factors
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        training = prepare_training(self, X, y, sample_weight)
        with training.fitter() as fitter:
            tried = cross_validate(training, fitter, self.Cs, self.cv, self.scoring, self.rule)
            self.Cs_, self.scores_, self.C_ = tried.Cs, tried.scores, float(tried.Cs[tried.chosen])
            self.nnz_ = np.array([len(fit.support) for fit in tried.fits])
            start = tried.fits[tried.chosen]
            self._keep(training, fitter.certify(self.C_, self.tol, self.max_iter, start))
        warn_unless_converged(self.outcome_, self.dual_gap_)
        return self
