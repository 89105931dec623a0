import numpy as np
import pytest
from sklearn import metrics as oracle

from lassoflow.solvers.evaluation import metrics
from lassoflow.solvers.evaluation.classification import Classification
from lassoflow.solvers.evaluation.metrics import Metric, estimate, to_probabilities


def scored_rows(n=400, classes=2, seed=0):
    """Weighted rows whose probabilities are informative and full of ties."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(classes, size=n)
    margins = np.round(np.eye(classes)[labels] + rng.normal(size=(n, classes)), 1)
    if classes == 2:
        margins = np.round(margins[:, 1] - margins[:, 0], 1)
    return labels, to_probabilities(margins), rng.uniform(0.2, 3, n)


def oracle_recall(labels, scores, sample_weight):
    rates, recalls, _ = oracle.roc_curve(
        labels, scores, sample_weight=sample_weight, drop_intermediate=False
    )
    return recalls[rates <= 0.1].max()


ORACLES = {
    Metric.LOG_LOSS: oracle.log_loss,
    Metric.AUC: oracle.roc_auc_score,
    Metric.PR_AUC: oracle.average_precision_score,
    Metric.ACCURACY: lambda y, p, **weights: oracle.accuracy_score(y, p > 0.5, **weights),
    Metric.RECALL_AT_FPR: oracle_recall,
}


@pytest.mark.parametrize("metric", Classification.metrics)
def test_values_match_scikit_learn(metric):
    labels, probabilities, weights = scored_rows()
    weights[np.argsort(-probabilities[:, 1])[:5]] = 0
    found = estimate(metric, labels, probabilities, weights, false_positive_rate=0.1)
    expected = ORACLES[metric](labels, probabilities[:, 1], sample_weight=weights)
    assert found.value == pytest.approx(expected, rel=1e-12)


def test_many_classes_give_the_macro_average():
    labels, probabilities, weights = scored_rows(classes=4)
    auc = oracle.roc_auc_score(labels, probabilities, multi_class="ovr", sample_weight=weights)
    loss = oracle.log_loss(labels, probabilities, sample_weight=weights)
    assert estimate(Metric.AUC, labels, probabilities, weights).value == pytest.approx(auc)
    assert estimate(Metric.LOG_LOSS, labels, probabilities, weights).value == pytest.approx(loss)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("metric", [Metric.LOG_LOSS, Metric.AUC, Metric.PR_AUC, Metric.ACCURACY])
def test_influence_is_the_derivative_in_the_log_weight(metric, classes):
    labels, probabilities, weights = scored_rows(40, classes)
    base = estimate(metric, labels, probabilities, weights)
    nudged = [
        estimate(metric, labels, probabilities, weights * (1 + 1e-6 * row)).value
        for row in np.eye(40)
    ]
    np.testing.assert_allclose(base.influence, (np.array(nudged) - base.value) / 1e-6, atol=1e-6)


@pytest.mark.parametrize("metric", Classification.metrics)
def test_paired_error_matches_the_spread_over_fresh_samples(metric):
    rng = np.random.default_rng(1)
    differences, errors = [], []
    for _ in range(150):
        labels = rng.integers(2, size=1500)
        margins = 1.5 * labels - 0.75 + rng.normal(size=1500)
        first, second = (
            estimate(metric, labels, to_probabilities(m), np.ones(1500), false_positive_rate=0.1)
            for m in (margins, margins + rng.normal(scale=0.7, size=1500))
        )
        differences.append(first.value - second.value)
        errors.append(first.paired_error(second))
    assert np.mean(errors) == pytest.approx(np.std(differences), rel=0.2)


def test_rows_of_one_class_have_a_loss_but_no_auc():
    rows = np.ones(3, int), to_probabilities(np.zeros(3)), np.ones(3)
    assert np.isnan(estimate(Metric.AUC, *rows).value)
    assert estimate(Metric.LOG_LOSS, *rows).value == pytest.approx(np.log(2))


@pytest.mark.parametrize("spread", [1e-6, 1, 30])
@pytest.mark.parametrize("metric", [Metric.AUC, Metric.PR_AUC, Metric.RECALL_AT_FPR])
def test_a_histogram_gives_the_value_and_error_of_a_sort(metric, spread, monkeypatch):
    rng = np.random.default_rng(2)
    labels, weights = (rng.random(5000) < 0.1).astype(int), rng.uniform(0.2, 3, 5000)
    rows = labels, to_probabilities(spread * (labels + rng.normal(size=5000)) / 6 - 3), weights
    sorted_ = estimate(metric, *rows, false_positive_rate=0.1)
    monkeypatch.setattr(metrics, "MOST_SORTED", 0)
    binned = estimate(metric, *rows, false_positive_rate=0.1)
    assert abs(binned.value - sorted_.value) < 0.02 * sorted_.error
    assert binned.error == pytest.approx(sorted_.error, rel=0.02)
    assert Classification().values_at_once(rows, 0.1, exact=True)[metric] == sorted_.value


def test_a_solvers_margins_give_the_served_probabilities_however_large():
    margins = np.array([[-1e9], [-800], [-40], [0], [0.3], [40], [800], [np.inf]])
    found = Classification().predictions(margins)
    np.testing.assert_allclose(found, to_probabilities(margins), rtol=1e-15, atol=1e-300)
