"""Held-out rows by decile of their predictions: what was predicted, against what happened."""

from dataclasses import replace
from typing import Any

import numpy as np

from lassoflow.datasets.targets.classes import ClassTarget
from lassoflow.models.model import Kind
from lassoflow.tracking.report import plots
from lassoflow.tracking.report.groups import DECILES, by_prediction, by_rate
from lassoflow.tracking.report.means import Means
from lassoflow.tracking.results import Result
from lassoflow.training.curve import Scored
from lassoflow.training.problem import TrainingProblem
from lassoflow.training.settings import Settings


def judging_split(result: Result) -> str:
    return "test" if result.comparison else "validation"


def held_out(result: Result) -> dict[Kind, Scored]:
    """Each model's test rows. `select` scores none, so there the validation rows stand in."""
    if result.comparison:
        return {
            kind: found.test_rows for kind, found in result.evaluated.items() if found.test_rows
        }
    if result.selection.outer.scored:
        return {"linear": result.selection.outer.scored}
    problem = TrainingProblem(Settings.of(result.run.config).problem, result.data)
    return {"linear": next(problem.validate([result.selection.candidate]))}


def deciles(rows: Scored) -> dict[str, Any]:
    """The groups' means, what to call a group, and the rows' plot."""
    rows = _right_or_wrong(rows) if rows.target.n_margins > 1 else rows
    means = Means.of(rows, by_prediction(rows))
    part = "decile" if len(means.groups) == DECILES else "group"
    if rows.target.classes:
        svg = plots.calibration(*_points(Means.of(rows, by_rate(rows))))
    else:
        svg = plots.by_rank(*_points(means), part)
    return {"means": means, "part": part, "svg": svg}


def _points(means: Means) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The predicted and the observed means, and the (2, groups) ends of their intervals."""
    table = np.array(
        [(g.predicted, g.observed, *(g.interval or [np.nan] * 2)) for g in means.groups]
    )
    return table[:, 0], table[:, 1], table[:, 2:].T


def _right_or_wrong(rows: Scored) -> Scored:
    """Many classes as two: whether the likeliest class is the row's own."""
    chances, is_right = rows.predictions.max(axis=1), rows.predictions.argmax(axis=1) == rows.labels
    return replace(
        rows,
        target=ClassTarget(classes=("wrong", "right")),
        labels=is_right.astype(np.int32),
        predictions=np.column_stack([1 - chances, chances]),
    )
