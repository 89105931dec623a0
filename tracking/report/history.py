"""A registered model's history as a page."""

from lassoflow.tracking.registry.history import History, VersionRecord
from lassoflow.tracking.report import plots
from lassoflow.tracking.report.templates import TITLES, render


def render_history(history: History) -> str:
    with plots.report_style():
        drawn = _plots(history.records[::-1]) if len(history.records) > 1 else []
    marks = [
        "winner" if record.version == history.champion else "held" if record.failed_gates else ""
        for record in history.records
    ]
    gated = [record for record in history.records if record.failed_gates]
    return render(
        "history.html", history.name, history=history, plots=drawn, marks=marks, gated=gated
    )


def _plots(records: list[VersionRecord]) -> list[str]:
    def drift(name: str) -> list[float | None]:
        return [record.drift.get(name) for record in records]

    metric = next((record.metric for record in reversed(records) if record.metric), "")
    charts: dict[str, dict[str, list[float | None]]] = {
        TITLES.get(metric, "metric"): {
            "new version": [r.newcomer if r.metric == metric else None for r in records],
            "champion": [r.holder if r.metric == metric else None for r in records],
        },
        "features": {"new version": [record.nnz for record in records]},
        TITLES["label_rate"]: {
            "new version": drift("label_rate"),
            "champion": drift("holder_label_rate"),
        },
        "drift": {TITLES[name]: drift(name) for name in ("feature_overlap", "unseen_rate")},
    }
    names = [record.data_date or f"v{record.version}" for record in records]
    held = [place for place, record in enumerate(records) if record.failed_gates]
    return [
        plots.by_version(lines, title, names, held)
        for title, lines in charts.items()
        if any(value is not None for line in lines.values() for value in line)
    ]
