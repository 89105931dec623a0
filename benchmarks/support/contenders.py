"""The solvers that the benchmarks compare, each called as its documentation suggests.

This file also runs in the peers' environment, so it imports each solver only when asked. Each
function converts the data, which is not timed, and returns the fit, which is.
"""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.special import expit

from benchmarks.support import regressors

# Takes rising values of C, and returns one row of weights for each.
Fit = Callable[[list[float]], Any]
CORES = len(os.sched_getaffinity(0))


def lassoflow(X: Any, y: np.ndarray, tol: float, **options: Any) -> Fit:
    from lassoflow.solvers import logistic_path

    return lambda Cs: logistic_path(X, y, Cs, fit_intercept=False, tol=tol, **options).coefs


def lassoflow_selector(X: Any, y: np.ndarray, tol: float) -> Fit:
    from lassoflow.solvers import L1FeatureSelector

    return lambda Cs: L1FeatureSelector(Cs=Cs, fit_intercept=False, tol=tol).fit(X, y).coef_


def lassoflow_separate_runs(X: Any, y: np.ndarray, tol: float) -> Fit:
    def fit(Cs: list[float]) -> Any:
        coefs = [None]
        for C in Cs:
            coefs.append(lassoflow(X, y, tol, coef_init=coefs[-1])([C]))
        return sp.vstack(coefs[1:])

    return fit


def lassoflow_one_lane(X: Any, y: np.ndarray, tol: float) -> Fit:
    """Warm starts as above, but with the set-up done once."""
    from lassoflow.solvers.binary.solver import BinarySolver
    from lassoflow.solvers.interface import SolverSettings
    from lassoflow.solvers.penalty import Penalty
    from lassoflow.solvers.rows.rowblocks import array_row_blocks

    def fit(Cs: list[float]) -> Any:
        with array_row_blocks(X, y.astype(np.int32), np.ones(len(y))) as rows:
            settings = SolverSettings(fit_intercept=False, tol=tol, max_lanes=1, interpolate=False)
            return BinarySolver(rows, settings).path(Penalty(1.0), Cs).coefs

    return fit


def liblinear(X: Any, y: np.ndarray, tol: float, options: str = "") -> Fit:
    from liblinear import liblinearutil as library

    problem = library.problem(2.0 * y - 1, X)

    def fit_one(C: float) -> sp.csr_matrix:
        model = library.train(problem, library.parameter(f"-s 6 -c {C} -e {tol} -q {options}"))
        weights = np.ctypeslib.as_array(model.w, (model.nr_feature,)) * model.label[0]
        return sp.csr_matrix(np.pad(weights, (0, X.shape[1] - len(weights))))

    return lambda Cs: sp.vstack([fit_one(C) for C in Cs])


def skglm(X: Any, y: np.ndarray, tol: float) -> Fit:
    from skglm import SparseLogisticRegression

    columns = X.tocsc()
    model = SparseLogisticRegression(tol=tol, fit_intercept=False, warm_start=True, max_iter=1000)

    def fit_one(C: float) -> sp.csr_matrix:
        return sp.csr_matrix(model.set_params(alpha=1 / (C * len(y))).fit(columns, y).coef_)

    return lambda Cs: sp.vstack([fit_one(C) for C in Cs])


def celer(X: Any, y: np.ndarray, tol: float) -> Fit:
    from celer import celer_path

    columns = X.tocsc()

    def fit(Cs: list[float]) -> Any:
        alphas = 1 / np.array(Cs)
        path = celer_path(columns, 2.0 * y - 1, "logreg", alphas=alphas, tol=tol, max_iter=1000)
        return sp.csr_matrix(path[1].T)

    return fit


def adelie(X: Any, y: np.ndarray, tol: float) -> Fit:
    import adelie as library

    if X.nnz > X.shape[0] * X.shape[1] / 2:
        columns = library.matrix.dense(X.toarray(order="F"), n_threads=CORES)
    else:
        columns = library.matrix.sparse(X.tocsc(), n_threads=CORES)
    return lambda Cs: (
        library.grpnet(
            columns,
            library.glm.binomial(y.astype(float)),
            lmda_path=1 / (np.array(Cs) * len(y)),
            intercept=False,
            tol=tol,
            irls_tol=tol,
            early_exit=False,
            n_threads=CORES,
            progress_bar=False,
        ).betas
    )


def snap_ml(X: Any, y: np.ndarray, tol: float) -> Fit:
    from snapml import LogisticRegression

    rows = X.astype(np.float32)
    options = {"penalty": "l1", "dual": False, "tol": tol, "max_iter": 10**6, "n_jobs": CORES}

    def fit_one(C: float) -> sp.csr_matrix:
        model = LogisticRegression(regularizer=1 / C, fit_intercept=False, **options)
        return sp.csr_matrix(model.fit(rows, y.astype(np.float32)).coef_)

    return lambda Cs: sp.vstack([fit_one(C) for C in Cs])


