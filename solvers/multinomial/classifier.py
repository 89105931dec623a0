"""The scikit-learn estimator for the block proximal gradient solver."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn.utils import check_random_state

from lassoflow.solvers.dispatch import open_solver
from lassoflow.solvers.estimator_base import LinearClassifier, validated
from lassoflow.solvers.interface import SolverSettings, Weights
from lassoflow.solvers.penalty import Penalty
from lassoflow.solvers.rows.arrays import ArrayRows


@dataclass(repr=False, eq=False, kw_only=True)
class BlockProximalClassifier(LinearClassifier):
    """Multinomial logistic regression by block proximal gradient.

    Minimises the summed, weighted log loss plus penalty(W) / C. Intercepts are not penalised.
    With two classes this is binary logistic regression, whatever the `form`.

    Parameters
    ----------
    penalty : "l1", "l2" (half the squared norm), "elasticnet" or "l0" (the count of non-zeros).
    C : the inverse of the penalty's strength.
    l1_ratio : the L1 share of "elasticnet".
    order : visit the features in "cyclic" (CBPG) or "random" (RBPG) order.
    form : "symmetric" gives every class weights, as scikit-learn does; "reference" fixes the
        last class's weights and intercept at 0.
    class_weight : None, "balanced" or a dict from label to weight.
    tol : the relative duality gap to reach. Under "l0", stop when an iteration lowers the
        objective by less than tol² of itself.
    max_iter : the limit on iterations, each a few sweeps over a working set and a Newton step.
    warm_start : start from the last fit, if it had the same classes and width.
    random_state : seeds the "random" order.

    Attributes
    ----------
    coef_, intercept_ : of shapes (K, d) and (K,), or (1, d) and (1,) for two classes.
    objective_ : the objective divided by the number of rows.
    objective_history_ : the same at the start and after each iteration.
    dual_gap_ : the duality gap divided by the objective; None under "l0".
    outcome_, n_iter_ : how the solver ended, and after how many iterations.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> model = BlockProximalClassifier(C=1.0).fit(X, y)
    >>> int(np.count_nonzero(model.coef_)), model.dual_gap_ <= 1e-4
    (4, True)
    """

    penalty: str = "l1"
    C: float = 1.0
    l1_ratio: float = 0.5
    order: str = "cyclic"
    form: str = "symmetric"
    fit_intercept: bool = True
    class_weight: Any = None
    tol: float = 1e-4
    max_iter: int = 500
    warm_start: bool = False
    random_state: Any = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to `X` (rows, features), sparse or dense, and labels `y` (rows,)."""
        penalty = Penalty.named(self.penalty, self.C, self.l1_ratio)
        seed = check_random_state(self.random_state).randint(2**31) if self.order == "random" else 0
        settings = SolverSettings(
            "block",
            self.fit_intercept,
            gap=self.tol,
            max_steps=self.max_iter,
            order=self.order,
            seed=seed,
            form=self.form,
        )
        X, y = validated(self, X, y)
        rows = ArrayRows.checked(X, y, sample_weight, self.class_weight)
        with open_solver(rows, penalty, settings) as solver:
            solution = solver.refine(penalty, self._start(rows))
        self.objective_history_ = solution.history
        return self._keep(rows.classes, solution)

    def _start(self, rows: ArrayRows) -> Weights | None:
        if not (self.warm_start and hasattr(self, "coef_")):
            return None
        same_classes = np.array_equal(rows.classes, self.classes_)
        fits = same_classes and self.coef_.shape[1] == rows.X.shape[1]
        return (sp.csr_matrix(self.coef_), self.intercept_) if fits else None
