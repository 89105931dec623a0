"""Release 0.1.0's functions over a `MultinomialProblem`. Nothing else in lassoflow uses them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from lassoflow.core.errors import InputError
from lassoflow.solvers.interface import Solution, SolverSettings
from lassoflow.solvers.multinomial.problem import MultinomialProblem
from lassoflow.solvers.multinomial.solver import solve
from lassoflow.solvers.penalty import Penalty

MultinomialFit = Solution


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
