"""Opens and closes a run in MLflow, through an explicit client and never the fluent API."""

import json
import math
import platform
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, date, datetime
from functools import cached_property
from importlib.metadata import version
from pathlib import Path, PurePosixPath
from typing import Any

import yaml
from mlflow import MlflowClient
from mlflow.entities import Dataset, DatasetInput, InputTag, Metric, Param, Run, RunTag

from lassoflow.configs.data import paths_of
from lassoflow.configs.schema import Config, settings
from lassoflow.core.errors import counted, log
from lassoflow.core.home import callers_run, registry_uri, tracking_uri
from lassoflow.core.redaction import redact, redact_all, redact_settings
from lassoflow.core.room import complaint
from lassoflow.tracking import names, prefect_ui
from lassoflow.tracking.retention import expire_runs
from lassoflow.tracking.store import (
    STORE_ERRORS,
    end_abandoned_runs,
    end_run,
    end_unfinished,
    explaining_store_errors,
    ignoring,
    is_down,
    open_client,
    open_experiment,
    run_url,
    status_note,
    storing_artifacts,
)

LONGEST_VALUE = 5000
LIBRARIES = ("lassoflow", "numpy", "scipy", "numba", "pyarrow", "mlflow", "prefect", "dask")


class Tracker:
    """Writes to one MLflow run, which is created on first use.

    Set `saved` to the model's folder once it is on disk, so that an outage's message names it.
    """

    def __init__(self, client: MlflowClient, create: Callable[[], Run]) -> None:
        self.client, self._create = client, create
        self.model_uris: dict[str, str] = {}
        self.saved: Path | None = None

    @cached_property
    def opened(self) -> Run:
        return self._create()

    @property
    def experiment_id(self) -> str:
        return self.opened.info.experiment_id

    @property
    def run_id(self) -> str:
        return self.opened.info.run_id

    def child(self, name: str, tags: Mapping[str, Any] | None = None) -> "Tracker":
        tags = {names.PARENT_RUN: self.run_id} | {k: _as_text(v) for k, v in (tags or {}).items()}
        run = self.client.create_run(self.experiment_id, run_name=name, tags=tags)
        return Tracker(self.client, lambda: run)

    def log(
        self,
        metrics: Mapping[str, float | None] | None = None,
        params: Mapping[str, Any] | None = None,
        tags: Mapping[str, Any] | None = None,
        series: Mapping[str, Iterable[tuple[int, float]]] | None = None,
    ) -> None:
        """Log one batch, without undefined values. A series is a metric's (step, value) pairs."""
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
        run_id = self.run_id
        with storing_artifacts():
            self.client.log_text(run_id, text, name)

    def log_data(self, name: str, fingerprint: str, context: str, rows: int) -> None:
        """Log the data set as an input of the run, which MLflow's UI shows and searches by."""
        name, profile = redact_all(name), json.dumps({"num_rows": rows})
        source = json.dumps({"uri": name})
        data = Dataset(name[-500:], fingerprint[:32], "local", source, profile=profile)
        self.client.log_inputs(
            self.run_id, [DatasetInput(data, [InputTag(names.CONTEXT, context)])]
        )

    def set_date(self, config: Config, day: date | None) -> None:
        """Tag the run with its data's date and, unless the user has named it, name it so."""
        if day:
            self.log(tags={names.DATA_DATE: str(day)})
            flow = self.opened.data.tags[names.FLOW]
            self.client.update_run(self.run_id, name=config.tracking.run_name or f"{day} {flow}")

    def log_config(self, config: Config) -> None:
        values = redact_settings(config.model_dump(mode="json"))
        if "value" not in config.threshold.model_fields_set:  # written out, it would be fixed
            del values["threshold"]["value"]
        self.log_text("config.yaml", yaml.safe_dump(values, sort_keys=False, allow_unicode=True))

    def log_json(self, name: str, values: Any) -> None:
        self.log_text(name, json.dumps(values, indent=1, ensure_ascii=False))

    def end(self) -> None:
        end_run(self.client, self.run_id, "FINISHED")


