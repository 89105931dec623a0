"""Block proximal gradient: grow a working set, descend on it, and certify the result.

Here a *block* is one feature's weights for all classes.
"""

import numpy as np

from lassoflow.solvers.interface import (
    Solution,
    SolverSettings,
)
from lassoflow.solvers.multinomial.certificate import lower_bound
from lassoflow.solvers.multinomial.kernels import Strengths
from lassoflow.solvers.multinomial.problem import BlockProblem, KeyedWeights
from lassoflow.solvers.multinomial.working_set import ROUNDING, WorkingSet, evaluate
from lassoflow.solvers.outcome import Outcome
from lassoflow.solvers.penalty import Penalty

FEWEST_NEWCOMERS = 500
MANY_WEIGHTS = 10_000
SWEEPS_PER_STEP = 3
FIRST_DAMPING = 1e-3
STALL_STEPS = 5
L0_LONGEST_STEP = 64  # times 1/L: a weight is tried if such a step would move it off zero


def solve(
    problem: BlockProblem,
    penalty: Penalty,
    start: KeyedWeights,
    settings: SolverSettings,
    *,
    certify: bool,
) -> Solution:
    """Minimise the summed softmax loss plus `penalty`. Every class gets a row of the result.

    With `certify` it runs to the duality gap `settings.gap`. Otherwise it stops once an iteration
    lowers the objective by less than `settings.tol` of itself, which takes under half the time.
    L0 has no gap, and stops when that share falls below the square of either.
    """
    descent = _Descent(problem, penalty, start, settings, certify)
    outcome = Outcome.CONVERGED if descent.is_plainly_near() else None
    while outcome is None:
        descent.step()
        outcome = descent.outcome()
    return Solution(
        *problem.unpack(descent.point.weights),
        objective=descent.point.objective / problem.n_rows,
        gap=descent.gap if descent.certifies else None,
        outcome=outcome,
        steps=len(descent.history) - 1,
        history=np.array(descent.history) / problem.n_rows,
        penalty=penalty,
    )


class _Descent:
    """The state of one solve."""

    def __init__(
        self,
        problem: BlockProblem,
        penalty: Penalty,
        start: KeyedWeights,
        settings: SolverSettings,
        certify: bool,
    ) -> None:
        self.problem, self.order = problem, settings.order
        self.strengths = Strengths(float(penalty.l0), float(penalty.l1), float(penalty.l2))
        self.tol = settings.gap if certify else settings.tol
        self.max_steps = settings.max_steps if certify else settings.max_passes
        # A start that is worse than predicting the class shares is ignored.
        starts = (evaluate(problem, self.strengths, weights) for weights in (start, problem.pack()))
        self.point = min(starts, key=lambda point: point.objective)
        self.history = [self.point.objective]
        self.certifies = certify and not penalty.is_l0
        self.bound = 0.0
        self.damping = FIRST_DAMPING
        self.random = np.random.default_rng(settings.seed)

    @property
    def gap(self) -> float:
        return max(1 - self.bound / self.point.objective, 0.0) if self.point.objective else 0.0

    def is_plainly_near(self) -> bool:
        """Whether a large model meets the gap with no repair. On a small one, a step is cheap."""
        if not self.certifies or len(self.point.weights.keys) < MANY_WEIGHTS:
            return False
        bound = lower_bound(self.problem, self.strengths, self.point.probabilities, wanted=0)
        self.bound = max(bound, self.bound)
        return self.gap <= self.tol

    def step(self) -> None:
        """Choose a working set, sweep its blocks, and take a Newton step."""
        point = self.point._replace(weights=self._widened())
        working = WorkingSet(self.problem, self.strengths, point.weights.keys)
        order = self.random.permutation if self.order == "random" else np.arange
        point = working.descend(point, [order(working.n_blocks) for _ in range(SWEEPS_PER_STEP)])
        self.point, in_full = working.accelerate(point, self.damping)
        self.damping = float(np.clip(self.damping * (0.25 if in_full else 8), 1e-12, 1.0))
        self.history.append(self.point.objective)

    def outcome(self) -> Outcome | None:
        """How the solve ends, or None to go on."""
        tol, out_of_steps = self.tol, len(self.history) > self.max_steps
        before, objective = self.history[-2:]
        settled = before - objective <= max(tol**2 if self.strengths.l0 else tol, ROUNDING) * before
        if settled and not self.certifies:
            return Outcome.CONVERGED
        if self.certifies and (settled or out_of_steps):
            wanted = (1 - tol) * objective
            bound = lower_bound(self.problem, self.strengths, self.point.probabilities, wanted)
            improved, self.bound = bound > self.bound, max(bound, self.bound)
            if self.gap <= tol:
                return Outcome.CONVERGED
            if not improved and self.history[-STALL_STEPS:][0] <= objective * (1 + ROUNDING):
                return Outcome.STALLED
        elif self.is_plainly_near():
            return Outcome.CONVERGED
        return Outcome.OUT_OF_STEPS if out_of_steps else None

    def _widened(self) -> KeyedWeights:
        """The non-zero weights and the intercepts, joined by the zeros that most want to move."""
        problem, (keys, values) = self.problem, self.point.weights
        kept = (values != 0) | (keys >= problem.first_intercept_key)
        keys, values = keys[kept], values[kept]
        parts = [keys, self._newcomers(keys)]
        if problem.reference is None and not self.strengths.l0:
            # A block that is mostly non-zero may gain from a shift, which needs all its classes.
            crowded = np.flatnonzero(2 * np.bincount(keys // problem.n_classes) > problem.n_classes)
            parts.append(np.ravel(crowded[:, None] * problem.n_classes + range(problem.n_classes)))
        merged = np.sort(np.concatenate(parts))
        merged = merged[np.diff(merged, prepend=-1) > 0]
        widened = np.zeros(len(merged))
        widened[np.searchsorted(merged, keys)] = values
        return KeyedWeights(merged, widened)

    def _newcomers(self, support: np.ndarray) -> np.ndarray:
        (l0, l1, _), lipschitz = self.strengths, self.problem.columns.lipschitz[:-1]
        threshold = np.sqrt(2 * l0 * lipschitz / L0_LONGEST_STEP) if l0 else l1
        keys, sizes = self.problem.steep_weights(self.point.probabilities, threshold)
        if not l1:
            return keys
        outside = ~np.isin(keys, support, assume_unique=True)
        keys, sizes = keys[outside], sizes[outside]
        room = max(len(support), FEWEST_NEWCOMERS)
        if len(keys) <= room:
            return keys
        gains = (sizes - l1) ** 2 / lipschitz[keys // self.problem.n_classes]
        return keys[np.argpartition(gains, -room)[-room:]]
