"""LBFGS* for many values of C at once: which of them share passes, and where each starts.

A *lane* is the solver's state for one C, and its column in the weight matrix W of a pass.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from lassoflow.solvers.binary.search.epochs import LaneGroup, SearchState
from lassoflow.solvers.binary.search.lane import (
    Candidates,
    Lane,
    ProjectedLane,
    SearchProblem,
    find_candidates,
)
from lassoflow.solvers.binary.search.paper_lane import PaperLane
from lassoflow.solvers.interface import Arrays, SolutionPath, SolverSettings, Weights
from lassoflow.solvers.penalty import Penalty
from lassoflow.solvers.rows.packed import WIDTHS
from lassoflow.solvers.rows.rowblocks import PackedRows, RowBlocks
from lassoflow.solvers.starts import on_line

# Of fewer values, neighbours tend to lie too far apart to tell where one between them ends.
_FEWEST_TO_INTERPOLATE = 9


class Packing(NamedTuple):
    """The rows as they were packed for a search whose weakest penalty was `weakest`."""

    weakest: Penalty
    candidates: Candidates
    rows: PackedRows

    def serves(self, weakest: Penalty, n_candidates: int) -> bool:
        """Whether it holds every candidate of another search, and not too many more."""
        held = self.weakest
        is_alike = held.l1_ratio == weakest.l1_ratio and held.factors is weakest.factors
        is_alike &= held.signs is weakest.signs
        return is_alike and held.C >= weakest.C and len(self.candidates) < 2 * n_candidates


def search(
    rows: RowBlocks,
    penalties: Sequence[Penalty],
    settings: SolverSettings,
    starts: Sequence[Weights | None] = (),
    resume: Arrays | None = None,
    callback: Callable[[SearchState], Iterable[int] | None] | None = None,
    kept: list[Packing] | None = None,
    barred: Sequence[np.ndarray] = (),
) -> SolutionPath:
    """Solve under each of `penalties`, which differ only in C. `callback` follows each pass.

    The packed rows are left in `kept`, from which a later search may take them. A lane of the
    default variant keeps its `barred` columns at zero.
    """
    standard = [*map(rows.units.standard_penalty, penalties)]
    weakest, improved = max(standard, key=lambda penalty: penalty.C), settings.variant == "default"
    candidates = find_candidates(
        rows,
        weakest,
        merge=improved and weakest.l1_ratio == 1,
        centre=improved and settings.fit_intercept,
    )
    kept = [] if kept is None else kept
    kept[:] = [packing for packing in kept if packing.serves(weakest, len(candidates))]
    candidates = kept[0].candidates if kept else candidates
    width, n_buffers = plan_buffers(len(candidates), rows.executor.n_buffers, settings)
    if not kept:
        packed = rows.pack(candidates.columns, candidates.centres, n_buffers)
        kept.append(Packing(weakest, candidates, packed))
    packed = kept[0].rows
    problem = SearchProblem(rows, candidates, settings.fit_intercept, settings.tol)
    kind = ProjectedLane if improved else partial(PaperLane, packed=packed)
    state = SearchState(problem, penalties, [kind(problem, penalty) for penalty in standard])
    for lane, columns in zip(state.lanes, barred, strict=False):
        lane.allowed = np.append(~np.isin(candidates.columns, columns), True)
    if resume is not None:
        state.restore(resume)
    else:
        for lane, start in zip(state.lanes, starts, strict=False):
            if start is not None:
                state.start(lane, start)
    for group in lane_groups(state.lanes, width, improved and settings.interpolate):
        LaneGroup(state, packed, group, settings, callback).run()
    return state.path()


def plan_buffers(n_candidates: int, n_threads: int, settings: SolverSettings) -> tuple[int, int]:
    """The lanes in a group, and the gradient buffers filled at once, that fit the budget.

    Each lane takes 4 bytes a candidate in every buffer, in W and in the summed gradient.
    """
    affordable = settings.memory_budget // (4 * (n_candidates + 1))
    fitting = [w for w in WIDTHS if w <= settings.max_lanes and w * (n_threads + 2) <= affordable]
    return max(fitting, default=1), max(1, min(n_threads, affordable - 2))


def lane_groups(lanes: list[Lane], width: int, interpolate: bool) -> Iterator[list[Lane]]:
    """Up to `width` lanes at a time. Run each group before asking for the next."""
    anchors = ascending = sorted(lanes, key=lambda lane: lane.penalty.C)
    if interpolate and len(lanes) >= _FEWEST_TO_INTERPOLATE:
        # The path is straightest at its end, so an even count leaves its wider gap there.
        anchors = [*ascending[:-2:2], ascending[-1]]
    between = [lane for lane in ascending if lane not in anchors]
    for first in range(0, len(anchors), width):
        yield _started(anchors[first : first + width], anchors[:first][-1:])
    for first in range(0, len(between), width):
        yield _started(between[first : first + width], anchors)


def _started(group: list[Lane], solved: list[Lane]) -> list[Lane]:
    """The group, with the lanes that have not begun moved onto the line through `solved`."""
    Cs = [lane.penalty.C for lane in solved]
    for lane in group:
        if solved and not lane.objectives and lane.outcome is None:
            lane.start_at(*on_line(Cs, lambda k: solved[k].point(), lane.penalty.C))
    return group
