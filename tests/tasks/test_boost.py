import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

from lassoflow.datasets.targets.classes import ClassTarget
from lassoflow.flows.pipeline import select_stages
from lassoflow.models.folder import read_model
from lassoflow.solvers.evaluation.metrics import Estimate
from lassoflow.tasks.stage import open_run
from lassoflow.training.boosting import Goal, Grower, TreeRows
from lassoflow.training.challenge import boost, is_worth_its_size, say_of_labels, stopping_marks
from lassoflow.training.settings import Settings
from support.pipeline import as_csv, interacting_table, quick_config


def test_a_start_that_cannot_catch_up_is_dropped_and_one_that_can_is_not(tmp_path):
    def rounds(data, *overrides):
        config = quick_config(data, "xgboost.rounds=60", "xgboost.starts=scratch", *overrides)
        with open_run(config) as run:
            dataset, selection = select_stages(run)
            return read_model(boost(run, dataset, selection).trees.folder).trees.rounds

    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 60)).round(2)  # many equal terms, which trees learn slowly
    linear = as_csv(pd.DataFrame(X).add_prefix("x").assign(label=X.sum(axis=1) > 0), tmp_path)
    assert rounds(linear) <= 10 < 50 < rounds(linear, "xgboost.drop_hopeless=false")
    crossed = as_csv(interacting_table(), tmp_path, "crossed.csv")
    assert rounds(crossed) == rounds(crossed, "xgboost.drop_hopeless=false") > 10


def test_a_start_ends_once_more_rounds_cannot_gain_enough():
    def rows(n_rows):
        X = rng.normal(size=(n_rows, 2))
        labels = X[:, 0] * X[:, 1] + rng.normal(size=n_rows) > 0
        return TreeRows(
            ClassTarget(classes=("0", "1")),
            sp.csr_matrix(X),
            np.zeros((n_rows, 1)),
            labels,
            np.ones(n_rows),
        )

    rng = np.random.default_rng(0)
    config = quick_config("rows.csv", "xgboost.rounds=200", "xgboost.max_depth=2")
    grower = Grower(Settings.of(config).boost, 1, rows(3000), rows(1000))
    (whole, least), (brief, loss) = (grower.grow("scratch", 200, Goal(1, g)) for g in (0, 0.05))
    assert brief.rounds < whole.rounds
    assert least < loss < least / 0.95


@pytest.mark.parametrize(
    ("lead", "rows", "growth", "is_worth"),
    [
        (0.0002, 100_000, 2, False),
        (0.008, 100_000, 2, True),
        (0.008, 100_000, 100, False),
        (0.008, 160, 2, False),
        (0.05, 160, 100, True),
    ],
)
def test_a_lead_must_be_worth_the_trees_size(lead, rows, growth, is_worth):
    trees, linear = (Estimate(loss, np.zeros(rows), False) for loss in (0.5 - lead, 0.5))
    assert is_worth_its_size(trees.merit - linear.merit, linear, growth) == is_worth


def test_labels_have_the_say_against_a_teacher_only_where_they_are_precise():
    linear = Estimate(0.2, np.zeros(4), False)
    precise, even, noisy = (
        say_of_labels(Estimate(0.19, np.array([1, -1, 1, -1]) * error / 2, False), linear)
        for error in (0.0005, 0.006, 0.05)
    )
    assert precise > 0.99
    assert even == pytest.approx(0.5)
    assert noisy < 0.02


def test_a_teachers_lead_counts_even_if_two_labels_could_make_as_much():
    linear = Estimate(0.05, np.zeros(250), False)
    assert not is_worth_its_size(0.004, linear, 10)
    assert is_worth_its_size(0.004, linear, 10, say=0.1)


@pytest.mark.parametrize(("count", "are_shared"), [(3, True), (30, False)])
def test_stopping_rows_share_a_unit_with_the_rest_only_if_units_are_few(count, are_shared):
    rng = np.random.default_rng(0)
    strata, units = rng.integers(2, size=900), rng.integers(count, size=900)
    marks = stopping_marks(strata, np.ones(900), units, 0)
    assert 0.25 < marks.mean() < 0.4
    assert np.isin(units[marks], units[~marks]).any() == are_shared


def test_the_winner_is_picked_by_an_error_that_counts_copies_once(tmp_path):
    rows = interacting_table(1500)
    file = as_csv(pd.concat([rows] * 4), tmp_path)
    with open_run(quick_config(file, "xgboost.starts=scratch")) as run:
        comparison = boost(run, *select_stages(run))
    assert comparison.winner == "xgboost"
    assert comparison.deciding.estimate(run.config.choice).design_effect == pytest.approx(4, 0.02)
