"""The stage that writes a finished run to MLflow, with its report."""

import json
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import mlflow.models
import mlflow.pyfunc
from mlflow.entities import LoggedModelOutput

from lassoflow.core.redaction import redact_all
from lassoflow.models import pyfunc
from lassoflow.models.folder import read_model, save_model
from lassoflow.models.load import MLFLOW_DATA
from lassoflow.models.model import Model
from lassoflow.models.output import whole_file
from lassoflow.solvers.outcome import Outcome
from lassoflow.tasks.stage import Run, stage
from lassoflow.tracking.report.page import render_report
from lassoflow.tracking.results import HEADLINE_METRICS, Result
from lassoflow.tracking.tracker import Tracker
from lassoflow.tracking.view import COLOUR_TAG, add_trade_off_view, next_colour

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
        tracker.log_text("warnings.txt", redact_all("\n".join(run.warnings)))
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
    tracker.log_text(
        "data.json", json.dumps(redact_all({"ingest": ingest, "build": build}), indent=1)
    )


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


def log_model(tracker: Tracker, name: str, model: Model) -> str:
    """Returns the model's URI. `runs:/RUN_ID/NAME` finds it too."""
    client = tracker.client
    logged = client.create_logged_model(tracker.experiment_id, name, source_run_id=tracker.run_id)
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings():
        # An example would copy a row of the user's data into the model.
        warnings.filterwarnings("ignore", ".*An input example was not provided")
        data, packaged = Path(scratch, MLFLOW_DATA.name), Path(scratch, "packaged")
        save_model(model, data)
        # A loader module, unlike a Python model, stores neither code nor pickle.
        mlflow.pyfunc.save_model(
            packaged,
            loader_module=pyfunc.__name__,
            data_path=str(data),
            signature=pyfunc.signature(model),
            pip_requirements=[f"lassoflow=={version('lassoflow')}"],
            mlflow_model=mlflow.models.Model(run_id=tracker.run_id, model_id=logged.model_id),
        )
        client.log_model_artifacts(logged.model_id, str(packaged))
    client.finalize_logged_model(logged.model_id, "READY")
    client.log_outputs(tracker.run_id, [LoggedModelOutput(logged.model_id, step=0)])
    tracker.model_uris[name] = str(logged.model_uri)
    return tracker.model_uris[name]
