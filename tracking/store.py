"""Reaches the MLflow server or the embedded store, and ends the runs that were left open.

Each open run has a note in the home, which its process keeps locked for as long as it lives. So the
next run can end those whose processes were killed, or cut off from the server.
"""

import os
import sqlite3
import subprocess
import sys
import threading
from collections.abc import Collection, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import requests
import xxhash
from filelock import Timeout
from mlflow import MlflowClient
from mlflow.entities import ViewType
from mlflow.exceptions import MlflowException
from sqlalchemy import Engine, event
from sqlalchemy.exc import SQLAlchemyError

from lassoflow.core.errors import InputError, first_line, log
from lassoflow.core.home import database_home, embedded_tracking_uri, home, registry_uri
from lassoflow.core.redaction import is_web, redact
from lassoflow.core.room import complaint
from lassoflow.core.storage import atomic, draft_in, filling, locked
from lassoflow.tracking import names

PROBE_SECONDS = 10
GATEWAY_ERRORS = (502, 503, 504)
STORE_ERRORS = (MlflowException, requests.RequestException, SQLAlchemyError)
# The embedded database is marked with the version of MLflow that it was last made ready for.
_MARK, _THIS_MLFLOW = "PRAGMA user_version", xxhash.xxh32_intdigest(version("mlflow").encode()) >> 1
_REVISION = "SELECT version_num FROM alembic_version"
_NO_URLS, _ending = "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", threading.Lock()


def is_down(uri: str) -> bool:
    """Whether the server fails one quick probe. MLflow's client would retry for minutes."""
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
        return MlflowClient(uri, registry_uri(uri))
    if is_embedded := uri == embedded_tracking_uri():
        database = database_home() / "mlflow.db"
    # Two processes that create a database at once damage each other's migrations.
    with locked(home() / "mlflow.lock"):
        if is_embedded:
            _create_unless_whole(database)
            if _first_value(database, _MARK) != _THIS_MLFLOW:
                _upgrade(database)
        return MlflowClient(uri, registry_uri(uri))


def _upgrade(database: Path) -> None:
    """Migrate a database that another version of MLflow wrote.

    MLflow would migrate it in place, or refuse it. Migrating a copy makes a kill harmless.
    """
    with draft_in(database.parent) as folder, filling(folder):
        _copy_database(database, copy := folder / database.name)
        command = [sys.executable, "-Pm", "mlflow", "db", "upgrade", f"sqlite:///{copy.as_posix()}"]
        revision = _first_value(copy, _REVISION)
        ended = subprocess.run(command, capture_output=True, text=True)
        if ended.returncode:
            cause = ended.stderr.strip().rpartition("\n")[2]
            raise InputError(f"this MLflow cannot upgrade {database}: {cause}")
        if _first_value(copy, _REVISION) != revision:
            with atomic(backup := database.with_suffix(".db.before-upgrade")) as old:
                _copy_database(database, old)
            _copy_database(copy, database)
            log.info(f"upgraded {database} for this MLflow; the old one is kept as {backup.name}")
    mark_as_current(database)


def mark_as_current(database: Path) -> None:
    """Note in the database that it needs no upgrade for this version of MLflow."""
    _first_value(database, f"{_MARK} = {_THIS_MLFLOW}")


def _first_value(database: Path, statement: str) -> Any:
    with closing(sqlite3.connect(database, timeout=60)) as opened:
        return (opened.execute(statement).fetchone() or [None])[0]


def _copy_database(source: Path, target: Path) -> None:
    """Copy in one transaction, which connections that are already open see too."""
    with closing(sqlite3.connect(source)) as origin, closing(sqlite3.connect(target)) as copy:
        origin.backup(copy)


def _create_unless_whole(database: Path) -> None:
    """Create the database atomically: MLflow cannot resume a creation that was interrupted."""
    if database.exists():
        # The default experiment is made last. Release 0.1.0 could leave a database without it.
        with suppress(sqlite3.Error), closing(sqlite3.connect(database)) as opened:
            has_table = opened.execute("PRAGMA table_info(experiments)").fetchone()
            if not (has_table and opened.execute("SELECT 1 FROM experiments").fetchone()):
                database.replace(database.with_suffix(".db.unfinished"))
    if not database.exists():
        # In a folder of its own, since SQLite keeps a journal beside the file.
        with draft_in(database.parent) as folder, filling(folder), atomic(database) as draft:
            with _unflushed(new := folder / database.name):
                MlflowClient(f"sqlite:///{new.as_posix()}").search_experiments()
            mark_as_current(new)
            new.rename(draft)


@contextmanager
def _unflushed(draft: Path) -> Iterator[None]:
    """A draft is flushed once it is whole, so its hundreds of migration steps need not be."""

    def connect(dialect: Any, _record: Any, arguments: Any, options: Any) -> Any:
        if str(draft) not in arguments:
            return None
        opened = dialect.connect(*arguments, **options)
        opened.executescript("PRAGMA synchronous = OFF; PRAGMA journal_mode = MEMORY")
        return opened

    event.listen(Engine, "do_connect", connect)
    try:
        yield
    finally:
        event.remove(Engine, "do_connect", connect)


