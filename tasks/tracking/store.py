"""Reaches the MLflow server or the embedded store."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

import requests
from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import RunStatus
from mlflow.exceptions import MlflowException
from sqlalchemy.exc import SQLAlchemyError

from lassoflow.configs.home import embedded_tracking_uri, home
from lassoflow.datasets.readers.credentials import is_web
from lassoflow.solvers.errors import InputError
from lassoflow.tasks.redact import redact

PROBE_SECONDS = 10
GATEWAY_ERRORS = (502, 503, 504)
STORE_ERRORS = (MlflowException, requests.RequestException, SQLAlchemyError)


def is_down(uri: str) -> bool:
    """One quick look, where any call of MLflow's client would retry for minutes."""
    if not is_web(uri):
        return False
    try:
        health = requests.get(f"{uri.rstrip('/')}/health", timeout=PROBE_SECONDS)
    except requests.exceptions.SSLError:  # it answers, and the client has its own TLS settings
        return False
    except requests.RequestException:
        return True
    return health.status_code in GATEWAY_ERRORS


def open_client(uri: str) -> MlflowClient:
    if is_web(uri):
        return MlflowClient(uri, registry_uri=uri)
    home().mkdir(parents=True, exist_ok=True)
    # Two processes that create a database at once damage each other's migrations.
    with FileLock(home() / "mlflow.lock"):
        return MlflowClient(uri, registry_uri=uri)


def open_experiment(client: MlflowClient, name: str) -> str:
    """Its id. It is created if need be."""
    experiment = client.get_experiment_by_name(name)
    if experiment is None:
        embedded = client.tracking_uri == embedded_tracking_uri()
        with ignoring("RESOURCE_ALREADY_EXISTS"):  # another process was first
            client.create_experiment(name, embedded_artifacts() if embedded else None)
        experiment = client.get_experiment_by_name(name)
    if experiment is None or experiment.lifecycle_stage != "active":
        raise InputError(
            f"the experiment {name!r} is deleted: restore it, or set tracking.experiment"
        )
    return str(experiment.experiment_id)


def end_run(client: MlflowClient, run_id: str, status: str) -> None:
    """`set_terminated` would also print the server's address, password and all, to stdout."""
    store = client._tracking_client.store
    store.update_run_info(run_id, RunStatus.from_string(status), int(time.time() * 1000), None)


def embedded_artifacts() -> str:
    return (home() / "artifacts").as_uri()


def run_url(uri: str, experiment_id: str, run_id: str) -> str | None:
    """The run's page, if a server shows it."""
    server = os.environ.get("LASSOFLOW_MLFLOW_UI_URL") or uri
    if not is_web(server):
        return None
    page = f"experiments/{experiment_id}/runs/{run_id}"
    return f"{redact(server).rstrip('/')}/#/{page}?workflowType=machine_learning"


@contextmanager
def ignoring(error_code: str) -> Iterator[None]:
    try:
        yield
    except MlflowException as error:
        if error.error_code != error_code:
            raise
