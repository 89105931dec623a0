"""The stages that find new files and feed them to the learner."""

import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from lassoflow.configs.schema import Config
from lassoflow.core.errors import log
from lassoflow.datasets.demo import located
from lassoflow.datasets.readers import Source
from lassoflow.datasets.tracing import tracing_cells
from lassoflow.models.folder import save_model
from lassoflow.models.model import Model
from lassoflow.models.online.files import Delivery, Inbox, find_new
from lassoflow.models.online.folder import OnlineFolder, Trial
from lassoflow.models.online.learner import Pause, Setup, Stream, saved_ledger
from lassoflow.models.online.ledger import Ledger
from lassoflow.models.online.reading import BadFile, Consumed, Reading, blaming, read_ahead
from lassoflow.models.online.shuffle import Labelled
from lassoflow.models.online.start import begin, starting_model
from lassoflow.tasks.stage import Run, stage

TRIAL_SHARE = 0.2


@dataclass
class Fed:
    """What an update consumed. `bad` stopped it; the files before that one have counted."""

    stream: Stream
    known: int
    consumed: list[Consumed] = field(default_factory=list)
    newest: Labelled | None = None
    bad: BadFile | None = None

    @property
    def rows(self) -> int:
        return sum(file.rows for file in self.consumed)


@stage("learn", "learning from the new files")
def learn(run: Run, folder: OnlineFolder) -> Fed:
    config = run.config
    parent = None if folder.state else starting_model(config, folder)
    inbox = _inbox(config, folder, parent)
    if folder.state is None and (replaced := folder.published()):
        save_model(replaced, folder.replaced)
        log.info(f"the model that was in {folder.path} is kept in {folder.replaced}")
    deliveries, saved, bad = inbox.deliveries, list[Consumed](), None
    while True:
        if folder.state:
            stream = Stream.open(folder.state, config.online.model_copy(update={"start": None}))
        else:
            stream = begin(run, inbox.deliveries, parent)
        stream.ledger.stamps.update(inbox.stamps)
        fed = Fed(stream, inbox.known, list(saved), bad=bad)
        try:
            _Feeder(run, folder, fed, saved, deliveries).feed()
            return fed
        except BadFile as error:
            bad = error
        # Some of its rows may be learned: go back to the saved state, and redo the files before it.
        names, done = [d.name for d in deliveries], {file.name for file in saved}
        deliveries = [d for d in deliveries[: names.index(bad.name)] if d.name not in done]
        if not (deliveries or saved):
            raise bad
        del stream, fed


def _inbox(config: Config, folder: OnlineFolder, parent: Model | None) -> Inbox:
    origin = Setup.read(folder.state).origin if folder.state else parent.origin if parent else None
    ledger = saved_ledger(folder.state) if folder.state else Ledger()
    return find_new(located(config.data), origin.layout if origin else None, ledger, folder.path)


class _Feeder:
    """Lags behind the reader by the rows of a trial, since any rows may turn out the newest."""

    def __init__(
        self,
        run: Run,
        folder: OnlineFolder,
        fed: Fed,
        saved: list[Consumed],
        deliveries: Sequence[Delivery],
    ) -> None:
        self.run, self.folder, self.fed, self.saved = run, folder, fed, saved
        self.deliveries = deliveries
        config = run.config
        needs_trial = config.registry.enabled and not config.data.test
        self.lag = config.online.trial_rows if needs_trial else 0
        self.waiting: deque[Labelled | Consumed] = deque()
        self.waiting_rows = self.waiting_bytes = self.rows_read = 0
        self.saved_at = time.monotonic()

    def feed(self) -> None:
        stream, compute = self.fed.stream, self.run.config.compute
        reading = Reading(self.run, stream.setup.origin, stream.ledger, self.folder.rejects)
        items = reading.of(self.deliveries)
        with closing(items if compute.n_jobs == 1 else read_ahead(items)) as arriving:
            for item in arriving:
                self.waiting.append(item)
                self._count(item, +1)
                self.rows_read += len(item) if isinstance(item, Labelled) else 0
                while self.waiting and self._can_spare(self.waiting[0], self.lag):
                    between_files = isinstance(self.waiting[0], Consumed)
                    self._take_next()
                    waited = time.monotonic() - self.saved_at
                    if between_files and waited >= compute.checkpoint_seconds:
                        self._commit(None)
        trial = self._trial()
        while self.waiting:
            self._take_next()
        state = self.folder.state
        if (
            trial
            or self.fed.consumed != self.saved
            or not state
            or Setup.read(state) != stream.setup
        ):
            self._commit(trial)

    def _can_spare(self, item: Labelled | Consumed, kept: int) -> bool:
        if isinstance(item, Consumed) or self.waiting_rows - len(item) >= kept:
            return True
        return self.waiting_bytes - item.table.nbytes > self.run.config.compute.memory_budget // 4

    def _trial(self) -> Trial | None:
        """Learns up to the newest rows, and takes the trial there."""
        size = min(self.lag, int(TRIAL_SHARE * self.rows_read), self.waiting_rows)
        if not size:
            return None
        while self._can_spare(self.waiting[0], size):
            self._take_next()
        first, *later = (item for item in self.waiting if isinstance(item, Labelled))
        excess, trials = max(0, self.waiting_rows - size), []
        newest = [first.slice(excess, len(first)), *later]
        self._take_next((excess, lambda: trials.append(Trial.before(newest, self.fed.stream))))
        return trials[0]

    def _take_next(self, pause: Pause | None = None) -> None:
        fed, item = self.fed, self.waiting.popleft()
        self._count(item, -1)
        if isinstance(item, Consumed):
            fed.stream.ledger.add(item.receipt)
            fed.consumed.append(item)
            return
        with blaming(item.file), tracing_cells(self._reopened(item.file)):
            fed.stream.learn(item, pause)
        fed.newest = item
        progress = f"learn: {fed.stream.lanes.rows_seen:,} rows so far, now in {item.file}"
        log.info(progress, extra={"transient": True})

    def _reopened(self, name: str) -> Iterator[Source]:
        layout = self.fed.stream.setup.origin.layout
        return (d.open(self.run.config.data, layout) for d in self.deliveries if d.name == name)

    def _count(self, item: Labelled | Consumed, sign: int) -> None:
        if isinstance(item, Labelled):
            self.waiting_rows += sign * len(item)
            self.waiting_bytes += sign * item.table.nbytes

    def _commit(self, trial: Trial | None) -> None:
        def write(state: Path) -> None:
            self.fed.stream.save(state)
            if trial:
                trial.save(state)

        self.folder.commit(write)
        self.saved[:], self.saved_at = self.fed.consumed, time.monotonic()
