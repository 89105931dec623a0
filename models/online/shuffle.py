"""Shuffles rows that are sorted by label. A learner that saw them in order would know one class."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from lassoflow.datasets.readers import limits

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
    batches: Iterable[LabelledRows], most_bytes: int, seed: int, warn: Callable[[str], object]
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


def _shuffled(
    held: list[LabelledRows], seed: int, warn: Callable[[str], object]
) -> Iterator[LabelledRows]:
    """Each new batch takes a random share of every old one, so the rows are never held twice."""
    warn(f"{held[0].file} is sorted by label, so its rows were shuffled (online.shuffle_sorted)")
    random = np.random.default_rng(seed)
    count = 1 + sum(batch.table.nbytes for batch in held) // limits.BATCH_BYTES
    shares = [np.array_split(random.permutation(len(batch)), count) for batch in held]
    for picks in zip(*shares, strict=True):
        parts = [batch.take(rows) for batch, rows in zip(held, picks, strict=True)]
        joined = LabelledRows(
            held[0].file,
            stacked([part.table for part in parts]),
            np.concatenate([part.codes for part in parts]),
            np.concatenate([part.keys for part in parts]),
        )
        if len(joined):
            yield joined.take(random.permutation(len(joined)))


def stacked(tables: list[pa.Table]) -> pa.Table:
    return pa.concat_tables(tables, promote_options="permissive")
