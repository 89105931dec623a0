"""A run's report."""

import math
from collections.abc import Callable
from itertools import chain
from typing import Any

import numpy as np

from lassoflow.core.redaction import redact_all
from lassoflow.models.model import Model
from lassoflow.tracking.report import plots
from lassoflow.tracking.report.templates import TITLES, render
from lassoflow.tracking.results import Result
from lassoflow.training.assessment import COUNTS

TOP_FEATURES = 15
PATHS = 100
# Those without an interval: each one's key, title and format.
PLAIN_FIGURES = [
    ("threshold", "threshold", ".3g"),
    *((name, name.replace("_", " "), ",") for name in COUNTS[::-1]),
    ("bytes", "bytes", ","),
    ("latency_ms", "ms for one row", ".2g"),
]


def render_report(result: Result, name: str) -> str:
    config, model, chosen = result.run.config, result.selection.model(), result.curve.chosen
    target = result.data.target
    assert chosen.solution is not None
    with plots.report_style():
        drawn: dict[str, Any] = {
            "trade_offs": _trade_offs(result),
            "paths": _paths(result),
            "comparisons": _comparisons(result),
            "convergence": plots.convergence(chosen.solution.history),
        }
    return render(
        "page.html",
        name,
        **drawn,
        result=result,
        config=config,
        target=target,
        label=result.data.ingested.layout.label,
        division=str(result.data.ingested.division),
        ingest=result.data.ingested.summary,
        warnings=redact_all(result.run.warnings),
        metrics=[m for m in target.metrics if m != "recall_at_fpr" or m == config.choice.metric],
        plain_figures=PLAIN_FIGURES,
        frequencies=result.selection.outer.frequencies,
        top=_top_features(model, result),
        largest_weight=np.abs(model.weights).max(initial=0),
    )


def _trade_offs(result: Result) -> list[str]:
    """A plot of AUC, and one of the metric by which the model was chosen."""
    choice, curve, target = result.run.config.choice, result.curve, result.data.target
    score, chose = "auc" if target.classes else "r2", target.metric(choice.metric)
    return [
        plots.trade_off(curve, metric, TITLES[metric], choice.max_nnz)
        for metric in [score, str(target.loss_metric if chose == score else chose)]
        if not math.isnan(curve.chosen.figures[metric])
    ]


def _readable(result: Result, names: list[str]) -> Callable[[str], str]:
    """A function that writes those of the names that are of byte n-grams in hex."""
    grams = result.data.store.featurizer.byte_grams(names)
    return lambda name: grams[name].hex_name if name in grams else name


def _paths(result: Result) -> dict[str, Any] | None:
    weights = plots.weight_paths(result.curve, PATHS)
    if not len(weights.columns) or len(set(weights.places)) < 2:
        return None
    names = result.data.store.featurizer.names(weights.columns[: len(plots.PALETTE)])
    return {
        "svg": plots.paths(weights),
        "legend": list(
            zip(
                plots.PALETTE,
                map(_readable(result, names), names),
                weights.rows.tolist(),
                strict=False,
            )
        ),
        "count": len(weights.columns),
    }


def _comparisons(result: Result) -> dict[str, str]:
    curves = {
        TITLES[kind]: found
        for kind, tested in result.evaluated.items()
        if tested.test_rows
        and result.data.target.classes
        and (found := plots.diagnostics(tested.test_rows))
    }
    if not curves:
        return {}
    roc, precision_recall, calibration = (
        dict(zip(curves, lines, strict=True)) for lines in zip(*curves.values(), strict=True)
    )
    return {
        "ROC": plots.comparison(roc, "false-positive rate", "recall", diagonal=True),
        "Precision–recall": plots.comparison(
            precision_recall, "recall", "precision", diagonal=False
        ),
        "Calibration": plots.comparison(
            calibration, "predicted probability", "observed rate", diagonal=True
        ),
    }


def _top_features(model: Model, result: Result) -> list[list[dict[str, Any]]]:
    """The top positive and negative features, each by its largest weight in any class."""
    aliases = result.selection.aliases()
    readable = _readable(result, [*model.feature_names, *chain(*aliases.values())])
    rows = np.abs(model.weights).argmax(axis=0)
    weights = model.weights[rows, np.arange(model.nnz)]
    order = np.argsort(-np.abs(weights), kind="stable")
    sides = [order[sign * weights[order] > 0][:TOP_FEATURES] for sign in (1, -1)]
    return [
        [
            {"name": readable(name), "row": rows[k], "weight": weights[k]}
            | {"copies": [*map(readable, aliases.get(name, []))]}
            for k, name in zip(side, model.featurizer.names(side), strict=True)
        ]
        for side in sides
        if len(side)
    ]
