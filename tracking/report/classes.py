"""What the report shows only of classes: the test curves."""

from typing import Any, NamedTuple

import numpy as np

from lassoflow.solvers.evaluation.metrics import Ranking
from lassoflow.tracking.report.plots import Line, comparison
from lassoflow.tracking.report.templates import TITLES
from lassoflow.tracking.results import Result
from lassoflow.training.curve import Scored

TEMPLATE = "classes.html"
HEADLINES, METRICS = ["auc"], ["auc", "pr_auc", "accuracy", "log_loss"]
POINTS_A_CURVE = 300
CALIBRATION_BINS = 10
ROWS_A_BIN = 20


class Diagnostics(NamedTuple):
    roc: Line
    precision_recall: Line
    calibration: Line


def contents(result: Result) -> dict[str, Any]:
    return {"comparisons": _comparisons(result)}


def _comparisons(result: Result) -> dict[str, str]:
    """Each plot by its title, with a line for each model."""
    curves = {
        TITLES[kind]: found
        for kind, tested in result.evaluated.items()
        if tested.test_rows and (found := diagnostics(tested.test_rows))
    }
    if not curves:
        return {}
    roc, precision_recall, calibration = (
        dict(zip(curves, lines, strict=True)) for lines in zip(*curves.values(), strict=True)
    )
    return {
        "ROC": comparison(roc, "false-positive rate", "recall", diagonal=True),
        "Precision–recall": comparison(precision_recall, "recall", "precision", diagonal=False),
        "Calibration": comparison(
            calibration, "predicted probability", "observed rate", diagonal=True
        ),
    }


def diagnostics(rows: Scored) -> Diagnostics | None:
    """The test curves. Many classes give macro averages, and the likeliest one's calibration."""
    rows = rows.subset(rows.weights > 0)
    present = np.unique(rows.labels)
    if len(present) < 2:
        return None
    binary = rows.target.positive is not None
    grid = np.linspace(0, 1, POINTS_A_CURVE) ** 2  # both curves turn fastest near zero
    recalls, precisions = [], []
    for code in [1] if binary else present:
        ranking = Ranking.of(rows.labels == code, rows.predictions[:, code], rows.weights)
        recall = ranking.recall
        rates = np.append(0, ranking.false_positive_rate)
        recalls.append(np.interp(grid, rates, np.append(0, recall)))
        reached = np.searchsorted(recall, np.clip(grid, 1e-12, recall[-1]))
        precisions.append(ranking.precision[reached])
    classes = np.ones_like(rows.labels) if binary else rows.predictions.argmax(axis=1)
    predicted = rows.target.scores(rows.predictions)
    return Diagnostics(
        Line(np.append(0, grid), np.append(0, np.mean(recalls, axis=0))),
        Line(grid, np.mean(precisions, axis=0)),
        _calibration(predicted, rows.labels == classes, rows.weights),
    )


def _calibration(predicted: np.ndarray, happened: np.ndarray, weights: np.ndarray) -> Line:
    """The observed rate in bins of about equally many rows. Equal probabilities share a bin."""
    n_bins = min(CALIBRATION_BINS, max(2, len(predicted) // ROWS_A_BIN))
    edges = np.quantile(predicted, np.arange(1, n_bins) / n_bins)
    _, bins = np.unique(np.searchsorted(edges, predicted), return_inverse=True)
    totals = np.bincount(bins, weights)
    return Line(*(np.bincount(bins, weights * values) / totals for values in (predicted, happened)))
