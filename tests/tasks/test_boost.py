import numpy as np
import pandas as pd

from lassoflow.flows.pipeline import select_stages
from lassoflow.models.folder import read_model
from lassoflow.tasks.boost import boost
from lassoflow.tasks.stage import open_run
from support.pipeline import as_csv, interacting_table, quick_config


def test_a_start_that_cannot_catch_up_is_dropped_and_one_that_can_is_not(tmp_path):
    def rounds(data, *overrides):
        config = quick_config(data, "xgboost.rounds=60", "xgboost.starts=scratch", *overrides)
        with open_run(config) as run:
            dataset, _, selection = select_stages(run)
            return read_model(boost(run, dataset, selection).trees.folder).trees.rounds

    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 60)).round(2)  # many equal terms, which trees learn slowly
    linear = as_csv(pd.DataFrame(X).add_prefix("x").assign(label=X.sum(axis=1) > 0), tmp_path)
    assert rounds(linear) <= 10 < 50 < rounds(linear, "xgboost.drop_hopeless=false")
    crossed = as_csv(interacting_table(), tmp_path, "crossed.csv")
    assert rounds(crossed) == rounds(crossed, "xgboost.drop_hopeless=false") > 10
