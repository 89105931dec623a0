"""A registered model's history as a page."""

from lassoflow.tracking.registry.history import History, VersionRecord
from lassoflow.tracking.report import plots
from lassoflow.tracking.report.templates import TITLES, render

# By each chart's title, its lines, which have a value for each version.
Charts = dict[str, dict[str, list[float | None]]]


def render_history(history: History) -> str:
    records = history.records[::-1]
    with plots.report_style():
        drawn, later = (_plots(records, charts(records)) for charts in (_course, _later))
    marks = [
        "winner" if record.version == history.champion else "held" if record.is_held else ""
        for record in history.records
    ]
    return render(
        "history.html", history.name, history=history, plots=drawn, later=later, marks=marks
    )


def _later(records: list[VersionRecord]) -> Charts:
    charts: Charts = {
        TITLES[metric]: {
            "reported": [record.reported.get(metric) for record in records],
            "on later rows": [record.later.get(metric) for record in records],
        }
        for metric in ("log_loss", "auc")
    }
    charts[TITLES["log_loss"]]["a constant"] = [r.later.get("constant_log_loss") for r in records]
    return charts if any(record.later for record in records) else {}


def _course(records: list[VersionRecord]) -> Charts:
    def drift(name: str) -> list[float | None]:
        return [record.drift.get(name) for record in records]

    metric = next((record.metric for record in reversed(records) if record.metric), "")
    return {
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


def _plots(records: list[VersionRecord], charts: Charts) -> list[str]:
    if len(records) < 2:
        return []
    names = [record.data_date or f"v{record.version}" for record in records]
    held = [place for place, record in enumerate(records) if record.is_held]
    return [
        plots.by_version(lines, title, names, held)
        for title, lines in charts.items()
        if any(value is not None for line in lines.values() for value in line)
    ]
