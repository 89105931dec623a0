"""Prepares MLflow's UI for comparing nights: a saved view, and a colour for each night.

The view is in the form that the UI itself saves. It is not a documented one, so the browser test
watches it; the metrics are the same without it.
"""

import json
import time
from contextlib import suppress
from typing import Any

from mlflow.exceptions import MlflowException

from lassoflow.datasets.targets.interface import Target
from lassoflow.models.effects.style import PALETTE
from lassoflow.tracking import names
from lassoflow.tracking.tracker import Tracker

VIEW_NAME, NUMBER_VIEW_NAME = "Sparsity against accuracy", "Sparsity against error"
_SECTION = {"uuid": "trade-off", "name": VIEW_NAME, "display": True, "isReordered": True}
_RELEASED_FILTER = "tags.outcome != 'stopped early'"  # by which 0.1.0's view of children is known


def _curves(metric: str, beside: str = "chosen") -> dict[str, Any]:
    """A line for each night, beside its chosen point (a line of one point) or its plain path."""
    keys = [names.BY_NNZ + metric, f"{names.BY_NNZ}{beside}_{metric}"]
    return {
        "uuid": f"curves-{metric}-{beside}",
        "type": "LINE",
        "metricSectionId": _SECTION["uuid"],
        "runsCountToCompare": 100,
        "metricKey": keys[0],
        "selectedMetricKeys": keys,
        "xAxisKey": "step",
        "xAxisScaleType": "log",
        "scaleType": "linear",
        "lineSmoothness": 0,
        "displayPoints": False,  # so that only the chosen point is marked
        "useGlobalXaxisKey": False,
        "useGlobalLineSmoothing": False,
        "yAxisKey": "metric",
        "yAxisExpressions": [],
        "selectedXAxisMetricKey": "",
    }


_RELEASED_VIEW = {
    "searchFilter": f"metrics.`{names.SEARCH_PASSES}` >= 0",  # the parents of train and select
    "orderByKey": "attributes.start_time",
    "orderByAsc": False,
    "runsHiddenMode": "SHOW_ALL",
    "selectedColumns": [
        f"tags.`{names.DECISION}`",
        f"tags.`{names.FAILED_GATES}`",
        f"metrics.`{names.CHOSEN}{names.NNZ}`",
        f"metrics.`{names.TEST}linear/auc`",
    ],
    "isAccordionReordered": True,
    "compareRunSections": [_SECTION | {"columns": 1, "cardHeight": 600}],
    "compareRunCharts": [_curves("auc"), _curves("log_loss"), _curves("log_loss", "plain")],
}


def _view(target: Target, name: str) -> dict[str, Any]:
    """A number leads with its RMSE, which unlike the deviance means the same in every family."""
    lead, loss = "auc" if target.classes else "rmse", str(target.loss_metric)
    widths = {  # in pixels; the first five fit a window of 1,280
        f"metrics.`{names.CHOSEN}{names.NNZ}`": 95,
        f"metrics.`{names.TEST}{names.WINNING}/{lead}`": 115,
        f"tags.`{names.REGISTERED_VERSION}`": 128,
        f"tags.`{names.SERVING}`": 135,
        f"tags.`{names.VERSION_OUTCOME}`": 135,
        f"tags.`{names.FAILED_GATES}`": 200,
    } | ({} if target.classes else {f"tags.`{names.FAMILY}`": 128})
    return _RELEASED_VIEW | {
        "selectedColumns": [*widths],
        "columnOrder": [*widths],
        "columnWidths": widths,
        "compareRunSections": [_SECTION | {"name": name, "columns": 1, "cardHeight": 500}],
        "compareRunCharts": [_curves(lead), _curves(loss), _curves(loss, "plain")],
    }


def add_trade_off_view(tracker: Tracker, target: Target) -> None:
    """Save the view, unless the experiment has it already and a user may have changed it.

    Classes and numbers each have their own, since one experiment may hold both.
    """
    tag, name = (names.VIEW, VIEW_NAME) if target.classes else (names.NUMBER_VIEW, NUMBER_VIEW_NAME)
    saved = tracker.client.get_experiment(tracker.experiment_id).tags.get(tag)
    as_released = json.dumps(json.dumps(_RELEASED_VIEW))
    if saved is not None and _RELEASED_FILTER not in saved and as_released not in saved:
        return
    state = json.dumps(_view(target, name))
    view = {"name": name, "createdAt": int(time.time() * 1000), "state": state}
    with suppress(MlflowException):  # another run was first, or the server does not allow it
        tracker.client.set_experiment_tag(tracker.experiment_id, tag, json.dumps(view))


def next_colour(tracker: Tracker) -> str:
    """The colour after that of the latest search, so that consecutive runs differ."""
    coloured = f"tags.`{names.COLOUR}` != ''"
    runs = tracker.client.search_runs([tracker.experiment_id], coloured, max_results=1)
    last = runs[0].data.tags[names.COLOUR] if runs else None
    return PALETTE[(PALETTE.index(last) + 1) % len(PALETTE)] if last in PALETTE else PALETTE[0]
