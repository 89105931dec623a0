"""What the report shows only of classes: the test curves, and the classes that are confused."""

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
MOST_CONFUSIONS = 10


class Diagnostics(NamedTuple):
    roc: Line
    precision_recall: Line


class Confusion(NamedTuple):
    """`share` is of the weight of the `actual` class."""

    actual: str
    predicted: str
    rows: int
    share: float


def contents(result: Result, rows: Scored) -> dict[str, Any]:
    """`rows` are the winner's held-out ones."""
    confused = [] if rows.target.positive else confusions(rows)
    return {"comparisons": _comparisons(result), "confusions": confused}


def confusions(rows: Scored) -> list[Confusion]:
    """The mistakes that carry most weight, the commonest first."""
    classes, predicted = rows.target.classes, rows.predictions.argmax(axis=1)
    is_wrong = (predicted != rows.labels) & (rows.weights > 0)
    made = np.column_stack([rows.labels, predicted])[is_wrong]
    pairs, places, counts = np.unique(made, axis=0, return_inverse=True, return_counts=True)
    weights = np.bincount(places.ravel(), rows.weights[is_wrong])
    shares = weights / np.bincount(rows.labels, rows.weights)[pairs[:, 0]]
    return [
        Confusion(classes[pairs[k, 0]], classes[pairs[k, 1]], int(counts[k]), float(shares[k]))
        for k in np.lexsort((-shares, -weights))[:MOST_CONFUSIONS]
    ]


def _comparisons(result: Result) -> dict[str, str]:
    """Each plot by its title, with a line for each model."""
    curves = {
        TITLES[kind]: found
        for kind, tested in result.evaluated.items()
        if tested.test_rows and (found := diagnostics(tested.test_rows))
    }
    if not curves:
        return {}
    roc, precision_recall = (
        dict(zip(curves, lines, strict=True)) for lines in zip(*curves.values(), strict=True)
    )
    return {
        "ROC": comparison(roc, "false-positive rate", "recall", diagonal=True),
        "Precision–recall": comparison(precision_recall, "recall", "precision", diagonal=False),
    }


def diagnostics(rows: Scored) -> Diagnostics | None:
    """The test curves. Many classes give macro averages."""
    rows = rows if rows.weights.all() else rows.subset(rows.weights > 0)
    present = np.flatnonzero(np.bincount(rows.labels))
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
    return Diagnostics(
        Line(np.append(0, grid), np.append(0, np.mean(recalls, axis=0))),
        Line(grid, np.mean(precisions, axis=0)),
    )
