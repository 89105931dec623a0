"""A job's data through time: its periods, what the job read before each, and each one's rows."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, timedelta
from typing import NamedTuple

import numpy as np

from lassoflow.configs.data import DataConfig, paths_of
from lassoflow.core.errors import InputError, Warn, counted
from lassoflow.datasets.dates import SECONDS_A_DAY
from lassoflow.datasets.features.cells import Cells
from lassoflow.datasets.ingestion.parts import Ingested
from lassoflow.datasets.periods import Length, Period, cadence, fitting_length, named_length
from lassoflow.datasets.readers import layout
from lassoflow.datasets.source import (
    LONGEST_WINDOW,
    Data,
    dated_paths,
    open_data,
    window_of,
    with_window,
)
from lassoflow.datasets.splits import SplitRule
from lassoflow.datasets.time_range import EPOCH, TimeRange, seconds_of

_FEWEST_FILE_DAYS = 4  # with fewer, a time column gives better periods
_HELD_OUT = "validation", "test"


class _ShorterThanFiles(InputError):
    """Only a time column could give periods as short as those that are asked for."""


class Reading(NamedTuple):
    """The arguments with which `open_data` gives the data of some times."""

    config: DataConfig
    day: date
    during: TimeRange | None = None


@dataclass(frozen=True)
class JobHistory(ABC):
    """`job_history_of` finds the kind that suits a job.

    Attributes
    ----------
    config, today : the job's data, with `{date}` still in its paths, and the day that this means.
    length, periods : how time is cut, and the periods that have data, the earliest first.
    """

    config: DataConfig
    today: date
    length: Length
    periods: list[Period]

    @abstractmethod
    def before(self, end: float, window: float | None) -> Reading:
        """What the job read when its data ended there; with a `window`, only so far back."""

    @abstractmethod
    def during(self, period: Period) -> Reading:
        """The rows of a period."""

    def since(self, start: float, window: float) -> Reading:
        """Today's data, and what the job read for `start` and later, even with that `window`."""
        return self.before(self.periods[-1].end, None)

    @property
    def column(self) -> str | None:
        """The column that tells the rows' times, or None if their files' paths do."""
        return None

    @property
    def unit(self) -> float:
        """What windows and `split.gap` count in: days, or else the time column's own units."""
        return SECONDS_A_DAY if self.length.name else 1

    @property
    def ignored(self) -> list[str]:
        """The settings of held-out files that cannot be moved back in time."""
        return [name for name in _HELD_OUT if getattr(self.config, name)]


@dataclass(frozen=True)
class Window(JobHistory):
    """Paths that hold `{date}`. The job is run as on an earlier day, so it has that day's keys.

    `days` holds the start of each day that has files.
    """

    days: np.ndarray

    def before(self, end: float, window: float | None) -> Reading:
        config = self.config.model_copy(update=dict.fromkeys(self.ignored))
        if window is not None:
            config = _with_days(config, math.ceil(window), _lag(config, "path"))
        elif not any(map(_is_window, paths_of(config.path or ()))):
            # A job that reads one day's file runs only when there is one.
            end = max(self.days[self.days < end], default=end - self.unit) + self.unit
        return Reading(config, _day_before(end) - timedelta(_lag(config, "path", *_HELD_OUT)))

    def during(self, period: Period) -> Reading:
        count, lag = round((period.end - period.start) / self.unit), _lag(self.config, "path")
        config = _with_days(self.config, count, lag).model_copy(update=dict.fromkeys(_HELD_OUT))
        return Reading(config, _day_before(period.end) - timedelta(lag))

    def since(self, start: float, window: float) -> Reading:
        ends = filter(None, map(window_of, paths_of(self.config.path or ())))
        longest = max(window, *(last - first + 1 for first, last in ends))
        days = (self.periods[-1].end - start) / self.unit + longest
        return self.before(self.periods[-1].end, min(days, LONGEST_WINDOW))

    @property
    def ignored(self) -> list[str]:
        return [name for name in super().ignored if not _is_dated(self.config, name)]


