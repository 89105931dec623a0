"""The multi-C search on a matrix in memory."""

import warnings
from collections.abc import Iterable
from dataclasses import replace
from numbers import Real
from typing import Any, Literal

import numpy as np

from lassoflow.core.errors import InputError
from lassoflow.solvers.dispatch import open_solver
from lassoflow.solvers.interface import DEFAULT_MEMORY_BUDGET, SolutionPath, SolverSettings
from lassoflow.solvers.losses import loss_of
from lassoflow.solvers.losses.interface import Loss
from lassoflow.solvers.outcome import Outcome
from lassoflow.solvers.penalty import Penalty
from lassoflow.solvers.rows.arrays import ArrayRows
from lassoflow.solvers.rows.csr import LARGEST_WHOLE, CsrBlock, poorly_resolved
from lassoflow.solvers.validation import (
    as_csr,
    as_one_row,
    check_numbers,
    check_penalty_factors,
    check_sample_weight,
)

_FIRST_EPOCH = 5  # on sparse counts, 10 takes a quarter more passes


def glm_path(
    X: Any,
    y: Any,
    Cs: Iterable[float],
    family: str = "gaussian",
    *,
    power: float | None = None,
    l1_ratio: float = 1.0,
    fit_intercept: bool = True,
    sample_weight: Any = None,
    class_weight: Any = None,
    exposure: Any = None,
    offset: Any = None,
    penalty_factors: Any = None,
    coef_init: Any = None,
    intercept_init: float = 0.0,
    tol: float = 1e-3,
    gap: float | None = None,
    variant: Literal["default", "paper"] = "default",
    max_passes: int = SolverSettings.max_passes,
    memory_budget: int = DEFAULT_MEMORY_BUDGET,
    n_jobs: int | None = None,
) -> SolutionPath:
    """Fit a generalised linear model at every C, in passes over X that they share.

    It minimises half the deviance, summed over the rows, plus the penalty divided by C.

    Parameters
    ----------
    X : sparse or dense, (rows, features).
    y : numbers; or, for "logistic", two distinct labels, of which the larger is positive.
    Cs : inverse penalty strengths, as in LIBLINEAR. Results keep their order.
    family : "gaussian" for half the squared error, or "logistic"; or, under a log link, "poisson"
        for counts, "gamma" for amounts above 0, and "tweedie" for amounts that may be 0.
    power : for "tweedie", above 1 and below 2. The default is 1.5.
    l1_ratio : 1 for L1, 0 for squared L2, between for elastic net.
    fit_intercept, sample_weight, class_weight : as in scikit-learn. The intercept is unpenalised.
    exposure : shape (rows,), above 0. A row's expected label is its exposure times the model's
        rate. The rate is fitted to y/exposure, with the row's weight times its exposure.
    offset : shape (rows,). A known term that is added to each row's x·w + intercept.
    penalty_factors : multiplies each feature's penalty; 0 leaves a feature unpenalised. An array
        of shape (features,), or a dict or Series by column name.
    coef_init, intercept_init : a model to start from, such as last night's.
    tol : the relative distance from the optimal objective to aim for, down to about 1e-7.
        It is an estimate.
    gap : if given, each model is then refined until a duality gap proves that distance.
    variant : "paper" runs LBFGS* as published, for "logistic" only.
    max_passes : the limit on each C's steps.
    memory_budget : bytes for weight and gradient buffers. Values of C run in batches to fit.
    n_jobs : threads; by default, one for each core.

    Returns
    -------
    A `SolutionPath`, whose `coefs` is sparse, (len(Cs), features).

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> path = glm_path(*load_diabetes(return_X_y=True), [0.002, 0.01], gap=1e-6)
    >>> path[0].support.tolist(), bool(path.gaps.max() <= 1e-6)
    ([2, 8], True)
    """
    if gap is not None and not (isinstance(gap, Real) and 0 <= gap < np.inf):
        raise InputError(f"gap must be a finite number, 0 or more, not {gap!r}")
    loss, names = loss_of(family, power), getattr(X, "columns", None)
    rows = _checked_rows(loss, X, y, sample_weight, class_weight, exposure, n_jobs)
    if offset is not None:
        rows = replace(rows, offsets=check_numbers(offset, len(rows.codes), "offset"))
    width, start = rows.X.shape[1], None
    penalty = Penalty(1.0, l1_ratio, check_penalty_factors(penalty_factors, width, names))
    settings = SolverSettings(
        "auto",
        fit_intercept,
        tol,
        max_passes,
        gap or 0,
        variant=variant,
        memory_budget=memory_budget,
        first_epoch=_FIRST_EPOCH,
    )
    if coef_init is not None:
        start = as_one_row(coef_init, width, "coef_init"), np.array([intercept_init])
    with open_solver(rows, penalty, settings, loss) as solver:
        path = solver.path(penalty, np.atleast_1d(Cs) if np.isscalar(Cs) else Cs, start=start)
        if gap is not None:
            fits = [solver.refine(fit.penalty, fit.weights) for fit in path]
            path = replace(SolutionPath.of(fits, path.passes), gaps=np.array([f.gap for f in fits]))
    warn_of_doubts(path, _unresolved_columns(rows, fit_intercept and variant == "default"))
    return path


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
    max_passes: int = SolverSettings.max_passes,
    memory_budget: int = DEFAULT_MEMORY_BUDGET,
    n_jobs: int | None = None,
) -> SolutionPath:
    """Fit two-class logistic regression at every C, in passes over X that they share.

    This is `glm_path` with the family "logistic", which describes the parameters and the result.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> X, digit = load_digits(return_X_y=True)
    >>> logistic_path(X, digit == 8, [1e-3, 3e-3]).coefs.getnnz(axis=1).tolist()
    [0, 8]
    """
    return glm_path(**locals(), family="logistic")


