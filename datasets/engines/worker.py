"""The tasks that workers run: load a run of rows, work on its shards, and add up results."""

import weakref
from collections.abc import Callable, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, NoReturn

import numpy as np
from distributed import get_worker

from lassoflow.core.memory import resident_under
from lassoflow.datasets.engines.connection import not_shared
from lassoflow.datasets.engines.scratch import Scratch
from lassoflow.datasets.engines.wire import decode, encode
from lassoflow.solvers.rows.executor import ByRow, Executor, add_up, thread_map
from lassoflow.solvers.rows.rowblocks import LazyBlock, load_shards

# Of a worker's memory limit. Dask starts to spill at 0.6, and pauses the worker at 0.8.
_HEAP_SHARE, _RESIDENT_SHARE = 0.2, 0.5

Frames = Sequence[np.ndarray]


@dataclass(frozen=True)
class ShardSource:
    """What a worker needs to load its part of the rows, which lie below `folder`."""

    folder: Path
    blocks: Sequence[LazyBlock]
    n_features: int
    heap_budget: int


@dataclass(frozen=True, eq=False)
class Call:
    """A call of an `Executor`'s method, with at most `n_buffers` shards at work."""

    method: Literal["collect", "total", "derive"]
    n_buffers: int | None
    work: Callable[..., Any]
    args: tuple

    @property
    def is_by_row(self) -> bool:
        return any(isinstance(arg, ByRow) for arg in self.args)

    def for_rows(self, rows: range) -> "Call":
        def cut(arg: Any) -> Any:
            by_row = isinstance(arg, ByRow)
            return ByRow(arg.of(rows.start, len(rows)), rows.start) if by_row else arg

        return replace(self, args=tuple(map(cut, self.args)))


@dataclass(frozen=True)
class WorkerShards:
    """The shards on one worker. Their `threads` end when the last executor that uses them goes."""

    executor: Executor
    rows: range
    memory_limit: int
    threads: object

    def __reduce__(self) -> NoReturn:
        raise TypeError("row blocks are loaded from the store; they are never moved or spilled")


def load_rows(source: ShardSource, parts: range, n_parts: int, memory_limit: int) -> WorkerShards:
    """Load `parts` of the `n_parts` equal parts of the rows, each as a shard with a thread."""
    worker, threads = get_worker(), ExitStack()
    if not source.folder.is_dir():
        raise not_shared(worker.address, source.folder)
    run = threads.enter_context(thread_map(len(parts)))
    budget = min(source.heap_budget, int(_HEAP_SHARE * memory_limit) or source.heap_budget)
    allocate = Scratch(Path(worker.local_directory), budget)
    weakref.finalize(allocate, threads.close)
    with _within(memory_limit):
        loaded = load_shards(source.blocks, source.n_features, parts, n_parts, run, allocate)
    return WorkerShards(*loaded, memory_limit, allocate)


def rows_of(shards: WorkerShards) -> range:
    return shards.rows


def work_on_rows(shards: WorkerShards, request: Frames) -> WorkerShards | Frames:
    call: Call = decode(request)
    executor = shards.executor.limited(call.n_buffers) if call.n_buffers else shards.executor
    with _within(shards.memory_limit):
        result = getattr(executor, call.method)(call.work, *call.args)
    return replace(shards, executor=result) if call.method == "derive" else encode(result)


def add_results(*parts: Frames) -> Frames:
    first, *others = parts
    # Adding is in place, and Dask may use a task's input again.
    return encode(add_up([decode([frame.copy() for frame in first]), *map(decode, others)]))


def _within(memory_limit: int) -> Any:
    return resident_under(_RESIDENT_SHARE * memory_limit) if memory_limit else nullcontext()
