"""A data set of one or many files, read as one stream of batches."""

import re
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence, Sized
from contextlib import closing
from dataclasses import replace
from datetime import date
from functools import partial
from itertools import filterfalse
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import pyarrow as pa

from lassoflow.core.errors import InputError
from lassoflow.core.storage import write_checked
from lassoflow.datasets.readers import limits
from lassoflow.datasets.readers.columns import known_spellings, repeated, with_day, without_hidden
from lassoflow.datasets.readers.formats import RawFilesReader, holds_raw_files, open_reader
from lassoflow.datasets.readers.jsonl import JsonLinesReader
from lassoflow.datasets.readers.layout import RESERVED_PREFIX, Layout
from lassoflow.datasets.readers.lines import Chunk
from lassoflow.datasets.readers.locations import unzipped
from lassoflow.datasets.readers.parquet import ParquetReader
from lassoflow.datasets.readers.reader import (
    BadRows,
    NoRows,
    Reader,
    Request,
    RowSearch,
    Scoring,
    Screen,
    Wanted,
    lacks_column,
    no_faults,
)
from lassoflow.datasets.readers.sparse_rows import ChunkParser, LineReader
from lassoflow.datasets.readers.streams import DataFile

Rows = TypeVar("Rows", bound=Sized)


class Stretch(NamedTuple):
    """Some rows of one file, which any process can `read`. No other stretch needs its `copy`."""

    read: Callable[[BadRows], Iterable[pa.Table]]
    copy: Path | None = None


