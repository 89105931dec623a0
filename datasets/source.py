"""The one way to open data: it fills in dates, finds the demo, copies once and pins bytes."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from functools import partial
from pathlib import Path

import xxhash

from lassoflow.configs.data import DataConfig, Location, paths_of
from lassoflow.configs.schedule import TIMEZONE_VARIABLE, timezone_named
from lassoflow.core.errors import InputError, listed, log
from lassoflow.core.redaction import NotFound, redact
from lassoflow.datasets.demo import DEMO_PATH, demo_file
from lassoflow.datasets.features.cells import CellError, MissingColumn
from lassoflow.datasets.readers.copies import Copies
from lassoflow.datasets.readers.formats import holds_raw_files
from lassoflow.datasets.readers.held_out import refuse_held_out
from lassoflow.datasets.readers.layout import Layout
from lassoflow.datasets.readers.locations import files_at, find_files, location_name, would_list
from lassoflow.datasets.readers.opening import Source, unpacked
from lassoflow.datasets.readers.reader import NoRows, Request
from lassoflow.datasets.readers.streams import DataFile, fingerprinted
from lassoflow.datasets.time_range import SourceDuring, TimeRange, seconds_of

LONGEST_WINDOW = 3660
_PLACEHOLDER = re.compile(r"\{date([+-]\d{1,4})?(\.\.date([+-]\d{1,4})?)?(?::([^{}]+))?\}")
_YEAR = r"(?P<year>(?:19|20)\d\d)"
_DATES_IN_NAMES = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"(?<![0-9a-f]){_YEAR}([-/_]?)(?P<month>\d\d)\2(?P<day>\d\d)(?![0-9a-f])",
        rf"\byear={_YEAR}/month=(?P<month>\d\d?)(?:/day=(?P<day>\d\d?))?/",
        rf"(?<![0-9a-f]){_YEAR}[-/_](?P<month>\d\d)(?![0-9a-f]|[-_]\d)",
    )
]
_SETTING_OF_SPLIT = {"train": "path", "validation": "validation", "test": "test"}
_copies: ContextVar[Copies | None] = ContextVar("copies", default=None)


@contextmanager
def open_data(
    config: DataConfig,
    *,
    trained: Layout | None = None,
    day: date | None = None,
    lazy: bool = False,
    during: TimeRange | None = None,
) -> Iterator["Data"]:
    """Open the training, validation and test data that `config` names, for a `with` block.

    An error about a cell that is raised inside the block gains the cell's file and line. A URL is
    downloaded once, and its copy is deleted when the outermost such block ends.

    Parameters
    ----------
    config : where the data is, and how to read it. A path may hold dates, or be `demo:flights`.
    trained : the layout of a model's training data. With it, columns get the names that they had
        there, and the label is optional.
    day : the day that `{date}` stands for. By default, today in the zone of LASSOFLOW_TIMEZONE.
    lazy : only ask for a web file's size and ETag, until it is read.
    during : give only the training files or rows of these times, and no validation or test data.

    Yields
    ------
    A `Data`, which lists and reads files only when asked.
    """
    if not config.path:
        raise InputError("no data: give a path, set data.path, or try --config demo")
    with ExitStack() as held:
        is_outermost = _copies.get() is None
        if (copies := _copies.get()) is None:
            _copies.set(copies := Copies(held, lazy))
            held.callback(_copies.set, None)
        data = Data(config, trained, day, copies, held, during)
        for warning in data.warnings if is_outermost else []:
            log.warning(warning)
        with data.tracing():
            yield data


@dataclass(eq=False)
class Data:
    """A data set that `open_data` has opened.

    Attributes
    ----------
    config : the user's settings, with dates filled in and a window's missing days left out.
    splits : those of "train", "validation" and "test" that have files of their own.
    absent_days : the days at the end of a window that have no files.
    warnings : about all the days that have none.
    """

    config: DataConfig
    _trained: Layout | None
    _day: date | None
    _copies: Copies
    _held: ExitStack
    _during: TimeRange | None = None

    def __post_init__(self) -> None:
        self._days: dict[str, date | None] = {}  # by path, whether it has files yet or not
        self.absent_days: list[date] = []
        self.warnings: list[str] = []
        self._listed: dict[str, list[DataFile]] = {}
        self._pinned: dict[str, tuple[str, list[DataFile]]] = {}
        self._unpacked: dict[str, tuple[list[DataFile], bool]] = {}
        self._layout: Layout | None = None
        if query := self.config.query:
            self.config = self.config.model_copy(update={"query": self._dated_query(query)})
        self._locations = {
            split: self._dated(location)
            for split, setting in _SETTING_OF_SPLIT.items()
            if (location := getattr(self.config, setting))
        }
        self.splits = ("train",) if self._during else tuple(self._locations)
        places = {_SETTING_OF_SPLIT[split]: self._locations[split] for split in self.splits}
        self.config = self.config.model_copy(update={"validation": None, "test": None} | places)

    def name(self, split: str = "train") -> str:
        """A split's location for messages, without credentials."""
        return location_name(self._locations[split])

    def source(self, split: str = "train", *, rejects: Path | None = None) -> Source:
        """A split's rows. Validation and test files are read as the training data is.

        With `data.on_bad_rows=skip`, malformed rows are written to the file `rejects`.
        """
        files, days = self.files(split)[0], self.days_of_files(split)
        parts, during = (self.name(split), files, self._request(split), rejects, days), self._during
        source = SourceDuring(during, *parts) if during and during.rule else Source(*parts)
        if split == "train":
            self._layout = source.layout
        return source

    def scored_source(self) -> Source:
        """`source`, except that a model of raw files is given every file, even a hidden one."""
        request, usual = self._request("train"), []
        if self._trained and self._trained.format == "files":
            with suppress(NoRows):
                usual = self._stored("train")
            every = partial(files_at, config=self.config, copies=self._copies, every_file=True)
            if holds_raw_files(usual, request):
                files = find_files(self._locations["train"], every)
                if len(files) > len(usual):
                    return Source(self.name(), files, request, None)
        return self.source()

    def files(
        self, split: str = "train", is_known: Callable[[DataFile], bool] | None = None
    ) -> tuple[list[DataFile], bool]:
        """A split's files, with archives unpacked, and whether each file is one row.

        A file that `is_known` is only listed, and not opened.
        """
        if is_known:
            files, raw = unpacked(self._stored(split), self._request(split), is_known)
            if self._trained is None and not raw:  # an online model is about to start from them
                refuse_held_out(files, self.config)
            return files, raw
        if split not in self._unpacked:
            stored = self._pinned[split][1] if self._pinned else self._stored(split)
            files, raw = unpacked(stored, self._request(split))
            self._unpacked[split] = self._in_range(files), raw
        return self._unpacked[split]

    def check_training_files(self) -> None:
        """Refuse training data among which some files are named as test or validation data."""
        files, raw = self.files()
        if not raw:  # else the names are those of single rows
            refuse_held_out(files, self.config)

    def days(self, split: str = "train") -> list[date]:
        """The day of each of a split's paths or files in turn, if their names all tell it."""
        days = [self._days[path] for path in paths_of(self._locations[split])]
        if not all(days):
            with suppress(InputError):  # reading them will say so
                days = [_day_in(file.name) for file in self._stored(split)]
        return [day for day in days if day] if all(days) else []

    def days_of_files(self, split: str = "train") -> dict[str, date]:
        """Each file's day, by the file's name, if the paths of all of a split's files tell one."""
        files, raw = self.files(split)
        days = self._file_days(files, split)
        return days if len(days) == len({file.name for file in files}) and not raw else {}

    def fingerprint(self) -> str:
        """A hash of the bytes of every split's files.

        Sources and files that are asked for after it give exactly those bytes, or else raise an
        InputError, so what is made from them may be cached under the hash.
        """
        if not self._pinned:
            self._pinned = {split: fingerprinted(self._stored(split)) for split in self.splits}
            self._unpacked, self._layout = {}, None  # they came from bytes that were not checked
        hashes = [f"{split} {digest}" for split, (digest, _) in self._pinned.items()]
        if during := self._during:
            # Whole files hash as they did while there were no later ones. Parts of files cannot.
            stored, read = ([f.name for f in of] for of in (self._stored("train"), self.files()[0]))
            hashes += [during.key] if during.rule or stored != read else []
        return xxhash.xxh3_128_hexdigest(str(hashes).encode())

    def tracing(self) -> AbstractContextManager[None]:
        """Within it, an error about a cell names the first place where the data holds that cell."""
        return tracing_cells(self.source(split) for split in self.splits)

    def would_read(self, path: Path) -> bool:
        """Whether a file written at this local path is input, or would be on the next run."""
        return any(would_list(given, path) for given in self._days)

    def _request(self, split: str) -> Request:
        if self._trained or split == "train":
            return Request(self.config, self._trained)
        return Request(self.config, self._layout or self.source().layout)

    def _stored(self, split: str) -> list[DataFile]:
        """A split's files, without the validation and test files that a training folder holds."""
        files = find_files(self._locations[split], self._files_at)
        if self._locations[split] != self.config.path or len(files) == 1:
            return self._in_range(files)
        held_out = (find_files(at, self._files_at) for at in [*self._locations.values()][1:])
        names = {os.path.abspath(file.name) for found in held_out for file in found}
        return self._in_range([f for f in files if os.path.abspath(f.name) not in names] or files)

    def _in_range(self, files: list[DataFile]) -> list[DataFile]:
        """Those of the days that are wanted. An archive stays until its members can be judged."""
        if (during := self._during) is None or during.rule:
            return files
        days = self._file_days(files, "train")
        kept = [
            file
            for file in files
            if file.name.lower().endswith(".zip")
            or (file.name in days and during.holds(seconds_of(days[file.name])))
        ]
        if not kept:
            raise NoRows(f"{self.name()} has no files of those days")
        return kept

    def _file_days(self, files: list[DataFile], split: str) -> dict[str, date]:
        paths = filter(self._days.get, paths_of(self._locations[split]))
        given = {file.name: self._days[path] for path in paths for file in self._files_at(path)}
        return {f.name: day for f in files if (day := given.get(f.name) or _day_in(f.name))}

    def _files_at(self, path: str) -> list[DataFile]:
        if path not in self._listed:
            place = self._held.enter_context(demo_file()) if path == DEMO_PATH else path
            self._listed[path] = files_at(place, self.config, self._copies)
        return self._listed[path]

    def _dated_query(self, query: str) -> str:
        """With `{date-1}` as `{date=2026-03-07}`, which `as_statement` writes as SQL."""

        def pin(found: re.Match[str]) -> str:
            if found[2]:
                raise InputError("data.query takes no window; write BETWEEN {date-7} AND {date-1}")
            return f"{{date={_filled(found[0], self._day or day_of(None), 0)}}}"

        return _PLACEHOLDER.sub(pin, query)

    def _dated(self, location: Location) -> Location:
        kept: list[str] = []
        for template in paths_of(location):
            is_dated = "{" in template  # else a bad time zone is of no concern
            days = (
                dated_paths(template, self._day or day_of(None)) if is_dated else {template: None}
            )
            self._days |= days
            kept += self._days_with_files([*days]) if len(days) > 1 else days
        return tuple(kept) if len(kept) > 1 else kept[0]

    def _days_with_files(self, paths: list[str]) -> list[str]:
        """The paths that have files. Storage that cannot be read is an error, not a missing day."""
        found, missing = [], []
        for path in paths:
            with suppress(NotFound, NoRows):
                if self._files_at(path):
                    found.append(path)
                    continue
            missing.append(path)
        if not found:
            span = f"from {redact(missing[0])} to {redact(missing[-1])}"
            raise InputError(f"there is no data for any day {span}")
        if missing:
            count = f"{len(missing)} of {len(paths)} days"
            days = listed([str(self._days[path]) for path in missing])
            self.warnings.append(f"{count} have no data: {days}")
        self.absent_days += filter(None, map(self._days.get, paths[paths.index(found[-1]) + 1 :]))
        return found


