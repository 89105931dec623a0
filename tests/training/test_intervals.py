"""Intervals and comparisons, on rows that vary together."""

import numpy as np
import pytest
from scipy import stats

from lassoflow.solvers.evaluation.choice import choose_C
from lassoflow.solvers.evaluation.metrics import weighted_mean
from support.tied_rows import FIGURES, World, coverage


@pytest.mark.parametrize(
    ("world", "widest_auc"),
    [
        (World(300), 0.12),
        (World(100, 3, tied="row"), 0.22),
        (World(40, 8, uneven=0.5, tied="label"), 0.36),
        (World(3, 300, uneven=0.3, shared=0.5), 0.25),
        (World(4, 900, uneven=0.1, shared=0.5, tested=2), 0.25),
    ],
    ids=["rows", "copies", "groups", "days", "days beside others"],
)
def test_every_interval_holds_the_truth_and_is_not_needlessly_wide(world, widest_auc):
    shares, widths = coverage(world, 200, 200_000)
    assert [name for name, share in zip(FIGURES, shares, strict=True) if share < 0.9] == []
    assert widths[FIGURES.index("auc")] < widest_auc
    assert shares.mean() < 0.98


def by_day(means, size=200, seed=0):
    """A mean loss over days that have exactly these means."""
    noise = np.random.default_rng(seed).normal(size=(len(means), size)) / 10
    values = (noise - noise.mean(axis=1, keepdims=True) + np.c_[means]).ravel()
    found = weighted_mean(values, np.ones(len(values)), higher_is_better=False)
    return found.by_unit(np.repeat(np.arange(len(means)), size))


def test_equal_days_give_students_test_of_their_means():
    ours, theirs = [0.5, 0.6, 0.4], [0.62, 0.65, 0.56]
    first, second = by_day(ours), by_day(theirs, seed=1)
    assert first.error == pytest.approx(stats.sem(ours))
    assert first.paired_error(second) == pytest.approx(stats.sem(np.subtract(ours, theirs)))
    sureness = stats.norm.isf(stats.ttest_rel(ours, theirs, alternative="less").pvalue)
    assert first.beats(second, sureness - 1e-6)
    assert not first.beats(second, sureness + 1e-6)


@pytest.mark.parametrize("means", [[0.5], [0.5, 0.5, 0.5]])
def test_one_day_or_days_that_happen_to_agree_are_no_surer_than_their_rows(means):
    found = by_day(means)
    assert found.error == found.by_unit(None).error > 0
    assert found.interval(None) == found.by_unit(None).interval(None)


@pytest.mark.parametrize(("days", "chosen"), [(3, 1), (12, 0)])
def test_the_choice_counts_units_only_where_there_are_enough(days, chosen):
    swings = np.resize([-0.3, 0, 0.3], days)
    estimates = [by_day(np.full(days, 0.6)), by_day(0.55 + swings, seed=1)]
    assert not estimates[1].beats(estimates[0], 1)
    assert choose_C([0.1, 1], [0, 10], estimates).index == chosen
