"""The list of consumed files, and which rows of a further file it already covers.

A file is known by its bytes and, failing that, by its rows. So it stays known when it is renamed,
compressed or converted, and what it gains later can be told from what it held.
"""

import os
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import filterfalse
from pathlib import Path
from typing import Self

import numpy as np
import xxhash
from pydantic import BaseModel, Field

from lassoflow.configs.data import DataConfig
from lassoflow.datasets.features.family import Spec
from lassoflow.datasets.features.hashing import chained
from lassoflow.datasets.readers.layout import Layout
from lassoflow.datasets.readers.opening import Source
from lassoflow.datasets.readers.reader import NoRows, Request
from lassoflow.datasets.readers.streams import DataFile, pinned
from lassoflow.datasets.source import open_data

LONGEST_RUN, SAMPLED_RUNS = 16, 32
# Files of different names may begin alike by chance, so they must agree on more rows.
ROWS_OF_A_COPY, ROWS_OF_AN_EDITED_COPY = 8, 4 * LONGEST_RUN
RAW_FILES_AT_ONCE = 1000
# A file that changed more recently could change again without its times showing it.
SETTLED_SECONDS = 2


class RowKeys:
    """A file's rows as hashes: `bare` of the features, `full` of the label and weight too."""

    def __init__(self, parts: Sequence[tuple[np.ndarray, np.ndarray]]) -> None:
        self.bare, self.full = map(np.concatenate, zip(*parts, strict=True))

    def __len__(self) -> int:
        return len(self.full)


class FileSketch(Spec):
    """Enough of one version of a file to recognise its rows again."""

    name: str
    rows: int
    first: int
    last: int
    body: str
    """The digest of all rows but the last, which a writer may not have finished."""
    total: int
    """The sum of the bare keys, which neither order nor labels change."""
    runs: tuple[int, ...]
    """Hashes of evenly spaced runs of rows, from the first run to the last."""

    @classmethod
    def of(cls, name: str, keys: RowKeys) -> Self:
        full, length = keys.full, _run_length(len(keys))
        starts = np.unique(np.linspace(0, len(full) - length, SAMPLED_RUNS).astype(np.int64))
        leading = _runs(full[:100_000], length)
        # Where rows repeat much, shared runs would not show that two files are related.
        varied = len(np.unique(leading)) >= 0.9 * len(leading)
        return cls(
            name=name,
            rows=len(full),
            first=int(full[0]),
            last=int(full[-1]),
            body=xxhash.xxh3_128_hexdigest(full[:-1].data),
            total=int(keys.bare.sum()),
            runs=tuple(int(_runs(full[s : s + length], length)[0]) for s in starts if varied),
        )

    def begins(self, name: str, full: np.ndarray) -> bool:
        """Whether the rows `full`, of the file `name`, begin with all of these."""
        if len(full) < self.rows or full[0] != self.first:
            return False
        same_name = name == self.name
        if not (same_name or self.rows >= ROWS_OF_A_COPY or self.rows == len(full)):
            return False
        ends_alike = same_name or full[self.rows - 1] == self.last
        return ends_alike and xxhash.xxh3_128_hexdigest(full[: self.rows - 1].data) == self.body

    def span_in(self, name: str, keys: RowKeys) -> tuple[int, int] | None:
        """Where an edited form of these rows lies among `keys`, if it does."""
        if not self.runs or (name != self.name and self.rows < ROWS_OF_AN_EDITED_COPY):
            return None
        if name == self.name and (len(keys), keys.bare.sum()) == (self.rows, self.total):
            return 0, len(keys)
        length, sample = _run_length(self.rows), np.array(self.runs, np.uint64)
        runs = _runs(keys.full, length)
        # A file that was cut short can hold only its share of the sample.
        possible = len(sample) * min(1.0, len(keys) / self.rows)
        if np.isin(sample, runs).sum() < max(1, possible / 3):
            return None
        heads, tails = np.flatnonzero(runs == sample[0]), np.flatnonzero(runs == sample[-1])
        end = int(tails[-1]) + length if len(tails) else len(keys)
        return int(heads[0]) if len(heads) else 0, end


class LedgerEntry(Spec):
    """What consuming some files adds to the ledger."""

    names: dict[str, str]
    stamps: dict[str, str]
    contents: FileSketch | None = None


