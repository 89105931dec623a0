"""A flow's run, which caches and times the stages that it performs."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Any, TypeVar

from lassoflow.configs.load import ignored_settings
from lassoflow.configs.schema import Config
from lassoflow.core.cache import CacheLimits, Output, keyed_folder, lease, remove_unless_leased
from lassoflow.core.errors import log
from lassoflow.core.home import cache_root, private_folder
from lassoflow.core.redaction import redacting_errors
from lassoflow.core.room import explaining_no_room
from lassoflow.datasets.engines.engine import Engine, engine_for
from lassoflow.datasets.source import Data, day_of, open_data
from lassoflow.tracking.prefect_ui import name_flow_run, prefect_flow_run, scheduled_time
from lassoflow.tracking.results import RunRecord
from lassoflow.training.pace import Pace
from lassoflow.training.runner import Checkpoint, Runner
from lassoflow.training.settings import Settings

T = TypeVar("T")


@dataclass
class Run(RunRecord, Runner):
    """A run in progress, with its data and engine. `open_run` makes one."""

    settings: Settings
    data: Data
    engine: Engine
    _leases: ExitStack
    _after_leases: ExitStack
    uses_cache: bool = False
    pace: Pace = field(default_factory=Pace)

    def perform(self, name: str, activity: str, work: Callable[[], T]) -> T:
        """Times the work. Inside a Prefect flow run, it also becomes a task."""

        def traced() -> T:
            with redacting_errors(), self.data.tracing():
                return work()

        log.info("%s: %s", name, activity, extra={"transient": True})
        started = time.perf_counter()
        result = _as_task(traced, name)()
        self.seconds[name] = time.perf_counter() - started
        ending = "reused" if name in self.reused else "done"
        outlook = self.pace.after(name, self.seconds, self.reused)
        log.info(
            "%s: %s in %.1f s%s",
            name,
            ending,
            self.seconds[name],
            outlook,
            extra={"finished": name},
        )
        return result

    def entry(self, name: str, key: str, build: Callable[[Path], object]) -> Path:
        self._leased(name, key)
        folder, reused = keyed_folder(cache_root() / name, key, build)
        if reused:
            self.reused.append(name)
        return folder

    def checkpoint(self, name: str, key: str) -> Checkpoint:
        seconds = self.settings.compute.checkpoint_seconds
        return Checkpoint(self._leased("checkpoint", key), seconds, name)

    def drop_at_end(self, output: Output) -> None:
        self._after_leases.callback(remove_unless_leased, output.folder)

    def _leased(self, name: str, key: str) -> Path:
        """The path of a cache entry, which pruning spares until the run ends."""
        self.uses_cache = True
        with explaining_no_room(root := cache_root() / name):
            private_folder(cache_root())
            return self.hold(root / key)

    def hold(self, folder: Path) -> Path:
        """Until the run ends, neither pruning nor `tracking.keep_days` deletes this folder."""
        self._leases.enter_context(lease(folder.parent, folder.name))
        return folder

    def set_date(self, day: date | None) -> None:
        """Note the date of the newest data, if it has one, and name the flow run by it."""
        self.data_date = day
        name_flow_run(day or run_day())

    def warn_of_ignored(self, reason: str, *patterns: str) -> None:
        self.warn(*ignored_settings(self.config, reason, *patterns))


@contextmanager
def open_run(config: Config, day: date | None = None, **options: Any) -> Iterator[Run]:
    """A run whose data paths have its day filled in. `options` are those of `open_data`."""
    with (
        open_data(config.data, day=day or run_day(), **options) as data,
        ExitStack() as after_leases,
        ExitStack() as leases,
    ):
        config = config.model_copy(update={"data": data.config})
        settings, engine = Settings.of(config), engine_for(config.compute)
        run = Run(
            config, settings, data, engine, leases, after_leases, warnings=list(data.warnings)
        )
        run.set_date(max((d for split in data.splits for d in data.days(split)), default=None))
        limits = CacheLimits.of_environment()
        try:
            yield run
        finally:
            if run.uses_cache:  # and it still holds its own entries, which therefore stay
                limits.enforce(cache_root())


def run_day() -> date:
    """The day for which the flow run or its parent was due, however late it is; else today."""
    return day_of(scheduled_time())


def _as_task(function: Callable[..., T], name: str) -> Callable[..., T]:
    if prefect_flow_run() is None:
        return function
    from prefect import task
    from prefect.cache_policies import NO_CACHE

    # Keyed folders do the caching, so Prefect neither hashes inputs nor pickles results.
    return task(name=name, task_run_name=name, cache_policy=NO_CACHE, persist_result=False)(
        function
    )
