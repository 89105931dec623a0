"""What stages share: the run they belong to, their decorator, and their keyed folders."""

import functools
import hashlib
import json
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

from pydantic_core import to_jsonable_python

from lassoflow.configs.schema import Config
from lassoflow.core.errors import log
from lassoflow.core.home import cache_root
from lassoflow.core.redaction import redacting_errors
from lassoflow.datasets import keyed_folder

# Raise it when the content of any stage's folder changes form.
FORMAT_VERSION = 1

P = ParamSpec("P")
T = TypeVar("T")


@dataclass(frozen=True)
class Output:
    """A stage's result on disk. Its key covers everything that went into it."""

    folder: Path
    key: str


class Run:
    """One run's settings, and what its stages report besides their results."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.seconds: dict[str, float] = {}
        self.reused: list[str] = []
        self.warnings: list[str] = []

    def warn(self, *messages: str) -> None:
        for message in messages:
            if message not in self.warnings:
                self.warnings.append(message)
                log.warning(message)

    def output(
        self, name: str, inputs: list[Any], build: Callable[[Path], Any], root: Path | None = None
    ) -> Output:
        """The folder that `build` fills, unless an earlier run did so from the same inputs."""
        key = key_of(inputs)
        folder, reused = keyed_folder(root or cache_root() / name, key, build)
        if reused:
            self.reused.append(name)
        return Output(folder, key)


def key_of(inputs: list[Any]) -> str:
    values = to_jsonable_python([version("lassoflow"), FORMAT_VERSION, inputs])
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:24]


def stage(
    name: str, activity: str
) -> Callable[[Callable[Concatenate[Run, P], T]], Callable[Concatenate[Run, P], T]]:
    """Times a function of a `Run`. Inside a Prefect flow run, it also becomes a task."""

    def decorate(function: Callable[Concatenate[Run, P], T]) -> Callable[Concatenate[Run, P], T]:
        @functools.wraps(function)
        def timed(run: Run, /, *args: P.args, **kwargs: P.kwargs) -> T:
            log.info("%s: %s", name, activity, extra={"transient": True})
            started = time.perf_counter()
            result = _as_task(function, name)(run, *args, **kwargs)
            run.seconds[name] = time.perf_counter() - started
            ending = "reused" if name in run.reused else "done"
            log.info("%s: %s in %.1f s", name, ending, run.seconds[name], extra={"finished": name})
            return result

        return timed

    return decorate


def prefect_flow_run() -> Any:
    """The flow run that this code is inside, found without importing Prefect for nothing."""
    if "prefect.context" not in sys.modules:
        return None
    from prefect.context import FlowRunContext

    context = FlowRunContext.get()
    return context.flow_run if context else None


def _as_task(function: Callable[..., T], name: str) -> Callable[..., T]:
    if prefect_flow_run() is None:
        return function
    from prefect import task
    from prefect.cache_policies import NO_CACHE

    # Keyed folders do the caching, so Prefect neither hashes inputs nor pickles results.
    return task(name=name, task_run_name=name, cache_policy=NO_CACHE, persist_result=False)(
        redacting_errors()(function)
    )
