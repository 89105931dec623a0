"""Release 0.1.0's `MultinomialProblem` and its functions. Nothing else in lassoflow uses them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from lassoflow.core.errors import InputError
from lassoflow.solvers.interface import Solution, SolverSettings
from lassoflow.solvers.multinomial.descent import solve
from lassoflow.solvers.multinomial.problem import BlockProblem
from lassoflow.solvers.penalty import Penalty
from lassoflow.solvers.rows.rowblocks import array_row_blocks
from lassoflow.solvers.validation import as_csr, check_sample_weight

MultinomialFit = Solution


class MultinomialProblem(BlockProblem):
    """Rows, labels and the model's form, arranged once for any number of solves.

    Parameters
    ----------
    X : array or sparse matrix of shape (n, d).
    labels : class codes from 0.
    sample_weight : row weights, already multiplied by any class weights.
    n_classes : K; by default the largest code plus one.
    reference : the class whose weights and intercept stay 0, or None for the symmetric form.

    Examples
    --------
    >>> problem = MultinomialProblem([[1, 0], [0, 1], [1, 1]], [0, 1, 2])
    >>> problem.n_classes, problem.n_features
    (3, 2)
    """

    def __init__(
        self,
        X: Any,
        labels: np.ndarray,
        sample_weight: Any = None,
        *,
        n_classes: int | None = None,
        fit_intercept: bool = True,
        reference: int | None = None,
    ) -> None:
        X, labels = as_csr(X), np.asarray(labels)
        n_classes = _count_classes(labels, X.shape[0], n_classes)
        if reference is not None and reference not in range(n_classes):
            raise InputError(f"reference must be a class code below {n_classes}")
        weights = check_sample_weight(sample_weight, len(labels))
        if np.count_nonzero(np.bincount(labels, weights)) < 2:
            raise InputError("training needs two or more classes with weight above zero")
        # With one thread the row blocks hold nothing to close, and so outlive their context.
        with array_row_blocks(X, labels, weights, n_jobs=1) as rows:
            super().__init__(rows, Penalty(1.0, 0.0), n_classes, fit_intercept, reference)


def _count_classes(labels: np.ndarray, n_rows: int, n_classes: int | None) -> int:
    if n_rows == 0:
        raise InputError("X has no rows")
    if labels.shape != (n_rows,) or labels.dtype.kind not in "iu" or labels.min() < 0:
        raise InputError(f"labels must hold one class code, from 0, for each of {n_rows} rows")
    needed = int(labels.max()) + 1
    if n_classes is not None and n_classes < needed:
        raise InputError(f"labels hold the code {needed - 1}, but n_classes is {n_classes}")
    return n_classes or needed


class L0Penalty(Penalty):
    """The number of non-zero weights over `C`, added to the summed loss."""

    def __init__(self, C: float) -> None:
        super().__init__(C, is_l0=True)

    def at(self, C: float) -> Penalty:
        return L0Penalty(C)


@dataclass(frozen=True)
class BlockSettings:
    """The options of `solve_multinomial`, which `BlockProximalClassifier` describes.

    Without `certify` there is no duality gap: it stops once an iteration lowers the objective by
    less than `tol` of itself.
    """

    tol: float = 1e-3
    max_iter: int = 500
    certify: bool = True
    order: str = "cyclic"
    seed: int = 0

    def __post_init__(self) -> None:
        self._converted()

    def _converted(self) -> SolverSettings:
        tol, steps = self.tol, self.max_iter
        return SolverSettings(
            "block", True, tol, steps, tol, steps, order=self.order, seed=self.seed
        )


def solve_multinomial(
    problem: MultinomialProblem,
    penalty: Penalty,
    coef: Any = None,
    intercept: np.ndarray | None = None,
    settings: BlockSettings | None = None,
) -> MultinomialFit:
    """Minimise the summed softmax loss plus `penalty`, from `coef` (K × d) and `intercept` (K,).

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> fit = solve_multinomial(MultinomialProblem(*load_iris(return_X_y=True)), Penalty(1.0))
    >>> fit.coef.shape, fit.gap <= 1e-3
    ((3, 4), True)
    """
    if penalty.factors is not None:
        raise InputError("the block solver takes no penalty factors")
    settings, start = settings or BlockSettings(), problem.pack(coef, intercept)
    return solve(problem, penalty, start, settings._converted(), certify=settings.certify)


@dataclass(frozen=True)
class MultinomialPath:
    """The result of `multinomial_path`: for each of rising `Cs`, a fit with K rows of weights."""

    Cs: np.ndarray
    fits: list[MultinomialFit]

    coefs = property(lambda self: [fit.coef for fit in self.fits])
    intercepts = property(lambda self: np.array([fit.intercept for fit in self.fits]))
    objectives = property(lambda self: np.array([fit.objective for fit in self.fits]))
    outcomes = property(lambda self: [fit.outcome for fit in self.fits])
    nnz = property(lambda self: np.array([len(fit.support) for fit in self.fits]))


_UNCERTIFIED = BlockSettings(certify=False)


def multinomial_path(
    problem: MultinomialProblem,
    Cs: Iterable[float],
    *,
    l1_ratio: float = 1.0,
    settings: BlockSettings = _UNCERTIFIED,
    callback: Callable[[MultinomialPath], bool | None] | None = None,
) -> MultinomialPath:
    """Solve for each C, smallest first and each from the last, until `callback` returns true.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> multinomial_path(MultinomialProblem(*load_iris(return_X_y=True)), [0.001, 0.1]).nnz.tolist()
    [0, 1]
    """
    path = MultinomialPath(np.empty(0), [])
    for penalty in Penalty(1.0, l1_ratio).along(sorted(Cs)):
        coef, intercept = path.fits[-1].weights if path.fits else (None, None)
        fit = solve_multinomial(problem, penalty, coef, intercept, settings)
        path = MultinomialPath(np.append(path.Cs, penalty.C), [*path.fits, fit])
        if callback is not None and callback(path):
            break
    return path
