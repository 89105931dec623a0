"""The multi-C search on a matrix in memory."""

import warnings
from collections.abc import Iterable
from typing import Any, Literal

import numpy as np
import scipy.sparse as sp

from lassoflow.core.errors import InputError
from lassoflow.solvers.binary.search.driver import SearchSettings, search
from lassoflow.solvers.binary.search.state import PathResult
from lassoflow.solvers.outcome import Outcome
from lassoflow.solvers.rows.rowblocks import DEFAULT_MEMORY_BUDGET, array_row_blocks
from lassoflow.solvers.validation import (
    as_csr,
    as_one_row,
    check_penalty_factors,
    encode_labels,
    training_weights,
)


def logistic_path(
    X: Any,
    y: Any,
    Cs: Iterable[float],
    *,
    l1_ratio: float = 1.0,
    fit_intercept: bool = True,
    sample_weight: Any = None,
    class_weight: Any = None,
    penalty_factors: Any = None,
    coef_init: Any = None,
    intercept_init: float = 0.0,
    tol: float = 1e-3,
    variant: Literal["default", "paper"] = "default",
    max_passes: int = SearchSettings.max_passes,
    memory_budget: int = DEFAULT_MEMORY_BUDGET,
    n_jobs: int | None = None,
) -> PathResult:
    """Fit two-class logistic regression at every C, in passes over X that they share.

    Parameters
    ----------
    X : sparse or dense, (rows, features).
    y : two distinct labels; the larger is positive.
    Cs : inverse penalty strengths, as in LIBLINEAR. Results keep their order.
    l1_ratio : 1 for L1, 0 for squared L2, between for elastic net.
    penalty_factors : multiplies each feature's penalty; 0 leaves a feature unpenalised.
    coef_init, intercept_init : a model to start from, such as last night's.
    tol : the relative distance from the optimal objective to aim for, down to about 1e-7.
        It is an estimate: `L1LogisticRegression` proves its own.
    variant : "paper" runs LBFGS* as published.
    max_passes : the limit on each C's steps.
    memory_budget : bytes for weight and gradient buffers. Values of C run in batches to fit.
    n_jobs : threads; by default, one for each core.
    """
    X = as_csr(X)
    classes, codes = encode_labels(y, X.shape[0])
    if len(classes) > 2:
        raise InputError(
            f"logistic_path takes two classes, not {len(classes)}; see L1LogisticRegressionCV"
        )
    weights = training_weights(classes, codes, sample_weight, class_weight)
    factors = check_penalty_factors(penalty_factors, X.shape[1])
    settings = SearchSettings(
        l1_ratio, fit_intercept, variant, tol, max_passes, memory_budget, interpolate=True
    )
    start = None if coef_init is None else (_one_row(coef_init, X.shape[1]), intercept_init)
    grid = np.atleast_1d(Cs) if np.isscalar(Cs) else Cs
    with array_row_blocks(X, codes, weights, n_jobs, memory_budget) as rows:
        path = search(rows, grid, settings, factors=factors, start=start)
    short = [
        f"C={C:g} ended {outcome}"
        for C, outcome in zip(path.Cs, path.outcomes, strict=True)
        if outcome != Outcome.CONVERGED
    ]
    if short:
        from sklearn.exceptions import ConvergenceWarning  # loads slowly

        warnings.warn("; ".join(short), ConvergenceWarning, stacklevel=2)
    return path


def _one_row(coef: Any, n_features: int) -> sp.csr_matrix:
    row = as_one_row(coef)
    if row.shape[1] != n_features:
        raise InputError(f"coef_init must hold {n_features} weights, not {row.shape[1]}")
    return row
