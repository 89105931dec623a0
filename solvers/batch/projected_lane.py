"""The default lane: projected steps, diagonal scaling, centring and a growing working set."""

import numpy as np

from lassoflow.solvers.batch import lane_kernels
from lassoflow.solvers.batch.exchange import read_lanes
from lassoflow.solvers.batch.lane import Lane, Problem, Review
from lassoflow.solvers.outcome import Outcome
from lassoflow.solvers.penalty import Penalty

# A review admits at most this many times the support; or, if that is more, this many features,
# or this many for each row.
_GROWTH, _LEAST_GROWTH, _GROWTH_PER_ROW = 3, 2000, 0.25
# After its first steps, a lane lets weights leave zero only every so often.
_YOUTH, _ENTRY_EVERY = 8, 4
_LEAST_WINDOW, _SAFETY = 4, 0.6
# A short history shows less of what is left: at this many steps the estimate is doubled.
_DOUBTED_STEPS = 20
# A lane that rides along with slower ones stops at this share of the tolerance.
_RIDING_SHARE = 0.3
_FLOAT32_TOL = 1e-8
_FIRST_GAMMA, _SMALLEST_GAMMA = 0.2, 1e-9
_LEAST_SPREAD = np.float32(1e-3)


class ProjectedLane(Lane):
    projects = True

    def __init__(self, problem: Problem, penalty: Penalty) -> None:
        super().__init__(problem, penalty)
        self.gamma = _FIRST_GAMMA
        self.verdict = Outcome.CONVERGED

    def review(self, review: Review) -> None:
        members, source = self._next_members(review)
        self._adopt(members, source)
        self._take_gradient(review.losses[self.column], *read_lanes(review.G, [self]))
        if self.settled:
            # Features outside the working set must promise less than those that had their turn.
            promise = self.slope**2 / self.problem.candidates.mean_squares.take(members)
            if 2 * promise[source >= 0].sum() >= promise.sum():
                self.finish(self.verdict)
        self.near, self.settled, self.verdict = False, False, Outcome.CONVERGED

    def _next_members(self, review: Review) -> tuple[np.ndarray, np.ndarray]:
        """The support, the intercept and the steepest other features, as `_adopt` takes them."""
        members, source = lane_kernels.join_steep(
            self.members, self.weights, review.steep, review.steep_lanes, self.column
        )
        support = int(np.count_nonzero(self.weights[:-1])) + 1
        by_rows = int(_GROWTH_PER_ROW * self.problem.rows.n_rows)
        surplus = len(members) - support - max(_GROWTH * support, _LEAST_GROWTH, by_rows)
        if surplus <= 0:
            return members, source
        candidates, gradient = self.problem.candidates, review.G[:, self.column]
        zeros = np.flatnonzero(np.append(self.weights, 0).take(source[:-1]) == 0)
        newcomers = members[zeros]
        excess = np.abs(gradient[newcomers] - candidates.means[newcomers] * gradient[-1])
        excess -= np.float32(self.penalty.l1) * candidates.factors[newcomers]
        dropped = zeros[np.argpartition(excess, surplus)[:surplus]]
        return np.delete(members, dropped), np.delete(source, dropped)

    def begin_epoch(self, squares: np.ndarray | None) -> None:
        assert squares is not None
        candidates, members = self.problem.candidates, self.members.astype(np.intp)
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
        self.slope, _ = lane_kernels.subgradient(self.weights, self.gradient, self.l1)

    def _lets_zeros_enter(self) -> bool:
        """Between entries the support only shrinks, which keeps the history true to it."""
        self.epoch_steps += 1
        young = len(self.objectives) <= _YOUTH or not self.newest_first
        return young or self.epoch_steps % _ENTRY_EVERY == 1

    def _paired_gradient(self) -> np.ndarray:
        return self.gradient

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
            safety = _SAFETY * (1 + _DOUBTED_STEPS / len(self.objectives))
            distance = safety * (max(recent, 0) * self.residual) ** 0.5 / self.objective
            self.near = distance <= max(self.problem.tol, _FLOAT32_TOL)
            self.settled = distance <= max(self.problem.tol * _RIDING_SHARE, _FLOAT32_TOL)

    def _out_of_steps(self) -> None:
        if self.gamma * self.length > _SMALLEST_GAMMA:
            self.gamma *= self.length
            self.aim()
            return
        slope = self.slope.astype(np.float64)
        promised = np.sum(slope**2 / (self.diagonal + np.abs(slope)))
        near = promised <= max(self.problem.tol, 100 * _FLOAT32_TOL) * self.objective
        self.settled, self.gamma = True, _FIRST_GAMMA
        self.verdict = Outcome.CONVERGED if near else Outcome.STALLED