class Source:
    """Rows in file order. `batches()` may be called again, and gives the same batches.

    Attributes
    ----------
    layout : how the first file is read, with the columns of all files. Its `label` is None if a
        table has no label column.
    format, table_versions : the layout's format, or `sql`, `xlsx` or `delta`, and then its version.
    files : the files' names, without credentials.
    warnings : guesses that the user should hear of; reading may add to them.
    is_large : whether its files are so large that their rows are best handled in bulk.
    skipped_rows : the malformed rows set aside by the latest pass.
    screen : picks further rows that later passes are to treat as malformed.
    """

    def __init__(
        self,
        name: str,
        files: list[DataFile],
        request: Request,
        rejects: Path | None,
        days: Mapping[str, date] | None = None,
    ) -> None:
        self.name, self._days = name, days or {}
        self._files = files
        self._request = request
        self._rejects = rejects
        self.files = [file.name for file in self._files]
        self.is_large = sum(file.stored_bytes for file in files) >= limits.LARGE_SOURCE_BYTES
        self.warnings = request.warnings
        self.skipped_rows = 0
        self.screen: Screen = no_faults
        self._first: Reader
        self._first_name = name
        self._others: list[DataFile] = []
        if holds_raw_files(self._files, request):
            self._first = RawFilesReader(self._files, request)
            self.layout = self._first.layout
        else:
            # Jobs that write in parts leave empty ones.
            first, *self._others = [f for f in self._files if f.head] or self._files[:1]
            self._first, self._first_name = open_reader(first, request), first.name
            _check_kind(first, self._first.layout, request.known)
            self.layout = self._joined_layout(without_hidden(self._first.layout, first))
        self.format = files[0].made_from or self.layout.format
        self.table_versions = sorted(
            {f.table_version for f in files if f.table_version is not None}
        )
        self._lacking: dict[str, dict[str, None]] = defaultdict(dict)

    def batches(
        self,
        columns: Wanted = None,
        scoring: Scoring | None = None,
        *,
        dated: bool = False,
        encoded: bool = False,
    ) -> Generator[pa.Table, None, None]:
        """Tables of bounded size, none of them empty. Of a table, only `columns` need be read.

        If they are `dated` and every file's path holds a date, they have the column DAY. If they
        may be `encoded`, the columns that a Parquet file holds as small codes stay so.
        """
        days = self._days if dated else {}
        wanted = None if self.layout.is_sparse else columns
        names = self._names(wanted)

        def read(reader: Reader, bad_rows: BadRows) -> Iterator[pa.Table]:
            if encoded and isinstance(reader, ParquetReader):
                return reader.batches(bad_rows, wanted, encoded=True)
            return reader.batches(bad_rows, wanted)

        return self.one_pass(
            lambda bad_rows: (
                with_day(self._conformed(file, batch, names, scoring), days.get(file))
                for file, reader in self._readers()
                for batch in read(reader, bad_rows)
                if len(batch)
            ),
            scoring,
        )

    def one_pass(
        self, read: Callable[[BadRows], Generator[Rows, None, None]], scoring: Scoring | None = None
    ) -> Generator[Rows, None, None]:
        """What `read` yields, with `data.on_bad_rows` applied to the rows that it rejects."""
        n_rows, bad_rows = 0, BadRows(self._request.config, self._rejects, scoring, self.screen)
        with closing(bad_rows), closing(read(bad_rows)) as batches:
            for batch in batches:
                self.skipped_rows, n_rows = bad_rows.count, n_rows + len(batch)
                yield batch
            self.skipped_rows = bad_rows.count
            bad_rows.check_share(n_rows)
        if not n_rows:
            raise NoRows(f"{self.name} has no rows")

    def stretches(self, columns: Wanted, shared: Path | None) -> Iterator[Stretch] | None:
        """Its dated and encoded batches as tasks, or None if they are best read in turn.

        Processes that may not see the files get their bytes through the folder that is `shared`.
        """
        if isinstance(self._first, LineReader):
            return self._chunks(shared)
        is_parquet = isinstance(self._first, ParquetReader)
        if self.is_large and is_parquet and _suit_tasks([f for f in self._files if f.head]):
            return self._row_groups(columns, shared)
        return None

    def _chunks(self, shared: Path | None) -> Iterator[Stretch]:
        for at, (file, reader) in enumerate(self._readers()):
            assert isinstance(reader, LineReader)
            for chunk in reader.text.chunks():
                if path := shared and shared / f"{at}-{chunk.first_line}.text":
                    write_checked(path, chunk.data)
                    chunk = replace(chunk, data=b"")
                day = self._days.get(file)
                yield Stretch(partial(_read_chunk, reader.parse, chunk, path, day), path)

    def _row_groups(self, wanted: Wanted, shared: Path | None) -> Iterator[Stretch]:
        names = self._names(wanted)
        for at, (file, reader) in enumerate(self._readers()):
            assert isinstance(reader, ParquetReader)
            self._note_lacking(file, reader.layout.columns, names, None)
            for own in reader.divided(shared and shared / f"{at}.parquet"):
                day = self._days.get(file)
                yield Stretch(partial(_read_groups, own, wanted, names, self.layout, day))

    def place_of(self, find: Callable[[pa.Table], int | None]) -> str | None:
        """The file and line of the first row that `find` picks from a batch."""
        search = RowSearch(find)
        for _, reader in self._readers():
            for _ in reader.batches(search):
                if search.place:
                    return search.place
        return None

    def gaps(self, columns: Iterable[str]) -> list[str]:
        """A warning for each of these columns that some files lacked, once they have been read."""
        warnings = []
        for name in filter(self._lacking.__contains__, columns):
            first, *others = self._lacking[name]
            files = (
                f"{len(others) + 1:,} of {len(self.files):,} files, from {first} to {others[-1]}"
                if others
                else first
            )
            warnings.append(f"column {name!r} is absent from {files}, and counts as missing there")
        return warnings

    def _names(self, wanted: Wanted) -> list[str]:
        return [name for name in self.layout.feature_columns if wanted is None or name in wanted]

    def _readers(self) -> Iterator[tuple[str, Reader]]:
        yield self._first_name, self._first
        for file in self._others:
            yield file.name, self._open(file)

    def _open(self, file: DataFile) -> Reader:
        first = self._first.layout
        reader = open_reader(file, replace(self._request, known=self._request.known or first))
        _check_kind(file, reader.layout, first)
        layout, needs_label = reader.layout, not (self._request.known or first.is_sparse)
        for name in filter(None, [first.label if needs_label else None, first.weight]):
            if name not in (layout.label, layout.weight) and layout.format != "jsonl":
                raise InputError(
                    f"{file.name} and {self.files[0]} have different columns: only one of "
                    f"them has {name!r}"
                )
        return reader

    def _joined_layout(self, layout: Layout) -> Layout:
        """The layout with the columns of all files. Of files that start alike, one is opened."""
        if layout.is_sparse or not layout.header:
            return layout
        is_training = self._request.known is None
        for file in {_start_of(file, is_training): file for file in self._others}.values():
            names = without_hidden((reader := self._open(file)).layout, file).feature_columns
            if isinstance(reader, JsonLinesReader) and is_training:
                names += reader.late_keys()
            columns = dict.fromkeys([*layout.columns, *known_spellings(names, layout)])
            layout = layout.model_copy(update={"columns": tuple(columns)})
        return layout

    def _conformed(
        self, file: str, batch: pa.Table, names: list[str], scoring: Scoring | None
    ) -> pa.Table:
        if (conformed := _with_just(names, batch, self.layout)) is not batch:
            self._note_lacking(file, batch.column_names, names, scoring)
        return conformed

    def _note_lacking(
        self, file: str, present: Sequence[str], names: list[str], scoring: Scoring | None
    ) -> None:
        for name in filterfalse({*known_spellings(present, self.layout)}.__contains__, names):
            if scoring and name in scoring.required:
                raise InputError(f"{file} {lacks_column(name)}")
            self._lacking[name][file] = None