def day_of(moment: datetime | None) -> date:
    """The day of a moment, or else today, in the zone of LASSOFLOW_TIMEZONE or else in UTC."""
    name = os.environ.get(TIMEZONE_VARIABLE)
    return (moment or datetime.now(UTC)).astimezone(timezone_named(name) if name else UTC).date()


def dated_paths(template: str, day: date) -> dict[str, date | None]:
    """One path for `{date}` or `{date-1:%Y/%m/%d}`; one a day for a window, `{date-7..date-1}`."""
    if "{date" not in template or os.path.exists(template):
        return {template: None}
    if "{date" in _PLACEHOLDER.sub("", template):
        forms = "{date}, {date-1:%Y%m%d} or {date-7..date-1}"
        raise InputError(f"{redact(template)}: a date in a path has a form such as {forms}")
    windows = {(int(m[1] or 0), int(m[3] or 0)) for m in _PLACEHOLDER.finditer(template) if m[2]}
    if not windows:
        shift = max(int(found[1] or 0) for found in _PLACEHOLDER.finditer(template))
        return {_filled(template, day, 0): day + timedelta(shift)}
    (first, last), *others = windows
    if others or not 0 <= last - first < LONGEST_WINDOW:
        raise InputError(
            f"{redact(template)}: a path holds one window, from its earlier day to its later, "
            f"of at most {LONGEST_WINDOW:,} days"
        )
    return {_filled(template, day, k): day + timedelta(k) for k in range(first, last + 1)}


