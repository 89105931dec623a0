"""The engine: where a run's work on blocks is done. It is chosen once, and passed in."""

import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol, TypeVar

from lassoflow.configs.schema import ComputeConfig
from lassoflow.core.home import cache_root, scratch_folder
from lassoflow.datasets.engines.scratch import Scratch
from lassoflow.solvers.rows.executor import count_threads, thread_map
from lassoflow.solvers.rows.rowblocks import LazyBlock, RowBlocks, local_row_blocks

T = TypeVar("T")


class Engine(Protocol):
    def map_blocks(self, work: Callable[..., T], calls: Sequence[tuple]) -> list[T]:
        """`work(*call)` for each call, in order. Arguments and results should be small."""

    def row_blocks(
        self, blocks: Sequence[LazyBlock], n_features: int, memory_budget: int
    ) -> AbstractContextManager[RowBlocks]:
        """The blocks, ready for passes. Copies of them go to disk past half the budget."""


@dataclass(frozen=True)
class ThreadEngine:
    """Threads of this process: by default, one for each core."""

    n_jobs: int | None = None

    def map_blocks(self, work: Callable[..., T], calls: Sequence[tuple]) -> list[T]:
        with thread_map(count_threads(self.n_jobs)) as run:
            return run(lambda call: work(*call), calls)

    def row_blocks(
        self, blocks: Sequence[LazyBlock], n_features: int, memory_budget: int
    ) -> AbstractContextManager[RowBlocks]:
        allocate = Scratch(scratch_folder(), memory_budget // 2)
        return local_row_blocks(blocks, n_features, self.n_jobs, memory_budget, allocate)


def engine_for(compute: ComputeConfig) -> Engine:
    """The cluster that `compute.scheduler` or else DASK_SCHEDULER_ADDRESS names, or threads."""
    if address := compute.scheduler or os.environ.get("DASK_SCHEDULER_ADDRESS", "").strip():
        from lassoflow.datasets.engines.cluster import ClusterEngine  # loads slowly

        return ClusterEngine(address, cache_root(), compute.n_jobs)
    return ThreadEngine(compute.n_jobs)
