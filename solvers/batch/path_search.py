"""LBFGS* for many values of C at once, one lane each."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
import scipy.sparse as sp

from lassoflow.solvers.batch import lane_kernels
from lassoflow.solvers.batch.candidates import find_candidates
from lassoflow.solvers.batch.crew import serial_map
from lassoflow.solvers.batch.fused_pass import WIDTHS, lane_array
from lassoflow.solvers.batch.lane import Lane, Problem
from lassoflow.solvers.batch.paper_lane import PaperLane
from lassoflow.solvers.batch.projected_lane import ProjectedLane
from lassoflow.solvers.batch.rowblocks import DEFAULT_MEMORY_BUDGET, PackedRows, RowBlocks
from lassoflow.solvers.batch.state import PathResult, SearchState
from lassoflow.solvers.errors import InputError
from lassoflow.solvers.outcome import Outcome
from lassoflow.solvers.penalty import Penalty

# Called after each pass; may return positions in Cs to retire.
Callback = Callable[[SearchState], Iterable[int] | None]

# A feature joins a working set when its gradient reaches this share of the L1 penalty.
_NEAR_BOUND = 0.9
_SHORTEST_EPOCH, _LONGEST_EPOCH = 5, 25
_MEMBERS_WORTH_THREADS = 20_000
# Past this many entries, a search keeps only one copy of the rows: its working sets'.
ENTRIES_WORTH_SAVING = 1 << 25


@dataclass(frozen=True)
class SearchSettings:
    """`tol` is the relative distance from the optimal objective that a lane aims for."""

    l1_ratio: float = 1.0
    fit_intercept: bool = True
    variant: Literal["default", "paper"] = "default"
    tol: float = 1e-3
    max_passes: int = 10_000
    memory_budget: int = DEFAULT_MEMORY_BUDGET
    max_lanes: int = WIDTHS[-1]

    def __post_init__(self) -> None:
        if self.variant not in ("default", "paper"):
            raise InputError(f"variant must be 'default' or 'paper', not {self.variant!r}")
        if not self.tol >= 0:
            raise InputError(f"tol must not be negative, not {self.tol!r}")


def search(
    rows: RowBlocks,
    Cs: Iterable[float],
    settings: SearchSettings,
    callback: Callback | None = None,
    resume: Mapping[str, np.ndarray] | None = None,
    factors: np.ndarray | None = None,
    start: tuple[sp.csr_matrix, float] | None = None,
) -> PathResult:
    """Fit every C. `factors` scales each feature's penalty; `resume` is a checkpoint.

    `start` holds weights (1 × features) and an intercept for every lane to begin at.
    """
    penalties = [Penalty(float(C), settings.l1_ratio) for C in Cs]
    if not penalties:
        raise InputError("Cs is empty; give at least one value of C")
    improved = settings.variant == "default"
    candidates = find_candidates(
        rows,
        max(penalties, key=lambda penalty: penalty.C),
        factors,
        merge=improved and settings.l1_ratio == 1,
        centre=improved and settings.fit_intercept,
    )
    width, n_buffers = plan_buffers(len(candidates), rows.crew.n_buffers, settings)
    pack = rows.view if candidates.counts.sum() > ENTRIES_WORTH_SAVING else rows.pack
    packed = pack(candidates.columns, candidates.offsets[:-1], n_buffers)
    problem = Problem(rows, candidates, packed, settings.fit_intercept, settings.tol)
    kind = ProjectedLane if improved else PaperLane
    state = SearchState(problem, [kind(problem, penalty) for penalty in penalties])
    if resume is not None:
        state.restore(resume)
    elif start is not None:
        for lane in state.lanes:
            state.start(lane, start[0].indices, start[0].data, start[1])

    ascending = sorted(state.lanes, key=lambda lane: lane.penalty.C)
    for first in range(0, len(ascending), width):
        batch = ascending[first : first + width]
        for lane in batch:
            if first and not lane.objectives and lane.outcome is None:
                lane.start_at(*ascending[first - 1].point())
        _Batch(state, batch, settings.max_passes, callback).run()
    return state.path()


def plan_buffers(n_candidates: int, n_threads: int, settings: SearchSettings) -> tuple[int, int]:
    """The lanes in a batch, and the gradient buffers filled at once, that fit the budget.

    Each lane takes 4 bytes a candidate in every buffer, in W and in the summed gradient.
    """
    affordable = settings.memory_budget // (4 * (n_candidates + 1))
    fitting = [w for w in WIDTHS if w <= settings.max_lanes and w * (n_threads + 2) <= affordable]
    return max(fitting, default=1), max(1, min(n_threads, affordable - 2))


class _Batch:
    """Lanes that share passes. They work in epochs, on a copy of the columns they now need."""

    def __init__(
        self, state: SearchState, lanes: list[Lane], max_passes: int, callback: Callback | None
    ) -> None:
        self.state, self.problem, self.lanes = state, state.problem, lanes
        self.max_passes, self.callback = max_passes, callback
        self.all_candidates = self.problem.packed

    def run(self) -> None:
        while self._drop_finished():
            self._review()
            for lane in self.lanes:
                if lane.outcome is None and len(lane.objectives) >= self.max_passes:
                    lane.finish(Outcome.OUT_OF_STEPS)
            if self._drop_finished():
                self._run_epoch()
        self._report()

    def _drop_finished(self) -> bool:
        self.lanes = [lane for lane in self.lanes if lane.outcome is None]
        return bool(self.lanes)

    def _review(self) -> None:
        """Show each lane its gradient over all candidates."""
        candidates = self.problem.candidates
        for lane in self.lanes:
            lane.slots = lane.members
        W = self._lay_out(self.lanes, len(candidates))
        losses, G = self.problem.gradient(self.all_candidates, W)
        self.state.passes += 1
        bounds = np.array([_NEAR_BOUND * lane.penalty.l1 for lane in self.lanes], np.float32)
        bits = lane_kernels.steep_lanes(G, candidates.means, candidates.factors, bounds)

        def review(lane: Lane) -> None:
            lane.review(losses[lane.column], G, bits & np.uint16(1 << lane.column) != 0)

        self._for_each(review, self.lanes, len(candidates))

    def _run_epoch(self) -> None:
        packed, W = self._narrow()
        H = packed.curvature(W) if self.lanes[0].projects else None
        self.state.passes += H is not None
        size = sum(len(lane.members) for lane in self.lanes)

        def propose(lane: Lane) -> None:
            lane.propose(W)

        def begin(lane: Lane) -> None:
            lane.begin_epoch(H)
            lane.propose(W)

        def step(lane: Lane) -> None:
            lane.advance(losses[lane.column], G)
            lane.propose(W)

        self._for_each(begin, self.lanes, size)
        age = max(len(lane.objectives) for lane in self.lanes)
        length = min(max(age // 2, _SHORTEST_EPOCH), _LONGEST_EPOCH, self.max_passes - age)
        for _ in range(max(length, 1)):
            moving = self._still_moving(W.shape[1])
            if not moving or any(lane.wants_review for lane in moving):
                break
            if 2 * len(moving) <= W.shape[1]:
                W = self._lay_out(moving, packed.n_features)
                self._for_each(propose, moving, size)
            losses, G = self.problem.gradient(packed, W)
            self.state.passes += 1
            self._for_each(step, moving, size)
            self._report()
        self._still_moving(W.shape[1])

    def _still_moving(self, width: int) -> list[Lane]:
        """A lane that is near enough rides along, almost free, until W can narrow without it."""
        moving = [lane for lane in self.lanes if lane.outcome is None and not lane.settled]
        needed = [lane for lane in moving if not lane.near]
        if 2 * len(needed) > width:
            return moving
        for lane in moving:
            lane.settled = lane.near
        return needed

    def _narrow(self) -> tuple[PackedRows, np.ndarray]:
        """The rows over the union of the working sets, if a copy pays, and their W."""
        candidates = self.problem.candidates
        needed = np.zeros(len(candidates) + 1, bool)
        for lane in self.lanes:
            needed[lane.members] = True
        active = np.flatnonzero(needed)
        slots = np.arange(len(needed))
        entries = candidates.counts[active].sum()
        if len(active) < 0.6 * len(needed) or entries < 0.85 * candidates.counts.sum():
            self.all_candidates = self.problem.packed  # first lets go of any copy of its own
            packed = self.all_candidates.restrict(active[:-1])
            slots[active] = np.arange(len(active))
        else:
            packed = self.all_candidates = self.all_candidates.copied()
        for lane in self.lanes:
            lane.slots = slots[lane.members]
        return packed, self._lay_out(self.lanes, packed.n_features)

    @staticmethod
    def _lay_out(lanes: list[Lane], n_features: int) -> np.ndarray:
        """The narrowest W that holds the lanes' points."""
        W = lane_array(n_features, len(lanes))
        for column, lane in enumerate(lanes):
            lane.place(W, column)
        return W

    def _for_each(self, work: Callable[[Lane], None], lanes: list[Lane], size: int) -> None:
        run = self.problem.rows.run if size >= _MEMBERS_WORTH_THREADS else serial_map
        run(work, reversed(lanes))  # the largest working sets first, so that threads end together

    def _report(self) -> None:
        retired = self.callback(self.state) if self.callback else None
        for index in () if retired is None else retired:
            if self.state.lanes[index].outcome is None:
                self.state.lanes[index].finish(Outcome.STOPPED_EARLY)