@contextmanager
def tracked_run(config: Config, flow_name: str) -> Iterator[Tracker]:
    """A parent run that holds the configuration, and ends as finished, failed or killed.

    It nests under the caller's active run. While the server is down, the work goes ahead. Once it
    has finished, the job's runs beyond `tracking.keep_days` are deleted.
    """
    uri, parent = tracking_uri(), callers_run()
    with explaining_store_errors(uri):
        client = open_client(uri)
    started: list[tuple[Tracker, Path]] = []

    def create() -> Run:
        end_abandoned_runs(client)
        run = _create_parent(client, config, flow_name, parent)
        created = Tracker(client, lambda: run)
        started.append((created, notes.enter_context(status_note(client, created.run_id))))
        _log_config(created, config)
        prefect_ui.link_to(run_url(uri, created.experiment_id, created.run_id), "MLflow run")
        return run

    with ExitStack() as notes:
        tracker = Tracker(client, create)
        try:
            if is_down(uri):
                log.warning(
                    f"MLflow does not answer at {redact(uri)}; the run logs to it at the end"
                )
            else:
                with explaining_store_errors(uri):  # better refused before the work than after
                    _ = tracker.opened
            yield tracker
            tracker.end()
        except BaseException as error:
            for run, note in started:
                _end_early(run, note, error)
            if isinstance(error, STORE_ERRORS):
                raise _store_failure(uri, error, tracker.saved) from None
            raise
        started[0][1].unlink()
    if days := config.tracking.keep_days:
        _expire(tracker, config, days)


def _expire(tracker: Tracker, config: Config, days: int) -> None:
    """The run has succeeded, and stays so even if the old ones cannot be deleted."""
    try:
        count = expire_runs(tracker.client, config, tracker.opened, days)
    except (*STORE_ERRORS, OSError, sqlite3.Error) as error:
        log.warning(redact_all(f"not all old runs could be deleted: {complaint(error)}"))
        return
    if count:
        log.info(f"deleted {counted(count, 'run')} older than {counted(days, 'day')}")


def beside_run(config: Config, run_id: str | None) -> Config:
    """`config` with the experiment of that run, unless it names one itself."""
    if run_id and "experiment" not in config.tracking.model_fields_set:
        client = open_client(tracking_uri())
        with ignoring("RESOURCE_DOES_NOT_EXIST"):
            name = client.get_experiment(client.get_run(run_id).info.experiment_id).name
            tracking = config.tracking.model_copy(update={"experiment": name})
            return config.model_copy(update={"tracking": tracking})
    return config


def _create_parent(client: MlflowClient, config: Config, flow_name: str, parent: Any) -> Run:
    tags = {names.FLOW: flow_name, names.LIBRARY_VERSION + "python": platform.python_version()}
    tags |= {names.LIBRARY_VERSION + library: version(library) for library in LIBRARIES}
    tags |= prefect_ui.flow_run_tags()
    now = datetime.now(UTC)
    data_name = PurePosixPath(redact(paths_of(config.data.path or "")[-1])).name
    name = config.tracking.run_name or f"{now:%Y-%m-%d %H:%M} {flow_name} {data_name}"[:200]
    if parent is None:
        experiment_id = open_experiment(client, config.tracking.experiment)
    else:
        experiment_id, tags[names.PARENT_RUN] = parent.info.experiment_id, parent.info.run_id
    return client.create_run(experiment_id, run_name=name, tags=tags)


def _end_early(run: Tracker, note: Path, error: BaseException) -> None:
    """End the run as failed or killed. If the store is down, the next run does, by the note."""
    status = "FAILED" if isinstance(error, Exception) else "KILLED"
    with suppress(OSError):  # a full disk must not hide the error itself
        note.write_text(status)
    if is_down(run.client.tracking_uri):
        return
    with suppress(*STORE_ERRORS):
        if status == "FAILED":
            run.log(tags={names.ERROR: f"{type(error).__name__}: {error}"})
        end_unfinished(run.client, run.run_id, status)
        note.unlink()


def _store_failure(uri: str, error: BaseException, saved: Path | None) -> OSError:
    down = next(filter(is_down, dict.fromkeys([uri, registry_uri(uri)])), None)
    problem = "does not answer" if down else f"failed: {complaint(error)}"
    message = f"MLflow at {redact(down or uri)} {problem}"
    if saved:
        message += f"; the model is safe in {saved}, and a rerun logs it without training again"
    return OSError(message)


def _log_config(tracker: Tracker, config: Config) -> None:
    values = redact_settings(config.model_dump(mode="json"))
    params = {}
    for key, _ in settings():
        section, _, name = key.rpartition(".")
        params[key] = (values[section] if section else values)[name]
    tracker.log(params={key: value for key, value in params.items() if value is not None})
    tracker.log_config(config)


def _as_text(value: Any) -> str:
    value = redact_all(value)
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text[:LONGEST_VALUE]
