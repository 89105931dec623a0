"""LBFGS* as published in "Simpler Methods Work Better for L1 Penalized Logistic Models and Large
Datasets": L-BFGS on the subgradient, a Brent start, and pruning."""

import numpy as np
import scipy.sparse as sp

from lassoflow.solvers.binary.search.kernels import read_lanes, write_lanes
from lassoflow.solvers.binary.search.lane import FullGradient, Lane, SearchProblem
from lassoflow.solvers.outcome import Outcome
from lassoflow.solvers.penalty import Penalty, within_signs
from lassoflow.solvers.rows.packed import lane_array, positions
from lassoflow.solvers.rows.packing import PackedRows

# The paper's stopping thresholds are 1e-7 and 1e-3; here they scale with `tol`, which is 1e-3.
_CHANGE_PER_TOL = 1e-4
_AVERAGE_WEIGHT = 0.1
_LEAST_STEPS = 5
_PRUNING_COST = 1e-3
_MOST_HALVINGS = 30


class PaperLane(Lane):
    projects = False

    def __init__(self, problem: SearchProblem, penalty: Penalty, packed: PackedRows) -> None:
        super().__init__(problem, penalty)
        self.packed = packed
        self.class_totals = np.bincount(*problem.rows.responses[:2])
        self.n_steps = 0
        self.average_change = np.inf
        self.prune_below = 1e-2
        self.started = False
        self.ending = Outcome.CONVERGED

    @property
    def needs_full_gradient(self) -> bool:
        return self.average_change < self.prune_below

    def update_working_set(self, full: FullGradient) -> None:
        G, loss = full.G, full.losses[self.column]
        if not self.started:
            self._change_working_set(
                np.arange(len(G), dtype=np.int32), positions(self.members, len(G))
            )
        self._take_gradient(loss, *read_lanes(G, [self]))
        if not self.started:
            self.started = True
            self._start_by_brent()
        elif self.stopped or self.needs_full_gradient:
            self._prune(G[:, self.column])
        if self.stopped:
            self.finish(self.ending)

    def _start_by_brent(self) -> None:
        """Go to the best point along the subgradient. One product serves every trial."""
        from scipy.optimize import minimize_scalar  # loads slowly

        rows, candidates = self.problem.rows, self.problem.candidates
        norm = np.linalg.norm(self.slope[:-1].astype(np.float64))
        if norm == 0:
            self.stopped = True
            return
        weights, direction = self.weights.astype(np.float64), -self.slope / norm
        ends = np.stack([weights, direction])
        coefs = sp.csr_matrix(
            (ends[:, :-1].ravel(), np.tile(candidates.columns, 2), np.arange(3) * len(candidates)),
            (2, rows.n_features),
        )
        margins, change = rows.margins(coefs, ends[:, -1]).T

        def objective(length: float) -> float:
            penalty = self.penalty.value(weights + length * direction, candidates.factors)
            return rows.summed_loss.value(margins + length * change) + penalty

        length = minimize_scalar(objective, method="brent", tol=1e-3).x
        self.gamma = abs(length) / norm
        self.weights = within_signs(weights + length * direction, self.signs).astype(np.float32)
        self._evaluate()

    def _prune(self, gradient: np.ndarray) -> None:
        """Keep the features with a steep gradient, as few as costs 0.1% of the objective."""
        self.prune_below = self.average_change / 10
        everything = np.zeros(len(gradient), np.float32)
        everything[self.members] = self.weights
        bounds = self.penalty.l1 * self.problem.candidates.factors[:-1]
        allowed = (1 + _PRUNING_COST) * self.objective
        for share in [*0.5 ** np.arange(_MOST_HALVINGS), 0]:
            kept = np.flatnonzero(np.abs(gradient[:-1]) >= share * bounds)
            self.start_at(kept, everything[kept], everything[-1])
            self._evaluate()
            if self.objective <= allowed:
                return

    def _evaluate(self) -> None:
        """Take the objective and gradient from a pass of this lane's own."""
        W = lane_array(len(self.problem.candidates), 1)
        self.column = 0
        self.propose_current()
        write_lanes(W, [self])
        losses, G = self.problem.gradient(self.packed, W)
        self._take_gradient(losses[0], *read_lanes(G, [self]))

    def begin_epoch(self, squares: np.ndarray | None) -> None:
        self.diagonal = np.ones_like(self.weights)
        self.find_direction()
        self.propose()

    def _paired_gradient(self) -> np.ndarray:
        return self.slope

    def _shrinkage(self, rise: float) -> float:
        return 0.5

    def _note_step(self, decrease: float) -> None:
        totals, tol = self.class_totals, self.problem.tol
        change = max(decrease / sum(totals), 1e-300)
        previous = self.average_change if self.n_steps else change
        self.average_change = previous ** (1 - _AVERAGE_WEIGHT) * change**_AVERAGE_WEIGHT
        self.n_steps += 1
        flat = np.abs(self.slope).max() < tol * min(totals)
        slow = self.average_change < _CHANGE_PER_TOL * tol
        self.stopped = self.n_steps >= _LEAST_STEPS and bool(flat or slow)

    def _step_too_short(self) -> None:
        self.stopped, self.ending = True, Outcome.STALLED
