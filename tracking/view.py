"""Prepares MLflow's UI for comparing runs: a saved view, and a colour for each search.

The view is in the form that the UI itself saves. It is not a documented one, so the browser test
watches it; the metrics are the same without it.
"""

import json
import time
from contextlib import suppress

from mlflow.exceptions import MlflowException

from lassoflow.tracking import names
from lassoflow.tracking.report.plots import PALETTE
from lassoflow.tracking.tracker import Tracker

VIEW_NAME = "Sparsity against accuracy"
_SECTION = {"uuid": "trade-off", "name": VIEW_NAME, "display": True, "isReordered": True}
_VIEW = {
    "searchFilter": "tags.outcome != 'stopped early'",
    # In the default order, children are folded away under their parents and out of the charts.
    "orderByKey": "params.`search`",
    "orderByAsc": False,
    "runsHiddenMode": "SHOW_ALL",
    "selectedColumns": ["params.`search`", "metrics.`nnz`", "metrics.`auc`", "metrics.`log_loss`"],
    "isAccordionReordered": True,
    "compareRunSections": [_SECTION | {"columns": 2, "cardHeight": 500}],
    "compareRunCharts": [
        {
            "uuid": f"nnz-{metric}",
            "type": "SCATTER",
            "metricSectionId": _SECTION["uuid"],
            "runsCountToCompare": 1000,
            "xaxis": {"key": "nnz", "type": "METRIC"},
            "yaxis": {"key": metric, "type": "METRIC"},
        }
        for metric in ("auc", "log_loss")
    ],
}


def add_trade_off_view(tracker: Tracker) -> None:
    """Only once, so that a user's changes to it stay."""
    if names.VIEW in tracker.client.get_experiment(tracker.experiment_id).tags:
        return
    view = {"name": VIEW_NAME, "createdAt": int(time.time() * 1000), "state": json.dumps(_VIEW)}
    with suppress(MlflowException):  # another run was first, or the server does not allow it
        tracker.client.set_experiment_tag(tracker.experiment_id, names.VIEW, json.dumps(view))


def next_colour(tracker: Tracker) -> str:
    """The one after the latest search's, so that neighbouring nights differ."""
    coloured = f"tags.`{names.COLOUR}` != ''"
    runs = tracker.client.search_runs([tracker.experiment_id], coloured, max_results=1)
    last = runs[0].data.tags[names.COLOUR] if runs else None
    return PALETTE[(PALETTE.index(last) + 1) % len(PALETTE)] if last in PALETTE else PALETTE[0]