def _checked_rows(
    loss: Loss,
    X: Any,
    y: Any,
    sample_weight: Any,
    class_weight: Any,
    exposure: Any,
    n_jobs: int | None,
) -> ArrayRows:
    if not loss.has_classes:
        if class_weight is not None:
            raise InputError("class_weight needs the family 'logistic'")
        return number_rows(loss, X, y, sample_weight, exposure, n_jobs)
    if exposure is not None:
        raise InputError("exposure needs a label that is a number, not the family 'logistic'")
    rows = ArrayRows.checked(X, y, sample_weight, class_weight, n_jobs)
    if rows.n_classes > 2:
        raise InputError(
            f"a logistic path takes two classes, not {rows.n_classes}; see multinomial_path"
        )
    return rows


def number_rows(
    loss: Loss,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    exposure: Any = None,
    n_jobs: int | None = None,
) -> ArrayRows:
    """Checked rows whose labels are numbers. An exposure divides y, and multiplies the weight."""
    X = as_csr(X)
    labels = check_numbers(y, X.shape[0], "y")
    weights = check_sample_weight(sample_weight, X.shape[0])
    if not weights.any():
        raise InputError("every sample weight is zero" if len(labels) else "X has no rows")
    _refuse_first("y", labels, loss.refuses(labels), loss.domain)
    if exposure is not None:
        exposure = check_exposure(exposure, len(labels))
        with np.errstate(over="ignore"):
            labels = check_numbers(labels / exposure, len(labels), "y divided by exposure")
        weights = weights * exposure
    if loss.link == "log" and not labels[weights > 0].any():
        raise InputError("y is zero in every row that has weight; training needs one above zero")
    return ArrayRows(X, np.empty(0), labels, weights, n_jobs)


def check_exposure(exposure: Any, n_rows: int) -> np.ndarray:
    exposure = check_numbers(exposure, n_rows, "exposure")
    _refuse_first("exposure", exposure, exposure <= 0, "a number above 0")
    return exposure


def _refuse_first(name: str, values: np.ndarray, refused: np.ndarray, expected: str) -> None:
    if refused.any():
        row = int(np.argmax(refused))
        raise InputError(f"{name} holds {values[row]:g} at row {row}, where {expected} is expected")


def _unresolved_columns(rows: ArrayRows, is_centred: bool) -> list[str]:
    # A column that matters shows among the first entries, so most data is spared the closer look.
    has_large = np.abs(rows.X.data[: 1 << 16]).max(initial=0) >= LARGEST_WHOLE
    blocks = [CsrBlock.from_scipy(rows.X, rows.codes, rows.weights)] if has_large else []
    # The search centres such a column itself only where the intercept can absorb the shift.
    return [
        f"column {column} varies too little for its size, so its weight may be wrong: shift it"
        for column, count, span in poorly_resolved(blocks)
        if span and not (is_centred and count == len(rows.codes))
    ]


def warn_of_doubts(path: SolutionPath, others: Iterable[str] = ()) -> None:
    """One warning for the values of C that did not converge, and for any other doubts."""
    endings = zip(path.Cs, path.outcomes, strict=True)
    unfinished = [f"C={C:g} ended {ending}" for C, ending in endings if ending != Outcome.CONVERGED]
    if doubts := [*unfinished, *others]:
        from sklearn.exceptions import ConvergenceWarning  # loads slowly

        warnings.warn("; ".join(doubts), ConvergenceWarning, stacklevel=3)
