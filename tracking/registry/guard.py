"""Registers a model, and makes it the champion if it passes the gates and the comparison."""

import math
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from mlflow.exceptions import MlflowException

from lassoflow.configs.schema import Config
from lassoflow.core.errors import InputError
from lassoflow.core.redaction import redact_all
from lassoflow.datasets.readers.layout import IDS, VALUES
from lassoflow.models.download import Unreachable
from lassoflow.models.folder import read_model, saved_bytes
from lassoflow.models.load import load_model
from lassoflow.models.model import Model
from lassoflow.solvers.evaluation.metrics import Metric
from lassoflow.tracking import names
from lassoflow.tracking.registry.candidate import CurrentChampion, NewModel, digest_of
from lassoflow.tracking.registry.comparison import Verdict, compare, difference_in_task
from lassoflow.tracking.registry.drift import Unseen, measure_drift, unseen_terms
from lassoflow.tracking.registry.gates import Evidence, failed_gates
from lassoflow.tracking.registry.held_out import score_held_out
from lassoflow.tracking.registry.leaks import find_leaks, leak_degrees
from lassoflow.tracking.registry.observed import as_date
from lassoflow.tracking.registry.profile import PROFILE, Baseline, DataProfile
from lassoflow.tracking.registry.skill import skill_of
from lassoflow.tracking.registry.versions import LONGEST_REASON, Decision, Versions, outcome_word
from lassoflow.tracking.store import storing_artifacts
from lassoflow.tracking.tracker import Tracker

PROFILED_COLUMNS = 200  # besides those that the model uses


def submit(config: Config, tracker: Tracker, candidate: NewModel) -> Decision:
    """Register a new version. It becomes the champion if its data is sound and it is no worse."""
    versions, digest = Versions(tracker.client, config.registered_name), digest_of(candidate.model)
    with versions.lock():
        champion = versions.champion()
        while True:
            verdict, evidence, profile = _judge(config, candidate, versions, champion)
            gates = failed_gates(evidence)
            if (now := versions.champion()) == champion:
                break
            champion = now  # a run on another machine moved the alias meanwhile
        log_profile(tracker, profile, candidate.model)
        veto = _veto(config, candidate, versions.is_withdrawn(digest))
        promoted = verdict.passed and not veto and not gates
        # Losing a fair comparison is an ordinary night. Being unable to have one is not.
        held = bool(gates) or not (verdict.passed or verdict.figures)
        reason = f"{verdict.reason}, but {veto}" if verdict.passed and veto else verdict.reason
        failures = "; ".join(f"{complaint} (gates.{name})" for name, complaint in gates.items())
        reason, seen = redact_all(failures or reason), candidate.observed
        day = None if seen.newest is None or seen.clock else str(as_date(seen.newest))
        tags = {names.DECISION: "promoted" if promoted else "held"}
        tags[names.VERSION_OUTCOME] = outcome_word(promoted=promoted, held=held)
        tags[names.REASON] = reason[:LONGEST_REASON]
        tags |= {names.FAILED_GATES: ", ".join(gates)} if gates else {}
        tags |= {names.DATA_DATE: day} if day else {}
        target = candidate.model.target
        tags[names.COMPARED_BY] = str(verdict.metric or target.metric(config.choice.metric))
        tags[names.FAMILY] = target.family
        version = versions.add(candidate.uri, tracker.run_id, tags | {names.DIGEST: digest})
        if promoted:
            versions.move(version, champion, "promoted")
    drift = evidence.drift.figures if evidence.drift else {}
    figures = verdict.figures | {"bytes": saved_bytes(candidate.model)}
    tracker.log(
        metrics={names.REGISTRY + name: value for name, value in figures.items()}
        | {names.DRIFT + name: value for name, value in drift.items()},
        tags=tags | {names.REGISTERED_VERSION: f"{versions.name}/{version}"},
    )
    if evidence.drift:
        tracker.log_json("drift.json", evidence.drift.details)
    return Decision(versions.name, version, promoted, reason, champion, drift, [*gates], held, day)


def log_profile(tracker: Tracker, profile: DataProfile, model: Model) -> None:
    """The run is tagged with the model's digest, by which a copy of the model can find it."""
    with tempfile.TemporaryDirectory() as scratch:
        profile.save(Path(scratch))
        with storing_artifacts():
            tracker.client.log_artifacts(tracker.run_id, scratch, PROFILE)
    tracker.log(tags={names.DIGEST: digest_of(model)})


