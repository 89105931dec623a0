"""A run's report."""

import math
from typing import Any

from lassoflow.core.redaction import redact_all
from lassoflow.models.effects.style import PALETTE, styled
from lassoflow.tracking.report import classes, effects, numbers, plots
from lassoflow.tracking.report.deciles import deciles, held_out, judging_split
from lassoflow.tracking.report.templates import TITLES, render
from lassoflow.tracking.results import Result
from lassoflow.training.assessment import COUNTS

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
    config, chosen = result.run.config, result.curve.chosen
    assert chosen.solution is not None
    kind = classes if result.data.target.classes else numbers
    split, scored = judging_split(result), held_out(result)
    with styled():
        drawn: dict[str, Any] = {
            **effects.contents(result.evaluated[result.champion].model()),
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
    )


def _trade_offs(result: Result, score: str) -> list[str]:
    """A plot of the `score`, and one of the metric that chose the model or else of the loss."""
    curve, loss = result.curve, str(result.data.target.loss_metric)
    return [
        plots.trade_off(curve, metric, TITLES[metric], result.run.config.choice.max_nnz)
        for metric in [score, loss if result.metric == score else result.metric]
        if not math.isnan(curve.chosen.figures[metric])
    ]


def _paths(result: Result) -> dict[str, Any] | None:
    weights = plots.weight_paths(result.curve, PATHS, result.data.target.units.margin)
    if not len(weights.columns) or len(set(weights.places)) < 2:
        return None
    featurizer = result.data.store.featurizer
    grams = featurizer.byte_grams(names := featurizer.names(weights.columns[: len(PALETTE)]))
    names = [grams[name].hex_name if name in grams else name for name in names]
    return {
        "svg": plots.paths(weights),
        "legend": list(zip(PALETTE, names, weights.rows.tolist(), strict=False)),
        "count": len(weights.columns),
    }
