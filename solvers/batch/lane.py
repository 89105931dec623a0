"""One C's L-BFGS: it offers a trial point to each pass, and learns from the result."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lassoflow.solvers.batch import lane_kernels
from lassoflow.solvers.batch.candidates import Candidates
from lassoflow.solvers.batch.direction import lbfgs_direction
from lassoflow.solvers.batch.rowblocks import PackedRows, RowBlocks
from lassoflow.solvers.outcome import Outcome
from lassoflow.solvers.penalty import Penalty

_MEMORY = 5
_ARMIJO = 1e-4
SHORTEST_STEP = 1e-3


@dataclass(frozen=True)
class Problem:
    """What all lanes of a search share. `packed` holds every candidate."""

    rows: RowBlocks
    candidates: Candidates
    packed: PackedRows
    fit_intercept: bool
    tol: float

    def gradient(self, packed: PackedRows, W: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        losses, G = packed.gradient(W)
        G[-1] *= self.fit_intercept
        return losses, G


class Review(NamedTuple):
    """A pass over all candidates. `steep` and `steep_lanes` are from `steep_features`."""

    losses: np.ndarray
    G: np.ndarray
    steep: np.ndarray
    steep_lanes: np.ndarray


class Lane(ABC):
    """A point, its gradient and its history, all on a working set of candidates.

    `members` is sorted and ends with the intercept. Features count as centred on `means`, so the
    last weight is the intercept plus means·weights. `slots` are the members' rows in the W of
    the current epoch, and `column` is this lane's column there, to which `offered` goes next. A
    lane is `near` once it meets the tolerance, and `settled` once it has stopped stepping and
    awaits its review.
    """

    projects: bool
    weights: np.ndarray
    means: np.ndarray
    trial: np.ndarray
    slope: np.ndarray
    gradient: np.ndarray
    diagonal: np.ndarray
    residual: float
    length: float
    predicted: float

    def __init__(self, problem: Problem, penalty: Penalty) -> None:
        self.problem = problem
        self.penalty = penalty
        self.outcome: Outcome | None = None
        self.near = self.settled = False
        self.objective = np.nan
        self.objectives: list[float] = []
        self.gamma = 1.0
        self.shared = np.empty(0, np.float32)
        self.column = 0
        negative, positive = problem.rows.class_totals
        intercept = np.log(positive / negative) * problem.fit_intercept
        self.start_at(np.empty(0, np.int64), np.empty(0), intercept)

    def start_at(self, members: np.ndarray, weights: np.ndarray, intercept: float) -> None:
        """Move to a point over sorted candidates, forgetting the history."""
        self.members = self.slots = np.append(members, len(self.problem.candidates)).astype(
            np.int32
        )
        shift = np.sum(self.problem.candidates.offsets[members] * weights.astype(np.float64))
        self.weights = np.append(weights, intercept + shift).astype(np.float32)
        self.means = np.zeros_like(self.weights)
        self.steps, self.changes = np.zeros((2, _MEMORY, len(self.members)), np.float32)
        self.newest_first: list[int] = []
        self._size_buffers()
        self.offer_point()

    def point(self) -> tuple[np.ndarray, np.ndarray, float]:
        """The candidates in use, their weights and the intercept, as `start_at` takes them."""
        used = np.flatnonzero(self.weights[:-1])
        members, weights = self.members[used], self.weights[used].astype(np.float64)
        shifts = self.means[used].astype(np.float64) + self.problem.candidates.offsets[members]
        return members, weights, float(self.weights[-1] - np.sum(shifts * weights))

    def finish(self, outcome: Outcome) -> None:
        self.outcome = outcome
        self.start_at(*self.point())

    def offer_point(self) -> None:
        self._offer(self.weights)

    def propose(self) -> None:
        """Offer the next trial point."""
        while not self.settled:
            self.predicted = lane_kernels.take_step(
                self.weights,
                self.slope,
                self.direction,
                self.length,
                self.l1,
                self.projects,
                self.trial,
            )
            if self.predicted < -1e-11 * self.objective:
                self._offer(self.trial)
                return
            self._backtrack(0.5 if self.predicted > 0 else 0.0)

    def advance(self, loss: float, gradient: np.ndarray) -> None:
        """Given the loss and its gradient at the trial, accept it and aim again, or step less."""
        rise = loss + self.offered_penalty - self.objective
        if rise <= _ARMIJO * self.predicted:
            self._accept(loss, gradient)
        else:
            self._backtrack(self._shrinkage(rise))
        self.objectives.append(self.objective)

    def _accept(self, loss: float, gradient: np.ndarray) -> None:
        order = self.newest_first
        order.insert(0, order.pop() if len(order) == _MEMORY else len(order))
        np.subtract(self.trial, self.weights, out=self.steps[order[0]])
        before, last_objective = self._paired_gradient(), self.objective
        self.weights, self.trial = self.trial, self.weights
        self._take_gradient(loss, gradient)
        np.subtract(self._paired_gradient(), before, out=self.changes[order[0]])
        self._note_step(last_objective - self.objective)
        self.aim()

    def _backtrack(self, shrinkage: float) -> None:
        self.length *= shrinkage
        if self.length <= SHORTEST_STEP:
            if self.newest_first:
                self.newest_first = []
                self.aim()
            else:
                self._out_of_steps()

    def aim(self) -> None:
        self.length = 1.0
        self.gamma = lbfgs_direction(
            self.weights,
            self.slope,
            self.steps,
            self.changes,
            np.array(self.newest_first, np.int64),
            self.diagonal,
            self.shared,
            self.gamma,
            self.projects,
            self._lets_zeros_enter(),
            self.direction,
        )

    def _adopt(self, members: np.ndarray, source: np.ndarray) -> None:
        """Change the working set. Newcomers have the `source` −1, and no weight or history."""
        self.weights, self.means = lane_kernels.regroup(
            np.stack([self.weights, self.means]), source
        )
        self.steps = lane_kernels.regroup(self.steps, source)
        self.changes = lane_kernels.regroup(self.changes, source)
        self.members = self.slots = members
        self._size_buffers()
        self.offer_point()

    def _size_buffers(self) -> None:
        factors = self.problem.candidates.factors.take(self.members)
        self.l1 = factors * np.float32(self.penalty.l1)
        self.l2 = factors * np.float32(self.penalty.l2)
        self.trial, self.direction = np.empty_like(factors), np.empty_like(factors)

    def _offer(self, weights: np.ndarray) -> None:
        self.offered = weights
        self.offered_penalty, self.shift = lane_kernels.penalty_and_shift(
            weights, self.l1, self.l2, self.means
        )

    def _take_gradient(self, loss: float, gradient: np.ndarray) -> None:
        """From a pass at the offered point, which is now the lane's own."""
        lane_kernels.smooth_gradient(gradient, self.weights, self.l2, self.means)
        self.objective, self.gradient = float(loss) + self.offered_penalty, gradient
        self.slope, self.residual = lane_kernels.subgradient(self.weights, gradient, self.l1)

    @property
    def wants_review(self) -> bool:
        """Whether to end the epoch now, though other lanes could go on."""
        return False

    def _lets_zeros_enter(self) -> bool:
        """Whether the next direction may move weights off zero."""
        return True

    @abstractmethod
    def review(self, review: Review) -> None:
        """Finish, or choose the next working set."""

    @abstractmethod
    def begin_epoch(self, squares: np.ndarray | None) -> None:
        """Aim the first step, given the Hessian's diagonal if the lane projects."""

    @abstractmethod
    def _paired_gradient(self) -> np.ndarray:
        """The gradient whose changes the history holds."""

    @abstractmethod
    def _shrinkage(self, rise: float) -> float:
        """What to multiply a rejected step by."""

    @abstractmethod
    def _note_step(self, decrease: float) -> None:
        """Apply the stopping rule after an accepted step."""

    @abstractmethod
    def _out_of_steps(self) -> None:
        """React to a step that is too short, with no history left to clear."""
