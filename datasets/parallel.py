"""Run a function over blocks on Dask: on the current cluster, or else in threads."""

import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

import dask.threaded
from dask.system import CPU_COUNT

T = TypeVar("T")


def map_blocks(work: Callable[..., T], calls: Sequence[tuple], n_jobs: int | None) -> list[T]:
    """`work(*call)` for each call, in order. Arguments and results should be small."""
    tasks = [partial(work, *call) for call in calls]
    if (client := _current_client()) is not None:
        futures = [client.submit(task, pure=False) for task in tasks]
        try:
            return client.gather(futures)
        finally:
            client.cancel(futures)
    threads = CPU_COUNT if n_jobs is None or n_jobs < 1 else n_jobs
    graph = {("block", i): (task,) for i, task in enumerate(tasks)}
    # Our own pool, so that after a failure no task is still writing when the caller cleans up.
    with ThreadPoolExecutor(threads) as pool:
        return list(dask.threaded.get(graph, list(graph), pool=pool))


def _current_client() -> Any:
    """Without importing `distributed`, which is slow, if nothing else has."""
    if (distributed := sys.modules.get("distributed")) is None:
        return None
    try:
        return distributed.default_client()
    except ValueError:
        return None
