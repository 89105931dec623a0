"""Feeds new files to the learner, and saves its state as it goes."""

import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa

from lassoflow.core.errors import Warn, log
from lassoflow.datasets.readers.opening import Source
from lassoflow.datasets.sampling import RowSampler
from lassoflow.datasets.source import tracing_cells
from lassoflow.models.folder import save_model
from lassoflow.solvers.rows.executor import read_ahead
from lassoflow.training.online.folder import Holdout, OnlineFolder
from lassoflow.training.online.learner import OnlineLearner, Pause, Setup, saved_ledger
from lassoflow.training.online.ledger import InputFile, Ledger, find_new
from lassoflow.training.online.reading import (
    BadFile,
    ConsumedFile,
    LabelledRows,
    NewRows,
    attributed_to,
)
from lassoflow.training.online.start import begin, starting_model
from lassoflow.training.settings import UpdateSettings

HOLDOUT_SHARE = 0.2
BATCHES_AHEAD = 3


@dataclass
class UpdateResult:
    """What an update consumed. `bad` stopped it; the files before that one have counted."""

    learner: OnlineLearner
    known: int
    consumed: list[ConsumedFile] = field(default_factory=list)
    newest: pa.Table | None = None
    bad: BadFile | None = None
    sampler: RowSampler = field(default_factory=lambda: RowSampler(2))
    class_rows: np.ndarray = field(default_factory=lambda: np.zeros(2, np.int64))

    @property
    def rows(self) -> int:
        return sum(file.rows for file in self.consumed)


def feed(settings: UpdateSettings, warn: Warn, folder: OnlineFolder) -> UpdateResult:
    """Learn from every file that the model in `folder` has not consumed."""
    parent = None if folder.state else starting_model(settings, folder)
    origin = Setup.read(folder.state).origin if folder.state else parent and parent.origin
    ledger = saved_ledger(folder.state) if folder.state else Ledger()
    new = find_new(settings.data, origin.layout if origin else None, ledger, folder.path)
    if folder.state is None and (replaced := folder.published()):
        save_model(replaced, folder.replaced)
        log.info(f"the model that was in {folder.path} is kept in {folder.replaced}")
    files, saved, bad = new.files, list[ConsumedFile](), None
    while True:
        if folder.state:
            learner = OnlineLearner.open(folder.state, settings.online)
        else:
            learner = begin(settings, warn, new.files, parent)
        learner.ledger.stamps.update(new.stamps)
        result = UpdateResult(learner, new.known, list(saved), bad=bad)
        try:
            _UpdateLoop(settings, folder, result, saved, files).feed(warn)
            return result
        except BadFile as error:
            bad = error
        # Some of its rows may be learned: go back to the saved state, and redo the files before it.
        names, done = [file.name for file in files], {file.name for file in saved}
        files = [file for file in files[: names.index(bad.name)] if file.name not in done]
        if not (files or saved):
            raise bad
        del learner, result


@dataclass
class _UpdateLoop:
    """Learns a holdout's worth of rows behind the reader, since any rows may be the last."""

    settings: UpdateSettings
    folder: OnlineFolder
    result: UpdateResult
    saved: list[ConsumedFile]
    files: Sequence[InputFile]

    def __post_init__(self) -> None:
        needs_holdout = self.settings.gated and not self.settings.data.test
        self.lag = self.settings.online.trial_rows if needs_holdout else 0
        self.waiting: deque[LabelledRows | ConsumedFile] = deque()
        self.waiting_rows = self.waiting_bytes = self.rows_read = 0
        self.saved_at = time.monotonic()

    def feed(self, warn: Warn) -> None:
        learner, compute = self.result.learner, self.settings.compute
        reading = NewRows(
            self.settings, warn, learner.setup.origin, learner.ledger, self.folder.rejects
        )
        items = reading.of(self.files)
        arriving = items if compute.n_jobs == 1 else read_ahead(items, BATCHES_AHEAD)
        with closing(arriving):
            for item in arriving:
                self.waiting.append(item)
                self._count(item, +1)
                self.rows_read += len(item) if isinstance(item, LabelledRows) else 0
                while self.waiting and self._can_spare(self.waiting[0], self.lag):
                    between_files = isinstance(self.waiting[0], ConsumedFile)
                    self._take_next()
                    waited = time.monotonic() - self.saved_at
                    if between_files and waited >= compute.checkpoint_seconds:
                        self._commit(None)
        holdout = self._holdout()
        while self.waiting:
            self._take_next()
        state, has_learned = self.folder.state, self.result.consumed != self.saved
        if holdout or has_learned or not state or Setup.read(state) != learner.setup:
            self._commit(holdout)

    def _can_spare(self, item: LabelledRows | ConsumedFile, kept: int) -> bool:
        if isinstance(item, ConsumedFile) or self.waiting_rows - len(item) >= kept:
            return True
        return self.waiting_bytes - item.table.nbytes > self.settings.compute.memory_budget // 4

    def _holdout(self) -> Holdout | None:
        """Learns up to the newest rows, and takes the holdout there."""
        size = min(self.lag, int(HOLDOUT_SHARE * self.rows_read), self.waiting_rows)
        if not size:
            return None
        while self._can_spare(self.waiting[0], size):
            self._take_next()
        first, *later = (item for item in self.waiting if isinstance(item, LabelledRows))
        excess, holdouts = max(0, self.waiting_rows - size), []
        newest = [first.slice(excess, len(first)), *later]
        self._take_next(
            (excess, lambda: holdouts.append(Holdout.before(newest, self.result.learner)))
        )
        return holdouts[0]

    def _take_next(self, pause: Pause | None = None) -> None:
        result, item = self.result, self.waiting.popleft()
        self._count(item, -1)
        if isinstance(item, ConsumedFile):
            result.learner.ledger.add(item.entry)
            result.consumed.append(item)
            return
        with attributed_to(item.file), tracing_cells(self._reopened(item.file)):
            result.learner.learn(item, pause)
        result.newest = item.table
        if self.settings.gated:  # for its gates
            result.sampler.add(item.table, item.codes)
            result.class_rows += np.bincount(item.codes, minlength=2)
        progress = f"learn: {result.learner.lanes.rows_seen:,} rows so far, now in {item.file}"
        log.info(progress, extra={"transient": True})

    def _reopened(self, name: str) -> Iterator[Source]:
        layout = self.result.learner.setup.origin.layout
        return (d.open(self.settings.data, layout) for d in self.files if d.name == name)

    def _count(self, item: LabelledRows | ConsumedFile, sign: int) -> None:
        if isinstance(item, LabelledRows):
            self.waiting_rows += sign * len(item)
            self.waiting_bytes += sign * item.table.nbytes

    def _commit(self, holdout: Holdout | None) -> None:
        def write(state: Path) -> None:
            self.result.learner.save(state)
            if holdout:
                holdout.save(state)

        self.folder.commit(write)
        self.saved[:], self.saved_at = self.result.consumed, time.monotonic()
