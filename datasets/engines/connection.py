"""Reach a Dask scheduler, and say in one line why its cluster cannot be used."""

import os
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import dask.config
from dask.utils import parse_timedelta
from distributed import Client, Future, KilledWorker

from lassoflow.core.errors import InputError

T = TypeVar("T")

POLL_SECONDS = 0.25
_BUSY_SCHEDULER_SECONDS = 60
MEMORY_ADVICE = "Give workers more memory, or lower compute.memory_budget"


class Worker(NamedTuple):
    """`memory_limit` is in bytes, and 0 for none."""

    threads: int
    memory_limit: int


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


def running_workers(client: Client) -> dict[str, Worker]:
    """The workers by address, without those that are paused or retiring."""
    seconds = max(connect_timeout(), _BUSY_SCHEDULER_SECONDS)
    with suppress(OSError, RuntimeError, AttributeError):  # the last once it has disconnected
        client.nthreads(callback_timeout=seconds)  # `scheduler_info` would give its last answer
        return {
            address: Worker(found["nthreads"], found["memory_limit"] or 0)
            for address, found in client.scheduler_info(n_workers=-1)["workers"].items()
            if found["status"] == "running"
        }
    raise InputError("the Dask scheduler stopped answering; run again to resume")


def await_workers(client: Client) -> dict[str, Worker]:
    deadline = time.monotonic() + connect_timeout()
    while not (workers := running_workers(client)):
        if time.monotonic() > deadline:
            address = client.scheduler.address
            if client.nthreads():
                raise InputError(f"every Dask worker of {address} is paused. {MEMORY_ADVICE}")
            raise InputError(
                f"the Dask scheduler has had no workers for {connect_timeout():g} s; "
                f"start some with `dask worker {address}`"
            )
        time.sleep(POLL_SECONDS)
    return workers


def await_tasks(futures: Sequence[Future], check: Callable[[], object]) -> None:
    """Wait until all have ended. `check` is called now and then, and raises if they never will."""
    for future in futures:
        while not future.done():
            try:
                future.exception(timeout=POLL_SECONDS)
            except TimeoutError:
                check()
            except CancelledError:
                break


def run_tasks(client: Client, tasks: Sequence[Callable[[], T]]) -> list[T]:
    """Run tasks. All end before an error is raised, so none writes while the caller cleans up."""
    futures = [client.submit(task, pure=False) for task in tasks]
    try:
        await_tasks(futures, lambda: await_workers(client))
        return client.gather(futures)
    except KilledWorker as error:
        raise InputError(
            f"Dask workers keep dying on the same rows; see the log of {error.last_worker.address}"
        ) from error
    finally:
        for future in futures:
            future.release()


def not_shared(worker: str, folder: Path) -> InputError:
    return InputError(
        f"the Dask worker {worker} cannot see {folder}; put LASSOFLOW_HOME on storage that "
        "every worker mounts at the same path"
    )


def connect_timeout() -> float:
    return parse_timedelta(dask.config.get("distributed.comm.timeouts.connect"))


def _check_versions(client: Client) -> None:
    """Check that the workers run this lassoflow, and the scheduler, which unpacks the tasks."""
    ours, answers = version("lassoflow"), _ask_workers(client, version, "lassoflow")
    versions = {f"worker {address}": answer for address, answer in answers.items()}
    try:
        versions["scheduler"] = client.run_on_scheduler(version, "lassoflow")
    except PackageNotFoundError:
        versions["scheduler"] = None
    for place, theirs in versions.items():
        if theirs != ours:
            found = f"lassoflow {theirs}" if isinstance(theirs, str) else "no lassoflow"
            raise InputError(f"the Dask {place} has {found}; install lassoflow {ours}")


def _check_sharing(client: Client, folder: Path) -> None:
    # A new file, since a worker may have a folder of its own by the same name.
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=folder, prefix=".probe-") as probe:
        for worker, seen in _ask_workers(client, os.path.exists, probe.name).items():
            if seen is not True:
                raise not_shared(worker, folder)


def _ask_workers(client: Client, function: Callable[[str], Any], argument: str) -> dict[str, Any]:
    """Call a function on each worker that can be reached, and return its answer or error."""
    answers = client.run(function, argument, on_error="return")
    return {worker: said for worker, said in answers.items() if not isinstance(said, OSError)}
