"""What the report shows only of a number: predicted against observed, by decile and by column."""

from typing import Any

import numpy as np

from lassoflow.datasets.features.cells import Cells
from lassoflow.models.model import Kind
from lassoflow.tracking.report import plots
from lassoflow.tracking.report.groups import DECILES, by_column, by_prediction, reader_of
from lassoflow.tracking.report.means import Means
from lassoflow.tracking.results import Result
from lassoflow.training.curve import Scored
from lassoflow.training.problem import TrainingProblem
from lassoflow.training.settings import Settings

TEMPLATE = "numbers.html"
HEADLINES, METRICS = ["r2", "rmse"], ["deviance", "rmse", "mae", "r2"]
MOST_COLUMNS = 6


def contents(result: Result) -> dict[str, Any]:
    split = "test" if result.comparison else "validation"
    scored = _held_out(result)
    is_shown = scored[result.champion].weights.any()
    return {
        "judged_on": split if split in result.data.scheme.unseen else "outer folds' held-out",
        "by_rank": {kind: _by_rank(rows) for kind, rows in scored.items() if is_shown},
        "by_column": _by_column(result, split, scored[result.champion]) if is_shown else {},
    }


def _held_out(result: Result) -> dict[Kind, Scored]:
    """Each model's test rows. `select` scores none, so there the validation rows stand in."""
    if result.comparison:
        return {
            kind: found.test_rows for kind, found in result.evaluated.items() if found.test_rows
        }
    if result.selection.outer.scored:
        return {"linear": result.selection.outer.scored}
    problem = TrainingProblem(Settings.of(result.run.config).problem, result.data)
    return {"linear": result.data.score(problem.model(result.selection.candidate), "validation")}


def _by_rank(rows: Scored) -> dict[str, Any]:
    means = Means.of(rows, by_prediction(rows))
    part = "decile" if len(means.groups) == DECILES else "group"
    points = [(g.predicted, g.observed, *(g.interval or [np.nan] * 2)) for g in means.groups]
    predicted, observed, *ends = np.array(points).T
    return {"means": means, "part": part, "svg": plots.by_rank(predicted, observed, ends, part)}


def _by_column(result: Result, split: str, rows: Scored) -> dict[str, Means]:
    """For the most important columns that hold numbers, categories or dates."""
    featurizer, mask = result.selection.model().featurizer, result.run.config.features.mask_personal
    ranked = [use.column for use in result.selection.columns] or featurizer.input_columns
    readers = [(n, found) for n in ranked if (found := reader_of(n, featurizer.families))]
    if not (shown := dict(readers[:MOST_COLUMNS])):
        return {}
    cells = Cells(result.data.held_out(split, [*shown]))
    groupings = (by_column(reader, cells, rows, mask=mask) for reader in shown.values())
    return {of.title: Means.of(rows, of) for of in groupings if len(of.names) > 1}
