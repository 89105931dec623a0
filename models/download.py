"""Fetches the files behind an MLflow model URI."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import mlflow
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException

from lassoflow.core.errors import InputError, first_line
from lassoflow.core.home import check_store_exists, registry_uri, tracking_uri
from lassoflow.core.redaction import is_absence, redact

_RUN = re.compile(r"runs:/([^/]+)/(.+)")


class Unreachable(InputError):
    """Files that may well exist, and could not be fetched just now."""


class Resolved(NamedTuple):
    """A model's source with any alias resolved, and the run that made it, if that is known."""

    uri: str
    run_id: str | None


def download(uri: str, destination: str) -> Path:
    with _explained(uri):
        location = _location(_client(uri), uri.rstrip("/")) if _in_store(uri) else uri
        found = mlflow.artifacts.download_artifacts(
            location, dst_path=destination, tracking_uri=tracking_uri()
        )
        return Path(found)


def resolved(source: str) -> Resolved:
    """The URI with a version for its alias, so that logs stay true when the alias moves."""
    if found := _RUN.fullmatch(source):
        return Resolved(source, found[1])
    with _explained(source):
        if _in_store(source) and (version := _version(_client(source), source.rstrip("/"))):
            return Resolved(f"models:/{version.name}/{version.version}", version.run_id)
    return Resolved(source, None)


def _in_store(uri: str) -> bool:
    return uri.startswith(("runs:/", "models:/"))


def _client(uri: str) -> mlflow.MlflowClient:
    check_store_exists(uri)
    return mlflow.MlflowClient(tracking_uri(), registry_uri(tracking_uri()))


@contextmanager
def _explained(uri: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # each artifact store has errors of its own
        kind = InputError if _is_gone(error) else Unreachable
        raise kind(f"{redact(uri)}: {first_line(error)}") from None


def _version(client: mlflow.MlflowClient, uri: str) -> ModelVersion | None:
    if found := re.fullmatch(r"models:/([^/]+)@([^/@]+)", uri):
        return client.get_model_version_by_alias(found[1], found[2])
    if not (found := re.fullmatch(r"models:/([^/]+)/(\d+|latest)", uri)):
        return None
    name, number = found.groups()
    if number == "latest":
        versions = client.get_registered_model(name).latest_versions
        number = max((int(version.version) for version in versions), default=1)
    return client.get_model_version(name, str(number))


def _is_gone(error: Exception) -> bool:
    code = getattr(error, "error_code", None)
    return is_absence(error) or code == "RESOURCE_DOES_NOT_EXIST" or "No such" in str(error)


def _location(client: mlflow.MlflowClient, uri: str) -> str:
    """Where the files lie. MLflow's own lookup asks its global store, whichever it is given."""
    if found := _RUN.fullmatch(uri):
        run = client.get_run(found[1])
        outputs = run.outputs.model_outputs if run.outputs else []
        for output in outputs:
            try:
                if (model := client.get_logged_model(output.model_id)).name == found[2]:
                    return model.artifact_location
            except MlflowException as error:
                if not _is_gone(error):  # another of the run's models may have been deleted
                    raise
        return f"{run.info.artifact_uri}/{found[2]}"
    if version := _version(client, uri):
        return _location(client, version.source or "")
    if found := re.fullmatch(r"models:/([^/]+)", uri):
        return client.get_logged_model(found[1]).artifact_location
    if _in_store(uri):
        raise InputError(
            f"{uri}: expected runs:/RUN_ID/NAME, models:/NAME/VERSION or models:/NAME@ALIAS"
        )
    return uri
