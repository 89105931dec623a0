"""scikit-learn classifiers that search, refine, and prove how near the optimum they are."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

from lassoflow.solvers.estimator_base import LinearClassifier, Training, warn_if_empty
from lassoflow.solvers.evaluation.choice import Rule
from lassoflow.solvers.grid_search import GridSearch


@dataclass(repr=False, eq=False)
class L1LogisticRegression(LinearClassifier):
    """Logistic regression with an L1 or elastic-net penalty, solved to a proven tolerance.

    More than two classes give scikit-learn's multinomial model. Intercepts are not penalised.

    Parameters
    ----------
    C : the inverse of the penalty's strength, as in LIBLINEAR and scikit-learn.
    l1_ratio : 1 for L1, 0 for squared L2, between for elastic net.
    class_weight : None, "balanced" or a dict from label to weight.
    fit_intercept : whether to fit intercepts.
    penalty_factors : multiplies each feature's penalty; 0 leaves it unpenalised. An array of shape
        (d,), or a dict or Series by column name. Two classes only.
    tol : the relative duality gap to reach.
    max_iter : the limit on refinement's Newton steps.
    n_jobs : threads; by default, one for each core.

    Attributes
    ----------
    coef_, intercept_ : of shapes (1, d) and (1,), or (K, d) and (K,) for more than two classes.
    objective_ : loss plus penalty, divided by the number of rows.
    dual_gap_ : the objective exceeds the optimum by at most this share of itself.
    outcome_, n_iter_ : how refinement ended, and after how many steps.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> X, digit = load_digits(return_X_y=True)
    >>> model = L1LogisticRegression(C=0.01).fit(X, digit == 8)
    >>> model.coef_.shape, round(model.score(X, digit == 8), 2), model.dual_gap_ <= 1e-3
    ((1, 64), 0.96, True)
    """

    C: float = 1.0
    _: KW_ONLY
    l1_ratio: float = 1.0
    fit_intercept: bool = True
    class_weight: Any = None
    penalty_factors: Any = None
    tol: float = 1e-3
    max_iter: int = 200
    n_jobs: int | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to `X` (rows, features), sparse or dense, and labels `y` (rows,)."""
        training = Training.of(self, X, y, sample_weight)
        with training.solver() as solver:
            return self._keep(training.rows.classes, solver.refine(training.penalty.at(self.C)))


@dataclass(repr=False, eq=False)
class L1LogisticRegressionCV(LinearClassifier):
    """`L1LogisticRegression` with C chosen by cross-validation. Each fold is one search.

    It warns if it chooses an end of the grid, or no feature. Parameters and attributes not listed
    here mean what they do there.

    Parameters
    ----------
    Cs : values of C; how many to spread over 0.01 to 100; or "auto" for 20 that rise 100,000-fold
        from the C at which the first feature enters.
    cv : a number of stratified, shuffled folds, or any scikit-learn splitter or list of splits.
    scoring : "log_loss", "auc", "pr_auc", "accuracy" or "recall_at_fpr" (at 1%).
        scikit-learn's "neg_log_loss", "roc_auc" and "average_precision" mean the first three.
    rule : "best", or "one_standard_error" for the sparsest model that is about as good.

    Attributes
    ----------
    C_ : the chosen value.
    Cs_, scores_, nnz_ : each value, rising, with its held-out metric and number of features.
    fold_scores_ : (folds, values of C). The metric on each fold's held-out rows alone.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> X, digit = load_digits(return_X_y=True)
    >>> L1LogisticRegressionCV(Cs=[1e-3, 0.1, 100], cv=3).fit(X, digit == 8).C_
    0.1
    """

    Cs: Any = 16
    _: KW_ONLY
    cv: Any = 5
    scoring: str = "log_loss"
    rule: Rule = "best"
    l1_ratio: float = 1.0
    fit_intercept: bool = True
    class_weight: Any = None
    penalty_factors: Any = None
    tol: float = 1e-3
    max_iter: int = 200
    n_jobs: int | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit to `X` (rows, features) and `y` (rows,). Rows of one of `groups` share a fold."""
        training = Training.of(self, X, y, sample_weight)
        search = GridSearch(self, training, groups)
        candidates, self.scores_, fit = search.plain()
        self.Cs_, self.nnz_, self.fold_scores_ = search.table(candidates)
        self.C_ = fit.penalty.C
        warn_if_empty(training, fit)
        return self._keep(training.rows.classes, fit)