def _with_just(names: list[str], batch: pa.Table, layout: Layout) -> pa.Table:
    """The batch with just these feature columns, in this order."""
    present = batch.column_names
    reserved = [name for name in present[-5:] if name.startswith(RESERVED_PREFIX)]
    if layout.is_sparse or present == names + reserved:
        return batch
    columns = dict(zip(known_spellings(present, layout), batch.columns, strict=True))
    absent = repeated(None, len(batch))
    return pa.table({name: columns.get(name, absent) for name in names + reserved})


def _suit_tasks(files: list[DataFile]) -> bool:
    """Whether all are Parquet that can be read from any place, and are not mostly tiny."""
    is_bulky = sum(f.stored_bytes for f in files) >= len(files) * limits.TASK_BYTES // 16
    return is_bulky and all(f.magic.startswith(b"PAR1") and f.is_seekable for f in files)


def _read_chunk(
    parse: ChunkParser, chunk: Chunk, path: Path | None, day: date | None, bad_rows: BadRows
) -> list[pa.Table]:
    chunk = replace(chunk, data=path.read_bytes()) if path else chunk
    return [with_day(parse(chunk, bad_rows).to_batch(), day)]


def _read_groups(
    reader: ParquetReader,
    wanted: Wanted,
    names: list[str],
    layout: Layout,
    day: date | None,
    bad_rows: BadRows,
) -> Iterator[pa.Table]:
    batches = reader.batches(bad_rows, wanted, encoded=True)
    return (with_day(_with_just(names, batch, layout), day) for batch in batches)


def unpacked(
    files: list[DataFile], request: Request, is_known: Callable[[DataFile], bool] = lambda _: False
) -> tuple[list[DataFile], bool]:
    """The files with each archive replaced by its members, and whether each file is one row.

    A file that `is_known` is not opened.
    """
    if len(files) == 1 or not holds_raw_files(files, request):
        files = [
            member
            for file in files
            for member in ([file] if is_known(file) else unzipped(file, request))
        ]
    return files, holds_raw_files(files, request)


def _check_kind(file: DataFile, layout: Layout, known: Layout | None) -> None:
    """Refuse a change of sparse format, since each numbers its features differently."""
    if known and (layout.is_sparse or known.is_sparse) and layout.format != known.format:
        raise InputError(f"{file.name} is {layout.format} data, but {known.format} is expected")


def _start_of(file: DataFile, is_training: bool) -> Any:
    """A key that files with the same columns share: a header, JSON's keys, or else the name."""
    line, is_whole, _ = file.head.partition(b"\n")
    if line.startswith(b"{"):  # training must see the later keys too
        keys = frozenset(re.findall(rb'"([^"]*)" *:', file.head))
        return file.name if is_training else (keys, *file.partitions)
    is_header = (
        is_whole and file.suffix in (".csv", ".tsv") and re.search(rb"[^,;\t][,;\t][^,;\t\r]", line)
    )
    return (line, *file.partitions) if is_header else file.name
