"""The measures by which the gates judge a label that is a number."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from lassoflow.datasets.targets.numbers import NumberTarget
from lassoflow.solvers.evaluation.regression import amounts
from lassoflow.tracking.registry.sizes import Sizes, change_in_size, sizes_by_period
from lassoflow.tracking.registry.skill import skill_of
from lassoflow.training.curve import Scored


def scored(labels, predictions, weights=None):
    weights = np.ones(len(labels)) if weights is None else weights
    return Scored(NumberTarget(family="tweedie", power=1.5), labels, predictions[:, None], weights)


def claims(seed, n, effect=0.0):
    """Costs whose tail has no variance, and each row's true frequency."""
    rng = np.random.default_rng(seed)
    years, frequency = rng.uniform(0.05, 1, n), 0.15 * np.exp(effect * rng.normal(size=n))
    return amounts(rng.poisson(frequency * years) * (rng.pareto(1.2, n) + 0.1), years), frequency


@pytest.mark.parametrize("unit", [1e-100, 1, 1e100])
def test_the_concordance_of_two_values_is_the_auc(unit):
    rng = np.random.default_rng(0)
    chances, weights = rng.random(500).round(1), rng.uniform(0.5, 2, 500)
    labels = 1.0 * (rng.random(500) < chances / 3)
    found = skill_of(scored(amounts(unit * labels), chances, weights)).value
    assert found == pytest.approx(roc_auc_score(labels, chances, sample_weight=weights))


def test_a_weak_model_of_claims_shows_skill_and_one_of_their_exposure_does_not():
    def lead(labels, predictions):
        found = skill_of(scored(labels, predictions))
        return (found.value - 0.5) / found.error

    books = [claims(seed, 8000, effect=0.25) for seed in range(60)]
    assert np.mean([lead(labels, frequency) > 1.645 for labels, frequency in books]) >= 0.95
    useless = [lead(labels, labels["exposure"]) for labels, _ in books]
    assert abs(np.mean(useless)) < 0.5
    assert 0.75 < np.std(useless) < 1.25


@pytest.mark.parametrize("day_rows", [100, 1000])
def test_a_heavy_tail_is_no_change_in_size(day_rows):
    days = np.arange(15 * day_rows) // day_rows
    for seed in range(100):
        labels, _ = claims(seed, len(days))
        labels["value"][-1] = 1000 * labels["value"].max() * (seed % 2)
        *earlier, last = sizes_by_period(labels, np.ones(len(days)), days, 15)
        assert not change_in_size(Sizes(*last), Sizes(*np.sum(earlier, axis=0)), 5)


def test_a_lone_label_may_be_of_any_size():
    lone = Sizes.of(amounts(np.append(np.zeros(19), 1e9)), np.ones(20))
    assert not change_in_size(lone, Sizes.of(claims(0, 1000)[0], np.ones(1000)), 5)


@pytest.mark.parametrize("unit", [1e-100, 1, 1e100])
@pytest.mark.parametrize(
    ("field", "factor"), [("value", 100), ("exposure", 365), ("exposure", 1 / 365)]
)
def test_another_unit_changes_the_size_in_full(unit, field, factor):
    labels, _ = claims(0, 1000)
    labels["value"] *= unit
    usual = Sizes.of(labels, weights := np.ones(1000))
    labels[field] *= factor
    assert change_in_size(Sizes.of(labels, weights), usual, 5) == pytest.approx(abs(np.log(factor)))
