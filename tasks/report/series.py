"""The numbers behind the report's curves."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from lassoflow.solvers.batch import PathResult
from lassoflow.solvers.metrics import Ranking
from lassoflow.solvers.outcome import Outcome
from lassoflow.tasks.lanes import lane_weights
from lassoflow.tasks.scoring import Scored

POINTS_A_CURVE = 300
CALIBRATION_BINS = 10
ROWS_A_BIN = 20


class Line(NamedTuple):
    x: np.ndarray
    y: np.ndarray


class Diagnostics(NamedTuple):
    roc: Line
    precision_recall: Line
    calibration: Line


class WeightPaths(NamedTuple):
    """`values[:, i]` follows the weight in row `rows[i]` of feature `columns[i]` along `Cs`."""

    Cs: np.ndarray
    rows: np.ndarray
    columns: np.ndarray
    values: np.ndarray


def diagnostics(rows: Scored) -> Diagnostics | None:
    """With more than two classes, macro averages, and the likeliest class's calibration."""
    rows = rows.subset(rows.weights > 0)
    present = np.unique(rows.labels)
    if len(present) < 2:
        return None
    binary = rows.probabilities.shape[1] == 2
    grid = np.linspace(0, 1, POINTS_A_CURVE) ** 2  # both curves turn fastest near zero
    recalls, precisions = [], []
    for code in [1] if binary else present:
        ranking = Ranking.of(rows.labels == code, rows.probabilities[:, code], rows.weights)
        recall = ranking.recall
        rates = np.append(0, ranking.false_positive_rate)
        recalls.append(np.interp(grid, rates, np.append(0, recall)))
        reached = np.searchsorted(recall, np.clip(grid, 1e-12, recall[-1]))
        precisions.append(ranking.precision[reached])
    claimed = np.ones_like(rows.labels) if binary else rows.probabilities.argmax(axis=1)
    chances = rows.probabilities[np.arange(len(claimed)), claimed]
    return Diagnostics(
        Line(np.append(0, grid), np.append(0, np.mean(recalls, axis=0))),
        Line(grid, np.mean(precisions, axis=0)),
        _calibration(chances, rows.labels == claimed, rows.weights),
    )


def _calibration(chances: np.ndarray, happened: np.ndarray, weights: np.ndarray) -> Line:
    """In bins of about equally many rows. Equal probabilities share a bin."""
    n_bins = min(CALIBRATION_BINS, max(2, len(chances) // ROWS_A_BIN))
    edges = np.quantile(chances, np.arange(1, n_bins) / n_bins)
    _, bins = np.unique(np.searchsorted(edges, chances), return_inverse=True)
    totals = np.bincount(bins, weights)
    return Line(*(np.bincount(bins, weights * values) / totals for values in (chances, happened)))


def weight_paths(path: PathResult, chosen: int, count: int) -> WeightPaths:
    """The `count` largest weights at the chosen C, largest first, over the solved values of C."""
    solved = [k for k, end in enumerate(path.outcomes) if end != Outcome.STOPPED_EARLY]
    at_choice = sp.coo_matrix(lane_weights(path, [chosen])[0])
    at_choice.eliminate_zeros()
    largest = np.argsort(-np.abs(at_choice.data), kind="stable")[:count]
    rows, columns = at_choice.row[largest], at_choice.col[largest]
    values = np.zeros((len(solved), len(largest)))
    for at, lane in enumerate(solved if len(largest) else []):
        values[at] = np.ravel(lane_weights(path, [lane])[0][rows, columns])
    return WeightPaths(path.Cs[solved], rows, columns, values)
