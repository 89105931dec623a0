"""Fetches the files behind an MLflow model URI."""

import re
from pathlib import Path

import mlflow
from mlflow.exceptions import MlflowException

from lassoflow.core.errors import InputError, first_line
from lassoflow.core.home import check_store_exists, tracking_uri
from lassoflow.core.redaction import redact


def download(uri: str, destination: str) -> Path:
    store, location = tracking_uri(), uri
    try:
        if uri.startswith(("runs:/", "models:/")):
            check_store_exists(uri)
            location = _location(mlflow.MlflowClient(store, registry_uri=store), uri.rstrip("/"))
        return Path(
            mlflow.artifacts.download_artifacts(location, dst_path=destination, tracking_uri=store)
        )
    except (MlflowException, OSError) as error:
        raise InputError(f"{redact(uri)}: {first_line(error)}") from None


def _location(client: mlflow.MlflowClient, uri: str) -> str:
    """Where the files lie. MLflow's own lookup asks its global store, whichever it is given."""
    if found := re.fullmatch(r"runs:/([^/]+)/(.+)", uri):
        run = client.get_run(found[1])
        outputs = run.outputs.model_outputs if run.outputs else []
        for model in (client.get_logged_model(output.model_id) for output in outputs):
            if model.name == found[2]:
                return model.artifact_location
        return f"{run.info.artifact_uri}/{found[2]}"
    if found := re.fullmatch(r"models:/([^/]+)@([^/@]+)", uri):
        return _location(client, client.get_model_version_by_alias(found[1], found[2]).source or "")
    if found := re.fullmatch(r"models:/([^/]+)/(\d+)", uri):
        return _location(client, client.get_model_version(found[1], found[2]).source or "")
    if found := re.fullmatch(r"models:/([^/]+)/latest", uri):
        versions = client.get_registered_model(found[1]).latest_versions
        newest = max((int(version.version) for version in versions), default=1)
        return _location(client, f"models:/{found[1]}/{newest}")
    if found := re.fullmatch(r"models:/([^/]+)", uri):
        return client.get_logged_model(found[1]).artifact_location
    if uri.startswith(("runs:/", "models:/")):
        raise InputError(
            f"{uri}: expected runs:/RUN_ID/NAME, models:/NAME/VERSION or models:/NAME@ALIAS"
        )
    return uri
