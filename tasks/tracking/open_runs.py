"""Ends the MLflow runs that their own processes could not: killed, or cut off from the server.

Each open run has a note in the home, which its process keeps locked for as long as it lives.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import xxhash
from filelock import FileLock, Timeout
from mlflow import MlflowClient

from lassoflow.configs.home import home
from lassoflow.tasks.redact import redact
from lassoflow.tasks.tracking.store import end_run, ignoring


@contextmanager
def noted(client: MlflowClient, run_id: str) -> Iterator[Path]:
    """The note, which holds the status to give the run. Delete it once the run is ended."""
    note = _folder(client) / f"{run_id}.status"
    note.parent.mkdir(parents=True, exist_ok=True)
    with _holding(note):
        note.write_text("KILLED")
        yield note


def end_abandoned_runs(client: MlflowClient) -> None:
    for note in _folder(client).glob("*.status"):
        with suppress(Timeout, FileNotFoundError), _holding(note, timeout=0):
            with ignoring("RESOURCE_DOES_NOT_EXIST"):
                end_unfinished(client, note.stem, note.read_text() or "KILLED")
            note.unlink()


def end_unfinished(client: MlflowClient, run_id: str, status: str) -> None:
    """The run, and the children that it was in the middle of logging."""
    run = client.get_run(run_id).info
    if run.lifecycle_stage != "active" or run.status != "RUNNING":
        return
    running = f"tags.mlflow.parentRunId = '{run_id}' and attributes.status = 'RUNNING'"
    for child in client.search_runs([run.experiment_id], running):
        end_run(client, child.info.run_id, status)
    end_run(client, run_id, status)


@contextmanager
def _holding(note: Path, timeout: float = -1) -> Iterator[None]:
    lock = note.with_suffix(".lock")
    with FileLock(lock, timeout=timeout):
        yield
    with suppress(OSError):
        lock.unlink()


def _folder(client: MlflowClient) -> Path:
    return home() / "open-runs" / xxhash.xxh3_64_hexdigest(redact(client.tracking_uri).encode())
