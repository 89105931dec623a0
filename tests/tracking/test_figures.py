"""The figures that people act on, and the warnings where they cannot be trusted."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from lassoflow.configs.schema import ChoiceConfig
from lassoflow.datasets.targets.classes import ClassTarget
from lassoflow.training.assessment import miscalibration
from lassoflow.training.curve import Scored
from support.pipeline import additive_table, as_csv, as_flags

AT_THRESHOLD = ["precision", "recall", "false_positive_rate"]


@pytest.fixture
def train(command, tmp_path):
    def run(rows, *settings, flags=("--json",)):
        settings = ["search.Cs=1", "xgboost.enabled=false", "registry.enabled=false", *settings]
        arguments = [as_csv(rows, tmp_path), "--label", "bought", *as_flags(settings)]
        printed = command("train", *arguments, "--no-prefect", *flags).out
        return json.loads(printed) if flags else printed

    return run


def test_every_place_names_the_positive_class_and_gives_the_same_figures(train, nights):
    rows = additive_table(1500).replace({"yes": "fraud", "no": "legit"})
    result = train(rows, "threshold.target=recall", "threshold.value=0.8")
    test, run = result["test"]["linear"], nights.client.get_run(result["run_id"])
    assert result["positive"] == run.data.tags["lassoflow.positive"] == "legit"
    assert "the positive class is 'legit'" in result["warnings"][0]
    positives = test["true_positives"] + test["false_negatives"]
    assert test["recall"] == pytest.approx(test["true_positives"] / positives, rel=1e-12)
    terminal = train(rows, "threshold.target=recall", "threshold.value=0.8", flags=())
    assert f"It predicts 'legit', the positive class, above {test['threshold']:.3g}" in terminal
    with open(result["report"], encoding="utf-8") as file:
        page = file.read()
    for name in ["auc", "log_loss", "accuracy", *AT_THRESHOLD]:
        low, high = test["intervals"][name]
        assert low < test[name] < high
        assert run.data.metrics[f"test/linear/{name}_low"] == low
        places = [page] if name in AT_THRESHOLD else [page, terminal]
        assert all(f"{low:.4f} to {high:.4f}" in text for text in places)
    assert all(f"{test['bytes']:,}" in text for text in (terminal, page))
    assert run.data.metrics["test/linear/latency_ms"] > 0
    assert run.inputs.dataset_inputs[0].dataset.name.endswith("rows.csv")
    assert not train(rows, "data.positive=legit")["warnings"]


@pytest.mark.parametrize(
    ("n", "target", "value", "is_supported"),
    [
        (2000, "false_positive_rate", 0.001, False),
        (100, "precision", 0.3, False),
        (6000, "recall", 0.7, True),
    ],
)
def test_a_target_that_the_rows_cannot_support_draws_a_warning(
    train, n, target, value, is_supported
):
    settings = f"threshold.target={target}", f"threshold.value={value}", "split.folds=0"
    result = train(additive_table(n), *settings)
    assert any("cannot support" in warning for warning in result["warnings"]) != is_supported


def scored(seed, n=400, shift=0.0):
    rng = np.random.default_rng(seed)
    margins = 1.5 * rng.normal(size=n) - 1
    labels, chances = (rng.random(n) < expit(margins)).astype(np.int32), expit(margins + shift)
    return Scored(
        ClassTarget(classes=("0", "1")), labels, np.column_stack([1 - chances, chances]), np.ones(n)
    )


@pytest.mark.parametrize("name", ["auc", "pr_auc", "accuracy", "log_loss", *AT_THRESHOLD])
def test_an_interval_holds_the_true_figure_19_times_in_20(name):
    truth, hits = scored(0, 300_000).figure(ChoiceConfig(), name).value, 0
    for rows in map(scored, range(1, 301)):
        low, high = rows.interval(name, rows.figure(ChoiceConfig(), name))
        hits += low <= truth <= high
    assert 0.91 <= hits / 300 <= 0.99


def test_only_a_rate_that_is_really_off_counts_as_miscalibration():
    assert [miscalibration(scored(seed)) for seed in range(20)] == [None] * 20
    assert "a positive rate of 0.4" in miscalibration(scored(0, 5000, shift=0.8))


def test_sampled_negatives_give_a_calibrated_model_or_a_warning(train):
    rng = np.random.default_rng(0)
    size = rng.normal(size=100_000).round(4)
    bought = rng.random(len(size)) < expit(1.2 * size - 6.9)
    result = train(pd.DataFrame({"bought": bought * 1, "size": size}), "split.negative_rate=0.2")
    flagged = any("not calibrated" in warning for warning in result["warnings"])
    predicted = result["test"]["linear"]["predicted_rate"]
    assert flagged or predicted == pytest.approx(bought.mean(), rel=0.2)
