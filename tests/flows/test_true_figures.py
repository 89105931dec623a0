"""With no settings, noise scores chance, and the saved model has learned from every row."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from lassoflow.flows.pipeline import select, train
from lassoflow.models import TableClassifier, load_model
from support.pipeline import additive_table, as_csv, default_config, wide_file

QUIET = "registry.enabled=false", "split.repeats=1"


def copies(random):
    table = pd.DataFrame(random.integers(999, size=(600, 2)), columns=["a", "b"]).astype(str) + "k"
    table = pd.concat([table.assign(label=random.integers(2, size=600))] * 4)
    return table.assign(id=range(len(table)))


def groups(random):
    who = np.repeat(np.arange(600), 4)
    table = pd.DataFrame(random.normal(size=(600, 6))[who] + 0.01 * random.normal(size=(2400, 6)))
    return table.add_prefix("m").assign(patient_id=who, label=random.integers(2, size=600)[who])


def days(random):
    day, shop = np.repeat(np.arange(100), 40), random.integers(3, size=4000)
    chance = expit(3 * random.normal(size=(100, 3))[day, shop])
    dates = (pd.Timestamp("2024-01-01") + pd.to_timedelta(day, "D")).date
    columns = {"date": dates, "shop": shop, "weather": random.normal(size=100).round(3)[day]}
    return pd.DataFrame({"label": (random.random(4000) < chance) * 1, **columns})


@pytest.mark.parametrize(("make", "by"), [(copies, "rows"), (groups, "groups"), (days, "time")])
def test_noise_scores_chance(tmp_path, make, by):
    summary = train(
        default_config(as_csv(make(np.random.default_rng(0)), tmp_path), *QUIET)
    ).summary()
    figures = summary["test"][summary["champion"]]
    assert summary["split"]["by"] == by
    assert figures["intervals"]["auc"][0] <= 0.5
    assert figures["log_loss"] > 0.67


def with_a_late_shop():
    """The shop `new` opens in the last tenth of the days, and nearly everybody buys there."""
    table = additive_table(4000)
    table["date"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(4000) // 100, "D")
    late = table.index[3600::3]
    table.loc[late, "shop"], table.loc[late[5:], "bought"] = "new", "yes"
    return table


def test_the_saved_model_knows_what_only_the_newest_rows_show(tmp_path):
    result = train(default_config(as_csv(with_a_late_shop(), tmp_path), *QUIET, label="bought"))
    model = load_model(result.folders["linear"])
    assert model.origin.trained_on == ("train", "validation", "test")
    assert "shop=new" in model.feature_names
    assert result.summary()["chosen"]["nnz"] == model.nnz <= result.curve.chosen.nnz


def test_under_a_random_split_the_features_are_selected_again_from_every_row(tmp_path):
    file = wide_file(tmp_path, 3000)
    settings = *QUIET, "xgboost.enabled=false", "choice.rule=best"
    before, after = (select(default_config(file, *settings, f"refit={on}")) for on in (False, True))
    old, new = (set(load_model(result.model).feature_names) for result in (before, after))
    assert new - old
    assert len(new) == pytest.approx(len(old), rel=0.1)


def test_a_single_test_day_takes_the_spread_of_days_from_the_validation_day(tmp_path):
    table = additive_table(2800)
    table["date"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(2800) // 400, "D")
    table.loc[2000:2399:2, "bought"] = "yes"  # a bad day, just before the test day
    result = train(default_config(as_csv(table, tmp_path), *QUIET, label="bought"))
    test = result.evaluated["linear"].test
    assert test.units == 1
    assert test.intervals["log_loss"][1] > 2 * test.figures["log_loss"]


def test_the_table_estimators_split_and_refit_alike():
    X = with_a_late_shop()
    model = TableClassifier().fit(X.drop(columns="bought"), X["bought"]).model_
    assert (model.origin.split_rule.method, "shop=new" in model.feature_names) == ("time", True)


def test_a_test_file_is_never_learned_and_gives_the_saved_models_own_figures(tmp_path):
    held = additive_table(800, seed=1)
    settings = *QUIET, "xgboost.enabled=false", f"data.test={as_csv(held, tmp_path, 'held.csv')}"
    result = train(default_config(as_csv(additive_table(), tmp_path), *settings, label="bought"))
    model = load_model(result.model)
    of_truth = model.predict_proba(held)[np.arange(800), (held["bought"] == "yes") * 1]
    assert model.origin.trained_on == ("train", "validation")
    assert result.summary()["test"]["linear"]["log_loss"] == pytest.approx(-np.log(of_truth).mean())
