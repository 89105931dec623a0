"""What the report shows only of a number: predicted against observed, by column."""

from typing import Any

from lassoflow.datasets.features.cells import Cells
from lassoflow.tracking.report.deciles import judging_split
from lassoflow.tracking.report.groups import by_column, reader_of
from lassoflow.tracking.report.means import Means
from lassoflow.tracking.results import Result
from lassoflow.training.curve import Scored

TEMPLATE = "numbers.html"
HEADLINES, METRICS = ["r2", "rmse"], ["deviance", "rmse", "mae", "r2"]
MOST_COLUMNS = 6


def contents(result: Result, rows: Scored) -> dict[str, Any]:
    """`rows` are the winner's held-out ones."""
    return {"by_column": _by_column(result, rows) if rows.weights.any() else {}}


def _by_column(result: Result, rows: Scored) -> dict[str, Means]:
    """For the most important columns that hold numbers, categories or dates."""
    featurizer, mask = result.selection.model().featurizer, result.run.config.features.mask_personal
    ranked = [use.column for use in result.selection.columns] or featurizer.input_columns
    readers = [(n, found) for n in ranked if (found := reader_of(n, featurizer.families))]
    if not (shown := dict(readers[:MOST_COLUMNS])):
        return {}
    cells = Cells(result.data.held_out(judging_split(result), [*shown]))
    groupings = (by_column(reader, cells, rows, mask=mask) for reader in shown.values())
    return {of.title: Means.of(rows, of) for of in groupings if len(of.names) > 1}
