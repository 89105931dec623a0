"""Reach a Dask scheduler, and say in one line why its cluster cannot be used."""

import os
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

import dask.config
from dask.utils import parse_timedelta
from distributed import Client, Future, KilledWorker

from lassoflow.core.errors import InputError

T = TypeVar("T")

POLL_SECONDS = 0.25
_BUSY_SCHEDULER_SECONDS = 60
MEMORY_ADVICE = "Dask counts mapped files as memory, so start workers with --memory-limit 0"


@contextmanager
def connect(address: str, shared: Path) -> Iterator[Client]:
    """A client whose workers run this lassoflow and see the folder `shared`."""
    try:
        client = Client(address, set_as_default=False, name="lassoflow")
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(
            f"no Dask scheduler answers at {address}; start one, or unset "
            "compute.scheduler and DASK_SCHEDULER_ADDRESS to run on this machine"
        ) from error
    with client:
        await_workers(client)
        _check_versions(client)
        _check_sharing(client, shared)
        yield client


def running_workers(client: Client) -> dict[str, int]:
    """Each worker's threads, by address. Paused and retiring workers are left out."""
    seconds = max(_patience(), _BUSY_SCHEDULER_SECONDS)
    try:
        if client.scheduler is not None:
            return client.sync(client.scheduler.ncores_running, callback_timeout=seconds)
    except (OSError, RuntimeError):
        pass
    raise InputError("the Dask scheduler stopped answering; run again to resume")


def await_workers(client: Client) -> dict[str, int]:
    deadline = time.monotonic() + _patience()
    while not (workers := running_workers(client)):
        if time.monotonic() > deadline:
            address = client.scheduler.address
            if client.nthreads():
                raise InputError(f"every Dask worker of {address} is paused. {MEMORY_ADVICE}")
            raise InputError(
                f"the Dask scheduler has had no workers for {_patience():g} s; "
                f"start some with `dask worker {address}`"
            )
        time.sleep(POLL_SECONDS)
    return workers


def await_tasks(futures: Sequence[Future], check: Callable[[], object]) -> None:
    """Wait until all have ended. `check` is called now and then, and raises if they never will."""
    checked = time.monotonic()
    for future in futures:
        while not future.done():
            time.sleep(0.01)
            if time.monotonic() > checked + POLL_SECONDS:
                check()
                checked = time.monotonic()


def run_tasks(client: Client, tasks: Sequence[Callable[[], T]]) -> list[T]:
    """All end before an error is raised, so that none still writes when the caller cleans up."""
    futures = [client.submit(task, pure=False) for task in tasks]
    try:
        await_tasks(futures, lambda: await_workers(client))
        return client.gather(futures)
    except KilledWorker as error:
        raise InputError(
            f"Dask workers keep dying on one block; see the log of {error.last_worker.address}"
        ) from error
    finally:
        for future in futures:
            future.release()


def not_shared(worker: str, folder: Path) -> InputError:
    return InputError(
        f"the Dask worker {worker} cannot see {folder}; put LASSOFLOW_HOME on storage that "
        "every worker mounts at the same path"
    )


def _patience() -> float:
    return parse_timedelta(dask.config.get("distributed.comm.timeouts.connect"))


def _check_versions(client: Client) -> None:
    ours = version("lassoflow")
    for worker, theirs in _ask_workers(client, version, "lassoflow").items():
        if theirs != ours:
            found = f"lassoflow {theirs}" if isinstance(theirs, str) else "no lassoflow"
            raise InputError(f"the Dask worker {worker} has {found}; install lassoflow {ours}")


def _check_sharing(client: Client, folder: Path) -> None:
    # A new file, since a worker may have a folder of its own by the same name.
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=folder, prefix=".probe-") as probe:
        for worker, seen in _ask_workers(client, os.path.exists, probe.name).items():
            if seen is not True:
                raise not_shared(worker, folder)


def _ask_workers(client: Client, function: Callable[[str], Any], argument: str) -> dict[str, Any]:
    """Answers or errors, of the workers that are still there to give one."""
    answers = client.run(function, argument, on_error="return")
    return {worker: said for worker, said in answers.items() if not isinstance(said, OSError)}
