"""What follows a search as it runs: its checkpoint, and giving up values of C that cannot win."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from lassoflow.core.errors import log
from lassoflow.core.storage import pack_arrays, unpack_arrays, write_checked
from lassoflow.solvers.evaluation.choice import CLEARLY
from lassoflow.solvers.evaluation.metrics import Metric
from lassoflow.solvers.interface import Arrays, Progress
from lassoflow.solvers.pruning import Candidate
from lassoflow.training.problem import TrainingProblem


@dataclass
class Checkpoint:
    """Only the builder of the stage's cache entry writes it, so it needs no lock of its own."""

    folder: Path
    every_seconds: float
    stage: str = "search"
    _saved_at: float = field(default_factory=time.monotonic)

    def load(self) -> Arrays | None:
        if not (file := self.folder / "state.npz").exists():
            return None
        with suppress(Exception):  # its CRCs find damage, which fails in many ways
            arrays = unpack_arrays(file.read_bytes())
            log.info(f"{self.stage}: resuming from a checkpoint")
            return arrays
        log.warning(f"the {self.stage}'s checkpoint is damaged, so the {self.stage} starts again")
        return None

    def save_if_due(self, state: Callable[[], dict[str, np.ndarray]]) -> None:
        if time.monotonic() - self._saved_at >= self.every_seconds:
            write_checked(self.folder / "state.npz", pack_arrays(state()))
            self._saved_at = time.monotonic()


PASSES_BETWEEN_CHECKS = 10
# Until the search has read this many non-zeros it is cheap, and a whole path is worth more.
PATIENCE_NNZ = 200_000_000
# A C has settled once its objective falls by less than this share over so many steps.
SETTLED_FALL, SETTLED_STEPS = 2e-3, 10
# One that has settled may still shed weights, so it must be this far over the budget.
SIZE_MARGIN = 1.5
_EARLIER_RIVALS = 2


def hopeless(
    problem: TrainingProblem, progress: Progress, earlier: Sequence[Candidate], earlier_passes: int
) -> list[int]:
    """The unfinished values of C beyond the first that is over the size budget or overfits.

    It depends only on `progress` and on the `earlier` rounds, which a checkpoint holds.
    """
    config, store, finished = problem.config, problem.data.store, progress.finished
    n_classes, nnz = len(store.classes), store.summary["splits"]["train"]["nnz"]
    work = (earlier_passes + progress.passes) * nnz * (n_classes if n_classes > 2 else 1)
    is_due = progress.passes % PASSES_BETWEEN_CHECKS == 0 or not progress.running.any()
    may_stop = config.search.stop_early and not problem.folds and not finished.all()
    if work < PATIENCE_NNZ or not is_due or not may_stop:
        return []
    path, budget, sizes = progress.path(), config.choice.max_nnz, progress.nnz
    if earlier and path.Cs[0] < earlier[-1].solution.penalty.C:  # it is filling in
        return []
    settled = [k for k in range(len(path)) if finished[k] or _has_settled(path.histories[k])]
    candidates, before = problem.candidates([path]), earlier[-_EARLIER_RIVALS:]
    worse = overfitted(problem, [*before, *(candidates[k] for k in settled)])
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


def overfitted(problem: TrainingProblem, candidates: list[Candidate]) -> set[int]:
    """The positions past the best that are clearly worse, in loss and in the choosing metric."""
    if len(candidates) < 2 or not problem.data.can_validate:
        return set()
    choice, worse = problem.config.choice, set(range(len(candidates)))
    metrics = {Metric.LOG_LOSS, choice.metric}
    found = [[rows.estimate(choice, m) for m in metrics] for rows in problem.validate(candidates)]
    for estimates in zip(*found, strict=True):
        best = int(np.argmax([estimate.merit for estimate in estimates]))
        worse = {k for k in worse if k > best and estimates[best].beats(estimates[k], CLEARLY)}
    return worse
