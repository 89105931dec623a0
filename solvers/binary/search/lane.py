"""L-BFGS for one C: it proposes a trial point to each pass, and steps on from the result."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from lassoflow.solvers.binary.search import kernels
from lassoflow.solvers.binary.search.kernels import lbfgs_direction
from lassoflow.solvers.outcome import Outcome
from lassoflow.solvers.penalty import Penalty, steepness, within_signs
from lassoflow.solvers.rows.packing import PackedRows
from lassoflow.solvers.rows.rowblocks import RowBlocks


@dataclass(frozen=True)
class Candidates:
    """Columns, most frequent first. All arrays but `centres` have a last entry for the intercept.

    Columns are packed less their `centres` (see `ColumnStats.centres`). `means`, `mean_squares`
    and `spreads`, the variances over the mean squares, describe the packed columns.
    """

    columns: np.ndarray
    counts: np.ndarray
    factors: np.ndarray
    centres: np.ndarray
    means: np.ndarray
    mean_squares: np.ndarray
    spreads: np.ndarray
    signs: np.ndarray | None

    def __len__(self) -> int:
        return len(self.columns)

    def signs_of(self, members: np.ndarray) -> np.ndarray | None:
        return None if self.signs is None else self.signs.take(members)


def find_candidates(rows: RowBlocks, weakest: Penalty, *, merge: bool, centre: bool) -> Candidates:
    """Leave out columns whose gradient can never reach the penalty and, if `merge`, copies."""
    stats = rows.stats(weakest)
    factors = weakest.factors_of(stats.columns)
    wanted = rows.loss.gradient_bound * stats.absolute_sums > weakest.l1 * factors
    if merge:
        wanted &= stats.originals(weakest.factors, weakest.signs)
    if centre:  # the intercept does the work of a constant column
        wanted &= stats.variances > 0
    kept = np.flatnonzero(wanted)
    # Sixteen-bit keys sort by radix, several times faster; the most frequent tie at the front.
    rarity = (65535 - np.minimum(stats.counts[kept], 65535)).astype(np.uint16)
    kept = kept[np.argsort(rarity, kind="stable")]
    centres = stats.centres(kept) if centre else np.zeros(len(kept))
    means, variances = stats.means[kept] - centres, stats.variances[kept]
    mean_squares, signs = variances + means**2, weakest.signs_of(stats.columns[kept])
    return Candidates(
        columns=stats.columns[kept],
        counts=np.append(stats.counts[kept], 0),
        factors=_with_intercept(factors[kept], 0),
        centres=centres,
        means=_with_intercept(means, 0),
        mean_squares=_with_intercept(np.maximum(mean_squares, 1e-36), 1),
        spreads=_with_intercept(variances / mean_squares, 1),
        signs=None if signs is None else _with_intercept(signs, 0),
    )


def _with_intercept(by_column: np.ndarray, last: float) -> np.ndarray:
    return np.append(by_column, last).astype(np.float32)


_MEMORY = 5
_ARMIJO = 1e-4
SHORTEST_STEP = 1e-3
# A working set grows by at most this many times the support; or, if that is more, by this many
# features, or by this many for each row.
_GROWTH, _LEAST_GROWTH, _GROWTH_PER_ROW = 3, 2000, 0.25
# After its first steps, a lane lets weights leave zero only every so often.
_EARLY_STEPS, _ENTRY_EVERY = 8, 4
_LEAST_WINDOW, _SAFETY = 4, 0.6
# A short history shows less of what is left: at this many steps the estimate is doubled.
_DOUBTED_STEPS = 20
# A converged lane that shares its passes with slower ones stops at this share of the tolerance.
_EXTRA_TOL_SHARE = 0.3
_FLOAT32_TOL = 1e-8
_FIRST_GAMMA, _SMALLEST_GAMMA = 0.2, 1e-9
_LEAST_SPREAD = np.float32(1e-3)


@dataclass(frozen=True)
class SearchProblem:
    """What all lanes of a search share."""

    rows: RowBlocks
    candidates: Candidates
    fit_intercept: bool
    tol: float

    @property
    def null_point(self) -> tuple[np.ndarray, np.ndarray, float]:
        """The model without features, as `Lane.start_at` takes it."""
        return np.empty(0, np.int64), np.empty(0), self.rows.null_intercept * self.fit_intercept

    def gradient(self, packed: PackedRows, W: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        losses, G = packed.gradient(W)
        if not self.fit_intercept:
            G[-1] = 0
        return losses, G


class FullGradient(NamedTuple):
    """A pass over all candidates. `steep` and `steep_lanes` are from `steep_features`."""

    losses: np.ndarray
    G: np.ndarray
    steep: np.ndarray
    steep_lanes: np.ndarray


class Lane(ABC):
    """A point, its gradient and its L-BFGS history, all on a working set of candidates.

    Attributes
    ----------
    members : the working set, sorted, and then the intercept. That is one *part*; a model of many
        classes has a part for each.
    ends : where each part ends.
    weights, means : features count as centred on `means`, so the last weight is the intercept
        plus means·weights.
    proposed : the point that the next pass evaluates.
    slots, column : the members' rows, and this lane's column, in the current epoch's W.
    allowed : marks the candidates that it may use, unless all.
    within_tol : its estimated distance from the optimum meets the tolerance.
    stopped : it takes no more steps until a full gradient has confirmed its working set.
    """

    allowed: np.ndarray | None = None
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

    def __init__(self, problem: SearchProblem, penalty: Penalty, start: Any = None) -> None:
        self.problem = problem
        self.penalty = penalty
        self.outcome: Outcome | None = None
        self.within_tol = self.stopped = False
        self.objective = np.nan
        self.objectives: list[float] = []
        self.gamma = 1.0
        self.shared = np.empty(0, np.float32)
        self.column = 0
        self.start_at(*(problem.null_point if start is None else start))

    def start_at(self, members: np.ndarray, weights: np.ndarray, intercept: float) -> None:
        """Move to a point over sorted candidates, as far as signs allow, and forget the history."""
        if self.allowed is not None:
            members, weights = members[kept := self.allowed[members]], weights[kept]
        weights = within_signs(weights, self.problem.candidates.signs_of(members))
        self._forget(*self._with_intercept(members, weights, intercept))

    def _with_intercept(
        self, members: np.ndarray, weights: np.ndarray, intercept: float
    ) -> tuple[np.ndarray, np.ndarray]:
        candidates = self.problem.candidates
        shift = np.sum(candidates.centres[members] * weights.astype(np.float64))
        return np.append(members, len(candidates)), np.append(weights, intercept + shift)

    def _forget(self, members: np.ndarray, weights: np.ndarray) -> None:
        self.weights = weights.astype(np.float32)
        self.means = np.zeros_like(self.weights)
        self.steps, self.changes = np.zeros((2, _MEMORY, len(members)), np.float32)
        self.newest_first: list[int] = []
        self._set_members(members.astype(np.int32))

    def point(self) -> tuple[np.ndarray, np.ndarray, float]:
        """The candidates in use, their weights and the intercept, as `start_at` takes them."""
        return self._part_point(0)

    def _part_point(self, part: int) -> tuple[np.ndarray, np.ndarray, float]:
        span = self._part(part)
        used = span.start + np.flatnonzero(self.weights[span][:-1])
        members, weights = self.members[used], self.weights[used].astype(np.float64)
        shifts = self.means[used].astype(np.float64) + self.problem.candidates.centres[members]
        return members, weights, float(self.weights[span][-1] - np.sum(shifts * weights))

    def _part(self, part: int) -> slice:
        return slice(self.ends[part - 1] if part else 0, self.ends[part])

    def finish(self, outcome: Outcome) -> None:
        self.outcome = outcome
        self.start_at(*self.point())

    def propose_current(self) -> None:
        self._propose(self.weights)

    def propose(self) -> None:
        """Propose the next trial point."""
        while not self.stopped:
            self.predicted = kernels.take_step(
                self.weights,
                self.slope,
                self.direction,
                self.length,
                self.l1,
                self.signs,
                self.projects,
                self.trial,
            )
            if self.predicted < -1e-11 * self.objective:
                self._propose(self.trial)
                return
            self._backtrack(0.5 if self.predicted > 0 else 0.0)

    def advance(self, loss: float, gradient: np.ndarray) -> None:
        """Given the loss and its gradient at the trial point, accept it or not. Then propose."""
        rise = float(loss) + self.proposed_penalty - self.objective
        if rise <= _ARMIJO * self.predicted:
            self._accept(loss, gradient)
        else:
            self._backtrack(self._shrinkage(rise))
        self.objectives.append(self.objective)
        self.propose()

    def _accept(self, loss: float, gradient: np.ndarray) -> None:
        order = self.newest_first
        order.insert(0, order.pop() if len(order) == _MEMORY else len(order))
        np.subtract(self.trial, self.weights, out=self.steps[order[0]])
        before, last_objective = self._paired_gradient(), self.objective
        self.weights, self.trial = self.trial, self.weights
        self._take_gradient(loss, gradient)
        np.subtract(self._paired_gradient(), before, out=self.changes[order[0]])
        self._note_step(last_objective - self.objective)
        self.find_direction()

    def _backtrack(self, shrinkage: float) -> None:
        self.length *= shrinkage
        if self.length <= SHORTEST_STEP:
            if self.newest_first:
                self.newest_first = []
                self.find_direction()
            else:
                self._step_too_short()

    def find_direction(self) -> None:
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

    def _change_working_set(self, members: np.ndarray, source: np.ndarray) -> None:
        """Change the working set. Newcomers have the `source` −1, and no weight or history."""
        self.weights, self.means = kernels.regroup(np.stack([self.weights, self.means]), source)
        self.steps = kernels.regroup(self.steps, source)
        self.changes = kernels.regroup(self.changes, source)
        self._set_members(members)

    def _set_members(self, members: np.ndarray) -> None:
        self.members = self.slots = members
        self.ends = np.flatnonzero(members == len(self.problem.candidates)) + 1
        factors = self.problem.candidates.factors.take(self.members)
        self.l1 = factors * np.float32(self.penalty.l1)
        self.l2 = factors * np.float32(self.penalty.l2)
        self.signs = self.problem.candidates.signs_of(members)
        self.trial, self.direction = np.empty_like(factors), np.empty_like(factors)
        self.propose_current()

    def _propose(self, weights: np.ndarray) -> None:
        self.proposed = weights
        self.proposed_penalty, self.shifts = kernels.penalty_and_shifts(
            weights, self.l1, self.l2, self.means, self.ends
        )

    def _take_gradient(self, loss: float, gradient: np.ndarray) -> None:
        """From a pass at the proposed point, which is now the lane's own."""
        kernels.smooth_gradient(gradient, self.weights, self.l2, self.means, self.ends)
        self.objective, self.gradient = float(loss) + self.proposed_penalty, gradient
        self.slope, self.residual = kernels.subgradient(self.weights, gradient, self.l1, self.signs)

    @property
    def needs_full_gradient(self) -> bool:
        """Whether to end the epoch now, though other lanes could go on."""
        return False

    def _lets_zeros_enter(self) -> bool:
        """Whether the next direction may move weights off zero."""
        return True

    @abstractmethod
    def update_working_set(self, full: FullGradient) -> None:
        """Finish, or choose the next working set."""

    @abstractmethod
    def begin_epoch(self, squares: np.ndarray | None) -> None:
        """Propose the first step, given the Hessian's diagonal if the lane projects."""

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
    def _step_too_short(self) -> None:
        """React to a step that is too short, with no history left to clear."""


