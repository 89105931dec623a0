"""A label that is a number, from the file to the model and its figures."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from lassoflow.configs.schema import ChoiceConfig
from lassoflow.datasets.targets.numbers import NumberTarget
from lassoflow.solvers.evaluation.regression import amounts
from lassoflow.training.curve import Scored
from support.amounts import COLUMNS, models_of, policies, policy_models, settings_for
from support.pipeline import as_csv, default_config, quick_config

POWERS = {"gaussian": 0, "poisson": 1, "tweedie": 1.5, "gamma": 2}
CHOICE = ChoiceConfig()


def drawn(family, n, rng):
    """Rows under the model that made them."""
    means, years = np.exp(rng.normal(0, 0.5, n)), rng.uniform(0.2, 2, n)
    counts = rng.poisson(means * years)
    values = {
        "gaussian": years * means + rng.normal(0, years**0.5),
        "poisson": counts,
        "tweedie": rng.gamma(2.0 * counts, 0.5),
        "gamma": rng.gamma(4 * years, means / 4),
    }[family]
    labels = amounts(values, years)
    return Scored(NumberTarget(family=family), labels, means[:, None], rng.uniform(0.5, 2, n))


@pytest.mark.parametrize("family", POWERS)
def test_figures_are_scikit_learns(family):
    rows = drawn(family, 300, np.random.default_rng(0))
    values, years, rates = rows.labels["value"], rows.labels["exposure"], rows.predictions[:, 0]
    totals, weighted = (values, rates * years), {"sample_weight": rows.weights}
    assert rows.figures(CHOICE) == pytest.approx(
        {
            "deviance": metrics.mean_tweedie_deviance(
                values / years, rates, sample_weight=rows.weights * years, power=POWERS[family]
            ),
            "rmse": metrics.root_mean_squared_error(*totals, **weighted),
            "mae": metrics.mean_absolute_error(*totals, **weighted),
            "r2": metrics.r2_score(*totals, **weighted),
            "predicted_mean": rows.weights @ (rates * years) / (rows.weights @ years),
            "observed_mean": rows.weights @ values / (rows.weights @ years),
        }
    )


@pytest.mark.parametrize("family", POWERS)
def test_intervals_hold_the_true_figures(family):
    rng = np.random.default_rng(1)
    truth, held = drawn(family, 400_000, rng).figures(CHOICE), []
    for rows in (drawn(family, 400, rng) for _ in range(200)):
        ends = [rows.interval(name, rows.figure(CHOICE, name)) for name in truth]
        held.append([low <= t <= high for (low, high), t in zip(ends, truth.values(), strict=True)])
    assert np.mean(held, axis=0).min() >= 0.9
    assert np.mean(held) < 0.985


@pytest.mark.parametrize("family", POWERS)
def test_models_find_the_effects_and_ignore_the_exposure_as_a_feature(family):
    models, (label, exposure) = policy_models(family), COLUMNS[family]
    new = policies(family, 40_000, seed=1)
    assert exposure not in models["linear"].featurizer.input_columns
    for model in models.values():
        predicted = model.predict(new)
        rates = predicted / (new[exposure] if exposure else 1)
        assert predicted.sum() == pytest.approx(new[label].sum(), rel=0.15)
        assert np.corrcoef(rates, new.age)[0, 1] < -0.5


@pytest.mark.parametrize(
    ("family", "unit"), [("gaussian", 1e90), ("tweedie", 100), ("gamma", 1e-80)]
)
def test_the_labels_unit_does_not_matter(family, unit, tmp_path):
    table, label, found = policies(family, 1500), COLUMNS[family][0], []
    make = default_config if family == "tweedie" else quick_config
    for at, factor in enumerate([1, unit]):
        file = as_csv(table.assign(**{label: table[label] * factor}), tmp_path, f"{at}.csv")
        found.append(models_of(make(file, *settings_for(family), label=label), tmp_path / str(at)))
    for kind, model in found[0].items():
        assert found[1][kind].feature_names == model.feature_names
        assert found[1][kind].predict(table) / unit == pytest.approx(model.predict(table), 1e-5)


@pytest.mark.parametrize("family", ["gaussian", "gamma"])
def test_a_trial_tells_effects_that_add_from_those_that_multiply(family, tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.random((1500, 4)) < 0.15, columns=[*"abcd"]).astype(int)
    means = 1 + 20 * table.sum(axis=1) if family == "gaussian" else 3.0 ** table.sum(axis=1)
    table["price"] = (means * rng.gamma(100, 1 / 100, len(table))).round(3)
    config = quick_config(as_csv(table, tmp_path), "xgboost.enabled=false", label="price")
    assert models_of(config, tmp_path)["linear"].family == family
