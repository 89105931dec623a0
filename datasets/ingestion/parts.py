"""Ingested rows on disk: labelled raw rows by split, in Arrow files, and their feature plan."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Generic, Literal, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pydantic

from lassoflow.core.storage import Manifest, Value, read_checked, write_checked
from lassoflow.datasets.encoding import (
    bytes_saved,
    concatenated,
    decoded,
    decoded_schema,
    encoded,
    is_encoded,
)
from lassoflow.datasets.features.categories import Field
from lassoflow.datasets.features.cells import Cells, even_slices
from lassoflow.datasets.features.planner import Families
from lassoflow.datasets.features.usual import Usual
from lassoflow.datasets.ingestion.sparse_lists import narrowed, wide_bytes, widened
from lassoflow.datasets.readers.layout import IDS, PLACE, Layout
from lassoflow.datasets.splits import SplitRule
from lassoflow.datasets.targets.choice import AnyTarget

PART_BYTES = 12 << 20
COMMON_KEYS = "common-keys.bin"

Piece = TypeVar("Piece")
T = TypeVar("T")


class Part(NamedTuple):
    """The `rows` from `start` on in a file, which take about `bytes` once they are read."""

    file: str
    checksum: str
    start: int
    rows: int
    bytes: int

    @classmethod
    def write(cls, folder: Path, file: str, table: pa.Table, compress: bool = False) -> "Part":
        _write_stream(sink := pa.BufferOutputStream(), table.combine_chunks(), compress)
        checksum = write_checked(folder / file, content := sink.getvalue())
        return cls(file, checksum, 0, table.num_rows, content.size)

    @classmethod
    def write_narrow(
        cls,
        folder: Path,
        file: str,
        table: pa.Table,
        compress: bool = False,
        is_narrow: bool = False,
    ) -> "Part":
        """Write a table in the smaller forms that `narrowed` and `encoded` give.

        One that `is_narrow` is not encoded again. Only one with encoded columns is worth the time
        that it takes to `compress` it.
        """
        if IDS in table.column_names:
            part = cls.write(folder, file, narrow := narrowed(table))
            return part._replace(bytes=part.bytes + wide_bytes(narrow) - narrow.nbytes)
        table = table.combine_chunks()
        narrow = table if is_narrow else encoded(table)
        part = cls.write(folder, file, narrow, compress and any(map(is_encoded, narrow.schema)))
        if narrow is table and not is_narrow:
            return part
        _write_stream(counter := pa.MockOutputStream(), table)
        return part._replace(bytes=counter.size() + bytes_saved(table))

    def read(self, folder: Path) -> pa.Table:
        return in_full(self.read_narrow(folder))

    def read_narrow(self, folder: Path, *columns: str) -> pa.Table:
        """The rows in their stored form, which `Cells` read far faster than the full one.

        If `columns` are named, the others may be left out.
        """
        content = read_checked(folder / self.file, self.checksum)
        schema = pa.ipc.open_stream(content).schema if columns else pa.schema([])
        only = [at for name in {*columns} for at in schema.get_all_field_indices(name)]
        options = pa.ipc.IpcReadOptions(use_threads=False, included_fields=sorted(only))
        table = pa.ipc.open_stream(content, options=options).read_all()
        return table if self.rows == len(table) else table.slice(self.start, self.rows)

    def slice(self, start: int, rows: int) -> "Part":
        size = self.bytes * rows // self.rows
        return self._replace(start=self.start + start, rows=rows, bytes=size)

    def divided(self, pieces: int) -> list["Part"]:
        return [self.slice(*rows) for rows in even_slices(self.rows, pieces)]


def _write_stream(sink: pa.NativeFile, table: pa.Table, compress: bool = False) -> None:
    codec = pa.Codec("zstd", 1) if compress else None
    options = pa.ipc.IpcWriteOptions(compression=codec, use_threads=False)
    with pa.ipc.new_stream(sink, table.schema, options=options) as writer:
        writer.write_table(table)


def in_full(narrow: pa.Table) -> pa.Table:
    """Stored rows as their reader gave them."""
    return widened(decoded(narrow))


def rows_among(parts: Sequence[Part], start: int, rows: int) -> list[Part]:
    """The slices that hold a run of the rows of consecutive parts."""
    return [parts[at].slice(*run) for at, run in _runs((p.rows for p in parts), start, rows)]


def _runs(sizes: Iterable[int], start: int, rows: int) -> Iterator[tuple[int, tuple[int, int]]]:
    """Each piece that holds some of a run of rows, with their start in it and their number."""
    for at, size in enumerate(sizes):
        if (first := max(start, 0)) < (last := min(start + rows, size)):
            yield at, (first, last - first)
        start -= size


def together(tables: list[pa.Table]) -> pa.Table:
    """Stored rows with the same columns as one table, which is narrow if all are alike."""
    first, *others = tables
    if any(decoded_schema(table) != decoded_schema(first) for table in others):
        return pa.concat_tables(map(in_full, tables), promote_options="permissive")
    return concatenated(tables) if others else first


class Gatherer(Generic[Piece, T]):
    """Gathers pieces of rows as they come into parts of about `scale` times PART_BYTES.

    `make_part(pieces, start, rows)` gives the part that holds a run of the pieces' rows.
    """

    def __init__(self, make_part: Callable[[list[Piece], int, int], T], scale: int = 1) -> None:
        self._make_part, self.size = make_part, scale * PART_BYTES
        self._parts: list[T] = []
        self._waiting: list[Piece] = []
        self._rows = self._bytes = 0

    def gather(self, piece: Piece, rows: int, size: int) -> None:
        self._waiting.append(piece)
        self._rows, self._bytes = self._rows + rows, self._bytes + size
        if self._bytes >= self.size:
            self._flush()

    def close(self) -> list[T]:
        if self._waiting:
            self._flush()
        return self._parts

    def _flush(self) -> None:
        for start, rows in even_slices(self._rows, round(self._bytes / self.size)):
            self._parts.append(self._make_part(self._waiting, start, rows))
        self._waiting, self._rows, self._bytes = [], 0, 0


class PartWriter(Gatherer[pa.Table, Part]):
    """Writes tables as parts, a file for each."""

    def __init__(self, folder: Path, prefix: str, compress: bool = False, scale: int = 1) -> None:
        super().__init__(self._write, scale)
        self._folder, self._prefix, self._compress = folder, prefix, compress

    def add(self, table: pa.Table) -> None:
        if not table.num_rows:
            return
        if self._waiting and decoded_schema(table) != decoded_schema(self._waiting[0]):
            self._flush()
        self.gather(table, table.num_rows, wide_bytes(table) + bytes_saved(table))

    def add_whole(self, narrow: pa.Table) -> None:
        """Write a table that is already in its stored form as a part of its own."""
        self.close()
        self._parts.append(self._written(narrow, is_narrow=True))

    def _write(self, pieces: list[pa.Table], start: int, rows: int) -> Part:
        slices = [pieces[at].slice(*run) for at, run in _runs(map(len, pieces), start, rows)]
        return self._written(concatenated(slices), is_narrow=False)

    def _written(self, table: pa.Table, *, is_narrow: bool) -> Part:
        file = f"{self._prefix}-{len(self._parts):05}.arrow"
        return Part.write_narrow(self._folder, file, table, self._compress, is_narrow)


class Division(Value):
    """How a run's rows were divided, and why. Dates in the files' paths have no `column`."""

    by: Literal["rows", "groups", "time", "files"]
    column: str | None = None
    reason: str

    @property
    def how(self) -> str:
        return "at random" if self.by == "rows" else f"by {self.by}"

    def __str__(self) -> str:
        return f"The rows are split {self.how}: {self.reason}."


class Ingested(Manifest):
    """Raw rows on disk, labelled and split. `Ingestion` makes one; `open` opens it.

    Attributes
    ----------
    layout, target, split_rule : how the files were read, and their rows labelled and split.
    rival : a target of another family, if only a trial can tell which is better.
    summary : counts of rows by split and label, and of those that were left out.
    warnings : the guesses and doubts that the user should hear of.
    """

    FILE = "ingested.json"
    VERSION = 4

    folder: Path = pydantic.Field(default=Path(), exclude=True)
    layout: Layout
    target: AnyTarget
    rival: AnyTarget | None
    split_rule: SplitRule
    division: Division
    families: Families
    parts: dict[str, list[Part]]
    summary: dict[str, Any]
    warnings: list[str]
    usual: Usual | None
    crossable: tuple[Field, ...]

    @classmethod
    def open(cls, folder: Path) -> "Ingested":
        """The rows that an `Ingestion` wrote in `folder`."""
        return cls.read(folder).model_copy(update={"folder": Path(folder).absolute()})

    @property
    def rejects(self) -> list[Path]:
        """The files of malformed rows that were skipped."""
        return sorted(self.folder.glob("rejects-*"))

    def n_rows(self, *splits: str) -> int:
        return sum(part.rows for split in splits for part in self.parts[split])

    def places(self, split: str) -> np.ndarray:
        """Each row's place: its time or day if the split goes by time, else a number in [0, 1).

        Rows share one only if they belong to one unit: a day, a group or a set of copies.
        """
        return self._by_row(split, PLACE, lambda cells: cells.column(PLACE))

    def times(self, split: str) -> np.ndarray:
        """Each row's own time, however the rows were split. It is NaN where unknown."""
        return self._by_row(split, self.split_rule.time_column or PLACE, self.split_rule.times)

    def _by_row(self, split: str, column: str, read: Callable[[Cells], Any]) -> np.ndarray:
        numbers, end = np.empty(self.n_rows(split)), 0
        for part in self.parts[split]:
            rows = slice(end, end := end + part.rows)
            numbers[rows] = read(Cells(part.read_narrow(self.folder, column)))
        return numbers

    def common_keys(self) -> np.ndarray:
        """The sorted `row_keys` that separate cases share, so that they identify no row."""
        return np.fromfile(self.folder / COMMON_KEYS, np.uint64)

    def batches(self, split: str, *, encoded: bool = False) -> Iterator[pa.Table]:
        """Raw rows in the store's order, one batch for each of its blocks.

        Columns that stay `encoded` suit `Cells`, `RowSampler` and `joined_table`.
        """
        tables = (widened(part.read_narrow(self.folder)) for part in self.parts[split])
        return tables if encoded else map(decoded, tables)
