"""A registered model's history as a page."""

from lassoflow.models.effects.style import styled
from lassoflow.tracking.registry.history import History, VersionRecord
from lassoflow.tracking.report import plots
from lassoflow.tracking.report.templates import TITLES, render

# By each chart's title, its lines, which have a value for each version.
Charts = dict[str, dict[str, list[float | None]]]


def render_history(history: History) -> str:
    records = history.records[::-1]
    with styled():
        drawn = _plots(records, _course(records))
        later = _plots(records, _later(records, *history.later_metrics))
    marks = [
        "winner" if record.version == history.champion else "held" if record.is_held else ""
        for record in history.records
    ]
    return render(
        "history.html", history.name, history=history, plots=drawn, later=later, marks=marks
    )


def _later(records: list[VersionRecord], loss: str, score: str) -> Charts:
    if not (judged := [record for record in records if record.later]):
        return {}

    def line(name: str, side: str) -> list[float | None]:
        return [
            getattr(r, side).get(name) if name == score or _same_loss(r, judged[-1]) else None
            for r in records
        ]

    charts: Charts = {
        TITLES[name]: {"reported": line(name, "reported"), "on later rows": line(name, "later")}
        for name in (loss, score)
    }
    charts[TITLES[loss]]["a constant"] = line(f"constant_{loss}", "later")
    return charts


def _same_loss(one: VersionRecord, other: VersionRecord) -> bool:
    """The deviances of two families cannot share an axis."""
    return one.family == other.family or not (one.is_of_number or other.is_of_number)


def _course(records: list[VersionRecord]) -> Charts:
    def drift(name: str) -> list[float | None]:
        return [record.drift.get(name) for record in records]

    metric = next((record.metric for record in reversed(records) if record.metric), "")
    alike = [r if r.metric == metric and _same_loss(r, records[-1]) else None for r in records]
    return {
        TITLES.get(metric, "metric"): {
            "new version": [r.newcomer if r else None for r in alike],
            "champion": [r.holder if r else None for r in alike],
        },
        "features": {"new version": [record.nnz for record in records]},
        **{
            TITLES[name]: {"new version": drift(name), "champion": drift(f"holder_{name}")}
            for name in ("label_rate", "label_mean")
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
