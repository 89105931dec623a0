"""Whether a backtest says that reported figures came true, on rows with known chances."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import expit

from lassoflow.configs.schema import ChoiceConfig
from lassoflow.datasets.targets.classes import ClassTarget
from lassoflow.datasets.targets.numbers import NumberTarget
from lassoflow.solvers.evaluation.regression import amounts
from lassoflow.training.backtest import Replay, ScoredPeriod, errors_of, judged_metrics
from lassoflow.training.curve import Scored

RUNS, PERIODS, TESTED = 200, 4, 3


def replay_of(seed, rows, later_strength):
    rng, at = np.random.default_rng(seed), np.arange((TESTED + PERIODS) * rows) // rows
    margins = rng.normal(-1, 1.5, len(at))
    labels = 1 * (rng.random(len(at)) < expit(margins * np.where(at < TESTED, 1, later_strength)))
    chances = expit(np.outer(margins, [-1, 1]))
    return replayed(
        Scored(ClassTarget(classes=("no", "yes")), labels, chances, np.ones(len(at))), at
    )


def replay_of_claims(seed, rows, tail, later_factor=1):
    """With a `tail` of 2 or less, their costs have no variance."""
    rng, at = np.random.default_rng(seed), np.arange((TESTED + PERIODS) * rows) // rows
    costs = (rng.random(len(at)) < 0.1) * rng.pareto(tail, len(at))
    labels, ones = amounts(costs * np.where(at < TESTED, 1, later_factor)), np.ones(len(at))
    target = NumberTarget(family="tweedie", power=1.5)
    return replayed(Scored(target, labels, 0.1 / (tail - 1) * ones[:, None], ones), at)


def replayed(every, at):
    """Each run is tested on the three periods before its own."""

    def assessed(rows):
        figures = {n: rows.figure(ChoiceConfig(), n).value for n in judged_metrics(rows.target)}
        return SimpleNamespace(figures=figures | {"rows": len(rows.labels)}, target=rows.target)

    periods = []
    for k in range(TESTED, TESTED + PERIODS):
        tested, later = every.subset((k - TESTED <= at) & (at < k)), every.subset(at == k)
        sides = assessed(tested), assessed(later), {}, errors_of(later, tested, ChoiceConfig())
        periods.append(ScoredPeriod(None, *sides, "linear", 1, 0, ()))
    return Replay(None, periods)


@pytest.mark.parametrize("rows", [50, 500])
def test_chance_seldom_fails_figures_that_are_true(rows):
    assert np.mean([replay_of(seed, rows, 1).came_true for seed in range(RUNS)]) >= 0.95


def test_a_model_that_fades_is_found_out():
    assert not any(replay_of(seed, 500, 0.3).came_true for seed in range(20))


def test_huge_claims_seldom_fail_figures_that_are_true():
    assert np.mean([replay_of_claims(seed, 1000, 1.5).came_true for seed in range(RUNS)]) >= 0.95


def test_claims_that_triple_are_mostly_found_out():
    assert np.mean([replay_of_claims(seed, 1000, 4, 3).came_true for seed in range(RUNS)]) <= 0.1
