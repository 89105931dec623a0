"""Writes a finished training run or update to MLflow: its curve, figures and models."""

import re
import tempfile
import warnings
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from mlflow.entities import LoggedModelOutput

from lassoflow.core.errors import counted
from lassoflow.core.redaction import redact_all
from lassoflow.datasets.readers.locations import location_name
from lassoflow.datasets.source import Data
from lassoflow.datasets.targets.interface import Target
from lassoflow.models.folder import read_model
from lassoflow.models.model import Model
from lassoflow.models.standalone.python import python_source
from lassoflow.solvers import online
from lassoflow.solvers.outcome import Outcome
from lassoflow.tracking import names
from lassoflow.tracking.packaging import package_model, share_wheel
from lassoflow.tracking.prefect_ui import as_markdown
from lassoflow.tracking.registry.monitor import BatchFigures
from lassoflow.tracking.results import Evaluation, Result, RunRecord, Update, about_target
from lassoflow.tracking.store import folder_in_home, storing_artifacts
from lassoflow.tracking.tracker import Tracker
from lassoflow.tracking.view import add_trade_off_view, next_colour
from lassoflow.training.curve import Curve, CurvePoint, Figures
from lassoflow.training.online.learner import OnlineLearner
from lassoflow.training.online.published import Published
from lassoflow.training.results import ALIASES

MOST_STEPS = 100
PROGRESS_STEPS, LEAST_ROWS_A_STEP = 50, 100
LISTED_FEATURES = 1000
MOST_COLUMNS = 400
_NOT_IN_A_KEY = re.compile(r"[^\w\- ]")


def write_result(tracker: Tracker, result: Result) -> None:
    selection, target = result.selection, result.data.target
    if names.PARENT_RUN not in tracker.opened.data.tags:  # else the experiment is the caller's
        add_trade_off_view(tracker, target)
    ingest, build, fit = result.data.ingested.summary, result.data.store.summary, selection.fit
    counts = {key: value for key, value in ingest.items() if key.endswith("rows")}
    counts |= {f"{split}_rows": of["rows"] for split, of in ingest["splits"].items()}
    proof = {names.GAP: fit.gap, names.OBJECTIVE: fit.objective}
    tests: dict[str, Figures] = {
        kind: model.test.metrics() for kind, model in result.evaluated.items() if model.test
    }
    tests |= {names.WINNING: tests.get(result.champion, {}), names.CONSTANT: result.constant}
    thresholds = {kind: model.threshold for kind, model in result.evaluated.items()}
    groups = {
        names.DATA: counts | {"features": build["features"], "entries": build["nnz"]},
        names.CHOSEN: {names.C: fit.C, names.NNZ: selection.nnz, **proof},
        names.THRESHOLD: thresholds if target.classes else {},
        names.VALIDATION: result.comparison.figures if result.comparison else {},
        names.TEST: tests,
    }
    tags = {
        names.WINNER: result.champion,
        names.REFINEMENT: fit.outcome,
        names.PROBLEM: fit.problem,
        names.CHOSEN_BY: result.metric,
    }
    tags[names.DATA_FINGERPRINT] = result.data.rows.fingerprint
    tags |= _target_tags(target)
    tags |= _split_tags(tracker, result)
    if versions := ingest.get("versions"):
        tags[names.DATA_VERSION] = ", ".join(map(str, versions))
    if result.comparison:
        tags[names.WINNER_REASON] = result.comparison.reason
    history = {names.SEARCH_CONVERGENCE: _history(result.curve.chosen)}
    tracker.log(
        _flat(groups) | {names.SEARCH_PASSES: selection.searched.passes}, tags=tags, series=history
    )
    tracker.log_json("data.json", redact_all({"ingest": ingest, "build": build}))
    tracker.log_json(ALIASES, selection.aliases())
    _log_findings(tracker, result)
    # Labels are users' text, which MLflow may refuse in a metric's name.
    if per_class := result.summary().get("per_class"):
        tracker.log_json("per_class.json", per_class)
    name = location_name(result.run.config.data.path or "")
    tracker.log_data(name, result.data.rows.fingerprint, "training", ingest["rows"])
    _log_curve(tracker, target, result.curve)
    for kind, folder in result.folders.items():
        _log_model(tracker, kind, read_model(folder))
    log_record(tracker, result.run)


