"""What a search has reached: its result so far, and its checkpoint."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from lassoflow.core.errors import InputError, check_version
from lassoflow.solvers.binary.search.lane import Lane, Problem
from lassoflow.solvers.interface import PATH_VERSION, SolutionPath
from lassoflow.solvers.outcome import Outcome
from lassoflow.solvers.rows.packed import positions


@dataclass
class SearchState:
    """A two-class search in progress, as its callback sees it after each pass.

    Attributes
    ----------
    passes : reads of the rows so far.
    finished, running, nnz : for each C, whether it has ended or is under way, and its features.
    """

    problem: Problem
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
        return SolutionPath(
            Cs=np.array([lane.penalty.C for lane in self.lanes]),
            coefs=coefs,
            intercepts=np.array(intercepts),
            objectives=np.array([lane.objective for lane in self.lanes]) / rows.n_rows,
            passes=self.passes,
            outcomes=[lane.outcome or Outcome.OUT_OF_STEPS for lane in self.lanes],
            histories=[np.array(lane.objectives) / rows.n_rows for lane in self.lanes],
            penalty=self.lanes[0].penalty,
        )

    def to_arrays(self) -> dict[str, np.ndarray]:
        """A checkpoint. It leaves out the L-BFGS history, which a few passes rebuild."""
        return self.path().to_arrays() | {
            "objectives": np.array([lane.objective for lane in self.lanes]),
            "outcomes": np.array([str(lane.outcome or "") for lane in self.lanes]),
            "histories": np.concatenate([lane.objectives for lane in self.lanes]),
        }

    def restore(self, saved: Mapping[str, np.ndarray]) -> None:
        check_version("the search checkpoint", int(saved["version"]), PATH_VERSION)
        if not np.array_equal(saved["Cs"], [lane.penalty.C for lane in self.lanes]):
            raise InputError("the search checkpoint is for other values of C")
        columns = np.split(saved["columns"], saved["indptr"][1:-1])
        weights = np.split(saved["weights"], saved["indptr"][1:-1])
        histories = np.split(saved["histories"], saved["history_ends"][:-1])
        for k, lane in enumerate(self.lanes):
            # With other shards, rounding may have chosen another copy of a column.
            whole = self.start(lane, columns[k], weights[k], saved["intercepts"][k])
            lane.objective, lane.objectives = saved["objectives"][k], histories[k].tolist()
            if saved["outcomes"][k] and whole:
                lane.outcome = Outcome(saved["outcomes"][k])
        self.passes = int(saved["passes"])

    def start(self, lane: Lane, columns: np.ndarray, weights: np.ndarray, intercept: float) -> bool:
        """Move a lane to a point. Returns whether every one of its columns is a candidate."""
        problem = self.problem
        members = positions(problem.candidates.columns, problem.rows.n_features)[columns]
        order = np.argsort(members)[np.count_nonzero(members < 0) :]
        lane.start_at(members[order], weights[order], intercept * problem.fit_intercept)
        return len(order) == len(members)
