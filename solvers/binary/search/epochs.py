"""A search in progress: its state, and the shared passes that advance a group of its lanes.

A full pass shows each lane its gradient over all candidates, from which it picks a working set. An
*epoch* of steps then follows, on a copy of the rows that holds only the working sets' columns.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import scipy.sparse as sp

from lassoflow.core.errors import InputError
from lassoflow.solvers.binary.search import kernels
from lassoflow.solvers.binary.search.kernels import read_lanes, write_lanes
from lassoflow.solvers.binary.search.lane import FullGradient, Lane, SearchProblem
from lassoflow.solvers.interface import (
    LONGEST_EPOCH,
    SHORTEST_EPOCH,
    SolutionPath,
    SolverSettings,
    Weights,
)
from lassoflow.solvers.outcome import Outcome
from lassoflow.solvers.penalty import Penalty
from lassoflow.solvers.rows.executor import over_ranges, serial_map
from lassoflow.solvers.rows.packed import lane_array, positions
from lassoflow.solvers.rows.packing import PackedRows

# A feature joins a working set when its gradient reaches this share of the L1 penalty.
_NEAR_BOUND = 0.9
# Smaller lanes spend their time in Python, where threads only get in each other's way.
_MEMBERS_WORTH_THREADS = 8000
# Narrowing anew pays if it leaves out more than these shares of the columns, or of the entries.
_SPARE_COLUMNS, _SPARE_ENTRIES = 0.15, 0.05


@dataclass
class SearchState:
    """A search in progress, as its callback sees it after each pass.

    Attributes
    ----------
    penalties : each lane's penalty in the user's units. The lanes work in those of the rows.
    passes : reads of the rows so far.
    finished, running, nnz : for each C, whether it has ended or is under way, and its features.
    """

    problem: SearchProblem
    penalties: Sequence[Penalty]
    lanes: list[Lane]
    passes: int = 0

    @property
    def finished(self) -> np.ndarray:
        return np.array([lane.outcome is not None for lane in self.lanes])

    @property
    def running(self) -> np.ndarray:
        return np.array([bool(lane.objectives) for lane in self.lanes]) & ~self.finished

    @property
    def nnz(self) -> np.ndarray:
        return np.array([np.count_nonzero(lane.weights[:-1]) for lane in self.lanes])

    def path(self) -> SolutionPath:
        """The models as they stand. Those still running count as out of steps."""
        rows, columns = self.problem.rows, self.problem.candidates.columns
        members, weights, intercepts = zip(*(lane.point() for lane in self.lanes), strict=True)
        indptr = np.cumsum([0, *map(len, members)])
        coefs = sp.csr_matrix(
            (np.concatenate(weights), columns[np.concatenate(members)], indptr),
            (len(self.lanes), rows.n_features),
        )
        coefs.sort_indices()
        divisor = rows.n_rows / rows.units.objective
        return SolutionPath(
            np.array([penalty.C for penalty in self.penalties]),
            *rows.units.users_weights((coefs, np.array(intercepts))),
            objectives=np.array([lane.objective for lane in self.lanes]) / divisor,
            passes=self.passes,
            outcomes=[lane.outcome or Outcome.OUT_OF_STEPS for lane in self.lanes],
            histories=[np.array(lane.objectives) / divisor for lane in self.lanes],
            penalty=self.penalties[0],
        )

    def to_arrays(self) -> dict[str, np.ndarray]:
        """A checkpoint. It leaves out the L-BFGS history, which a few passes rebuild."""
        return self.path().to_arrays() | {
            "objectives": np.array([lane.objective for lane in self.lanes]),
            "outcomes": np.array([str(lane.outcome or "") for lane in self.lanes]),
            "histories": np.concatenate([lane.objectives for lane in self.lanes]),
        }

    def restore(self, saved: Mapping[str, np.ndarray]) -> None:
        endings = saved["outcomes"]  # empty for a lane that is still running
        known = {"outcomes": np.where(endings == "", str(Outcome.OUT_OF_STEPS), endings)}
        path = SolutionPath.from_arrays({**saved, **known}, self.penalties[0])
        if not np.array_equal(path.Cs, [penalty.C for penalty in self.penalties]):
            raise InputError("the search checkpoint is for other values of C")
        for lane, fit, ending in zip(self.lanes, path, endings, strict=True):
            # With other shards, rounding may have chosen another copy of a column.
            whole = self.start(lane, fit.weights)
            lane.objective, lane.objectives = fit.objective, fit.history.tolist()
            lane.outcome = fit.outcome if ending and whole else None
        self.passes = path.passes

    def start(self, lane: Lane, weights: Weights) -> bool:
        """Move a lane to a point. Returns whether every one of its columns is a candidate."""
        problem = self.problem
        coef, (intercept,) = problem.rows.units.standard_weights(weights)
        members = positions(problem.candidates.columns, problem.rows.n_features)[coef.indices]
        order = np.argsort(members)[np.count_nonzero(members < 0) :]
        lane.start_at(members[order], coef.data[order], intercept * problem.fit_intercept)
        return len(order) == len(members)


def full_gradient(
    problem: SearchProblem, losses: np.ndarray, G: np.ndarray, penalties: Sequence[Penalty]
) -> FullGradient:
    """Finds the steep features in G's first columns, each of which has one of `penalties`."""
    bounds = np.array([_NEAR_BOUND * penalty.l1 for penalty in penalties], np.float32)
    candidates = problem.candidates
    by_feature = candidates.means, candidates.factors, candidates.signs
    find_steep = partial(kernels.steep_features, G, *by_feature, bounds)
    found = zip(*over_ranges(problem.rows.run, len(G), find_steep), strict=True)
    return FullGradient(losses, G, *map(np.concatenate, found))


