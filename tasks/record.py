"""Writes an update to MLflow, and offers its model to the registry."""

import json
import warnings
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pyarrow as pa

from lassoflow.core.redaction import redact_all
from lassoflow.core.storage import discard
from lassoflow.datasets.readers import open_source
from lassoflow.models.online.feed import Fed
from lassoflow.models.online.folder import TRIAL, OnlineFolder, Trial
from lassoflow.models.online.learner import Stream
from lassoflow.models.seen_rows import unseen_by
from lassoflow.solvers.evaluation.metrics import Metric
from lassoflow.solvers.online import plot_trace
from lassoflow.tasks.publish import Published
from lassoflow.tasks.stage import Run, stage
from lassoflow.tracking.logs import log_model
from lassoflow.tracking.registry.comparison import Candidate
from lassoflow.tracking.registry.decision import Decision
from lassoflow.tracking.registry.guard import register
from lassoflow.tracking.results import HEADLINE_METRICS
from lassoflow.tracking.tracker import Tracker

CURVE_STEPS, LEAST_ROWS_A_STEP = 50, 100
LISTED_FEATURES = 1000


@stage("log", "logging to MLflow")
def log_update(run: Run, tracker: Tracker, folder: OnlineFolder, fed: Fed, out: Published) -> None:
    """A model that has not changed since it was last logged is not logged again."""
    tracker.log(
        metrics={"rows": fed.rows, "total_rows": fed.stream.lanes.rows_seen}
        | {"files": len(fed.consumed), "skipped_files": fed.known}
        | {f"seconds/{name}": seconds for name, seconds in run.seconds.items()},
        tags={"lassoflow.warnings": len(run.warnings)},
    )
    files = redact_all([file.summary() for file in fed.consumed])
    tracker.log_text("files.json", json.dumps(files, indent=1))
    if run.warnings:
        tracker.log_text("warnings.txt", redact_all("\n".join(run.warnings)))
    if fed.rows or not folder.is_logged(out.model):
        _log_lanes(run, tracker, fed.stream, out)
        _log_features(tracker, fed.stream, out)
        log_model(tracker, out.model.kind, out.model)


def offer(
    run: Run, tracker: Tracker, folder: OnlineFolder, stream: Stream, out: Published
) -> Decision | None:
    """Registers the model if this run logged it. Until that is done, a rerun does both again."""
    model, state, data = out.model, folder.state, run.config.data
    if model.kind not in tracker.model_uris or state is None:
        return None
    marks = stream.all_marks()
    trial = None if data.test or folder.is_logged(model) else Trial.open(state)
    judged = trial and stream.model(trial.coefs[out.chosen], trial.intercepts[out.chosen])

    def held_out() -> Iterable[pa.Table]:
        if not data.test:
            return trial.tables if trial else []
        batches = open_source(data.test, data, trained=model.origin.layout).batches()
        return (batch.filter(unseen_by(model.origin, marks, batch)) for batch in batches)

    counts = zip(model.origin.label_rule.classes, stream.class_rows.tolist(), strict=True)
    candidate = Candidate(
        model,
        tracker.model_uris[model.kind],
        held_out,
        label_counts=dict(counts),
        marks=marks,
        judged=replace(judged, threshold=model.threshold) if judged else None,
        over_budget=out.lanes[out.chosen].over_budget,
    )
    decision = register(run, tracker, candidate)
    folder.mark_logged(model)
    discard(state / TRIAL)  # it holds the user's rows
    return decision


def _log_lanes(run: Run, tracker: Tracker, stream: Stream, out: Published) -> None:
    """A child run for each lane, and the parent's curves, under the keys of train-l1."""
    for k, lane in enumerate(out.lanes):
        child = tracker.child(f"l1={lane.l1:.3g}")
        own = {"C": lane.C, "l1": lane.l1, "nnz": lane.nnz, "stream_log_loss": lane.stream_loss}
        child.log(own | lane.figures, params={"l1": lane.l1}, tags={"chosen": k == out.chosen})
        child.end()
        if k == out.chosen:
            figures = {f"validation/linear/{name}": v for name, v in lane.figures.items()}
            tracker.log({f"chosen/{name}": value for name, value in own.items()} | figures)
    by_nnz = {lane.nnz: lane.figures for lane in reversed(out.lanes)}
    series = {
        f"by_nnz/{name}": [(nnz, figures[name]) for nnz, figures in by_nnz.items()]
        for name in HEADLINE_METRICS
    }
    count = len(out.scored.labels)
    steps = int(np.clip(count // LEAST_ROWS_A_STEP, 1, CURVE_STEPS))
    series["progressive/log_loss"] = [
        (
            stream.lanes.rows_seen - count + int(rows[-1]) + 1,
            out.scored.subset(rows).estimate(run.config.choice, Metric.LOG_LOSS).value,
        )
        for rows in np.array_split(np.arange(count), steps)
        if len(rows)
    ]
    tracker.log({"threshold/linear": out.model.threshold}, series=series)


def _log_features(tracker: Tracker, stream: Stream, out: Published) -> None:
    weights = out.model.weights[0]
    largest = np.argsort(-np.abs(weights), kind="stable")[:LISTED_FEATURES]
    pairs = zip(out.model.featurizer.names(largest), weights[largest].tolist(), strict=True)
    listed = [{"name": name, "weight": weight} for name, weight in pairs]
    tracker.log_text("features.json", json.dumps(listed, indent=1, ensure_ascii=False))
    names = {stream.traced[n]: n for n in stream.setup.online.trace if n in stream.traced}
    trace = stream.trace and stream.trace.take(np.isin(stream.trace.features, list(names)))
    if trace and len(trace.steps):
        figure = plot_trace(trace, out.lanes[out.chosen].l1, out.chosen, names)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # names may be in any script
            tracker.client.log_figure(tracker.run_id, figure, "trace.png")
        columns = {name: getattr(trace, name)[:, out.chosen].tolist() for name in "wzn"}
        events = {"feature": [names[f] for f in trace.features], "step": trace.steps.tolist()}
        tracker.log_text("trace.json", json.dumps(events | columns, ensure_ascii=False))
