"""What a search has reached: its result, and its checkpoint."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
import scipy.sparse as sp

from lassoflow.core.errors import InputError
from lassoflow.solvers.binary.search.candidates import find_candidates
from lassoflow.solvers.binary.search.epochs import Batch, Callback
from lassoflow.solvers.binary.search.lane import Lane, Problem, ProjectedLane
from lassoflow.solvers.binary.search.paper_lane import PaperLane
from lassoflow.solvers.binary.search.state import PathResult, SearchState
from lassoflow.solvers.penalty import Penalty
from lassoflow.solvers.rows.packed import WIDTHS
from lassoflow.solvers.rows.rowblocks import DEFAULT_MEMORY_BUDGET, RowBlocks

# Of fewer values, neighbours tend to lie too far apart to tell where one between them ends.
_FEWEST_TO_INTERPOLATE = 9


@dataclass(frozen=True)
class SearchSettings:
    """`tol` is the relative distance from the optimal objective that a lane aims for.

    With `interpolate`, every other C of a long grid waits, and starts between its neighbours'
    results. That takes more passes but less work, so it pays where the rows are in memory.
    """

    l1_ratio: float = 1.0
    fit_intercept: bool = True
    variant: Literal["default", "paper"] = "default"
    tol: float = 1e-3
    max_passes: int = 10_000
    memory_budget: int = DEFAULT_MEMORY_BUDGET
    max_lanes: int = WIDTHS[-1]
    interpolate: bool = False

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
    packed = rows.pack(candidates.columns, candidates.offsets[:-1], n_buffers)
    problem = Problem(rows, candidates, packed, settings.fit_intercept, settings.tol)
    kind = ProjectedLane if improved else PaperLane
    state = SearchState(problem, [kind(problem, penalty) for penalty in penalties])
    if resume is not None:
        state.restore(resume)
    elif start is not None:
        for lane in state.lanes:
            state.start(lane, start[0].indices, start[0].data, start[1])

    for batch in batches(state.lanes, width, improved and settings.interpolate):
        Batch(state, batch, settings.max_passes, callback).run()
    return state.path()


def plan_buffers(n_candidates: int, n_threads: int, settings: SearchSettings) -> tuple[int, int]:
    """The lanes in a batch, and the gradient buffers filled at once, that fit the budget.

    Each lane takes 4 bytes a candidate in every buffer, in W and in the summed gradient.
    """
    affordable = settings.memory_budget // (4 * (n_candidates + 1))
    fitting = [w for w in WIDTHS if w <= settings.max_lanes and w * (n_threads + 2) <= affordable]
    return max(fitting, default=1), max(1, min(n_threads, affordable - 2))


def batches(lanes: list[Lane], width: int, interpolate: bool) -> Iterator[list[Lane]]:
    """Up to `width` lanes at a time. Run each batch before asking for the next."""
    anchors = ascending = sorted(lanes, key=_log_c)
    if interpolate and len(lanes) >= _FEWEST_TO_INTERPOLATE:
        # The path is straightest at its end, so an even count leaves its wider gap there.
        anchors = [*ascending[:-2:2], ascending[-1]]
    between = [lane for lane in ascending if lane not in anchors]
    for first in range(0, len(anchors), width):
        batch = anchors[first : first + width]
        for lane in filter(_is_fresh, batch if first else []):
            lane.start_at(*anchors[first - 1].point())
        yield batch
    for first in range(0, len(between), width):
        batch = between[first : first + width]
        for lane in filter(_is_fresh, batch):
            above = bisect_left(anchors, _log_c(lane), lo=1, key=_log_c)
            _start_between(lane, anchors[above - 1], anchors[above])
        yield batch


def _log_c(lane: Lane) -> float:
    return float(np.log(lane.penalty.C))


def _is_fresh(lane: Lane) -> bool:
    return not lane.objectives and lane.outcome is None


def _start_between(lane: Lane, below: Lane, above: Lane) -> None:
    """On the line through two results, by log C."""
    share = float(np.interp(_log_c(lane), [_log_c(below), _log_c(above)], [0, 1]))
    low_used, low_weights, low_intercept = below.point()
    high_used, high_weights, high_intercept = above.point()
    members, places = np.unique(np.concatenate([low_used, high_used]), return_inverse=True)
    parts = np.concatenate([(1 - share) * low_weights, share * high_weights])
    intercept = (1 - share) * low_intercept + share * high_intercept
    lane.start_at(members, np.bincount(places, parts), intercept)
