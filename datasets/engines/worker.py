"""The shards that one worker holds, and how calls reach them.

Calls go down a binary tree of workers, and sums come back up it in row order, over the workers' own
connections. As tasks, they would take W through the scheduler once for each worker, and wait some
30 ms in its queues.
"""

import asyncio
import io
import pickle
import weakref
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple, NoReturn

import cloudpickle
import numpy as np
from distributed import Worker, get_worker
from distributed.core import ConnectionPool, clean_exception, error_message
from distributed.protocol import to_serialize

from lassoflow.datasets.engines.connection import not_shared
from lassoflow.datasets.engines.scratch import Scratch
from lassoflow.solvers.rows.executor import ByRow, add_up, thread_map
from lassoflow.solvers.rows.rowblocks import LazyBlock, load_shards

LOADED = 0  # the number of the executor that holds the store's own blocks


@dataclass(frozen=True)
class ShardSource:
    """What a worker needs to load its part of the rows, which lie below `folder`."""

    folder: Path
    blocks: Sequence[LazyBlock]
    n_features: int
    heap_budget: int


@dataclass(frozen=True, eq=False)
class Call:
    """A method call on the `executor` with this number. `derive` numbers its result `made`.

    `locate` is the `ShardScheduler`'s own: it lists each worker's rows.
    """

    method: Literal["collect", "total", "derive", "locate"]
    executor: int = LOADED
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


class WorkerShards:
    """Part `parts` of `n_parts` equal parts of the work, with a shard and a thread for each."""

    def __init__(self, source: ShardSource, parts: range, n_parts: int, scratch: Path) -> None:
        threads = ExitStack()
        weakref.finalize(self, threads.close)
        run = threads.enter_context(thread_map(len(parts)))
        blocks, allocate = source.blocks, Scratch(scratch, source.heap_budget)
        loaded, self.rows = load_shards(blocks, source.n_features, parts, n_parts, run, allocate)
        self.executors = {LOADED: loaded}

    def __reduce__(self) -> NoReturn:
        raise TypeError("row blocks are loaded from the store; they are never moved or spilled")

    def answer(self, call: Call, in_use: set[int]) -> Any:
        """Also frees the executors that are no longer `in_use`."""
        if call.method == "locate":
            return [self.rows]
        self.executors = {
            number: executor for number, executor in self.executors.items() if number in in_use
        }
        executor = self.executors[call.executor]
        if call.n_buffers is not None:
            executor = executor.limited(call.n_buffers)
        result = getattr(executor, call.method)(call.work, *call.args)
        if call.method != "derive":
            return result
        self.executors[call.made] = result
        return None


class WorkerLost(Exception):
    """A worker, or the shards that it held, are gone."""


class WorkerSlot(NamedTuple):
    """A worker, the key of the task that loaded its shards, and their rows."""

    address: str
    key: str
    rows: range


class Reply(NamedTuple):
    """`moved` counts the bytes sent on every connection of the branch, both ways."""

    value: Any
    moved: int


def hold_shards(source: ShardSource, parts: range, n_parts: int) -> WorkerShards:
    """The task that makes a worker hold rows, and answer calls about them."""
    worker = get_worker()
    if not source.folder.is_dir():
        raise not_shared(worker.address, source.folder)
    worker.handlers.setdefault("lassoflow_call", _handler(worker))
    return WorkerShards(source, parts, n_parts, Path(worker.local_directory))


async def ask(
    rpc: ConnectionPool, slots: Sequence[WorkerSlot], call: Call, in_use: set[int]
) -> Reply:
    """The sum, the list or None, as the call's method has it."""
    # Listed results are not made smaller on the way, so they come straight from each worker.
    branches = [[slot] for slot in slots] if call.lists else _halves(slots)
    replies = await _all(_ask_branch(rpc, branch, call, in_use) for branch in branches)
    return await _combined(call, replies)


async def _ask_branch(
    rpc: ConnectionPool, slots: Sequence[WorkerSlot], call: Call, in_use: set[int]
) -> Reply:
    call = call.for_rows(range(slots[0].rows.start, slots[-1].rows.stop))
    # The fused pass is slower if rows of W straddle cache lines.
    request = await asyncio.to_thread(encode, (slots, call, in_use), CACHE_LINE)
    try:
        reply = await rpc(slots[0].address).lassoflow_call(frames=list(map(to_serialize, request)))
    except OSError as error:
        raise WorkerLost(f"{slots[0].address} does not answer") from error
    if reply is None:  # a worker that has loaded nothing has no handler
        raise WorkerLost(f"{slots[0].address} was restarted")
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