def saga(X: Any, y: np.ndarray, tol: float) -> Fit:
    from sklearn.linear_model import LogisticRegression

    model = LogisticRegression(
        l1_ratio=1, solver="saga", tol=tol, fit_intercept=False, warm_start=True, max_iter=10**6
    )
    return lambda Cs: sp.vstack([sp.csr_matrix(model.set_params(C=C).fit(X, y).coef_) for C in Cs])


def owlqn(X: Any, y: np.ndarray, tol: float) -> Fit:
    from lbfgs import LBFGS, LBFGSError

    signs, weights = 2.0 * y - 1, np.zeros(X.shape[1])

    def loss(w: np.ndarray, gradient: np.ndarray) -> float:
        agreement = signs * (X @ w)
        gradient[:] = X.T @ (-signs * expit(-agreement))
        return np.logaddexp(0, -agreement).sum()

    def fit_one(C: float) -> sp.csr_matrix:
        history: list[float] = []

        def watch(w: np.ndarray, gradient: np.ndarray, objective: float, *_: Any) -> int:
            weights[:] = w
            history.append(objective)
            return int(len(history) > 10 and history[-11] - objective < tol * objective)

        solver = LBFGS()
        solver.orthantwise_c, solver.linesearch = 1 / C, "wolfe"
        with suppress(LBFGSError, KeyError):  # its way to report a stop asked for by `watch`
            solver.minimize(loss, weights.copy(), watch)
        return sp.csr_matrix(weights)

    return lambda Cs: sp.vstack([fit_one(C) for C in Cs])


@dataclass(frozen=True)
class Contender:
    """`cores` says how it uses them all: its own threads, one C each, or one warm path each.

    Or else it is "one", for a single thread that is timed by its CPU time.
    """

    prepare: Callable[[Any, np.ndarray, float], Fit]
    loosest_tol: float
    cores: str
    own_environment: bool = False


OURS = "lassoflow"
VARIANTS = {
    "16 runs": Contender(lassoflow_separate_runs, 1e-2, "threads"),
    "one lane": Contender(lassoflow_one_lane, 1e-2, "threads"),
    "one thread": Contender(partial(lassoflow, n_jobs=1), 1e-2, "threads"),
    "selector": Contender(lassoflow_selector, 1e-3, "threads"),
}
PEERS = {
    "LIBLINEAR": Contender(liblinear, 1e-1, "values"),
    "LIBLINEAR multicore": Contender(
        partial(liblinear, options=f"-m {CORES}"), 1e-1, "threads", own_environment=True
    ),
    "adelie": Contender(adelie, 1e-4, "threads", own_environment=True),
    "Snap ML": Contender(snap_ml, 1e-2, "threads", own_environment=True),
    "OWL-QN": Contender(owlqn, 1e-2, "paths"),
    "skglm": Contender(skglm, 1e-3, "paths"),
    "celer": Contender(celer, 1e-2, "paths"),
    "SAGA": Contender(saga, 1e-1, "paths"),
    "paper variant": Contender(partial(lassoflow, variant="paper"), 1e-3, "threads"),
}
CONTENDERS = {OURS: Contender(lassoflow, 1e-2, "threads"), **VARIANTS, **PEERS}

NUMBER_FAMILIES = ("gaussian", "poisson")
# Each one's function, its loosest tolerance and its families.
NUMBER_PEERS = {
    "adelie": (regressors.adelie, 1e-2, NUMBER_FAMILIES),
    "glum": (regressors.glum, 1e-2, NUMBER_FAMILIES),
    "skglm": (regressors.skglm, 1e-3, NUMBER_FAMILIES),
    "celer": (regressors.celer, 1e-2, ("gaussian",)),
}


def entrant(solver: str, family: str, dense: bool = False) -> str:
    """A solver's name in `CONTENDERS`."""
    return solver if family == "logistic" else f"{solver}, {family}" + ", dense" * dense


CONTENDERS |= {
    entrant(OURS, family): Contender(partial(regressors.lassoflow, family=family), 1e-2, "one")
    for family in NUMBER_FAMILIES
} | {
    entrant(peer, family, dense): Contender(
        partial(regressors.standardised, prepare, family=family, dense=dense),
        loosest_tol,
        "one",
        own_environment=True,
    )
    for peer, (prepare, loosest_tol, families) in NUMBER_PEERS.items()
    for family in families
    for dense in (False, True)
}