def write_update(tracker: Tracker, update: Update, *, with_model: bool) -> None:
    learned, published = update.learned, update.published
    curve, model, total = published.curve, published.model, learned.learner.lanes.rows_seen
    counts = {names.ROWS: learned.rows, names.TOTAL_ROWS: total}
    tracker.log(counts | {names.FILES: len(learned.consumed), names.SKIPPED_FILES: learned.known})
    tracker.log_json("files.json", redact_all([file.summary() for file in learned.consumed]))
    if learned.consumed:
        name = location_name(tuple(file.name for file in learned.consumed))
        digests = " ".join(digest for file in learned.consumed for digest in file.entry.names)
        tracker.log_data(
            name, xxhash.xxh3_128_hexdigest(digests.encode()), "training", learned.rows
        )
    log_record(tracker, update.run)
    if not with_model:
        return
    groups = {
        names.CHOSEN: _point_metrics(curve, curve.chosen),
        names.VALIDATION: {model.kind: published.assessment.metrics()},
        names.THRESHOLD: {model.kind: model.threshold},
    }
    count, losses, choice = len(published.scored.labels), [], update.run.config.choice
    steps = int(np.clip(count // LEAST_ROWS_A_STEP, 1, PROGRESS_STEPS))
    for rows in filter(len, np.array_split(np.arange(count), steps)):
        loss = published.scored.subset(rows).estimate(choice, model.target.loss_metric)
        losses.append((total - count + int(rows[-1]) + 1, loss.value))
    tags = _target_tags(model.target)
    tracker.log(_flat(groups), tags=tags, series={names.PROGRESSIVE_LOSS: losses})
    _log_curve(tracker, model.target, curve)
    _log_features(tracker, learned.learner, published)
    _log_model(tracker, model.kind, model)


def write_evaluation(tracker: Tracker, evaluation: Evaluation, data: Data) -> None:
    found = evaluation.assessment
    tags = {names.MODEL: evaluation.model} | _target_tags(found.target)
    tracker.log(_flat({names.EVALUATION: found.metrics()}), tags=tags)
    if found.per_class:
        tracker.log_json("per_class.json", found.class_summary())
    tracker.log_data(data.name(), data.fingerprint(), "evaluation", int(found.figures["rows"]))
    log_record(tracker, evaluation.run)


def write_batch(tracker: Tracker, batch: BatchFigures) -> None:
    """Log a scored batch. Metrics simplify the columns' names; `columns.json` keeps them."""
    rates = {names.MISSING_RATE: batch.missing, names.UNSEEN_RATE: batch.unseen}
    plain = {
        prefix: {_NOT_IN_A_KEY.sub("_", name)[:200]: rate[name] for name in [*rate][:MOST_COLUMNS]}
        for prefix, rate in rates.items()
    }
    tracker.log(_flat(plain | {names.SCORE: batch.scores}))
    tracker.log_json("columns.json", {"missing": batch.missing, "unseen": batch.unseen})


def log_record(tracker: Tracker, run: RunRecord) -> None:
    tags = {names.WARNINGS: len(run.warnings), names.REUSED: ", ".join(run.reused)}
    tracker.log(_flat({names.SECONDS: run.seconds}), tags=tags)
    tracker.set_date(run.config, run.data_date)
    if run.warnings:
        tracker.log_text("warnings.txt", redact_all("\n".join(run.warnings)))


def _log_findings(tracker: Tracker, result: Result) -> None:
    selection = result.selection
    if found := selection.found:
        steps = {"steps": found.steps}
        rules = {"rules": result.rules, "taught": selection.fit.taught}
        tracker.log_json("found.json", found.model_dump(exclude={"families"}) | steps | rules)
    if found and found.crosses:
        config = result.run.config
        pinned = config.features.model_copy(update={"crosses": tuple(map(tuple, result.crosses))})
        tracker.log_config(config.model_copy(update={"features": pinned}))
    if selection.columns:
        used = [use.model_dump() for use in selection.columns]
        tracker.log_json("columns.json", {"used": used, "unused": result.unused_columns})
    if selection.outer.choices:
        tracker.log_json("frequencies.json", selection.outer.frequencies)


def _split_tags(tracker: Tracker, result: Result) -> dict[str, str]:
    """The run's description says it too, since that is at the top of the run's page."""
    division, note = result.data.ingested.division, tracker.opened.data.tags.get(names.NOTE)
    taught = result.about_teacher, result.follows_teacher and result.about_choice(result.metric)
    said = *about_target(result.data.target), division, *taught, result.about_test_figures
    lines = [as_markdown(line) for line in said if line]
    tags = {
        names.SPLIT: division.by,
        names.SPLIT_COLUMN: division.column,
        names.SPLIT_REASON: division.reason,
        names.TESTED_ON: result.about_test_figures,
        names.NOTE: "\n\n".join(filter(None, [note, *lines])),
    }
    return {name: value for name, value in tags.items() if value}


def _target_tags(target: Target) -> dict[str, str]:
    tags = {
        names.FAMILY: target.family,
        names.FAMILY_REASON: target.reason,
        names.EXPOSURE: target.exposure,
        names.POSITIVE: target.positive,
    }
    return {name: value for name, value in tags.items() if value}


def _log_curve(tracker: Tracker, target: Target, curve: Curve) -> None:
    """A child run for each point, and the parent's curve with the number of features as its step.

    Nights can give their children one name, so the parent's start and a colour tell them apart.
    """
    milliseconds = tracker.opened.info.start_time
    started = f"{datetime.fromtimestamp(milliseconds / 1000, UTC):%Y-%m-%d %H:%M:%S}"
    colour = {names.COLOUR: next_colour(tracker)}
    for point in curve.points:
        name = f"{curve.parameter}={point.strength:.3g}"
        ending = {names.OUTCOME: str(point.outcome)} if point.outcome else {}
        ending |= {names.METHOD: point.method} if point.method else {}
        tags = ending | {names.IS_CHOSEN: point is curve.chosen} | colour
        child = tracker.child(counted(point.nnz, "feature") if curve.plain else name, tags)
        child.log(
            metrics=_point_metrics(curve, point) | point.figures,
            params={curve.parameter: point.strength, names.SEARCH: started},
            series={names.CONVERGENCE: _history(point)},
        )
        child.end()
    series = {}
    for prefix, points in ("", curve.points), ("plain_", curve.plain), ("chosen_", [curve.chosen]):
        solved = {p.nnz: p for p in reversed(points) if p.outcome != Outcome.STOPPED_EARLY}
        for name in target.headline_metrics:
            series[names.BY_NNZ + prefix + name] = [(n, p.figures[name]) for n, p in solved.items()]
    tracker.log(tags=colour, series=series)


def _point_metrics(curve: Curve, point: CurvePoint) -> dict[str, Any]:
    return {curve.parameter: point.strength, names.C: point.C, names.NNZ: point.nnz} | point.details


def _history(point: CurvePoint) -> list[tuple[int, float]]:
    """The objective at up to `MOST_STEPS` evenly spaced steps, ending on the last."""
    history = point.solution.history if point.solution else np.empty(0)
    stride = len(history) // MOST_STEPS + 1
    return [(step, history[step]) for step in range(len(history) - 1, -1, -stride)][::-1]


def _flat(groups: Mapping[str, Any]) -> dict[str, float | None]:
    """Nested numbers under slashed keys, each after its group's prefix."""
    found: dict[str, float | None] = {}
    for prefix, values in groups.items():
        for key, value in values.items():
            is_group = isinstance(value, dict)
            found |= _flat({f"{prefix}{key}/": value}) if is_group else {prefix + key: value}
    return found


def _log_features(tracker: Tracker, learner: OnlineLearner, published: Published) -> None:
    model, lane = published.model, published.lane
    largest = np.argsort(-np.abs(model.weights[0]), kind="stable")[:LISTED_FEATURES]
    pairs = zip(model.featurizer.names(largest), model.weights[0, largest].tolist(), strict=True)
    tracker.log_json("features.json", [{"name": name, "weight": weight} for name, weight in pairs])
    traced = {learner.traced[n]: n for n in learner.setup.online.trace if n in learner.traced}
    trace = learner.trace and learner.trace.take(np.isin(learner.trace.features, list(traced)))
    if trace and len(trace.steps):
        figure = online.plot_trace(trace, published.curve.chosen.strength, lane, traced)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # names may be in any script
            with storing_artifacts():
                tracker.client.log_figure(tracker.run_id, figure, "trace.png")
        columns = {name: getattr(trace, name)[:, lane].tolist() for name in "wzn"}
        events = {"feature": [traced[f] for f in trace.features], "step": trace.steps.tolist()}
        tracker.log_json("trace.json", events | columns)


def _log_model(tracker: Tracker, name: str, model: Model) -> None:
    """Log a model, and put its URI in `tracker.model_uris`. `runs:/RUN_ID/NAME` finds it too."""
    client = tracker.client
    logged = client.create_logged_model(tracker.experiment_id, name, source_run_id=tracker.run_id)
    with tempfile.TemporaryDirectory() as scratch:
        package_model(model, Path(scratch), run_id=tracker.run_id, model_id=logged.model_id)
        with storing_artifacts():
            client.log_model_artifacts(logged.model_id, scratch)
    if folder := folder_in_home(logged.artifact_location):
        share_wheel(folder)
    client.finalize_logged_model(logged.model_id, "READY")
    client.log_outputs(tracker.run_id, [LoggedModelOutput(logged.model_id, step=0)])
    tracker.log_text(f"export/{name}.py", python_source(model.description))
    tracker.model_uris[name] = str(logged.model_uri)
