"""The stage that writes a finished run to MLflow, with its report."""

import json
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import Any

from lassoflow.models.folder import read_model
from lassoflow.models.output import whole_file
from lassoflow.solvers.outcome import Outcome
from lassoflow.tasks.redact import redact
from lassoflow.tasks.report.page import render_report
from lassoflow.tasks.result import HEADLINE_METRICS, Result
from lassoflow.tasks.stage import Run, stage
from lassoflow.tasks.tracking.log_model import log_model
from lassoflow.tasks.tracking.tracker import Tracker
from lassoflow.tasks.tracking.view import COLOUR_TAG, add_trade_off_view, next_colour

MOST_STEPS = 100


@stage("log", "logging to MLflow and drawing the report")
def log_result(run: Run, tracker: Tracker, result: Result) -> None:
    parent = tracker.client.get_run(tracker.run_id)
    started = datetime.fromtimestamp(parent.info.start_time / 1000, UTC)
    if "mlflow.parentRunId" not in parent.data.tags:  # else the experiment is the caller's
        add_trade_off_view(tracker)
    _log_data(tracker, result)
    _log_path(tracker, result, f"{started:%Y-%m-%d %H:%M:%S}")
    _log_choice(tracker, result)
    for kind, folder in result.folders.items():
        log_model(tracker, kind, read_model(folder))
    tracker.log(
        metrics={f"seconds/{name}": seconds for name, seconds in run.seconds.items()},
        tags={"lassoflow.reused": ", ".join(run.reused), "lassoflow.warnings": len(run.warnings)},
    )
    if run.warnings:
        tracker.log_text("warnings.txt", redact("\n".join(run.warnings)))
    _log_report(tracker, result, parent.info.run_name)


def _log_report(tracker: Tracker, result: Result, name: str) -> None:
    page = render_report(result, name)
    with whole_file(result.report) as file:
        file.write(page.encode())
    tracker.log_text("report.html", page)


def _log_data(tracker: Tracker, result: Result) -> None:
    ingest, build = result.data.ingested.summary, result.data.store.summary
    counts = {key: value for key, value in ingest.items() if key.endswith("rows")}
    counts |= {f"{split}_rows": of["rows"] for split, of in ingest["splits"].items()}
    counts |= {"features": build["features"], "entries": build["nnz"]}
    tracker.log(
        metrics={f"data/{name}": count for name, count in counts.items()},
        tags={"lassoflow.data_fingerprint": result.data.rows.fingerprint},
    )
    tracker.log_text("data.json", json.dumps(redact({"ingest": ingest, "build": build}), indent=1))


def _log_path(tracker: Tracker, result: Result, search: str) -> None:
    """A child run for each C, and the parent's curve with the non-zero count as its step.

    Every night's children have the same names, so `search` and a colour tell them apart.
    """
    path, points = result.searched.path(), result.curve.points
    colour = {COLOUR_TAG: next_colour(tracker)}
    for lane, point in enumerate(points):
        child = tracker.child(f"C={point.C:.3g}")
        child.log(
            metrics={"C": point.C, "nnz": point.nnz, "objective": point.objective, **point.figures},
            params={"C": point.C, "search": search},
            tags={"outcome": str(point.outcome), "chosen": lane == result.selection.lane} | colour,
            series={"convergence": _thinned(path.histories[lane])},
        )
        child.end()
    solved = {
        point.nnz: point for point in reversed(points) if point.outcome != Outcome.STOPPED_EARLY
    }
    series = {
        f"by_nnz/{name}": [(nnz, point.figures[name]) for nnz, point in solved.items()]
        for name in HEADLINE_METRICS
    }
    series["search/convergence"] = _thinned(path.histories[result.selection.lane])
    tracker.log(metrics={"search/passes": path.passes}, tags=colour, series=series)


def _log_choice(tracker: Tracker, result: Result) -> None:
    fit = result.selection.fit
    groups: dict[str, Any] = {
        "chosen": {
            "C": fit.C,
            "nnz": result.selection.nnz,
            "gap": fit.gap,
            "objective": fit.objective,
        },
        "threshold": {kind: finalist.threshold for kind, finalist in result.finalists.items()},
        "validation": result.contest.figures if result.contest else {},
        "test": {kind: finalist.test for kind, finalist in result.finalists.items()},
    }
    tags = {"lassoflow.champion": result.champion, "lassoflow.refinement": fit.outcome}
    if result.contest:
        tags["lassoflow.champion_reason"] = result.contest.reason
    tracker.log(metrics=dict(_numbers(groups)), tags=tags)
    tracker.log_text("aliases.json", json.dumps(result.selection.aliases(), indent=1))
    # Labels are users' text, which MLflow may refuse in a metric's name.
    if per_class := result.summary().get("per_class"):
        tracker.log_text("per_class.json", json.dumps(per_class, indent=1))


def _numbers(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, float]]:
    """Nested numbers under slashed keys."""
    for key, value in values.items():
        if isinstance(value, int | float):
            yield f"{prefix}{key}", value
        elif isinstance(value, Mapping):
            yield from _numbers(value, f"{prefix}{key}/")


def _thinned(history: Any) -> list[tuple[int, float]]:
    """At most `MOST_STEPS` evenly spaced steps, ending on the last."""
    stride = len(history) // MOST_STEPS + 1
    return [(step, history[step]) for step in range(len(history) - 1, -1, -stride)][::-1]
