"""Fills the templates beside it. A page needs no other file, and runs no script."""

import math
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from typing import Any

import jinja2
import numpy as np

from lassoflow.core.errors import counted, printable
from lassoflow.training.curve import as_text, least_size

TITLES = {
    "auc": "AUC",
    "pr_auc": "PR AUC",
    "accuracy": "accuracy",
    "log_loss": "log loss",
    "recall_at_fpr": "recall at FPR",
    "deviance": "deviance",
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R²",
    "predicted_mean": "predicted mean",
    "observed_mean": "observed mean",
    "precision": "precision",
    "recall": "recall",
    "false_positive_rate": "false-positive rate",
    "label_shift": "shift in the labels",
    "label_rate": "positive rate",
    "holder_label_rate": "the champion's positive rate",
    "label_mean": "mean label",
    "holder_label_mean": "the champion's mean label",
    "unseen_rate": "values that the champion never saw",
    "own_unseen_rate": "values that this model never saw",
    "feature_overlap": "features shared with the champion",
    "linear": "linear",
    "xgboost": "XGBoost",
}


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("lassoflow.tracking.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(figure=_figure, thousands="{:,.0f}".format, printable=printable)
    environment.globals.update(counted=counted, least_size=least_size, exp=np.exp)
    return environment


def render(template: str, name: str, **values: Any) -> str:
    written = f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC"
    shared = {"name": name, "titles": TITLES, "version": version("lassoflow"), "written": written}
    return _environment().get_template(template).render(values | shared)


def _figure(value: float | None, spec: str = "", beside: float = 0.0) -> str:
    if value is None or math.isnan(value):
        return "–"
    if not spec:
        return as_text(value, beside)
    return format(value, f"z{spec}" if spec.endswith(("f", "%")) else spec)  # "z": never -0.0000
