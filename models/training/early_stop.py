"""Gives up values of C that cannot be chosen. Large ones converge slowest."""

import numpy as np

from lassoflow.configs.schema import Config
from lassoflow.solvers.batch import PathResult, SearchState
from lassoflow.solvers.evaluation.choice import CLEARLY
from lassoflow.solvers.evaluation.metrics import Metric
from lassoflow.tasks.data import Dataset
from lassoflow.tasks.lanes import lane_weights, used_features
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
    if _is_cheap(data, state.passes):
        return []
    path = state.path()
    settled = [
        k for k, done in enumerate(state.finished) if done or _has_settled(path.histories[k])
    ]
    limits = _over_budget(config, state, settled) + _overfitted(config, data, path, settled)
    last_kept = min(limits, default=len(path.Cs))
    return [k for k, done in enumerate(state.finished) if k > last_kept and not done]


def has_gone_far_enough(config: Config, data: Dataset, path: PathResult) -> bool:
    """For a path solved one C at a time: whether its last is over budget or clearly overfits."""
    if not config.search.stop_early or _is_cheap(data, path.passes * len(data.store.classes)):
        return False
    lanes, budget = list(range(len(path.Cs))), config.choice.max_nnz
    if budget is not None and len(used_features(lane_weights(path, lanes[-1:])[0])) > budget:
        return True
    return lanes[-1] in _overfitted(config, data, path, lanes)


def _is_cheap(data: Dataset, passes: int) -> bool:
    return passes * data.store.summary["splits"]["train"]["nnz"] < PATIENCE_NNZ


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
    metrics = {Metric.LOG_LOSS, config.choice.metric}
    by_lane = [
        [scored.estimate(config.choice, metric) for metric in metrics]
        for scored in score_lanes(config, data, path, settled)
    ]
    worse = set(range(len(settled)))
    for estimates in zip(*by_lane, strict=True):
        best = int(np.argmax([found.merit for found in estimates]))
        worse = {k for k in worse if k > best and estimates[best].beats(estimates[k], CLEARLY)}
    return [settled[k] for k in worse]
