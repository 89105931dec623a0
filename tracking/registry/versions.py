"""One registered model: its versions, and the moves of its `champion` alias."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import asdict, dataclass, field
from typing import Any

from mlflow import MlflowClient
from mlflow.entities.model_registry import ModelVersion

from lassoflow.configs.load import DEV_SUFFIX
from lassoflow.core.errors import InputError, first_line, listed
from lassoflow.core.home import check_store_exists, home, tracking_uri
from lassoflow.core.redaction import redact_all
from lassoflow.core.storage import locked
from lassoflow.tracking import names
from lassoflow.tracking.store import STORE_ERRORS, ignoring, open_client


@dataclass(frozen=True)
class Decision:
    """`holder` had the alias before. `drift` compares the two models' data and features."""

    name: str
    version: int
    promoted: bool
    reason: str
    holder: int | None = None
    drift: dict[str, float] = field(default_factory=dict)

    def summary(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        outcome = "takes" if self.promoted else "does not take"
        return (
            f"Registry: {self.name} version {self.version} {outcome} @{names.ALIAS}: {self.reason}."
        )


class Versions:
    def __init__(self, client: MlflowClient, name: str) -> None:
        self.client, self.name = client, name

    def lock(self) -> AbstractContextManager[None]:
        """Held from reading the alias to moving it, since MLflow cannot compare and set."""
        return locked(home() / "registry.lock")

    def add(self, uri: str, run_id: str, digest: str) -> int:
        with ignoring("RESOURCE_ALREADY_EXISTS"):
            self.client.create_registered_model(self.name)
        model_id = uri.removeprefix("models:/")
        # Given the URI itself, MLflow would look it up in its global store instead of ours.
        source = self.client.get_logged_model(model_id).artifact_location
        added = self.client.create_model_version(
            self.name, source, run_id, tags={names.DIGEST: digest}, model_id=model_id
        )
        return int(added.version)

    def get(self, version: int) -> ModelVersion:
        with ignoring("RESOURCE_DOES_NOT_EXIST"):
            return self.client.get_model_version(self.name, str(version))
        raise InputError(f"{self.name} has no version {version}")

    def newest(self, count: int) -> list[ModelVersion]:
        """By number, since a name with both kinds of quote cannot stand in a search filter."""
        latest = self.client.get_registered_model(self.name).latest_versions
        found: list[ModelVersion] = []
        for number in range(max((int(v.version) for v in latest), default=0), 0, -1):
            with ignoring("RESOURCE_DOES_NOT_EXIST"):
                found.append(self.client.get_model_version(self.name, str(number)))
            if len(found) == count:
                break
        return found

    def holder(self) -> int | None:
        version = self.client.get_registered_model(self.name).aliases.get(names.ALIAS)
        return None if version is None else int(version)

    def is_withdrawn(self, digest: str) -> bool:
        return names.WITHDRAWN + digest in self.client.get_registered_model(self.name).tags

    def promote(self, version: int, replaced: int | None) -> None:
        if replaced is not None:
            self._tag(version, names.REPLACED, str(replaced))
        self.client.set_registered_model_alias(self.name, names.ALIAS, str(version))

    def record(self, version: int, decision: str, reason: str) -> None:
        self._tag(version, names.DECISION, decision)
        self._tag(version, names.REASON, reason)

    def roll_back(self, to: int | None = None) -> tuple[int | None, int]:
        """Moves the alias to the version that held it before, or `to` any. Returns old and new."""
        with self.lock():
            holder = self.holder()
            tags = self.get(holder).tags if holder else {}
            if to is None and names.REPLACED not in tags:
                raise InputError(f"no version of {self.name} held the alias earlier; use --to")
            target = int(tags[names.REPLACED]) if to is None else to
            digest = self.get(target).tags.get(names.DIGEST)
            if target == holder:
                return holder, target
            going_back = holder is not None and target < holder
            self.promote(target, None if going_back else holder)
            self._tag(target, names.DECISION, "restored" if going_back else "promoted by hand")
            if holder is not None and going_back:
                self._tag(holder, names.DECISION, "rolled back")
                # Else the next run on the same data would put the same model straight back.
                if (withdrawn := tags.get(names.DIGEST)) and withdrawn != digest:
                    self.client.set_registered_model_tag(
                        self.name, names.WITHDRAWN + withdrawn, holder
                    )
            if digest and self.is_withdrawn(digest):
                self.client.delete_registered_model_tag(self.name, names.WITHDRAWN + digest)
        return holder, target

    def _tag(self, version: int, key: str, value: str) -> None:
        self.client.set_model_version_tag(self.name, str(version), key, value)


@contextmanager
def registered_model(name: str | None) -> Iterator[Versions]:
    """The one of that name. With no name: the only one that has a champion, leaving dev aside."""
    uri = tracking_uri()
    check_store_exists(name or "the registry")
    try:
        client = open_client(uri)
        if name is None:
            found = [m.name for m in client.search_registered_models() if names.ALIAS in m.aliases]
            real = [name for name in found if not name.endswith(DEV_SUFFIX)] or found
            if len(real) != 1:
                choice = f"name one of {listed(found)}" if found else "train a model first"
                raise InputError(f"{len(found)} registered models have a champion; {choice}")
            (name,) = real
        yield Versions(client, name)
    except STORE_ERRORS as error:
        raise InputError(redact_all(f"MLflow at {uri}: {first_line(error)}")) from None
