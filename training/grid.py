"""Solves the plain path: on the grid as it is set, or on one that follows the validation curve."""

from collections.abc import Sequence

import numpy as np

from lassoflow.core.errors import log
from lassoflow.solvers.evaluation.validation import Validation
from lassoflow.solvers.interface import Progress, SolutionPath, smallest_useful_C
from lassoflow.solvers.outcome import Outcome
from lassoflow.solvers.pruning import Candidate, Pruner
from lassoflow.training.budgets import Limits
from lassoflow.training.candidates import from_arrays, to_arrays
from lassoflow.training.problem import TrainingProblem
from lassoflow.training.progress import hopeless, overfitted
from lassoflow.training.runner import Checkpoint
from lassoflow.training.settings import GridSettings

POINTS = 16
STEP = 2.0  # between the values of C while it climbs
FIRST_ROUND, LATER_ROUNDS = 8, 4  # values that share passes; the first are the cheapest
LEAST_SPAN = 1000  # where validation never turns, it climbs this far and to `search.max_C`
_EMPTY = 0.99  # times the smallest useful C
_FOUND = "found_"  # in a checkpoint, the prefix of the earlier rounds' arrays


def plain_path(
    problem: TrainingProblem,
    grid: GridSettings,
    pruner: Pruner,
    checkpoint: Checkpoint | None = None,
) -> tuple[list[Candidate], int]:
    """The models under the user's own penalty, by rising C, and the passes that they took."""
    penalty = problem.penalty
    can_adapt = problem.validation.can_judge and penalty.l1_ratio > 0 and not penalty.is_l0
    solver = pruner.problems[0].solver
    first = smallest_useful_C(solver, penalty) if grid.adapts and can_adapt else None
    rounds = _Rounds(problem, grid, pruner, checkpoint)
    if first is None:
        return rounds.solve(grid.Cs), rounds.passes
    found = rounds.found
    while Cs := _next_values(problem.validation, grid, found, _EMPTY * first):
        solved = rounds.solve(Cs)
        # One that was given up still marks where not to look again.
        found[:] = sorted([*found, *solved], key=_C)
    return [c for c in found if _is_finished(c)], rounds.passes


def _next_values(
    validation: Validation, grid: GridSettings, found: list[Candidate], lowest: float
) -> list[float]:
    """It climbs until validation turns or the budget is passed, and then fills in near the best."""
    if not found:
        return [lowest * STEP**k for k in range(FIRST_ROUND)]
    limits, finished = Limits(grid.max_nnz), [c for c in found if _is_finished(c)]
    top, highest = found[-1], max(grid.Cs[-1], LEAST_SPAN * lowest)
    is_climbing = len(found) == round(np.log(_C(top) / lowest) / np.log(STEP)) + 1
    if is_climbing and _is_finished(top) and not limits.too_many(top.nnz):
        higher = [C for k in range(LATER_ROUNDS) if (C := _C(top) * STEP ** (k + 1)) <= highest]
        if higher and len(finished) - 1 not in overfitted(validation, grid, finished):
            return higher
    if (not is_climbing and len(finished) >= POINTS) or len(found) > 3 * POINTS or not finished[1:]:
        return []
    allowed = [c for c in finished if not limits.too_many(c.nnz)] or finished[:1]
    merits = [e.merit for e in validation.estimates(allowed, grid.metric, grid.false_positive_rate)]
    best, logs = np.log(_C(allowed[np.argmax(merits)])), np.log([*map(_C, finished)])
    # Each new value halves a gap that is wide and near the best. Those below it cost least.
    for _ in range(max(POINTS - len(finished), 2)):
        middles = (logs[1:] + logs[:-1]) / 2
        distances = np.abs(middles - best) * np.where(middles > best, 2, 1)
        widest = int(np.argmax(np.diff(logs) / (2 * np.log(STEP) + distances)))
        logs = np.insert(logs, widest + 1, middles[widest])
    known = np.log([*map(_C, found)])
    return [float(np.exp(log_C)) for log_C in logs if np.abs(known - log_C).min() > 1e-9]


class _Rounds:
    """Solves groups of values, each from its neighbours among those `found` before."""

    def __init__(
        self,
        problem: TrainingProblem,
        grid: GridSettings,
        pruner: Pruner,
        checkpoint: Checkpoint | None,
    ) -> None:
        self._problem, self._grid = problem, grid
        self._pruner, self._checkpoint = pruner, checkpoint
        self.found: list[Candidate] = []
        self.passes = 0
        saved = (checkpoint.load() if checkpoint else None) or {}
        earlier = {k.removeprefix(_FOUND): v for k, v in saved.items() if k.startswith(_FOUND)}
        if earlier:
            self.found, self.passes = from_arrays(earlier), int(earlier["passes"])
        self._saved = saved or None

    def solve(self, Cs: Sequence[float]) -> list[Candidate]:
        finished = [c for c in self.found if _is_finished(c)]
        paths: list[SolutionPath] = []
        for at, part in enumerate(self._pruner.problems):
            known = [candidate.fits[at] for candidate in finished]
            resume, follow = (None, None) if at else (self._saved, self._follow)
            penalty = self._problem.penalty
            paths.append(part.solver.path(penalty, Cs, known=known, resume=resume, callback=follow))
        self._saved, self.passes = None, self.passes + paths[0].passes
        return self._problem.candidates(paths)

    def _follow(self, progress: Progress) -> list[int]:
        given_up = hopeless(self._problem, self._grid, progress, self.found, self.passes)
        if self._checkpoint:
            passes, done = self.passes + progress.passes, len(self.found) + progress.finished.sum()
            log.info(f"search: pass {passes}, {done} values of C done", extra={"transient": True})
            if not given_up:  # else it would resume with those running
                self._checkpoint.save_if_due(lambda: progress.to_arrays() | self._earlier())
        return given_up

    def _earlier(self) -> dict[str, np.ndarray]:
        arrays = to_arrays(self.found) | {"passes": np.array(self.passes)} if self.found else {}
        return {_FOUND + name: array for name, array in arrays.items()}


def _C(candidate: Candidate) -> float:
    return candidate.solution.penalty.C


def _is_finished(candidate: Candidate) -> bool:
    return candidate.solution.outcome != Outcome.STOPPED_EARLY
