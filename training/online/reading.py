"""Reads new files as one stream: each one's unlearned rows, shuffled if sorted by label."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from lassoflow.core.errors import InputError, Warn
from lassoflow.datasets.features.cells import Cells
from lassoflow.datasets.features.hashing import chained
from lassoflow.datasets.readers import limits
from lassoflow.datasets.readers.layout import WEIGHT
from lassoflow.datasets.readers.opening import Source
from lassoflow.datasets.readers.reader import NoRows
from lassoflow.datasets.sampling import joined_table, row_weights
from lassoflow.models.model import Origin
from lassoflow.training.online.ledger import (
    FileSketch,
    InputFile,
    Ledger,
    LedgerEntry,
    RowKeys,
    full_name,
)
from lassoflow.training.settings import UpdateSettings

# Sorted rows change class this many times less often than shuffled ones would.
SORTED_RATIO = 10


@dataclass(frozen=True)
class LabelledRows:
    """Raw rows of one file, with their class codes and the hashes of their features."""

    file: str
    table: pa.Table
    codes: np.ndarray
    keys: np.ndarray

    def __len__(self) -> int:
        return len(self.codes)

    def slice(self, start: int, end: int) -> "LabelledRows":
        rows = slice(start, end)
        return LabelledRows(self.file, self.table[rows], self.codes[rows], self.keys[rows])

    def take(self, rows: np.ndarray) -> "LabelledRows":
        return LabelledRows(self.file, self.table.take(rows), self.codes[rows], self.keys[rows])


def mixed(
    batches: Iterable[LabelledRows], most_bytes: int, seed: int, warn: Warn
) -> Iterator[LabelledRows]:
    """Holds rows back, up to `most_bytes`, while they could be the start of a sorted file."""
    held: list[LabelledRows] = []
    order = _Order()
    for batch in batches:
        held.append(batch)
        order.add(batch)
        if order.size >= most_bytes or not (order.one_class or order.is_sorted):
            yield from _shuffled(held, seed, warn) if order.is_sorted else held
            held, order = [], _Order()
    yield from _shuffled(held, seed, warn) if order.is_sorted else held


@dataclass
class _Order:
    rows: int = 0
    positives: int = 0
    changes: int = 0
    last: int | None = None
    size: int = 0

    def add(self, batch: LabelledRows) -> None:
        before = batch.codes[0] if self.last is None else self.last
        self.changes += int(np.count_nonzero(np.diff(batch.codes, prepend=before)))
        self.rows, self.last = self.rows + len(batch), int(batch.codes[-1])
        self.positives += int(batch.codes.sum())
        self.size += batch.table.nbytes

    @property
    def one_class(self) -> bool:
        return not self.changes

    @property
    def is_sorted(self) -> bool:
        by_chance = 2 * self.positives * (self.rows - self.positives) / max(self.rows, 1)
        return SORTED_RATIO * self.changes < by_chance


def _shuffled(held: list[LabelledRows], seed: int, warn: Warn) -> Iterator[LabelledRows]:
    """Each new batch takes a random share of every old one, so the rows are never held twice."""
    warn(f"{held[0].file} is sorted by label, so its rows were shuffled (online.shuffle_sorted)")
    random = np.random.default_rng(seed)
    count = 1 + sum(batch.table.nbytes for batch in held) // limits.BATCH_BYTES
    shares = [np.array_split(random.permutation(len(batch)), count) for batch in held]
    for picks in zip(*shares, strict=True):
        parts = [batch.take(rows) for batch, rows in zip(held, picks, strict=True)]
        joined = LabelledRows(
            held[0].file,
            _stacked([part.table for part in parts]),
            np.concatenate([part.codes for part in parts]),
            np.concatenate([part.keys for part in parts]),
        )
        if len(joined):
            yield joined.take(random.permutation(len(joined)))


def _stacked(tables: list[pa.Table]) -> pa.Table:
    """`joined_table`, with the rows' weights."""
    table = joined_table(tables)
    if WEIGHT not in tables[0].column_names:
        return table
    return table.append_column(WEIGHT, pa.array(np.concatenate([*map(row_weights, tables)])))


class BadFile(InputError):
    """An input error that lies in one `InputFile`."""

    def __init__(self, name: str, error: InputError) -> None:
        message = str(error)
        super().__init__(message if Path(name).name in message else f"{name}: {message}")
        self.name = name


