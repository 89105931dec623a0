"""A softmax model at each of many values of C, for a matrix in memory."""

from collections.abc import Iterable
from typing import Any

from lassoflow.solvers.dispatch import open_solver
from lassoflow.solvers.interface import SolutionPath, SolverSettings
from lassoflow.solvers.path import warn_of_doubts
from lassoflow.solvers.penalty import Penalty
from lassoflow.solvers.rows.arrays import ArrayRows


def multinomial_path(
    X: Any,
    y: Any,
    Cs: Iterable[float],
    *,
    l1_ratio: float = 1.0,
    fit_intercept: bool = True,
    sample_weight: Any = None,
    class_weight: Any = None,
    tol: float = 1e-3,
    max_iter: int = 500,
) -> SolutionPath:
    """Fit multinomial logistic regression at every C by block steps, each starting from the last.

    Parameters
    ----------
    X : sparse or dense, (rows, features).
    y : two or more distinct labels. The classes are in sorted order.
    Cs : inverse penalty strengths. The results are sorted by C, smallest first.
    l1_ratio : 1 for L1, 0 for squared L2, between for elastic net.
    fit_intercept, sample_weight, class_weight : as in scikit-learn. Intercepts are unpenalised.
    tol : each C stops once an iteration lowers the objective by less than this share of it.
        `BlockProximalClassifier` proves its result with a duality gap.
    max_iter : the limit on each C's iterations.

    Returns
    -------
    A `SolutionPath`. With three or more classes, `path[k].coef` is sparse, (classes, features).

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> [fit.support.tolist() for fit in multinomial_path(X, y, [0.001, 0.1])]
    [[], [2]]
    """
    rows, penalty = ArrayRows.checked(X, y, sample_weight, class_weight), Penalty(1.0, l1_ratio)
    settings = SolverSettings(
        "block", fit_intercept, tol=tol, max_passes=max_iter, max_steps=max_iter
    )
    with open_solver(rows, penalty, settings) as solver:
        path = solver.path(penalty, sorted(Cs))
    warn_of_doubts(path)
    return path
