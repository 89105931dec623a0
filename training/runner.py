"""What the procedure runs on. A `Runner` decides where results are kept, and who is told."""

import functools
import hashlib
import json
import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

import numpy as np
from pydantic_core import to_jsonable_python

from lassoflow.core.cache import Output
from lassoflow.core.errors import Warn, log
from lassoflow.core.storage import pack_arrays, remove, unpack_arrays, write_checked
from lassoflow.datasets.engines.engine import Engine
from lassoflow.solvers.interface import Arrays
from lassoflow.training.settings import Settings

P = ParamSpec("P")
R = TypeVar("R", bound="Runner")
T = TypeVar("T")


def key_of(inputs: Iterable[Any]) -> str:
    """A hash of the inputs and of lassoflow's version. An input with a `key` counts as that key."""
    values = [version("lassoflow"), *(getattr(value, "key", value) for value in inputs)]
    return hashlib.sha256(json.dumps(to_jsonable_python(values)).encode()).hexdigest()[:24]


@dataclass
class Checkpoint:
    """Only the builder of the stage's cache entry writes it, so it needs no lock of its own."""

    folder: Path
    every_seconds: float
    stage: str = "search"
    _saved_at: float = field(default_factory=time.monotonic)

    def load(self) -> Arrays | None:
        if not (file := self.folder / "state.npz").exists():
            return None
        with suppress(Exception):  # its CRCs find damage, which fails in many ways
            arrays = unpack_arrays(file.read_bytes())
            log.info(f"{self.stage}: resuming from a checkpoint")
            return arrays
        log.warning(f"the {self.stage}'s checkpoint is damaged, so the {self.stage} starts again")
        return None

    def save_if_due(self, state: Callable[[], dict[str, np.ndarray]]) -> None:
        if time.monotonic() - self._saved_at >= self.every_seconds:
            write_checked(self.folder / "state.npz", pack_arrays(state()))
            self._saved_at = time.monotonic()


class Runner(ABC):
    """A flow's `Run` caches and times the stages. An estimator's `ScratchRunner` does neither."""

    settings: Settings
    engine: Engine

    @abstractmethod
    def warn(self, *messages: str) -> None: ...

    @abstractmethod
    def entry(self, name: str, key: str, build: Callable[[Path], object]) -> Path:
        """The folder that `build` fills, or has filled before under this key."""

    @abstractmethod
    def checkpoint(self, name: str, key: str) -> Checkpoint: ...

    @abstractmethod
    def drop_at_end(self, output: Output) -> None:
        """Keep this output only for as long as the run lasts."""

    def perform(self, name: str, activity: str, work: Callable[[], T]) -> T:
        return work()

    def output(self, name: str, write: Callable[..., object], *inputs: Any, **means: Any) -> Output:
        """The folder that `write(folder, *inputs, **means)` fills, under the key of `inputs`.

        `write` must be a function of its arguments alone. `means`, such as an engine, say only
        where and how fast the work is done.
        """
        key = key_of(inputs)
        return Output(self.entry(name, key, lambda folder: write(folder, *inputs, **means)), key)

    def resumable(
        self, name: str, write: Callable[..., object], *inputs: Any, **means: Any
    ) -> Output:
        """As `output`, for a `write` that also takes a `checkpoint`."""
        checkpoint = self.checkpoint(name, key_of(inputs))
        output = self.output(name, write, *inputs, checkpoint=checkpoint, **means)
        remove(checkpoint.folder)
        return output


@dataclass
class ScratchRunner(Runner):
    """Does every step afresh, in a folder that the caller deletes."""

    settings: Settings
    engine: Engine
    folder: Path
    on_warning: Warn

    def warn(self, *messages: str) -> None:
        for message in messages:
            self.on_warning(message)

    def entry(self, name: str, key: str, build: Callable[[Path], object]) -> Path:
        (folder := self.folder / name / key).mkdir(parents=True)
        build(folder)
        return folder

    def checkpoint(self, name: str, key: str) -> Checkpoint:
        return Checkpoint(self.folder / "checkpoint", math.inf, name)

    def drop_at_end(self, output: Output) -> None:
        """The caller deletes them all."""


def stage(
    name: str, activity: str
) -> Callable[[Callable[Concatenate[R, P], T]], Callable[Concatenate[R, P], T]]:
    """Names a function of a runner as a stage, which that runner then performs."""

    def decorate(function: Callable[Concatenate[R, P], T]) -> Callable[Concatenate[R, P], T]:
        @functools.wraps(function)
        def performed(run: R, /, *args: P.args, **kwargs: P.kwargs) -> T:
            return run.perform(name, activity, lambda: function(run, *args, **kwargs))

        return performed

    return decorate
