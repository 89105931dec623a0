"""A run's report."""

import math
from collections.abc import Callable
from itertools import chain
from typing import Any

import numpy as np

from lassoflow.core.redaction import redact_all
from lassoflow.datasets.features.rules import Rule
from lassoflow.models.effects.style import PALETTE, styled
from lassoflow.models.model import Model
from lassoflow.tracking.report import classes, numbers, plots
from lassoflow.tracking.report.deciles import deciles, held_out, judging_split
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
    """The page of the label's kind, which fills the blocks of page.html."""
    config, model, chosen = result.run.config, result.selection.model(), result.curve.chosen
    assert chosen.solution is not None
    kind = classes if result.data.target.classes else numbers
    split, scored = judging_split(result), held_out(result)
    with styled():
        drawn: dict[str, Any] = {
            "trade_offs": _trade_offs(result, kind.HEADLINES[0]),
            "paths": _paths(result),
            "convergence": plots.convergence(chosen.solution.history),
            "by_rank": {name: deciles(rows) for name, rows in scored.items() if rows.weights.any()},
            **kind.contents(result, scored[result.champion]),
        }
    return render(
        kind.TEMPLATE,
        name,
        **drawn,
        result=result,
        config=config,
        judged_on=split if split in result.data.scheme.unseen else "outer folds' held-out",
        target=result.data.target,
        label=result.data.ingested.layout.label,
        division=str(result.data.ingested.division),
        ingest=result.data.ingested.summary,
        warnings=redact_all(result.run.warnings),
        headlines=kind.HEADLINES,
        metrics=list(dict.fromkeys([*kind.METRICS, result.metric])),
        plain_figures=PLAIN_FIGURES,
        frequencies=result.selection.outer.frequencies,
        top=_top_features(model, result),
        rules=_rules(model),
        steps=_steps(model),
        largest_weight=np.abs(model.weights).max(initial=0),
    )


def _trade_offs(result: Result, score: str) -> list[str]:
    """A plot of the `score`, and one of the metric that chose the model or else of the loss."""
    curve, loss = result.curve, str(result.data.target.loss_metric)
    return [
        plots.trade_off(curve, metric, TITLES[metric], result.run.config.choice.max_nnz)
        for metric in [score, loss if result.metric == score else result.metric]
        if not math.isnan(curve.chosen.figures[metric])
    ]


def _readable(result: Result, names: list[str]) -> Callable[[str], str]:
    """A function that writes those of the names that are of byte n-grams in hex."""
    grams = result.data.store.featurizer.byte_grams(names)
    return lambda name: grams[name].hex_name if name in grams else name


def _paths(result: Result) -> dict[str, Any] | None:
    weights = plots.weight_paths(result.curve, PATHS, result.data.target.units.margin)
    if not len(weights.columns) or len(set(weights.places)) < 2:
        return None
    names = result.data.store.featurizer.names(weights.columns[: len(PALETTE)])
    return {
        "svg": plots.paths(weights),
        "legend": list(
            zip(
                PALETTE,
                map(_readable(result, names), names),
                weights.rows.tolist(),
                strict=False,
            )
        ),
        "count": len(weights.columns),
    }


def _by_size(model: Model) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each feature's row with the largest weight, that weight, and the features in its order."""
    rows = np.abs(model.weights).argmax(axis=0)
    weights = model.weights[rows, np.arange(model.nnz)]
    return rows, weights, np.argsort(-np.abs(weights), kind="stable")


def _rules(model: Model) -> list[dict[str, Any]]:
    rows, weights, order = _by_size(model)
    found = model.featurizer.operands()
    names = {own[0]: family.title for family, own, _ in found if isinstance(family, Rule)}
    return [{"name": names[k], "row": rows[k], "weight": weights[k]} for k in order if k in names]


def _steps(model: Model) -> dict[str, list[float]]:
    edges: dict[str, list[float]] = {}
    for step in model.featurizer.steps().values():
        edges.setdefault(step.column, []).append(step.value)
    return edges


def _top_features(model: Model, result: Result) -> list[list[dict[str, Any]]]:
    """The top positive and negative features, each by its largest weight in any class."""
    aliases = result.selection.aliases()
    readable = _readable(result, [*model.feature_names, *chain(*aliases.values())])
    rows, weights, order = _by_size(model)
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
