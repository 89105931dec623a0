"""Runs block tasks in waves, and prepares the next wave while the engine works on one."""

from collections.abc import Callable, Generator, Iterable
from typing import TypeVar

from lassoflow.core.errors import InputError
from lassoflow.datasets.engines.engine import Engine
from lassoflow.solvers.rows.executor import read_ahead

T = TypeVar("T")


def map_in_waves(
    engine: Engine, work: Callable[..., T], calls: Iterable[tuple], size: int
) -> Generator[T, None, None]:
    """Run `work` on `size` calls at a time. Closing it stops the thread that reads ahead."""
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
