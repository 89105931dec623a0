"""The solvers of the lasso for numbers, as `contenders.py` has those for classes.

Each fits an unpenalised intercept on one thread. `dense` says which layout of X a peer is given.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp


def _columns(X: Any, dense: bool) -> Any:
    return X.toarray(order="F") if dense else X.tocsc()


def _alphas(Cs: list[float], y: np.ndarray) -> np.ndarray:
    """The peers divide the loss by the number of rows."""
    return 1 / (np.array(Cs) * len(y))


def standardised(peer: Callable, X: Any, y: np.ndarray, tol: float, **options: Any) -> Callable:
    """A peer on labels of size 1, which its tolerance assumes. The problem is the same."""
    unit, weight_unit = (y.std(), y.std()) if options["family"] == "gaussian" else (y.mean(), 1)
    fit = peer(X, y / unit, tol, **options)
    return lambda Cs: fit([C * unit for C in Cs]) * weight_unit


def lassoflow(X: Any, y: np.ndarray, tol: float, family: str) -> Callable:
    from lassoflow.solvers import glm_path

    return lambda Cs: glm_path(X, y, Cs, family, tol=tol, n_jobs=1).coefs


def adelie(X: Any, y: np.ndarray, tol: float, family: str, dense: bool) -> Callable:
    import adelie as library

    columns = (library.matrix.dense if dense else library.matrix.sparse)(_columns(X, dense))
    options = {"tol": tol, "irls_tol": tol, "early_exit": False, "progress_bar": False}
    glm = getattr(library.glm, family)
    return lambda Cs: library.grpnet(columns, glm(y), lmda_path=_alphas(Cs, y), **options).betas


def glum(X: Any, y: np.ndarray, tol: float, family: str, dense: bool) -> Callable:
    import tabmat
    from glum import GeneralizedLinearRegressor

    # tabmat keeps the fuller columns dense, and the others sparse.
    columns = _columns(X, dense) if dense else tabmat.from_csc(X.tocsc())
    options = {"l1_ratio": 1, "alpha_search": True, "gradient_tol": tol, "max_iter": 1000}

    def fit(Cs: list[float]) -> Any:
        model = GeneralizedLinearRegressor(alpha=[*_alphas(Cs, y)], family=family, **options)
        return model.fit(columns, y).coef_path_

    return fit


def skglm(X: Any, y: np.ndarray, tol: float, family: str, dense: bool) -> Callable:
    from skglm import datafits, penalties, solvers

    columns = _columns(X, dense)
    method, datafit = {
        "gaussian": (solvers.AndersonCD, datafits.Quadratic),
        "poisson": (solvers.ProxNewton, datafits.Poisson),
    }[family]

    def fit(Cs: list[float]) -> Any:
        # The solver changes both in place, so each C starts from the last.
        weights, found = np.zeros(X.shape[1] + 1), []
        weights[-1] = y.mean() if family == "gaussian" else np.log(y.mean())
        margins = np.full(len(y), weights[-1])
        for alpha in _alphas(Cs, y):
            solver = method(tol=tol, fit_intercept=True, max_iter=1000)
            solver.solve(columns, y, datafit(), penalties.L1(alpha), weights, margins)
            found.append(sp.csr_matrix(weights[:-1]))
        return sp.vstack(found)

    return fit


def celer(X: Any, y: np.ndarray, tol: float, family: str, dense: bool) -> Callable:
    from celer import celer_path

    columns, means = _columns(X, dense), np.ravel(X.mean(axis=0))
    options = {"tol": tol, "max_iter": 1000, "prune": 1}
    if dense:
        columns -= means
    else:
        options |= {"X_offset": means, "X_scale": np.ones_like(means)}
    centred = y - y.mean()
    return lambda Cs: celer_path(columns, centred, "lasso", alphas=_alphas(Cs, y), **options)[1].T
