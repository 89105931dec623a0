import numpy as np
import pandas as pd
import scipy.sparse as sp

from lassoflow.datasets.target import Target
from lassoflow.flows.pipeline import select_stages
from lassoflow.models.folder import read_model
from lassoflow.tasks.stage import open_run
from lassoflow.training.boosting import Goal, Grower, TreeRows
from lassoflow.training.challenge import boost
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
            Target(classes=("0", "1")),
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
