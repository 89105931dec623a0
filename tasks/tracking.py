"""Opens and closes a run in MLflow, through an explicit client and never the fluent API."""

import json
import math
import platform
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import PurePosixPath
from typing import Any

import yaml
from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag
from mlflow.exceptions import MlflowException

from lassoflow.configs.home import embedded_tracking_uri, home, tracking_uri
from lassoflow.configs.schema import Config, settings
from lassoflow.datasets.readers.streams import first_line
from lassoflow.solvers.errors import InputError
from lassoflow.tasks.redact import redact
from lassoflow.tasks.stage import prefect_flow_run_id

LONGEST_VALUE = 5000
LIBRARIES = ("lassoflow", "numpy", "scipy", "numba", "pyarrow", "mlflow", "prefect", "dask")


class Tracker:
    """Writes to one MLflow run."""

    def __init__(self, client: MlflowClient, experiment_id: str, name: str, tags: dict[str, str]):
        self.client = client
        self.experiment_id = experiment_id
        self.run_id: str = client.create_run(experiment_id, run_name=name, tags=tags).info.run_id

    def child(self, name: str) -> "Tracker":
        return Tracker(self.client, self.experiment_id, name, {"mlflow.parentRunId": self.run_id})

    def log(
        self,
        metrics: Mapping[str, float | None] | None = None,
        params: Mapping[str, Any] | None = None,
        tags: Mapping[str, Any] | None = None,
        series: Mapping[str, Iterable[tuple[int, float]]] | None = None,
    ) -> None:
        """One batch. A series is a metric's (step, value) pairs. Undefined values are left out."""
        now = int(time.time() * 1000)
        points = [(key, 0, value) for key, value in (metrics or {}).items()]
        points += [(key, *point) for key, pairs in (series or {}).items() for point in pairs]
        self.client.log_batch(
            self.run_id,
            [
                Metric(key, float(value), now, step)
                for key, step, value in points
                if value is not None and math.isfinite(value)
            ],
            [Param(key, _as_text(value)) for key, value in (params or {}).items()],
            [RunTag(key, _as_text(value)) for key, value in (tags or {}).items()],
        )

    def log_text(self, name: str, text: str) -> None:
        self.client.log_text(self.run_id, text, name)

    def end(self, status: str = "FINISHED") -> None:
        self.client.set_terminated(self.run_id, status)


@contextmanager
def tracked_run(config: Config, flow_name: str) -> Iterator[Tracker]:
    """A parent run that holds the configuration, and ends as finished, failed or killed."""
    client, experiment_id = _open_experiment(config.tracking.experiment)
    data_name = PurePosixPath(redact(config.data.path or "")).name
    tags = {"lassoflow.flow": flow_name, "version.python": platform.python_version()}
    tags |= {f"version.{library}": version(library) for library in LIBRARIES}
    if flow_run_id := prefect_flow_run_id():
        tags["prefect.flow_run_id"] = flow_run_id
    name = config.tracking.run_name or f"{flow_name} {data_name}"[:200]
    tracker = Tracker(client, experiment_id, name, tags)
    try:
        _log_config(tracker, config)
        yield tracker
    except Exception as error:
        tracker.log(tags={"lassoflow.error": f"{type(error).__name__}: {error}"})
        tracker.end("FAILED")
        raise
    except BaseException:
        tracker.end("KILLED")
        raise
    tracker.end()


def _open_experiment(name: str) -> tuple[MlflowClient, str]:
    uri = tracking_uri()
    artifacts = (home() / "artifacts").as_uri() if uri == embedded_tracking_uri() else None
    home().mkdir(parents=True, exist_ok=True)
    try:
        # Two processes that create a database at once damage each other's migrations.
        with FileLock(home() / "mlflow.lock"):
            client = MlflowClient(uri, registry_uri=uri)
            if client.get_experiment_by_name(name) is None:
                _create_experiment(client, name, artifacts)
            experiment = client.get_experiment_by_name(name)
    except MlflowException as error:
        raise InputError(redact(f"MLflow at {uri}: {first_line(error)}")) from None
    if experiment is None or experiment.lifecycle_stage != "active":
        raise InputError(
            f"the experiment {name!r} is deleted: restore it, or set tracking.experiment"
        )
    return client, experiment.experiment_id


def _create_experiment(client: MlflowClient, name: str, artifacts: str | None) -> None:
    try:
        client.create_experiment(name, artifact_location=artifacts)
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":  # another machine was first
            raise


def _log_config(tracker: Tracker, config: Config) -> None:
    values = redact(config.model_dump(mode="json"))
    params = {}
    for key, _ in settings():
        section, _, name = key.rpartition(".")
        params[key] = (values[section] if section else values)[name]
    tracker.log(params={key: value for key, value in params.items() if value is not None})
    tracker.log_text("config.yaml", yaml.safe_dump(values, sort_keys=False, allow_unicode=True))


def _as_text(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return str(redact(text))[:LONGEST_VALUE]
