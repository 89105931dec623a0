"""LBFGS* for many values of C at once: which of them share passes, and where each starts.

A *lane* is the solver's state for one C, and its column in the weight matrix W of a pass.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

import numpy as np

from lassoflow.solvers.binary.search.epochs import LaneGroup, SearchState
from lassoflow.solvers.binary.search.lane import (
    Lane,
    ProjectedLane,
    SearchProblem,
    find_candidates,
)
from lassoflow.solvers.binary.search.paper_lane import PaperLane
from lassoflow.solvers.interface import Arrays, SolutionPath, SolverSettings, Weights
from lassoflow.solvers.penalty import Penalty
from lassoflow.solvers.rows.packed import WIDTHS, lane_array
from lassoflow.solvers.rows.rowblocks import RowBlocks
from lassoflow.solvers.starts import on_line

# Of fewer values, neighbours tend to lie too far apart to tell where one between them ends.
_FEWEST_TO_INTERPOLATE = 9


def search(
    rows: RowBlocks,
    penalties: Sequence[Penalty],
    settings: SolverSettings,
    starts: Sequence[Weights | None] = (),
    resume: Arrays | None = None,
    callback: Callable[[SearchState], Iterable[int] | None] | None = None,
    barred: Sequence[np.ndarray] = (),
) -> SolutionPath:
    """Solve under each of `penalties`, which differ only in C. `callback` follows each pass.

    A lane of the default variant keeps its `barred` columns at zero.
    """
    standard = [*map(rows.units.standard_penalty, penalties)]
    weakest, improved = max(standard, key=lambda penalty: penalty.C), settings.variant == "default"
    centre = improved and settings.fit_intercept
    if settings.packs_all and rows.is_tall and not rows.is_packed:
        every = find_candidates(rows, Penalty(1.0, l1_ratio=0), merge=False, centre=centre)
        rows.pack(every.columns, every.centres, 1)
        del every
    merge = improved and weakest.l1_ratio == 1
    candidates = find_candidates(rows, weakest, merge=merge, centre=centre)
    width, n_buffers = plan_buffers(len(candidates), rows.executor.n_buffers, settings)
    packed = rows.pack(candidates.columns, candidates.centres, n_buffers)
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


def packed_curvatures(rows: RowBlocks, weights: Weights, settings: SolverSettings) -> np.ndarray:
    """`Solver.curvatures` from one pass, as a lane scales its steps. It is close, not exact."""
    free, centre = Penalty(1.0, l1_ratio=0), settings.fit_intercept
    candidates = find_candidates(rows, free, merge=False, centre=centre)
    problem = SearchProblem(rows, candidates, centre, settings.tol)
    SearchState(problem, [free], [lane := ProjectedLane(problem, free)]).start(lane, weights)
    W = lane_array(len(candidates), 1)
    W[lane.members, 0] = lane.weights
    packed = rows.pack(candidates.columns, candidates.centres, rows.executor.n_buffers)
    found = np.zeros(rows.n_features)
    found[candidates.columns] = (packed.curvature(W)[:, 0] * candidates.spreads)[:-1]
    return found * (rows.units.objective / rows.units.margin**2)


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
