"""Block tasks whose calls are made one by one, while the engine works on earlier ones."""

from collections.abc import Callable, Generator, Iterable
from typing import TypeVar

from lassoflow.core.errors import InputError
from lassoflow.datasets.engines.engine import Engine
from lassoflow.solvers.rows.executor import read_ahead

T = TypeVar("T")

WAVE_CALLS = 32


def map_in_waves(
    engine: Engine, work: Callable[..., T], calls: Iterable[tuple]
) -> Generator[T, None, None]:
    """`map_blocks`, for calls that take time and disk space to make. Close it to stop that."""
    for wave in filter(None, read_ahead(_waves(calls))):
        yield from engine.map_blocks(work, wave)


def _waves(calls: Iterable[tuple]) -> Generator[list[tuple], None, None]:
    wave: list[tuple] = []
    try:
        for call in calls:
            wave.append(call)
            if len(wave) == WAVE_CALLS:
                yield wave
                wave = []
    except InputError:
        yield wave  # it may hold an earlier error
        raise
    yield wave
