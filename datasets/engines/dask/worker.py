"""The rows that one worker holds, and the shards derived from them."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple, NoReturn

import numpy as np
from distributed import Worker, get_worker
from distributed.core import ConnectionPool, clean_exception, error_message
from distributed.protocol import to_serialize

from lassoflow.datasets.engines.dask.connection import not_shared
from lassoflow.datasets.engines.dask.wire import CACHE_LINE, decode, encode
from lassoflow.datasets.engines.engine import weigh_classes
from lassoflow.datasets.engines.scratch import Scratch
from lassoflow.datasets.store.blocks import BlockFile, BlockStore, StoreManifest
from lassoflow.solvers.rows.csr import CsrBlock
from lassoflow.solvers.rows.executor import ByRow, LocalCrew, Map, add_up, serial_map
from lassoflow.solvers.rows.shard import Shard

LOADED = 0  # the number of the crew that holds the store's own blocks


@dataclass(frozen=True)
class StoredRows:
    """What a worker needs to load its part of the rows."""

    folder: Path
    splits: tuple[str, ...]
    class_weights: np.ndarray | None
    heap_budget: int


@dataclass(frozen=True, eq=False)
class Call:
    """A method of `Crew`, for the crew of a number. `derive` numbers its result `made`.

    `locate` is the dealer's own: it lists the rows of each share.
    """

    method: Literal["collect", "total", "derive", "locate"]
    crew: int = LOADED
    n_buffers: int | None = None
    work: Callable[..., Any] | None = None
    args: tuple = ()
    made: int = LOADED

    @property
    def lists(self) -> bool:
        return self.method in ("collect", "locate")

    def for_rows(self, rows: range) -> "Call":
        def cut(arg: Any) -> Any:
            by_row = isinstance(arg, ByRow)
            return ByRow(arg.of(rows.start, len(rows)), rows.start) if by_row else arg

        return replace(self, args=tuple(map(cut, self.args)))


class Share:
    """Part `parts` of `n_parts` equal parts of the work, with a shard and a thread for each."""

    def __init__(self, stored: StoredRows, parts: range, n_parts: int, scratch: Path) -> None:
        manifest = StoreManifest.read(stored.folder)
        store, allocate = BlockStore(stored.folder, manifest), Scratch(scratch, stored.heap_budget)
        files = [(s, i, file) for s in stored.splits for i, file in enumerate(manifest.blocks[s])]
        run = _threads(len(parts))
        loaded = run(lambda part: _load_part(store, files, part, n_parts), parts)
        shards = []
        for blocks, rows in loaded:
            if rows:
                weighed = [weigh_classes(block, stored.class_weights) for block in blocks]
                shards.append(Shard(weighed, store.n_features, rows.start, allocate))
        self.rows = range(loaded[0][1].start, loaded[-1][1].stop)
        self.crews = {LOADED: LocalCrew(shards, run, len(shards))}

    def __reduce__(self) -> NoReturn:
        raise TypeError("row blocks are loaded from the store; they are never moved or spilled")

    def answer(self, call: Call, in_use: set[int]) -> Any:
        """Also frees the crews that are no longer `in_use`."""
        if call.method == "locate":
            return [self.rows]
        self.crews = {number: crew for number, crew in self.crews.items() if number in in_use}
        crew = self.crews[call.crew]
        if call.n_buffers is not None:
            crew = crew.limited(call.n_buffers)
        result = getattr(crew, call.method)(call.work, *call.args)
        if call.method != "derive":
            return result
        self.crews[call.made] = result
        return None


def _threads(count: int) -> Map:
    if count == 1:
        return serial_map
    pool = ThreadPoolExecutor(count, thread_name_prefix="lassoflow")  # they end with the share
    return lambda function, items: list(pool.map(function, items))


def _load_part(
    store: BlockStore, files: list[tuple[str, int, BlockFile]], part: int, n_parts: int
) -> tuple[list[CsrBlock], range]:
    """A row's work is its non-zeros plus one. Only the blocks that hold the part are opened."""
    total = sum(file.nnz + file.rows for *_, file in files)
    lowest, beyond = total * part // n_parts, total * (part + 1) // n_parts
    blocks, first_row, done = [], 0, 0
    for split, i, file in files:
        if done + file.nnz + file.rows <= lowest:
            first_row += file.rows
        elif done < beyond:
            block = store.block(split, i)
            work_before = done + block.indptr[:-1] + np.arange(block.n_rows)
            start, stop = np.searchsorted(work_before, [lowest, beyond]).tolist()
            first_row += start
            if stop > start:
                blocks.append(block.slice_rows(start, stop))
        done += file.nnz + file.rows
    return blocks, range(first_row, first_row + sum(block.n_rows for block in blocks))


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
