"""One registered model: its versions, and the moves of its `champion` alias."""

import json
import re
import shlex
import tempfile
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from mlflow import MlflowClient
from mlflow.entities import Run
from mlflow.entities.model_registry import ModelVersion, RegisteredModel
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from lassoflow.configs.load import DEV_SUFFIX
from lassoflow.core.errors import InputError, listed
from lassoflow.core.home import check_store_exists, home, registry_uri, tracking_uri
from lassoflow.core.storage import locked
from lassoflow.models.load import VERSION_FILE
from lassoflow.tracking import names
from lassoflow.tracking.registry.second_server import known_to_registry
from lassoflow.tracking.store import (
    explaining_store_errors,
    ignoring,
    open_client,
    storing_artifacts,
)

LONGEST_REASON = 4900  # so that it fits a tag
_COMPARED = re.compile("it is (no )?worse than|no version holds the alias")


def outcome_word(*, promoted: bool, held: bool) -> str:
    """What people read of a new version. Only a held one needs them to look at it."""
    return "promoted" if promoted else "held" if held else "rejected"


@dataclass(frozen=True)
class Decision:
    """Whether a new version was put in service, and why.

    Attributes
    ----------
    holder, drift : the champion before this run, and how the two differ in data and features.
    held : whether a gate failed or no comparison was possible. A worse model is only rejected.
    """

    name: str
    version: int
    promoted: bool
    reason: str
    holder: int | None = None
    drift: dict[str, float] = field(default_factory=dict)
    failed_gates: list[str] = field(default_factory=list)
    held: bool = False
    data_date: str | None = None

    def summary(self) -> dict[str, Any]:
        return asdict(self)

    def event(self) -> dict[str, Any]:
        """What Prefect's event and the webhook carry."""
        return {"text": str(self), **self.summary()}

    def __str__(self) -> str:
        version = f"Version {self.version} of {self.name}"
        if self.promoted:
            return f"{version} is promoted, and is now in service: {self.reason}."
        if not self.held:
            stays = f", and version {self.holder} stays in service" if self.holder else ""
            return f"{version} is rejected{stays}: {self.reason}."
        command = shlex.join(["lassoflow", "promote", self.name, "--to", str(self.version)])
        advice = "If the data is right" if self.failed_gates else "To promote it anyway"
        return f"{version} is HELD for review: {self.reason}. {advice}, run: {command}"


class Move(NamedTuple):
    """A change of champion. `how` is "promoted", "promoted by hand" or "restored"."""

    time: str
    version: int
    before: int | None
    how: str


def moves_to(version: ModelVersion) -> list[Move]:
    return [
        Move(as_time(int(key.removeprefix(names.MOVE))), int(version.version), *json.loads(value))
        for key, value in version.tags.items()
        if key.startswith(names.MOVE)
    ]


def failed_gates_of(version: ModelVersion) -> list[str]:
    return str(version.tags.get(names.FAILED_GATES, "")).replace(",", " ").split()


def outcome_of(version: ModelVersion) -> str | None:
    """The version's outcome, or what a person has since done with it."""
    decision = version.tags.get(names.VERSION_OUTCOME) or version.tags.get(names.DECISION)
    if decision != "held" or names.VERSION_OUTCOME in version.tags:
        return decision
    # Releases up to 0.2.0 called both outcomes "held", and only the reason tells them apart.
    was_compared = _COMPARED.match(version.tags.get(names.REASON, ""))
    return outcome_word(promoted=False, held=bool(failed_gates_of(version)) or not was_compared)


def as_time(milliseconds: int, precision: str = "milliseconds") -> str:
    return datetime.fromtimestamp(milliseconds / 1000, UTC).isoformat(timespec=precision)


