"""A finished run as Markdown, for Prefect's UI."""

from typing import Any

from lassoflow.tracking.prefect_ui import as_markdown, markdown_table
from lassoflow.tracking.results import HEADLINE_METRICS, Result


def result_markdown(result: Result) -> str:
    summary, fit = result.summary(), result.selection.fit
    gap = "" if fit.gap is None else f", with a duality gap of {fit.gap:.1e}"
    sentences = [
        f"C={fit.C:.3g} keeps {result.selection.nnz:,} of "
        f"{result.data.store.n_features:,} features{gap}.",
        *([f"{result.contest.reason}."] if result.contest else []),
        *([str(result.decision)] if result.decision else []),
        *(f"Warning: {warning}." for warning in result.run.warnings),
    ]
    parts = [as_markdown(sentence) for sentence in sentences]
    if tested := [
        [kind, *_cells(figures), "champion" * (kind == result.champion)]
        for kind, figures in summary.get("test", {}).items()
        if figures
    ]:
        parts += ["### Test", markdown_table(["model", *HEADLINE_METRICS, ""], tested)]
    path = [
        [f"{p['C']:.3g}", f"{p['nnz']:,}", *_cells(p), "chosen" * (k == result.selection.lane)]
        for k, p in enumerate(summary["path"])
    ]
    parts += ["### Validation", markdown_table(["C", "non-zeros", *HEADLINE_METRICS, ""], path)]
    if result.decision and result.decision.drift:
        drift = [[name, f"{value:.4f}"] for name, value in result.decision.drift.items()]
        parts += ["### Drift", markdown_table(["figure", "value"], drift)]
    return "\n\n".join(parts)


def _cells(figures: dict[str, Any]) -> list[str]:
    return ["-" if figures[name] is None else f"{figures[name]:.4f}" for name in HEADLINE_METRICS]