def window_of(template: str) -> tuple[int, int] | None:
    """The first and last day that a path or query names, counted from `{date}`, if it names any."""
    found = [] if os.path.exists(template) else [*_PLACEHOLDER.finditer(template)]
    if windows := [(int(m[1] or 0), int(m[3] or 0)) for m in found if m[2]]:
        return windows[0]
    return (last := max(int(m[1] or 0) for m in found), last) if found else None


def with_window(template: str, first: int, last: int) -> str:
    """A dated path with another window, in place of its own or else of its latest day."""
    has_window = any(found[2] for found in _PLACEHOLDER.finditer(template))

    def text(found: re.Match[str]) -> str:
        shift = int(found[1] or 0)
        if found[2] if has_window else (shift, shift) == window_of(template):
            return f"{{date{first:+}..date{last:+}{f':{found[4]}' if found[4] else ''}}}"
        return found[0]

    return _PLACEHOLDER.sub(text, template)


def _day_in(name: str) -> date | None:
    """The last day that a path names, or else the first day of the last month that it names."""
    for pattern in _DATES_IN_NAMES:
        for parts in reversed([found.groupdict() for found in pattern.finditer(name)]):
            with suppress(ValueError):
                return date(int(parts["year"]), int(parts["month"]), int(parts.get("day") or 1))
    return None


def _filled(template: str, day: date, window_shift: int) -> str:
    def text(found: re.Match[str]) -> str:
        shift = window_shift if found[2] else int(found[1] or 0)
        return (day + timedelta(shift)).strftime(found[4] or "%Y-%m-%d")

    return _PLACEHOLDER.sub(text, template)


@contextmanager
def tracing_cells(sources: Iterable[Source]) -> Iterator[None]:
    """Within it, an error about a cell names the first place where `sources` hold that cell.

    Rows lose their lines when they are read, so that good data pays nothing for them.
    """
    try:
        yield
    except (CellError, MissingColumn) as error:
        messages = (_traced(error, source) for source in sources)
        message = None
        with suppress(InputError):  # the files may have changed since; the cause still stands
            message = next(filter(None, messages), None)
        if message is None:
            raise
        raise InputError(message) from None


def _traced(error: CellError | MissingColumn, source: Source) -> str | None:
    if isinstance(error, MissingColumn):
        return None if error.args[0] in source.layout.columns else f"{source.files[0]}: {error}"
    place = source.place_of(error.row_in)
    return place and f"{place}: {error.cause(source.layout.label)}"
