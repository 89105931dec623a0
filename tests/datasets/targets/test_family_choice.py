"""Which labels are numbers, and which family a number gets, with no settings."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest

from lassoflow.configs.data import DataConfig
from lassoflow.datasets.targets.choice import number_target, quantity_reason, rival_of
from lassoflow.datasets.targets.classes import ClassTarget
from lassoflow.solvers.evaluation.regression import amounts
from support.shared_data import shared_path


def why(labels):
    return quantity_reason(Counter(map(str, labels)), DataConfig())


def zipf(random, values, n_rows, power=1.0):
    shares = np.arange(1, len(values) + 1) ** -power
    return random.choice(values, n_rows, p=shares / shares.sum())


def diagnoses(random, count):
    return random.choice(np.arange(100, 99_999), count, replace=False) / 100


CLASSES = {
    "ratings": lambda r: r.integers(1, 6, 5000),
    "half stars": lambda r: r.binomial(9, 0.6, 300) / 2,
    "intents": lambda r: r.integers(150, size=600),
    "intents from 1001": lambda r: r.integers(1001, 1151, size=600),
    "intents and a word": lambda r: [*r.integers(150, size=600), "other"],
    "uneven intents": lambda r: r.choice(77, 10_000, p=r.dirichlet(np.ones(77))),
    "topics by size": lambda r: zipf(r, np.arange(-1, 300), 3000),
    "topics in any order": lambda r: zipf(r, r.permutation(25), 1000, 1.5),
    "diagnoses": lambda r: zipf(r, diagnoses(r, 900), 6000, 1.5),
    "a few diagnoses": lambda r: zipf(r, diagnoses(r, 15), 200, 2.5),
    "diagnoses with letters": lambda r: [*diagnoses(r, 90), "V45.81", "V10.3", "E878.1"],
    "visits": lambda r: r.negative_binomial(0.7, 0.2, 20_000),
}
NUMBERS = {
    "a dozen prices": lambda r: r.integers(100, 90_000, 12) / 100,
    "prices": lambda r: r.lognormal(3, 1, 400).round(2),
    "many prices": lambda r: r.lognormal(1, 1, 50_000).round(2),
    "round prices": lambda r: r.lognormal(5, 0.4, 1500).round() * 1000,
    "rings": lambda r: r.poisson(12, 4000),
    "scores": lambda r: r.normal(0, 1, 20_000).round(1),
    "rare claims": lambda r: r.gamma(2, 900, 20_000).round(-1) * (r.random(20_000) < 0.04),
}


@pytest.mark.parametrize("name", CLASSES)
def test_classes_that_are_written_as_numbers_stay_classes(name):
    assert not any(why(CLASSES[name](np.random.default_rng(seed))) for seed in range(5))


@pytest.mark.parametrize("name", NUMBERS)
def test_a_quantity_is_a_number_in_any_unit(name):
    for seed in range(3):
        labels = NUMBERS[name](np.random.default_rng(seed))
        assert why(labels)
        assert why((labels * 100).round().astype(int)) == why(labels) == why(labels / 1000)


@pytest.mark.parametrize(
    ("table", "label", "is_number"),
    [
        ("abalone", "rings", True),
        ("sentence_scores", "score", True),
        ("doctor_visits", "mdu", False),
    ],
)
def test_real_labels(table, label, is_number):
    labels = pd.read_csv(shared_path(f"tables/{table}.csv.gz"), usecols=[label])[label]
    assert bool(why(labels)) == is_number


def test_small_whole_numbers_are_told_how_to_become_counts():
    assert "set data.family=poisson" in str(ClassTarget(classes=("0", "1", "2")).as_guessed())
    assert not ClassTarget(classes=("0", "1")).as_guessed().reason


@pytest.mark.parametrize(
    ("draw", "alone", "with_exposure"),
    [
        (lambda r: r.normal(5, 9, 900), ["gaussian"], ["gaussian"]),
        (lambda r: r.normal(50, 2, 900), ["gaussian"], ["gamma"]),
        (lambda r: r.lognormal(5, 1, 900), ["gaussian", "gamma"], ["gamma"]),
        (lambda r: r.poisson(0.3, 900), ["tweedie"], ["poisson"]),
        (lambda r: r.gamma(r.poisson(0.3, 900), 700), ["tweedie"], ["tweedie"]),
    ],
)
def test_the_family_and_the_strata_do_not_depend_on_the_unit(draw, alone, with_exposure):
    random = np.random.default_rng(0)
    dollars, years = draw(random).round(2), random.integers(1, 13, 900) / 10
    for exposure, expected in (None, alone), ("years", with_exposure):
        strata = []
        for values in dollars, (dollars * 100).round(), dollars * 1e-90:
            labels = amounts(values, years if exposure else 1.0)
            target = number_target(labels, values.min(), "", exposure, DataConfig())
            found = filter(None, [target, rival_of(target, labels, values.min())])
            assert [each.family for each in found] == expected
            strata.append(target.strata(labels).tolist())
        assert strata[0] == strata[1] == strata[2]
        assert len({*strata[0]}) == target.n_strata > 1
