"""What the reader of each format is given and provides, and what becomes of malformed rows."""

import json
from collections.abc import Callable, Iterator
from collections.abc import Set as AbstractSet
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO, Protocol

import pyarrow as pa

from lassoflow.configs.data import DataConfig
from lassoflow.core.errors import InputError
from lassoflow.datasets.readers.layout import Layout


class NoRows(InputError):
    """A file or folder with nothing in it, which is normal for an inbox."""


@dataclass(frozen=True)
class Scoring:
    """What a model asks of the rows that it is to score."""

    required: frozenset[str] = frozenset()
    """The columns that training never had missing, so that no file or row may leave them out."""
    every_row: bool = True
    """Whether each row needs a prediction, even a blank one or one that looks like totals."""


def lacks_column(name: str) -> str:
    return f"has no column {name!r}, which the model needs and training never had missing"


# Says which rows of a batch are malformed, and why. Of sparse rows it sees only the label.
Screen = Callable[[pa.Table], dict[int, str]]


def no_faults(_batch: pa.Table) -> dict[int, str]:
    return {}


class BadRows:
    """Applies `on_bad_rows` during one pass over a source, which may be for `scoring`.

    Besides what a reader finds malformed itself, it rejects the rows that `screen` picks.
    """

    def __init__(
        self,
        config: DataConfig,
        rejects: Path | None = None,
        scoring: Scoring | None = None,
        screen: Screen = no_faults,
    ) -> None:
        self.count = 0
        self.scoring = scoring
        self.screen = screen
        self._config = config
        self._rejects = rejects
        self._stream: BinaryIO | None = None
        self._first = ""

    def reject(
        self, file: str, number: int, cause: str, text: str | bytes, unit: str = "line"
    ) -> None:
        """Raise, or set the row aside. `number` counts lines (or rows) from 1."""
        message = f"{file}, {unit} {number}: {cause}"
        if self._config.on_bad_rows == "error":
            raise InputError(message)
        self.count += 1
        self._first = self._first or message
        if self._rejects is not None:
            if isinstance(text, bytes):
                text = text.decode(errors="backslashreplace")
            record = {"file": file, unit: int(number), "cause": cause, "text": text}
            line = json.dumps(record, ensure_ascii=False) + "\n"
            self._write(self._rejects, line.encode(errors="backslashreplace"))

    def apart(self, rejects: Path) -> "BadRows":
        """A new `BadRows` for a task that reads part of the data. Pass it to `absorb` later."""
        return BadRows(self._config, self._rejects and rejects, screen=self.screen)

    def absorb(self, later: "BadRows") -> None:
        self.count += later.count
        self._first = self._first or later._first
        if later.count and self._rejects and later._rejects:
            self._write(self._rejects, later._rejects.read_bytes())

    def _write(self, path: Path, lines: bytes) -> None:
        try:
            if self._stream is None:
                path.parent.mkdir(parents=True, exist_ok=True)
                self._stream = path.open("wb")
            self._stream.write(lines)
            self._stream.flush()
        except OSError as error:
            raise InputError(f"cannot write rejected rows to {path}: {error.strerror}") from None

    def check_share(self, good_rows: int) -> None:
        total = good_rows + self.count
        if self.count > self._config.max_bad_share * total or (self.count and not good_rows):
            raise InputError(
                f"{self.count:,} of {total:,} rows are malformed, and data.max_bad_share is "
                f"{self._config.max_bad_share:g}; the first: {self._first}"
            )

    def close(self) -> None:
        if self._stream is not None:
            with suppress(OSError):  # every write was flushed, and any failure reported
                self._stream.close()
            self._stream = None  # so that it can be pickled


class RowSearch(BadRows):
    """Notes the file and line of the first row that `find` picks, and ignores malformed rows."""

    _FOUND = "found"

    def __init__(self, find: Callable[[pa.Table], int | None]) -> None:
        def screen(batch: pa.Table) -> dict[int, str]:
            return {} if (row := find(batch)) is None else {row: self._FOUND}

        super().__init__(DataConfig(), scoring=Scoring(), screen=screen)
        self.place: str | None = None

    def reject(
        self, file: str, number: int, cause: str, text: str | bytes, unit: str = "line"
    ) -> None:
        if cause == self._FOUND:
            self.place = f"{file}, {unit} {number}"


@dataclass(frozen=True)
class Request:
    """The settings, the layout to agree with (if one is fixed), and a place for warnings."""

    config: DataConfig
    known: Layout | None = None
    warnings: list[str] = field(default_factory=list)

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)


# The feature columns that the caller uses, or None for all. A reader may give others too.
Wanted = AbstractSet[str] | None


class Reader(Protocol):
    """Reads one file. Creating it looks at a sample only."""

    layout: Layout

    def batches(self, bad_rows: BadRows, wanted: Wanted = None) -> Iterator[pa.Table]: ...