@dataclass(frozen=True)
class Growing(JobHistory):
    """A folder of dated files or, with the `rule` that reads its times, a table.

    A query that holds `{date}` is also asked as on an earlier day. `newest` is today's last time.
    """

    rule: SplitRule | None = None
    newest: float | None = None

    def before(self, end: float, window: float | None) -> Reading:
        start = -math.inf if window is None else end - window * self.unit
        return Reading(self.config, self._day(end), TimeRange(start, end, self.rule))

    def during(self, period: Period) -> Reading:
        times = TimeRange(period.start, period.end, self.rule)
        return Reading(self.config, self._day(period.end), times)

    @property
    def column(self) -> str | None:
        return self.rule.time_column if self.rule else None

    def _day(self, end: float) -> date:
        if self.newest is None:
            return self.today
        last_day = EPOCH + timedelta(self.newest // SECONDS_A_DAY)
        return self.today - max(last_day - _day_before(end), timedelta(0))


def job_history_of(
    config: DataConfig,
    today: date,
    data: Data,
    rows: Ingested,
    wanted: int,
    every: str | None,
    warn: Warn,
) -> JobHistory:
    """`data` is what the job reads today, and `rows` is that as ingested.

    A window is followed back until it gives the `wanted` number of periods. `every` names their
    length, which otherwise the data gives.
    """
    rule, days = rows.split_rule, data.days_of_files()
    column = None if rule.time_column == layout.DAY else rule.time_column
    is_window, found = _is_dated(config, "path"), None
    # A gap in a column's own units says nothing about days.
    if not (config.query or (rule.gap and not rule.dates)):
        with suppress(*[_ShorterThanFiles] * bool(column)):
            if is_window:
                found = _window(config, today, wanted, every)
            elif len({*days.values()}) >= (_FEWEST_FILE_DAYS if column else 2):
                found = _folder(config, today, days.values(), every)
    if found and len(found.periods) > 1 and not (column and _overlap(found, rows)):
        return found
    if column is None:
        raise InputError(
            f"{data.name()} has data of only one period, and a backtest needs earlier ones"
            if days or is_window
            else f"{data.name()} has no time to backtest by: no column records when each row "
            "happened, and the files' paths hold no dates; name a column with --set split.time=NAME"
        )
    times, counts, timeless = _times(data, rows)
    if timeless:
        warn(
            f"column {column!r} has no time for {counted(timeless, 'row')}; such rows are left out"
        )
    if len(times) < 2:
        raise InputError(f"column {column!r} holds only one time, and a backtest needs more")
    moves = bool(config.query and window_of(config.query) and rule.dates)
    length = cadence(times, rule.dates) if moves else fitting_length(times, counts, rule.dates)
    length = named_length(every, rule.dates) if every else length
    if len(periods := length.periods(times)) < 2:
        raise InputError(f"the times in column {column!r} all lie in one {length}; see --every")
    return Growing(config, today, length, periods, rule, float(times[-1]) if moves else None)


def _folder(config: DataConfig, today: date, days: Iterable[date], every: str | None) -> JobHistory:
    length = _file_length(times := np.unique([*map(seconds_of, days)]), every)
    return Growing(config, today, length, length.periods(times))


def _window(config: DataConfig, today: date, wanted: int, every: str | None) -> JobHistory | None:
    """Looks ever further back for files, until there are enough or no more."""
    alone = config.model_copy(update=dict.fromkeys(_HELD_OUT))
    moving = [name for name in _HELD_OUT if _is_dated(config, name)]
    lag, first_path = _lag(config, "path", *moving), paths_of(config.path or ())[0]
    # A path that names only the month has one file for many days.
    step = 366 / len(dated_paths(with_window(first_path, -365, 0), today))
    found, n_days, count = None, 0, round(2 * wanted * step)
    while True:
        with open_data(_with_days(alone, min(count, LONGEST_WINDOW), lag), day=today) as data:
            times = np.unique([*map(seconds_of, data.days())])
        if len(times) <= max(n_days, 1) and count > 31 * step:
            return found
        if len(times) > 1:
            length = _file_length(times, every, step * SECONDS_A_DAY)
            found = Window(config, today, length, length.periods(times), times)
        if (found and len(found.periods) >= wanted) or count >= LONGEST_WINDOW:
            return found
        n_days, count = len(times), 2 * count


def _file_length(times: np.ndarray, every: str | None, least: float = 0.0) -> Length:
    """A job is taken to run whenever a new file comes."""
    usual = cadence(times, True, least)
    if (length := named_length(every, dates=True) if every else usual).size < usual.size:
        raise _ShorterThanFiles(f"the files come once a {usual}, so --every cannot be shorter")
    return length


def _overlap(history: JobHistory, rows: Ingested) -> bool:
    """Whether the newest files go over the times of those before, as copies of a table do."""
    quantiles = []
    for period, share in zip(history.periods[-2:], [0.95, 0.25], strict=True):
        config, day, during = history.during(period)
        with open_data(config, day=day, during=during) as data:
            times, counts, _ = _times(data, rows)
        if not len(times):
            return False
        quantiles.append(times[np.searchsorted(np.cumsum(counts), share * counts.sum())])
    return bool(quantiles[1] <= quantiles[0])


def _times(data: Data, rows: Ingested) -> tuple[np.ndarray, np.ndarray, int]:
    """The distinct times of the labelled rows, how many rows have each, and how many have none."""
    rule, found = rows.split_rule, []
    for batch in data.source().batches({rule.time_column or ""}):
        has_label = batch[layout.LABEL].is_valid().to_numpy()
        found.append(np.unique(rule.times(Cells(batch))[has_label], return_counts=True))
    times, counts = map(np.concatenate, zip(*found, strict=True))
    distinct, at = np.unique(times[known := np.isfinite(times)], return_inverse=True)
    return distinct, np.bincount(at, counts[known]), int(counts[~known].sum())


def _is_dated(config: DataConfig, setting: str) -> bool:
    paths = paths_of(getattr(config, setting) or ())
    return bool(paths) and all(map(window_of, paths))


def _is_window(path: str) -> bool:
    return len({*(window_of(path) or ())}) > 1


def _lag(config: DataConfig, *settings: str) -> int:
    """The last day that the paths of these settings name, counted from `{date}`."""
    paths = (path for name in settings for path in paths_of(getattr(config, name) or ()))
    return max(window[1] for window in map(window_of, paths) if window)


def _with_days(config: DataConfig, count: int, last: int) -> DataConfig:
    """With a window of so many days in each training path."""
    paths = [with_window(path, last - count + 1, last) for path in paths_of(config.path or ())]
    return config.model_copy(update={"path": tuple(dict.fromkeys(paths))})


def _day_before(end: float) -> date:
    """The day of the last moment before a time."""
    return EPOCH + timedelta(math.ceil(end / SECONDS_A_DAY) - 1)