def newly_failed_gates(tracker: Tracker, name: str, model: Model, folder: Path) -> list[str]:
    """The gates that a registered model failed, and that the model in `folder` did not fail.

    A model that the registry does not know counts as sound. An empty folder has nothing to lose.
    """
    try:
        earlier = digest_of(read_model(folder))
    except InputError:
        return []
    versions = Versions(tracker.client, name)
    if (digest := digest_of(model)) == earlier or not (failed := versions.gates_failed_by(digest)):
        return []
    known = versions.gates_failed_by(earlier)
    return [gate for gate in failed if gate not in known]


def _judge(
    config: Config, candidate: NewModel, versions: Versions, version: int | None
) -> tuple[Verdict, Evidence, DataProfile]:
    champion, verdict = None, Verdict(True, "no version was in service before")
    try:
        champion = None if version is None else load_champion(versions, version)
    except InputError as error:
        verdict = Verdict(False, f"version {version} cannot be loaded for the comparison: {error}")
    profile = DataProfile.of(candidate.label_counts, candidate.vocabulary, candidate.marks)
    profile = replace(profile, label_mean=candidate.label_mean)
    is_other = champion and difference_in_task(candidate.model.origin, champion.model.origin)
    rows = score_held_out(config, candidate, None if is_other else champion)
    leaks = find_leaks(candidate)
    unseen = unseen_terms(profile, candidate)
    drift = measure_drift(candidate, profile, unseen, champion) if champion else None
    evidence = Evidence(config, candidate, champion, rows, drift, leaks)
    profile = replace(profile, baseline=_baseline(evidence, unseen), forecasts=candidate.forecasts)
    profile = replace(profile, learned=candidate.learned, stand_in=candidate.stand_in)
    verdict = compare(config, candidate, champion) if champion else verdict
    return verdict, evidence, profile


def load_champion(versions: Versions, version: int) -> CurrentChampion:
    """Raises `InputError` if its files are gone, and MLflow's error if the store is down."""
    run_id = versions.get(version).run_id or ""
    try:
        model, profile = (
            load_model(f"models:/{versions.name}/{version}"),
            DataProfile.of_run(run_id),
        )
    except Unreachable as error:
        raise MlflowException(str(error)) from None
    run, prefix = versions.run_of(versions.get(version)), f"{names.TEST}{model.kind}/"
    logged = run.data.metrics.items() if run else []
    reported = {key.removeprefix(prefix): value for key, value in logged if key.startswith(prefix)}
    if not profile.baseline.counts:  # release 0.1.0 kept its figures only in the run
        profile = replace(profile, baseline=Baseline(auc=reported.get(Metric.AUC)))
    return CurrentChampion(version, model, profile, reported)


def _baseline(evidence: Evidence, unseen: Unseen) -> Baseline:
    """What later models and scored batches are compared with, if this one becomes the champion."""
    candidate, seen, rows = evidence.candidate, evidence.candidate.observed, evidence.rows.new
    model, usual, newest, clock = candidate.model, evidence.usual, seen.newest, seen.clock
    skill = skill_of(rows).value
    wanted = set(model.origin.layout.feature_columns[:PROFILED_COLUMNS])
    wanted.update(model.featurizer.input_columns)
    columns = {
        name: profile
        for name in sorted(wanted - {IDS, VALUES})
        if seen.sample and seen.sample.cells.has(name) and (profile := seen.column_profile(name))
    }
    if candidate.forecasts is not None:  # one update shows too little of what is usual
        known = {name: was for name, was in usual.columns.items() if name in wanted}
        columns = known | {name: now.widened(known.get(name, now)) for name, now in columns.items()}
        newest, clock = (usual.newest, usual.clock) if newest is None else (newest, clock)
    scores = rows.target.scores(rows.predictions)
    return Baseline(
        counts=seen.counts.tolist(),
        sizes=[] if seen.sizes is None else seen.sizes.tolist(),
        by_day=seen.days is not None,
        newest=newest,
        clock=clock,
        columns=columns,
        leak_degrees=leak_degrees(evidence.leaks, candidate, evidence.same_task),
        auc=None if math.isnan(skill) else skill,
        scores=np.quantile(scores, np.linspace(0, 1, 101)).tolist() if len(scores) else [],
        unseen={name: n / total for name, (n, total) in unseen.items()},
    )


def _veto(config: Config, candidate: NewModel, withdrawn: bool) -> str | None:
    if withdrawn:
        return "the same model was rolled back"
    if not config.registry.promote:
        return "registry.promote is false"
    return candidate.over_budget
