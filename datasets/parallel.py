"""Run a function over blocks on Dask: on the current cluster, or else in threads."""

import os
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import dask.threaded
from dask.system import CPU_COUNT

T = TypeVar("T")


def configured_cluster(shared: Path) -> AbstractContextManager[Any]:
    """Within it, the cluster of DASK_SCHEDULER_ADDRESS, if that is set, is the current one."""
    if not (address := os.environ.get("DASK_SCHEDULER_ADDRESS", "").strip()):
        return nullcontext()
    from lassoflow.datasets.cluster.connection import connect

    return connect(address, shared)


def map_blocks(work: Callable[..., T], calls: Sequence[tuple], n_jobs: int | None) -> list[T]:
    """`work(*call)` for each call, in order. Arguments and results should be small."""
    tasks = [partial(work, *call) for call in calls]
    if (client := current_client()) is not None:
        from lassoflow.datasets.cluster.connection import run_tasks

        return run_tasks(client, tasks)
    threads = CPU_COUNT if n_jobs is None or n_jobs < 1 else n_jobs
    graph = {("block", i): (task,) for i, task in enumerate(tasks)}
    # Our own pool, so that after a failure no task is still writing when the caller cleans up.
    with ThreadPoolExecutor(threads) as pool:
        return list(dask.threaded.get(graph, list(graph), pool=pool))


def current_client() -> Any:
    """Without importing `distributed`, which is slow, if nothing else has."""
    if (distributed := sys.modules.get("distributed")) is None:
        return None
    try:
        return distributed.Client.current()
    except ValueError:
        return None