async def _serve(
    worker: Worker, slots: Sequence[WorkerSlot], call: Call, in_use: set[int]
) -> Reply:
    own, *others = slots
    if own.key not in worker.data:
        raise WorkerLost(f"{own.address} no longer holds its rows")
    shards: Any = worker.data[own.key]

    async def own_part() -> Reply:
        return Reply(await asyncio.to_thread(shards.answer, call, in_use), 0)

    relayed = [_ask_branch(worker.rpc, branch, call, in_use) for branch in _halves(others)]
    return await _combined(call, await _all([own_part(), *relayed]))


async def _combined(call: Call, replies: list[Reply]) -> Reply:
    values, moved = [reply.value for reply in replies], sum(reply.moved for reply in replies)
    if call.lists:
        return Reply([result for results in values for result in results], moved)
    if call.method == "derive" or len(values) == 1:
        return Reply(values[0], moved)
    return Reply(await asyncio.to_thread(add_up, values), moved)


def _halves(slots: Sequence[WorkerSlot]) -> list[Sequence[WorkerSlot]]:
    middle = (len(slots) + 1) // 2
    return [half for half in (slots[:middle], slots[middle:]) if half]


async def _all(steps: Iterable[Awaitable[Reply]]) -> list[Reply]:
    """In order. The first failure cancels the rest."""
    tasks = [asyncio.ensure_future(step) for step in steps]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()


CACHE_LINE = 64
_MALLOC_ALIGNMENT = 16
_WORTH_THINNING_BYTES = 1 << 16
_SAMPLED_ROWS = 251


def encode(value: Any, alignment: int = _MALLOC_ALIGNMENT) -> list[np.ndarray]:
    """Frames for Dask's connections. Arrays arrive writable, at a multiple of `alignment`."""
    buffers: list[Any] = []
    stream = io.BytesIO()
    pickler = _Pickler(stream, protocol=5, buffer_callback=buffers.append)
    pickler.alignment = alignment
    pickler.dump(value)
    return [np.frombuffer(buffer, np.uint8) for buffer in [stream.getbuffer(), *buffers]]


def decode(frames: Sequence[np.ndarray]) -> Any:
    return pickle.loads(frames[0].data, buffers=frames[1:])


class _Pickler(cloudpickle.Pickler):
    alignment: int

    def reducer_override(self, value: Any) -> Any:
        if not isinstance(value, np.ndarray) or value.dtype.kind not in "biuf" or not value.size:
            return super().reducer_override(value)
        content = np.ascontiguousarray(value)
        rows = _rows_in_use(content)
        content = content if rows is None else content.take(rows, axis=0)
        buffer = pickle.PickleBuffer(content.reshape(-1).view(np.uint8).data)
        return _rebuild, (value.shape, value.dtype.str, rows, buffer, self.alignment)


def _rows_in_use(array: np.ndarray) -> np.ndarray | None:
    """The rows that are not all zero, if a sample says that the rest are worth leaving out."""
    if array.nbytes < _WORTH_THINNING_BYTES or len(array) >= 2**32:
        return None
    rows = array.reshape(len(array), -1)
    row_bytes = rows[0].nbytes
    # As integers, so that −0.0 and NaN are kept.
    bits = rows.view(np.uint64 if row_bytes % 8 == 0 else f"u{array.itemsize}")
    share = bits[:: max(1, len(bits) // _SAMPLED_ROWS)].any(axis=1).mean()
    if share * (row_bytes + 4) > row_bytes / 3:
        return None
    return np.flatnonzero(bits.any(axis=1)).astype(np.uint32)


def _rebuild(
    shape: tuple, dtype: str, rows: np.ndarray | None, buffer: Any, alignment: int
) -> np.ndarray:
    content = np.frombuffer(buffer, dtype)
    if rows is None and content.flags.writeable and content.ctypes.data % alignment == 0:
        return content.reshape(shape)
    size = int(np.prod(shape)) * content.itemsize
    padded = (np.empty if rows is None else np.zeros)(size + alignment, np.uint8)
    array = padded[-padded.ctypes.data % alignment :][:size].view(dtype).reshape(shape)
    if rows is None:
        array[...] = content.reshape(shape)
    else:
        array[rows] = content.reshape(len(rows), *shape[1:])
    return array
