"""A registered model's history as a page."""

from collections.abc import Callable

from lassoflow.tracking.registry.history import History, Night
from lassoflow.tracking.report import plots
from lassoflow.tracking.report.templates import TITLES, render


def render_history(history: History) -> str:
    with plots.report_style():
        drawn = _plots(history.nights[::-1]) if len(history.nights) > 1 else []
    marks = [
        "winner" if night.version == history.champion else "held" if night.failed_gates else ""
        for night in history.nights
    ]
    gated = [night for night in history.nights if night.failed_gates]
    return render(
        "history.html", history.name, history=history, plots=drawn, marks=marks, gated=gated
    )


def _plots(nights: list[Night]) -> list[str]:
    metric = next((night.metric for night in reversed(nights) if night.metric), "")
    charts: dict[str, dict[str, Callable[[Night], float | None]]] = {
        TITLES.get(metric, "metric"): {
            "new version": lambda night: night.newcomer if night.metric == metric else None,
            "champion": lambda night: night.holder if night.metric == metric else None,
        },
        "features": {"new version": lambda night: night.nnz},
        TITLES["label_rate"]: {
            "new version": lambda night: night.drift.get("label_rate"),
            "champion": lambda night: night.drift.get("holder_label_rate"),
        },
        "drift": {
            TITLES["feature_overlap"]: lambda night: night.drift.get("feature_overlap"),
            TITLES["unseen_rate"]: lambda night: night.drift.get("unseen_rate"),
        },
    }
    names = [night.data_date or f"v{night.version}" for night in nights]
    held = [place for place, night in enumerate(nights) if night.failed_gates]
    values = {
        title: {name: [*map(value, nights)] for name, value in lines.items()}
        for title, lines in charts.items()
    }
    return [
        plots.by_night(lines, title, names, held)
        for title, lines in values.items()
        if any(value is not None for line in lines.values() for value in line)
    ]