@contextmanager
def attributed_to(name: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise BadFile(name, error) from None


@dataclass(frozen=True)
class ConsumedFile:
    """Follows a file's last row. `status` is new, grown, edited or duplicate."""

    name: str
    status: str
    rows: int
    entry: LedgerEntry

    def summary(self) -> dict[str, Any]:
        return {"name": self.name, "status": self.status, "rows": self.rows}


class NewRows:
    """Runs ahead of the learner, so it keeps a ledger of its own."""

    def __init__(
        self, settings: UpdateSettings, warn: Warn, origin: Origin, ledger: Ledger, rejects: Path
    ) -> None:
        self._settings, self._warn, self._origin, self._rejects = settings, warn, origin, rejects
        self._ledger = Ledger(contents=list(ledger.contents))

    def of(self, files: Sequence[InputFile]) -> Generator[LabelledRows | ConsumedFile, None, None]:
        for new in files:
            # A file without rows is not recorded: its writer may not have got to them yet.
            with attributed_to(new.name), suppress(NoRows):
                yield from self._one(new)

    def _one(self, new: InputFile) -> Iterator[LabelledRows | ConsumedFile]:
        settings, name = self._settings, new.name
        rejects = self._rejects / f"{next(iter(new.members))}.jsonl"
        source = new.open(settings.data, self._origin.layout, rejects)
        check_columns(source, self._origin)
        batches = self._keyed(name, source)
        batches = chain([first := next(batches)], batches)
        start, end, edited = 0, 0, False
        if not new.raw and self._ledger.relatives(name, int(first[1][0])):
            scanned = RowKeys([(batch.keys, full) for batch, full in batches])
            start, end, edited = self._ledger.known_span(name, scanned)
            batches = self._keyed(name, source)
        seen: list[tuple[np.ndarray, np.ndarray]] = []
        rows = _outside(batches, start, end, seen)
        if settings.online.shuffle_sorted and not new.raw:
            rows = mixed(rows, settings.compute.memory_budget // 2, settings.seed, self._warn)
        count = 0
        for batch in rows:
            count += len(batch)
            yield batch
        keys = RowKeys(seen)
        unlabelled = len(keys) - (end - start) - count
        if not count and end == start:
            raise InputError(f"no row of {name} has a label")
        self._report(name, source, rejects, unlabelled)
        if edited:
            self._warn(
                f"{name} repeats learned rows with changes, and learning cannot be undone: "
                f"{end - start:,} rows were passed over, and {count:,} added ones were learned"
            )
        entry = LedgerEntry(
            names={digest: full_name(file) for digest, file in new.members.items()},
            stamps=new.stamps,
            contents=None if new.raw else FileSketch.of(name, keys),
        )
        self._ledger.add(entry)
        status = "edited" if edited else "new" if not end else "grown" if count else "duplicate"
        yield ConsumedFile(name, status, count, entry)

    def _keyed(self, name: str, source: Source) -> Iterator[tuple[LabelledRows, np.ndarray]]:
        """Each batch, with hashes that also cover its labels and weights."""
        for table in source.batches():
            codes = self._origin.target.encode(table)
            keys = self._origin.split_rule.row_keys(Cells(table))
            full = chained(
                chained(keys, codes.astype(np.uint64)), row_weights(table).view(np.uint64)
            )
            yield LabelledRows(name, table, codes, keys), full

    def _report(self, name: str, source: Source, rejects: Path, unlabelled: int) -> None:
        self._warn(*source.warnings)
        if source.skipped_rows:
            self._warn(f"{name}: skipped {source.skipped_rows:,} malformed rows; see {rejects}")
        if unlabelled > 0:
            self._warn(f"{unlabelled:,} rows of {name} have no label and are left out")


def check_columns(source: Source, origin: Origin) -> None:
    """Rows to be scored may lack their label and weight, but rows to be learned may not."""
    expected, found = origin.layout, source.layout
    for role, name, present in [
        ("label", expected.label, found.label),
        ("weight", expected.weight, found.weight),
    ]:
        if name is not None and present is None:
            raise InputError(f"{source.files[0]} has no column {name!r}, the model's {role}")


def _outside(
    batches: Iterator[tuple[LabelledRows, np.ndarray]],
    start: int,
    end: int,
    seen: list[tuple[np.ndarray, np.ndarray]],
) -> Iterator[LabelledRows]:
    """The labelled rows before `start` and from `end` on. `seen` gets the keys of all."""
    position = 0
    for batch, full in batches:
        seen.append((batch.keys, full))
        places = np.arange(position, position := position + len(batch))
        wanted = (batch.codes >= 0) & ((places < start) | (places >= end))
        if wanted.any():
            yield batch if wanted.all() else batch.take(np.flatnonzero(wanted))
