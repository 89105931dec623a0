"""The solvers' crew on a Dask cluster. It outlives any of the workers."""

import asyncio
import concurrent.futures
import itertools
import time
import weakref
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from distributed import Client, Future, KilledWorker

from lassoflow.core.errors import InputError, log
from lassoflow.datasets.engines.dask import connection
from lassoflow.datasets.engines.dask.worker import (
    LOADED,
    Call,
    Seat,
    StoredRows,
    WorkerLost,
    ask,
    load_share,
)

_MOST_LOSSES = 6


@dataclass(frozen=True, eq=False)
class Lineage:
    """The calls of `derive` that make a crew's shards out of the loaded ones."""

    calls: tuple[Call, ...] = ()

    @property
    def number(self) -> int:
        return self.calls[-1].made if self.calls else LOADED


class Dealer:
    """Deals the rows to the workers by their threads, and again whenever one leaves or joins.

    One thread at a time may use it.
    """

    def __init__(self, client: Client, stored: StoredRows) -> None:
        self.client, self.stored = client, stored
        self.workers = connection.await_workers(client)
        self.seats: list[Seat] = []
        self.bytes_moved = 0
        self._shares: list[Future] = []
        self._lineages: weakref.WeakSet[Lineage] = weakref.WeakSet()
        self._numbers = itertools.count(LOADED + 1)
        self._next_look = 0.0

    def close(self) -> None:
        """Free the workers' memory and disk."""
        for share in self._shares:
            share.release()
        self.seats, self._shares = [], []

    def derive(self, parent: Lineage, call: Call) -> Lineage:
        call = replace(call, made=next(self._numbers))
        self.answer(call)
        lineage = Lineage((*parent.calls, call))
        self._lineages.add(lineage)
        return lineage

    def answer(self, call: Call) -> Any:
        for losses in itertools.count(1):
            try:
                if not self.seats or self._workers_changed():
                    self._deal()
                return self._ask(call, {lineage.number for lineage in self._lineages})
            except (WorkerLost, KilledWorker) as loss:
                self.close()
                if losses == _MOST_LOSSES:
                    raise InputError(
                        f"lost a Dask worker {losses} times in a row (last: {loss}); "
                        f"see the workers' logs. {connection.MEMORY_ADVICE}"
                    ) from loss
                log.warning(f"cluster: {loss}; dealing its rows again")

    def _workers_changed(self) -> bool:
        if time.monotonic() < self._next_look:
            return False
        self._next_look = time.monotonic() + connection.POLL_SECONDS
        return connection.running_workers(self.client) != self.workers

    def _deal(self) -> None:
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
        # Workers that join one by one must not keep the search dealing.
        self._next_look = 2 * time.monotonic() - started
        threads = sum(self.workers.values())
        log.info(f"cluster: rows dealt to {len(self.workers)} workers with {threads} threads")

    def _load(self) -> None:
        edges = [0, *itertools.accumulate(self.workers.values())]
        for address, parts in zip(self.workers, map(range, edges, edges[1:]), strict=True):
            # Pinned, since Dask would otherwise move a share to balance its queues.
            share = self.client.submit(
                load_share, self.stored, parts, edges[-1], workers=[address], pure=False
            )
            self._shares.append(share)
            self.seats.append(Seat(address, str(share.key), range(0)))
        connection.await_tasks(self._shares, self._check_workers)
        for share in self._shares:
            if share.status == "error":
                raise share.exception()
        spans = self._ask(Call("locate"), set())
        seats = zip(self.seats, spans, strict=True)
        self.seats = [seat._replace(rows=rows) for seat, rows in seats if rows]

    def _ask(self, call: Call, in_use: set[int]) -> Any:
        loop: Any = self.client.loop
        asking = ask(self.client.rpc, self.seats, call, {LOADED, *in_use})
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
class ClusterCrew:
    """A `Crew` whose shards stay on the workers. `limit` bounds the buffers of each."""

    dealer: Dealer
    lineage: Lineage = Lineage()
    limit: int | None = None

    @property
    def n_buffers(self) -> int:
        threads = max(self.dealer.workers.values())
        return min(threads, self.limit or threads)

    def collect(self, work: Callable[..., Any], *args: Any) -> list[Any]:
        return self.dealer.answer(Call("collect", self.lineage.number, self.limit, work, args))

    def total(self, work: Callable[..., Any], *args: Any) -> Any:
        return self.dealer.answer(Call("total", self.lineage.number, self.limit, work, args))

    def derive(self, work: Callable[..., Any], *args: Any) -> "ClusterCrew":
        call = Call("derive", self.lineage.number, self.limit, work, args)
        return replace(self, lineage=self.dealer.derive(self.lineage, call))

    def limited(self, n_buffers: int) -> "ClusterCrew":
        return replace(self, limit=max(1, min(n_buffers, self.limit or n_buffers)))
