"""Block tasks whose calls are made one by one, while the engine works on earlier ones."""

from collections.abc import Callable, Generator, Iterable
from typing import TypeVar

from lassoflow.core.errors import InputError
from lassoflow.datasets.engines.engine import Engine
from lassoflow.solvers.rows.executor import read_ahead

T = TypeVar("T")


def map_in_waves(
    engine: Engine, work: Callable[..., T], calls: Iterable[tuple], size: int
) -> Generator[T, None, None]:
    """`map_blocks` of `size` calls at a time, as a thread makes the next. Close it to stop that."""
    for wave in filter(None, read_ahead(_waves(calls, size))):
        yield from engine.map_blocks(work, wave)


def _waves(calls: Iterable[tuple], size: int) -> Generator[list[tuple], None, None]:
    wave: list[tuple] = []
    try:
        for call in calls:
            wave.append(call)
            if len(wave) == size:
                yield wave
                wave = []
    except InputError:
        yield wave  # it may hold an earlier error
        raise
    yield wave
