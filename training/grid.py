"""Solves the plain path: on the grid as it is set, or on one that follows the validation curve."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from lassoflow.core.errors import log
from lassoflow.solvers.interface import Progress, Solution, smallest_useful_C
from lassoflow.solvers.outcome import Outcome
from lassoflow.solvers.problems import Candidate
from lassoflow.solvers.pruning import Pruner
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
# Of very many rows, a sample this many times smaller finds about where the best C lies. Its models
# also stand for all the values of C that lie below the first round on every row.
SAMPLED_PART, FEWEST_SAMPLED = 16, 100_000
_LEAST_GAIN = 1e-4  # as a share of the metric, for which large data gets a round between its values
_EMPTY = 0.99  # times the smallest useful C
_FOUND = "found_"  # in a checkpoint, the prefix of the earlier rounds' arrays


@dataclass
class PathSearch:
    """Solves the user's own penalty in rounds of C, each started from the rounds before it."""

    problem: TrainingProblem
    grid: GridSettings
    pruner: Pruner
    checkpoint: Checkpoint | None = None

    def __post_init__(self) -> None:
        self._saved = self.checkpoint.load() if self.checkpoint else None
        saved = (self._saved or {}).items()
        earlier = {name.removeprefix(_FOUND): v for name, v in saved if name.startswith(_FOUND)}
        self._found = from_arrays(earlier) if earlier else []
        self.passes = int(earlier.get("passes", 0))

    def run(self) -> list[Candidate]:
        """The models, by rising C."""
        penalty, solver = self.problem.penalty, self.pruner.problems[0].solver
        can_judge = self.pruner.fixed_C or self.problem.validation.can_judge
        can_adapt = can_judge and penalty.l1_ratio > 0 and not penalty.is_l0
        first = smallest_useful_C(solver, penalty) if self.grid.adapts and can_adapt else None
        if first is None:
            return self._solve(self.grid.Cs)
        if C := self.pruner.fixed_C:
            top = np.clip(C, STEP * first, LEAST_SPAN * first)
            return self._solve(np.geomspace(_EMPTY * first, top, POINTS).tolist())
        if not self._found and self.pruner.is_large and self.grid.stop_early:
            self._found = self._from_a_sample(_EMPTY * first)
        while Cs := self._next_values(_EMPTY * first):
            # One that was given up still marks where not to look again.
            self._found = sorted([*self._found, *self._solve(Cs)], key=_C)
        return [*filter(_is_finished, self._found)]

    def _from_a_sample(self, lowest: float) -> list[Candidate]:
        """The path up to just past a sample's best C, or nothing if the rows are too few for that.

        On a sample, a C acts as one that is as many times smaller on all the rows. The best C
        itself changes little with the rows, and tends to be lower on more.
        """
        solver, limits = self.pruner.problems[0].solver, Limits(self.grid.max_nnz)
        n_rows = solver.n_rows / SAMPLED_PART
        if n_rows < FEWEST_SAMPLED or (sample := solver.rough(n_rows, 0.0)).n_rows > 2 * n_rows:
            return []
        rise, highest = solver.n_rows / sample.n_rows, max(self.grid.Cs[-1], LEAST_SPAN * lowest)
        found: list[Candidate] = []
        losses: list[float] = []
        while not found or (np.argmin(losses) == len(found) - 1 and _C(found[-1]) < highest):
            steps = range(len(found), len(found) + (LATER_ROUNDS if found else FIRST_ROUND))
            # The first stays where it is, since the sample's noise must not fill the empty model.
            Cs = [lowest * (rise * STEP**k if k else 1) for k in steps]
            known = [candidate.solution for candidate in found]
            found += self.problem.candidates([sample.path(self.problem.penalty, Cs, known=known)])
            losses += self.pruner.losses(found[len(losses) :])
            if limits.too_many(found[-1].nnz):
                break
        best = int(np.argmin(losses))
        over = (k for k in range(best + 1) if limits.too_many(found[k].nnz))
        top = next(over, best + round(np.log(rise) / np.log(STEP))) + 1
        top = max(min(top, int(np.log(highest / lowest) / np.log(STEP))), FIRST_ROUND - 1)
        Cs = [lowest * STEP**k for k in range(top + 1)]
        fits = [c.solution for c in found[: best + 1]]
        fits = [replace(fit, penalty=fit.penalty.at(C)) for fit, C in zip(fits, Cs, strict=False)]
        small = [found[0]._replace(fits=(fit,)) for fit in fits[: len(Cs) - FIRST_ROUND]]
        return [*small, *self._solve(Cs[len(small) :], fits)]

    def _next_values(self, lowest: float) -> list[float]:
        """Climbs until validation turns or the budget is passed, then fills in near the best."""
        validation, grid, found = self.problem.validation, self.grid, self._found
        if not found:
            return [lowest * STEP**k for k in range(FIRST_ROUND)]
        limits, finished = Limits(grid.max_nnz), [c for c in found if _is_finished(c)]
        top, highest = found[-1], max(grid.Cs[-1], LEAST_SPAN * lowest)
        is_climbing = len(found) == round(np.log(_C(top) / lowest) / np.log(STEP)) + 1
        if is_climbing and _is_finished(top) and not limits.too_many(top.nnz):
            higher = [C for k in range(LATER_ROUNDS) if (C := _C(top) * STEP ** (k + 1)) <= highest]
            if higher and len(finished) - 1 not in overfitted(validation, grid, finished):
                return higher
        is_full = not is_climbing and len(finished) >= POINTS
        if is_full or len(found) > 3 * POINTS or not finished[1:]:
            return []
        allowed = [c for c in finished if not limits.too_many(c.nnz)] or finished[:1]
        estimates = validation.estimates(allowed, grid.metric, grid.false_positive_rate)
        merits = [estimate.merit for estimate in estimates]
        may_end = self.pruner.is_large and is_climbing and len(allowed) == len(finished) >= POINTS
        if may_end and _is_at_peak(merits):
            return []
        best, logs = np.log(_C(allowed[np.argmax(merits)])), np.log([*map(_C, finished)])
        # Each new value halves a gap that is wide and near the best. Those below it cost least.
        for _ in range(max(POINTS - len(finished), 2)):
            middles = (logs[1:] + logs[:-1]) / 2
            distances = np.abs(middles - best) * np.where(middles > best, 2, 1)
            widest = int(np.argmax(np.diff(logs) / (2 * np.log(STEP) + distances)))
            logs = np.insert(logs, widest + 1, middles[widest])
        known = np.log([*map(_C, found)])
        return [float(np.exp(log_C)) for log_C in logs if np.abs(known - log_C).min() > 1e-9]

    def _solve(self, Cs: Sequence[float], near: Sequence[Solution] = ()) -> list[Candidate]:
        penalty, paths = self.problem.penalty, []
        for at, part in enumerate(self.pruner.problems):
            known = near or [c.fits[at] for c in filter(_is_finished, self._found)]
            resume, follow = (None, None) if at else (self._saved, self._follow)
            paths.append(part.solver.path(penalty, Cs, known=known, resume=resume, callback=follow))
        self._saved, self.passes = None, self.passes + paths[0].passes
        return self.problem.candidates(paths)

    def _follow(self, progress: Progress) -> list[int]:
        given_up = hopeless(self.problem, self.grid, progress, self._found, self.passes)
        if self.checkpoint:
            passes = self.passes + progress.passes
            done = len(self._found) + progress.finished.sum()
            log.info(f"search: pass {passes}, {done} values of C done", extra={"transient": True})
            if not given_up:  # else it would resume with those running
                self.checkpoint.save_if_due(lambda: progress.to_arrays() | self._earlier())
        return given_up

    def _earlier(self) -> dict[str, np.ndarray]:
        arrays = to_arrays(self._found, self.passes) if self._found else {}
        return {_FOUND + name: array for name, array in arrays.items()}


def _is_at_peak(merits: Sequence[float]) -> bool:
    """Whether a parabola through the best of evenly spaced points promises next to nothing more."""
    if not 0 < (best := int(np.argmax(merits))) < len(merits) - 1:
        return False
    below, above = merits[best] - merits[best - 1], merits[best] - merits[best + 1]
    return (below - above) ** 2 <= 8 * (below + above) * _LEAST_GAIN * abs(merits[best])


def _C(candidate: Candidate) -> float:
    return candidate.solution.penalty.C


def _is_finished(candidate: Candidate) -> bool:
    return candidate.solution.outcome != Outcome.STOPPED_EARLY
