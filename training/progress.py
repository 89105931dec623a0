"""Follows a search as it runs, and gives up the values of C that cannot win."""

from collections.abc import Sequence

import numpy as np

from lassoflow.solvers.evaluation.choice import CLEARLY, for_search
from lassoflow.solvers.evaluation.validation import Validation
from lassoflow.solvers.interface import Progress
from lassoflow.solvers.problems import Candidate
from lassoflow.training.problem import TrainingProblem
from lassoflow.training.settings import GridSettings

PASSES_BETWEEN_CHECKS = 10
# Until the search has read this many non-zeros it is cheap, and a whole path is worth more.
PATIENCE_NNZ = 200_000_000
# A C has settled once its objective falls by less than this share over so many steps.
SETTLED_FALL, SETTLED_STEPS = 2e-3, 10
# One that has settled may still shed weights, so it must be this far over the budget.
SIZE_MARGIN = 1.5
_EARLIER_RIVALS = 2


def hopeless(
    problem: TrainingProblem,
    grid: GridSettings,
    progress: Progress,
    earlier: Sequence[Candidate],
    earlier_passes: int,
) -> list[int]:
    """The unfinished values of C beyond the first that is over the size budget or overfits.

    It depends only on `progress` and on the `earlier` rounds, which a checkpoint holds.
    """
    store, finished = problem.data.store, progress.finished
    nnz = store.summary["splits"]["train"]["nnz"]
    work = (earlier_passes + progress.passes) * nnz * problem.target.n_margins
    is_due = progress.passes % PASSES_BETWEEN_CHECKS == 0 or not progress.running.any()
    # Further fits need every C that the first one has.
    may_stop = grid.stop_early and len(problem.validation.fitting) == 1 and not finished.all()
    may_stop = may_stop and not problem.data.lessons  # a teacher's predictions are not overfitted
    if work < PATIENCE_NNZ or not is_due or not may_stop:
        return []
    path, budget, sizes = progress.path(), grid.max_nnz, progress.nnz
    if earlier and path.Cs[0] < earlier[-1].solution.penalty.C:  # it is filling in
        return []
    settled = [k for k in range(len(path)) if finished[k] or _has_settled(path.histories[k])]
    candidates, before = problem.candidates([path]), earlier[-_EARLIER_RIVALS:]
    worse = overfitted(problem.validation, grid, [*before, *(candidates[k] for k in settled)])
    limits = [settled[k - len(before)] for k in worse if k >= len(before)]
    if budget is not None:
        limits += [k for k in settled if sizes[k] > budget * (1 if finished[k] else SIZE_MARGIN)]
    return [
        k for k in range(min(limits, default=len(finished)) + 1, len(finished)) if not finished[k]
    ]


def _has_settled(objectives: np.ndarray) -> bool:
    if len(objectives) <= SETTLED_STEPS:
        return False
    return objectives[-1 - SETTLED_STEPS] - objectives[-1] < SETTLED_FALL * objectives[-1]


def overfitted(validation: Validation, grid: GridSettings, candidates: list[Candidate]) -> set[int]:
    """The positions past the best that are clearly worse, in loss and in the choosing metric."""
    if len(candidates) < 2 or not validation.can_judge:
        return set()
    target = validation.target
    worse, metrics = set(range(len(candidates))), {target.loss_metric, grid.metric}
    labels, weights, rate = validation.labels, validation.weights, grid.false_positive_rate
    found = [
        [target.estimate(m, labels, predicted, weights, false_positive_rate=rate) for m in metrics]
        for predicted in validation.predictions(candidates)
    ]
    for estimates in zip(*found, strict=True):
        best = int(np.argmax([each.merit for each in estimates]))
        leader = for_search(estimates[best].by_unit(validation.units))
        worse = {k for k in worse if k > best and leader.beats(estimates[k], CLEARLY)}
    return worse
