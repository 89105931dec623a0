"""Multinomial models for a grid of C values, each started from its neighbour."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from lassoflow.core.errors import InputError
from lassoflow.solvers.multinomial.problem import MultinomialProblem
from lassoflow.solvers.multinomial.solver import BlockSettings, MultinomialFit, solve_multinomial
from lassoflow.solvers.outcome import Outcome
from lassoflow.solvers.penalty import Penalty

PATH_SETTINGS = BlockSettings(certify=False)  # only the chosen C needs a proof


@dataclass(frozen=True)
class MultinomialPath:
    """The fits so far, by rising C."""

    Cs: np.ndarray
    fits: list[MultinomialFit]

    @property
    def coefs(self) -> list[sp.csr_matrix]:
        return [fit.coef for fit in self.fits]

    @property
    def intercepts(self) -> np.ndarray:
        return np.array([fit.intercept for fit in self.fits])

    @property
    def objectives(self) -> np.ndarray:
        return np.array([fit.objective for fit in self.fits])

    @property
    def outcomes(self) -> list[Outcome]:
        return [fit.outcome for fit in self.fits]

    @property
    def nnz(self) -> np.ndarray:
        """For each C, the number of features that any class uses."""
        return np.array([len(np.unique(fit.coef.indices)) for fit in self.fits])


def multinomial_path(
    problem: MultinomialProblem,
    Cs: Iterable[float],
    *,
    l1_ratio: float = 1.0,
    settings: BlockSettings = PATH_SETTINGS,
    callback: Callable[[MultinomialPath], bool | None] | None = None,
) -> MultinomialPath:
    """Solve for each C, smallest first.

    `callback` receives the path so far after each C. If it returns True, the larger values are
    left out of the result.
    """
    penalties = sorted((Penalty(C, l1_ratio) for C in Cs), key=lambda penalty: penalty.C)
    if not penalties:
        raise InputError("Cs must hold at least one value")
    path, coef, intercept = MultinomialPath(np.empty(0), []), None, None
    for penalty in penalties:
        fit = solve_multinomial(problem, penalty, coef, intercept, settings)
        path = MultinomialPath(np.append(path.Cs, penalty.C), [*path.fits, fit])
        if callback is not None and callback(path):
            break
        coef, intercept = fit.coef, fit.intercept
    return path
