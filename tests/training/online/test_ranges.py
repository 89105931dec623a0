import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from lassoflow.models import load_model
from lassoflow.training.online import start
from support.online import Updated
from support.pipeline import as_csv


def incomes(low, high, n=1500):
    rng = np.random.default_rng(0)
    income = np.append(rng.uniform(low, high, n - 2).round(2), [low, high])
    label = rng.random(n) < expit(2 * np.log(income / 40))
    return pd.DataFrame({"label": label * 1, "income": income})


def scores(model, *values):
    return load_model(model).predict_proba({"income": [*values]})[:, 1].tolist()


def range_of(model):
    column = load_model(model).featurizer.families[0].column
    return column.low, column.high


def test_a_wild_number_scores_as_the_edge_of_all_rows_learned(inbox, model):
    as_csv(incomes(10, 100), inbox, "1.csv")
    Updated(inbox, model)
    assert scores(model, -1e15, 1e15) == scores(model, 10, 100)
    assert scores(model, 10) < scores(model, 100)
    as_csv(incomes(50, 400), inbox, "2.csv")
    Updated(inbox, model)
    assert range_of(model) == (10, 400)
    assert scores(model, -1e15, 1e15) == scores(model, 10, 400)
    assert load_model(model).predict_proba({"income": 1e15})[0, 1] == pytest.approx(
        *scores(model, 400)
    )


def test_a_row_of_weight_zero_sets_no_range(inbox, model):
    rows = incomes(10, 100).assign(n=1)
    rows.loc[0, ["income", "n"]] = 1e9, 0
    Updated(as_csv(rows, inbox), model, "data.weight=n")
    assert range_of(model) == (10, 100)


def test_a_state_without_ranges_learns_the_same_weights_and_gets_no_false_range(
    inbox, tmp_path, monkeypatch
):
    as_csv(incomes(10, 100), inbox, "1.csv")
    Updated(inbox, tmp_path / "new")
    with monkeypatch.context() as patch:  # as release 0.2.0 began a model
        patch.setattr(start, "with_ranges", lambda featurizer, *_, **__: featurizer)
        Updated(inbox, tmp_path / "old")
    as_csv(incomes(50, 400), inbox, "2.csv")
    old, new = (Updated(inbox, tmp_path / name).model for name in ("old", "new"))
    np.testing.assert_array_equal(old.weights, new.weights)
    assert range_of(tmp_path / "old") == (None, None)
