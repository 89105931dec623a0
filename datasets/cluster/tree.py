"""Calls go down a binary tree of workers, and sums come back up it in row order.

They use the workers' own connections. As tasks, they would take W through the scheduler once for
each worker, and wait some 30 ms in its queues.
"""

import asyncio
from collections.abc import Awaitable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from distributed import Worker, get_worker
from distributed.core import ConnectionPool, clean_exception, error_message
from distributed.protocol import to_serialize

from lassoflow.datasets.cluster.connection import not_shared
from lassoflow.datasets.cluster.share import Call, Share, StoredRows
from lassoflow.datasets.cluster.wire import CACHE_LINE, decode, encode
from lassoflow.solvers.batch.crew import add_up


class WorkerLost(Exception):
    """A worker, or the share that it held, is gone."""


class Seat(NamedTuple):
    """A worker, the key of the task that loaded its share, and the share's rows."""

    address: str
    key: str
    rows: range


class Reply(NamedTuple):
    """`moved` counts the bytes sent on every connection of the branch, both ways."""

    value: Any
    moved: int


def load_share(stored: StoredRows, parts: range, n_parts: int) -> Share:
    """The task that makes a worker hold rows, and answer calls about them."""
    worker = get_worker()
    if not stored.folder.is_dir():
        raise not_shared(worker.address, stored.folder)
    worker.handlers.setdefault("lassoflow_call", _handler(worker))
    return Share(stored, parts, n_parts, Path(worker.local_directory))


async def ask(rpc: ConnectionPool, seats: Sequence[Seat], call: Call, in_use: set[int]) -> Reply:
    """The sum, the list or None, as the call's method has it."""
    # Listed results are not made smaller on the way, so they come straight from each worker.
    branches = [[seat] for seat in seats] if call.lists else _halves(seats)
    replies = await _all(_ask_branch(rpc, branch, call, in_use) for branch in branches)
    return await _combined(call, replies)


async def _ask_branch(
    rpc: ConnectionPool, seats: Sequence[Seat], call: Call, in_use: set[int]
) -> Reply:
    call = call.for_rows(range(seats[0].rows.start, seats[-1].rows.stop))
    # The fused pass is slower if rows of W straddle cache lines.
    request = await asyncio.to_thread(encode, (seats, call, in_use), CACHE_LINE)
    try:
        reply = await rpc(seats[0].address).lassoflow_call(frames=list(map(to_serialize, request)))
    except OSError as error:
        raise WorkerLost(f"{seats[0].address} does not answer") from error
    if reply is None:  # a worker that has loaded nothing has no handler
        raise WorkerLost(f"{seats[0].address} was restarted")
    if reply["status"] == "error":
        _, exception, traceback = clean_exception(**reply)
        assert exception is not None
        raise exception.with_traceback(traceback)
    moved = reply["moved"] + sum(frame.nbytes for frame in [*request, *reply["frames"]])
    return Reply(await asyncio.to_thread(decode, reply["frames"]), moved)


def _handler(worker: Worker) -> Any:
    async def lassoflow_call(frames: Sequence[Any]) -> Any:
        try:
            reply = await _serve(worker, *await asyncio.to_thread(decode, frames))
            frames = await asyncio.to_thread(encode, reply.value)
        except Exception as error:
            return error_message(error)
        return {"status": "OK", "frames": list(map(to_serialize, frames)), "moved": reply.moved}

    return lassoflow_call


async def _serve(worker: Worker, seats: Sequence[Seat], call: Call, in_use: set[int]) -> Reply:
    own, *others = seats
    if own.key not in worker.data:
        raise WorkerLost(f"{own.address} no longer holds its rows")
    share: Any = worker.data[own.key]

    async def own_part() -> Reply:
        return Reply(await asyncio.to_thread(share.answer, call, in_use), 0)

    relayed = [_ask_branch(worker.rpc, branch, call, in_use) for branch in _halves(others)]
    return await _combined(call, await _all([own_part(), *relayed]))


async def _combined(call: Call, replies: list[Reply]) -> Reply:
    values, moved = [reply.value for reply in replies], sum(reply.moved for reply in replies)
    if call.lists:
        return Reply([result for results in values for result in results], moved)
    if call.method == "derive" or len(values) == 1:
        return Reply(values[0], moved)
    return Reply(await asyncio.to_thread(add_up, values), moved)


def _halves(seats: Sequence[Seat]) -> list[Sequence[Seat]]:
    middle = (len(seats) + 1) // 2
    return [half for half in (seats[:middle], seats[middle:]) if half]


async def _all(steps: Iterable[Awaitable[Reply]]) -> list[Reply]:
    """In order. The first failure cancels the rest."""
    tasks = [asyncio.ensure_future(step) for step in steps]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
