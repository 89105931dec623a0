"""Gives up values of C that cannot be chosen. Large ones converge slowest."""

import numpy as np

from lassoflow.configs.schema import Config
from lassoflow.solvers.batch import PathResult, SearchState
from lassoflow.solvers.choice import CLEARLY
from lassoflow.solvers.metrics import Metric
from lassoflow.tasks.data import Dataset
from lassoflow.tasks.scoring import score_lanes

PASSES_BETWEEN_CHECKS = 10
# Until the search has read this many non-zeros it is cheap, and a whole path is worth more.
PATIENCE_NNZ = 200_000_000
# A lane has settled once its objective falls by less than this share over so many steps.
SETTLED_FALL, SETTLED_STEPS = 2e-3, 10
# A settled lane may still shed weights, so it must be this far over the budget.
SIZE_MARGIN = 1.5


def lanes_to_retire(config: Config, data: Dataset, state: SearchState) -> list[int]:
    """The running lanes beyond the first that is over the size budget or clearly overfits.

    It depends on the state alone, so a resumed search retires the same lanes.
    """
    if not config.search.stop_early or state.passes % PASSES_BETWEEN_CHECKS:
        return []
    if state.passes * sum(block.nnz for block in data.store.blocks("train")) < PATIENCE_NNZ:
        return []
    path = state.path()
    settled = [
        k for k, done in enumerate(state.finished) if done or _has_settled(path.histories[k])
    ]
    limits = _over_budget(config, state, settled) + _overfitted(config, data, path, settled)
    last_kept = min(limits, default=len(path.Cs))
    return [k for k, done in enumerate(state.finished) if k > last_kept and not done]


def _has_settled(objectives: np.ndarray) -> bool:
    if len(objectives) <= SETTLED_STEPS:
        return False
    return objectives[-1 - SETTLED_STEPS] - objectives[-1] < SETTLED_FALL * objectives[-1]


def _over_budget(config: Config, state: SearchState, settled: list[int]) -> list[int]:
    budget = config.choice.max_nnz
    if budget is None:
        return []
    return [k for k in settled if state.nnz[k] > budget * (1 if state.finished[k] else SIZE_MARGIN)]


def _overfitted(config: Config, data: Dataset, path: PathResult, settled: list[int]) -> list[int]:
    """Lanes past the best that are clearly worse in loss, and in the metric that chooses."""
    if len(settled) < 2 or not data.can_validate:
        return []
    scored = score_lanes(config, data, path.coefs[settled], path.intercepts[settled])
    worse = set(range(len(settled)))
    for metric in {Metric.LOG_LOSS, config.choice.metric}:
        estimates = [lane.estimate(config.choice, metric) for lane in scored]
        best = int(np.argmax([found.merit for found in estimates]))
        worse = {k for k in worse if k > best and estimates[best].beats(estimates[k], CLEARLY)}
    return [settled[k] for k in worse]
