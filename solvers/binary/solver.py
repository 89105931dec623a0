"""The two-class solver: LBFGS* for the path, and coordinate descent for the proof."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from lassoflow.solvers.binary.refine.driver import refine
from lassoflow.solvers.binary.search.driver import search
from lassoflow.solvers.interface import (
    Arrays,
    Callback,
    Solution,
    SolutionPath,
    SolverSettings,
    Weights,
)
from lassoflow.solvers.penalty import Penalty
from lassoflow.solvers.rows.rowblocks import RowBlocks

# Passes cost less than coordinate descent, so a cold start is searched past the gap to be proved.
_SEARCH_SHARE, _TIGHTEST_SEARCH = 0.1, 1e-6


@dataclass(frozen=True)
class BinarySolver:
    """A `Solver` for L1, L2 and elastic net. Its rows may lie on disk or on a cluster."""

    rows: RowBlocks
    settings: SolverSettings

    def path(
        self,
        penalty: Penalty,
        Cs: Iterable[float],
        *,
        start: Weights | None = None,
        resume: Arrays | None = None,
        callback: Callback | None = None,
    ) -> SolutionPath:
        path = search(self.rows, penalty.along(Cs), self.settings, start, resume, callback)
        if not (unbegun := np.isnan(path.objectives)).any():
            return path
        return SolutionPath.of([path[int(k)] for k in np.flatnonzero(~unbegun)], path.passes)

    def refine(self, penalty: Penalty, start: Weights | None = None) -> Solution:
        if start is None:
            tol = max(_SEARCH_SHARE * self.settings.gap, _TIGHTEST_SEARCH)
            start = search(self.rows, [penalty], replace(self.settings, tol=tol))[0].weights
        return refine(self.rows, penalty, start, self.settings)