class EpochLoop(ABC):
    """Full passes and epochs in turn, until its lanes finish. A subclass lays out the passes."""

    problem: SearchProblem
    lanes: list[Lane]
    max_passes: int
    shortest_epoch, longest_epoch = SHORTEST_EPOCH, LONGEST_EPOCH
    width = 1  # how many lanes the current pass has room for

    def run(self) -> None:
        while self._drop_finished():
            self._full_pass()
            for lane in self.lanes:
                if lane.outcome is None and len(lane.objectives) >= self.max_passes:
                    lane.finish(Outcome.OUT_OF_STEPS)
            if self._drop_finished():
                self._run_epoch()

    @abstractmethod
    def _full_pass(self) -> None:
        """Show each lane its gradient over all candidates."""

    @abstractmethod
    def _prepare_epoch(self) -> Sequence[np.ndarray | None]:
        """Narrow the rows to the working sets. Returns each lane's diagonal of the Hessian."""

    @abstractmethod
    def _step(self, moving: list[Lane]) -> None:
        """Advance the lanes by one pass at their proposed points."""

    def _drop_finished(self) -> bool:
        self.lanes = [lane for lane in self.lanes if lane.outcome is None]
        return bool(self.lanes)

    def _run_epoch(self) -> None:
        squares = self._prepare_epoch()
        self._for_each(lambda k: self.lanes[k].begin_epoch(squares[k]), self.lanes)
        age = max(len(lane.objectives) for lane in self.lanes)
        length = min(max(age // 2, self.shortest_epoch), self.longest_epoch, self.max_passes - age)
        for _ in range(max(length, 1)):
            moving = self._drop_converged()
            if not moving or any(lane.needs_full_gradient for lane in moving):
                break
            self._step(moving)
        self._drop_converged()

    def _drop_converged(self) -> list[Lane]:
        """The lanes that still take steps.

        A converged lane stays in the pass, which costs almost nothing, until dropping it would
        shrink the vector width.
        """
        moving = [lane for lane in self.lanes if lane.outcome is None and not lane.stopped]
        needed = [lane for lane in moving if not lane.within_tol]
        if 2 * len(needed) > self.width:
            return moving
        for lane in moving:
            lane.stopped = lane.within_tol
        return needed

    def _for_each(self, work: Callable[[int], None], lanes: list[Lane]) -> None:
        """`work` takes a position in `lanes`. The largest go first, so threads end together."""
        large = [k for k, lane in enumerate(lanes) if len(lane.members) >= _MEMBERS_WORTH_THREADS]
        small = [k for k in range(len(lanes)) if k not in large]
        jobs = [[k] for k in reversed(large)] + [small] * bool(small)
        run = self.problem.rows.run if len(jobs) > 1 else serial_map
        run(lambda job: serial_map(work, job), jobs)


@dataclass
class LaneGroup(EpochLoop):
    """Lanes that fit side by side in one W. `packed` holds every candidate."""

    state: SearchState
    packed: PackedRows
    lanes: list[Lane]
    settings: SolverSettings
    callback: Callable[[SearchState], Iterable[int] | None] | None

    def __post_init__(self) -> None:
        self.problem, self.run_all = self.state.problem, self.state.problem.rows.run
        self.max_passes = self.settings.max_passes
        if not any(lane.weights[:-1].any() for lane in self.lanes):
            self.shortest_epoch = self.settings.first_epoch
        # The last epoch's rows, and which candidates they hold.
        self.narrowed, self.held = self.packed, np.ones(len(self.problem.candidates) + 1, bool)

    def run(self) -> None:
        super().run()
        self._report()

    def _run_epoch(self) -> None:
        super()._run_epoch()
        del self.W  # the full pass needs the room

    def _full_pass(self) -> None:
        losses, G = self._pass_over_all()
        if hopeless := [lane for lane in self.lanes if self._is_hopeless(lane, losses)]:
            for lane in hopeless:
                lane.start_at(*self.problem.null_point)
            del G  # the next needs the room
            losses, G = self._pass_over_all()
        full = full_gradient(self.problem, losses, G, [lane.penalty for lane in self.lanes])
        self._for_each(lambda k: self.lanes[k].update_working_set(full), self.lanes)

    def _pass_over_all(self) -> tuple[np.ndarray, np.ndarray]:
        for lane in self.lanes:
            lane.slots = lane.members
            lane.propose_current()
        return self._pass(self.packed, self._lay_out(self.lanes, self.packed))

    def _is_hopeless(self, lane: Lane, losses: np.ndarray) -> bool:
        rows, fit_intercept = self.problem.rows, self.problem.fit_intercept
        return not lane.objectives and rows.is_hopeless(losses[lane.column], fit_intercept)

    def _prepare_epoch(self) -> Sequence[np.ndarray | None]:
        self._narrow()
        self.W = self._lay_out(self.lanes, self.narrowed)
        if not self.lanes[0].projects:
            return [None] * len(self.lanes)
        self.state.passes += 1
        return read_lanes(self.narrowed.curvature(self.W), self.lanes, self.run_all)

    def _step(self, moving: list[Lane]) -> None:
        if 2 * len(moving) <= self.width:
            self.W = self._lay_out(moving, self.narrowed)
        else:
            write_lanes(self.W, moving, self.run_all)
        losses, G = self._pass(self.narrowed, self.W)
        gradients = read_lanes(G, moving, self.run_all)
        self._for_each(lambda k: moving[k].advance(losses[moving[k].column], gradients[k]), moving)
        self._report()

    def _pass(self, packed: PackedRows, W: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        self.state.passes += 1
        return self.problem.gradient(packed, W)

    def _narrow(self) -> None:
        """Keep the columns of the working sets, and few others. Sets the lanes' slots."""
        needed = np.zeros_like(self.held)
        for lane in self.lanes:
            needed[lane.members] = True
        if not self._is_reusable(self.held, needed):
            # The old rows make room for the new.
            self.narrowed, self.held = self.packed, np.ones_like(needed)
            if not self._is_reusable(self.held, needed):
                self.narrowed, self.held = self.packed.restrict(np.flatnonzero(needed[:-1])), needed
        slots = np.cumsum(self.held, dtype=np.int32) - np.int32(1)
        for lane in self.lanes:
            lane.slots = slots.take(lane.members)

    def _is_reusable(self, held: np.ndarray, needed: np.ndarray) -> bool:
        if (needed > held).any() or needed.sum() < (1 - _SPARE_COLUMNS) * held.sum():
            return False
        counts = self.problem.candidates.counts
        return bool(counts.sum(where=needed) >= (1 - _SPARE_ENTRIES) * counts.sum(where=held))

    def _lay_out(self, lanes: list[Lane], packed: PackedRows) -> np.ndarray:
        """The narrowest W that holds the lanes' proposed points."""
        W = lane_array(packed.n_features, len(lanes))
        self.width = W.shape[1]
        for column, lane in enumerate(lanes):
            lane.column = column
        write_lanes(W, lanes, self.run_all)
        return W

    def _report(self) -> None:
        given_up = self.callback(self.state) if self.callback else None
        for index in () if given_up is None else given_up:
            if self.state.lanes[index].outcome is None:
                self.state.lanes[index].finish(Outcome.STOPPED_EARLY)
