"""The engine on a Dask cluster. Import it late: `distributed` loads slowly."""

import itertools
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from distributed import Client, Future, KilledWorker

from lassoflow.core.errors import InputError, counted, log
from lassoflow.core.home import scratch_folder
from lassoflow.datasets.engines import connection
from lassoflow.datasets.engines.scratch import Scratch
from lassoflow.datasets.engines.wire import CACHE_LINE, decode, encode
from lassoflow.datasets.engines.worker import (
    Call,
    ShardSource,
    add_results,
    load_rows,
    rows_of,
    work_on_rows,
)
from lassoflow.solvers.rows.executor import add_up, count_threads, thread_map
from lassoflow.solvers.rows.rowblocks import LazyBlock, RowBlocks

_MOST_LOSSES = 6
_LARGEST_IN_A_TASK = 1 << 18  # bytes; larger arguments bypass the scheduler
_RESULTS_AT_ONCE = 2  # that one process adds up


class WorkerLost(Exception):
    """A worker, or the shards that it held, are gone."""


class WorkerSlot(NamedTuple):
    """A worker, the task that loaded its shards, and their rows."""

    address: str
    loaded: Future
    rows: range


@dataclass(eq=False)
class Lineage:
    """The calls that derive an executor's shards from the loaded ones, and where those now are."""

    calls: tuple[Call, ...] = ()
    shards: list[Future] = field(default_factory=list)


