"""The engine on a Dask cluster. Import it late: `distributed` loads slowly."""

import asyncio
import concurrent.futures
import itertools
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from distributed import Client, Future, KilledWorker

from lassoflow.core.errors import InputError, log
from lassoflow.core.home import scratch_folder
from lassoflow.datasets.engines import connection
from lassoflow.datasets.engines.scratch import Scratch
from lassoflow.datasets.engines.worker import (
    LOADED,
    Call,
    ShardSource,
    WorkerLost,
    WorkerSlot,
    ask,
    hold_shards,
)
from lassoflow.solvers.rows.executor import count_threads, thread_map
from lassoflow.solvers.rows.rowblocks import LazyBlock, RowBlocks

_MOST_LOSSES = 6


@dataclass(frozen=True, eq=False)
class Lineage:
    """The calls of `derive` that make an executor's shards out of the loaded ones."""

    calls: tuple[Call, ...] = ()

    @property
    def number(self) -> int:
        return self.calls[-1].made if self.calls else LOADED


class ShardScheduler:
    """Divides the rows among the workers by their threads, and again whenever one leaves or joins.

    One thread at a time may use it.
    """

    def __init__(self, client: Client, source: ShardSource) -> None:
        self.client, self.source = client, source
        self.workers = connection.await_workers(client)
        self.slots: list[WorkerSlot] = []
        self.bytes_moved = 0
        self._loaded: list[Future] = []
        self._lineages: weakref.WeakSet[Lineage] = weakref.WeakSet()
        self._numbers = itertools.count(LOADED + 1)
        self._next_look = 0.0

    def close(self) -> None:
        """Free the workers' memory and disk."""
        for task in self._loaded:
            task.release()
        self.slots, self._loaded = [], []

    def derive(self, parent: Lineage, call: Call) -> Lineage:
        call = replace(call, made=next(self._numbers))
        self.answer(call)
        lineage = Lineage((*parent.calls, call))
        self._lineages.add(lineage)
        return lineage

    def answer(self, call: Call) -> Any:
        for losses in itertools.count(1):
            try:
                if not self.slots or self._workers_changed():
                    self._assign()
                return self._ask(call, {lineage.number for lineage in self._lineages})
            except (WorkerLost, KilledWorker) as loss:
                self.close()
                if losses == _MOST_LOSSES:
                    raise InputError(
                        f"lost a Dask worker {losses} times in a row (last: {loss}); "
                        f"see the workers' logs. {connection.MEMORY_ADVICE}"
                    ) from loss
                log.warning(f"cluster: {loss}; loading its rows elsewhere")

    def _workers_changed(self) -> bool:
        if time.monotonic() < self._next_look:
            return False
        self._next_look = time.monotonic() + connection.POLL_SECONDS
        return connection.running_workers(self.client) != self.workers

    def _assign(self) -> None:
        self.close()
        # By threads first, so that the order of the sums does not depend on the addresses.
        found = connection.await_workers(self.client).items()
        self.workers = dict(sorted(found, key=lambda worker: worker[::-1]))
        started = time.monotonic()
        calls = {call.made: call for lineage in self._lineages for call in lineage.calls}
        try:
            self._load()
            for number in sorted(calls):
                self._ask(calls[number], set(calls))
        except BaseException:
            self.close()
            raise
        # Workers that join one by one must not keep the search reloading.
        self._next_look = 2 * time.monotonic() - started
        threads = sum(self.workers.values())
        log.info(f"cluster: rows divided among {len(self.workers)} workers with {threads} threads")

    def _load(self) -> None:
        edges = [0, *itertools.accumulate(self.workers.values())]
        for address, parts in zip(self.workers, map(range, edges, edges[1:]), strict=True):
            # Pinned, since Dask would otherwise move the shards to balance its queues.
            task = self.client.submit(
                hold_shards, self.source, parts, edges[-1], workers=[address], pure=False
            )
            self._loaded.append(task)
            self.slots.append(WorkerSlot(address, str(task.key), range(0)))
        connection.await_tasks(self._loaded, self._check_workers)
        for task in self._loaded:
            if task.status == "error":
                raise task.exception()
        spans = self._ask(Call("locate"), set())
        slots = zip(self.slots, spans, strict=True)
        self.slots = [slot._replace(rows=rows) for slot, rows in slots if rows]

    def _ask(self, call: Call, in_use: set[int]) -> Any:
        loop: Any = self.client.loop
        asking = ask(self.client.rpc, self.slots, call, {LOADED, *in_use})
        future = asyncio.run_coroutine_threadsafe(asking, loop.asyncio_loop)
        try:
            while concurrent.futures.wait([future], connection.POLL_SECONDS).not_done:
                self._check_workers()
        finally:
            future.cancel()
        reply = future.result()
        self.bytes_moved += reply.moved
        return reply.value

    def _check_workers(self) -> None:
        """A host that has died closes no socket, but the scheduler misses its heartbeat."""
        if gone := self.workers.keys() - connection.running_workers(self.client):
            raise WorkerLost(f"{min(gone)} left or paused")


@dataclass(frozen=True)
class ClusterExecutor:
    """An `Executor` whose shards stay on the workers. `limit` bounds the buffers of each."""

    scheduler: ShardScheduler
    lineage: Lineage = Lineage()
    limit: int | None = None

    @property
    def n_buffers(self) -> int:
        threads = max(self.scheduler.workers.values())
        return min(threads, self.limit or threads)

    def collect(self, work: Callable[..., Any], *args: Any) -> list[Any]:
        return self.scheduler.answer(Call("collect", self.lineage.number, self.limit, work, args))

    def total(self, work: Callable[..., Any], *args: Any) -> Any:
        return self.scheduler.answer(Call("total", self.lineage.number, self.limit, work, args))

    def derive(self, work: Callable[..., Any], *args: Any) -> "ClusterExecutor":
        call = Call("derive", self.lineage.number, self.limit, work, args)
        return replace(self, lineage=self.scheduler.derive(self.lineage, call))

    def limited(self, n_buffers: int) -> "ClusterExecutor":
        return replace(self, limit=max(1, min(n_buffers, self.limit or n_buffers)))


@dataclass(frozen=True)
class ClusterEngine:
    """An `Engine` on the workers of the scheduler at `address`, which must see the folder `shared`.

    The memory budget holds for each worker too. `n_jobs` threads here do the solver's own work.
    """

    address: str
    shared: Path
    n_jobs: int | None = None

    def map_blocks(self, work: Callable[..., Any], calls: Sequence[tuple]) -> list[Any]:
        with connection.connect(self.address, self.shared) as client:
            return connection.run_tasks(client, [partial(work, *call) for call in calls])

    @contextmanager
    def row_blocks(
        self, blocks: Sequence[LazyBlock], n_features: int, memory_budget: int
    ) -> Iterator[RowBlocks]:
        source = ShardSource(self.shared, blocks, n_features, memory_budget // 2)
        with (
            connection.connect(self.address, self.shared) as client,
            closing(ShardScheduler(client, source)) as scheduler,
            thread_map(count_threads(self.n_jobs)) as run,
        ):
            allocate = Scratch(scratch_folder(), memory_budget // 2)
            yield RowBlocks(ClusterExecutor(scheduler), n_features, run, allocate, memory_budget)