class Versions:
    def __init__(self, client: MlflowClient, name: str) -> None:
        self.client, self.name = client, name

    def lock(self) -> AbstractContextManager[None]:
        """Hold this from reading the alias to moving it: MLflow has no compare-and-set."""
        return locked(home() / "registry.lock")

    def add(self, uri: str, run_id: str, tags: dict[str, str]) -> int:
        with ignoring("RESOURCE_ALREADY_EXISTS"):
            self.client.create_registered_model(self.name, {names.OWN_MODEL: "true"})
        model = known_to_registry(self.client, uri.removeprefix("models:/"))
        # Given the URI itself, MLflow would look it up in its global store instead of ours.
        added = self.client.create_model_version(
            self.name, model.artifact_location, run_id, tags=tags, model_id=model.model_id
        )
        with tempfile.TemporaryDirectory() as scratch, storing_artifacts():
            (file := Path(scratch, VERSION_FILE)).write_text(
                f"{self.name}/{added.version}", "utf-8"
            )
            files = get_artifact_repository(model.artifact_location, self.client.tracking_uri)
            files.log_artifact(str(file))
        return int(added.version)

    def get(self, version: int) -> ModelVersion:
        with ignoring("RESOURCE_DOES_NOT_EXIST"):
            return self.client.get_model_version(self.name, str(version))
        raise InputError(f"{self.name} has no version {version}")

    def newest(self, count: int | None = None) -> list[ModelVersion]:
        """The newest versions, fetched by number: a search filter cannot quote every name."""
        latest = self.client.get_registered_model(self.name).latest_versions
        found: list[ModelVersion] = []
        for number in range(max((int(v.version) for v in latest), default=0), 0, -1):
            with ignoring("RESOURCE_DOES_NOT_EXIST"):
                found.append(self.client.get_model_version(self.name, str(number)))
            if len(found) == count:
                break
        return found

    def _model(self) -> RegisteredModel | None:
        with ignoring("RESOURCE_DOES_NOT_EXIST"):
            return self.client.get_registered_model(self.name)
        return None

    def champion(self) -> int | None:
        version = model.aliases.get(names.ALIAS) if (model := self._model()) else None
        return None if version is None else int(version)

    def may_serve(self) -> set[int]:
        """The versions that have an alias, and the one that `roll_back` would restore."""
        found = {*map(int, model.aliases.values())} if (model := self._model()) else set()
        if (champion := self.champion()) and (back := self.get(champion).tags.get(names.REPLACED)):
            found.add(int(back))
        return found

    def is_withdrawn(self, digest: str) -> bool:
        return bool((model := self._model()) and names.WITHDRAWN + digest in model.tags)

    def gates_failed_by(self, digest: str) -> list[str]:
        """The gates that hold the model with this digest, as it was last registered."""
        found = self.client.search_model_versions(f"tags.`{names.DIGEST}` = '{digest}'")
        ours = [version for version in found if version.name == self.name]
        last = max(ours or found, key=lambda version: version.creation_timestamp, default=None)
        return failed_gates_of(last) if last and last.tags.get(names.DECISION) == "held" else []

    def move(self, version: int, before: int | None, how: str) -> None:
        """Make a version the champion, and record when and how. The caller holds the lock."""
        if before is not None and how != "restored":
            self._tag(version, names.REPLACED, str(before))
        self.client.set_registered_model_alias(self.name, names.ALIAS, str(version))
        self._tag(version, f"{names.MOVE}{time.time_ns() // 10**6}", json.dumps([before, how]))
        self._mark_run(version, before)

    def _mark_run(self, champion: int, before: int | None) -> None:
        """Tag the champion's run alone as serving, since MLflow's table of runs shows no alias."""
        mark, run = f"{self.name}@{names.ALIAS}", self.run_of(self.get(champion))
        earlier = self.run_of(self.get(before)) if before else None
        experiments = list({each.info.experiment_id for each in (run, earlier) if each})
        if experiments:
            for marked in self.client.search_runs(experiments, f"tags.`{names.SERVING}` != ''"):
                if marked.data.tags[names.SERVING] == mark:
                    self.client.delete_tag(marked.info.run_id, names.SERVING)
        if run:
            self.client.set_tag(run.info.run_id, names.SERVING, mark)

    def run_of(self, version: ModelVersion) -> Run | None:
        """The run that made a version, unless it has been deleted."""
        with ignoring("RESOURCE_DOES_NOT_EXIST"):
            run = self.client.get_run(version.run_id) if version.run_id else None
            return run if run and run.info.lifecycle_stage == "active" else None
        return None

    def promote(self, to: int | None = None) -> tuple[int | None, int]:
        """Promote `to`, or the newest version, unchecked. Returns the old and new champion."""
        with self.lock():
            if to is None and not (newest := self.newest(1)):
                raise InputError(f"{self.name} has no versions")
            champion, target = self.champion(), to or int(newest[0].version)
            if target != champion:
                self._move_by_hand(target, champion, "promoted by hand")
        return champion, target

    def roll_back(self, to: int | None = None) -> tuple[int | None, int]:
        """Restore `to`, or the previous champion. Returns the old and new champion."""
        with self.lock():
            champion = self.champion()
            tags = self.get(champion).tags if champion else {}
            if to is None and names.REPLACED not in tags:
                raise InputError(f"{self.name} has no earlier champion; name a version with --to")
            target = int(tags[names.REPLACED]) if to is None else to
            if champion is None or (to is not None and target > champion):
                self._move_by_hand(target, champion, "promoted by hand")
            elif target != champion:
                self._move_by_hand(target, champion, "restored")
                self._revise(champion, "rolled back", f"in favour of version {target}")
                # Else the next run on the same data would put the same model straight back.
                withdrawn = tags.get(names.DIGEST)
                if withdrawn and withdrawn != self.get(target).tags.get(names.DIGEST):
                    self.client.set_registered_model_tag(
                        self.name, names.WITHDRAWN + withdrawn, champion
                    )
        return champion, target

    def _move_by_hand(self, version: int, champion: int | None, how: str) -> None:
        digest = self.get(version).tags.get(names.DIGEST)
        self.move(version, champion, how)
        self._revise(
            version, how, f"in place of version {champion}" if champion else "the first in service"
        )
        if digest and self.is_withdrawn(digest):
            self.client.delete_registered_model_tag(self.name, names.WITHDRAWN + digest)

    def _revise(self, version: int, decision: str, detail: str) -> None:
        """Record a decision made by hand. The earlier one stays at the end of the reason."""
        found, now = self.get(version), f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC"
        before = f"{outcome_of(found) or 'registered'}: {found.tags.get(names.REASON, 'by hand')}"
        tags = dict.fromkeys([names.DECISION, names.VERSION_OUTCOME], decision)
        tags[names.REASON] = f"at {now}, {detail}; before that, {before}"[:LONGEST_REASON]
        run = self.run_of(found)
        for key, value in tags.items():
            self._tag(version, key, value)
            if run:
                self.client.set_tag(run.info.run_id, key, value)

    def _tag(self, version: int, key: str, value: str) -> None:
        self.client.set_model_version_tag(self.name, str(version), key, value)


@contextmanager
def registered_model(name: str | None) -> Iterator[Versions]:
    """The registered model of that name or, with no name, the only one apart from dev runs'."""
    uri = tracking_uri()
    check_store_exists(name or "the registry")
    with explaining_store_errors(registry_uri(uri)):
        client = open_client(uri)
        name = name or _only_name(client)
        client.get_registered_model(name)
        yield Versions(client, name)


def _only_name(client: MlflowClient) -> str:
    """The name of the only model that has a champion, or that lassoflow registered."""
    found: list[RegisteredModel] = []
    token = None
    while token := (page := client.search_registered_models(page_token=token)).token:
        found += page
    ours = [
        model.name
        for model in [*found, *page]
        if names.ALIAS in model.aliases or names.OWN_MODEL in model.tags
    ]
    real = [name for name in ours if not name.endswith(DEV_SUFFIX)] or ours
    if not real:
        raise InputError("no model is registered yet; train a model first")
    if len(real) > 1:
        raise InputError(f"{len(ours)} models are registered; name one of {listed(ours)}")
    return real[0]
