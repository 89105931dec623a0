"""Release 0.1.0's names for the two-class solver. Nothing else in lassoflow uses them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import scipy.sparse as sp

from lassoflow.solvers.binary.refine import driver as refinement
from lassoflow.solvers.binary.search import driver as lbfgs
from lassoflow.solvers.binary.search.epochs import SearchState
from lassoflow.solvers.interface import DEFAULT_MEMORY_BUDGET, MOST_LANES, Arrays, SolverSettings
from lassoflow.solvers.interface import SolutionPath as PathResult
from lassoflow.solvers.outcome import Outcome
from lassoflow.solvers.penalty import Penalty
from lassoflow.solvers.rows import rowblocks, shard
from lassoflow.solvers.rows.csr import Allocate, CsrBlock
from lassoflow.solvers.rows.executor import Executor, Map
from lassoflow.solvers.validation import as_csr, as_one_row, check_structure

__all__ = [
    "PathResult",
    "Refined",
    "RowBlocks",
    "SearchSettings",
    "SearchState",
    "margins",
    "refine",
    "search",
]


class RowBlocks(rowblocks.RowBlocks):
    """Two-class rows in shards, whose executor is passed as `crew`."""

    def __init__(
        self,
        crew: Executor,
        n_features: int,
        run: Map,
        allocate: Allocate = np.empty,
        memory_budget: int = DEFAULT_MEMORY_BUDGET,
    ) -> None:
        super().__init__(crew, n_features, run, allocate, memory_budget)


@dataclass(frozen=True)
class SearchSettings:
    """The options of `search`, which `logistic_path` describes."""

    l1_ratio: float = 1.0
    fit_intercept: bool = True
    variant: Literal["default", "paper"] = "default"
    tol: float = 1e-3
    max_passes: int = 10_000
    memory_budget: int = DEFAULT_MEMORY_BUDGET
    max_lanes: int = MOST_LANES
    interpolate: bool = False

    def __post_init__(self) -> None:
        self._converted()

    def _converted(self) -> SolverSettings:
        return SolverSettings(**{k: v for k, v in vars(self).items() if k != "l1_ratio"})


@dataclass(frozen=True)
class Refined:
    """The result of `refine`: as `Solution`, with one number for the intercept."""

    coef: sp.csr_matrix
    intercept: float
    objective: float
    gap: float | None
    outcome: Outcome
    steps: int
    aliases: np.ndarray


def search(
    rows: rowblocks.RowBlocks,
    Cs: Iterable[float],
    settings: SearchSettings,
    callback: Callable[[SearchState], Iterable[int] | None] | None = None,
    resume: Arrays | None = None,
    factors: np.ndarray | None = None,
    start: tuple[sp.csr_matrix, float] | None = None,
) -> PathResult:
    """Fit every C on row blocks, from a checkpoint (`resume`) or from weights (`start`)."""
    penalties = Penalty(1.0, settings.l1_ratio, factors).along(Cs)
    weights = start and (as_one_row(start[0], rows.n_features, "start"), np.array([start[1]]))
    starts = [weights] * len(penalties)
    return lbfgs.search(rows, penalties, settings._converted(), starts, resume, callback)


def refine(
    rows: rowblocks.RowBlocks,
    penalty: Penalty,
    coef: sp.spmatrix,
    intercept: float,
    *,
    fit_intercept: bool = True,
    tol: float = 1e-3,
    max_steps: int = 100,
    factors: np.ndarray | None = None,
) -> Refined:
    """Take up to `max_steps` Newton steps from `coef` (1 × features) to a gap of `tol`."""
    start = as_one_row(coef, rows.n_features, "coef"), np.array([intercept])
    settings = SolverSettings(fit_intercept=fit_intercept, gap=tol, max_steps=max(max_steps, 1))
    penalty = penalty if factors is None else replace(penalty, factors=factors)
    fit = refinement.refine(rows, penalty, start, settings)
    return Refined(
        fit.coef,
        float(fit.intercept[0]),
        fit.objective,
        fit.gap,
        fit.outcome,
        fit.steps,
        fit.aliases,
    )


def margins(blocks: Sequence[CsrBlock], coefs: sp.spmatrix, intercepts: Any) -> np.ndarray:
    """X·coefsᵀ + intercepts, of shape (rows, models), for the blocks of a `BlockStore`."""
    coefs = as_csr(coefs)
    for block in blocks:
        check_structure(block.to_scipy(coefs.shape[1]))
    return shard.margins(blocks, coefs, intercepts)
