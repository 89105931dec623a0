"""Runs work on shards of rows, in threads here or on a cluster's workers."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import joblib
import numpy as np

# Calls a function on each item, perhaps in parallel, and lists the results in order.
Map = Callable[[Callable[[Any], Any], Iterable[Any]], list[Any]]

_WORTH_SPLITTING = 1 << 18
_RANGE_ROWS, _MOST_RANGES = 1 << 15, 256


class Executor(Protocol):
    """Shards in row order. Each method calls `work(shard, *args)` on all of them.

    A cluster may divide the rows afresh between any two calls, and repeat a call. So `work` keeps
    no state in its shard, and the arguments of `derive` must not change afterwards.
    """

    @property
    def n_buffers(self) -> int:
        """How many shards' results one machine holds at once."""

    def collect(self, work: Callable[..., Any], *args: Any) -> list[Any]:
        """The results, in row order."""

    def total(self, work: Callable[..., Any], *args: Any) -> Any:
        """The sum of the results (arrays, or tuples of them), added in a fixed order."""

    def derive(self, work: Callable[..., Any], *args: Any) -> "Executor":
        """An executor whose shards are the results, each left where it was made."""

    def limited(self, n_buffers: int) -> "Executor":
        """The same shards, with no more than `n_buffers` at work on one machine."""


@dataclass(frozen=True)
class ByRow:
    """An argument with an entry for each row. A cluster sends each worker only its own rows'."""

    values: np.ndarray
    first_row: int = 0

    def of(self, first_row: int, n_rows: int) -> np.ndarray:
        return self.values[first_row - self.first_row :][:n_rows]


def serial_map(function: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    return [function(item) for item in items]


def over_ranges(run: Map, n_rows: int, work: Callable[[int, int], Any]) -> list[Any]:
    """`work(start, stop)` on consecutive ranges of rows, on threads if there are several."""
    n_ranges = min(n_rows // _RANGE_ROWS, _MOST_RANGES)
    if n_ranges < 2:
        return [work(0, n_rows)]
    return run(
        lambda k: work(n_rows * k // n_ranges, n_rows * (k + 1) // n_ranges), range(n_ranges)
    )


def count_threads(n_jobs: int | None) -> int:
    """None and −1 mean every core that this process may use, −2 all but one, and so on."""
    return int(joblib.effective_n_jobs(-1 if n_jobs is None else n_jobs))


@contextmanager
def thread_map(n_threads: int) -> Iterator[Map]:
    """A `Map` over this many threads, the caller's among them."""
    if n_threads == 1:
        yield serial_map
        return
    with ThreadPoolExecutor(n_threads - 1, thread_name_prefix="lassoflow") as pool:
        yield partial(_share_out, pool, n_threads)


def _share_out(
    pool: ThreadPoolExecutor, n_threads: int, function: Callable[[Any], Any], items: Iterable[Any]
) -> list[Any]:
    """The calling thread works too, so a short job never waits for a sleeping one to wake."""
    waiting = deque(enumerate(items))
    results: list[Any] = [None] * len(waiting)

    def work() -> None:
        try:
            while True:
                try:
                    position, item = waiting.popleft()
                except IndexError:
                    return
                results[position] = function(item)
        finally:
            waiting.clear()  # an error or Ctrl-C stops the other threads too

    helpers = [pool.submit(work) for _ in range(min(n_threads, len(results)) - 1)]
    try:
        work()
    finally:  # so that no thread is still writing when the caller cleans up after an error
        started = wait([helper for helper in helpers if not helper.cancel()]).done
    for helper in started:
        helper.result()
    return results


def read_ahead(items: Generator[Any, None, None], count: int = 1) -> Generator[Any, None, None]:
    """The items, none of which is None. A thread makes the next `count` while one is in use."""
    with closing(items):
        pool = ThreadPoolExecutor(1, thread_name_prefix="lassoflow")
        coming = deque(pool.submit(next, items, None) for _ in range(count))
        try:
            while (item := coming.popleft().result()) is not None:
                coming.append(pool.submit(next, items, None))
                yield item
        finally:
            pool.shutdown(cancel_futures=True)


@dataclass(frozen=True)
class LocalExecutor:
    """Shards in this process, worked in waves of `n_buffers`."""

    shards: Sequence[Any]
    run: Map
    n_buffers: int

    def collect(self, work: Callable[..., Any], *args: Any) -> list[Any]:
        return self.run(lambda shard: work(shard, *args), self.shards)

    def total(self, work: Callable[..., Any], *args: Any) -> Any:
        parts: list[Any] = []
        for start in range(0, len(self.shards), self.n_buffers):
            wave = self.shards[start : start + self.n_buffers]
            parts += self.run(lambda shard: work(shard, *args), wave)
            parts = [add_up(parts, self.run)]
        return parts[0]

    def derive(self, work: Callable[..., Any], *args: Any) -> "LocalExecutor":
        return LocalExecutor(self.collect(work, *args), self.run, self.n_buffers)

    def limited(self, n_buffers: int) -> "LocalExecutor":
        return LocalExecutor(self.shards, self.run, max(1, min(self.n_buffers, n_buffers)))


def add_up(parts: Sequence[Any], run: Map = serial_map) -> Any:
    """Add the later parts into the first, and return it."""
    first, *rest = parts
    if not rest:
        return first
    if isinstance(first, tuple):
        return tuple(add_up(fields, run) for fields in zip(*parts, strict=True))

    def add_slice(rows: slice) -> None:
        for part in rest:
            first[rows] += part[rows]

    if first.size >= _WORTH_SPLITTING:
        edges = np.linspace(0, len(first), len(parts) + 1).astype(int)
        run(add_slice, map(slice, edges, edges[1:]))
    else:
        add_slice(slice(None))
    return first
