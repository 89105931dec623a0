"""LBFGS* for many classes: one value of C at a time, with the classes side by side in each pass."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from lassoflow.solvers.binary.search.epochs import EpochLoop, full_gradient
from lassoflow.solvers.binary.search.lane import Lane, ProjectedLane, SearchProblem, find_candidates
from lassoflow.solvers.interface import Solution, SolverSettings, Weights
from lassoflow.solvers.multinomial.packed import BAND, SoftmaxShard
from lassoflow.solvers.penalty import Penalty
from lassoflow.solvers.rows.packed import aligned_zeros
from lassoflow.solvers.rows.rowblocks import RowBlocks

_NO_CLASS = -1e30  # the intercept of a column of W past the last class


class SoftmaxLane(ProjectedLane):
    """A lane with a working set for each class that has weights, laid end to end."""

    def start_at(self, members: Any, weights: Any, intercept: Any) -> None:
        """Each argument has an entry for each class."""
        parts = [*map(self._with_intercept, members, weights, intercept)]
        self._forget(*map(np.concatenate, zip(*parts, strict=True)))

    def point(self) -> Any:
        return zip(*map(self._part_point, range(len(self.ends))), strict=True)


class SoftmaxSearch(EpochLoop):
    """The packed rows, on which it solves under `weakest` or any stronger penalty of its kind."""

    shortest_epoch = longest_epoch = 20  # a full pass costs as much as five steps

    def __init__(
        self, rows: RowBlocks, n_classes: int, weakest: Penalty, settings: SolverSettings
    ) -> None:
        candidates = find_candidates(rows, weakest, merge=weakest.l1_ratio == 1, centre=True)
        self.problem = SearchProblem(rows, candidates, True, settings.tol)
        self.n_classes, self.max_passes = n_classes, settings.max_passes
        self.n_free = n_classes - (settings.form == "reference")
        self.bands = [range(k, min(k + BAND, self.n_free)) for k in range(0, n_classes, BAND)]
        affordable = settings.memory_budget // (4 * BAND * (len(candidates) + 1))
        executor = rows.executor.limited(affordable - 1)
        self.bands_at_once = max(1, affordable // (executor.n_buffers + 1))
        chosen = candidates.columns, candidates.centres
        self.packed = executor.derive(SoftmaxShard.of, *chosen, rows.loss, rows.units)
        self.narrowed = self.packed

    def solve(self, penalty: Penalty, start: Weights) -> Solution:
        self.lane = SoftmaxLane(self.problem, penalty, self._packed_point(start))
        self.lanes = [self.lane]
        self._narrow(self.lane)
        self.run()
        return self._solution(self.lane)

    def _prepare_epoch(self) -> list[np.ndarray]:
        self._narrow(self.lane)
        return [self._pass(self.lane, curvature=True)[1]]

    def _step(self, moving: list[Lane]) -> None:
        self.lane.advance(*self._pass(self.lane))

    def _narrow(self, lane: SoftmaxLane) -> None:
        """Give each band the columns of its classes' working sets, and the lane its slots."""
        size = len(self.problem.candidates) + 1
        needed = np.zeros((len(self.bands), size), bool)
        needed[:, -1] = True
        classes = np.repeat(np.arange(self.n_free), np.diff(lane.ends, prepend=0))
        places = classes // BAND * size + lane.members
        needed.ravel()[places] = True
        held = [np.flatnonzero(band[:-1]) for band in needed]
        self.narrowed = self.packed  # the old runs make room for the new
        self.narrowed = self.packed.derive(SoftmaxShard.narrow, held)
        lane.slots = np.flatnonzero(needed).searchsorted(places) * BAND + classes % BAND
        self.edges = np.cumsum([len(columns) + 1 for columns in held])
        self.W = aligned_zeros(self.edges[-1], BAND, np.float32)
        self.W[-1, (self.n_classes - 1) % BAND + 1 :] = _NO_CLASS

    def _write(self, lane: SoftmaxLane) -> list[np.ndarray]:
        flat = self.W.reshape(-1)
        flat[lane.slots] = lane.proposed
        flat[lane.slots[lane.ends - 1]] = lane.proposed[lane.ends - 1] - lane.shifts
        return np.split(self.W, self.edges[:-1])

    def _pass(self, lane: SoftmaxLane, curvature: bool = False) -> tuple[float, np.ndarray]:
        loss, *Gs = self.narrowed.total(SoftmaxShard.evaluate, self._write(lane), curvature)
        return float(loss[0]), np.concatenate(Gs).take(lane.slots)

    def _full_pass(self) -> None:
        lane = self.lane
        lane.propose_current()
        Ws, found = self._write(lane), []
        for first in range(0, len(self.bands), self.bands_at_once):
            bands = range(len(self.bands))[first : first + self.bands_at_once]
            loss, *Gs = self.narrowed.total(SoftmaxShard.evaluate, Ws, False, bands)
            for band, G in zip(bands, Gs, strict=True):
                classes = self.bands[band]
                full = full_gradient(self.problem, loss, G, [lane.penalty] * len(classes))
                for k in classes:
                    members, source = lane.next_members(full, k % BAND, k)
                    found.append((members, source, G[:, k % BAND].take(members)))
        members, source, gradient = map(np.concatenate, zip(*found, strict=True))
        lane.adopt(members, source, loss[0], gradient)

    def _packed_point(self, start: Weights) -> tuple[list, list, np.ndarray]:
        """A start as a lane takes it. Adding the same to every class changes no probability."""
        candidates, intercept = self.problem.candidates, start[1]
        coef = start[0][:, candidates.columns]
        if self.n_free < self.n_classes:
            coef, intercept = (coef - coef[[-1] * self.n_classes])[:-1], intercept - intercept[-1]
        else:  # so that float32 keeps the intercepts' differences
            intercept = intercept - np.mean(intercept + coef @ candidates.centres)
        coef.sort_indices()
        cuts = coef.indptr[1:-1]
        return np.split(coef.indices, cuts), np.split(coef.data, cuts), intercept[: self.n_free]

    def _solution(self, lane: SoftmaxLane) -> Solution:
        assert lane.outcome is not None
        rows, (members, weights, intercepts) = self.problem.rows, lane.point()
        indptr = np.cumsum([0, *map(len, members), *[0] * (self.n_classes - self.n_free)])
        columns = self.problem.candidates.columns[np.concatenate(members)]
        shape = self.n_classes, rows.n_features
        coef = sp.csr_matrix((np.concatenate(weights), columns, indptr), shape).sorted_indices()
        intercept = np.array(intercepts)
        is_symmetric = self.n_free == self.n_classes
        intercept = intercept - intercept.mean() if is_symmetric else np.append(intercept, 0)
        history, steps = np.array([*lane.objectives, lane.objective]), len(lane.objectives)
        objective = lane.objective / rows.n_rows
        return Solution(
            coef,
            intercept,
            objective,
            None,
            lane.outcome,
            steps,
            history / rows.n_rows,
            lane.penalty,
        )
