"""The rows that one worker holds, and the shards derived from them."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, NoReturn

import numpy as np

from lassoflow.datasets.rowblocks import weigh_classes
from lassoflow.datasets.scratch import Scratch
from lassoflow.datasets.store import BlockFile, BlockStore, StoreManifest
from lassoflow.solvers.batch.crew import ByRow, LocalCrew, Map, serial_map
from lassoflow.solvers.batch.shard import Shard
from lassoflow.solvers.csr import CsrBlock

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
