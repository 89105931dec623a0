"""The stages of a backtest: finding the periods, and running the job before each of them."""

import logging
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from lassoflow.configs.schema import Config
from lassoflow.core.errors import InputError, counted, log
from lassoflow.core.storage import write_checked
from lassoflow.datasets.job_history import JobHistory, job_history_of
from lassoflow.datasets.periods import Period
from lassoflow.datasets.readers.reader import Scoring
from lassoflow.datasets.source import LONGEST_WINDOW, open_data
from lassoflow.models.output import whole_file
from lassoflow.tasks.stage import Run, open_run, run_day
from lassoflow.tracking.backtests import Backtest, write_backtest
from lassoflow.tracking.tracker import Tracker
from lassoflow.training.backtest import Replay, ScoredPeriod, score_period
from lassoflow.training.procedure import read_rows, with_family
from lassoflow.training.results import Trained
from lassoflow.training.runner import stage

USUAL_PERIODS = 10


@dataclass(frozen=True)
class Wanted:
    """How many periods to score, how long each is, and the windows to compare with the job's."""

    periods: int | None = None
    every: str | None = None
    windows: Sequence[float] = ()

    def __post_init__(self) -> None:
        if self.periods is not None and self.periods < 1:
            raise InputError(f"--periods must be at least 1, not {self.periods}")
        for window in self.windows:
            if not 0 < window < math.inf:
                raise InputError(f"a window's length must be a positive number, not {window:g}")


@stage("periods", "finding the periods")
def find_periods(run: Run, config: Config, wanted: Wanted) -> tuple[JobHistory, list[Period]]:
    """`config` still has `{date}` in its paths. Unasked, at most half of the periods are scored."""
    with _quietly("periods"):
        rows = read_rows(replace(run, warnings=[]), run.data).ingested
    most = wanted.periods or USUAL_PERIODS
    history = job_history_of(
        config.data, run_day(), run.data, rows, 2 * most, wanted.every, run.warn
    )
    available = len(history.periods)
    count = min(most, available - 1 if wanted.periods else available // 2)
    if wanted.periods and count < most:
        run.warn(f"the data has only {counted(count, 'period')} after its first; see --every")
    if history.column is None and max(wanted.windows, default=0) > LONGEST_WINDOW:
        raise InputError(f"a window of dated files is at most {LONGEST_WINDOW:,} days long")
    for name in history.ignored:
        run.warn(f"data.{name} was ignored: it cannot be moved back in time with the rest")
    periods = history.periods[-count:]
    if not (rows.target.classes or config.data.family):
        history = _with_one_family(run.config, history, periods[0], wanted)
    return history, periods


def _with_one_family(
    config: Config, history: JobHistory, first: Period, wanted: Wanted
) -> JobHistory:
    """That of all the data, so that it takes every period's labels and their deviances compare."""
    start = first.start - config.split.gap * history.unit
    data, day, during = history.since(start, max(wanted.windows, default=0))
    with (
        _quietly("periods"),
        open_run(config.model_copy(update={"data": data}), day, during=during) as run,
    ):
        family = with_family(run, read_rows(run, run.data)).ingested.target.family
    return replace(history, config=history.config.model_copy(update={"family": family}))


@stage("replay", "training before each period")
def replay(
    run: Run,
    train: Callable[[Run], Trained],
    history: JobHistory,
    periods: list[Period],
    windows: Sequence[float],
) -> list[Replay]:
    """The job as it is, and then with each window. A period counts only if all of them have it."""
    replays = [Replay(window, []) for window in [None, *sorted(set(windows))]]
    failures = {}
    for number, period in enumerate(periods, 1):
        title, scored = f"period {number} of {len(periods)}, {period}", []
        try:
            for job in replays:
                with _quietly(title):
                    scored.append(_replayed(run.config, train, history, period, job.window))
        except InputError as error:
            which = f" with a window of {job.window:g}" if job.window else ""
            failures[period] = f"the period of {period} cannot be scored{which}: {error}"
            continue
        for job, found in zip(replays, scored, strict=True):
            job.periods.append(found)
            run.warn(*(f"in the period of {period}, {omission}" for omission in found.omissions))
        log.info(f"{title}: {'reused' if all(found.reused for found in scored) else 'trained'}")
    if len(failures) == len(periods):
        raise InputError(failures[periods[-1]])
    newest = replays[0].periods[-1]
    run.warn(*failures.values(), *(f"before {newest.period}: {said}" for said in newest.warnings))
    return replays


def _replayed(
    config: Config,
    train: Callable[[Run], Trained],
    history: JobHistory,
    period: Period,
    window: float | None,
) -> ScoredPeriod:
    # A gap says how long labels take to be known, so the job had none from just before the period.
    data, day, during = history.before(period.start - config.split.gap * history.unit, window)
    with open_run(config.model_copy(update={"data": data}), day, during=during) as run:
        # What each column is worth changes no model, and a backtest does not show it.
        run.settings = replace(run.settings, measures_columns=False)
        trained = train(run)
        if not (trained.data.target.classes or data.family):
            raise InputError("the labels before it look like amounts; set data.family=logistic")
        data, day, during = history.during(period)
        skipping = {"on_bad_rows": data.on_bad_rows, "max_bad_share": data.max_bad_share}
        data, layout = data.for_scoring().model_copy(update=skipping), trained.data.ingested.layout
        with open_data(data, trained=layout, day=day, during=during) as later:
            source, by_files = later.source(), history.column is None
            learned = {file.name for file in run.data.files()[0]}
            if by_files and (shared := learned.intersection(source.files)):
                raise InputError(f"{min(shared)} also holds earlier rows; see --every")
            batches = source.batches(scoring=Scoring(every_row=False), dated=True)
            scored = score_period(trained, period, batches, config.choice, by_files)
    return replace(scored, reused={"search", "refine"} <= {*run.reused}, warnings=run.warnings)


@contextmanager
def _quietly(title: str) -> Iterator[None]:
    """This thread's messages pass as progress, since every period would print much the same."""
    thread = threading.get_ident()

    def as_progress(record: logging.LogRecord) -> bool:
        if record.thread != thread:
            return True
        record.msg, record.args, record.transient = f"{title}: {record.getMessage()}", (), True
        return record.levelno < logging.WARNING

    log.addFilter(as_progress)
    try:
        yield
    finally:
        log.removeFilter(as_progress)


@stage("report", "logging and drawing the periods")
def record_backtest(run: Run, tracker: Tracker, result: Backtest, out: Path | None) -> None:
    from lassoflow.tracking.report.backtest import render_backtest  # loads matplotlib

    page = render_backtest(result)
    write_checked(result.report, page.encode(), durable=True)
    if out:
        with whole_file(out, run.data) as file:
            file.write(page.encode())
    write_backtest(tracker, result)
    tracker.log_text("backtest.html", page)