def open_experiment(client: MlflowClient, name: str, artifacts: str | None = None) -> str:
    """The experiment's id. A missing one is created, with its files in `artifacts` if given."""
    experiment = client.get_experiment_by_name(name)
    if experiment is None:
        embedded = client.tracking_uri == embedded_tracking_uri()
        with ignoring("RESOURCE_ALREADY_EXISTS"):  # another process was first
            client.create_experiment(name, embedded_artifacts() if embedded else artifacts)
        experiment = client.get_experiment_by_name(name)
    if experiment is None or experiment.lifecycle_stage != "active":
        raise InputError(
            f"the experiment {name!r} is deleted: restore it, or set tracking.experiment"
        )
    return str(experiment.experiment_id)


def end_run(client: MlflowClient, run_id: str, status: str) -> None:
    """End a run, without letting MLflow print the server's address and password."""
    with _ending, ExitStack() as stack:
        if _NO_URLS not in os.environ:
            os.environ[_NO_URLS] = "true"
            stack.callback(os.environ.pop, _NO_URLS)
        client.set_terminated(run_id, status)


def embedded_artifacts() -> str:
    return (home() / "artifacts").as_uri()


def folder_in_home(location: str) -> Path | None:
    """The folder of a run's or a logged model's artifacts, if the home keeps them."""
    root = f"{embedded_artifacts()}/"
    return home() / "artifacts" / location[len(root) :] if location.startswith(root) else None


def erase_from_home(runs: Collection[str], models: Collection[str]) -> None:
    """Erase deleted runs and logged models from the home's database, if it is the one with them.

    `mlflow gc` also erases every deleted experiment and, unless it is given some, every deleted
    model. Those are not ours, so in such a case the runs stay in MLflow's bin.
    """
    if not (models and (database := home() / "mlflow.db").exists()):
        return
    client = open_client(uri := embedded_tracking_uri())
    if client.search_experiments(ViewType.DELETED_ONLY, max_results=1):
        return
    with ignoring("RESOURCE_DOES_NOT_EXIST"):
        client.get_run(next(iter(runs)))
        command = [sys.executable, "-m", "mlflow", "gc", "--backend-store-uri", uri]
        command += ["--tracking-uri", uri, "--run-ids", ",".join(runs)]
        command += ["--logged-model-ids", ",".join(models)]
        if (done := subprocess.run(command, capture_output=True, text=True)).returncode:
            log.warning(f"mlflow gc could not erase the old runs: {done.stderr.strip()[-200:]}")
        # SQLite reuses the room of deleted rows, so its file is rewritten only if much is free.
        free, pages = (_first_value(database, f"PRAGMA {n}_count") for n in ("freelist", "page"))
        if free > pages / 10:
            _first_value(database, "VACUUM")


def run_url(uri: str, experiment_id: str, run_id: str) -> str | None:
    """The run's page, if a server shows it."""
    server = os.environ.get("LASSOFLOW_MLFLOW_UI_URL") or uri
    if not is_web(server):
        return None
    page = f"experiments/{experiment_id}/runs/{run_id}"
    return f"{redact(server).rstrip('/')}/#/{page}?workflowType=machine_learning"


@contextmanager
def storing_artifacts() -> Iterator[None]:
    """An artifact store raises its own library's errors, which become MLflow's here."""
    try:
        yield
    except STORE_ERRORS:
        raise
    except Exception as error:
        raise MlflowException(f"its artifact store says: {first_line(error)}") from None


@contextmanager
def explaining_store_errors(uri: str) -> Iterator[None]:
    """Turn a store's refusal into an `InputError` that names the store."""
    try:
        yield
    except STORE_ERRORS as error:
        raise InputError(f"MLflow at {redact(uri)}: {complaint(error)}") from None


@contextmanager
def ignoring(error_code: str) -> Iterator[None]:
    try:
        yield
    except MlflowException as error:
        if error.error_code != error_code:
            raise


@contextmanager
def status_note(client: MlflowClient, run_id: str) -> Iterator[Path]:
    """A locked file with the status to give an abandoned run. Delete it once the run has ended."""
    note = _folder(client) / f"{run_id}.status"
    with locked(note.with_suffix(".lock")):
        note.write_text("KILLED")
        yield note


def end_abandoned_runs(client: MlflowClient) -> None:
    for note in _folder(client).glob("*.status"):
        with suppress(Timeout, FileNotFoundError), locked(note.with_suffix(".lock"), wait=False):
            with ignoring("RESOURCE_DOES_NOT_EXIST"):
                end_unfinished(client, note.stem, note.read_text() or "KILLED")
            note.unlink()


def end_unfinished(client: MlflowClient, run_id: str, status: str) -> None:
    """End a run that is still open, and the children that it was in the middle of logging."""
    run = client.get_run(run_id).info
    if run.lifecycle_stage != "active" or run.status != "RUNNING":
        return
    running = f"tags.{names.PARENT_RUN} = '{run_id}' and attributes.status = 'RUNNING'"
    for child in client.search_runs([run.experiment_id], running):
        end_run(client, child.info.run_id, status)
    end_run(client, run_id, status)


def _folder(client: MlflowClient) -> Path:
    return home() / "open-runs" / xxhash.xxh3_64_hexdigest(redact(client.tracking_uri).encode())