class Ledger(BaseModel):
    names: dict[str, str] = Field(default_factory=dict)
    """Each consumed file's name, by the digest of its bytes."""
    stamps: dict[str, str] = Field(default_factory=dict)
    """Files' sizes and times or ETags by name, which spare reading them again."""
    contents: list[FileSketch] = Field(default_factory=list)

    def add(self, entry: LedgerEntry) -> None:
        self.names.update(entry.names)
        self.stamps.update(entry.stamps)
        if entry.contents:
            self.contents.append(entry.contents)

    def relatives(self, name: str, first: int) -> list[FileSketch]:
        """The consumed files with this name or this first row, newest first."""
        return [old for old in self.contents[::-1] if old.name == name or old.first == first]

    def known_span(self, name: str, keys: RowKeys) -> tuple[int, int, bool]:
        """The start and end of the rows that have counted already, and whether they were edited."""
        end = 0
        while found := [old.rows for old in self.contents if old.begins(name, keys.full[end:])]:
            end += max(found)  # and on, as files may have been joined end to end
        if end < len(keys):
            for old in self.relatives(name, int(keys.full[0])):
                # A version that was found whole needs no second look; a later one may be edited.
                if old.rows > end and (span := old.span_in(name, keys)):
                    return 0 if end else span[0], max(end, span[1]), True
        return 0, end, False


def _run_length(n_rows: int) -> int:
    return min(LONGEST_RUN, max(1, n_rows // 4))


def _runs(keys: np.ndarray, length: int) -> np.ndarray:
    """A hash of every `length` consecutive keys."""
    count = max(0, len(keys) - length + 1)
    runs = keys[:count]
    for offset in range(1, length):
        runs = chained(runs, keys[offset : offset + count])
    return runs


@dataclass(frozen=True)
class InputFile:
    """One file, or a group of raw files of a row each. It is learned whole or not at all."""

    members: dict[str, DataFile]  # by digest
    stamps: dict[str, str]
    raw: bool

    @property
    def name(self) -> str:
        return full_name(next(iter(self.members.values())))

    def open(
        self, config: DataConfig, layout: Layout | None, rejects: Path | None = None
    ) -> Source:
        config = config.model_copy(update={"format": "files"}) if self.raw else config
        files = list(self.members.values())
        return Source(files[0].name, files, Request(config, layout), rejects)


@dataclass(frozen=True)
class NewFiles:
    files: list[InputFile]
    known: int  # files that were consumed before, or are copies of others here
    stamps: dict[str, str]  # of the known files


def find_new(data: DataConfig, layout: Layout | None, ledger: Ledger, model: Path) -> NewFiles:
    """The files that the ledger lacks. Call it within `open_data`, which keeps the downloads."""

    def is_known(file: DataFile) -> bool:
        return bool(stamp := _stamp(file)) and ledger.stamps.get(full_name(file)) == stamp

    try:
        with open_data(data, trained=layout) as opened:
            files, raw = opened.files(is_known=is_known)
    except NoRows:
        if not ledger.names:
            raise
        files, raw = [], False  # on a schedule, an empty folder is no mistake
    files = [file for file in files if not Path(full_name(file)).is_relative_to(model.resolve())]
    if raw:
        files = [file for file in files if len(file.relative.parts) > 1] or files
    new: dict[str, DataFile] = {}
    stamps: dict[str, dict[str, str]] = defaultdict(dict)  # by digest
    for file in filterfalse(is_known, files):
        name, stamp = full_name(file), _stamp(file)
        digest, file = _digested(file, raw, layout)
        stamps[digest] |= {name: stamp} if stamp else {}
        if digest not in ledger.names:
            new.setdefault(digest, file)

    def stamps_of(digests: Iterable[str]) -> dict[str, str]:
        return {name: stamp for digest in digests for name, stamp in stamps[digest].items()}

    # Raw files come sorted by class; their digests mix them.
    order, size = (sorted(new), RAW_FILES_AT_ONCE) if raw else (list(new), 1)
    groups = (order[start : start + size] for start in range(0, len(order), size))
    grouped = [InputFile({d: new[d] for d in group}, stamps_of(group), raw) for group in groups]
    return NewFiles(grouped, len(files) - len(new), stamps_of(stamps.keys() - new.keys()))


def full_name(file: DataFile) -> str:
    """A name that is the same from any working directory, and that JSON can hold."""
    name = file.name if "://" in file.name else os.path.realpath(file.name)
    return name.encode(errors="backslashreplace").decode()


def _stamp(file: DataFile) -> str | None:
    if file.labels_file or file.made_from == "sql":
        return None
    if not os.path.isfile(file.name):
        return file.stamp
    status = os.stat(file.name)
    settled = time.time() - max(status.st_mtime, status.st_ctime) > SETTLED_SECONDS
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}" if settled else None


def _digested(file: DataFile, raw: bool, layout: Layout | None) -> tuple[str, DataFile]:
    """A digest, and the file pinned to the bytes that went into it.

    It also covers the folders that are data: a raw file's class, or `column=value`.
    """
    folders = file.relative.parts[:-1]
    used = [f"{k}={v}" for k, v in file.partitions.items() if not layout or k in layout.columns]
    meaningful = folders[:1] if raw else used
    digest = xxhash.xxh3_128(os.fsencode("/".join(meaningful)) + b"\0")
    file = pinned(file, digest, may_grow=True)
    return digest.hexdigest(), file
