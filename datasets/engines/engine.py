"""Run a function over blocks on Dask: on the current cluster, or else in threads."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import dask.threaded
import numpy as np
from dask.system import CPU_COUNT

from lassoflow.datasets import BlockStore
from lassoflow.datasets.engines.scratch import Scratch
from lassoflow.solvers.rows.csr import CsrBlock
from lassoflow.solvers.rows.executor import Crew, count_threads
from lassoflow.solvers.rows.rowblocks import DEFAULT_MEMORY_BUDGET, RowBlocks, local_crew

T = TypeVar("T")


def configured_cluster(shared: Path) -> AbstractContextManager[Any]:
    """Within it, the cluster of DASK_SCHEDULER_ADDRESS, if that is set, is the current one."""
    if not (address := os.environ.get("DASK_SCHEDULER_ADDRESS", "").strip()):
        return nullcontext()
    from lassoflow.datasets.engines.dask.connection import connect

    return connect(address, shared)


def map_blocks(work: Callable[..., T], calls: Sequence[tuple], n_jobs: int | None) -> list[T]:
    """`work(*call)` for each call, in order. Arguments and results should be small."""
    tasks = [partial(work, *call) for call in calls]
    if (client := current_client()) is not None:
        from lassoflow.datasets.engines.dask.connection import run_tasks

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


@contextmanager
def open_row_blocks(
    store: BlockStore,
    splits: Sequence[str],
    *,
    scratch: Path,
    class_weights: np.ndarray | None = None,
    n_jobs: int | None = None,
    memory_budget: int = DEFAULT_MEMORY_BUDGET,
) -> Iterator[RowBlocks]:
    """The rows of `splits`. Copies of them go to `scratch` once they pass half the budget.

    On a cluster the budget holds for each worker too, whose copies go to its local directory.
    """
    allocate = Scratch(scratch, memory_budget // 2)
    n_threads = count_threads(n_jobs)
    with (
        ThreadPoolExecutor(n_threads, thread_name_prefix="lassoflow") as pool,
        ExitStack() as stack,
    ):
        run = partial(_dask_map, pool)
        crew: Crew
        if (client := current_client()) is None:
            blocks = [weigh_classes(b, class_weights) for s in splits for b in store.blocks(s)]
            crew = local_crew(blocks, store.n_features, n_threads, run, allocate)
        else:
            from lassoflow.datasets.engines.dask.executor import ClusterCrew, Dealer
            from lassoflow.datasets.engines.dask.worker import StoredRows

            stored = StoredRows(store.folder, tuple(splits), class_weights, memory_budget // 2)
            crew = ClusterCrew(stack.enter_context(closing(Dealer(client, stored))))
        yield RowBlocks(crew, store.n_features, run, allocate, memory_budget)


def weigh_classes(block: CsrBlock, class_weights: np.ndarray | None) -> CsrBlock:
    if class_weights is None:
        return block
    return replace(block, weights=block.weights * np.asarray(class_weights)[block.labels])


def _dask_map(
    pool: ThreadPoolExecutor, function: Callable[[Any], Any], items: Iterable[Any]
) -> list[Any]:
    graph = {("part", k): (partial(function, item),) for k, item in enumerate(items)}
    return list(dask.threaded.get(graph, list(graph), pool=pool))
