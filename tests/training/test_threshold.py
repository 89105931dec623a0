"""The threshold that a model gets when the settings name none."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import f1_score, precision_recall_curve

from lassoflow.flows.pipeline import train, update
from support.pipeline import as_csv, quick_config


def loans(tmp_path, slope=0.8, intercept=-3.3):
    rng = np.random.default_rng(0)
    debt = rng.normal(size=8000).round(3)
    label = np.where(rng.random(len(debt)) < expit(slope * debt + intercept), "bad", "good")
    return as_csv(pd.DataFrame({"label": label, "debt": debt}), tmp_path)


def settings(file, *overrides):
    return quick_config(file, "registry.enabled=false", "xgboost.enabled=false", *overrides)


@pytest.mark.parametrize("positive", ["bad", "good"])
def test_a_rare_class_that_nobody_would_get_takes_its_best_f1(tmp_path, positive):
    result = train(settings(loans(tmp_path), f"data.positive={positive}", "refit=false"))
    model = result.evaluated["linear"].model()
    rows, rare = result.data.score(model, "validation"), int(positive == "bad")
    precision, recall, _ = precision_recall_curve(rows.labels == rare, rows.predictions[:, rare])
    best = np.max(2 * precision * recall / np.maximum(precision + recall, 1e-12))
    decided = rows.predictions[:, 1] > model.threshold
    assert f1_score(rows.labels, decided, pos_label=rare) == pytest.approx(best)
    assert any("predict 'bad' for 0 of" in warning for warning in result.run.warnings)


@pytest.mark.parametrize(
    ("shape", "overrides"),
    [
        ({}, ["threshold.value=0.5"]),
        ({}, ["choice.metric=accuracy", "search.Cs=1"]),
        ({"slope": 0}, ["search.Cs=10"]),
        ({"slope": 3, "intercept": -6}, []),
    ],
    ids=["set", "accuracy", "noise", "flags some"],
)
def test_otherwise_it_stays_a_half(tmp_path, shape, overrides):
    result = train(settings(loans(tmp_path, **shape), "data.positive=bad", *overrides))
    assert result.selection.nnz
    assert result.evaluated["linear"].threshold == 0.5


def test_online_learning_follows_the_same_rule(tmp_path):
    result = update(settings(loans(tmp_path), "data.positive=bad"), tmp_path / "model")
    assert result.published.model.threshold < 0.2
    assert result.published.assessment.figures["recall"] > 0.1
