"""A block store as the solvers' row blocks, on the current Dask cluster or else in threads."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import dask.threaded
import numpy as np

from lassoflow.datasets import BlockStore
from lassoflow.datasets.parallel import current_client
from lassoflow.datasets.scratch import Scratch
from lassoflow.solvers.batch.crew import Crew, count_threads
from lassoflow.solvers.batch.rowblocks import DEFAULT_MEMORY_BUDGET, RowBlocks, local_crew
from lassoflow.solvers.csr import CsrBlock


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
            from lassoflow.datasets.cluster.crew import ClusterCrew, Dealer
            from lassoflow.datasets.cluster.share import StoredRows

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