class ShardScheduler:
    """Divides the rows among the workers by their threads, and again whenever one leaves or joins.

    A call is a task on each worker, pinned there, since Dask would otherwise move the shards to
    balance its queues. One thread at a time may use it.
    """

    def __init__(self, client: Client, source: ShardSource) -> None:
        self.client, self.source = client, source
        self.workers = connection.await_workers(client)
        self.slots: list[WorkerSlot] = []
        self._lineages: weakref.WeakSet[Lineage] = weakref.WeakSet()
        self._next_look = 0.0

    def close(self) -> None:
        """Free the workers' memory and disk."""
        for lineage in self._lineages:
            lineage.shards = []
        self.slots = []

    def answer(self, lineage: Lineage, call: Call) -> Any:
        """Run a call: `collect` gives a list, `total` a sum, and `derive` a new `Lineage`."""
        for losses in itertools.count(1):
            try:
                if not self.slots or self._workers_changed():
                    self._assign()
                return self._answer(lineage, call)
            except (WorkerLost, KilledWorker) as loss:
                self.close()
                if losses == _MOST_LOSSES:
                    raise InputError(
                        f"lost a Dask worker {losses} times in a row (last: {loss}); "
                        f"see the workers' logs. {connection.MEMORY_ADVICE}"
                    ) from loss
                log.warning(f"cluster: {loss}; loading its rows elsewhere")

    def _answer(self, lineage: Lineage, call: Call) -> Any:
        if not lineage.shards:
            shards = [slot.loaded for slot in self.slots]
            for earlier in lineage.calls:
                shards = self._finished(self._submit(shards, earlier))
            self._lineages.add(lineage)
            lineage.shards = shards
        tasks = self._submit(lineage.shards, call)
        if call.method == "derive":
            self._lineages.add(derived := Lineage((*lineage.calls, call), self._finished(tasks)))
            return derived
        if call.method == "collect":
            return [result for frames in self._results(tasks) for result in decode(frames)]
        places = [slot.address for slot in self.slots]
        while len(tasks) > _RESULTS_AT_ONCE:  # a tree, which adds in row order
            starts, places = range(0, len(tasks), _RESULTS_AT_ONCE), places[::_RESULTS_AT_ONCE]
            groups = zip((tasks[at : at + _RESULTS_AT_ONCE] for at in starts), places, strict=True)
            tasks = [self._on(at, add_results, *ts) if ts[1:] else ts[0] for ts, at in groups]
        return add_up([*map(decode, self._results(tasks))])

    def _submit(self, shards: list[Future], call: Call) -> list[Future]:
        tasks, request = [], None
        for slot, shard in zip(self.slots, shards, strict=True):
            if request is None or call.is_by_row:  # else the workers fetch it from each other
                request = self._sent(call.for_rows(slot.rows), slot.address)
            tasks.append(self._on(slot.address, work_on_rows, shard, request))
        return tasks

    def _sent(self, call: Call, address: str) -> Any:
        # The fused pass is slower if rows of W straddle cache lines.
        frames = encode(call, CACHE_LINE)
        if sum(frame.nbytes for frame in frames) <= _LARGEST_IN_A_TASK:
            return frames
        try:
            return self.client.scatter(frames, [address], direct=True, hash=False, timeout=1)
        except (OSError, ValueError, KeyError, TimeoutError) as error:
            raise WorkerLost(f"the worker {address} does not answer") from error

    def _on(self, address: str, task: Callable[..., Any], *args: Any) -> Future:
        return self.client.submit(task, *args, workers=[address], pure=False)

    def _finished(self, tasks: list[Future]) -> list[Future]:
        connection.await_tasks(tasks, self._check_workers)
        for task in tasks:
            if task.status == "error":
                raise task.exception()
            if task.status != "finished":
                raise WorkerLost("a worker's data is gone")
        return tasks

    def _results(self, tasks: list[Future]) -> list[Any]:
        self._finished(tasks)
        seconds = connection.connect_timeout()
        while True:
            try:
                gather = partial(self.client.gather, tasks, direct=True, asynchronous=True)
                return self.client.sync(gather, callback_timeout=seconds)
            except CancelledError as error:
                raise WorkerLost("a worker's data is gone") from error
            except TimeoutError:  # one may have left since its task ended
                self._check_workers()
                seconds *= 2

    def _workers_changed(self) -> bool:
        if time.monotonic() < self._next_look:
            return False
        self._next_look = time.monotonic() + connection.POLL_SECONDS
        return connection.running_workers(self.client) != self.workers

    def _assign(self) -> None:
        self.close()
        # By threads first, so that the order of the sums does not depend on the addresses.
        found = connection.await_workers(self.client).items()
        self.workers = dict(sorted(found, key=lambda worker: (worker[1].threads, worker[0])))
        edges = [0, *itertools.accumulate(worker.threads for worker in self.workers.values())]
        shares = zip(self.workers.items(), map(range, edges, edges[1:]), strict=True)
        started = time.monotonic()
        loaded = [
            self._on(address, load_rows, self.source, parts, edges[-1], worker.memory_limit)
            for (address, worker), parts in shares
        ]
        spans = self._results([*map(self._on, self.workers, itertools.repeat(rows_of), loaded)])
        self.slots = [slot for slot in map(WorkerSlot, self.workers, loaded, spans) if slot.rows]
        # Workers that join one by one must not keep the search reloading.
        self._next_look = time.monotonic() + 3 * (time.monotonic() - started)
        workers, threads = counted(len(loaded), "worker"), counted(edges[-1], "thread")
        log.info(f"cluster: the rows are loaded on {workers} with {threads}")

    def _check_workers(self) -> None:
        """Raise if a worker has gone, since a task that is pinned to it would wait for ever."""
        running = connection.running_workers(self.client)
        if gone := [at for at, worker in self.workers.items() if running.get(at) != worker]:
            raise WorkerLost(f"the worker {gone[0]} left or paused")


@dataclass(frozen=True)
class ClusterExecutor:
    """An `Executor` whose shards stay on the workers. `limit` bounds the buffers of each."""

    scheduler: ShardScheduler
    lineage: Lineage = field(default_factory=Lineage)
    limit: int | None = None

    @property
    def n_buffers(self) -> int:
        threads = max(worker.threads for worker in self.scheduler.workers.values())
        return min(threads, self.limit or threads)

    def collect(self, work: Callable[..., Any], *args: Any) -> list[Any]:
        return self.scheduler.answer(self.lineage, Call("collect", self.limit, work, args))

    def total(self, work: Callable[..., Any], *args: Any) -> Any:
        return self.scheduler.answer(self.lineage, Call("total", self.limit, work, args))

    def derive(self, work: Callable[..., Any], *args: Any) -> "ClusterExecutor":
        call = Call("derive", self.limit, work, args)
        return replace(self, lineage=self.scheduler.answer(self.lineage, call))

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
