"""Whether a backtest says that reported figures came true, on rows with known chances."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import expit

from lassoflow.configs.schema import ChoiceConfig
from lassoflow.datasets.targets.classes import ClassTarget
from lassoflow.training.backtest import Replay, ScoredPeriod, judged_metrics
from lassoflow.training.curve import Scored

RUNS, PERIODS, TESTED = 200, 4, 3


def replay_of(seed, rows, later_strength):
    """Each run is tested on the three periods before its own."""
    rng, periods = np.random.default_rng(seed), []
    at = np.arange((TESTED + PERIODS) * rows) // rows
    margins = rng.normal(-1, 1.5, len(at))
    labels = 1 * (rng.random(len(at)) < expit(margins * np.where(at < TESTED, 1, later_strength)))
    chances = expit(np.outer(margins, [-1, 1]))
    every = Scored(ClassTarget(classes=("no", "yes")), labels, chances, np.ones(len(at)))

    def assessed(keep):
        found = {
            name: every.subset(keep).figure(ChoiceConfig(), name)
            for name in judged_metrics(every.target)
        }
        figures = {name: estimate.value for name, estimate in found.items()}
        errors = {name: estimate.error for name, estimate in found.items()}
        return SimpleNamespace(figures=figures | {"rows": keep.sum()}, target=every.target), errors

    for k in range(TESTED, TESTED + PERIODS):
        (reported, _), (later, errors) = assessed((k - TESTED <= at) & (at < k)), assessed(at == k)
        periods.append(ScoredPeriod(None, reported, later, {}, errors, "linear", 1, 0, ()))
    return Replay(None, periods)


@pytest.mark.parametrize("rows", [50, 500])
def test_chance_seldom_fails_figures_that_are_true(rows):
    assert np.mean([replay_of(seed, rows, 1).came_true for seed in range(RUNS)]) >= 0.95


def test_a_model_that_fades_is_found_out():
    assert not any(replay_of(seed, 500, 0.3).came_true for seed in range(20))
