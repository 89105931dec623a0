"""The default lane: projected steps, diagonal scaling, centring and a growing working set."""

import numpy as np

from lassoflow.solvers.batch import lane_kernels
from lassoflow.solvers.batch.lane import Lane, Problem
from lassoflow.solvers.outcome import Outcome
from lassoflow.solvers.penalty import Penalty

# A review admits at most this many times the support, or this many features if that is more.
_GROWTH, _LEAST_GROWTH = 3, 2000
# After its first steps, a lane lets weights leave zero only every so often.
_YOUTH, _ENTRY_EVERY = 8, 4
_LEAST_WINDOW, _SAFETY = 4, 0.6
# A lane that rides along with slower ones stops at this share of the tolerance.
_RIDING_SHARE = 0.05
_FLOAT32_TOL = 1e-8
_FIRST_GAMMA, _SMALLEST_GAMMA = 0.2, 1e-9
_LEAST_SPREAD = np.float32(1e-3)


class ProjectedLane(Lane):
    projects = True

    def __init__(self, problem: Problem, penalty: Penalty) -> None:
        super().__init__(problem, penalty)
        self.gamma = _FIRST_GAMMA
        self.verdict = Outcome.CONVERGED

    def review(self, loss: float, G: np.ndarray, steep: np.ndarray) -> None:
        was_member = np.zeros(len(steep), bool)
        was_member[self.members] = True
        self._adopt(self._next_members(G, steep))
        self._take_gradient(self._objective_at(loss), G)
        if self.settled:
            # Features outside the working set must promise less than those that had their turn.
            promise = self.slope**2 / self.problem.candidates.mean_squares[self.members]
            if 2 * promise[was_member[self.members]].sum() >= promise.sum():
                self.finish(self.verdict)
        self.near, self.settled, self.verdict = False, False, Outcome.CONVERGED

    def _next_members(self, G: np.ndarray, steep: np.ndarray) -> np.ndarray:
        """The support and the intercept, and the steepest of the other features."""
        candidates = self.problem.candidates
        support = np.append(self.members[self.weights != 0], len(candidates))
        steep[support] = False
        newcomers = np.flatnonzero(steep)
        surplus = len(newcomers) - max(_LEAST_GROWTH, _GROWTH * len(support))
        if surplus > 0:
            centring = candidates.means[newcomers] * G[-1, self.column]
            excess = np.abs(G[newcomers, self.column] - centring)
            excess -= np.float32(self.penalty.l1) * candidates.factors[newcomers]
            steep[newcomers[np.argpartition(excess, surplus)[:surplus]]] = False
        steep[support] = True
        return np.flatnonzero(steep)

    def begin_epoch(self, H: np.ndarray | None) -> None:
        assert H is not None
        candidates, members = self.problem.candidates, self.members
        squares = H[self.slots, self.column]
        # The mean under the Hessian's row weights: exact for 0/1 columns, close for others.
        reweighting = squares / candidates.mean_squares[members] / max(squares[-1], 1e-30)
        spreads = candidates.spreads[members]
        means = candidates.means[members] * np.where(spreads > 0.1, reweighting, 1)
        if self.problem.fit_intercept:
            self._recentre(means)
        else:
            # With no intercept to absorb the means, they stay in the Hessian as a rank-one term.
            self.shared, spreads = means * np.sqrt(squares[-1]), np.maximum(spreads, _LEAST_SPREAD)
        self.diagonal = squares * spreads + self.l2 + self.l1 / 2 + np.float32(1e-30)
        self.epoch_steps = 0
        self.aim()

    def _recentre(self, means: np.ndarray) -> None:
        """Express the point, its gradient and its history with features centred on `means`."""
        lane_kernels.recentre(
            means - self.means, self.weights, self.gradient, self.steps, self.changes
        )
        self.means = means
        self.slope = lane_kernels.subgradient(self.weights, self.gradient, self.l1)

    def _free_slope(self) -> np.ndarray:
        """Between entries the support only shrinks, which keeps the history true to it."""
        self.epoch_steps += 1
        young = len(self.objectives) <= _YOUTH or not self.newest_first
        if young or self.epoch_steps % _ENTRY_EVERY == 1:
            return self.slope
        return self.slope * (self.weights != 0)

    def _paired_gradient(self) -> np.ndarray:
        return self.gradient

    def _scale(self) -> np.ndarray:
        return lane_kernels.damped_inverse(self.diagonal, self.slope)

    def _shrinkage(self, rise: float) -> float:
        """The minimum of the parabola through what is known, kept within a safe range."""
        return min(0.5, max(0.1, self.predicted / (2 * (self.predicted - rise))))

    def _note_step(self, decrease: float) -> None:
        """The distance left is taken as the geometric mean of two estimates.

        The recent decrease alone is fooled by plateaus; Σ|w·slope| alone is noisy and too large.
        """
        window = max(_LEAST_WINDOW, len(self.objectives) // 2)
        if len(self.objectives) >= window:
            recent = self.objectives[-window] - self.objective
            residual = lane_kernels.absolute_dot(self.weights, self.slope)
            distance = _SAFETY * np.sqrt(max(recent, 0) * residual) / self.objective
            self.near = distance <= max(self.problem.tol, _FLOAT32_TOL)
            self.settled = distance <= max(self.problem.tol * _RIDING_SHARE, _FLOAT32_TOL)

    def _out_of_steps(self) -> None:
        if self.gamma * self.length > _SMALLEST_GAMMA:
            self.gamma *= self.length
            self.aim()
            return
        promised = np.sum(self.slope.astype(np.float64) ** 2 * self._scale())
        near = promised <= max(self.problem.tol, 100 * _FLOAT32_TOL) * self.objective
        self.settled, self.gamma = True, _FIRST_GAMMA
        self.verdict = Outcome.CONVERGED if near else Outcome.STALLED
