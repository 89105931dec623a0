"""Registers a model, and guards the `champion` alias."""

import json
import tempfile
from pathlib import Path

import xxhash

from lassoflow.configs.schema import Config
from lassoflow.core.errors import InputError
from lassoflow.core.redaction import redact_all
from lassoflow.models.download import download
from lassoflow.models.load import load_model
from lassoflow.models.model import Model
from lassoflow.tracking import names
from lassoflow.tracking.registry.comparison import (
    Candidate,
    CurrentChampion,
    Drift,
    Verdict,
    compare,
    measure_drift,
)
from lassoflow.tracking.registry.profile import Profile
from lassoflow.tracking.registry.versions import Decision, Versions
from lassoflow.tracking.tracker import Tracker

PROFILE = "profile"


def submit(config: Config, tracker: Tracker, candidate: Candidate) -> Decision:
    """Register the candidate as a new version, which takes the alias if it is no worse."""
    profile = Profile.of(candidate.label_counts, candidate.vocabulary, candidate.marks)
    with tempfile.TemporaryDirectory() as scratch:
        profile.save(Path(scratch))
        tracker.client.log_artifacts(tracker.run_id, scratch, PROFILE)
    versions = Versions(tracker.client, config.registered_name)
    digest = _digest(candidate.model)
    with versions.lock():
        version = versions.add(candidate.uri, tracker.run_id, digest)
        holder = versions.holder()
        while True:
            verdict, drift = _challenge(config, candidate, profile, versions, holder)
            if (now := versions.holder()) == holder:
                break
            holder = now  # a run on another machine moved the alias meanwhile
        veto = _veto(config, candidate, versions.is_withdrawn(digest))
        promoted = verdict.passed and not veto
        reason = redact_all(
            f"{verdict.reason}, but {veto}" if verdict.passed and veto else verdict.reason
        )
        outcome = "promoted" if promoted else "held"
        versions.record(version, outcome, reason)
        if promoted:
            versions.promote(version, holder)
    figures = drift.figures if drift else {}
    tracker.log(
        metrics={names.REGISTRY + name: value for name, value in verdict.figures.items()}
        | {names.DRIFT + name: value for name, value in figures.items()},
        tags={
            names.DECISION: outcome,
            names.REASON: reason,
            names.REGISTERED_VERSION: f"{versions.name}/{version}",
        },
    )
    if drift:
        tracker.log_json("drift.json", drift.details)
    return Decision(versions.name, version, promoted, reason, holder, figures)


def _challenge(
    config: Config, candidate: Candidate, profile: Profile, versions: Versions, version: int | None
) -> tuple[Verdict, Drift | None]:
    if version is None:
        return Verdict(True, "no version holds the alias"), None
    try:
        holder = _load_holder(versions, version)
    except InputError as error:
        return Verdict(False, f"version {version} cannot be compared with: {error}"), None
    return compare(config, candidate, holder), measure_drift(candidate, profile, holder)


def _load_holder(versions: Versions, version: int) -> CurrentChampion:
    model = load_model(f"models:/{versions.name}/{version}")
    with tempfile.TemporaryDirectory() as scratch:
        folder = download(f"runs:/{versions.get(version).run_id}/{PROFILE}", scratch)
        return CurrentChampion(version, model, Profile.open(folder))


def _veto(config: Config, candidate: Candidate, withdrawn: bool) -> str | None:
    if withdrawn:
        return "the same model was rolled back"
    if not config.registry.promote:
        return "registry.promote is false"
    return candidate.over_budget


def _digest(model: Model) -> str:
    """Equal for the models of two runs on the same data and settings."""
    digest = xxhash.xxh3_64(json.dumps([model.feature_names, model.threshold]).encode())
    for part in model.weights.tobytes(), model.intercepts.tobytes():
        digest.update(part)
    digest.update(model.trees.to_bytes() if model.trees else b"")
    return digest.hexdigest()