class ProjectedLane(Lane):
    """The default lane: projected steps, diagonal scaling, centring and a growing working set."""

    projects = True

    def __init__(self, problem: SearchProblem, penalty: Penalty, start: Any = None) -> None:
        super().__init__(problem, penalty, start)
        self.gamma = _FIRST_GAMMA
        self.ending = Outcome.CONVERGED

    def update_working_set(self, full: FullGradient) -> None:
        members, source = self.next_members(full, self.column)
        self.adopt(members, source, full.losses[self.column], full.G[members, self.column])

    def adopt(
        self, members: np.ndarray, source: np.ndarray, loss: float, gradient: np.ndarray
    ) -> None:
        """Move to the working set from `next_members`, whose gradient this is, or else finish."""
        self._change_working_set(members, source)
        self._take_gradient(loss, gradient)
        if self.stopped:
            # Features outside the working set must promise less decrease than those in it.
            squares = np.square(self.slope, dtype=np.float64)
            promise = squares / self.problem.candidates.mean_squares.take(members)
            if not 2 * promise[source >= 0].sum() < promise.sum():  # a NaN must end it too
                self.finish(self.ending)
        self.within_tol, self.stopped, self.ending = False, False, Outcome.CONVERGED

    def next_members(
        self, full: FullGradient, column: int, part: int = 0
    ) -> tuple[np.ndarray, np.ndarray]:
        """A part's support, intercept and steepest other features, with their old places."""
        span = self._part(part)
        members, source = kernels.join_steep(
            self.members[span], self.weights[span], full.steep, full.steep_lanes, column
        )
        if self.allowed is not None:
            members, source = members[kept := self.allowed[members]], source[kept]
        if span.start:
            source[source >= 0] += span.start
        support = int(np.count_nonzero(self.weights[span][:-1])) + 1
        by_rows = int(_GROWTH_PER_ROW * self.problem.rows.n_rows)
        surplus = len(members) - support - max(_GROWTH * support, _LEAST_GROWTH, by_rows)
        if surplus <= 0:
            return members, source
        candidates, gradient = self.problem.candidates, full.G[:, column]
        zeros = np.flatnonzero(np.append(self.weights, 0).take(source[:-1]) == 0)
        newcomers = members[zeros]
        centred = gradient[newcomers] - candidates.means[newcomers] * gradient[-1]
        excess = steepness(centred, candidates.signs_of(newcomers))
        excess -= np.float32(self.penalty.l1) * candidates.factors[newcomers]
        dropped = zeros[np.argpartition(excess, surplus)[:surplus]]
        return np.delete(members, dropped), np.delete(source, dropped)

    def begin_epoch(self, squares: np.ndarray | None) -> None:
        assert squares is not None
        if not np.isfinite(squares).all():  # huge weights on huge values overflow float32
            self.finish(Outcome.STALLED)
            return
        candidates, members = self.problem.candidates, self.members.astype(np.intp)
        # The mean under the Hessian's row weights: exact for 0/1 columns, close for others.
        totals = np.repeat(np.maximum(squares[self.ends - 1], 1e-30), np.diff(self.ends, prepend=0))
        reweighting = squares / candidates.mean_squares[members] / totals
        spreads = candidates.spreads[members]
        means = candidates.means[members] * np.where(spreads > 0.1, reweighting, 1)
        if self.problem.fit_intercept:
            self._recentre(means)
        else:
            # With no intercept to absorb the means, they stay in the Hessian as a rank-one term.
            self.shared, spreads = means * np.sqrt(squares[-1]), np.maximum(spreads, _LEAST_SPREAD)
        self.diagonal = squares * spreads + self.l2 + self.l1 / 2 + np.float32(1e-30)
        self.epoch_steps = 0
        self.find_direction()
        self.propose()

    def _recentre(self, means: np.ndarray) -> None:
        """Express the point, its gradient and its history with features centred on `means`."""
        changed = self.weights, self.gradient, self.steps, self.changes
        kernels.recentre(means - self.means, *changed, self.ends)
        self.means = means
        self.slope, _ = kernels.subgradient(self.weights, self.gradient, self.l1, self.signs)

    def _lets_zeros_enter(self) -> bool:
        """Between entries the support only shrinks, which keeps the history true to it."""
        self.epoch_steps += 1
        early = len(self.objectives) <= _EARLY_STEPS or not self.newest_first
        return early or self.epoch_steps % _ENTRY_EVERY == 1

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
            self.within_tol = distance <= max(self.problem.tol, _FLOAT32_TOL)
            self.stopped = distance <= max(self.problem.tol * _EXTRA_TOL_SHARE, _FLOAT32_TOL)

    def _step_too_short(self) -> None:
        if self.gamma * self.length > _SMALLEST_GAMMA:
            self.gamma *= self.length
            self.find_direction()
            return
        slope = self.slope.astype(np.float64)
        promised = np.sum(slope**2 / (self.diagonal + np.abs(slope)))
        within_tol = promised <= max(self.problem.tol, 100 * _FLOAT32_TOL) * self.objective
        self.stopped, self.gamma = True, _FIRST_GAMMA
        self.ending = Outcome.CONVERGED if within_tol else Outcome.STALLED
