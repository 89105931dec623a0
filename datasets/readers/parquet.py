"""Parquet files."""

import base64
import copy
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Self

import pyarrow as pa
import pyarrow.parquet as pq

from lassoflow.core.errors import InputError, first_line
from lassoflow.datasets import encoding
from lassoflow.datasets.readers import limits
from lassoflow.datasets.readers.arrow import (
    dictionary_columns,
    plain_columns,
    reads_times_as_written,
)
from lassoflow.datasets.readers.columns import (
    as_batch,
    kept_columns,
    partitions_beside,
    repeated,
    table_layout,
)
from lassoflow.datasets.readers.reader import BadRows, Request, Wanted
from lassoflow.datasets.readers.streams import DataFile
from lassoflow.datasets.strings import is_binary

_SAMPLE_ROWS = 10_000
_MOST_TASKS = 128  # for one file, since each reads the whole footer
_MOST_BYTES_A_CODE = 3  # with its share of the dictionary; a plain cell takes at least 4
_CODE_ENCODINGS = {"PLAIN", "RLE", "BIT_PACKED", "PLAIN_DICTIONARY", "RLE_DICTIONARY"}
_TEXT = pa.string(), pa.large_string(), pa.string_view()


class ParquetReader:
    def __init__(self, file: DataFile, request: Request) -> None:
        self._file, self._known = file, request.known
        with self._open() as parquet:
            self._groups, self._first_row = range(parquet.num_row_groups), 1
            schema = parquet.schema_arrow
            # pandas stores an unnamed index as a column; it is not data.
            self._stored = [name for name in schema.names if not name.startswith("__index_level_")]
            has_bytes = any(map(pa.types.is_fixed_size_binary, schema.types))
            leaves = map(parquet.schema.column, range(len(parquet.schema) * has_bytes))
            self._intervals = {leaf.path for leaf in leaves if leaf.converted_type == "INTERVAL"}
            empty = pa.Table.from_batches([], schema).select(self._stored)
            schema = plain_columns(empty, self._known, self._intervals).schema
            declared = _declared_categories(parquet)
            self._texts = _text_types(empty.schema, schema) if _is_long(parquet.metadata) else {}
        self._names = schema.names
        self._partitions = partitions_beside(self._names, file)
        self._names += self._partitions
        first_rows = cache(lambda: next(self._tables(self._stored, _SAMPLE_ROWS), None))
        sample = partial(_first_values, first_rows)
        self.layout = table_layout(file.name, "parquet", self._names, request, sample)
        pairs = zip(self.layout.columns, schema.types, strict=False)
        binary = tuple(name for name, kind in pairs if is_binary(kind))
        spellings = zip(self.layout.columns, self._names, strict=True)
        categories = tuple(name for name, stored in spellings if stored in declared)
        self.layout = self.layout.model_copy(
            update={
                "binary_columns": binary,
                "category_columns": categories,
                "times_as_written": reads_times_as_written(self._known),
            }
        )

    def divided(self, copy_to: Path | None) -> Iterator[Self]:
        """A reader for each run of row groups. They read a copy at `copy_to`, if that is given."""
        file = self._file.copied_to(copy_to) if copy_to else self._file
        with self._open() as parquet:
            groups = [*map(parquet.metadata.row_group, self._groups)]
        sizes, n_rows = [g.total_byte_size for g in groups], [g.num_rows for g in groups]
        least, start = max(limits.TASK_BYTES, sum(sizes) / _MOST_TASKS), 0
        for end in range(1, len(groups) + 1):
            if end == len(groups) or sum(sizes[start:end]) >= least:
                (reader := copy.copy(self))._file = file
                reader._groups, reader._first_row = range(start, end), 1 + sum(n_rows[:start])
                yield reader
                start = end

    def batches(
        self, bad_rows: BadRows, wanted: Wanted = None, *, encoded: bool = False
    ) -> Iterator[pa.Table]:
        first_row = self._first_row
        kept = {
            self._names[at]: self.layout.columns[at] for at in kept_columns(self.layout, wanted)
        }
        parents = {name[: dot.start()] for name in kept for dot in re.finditer(r"\.|$", name)}
        roles = self.layout.label, self.layout.weight
        texts = self._texts.keys() & {name for name in kept if encoded and kept[name] not in roles}
        for table in self._tables([n for n in self._stored if n in parents], encoded=texts):
            table = table.select(list(kept)).rename_columns(list(kept.values()))

            def reject(row: int, cause: str, table: pa.Table = table, at: int = first_row) -> None:
                cells = str(table.slice(row, 1).to_pylist()[0])
                bad_rows.reject(self._file.name, at + row, cause, cells, unit="row")

            yield as_batch(table, self.layout, bad_rows.screen, reject)
            first_row += len(table)

    def _tables(
        self, stored: list[str], most_rows: int = limits.BATCH_ROWS, encoded: Collection[str] = ()
    ) -> Iterator[pa.Table]:
        """Those of the `encoded` columns that are stored as small codes are read as such."""
        with self._open(encoded) as parquet:
            groups = map(parquet.metadata.row_group, self._groups)
            row_bytes = max((g.total_byte_size / max(g.num_rows, 1) for g in groups), default=1)
            row_bytes = max(row_bytes, 4 * len(self._stored), 1)
            rows = min(
                most_rows,
                limits.BATCH_ROWS,
                int(limits.batch_bytes(len(self._stored)) / row_bytes) + 1,
            )
            batches = parquet.iter_batches(rows, self._groups, stored, use_threads=False)
            tables = (self._table(batch, encoded) for batch in batches)
            # Declared categories end a batch with each row group, however they are read.
            is_cut = encoded and not self.layout.category_columns
            yield from _regrouped(tables, rows) if is_cut else tables

    def _table(self, batch: pa.RecordBatch, encoded: Collection[str]) -> pa.Table:
        batch.validate(full=True)
        coded = [name for name in encoded if encoding.is_encoded(batch[name])]
        for name in coded:
            column = encoding.with_missing_coded(batch[name], self._texts[name])
            batch = batch.set_column(batch.schema.get_field_index(name), name, column)
        table = plain_columns(pa.Table.from_batches([batch]), self._known, self._intervals, coded)
        for name, value in self._partitions.items():
            table = table.append_column(name, repeated(value, len(batch)))
        return table

    @contextmanager
    def _open(self, encoded: Collection[str] = ()) -> Iterator[pq.ParquetFile]:
        with self._file.open_seekable() as stream:
            try:
                metadata = pq.read_metadata(stream) if encoded else None
                coded = metadata and _held_as_codes(metadata, self._groups, encoded)
                yield pq.ParquetFile(
                    stream,
                    metadata=metadata,
                    read_dictionary=coded,
                    buffer_size=limits.MIB,
                    pre_buffer=False,
                    page_checksum_verification=True,
                    coerce_int96_timestamp_unit="us",  # in nanoseconds, the year 9999 wraps round
                )
            except pa.ArrowNotImplementedError as error:
                raise InputError(
                    f"{self._file.name} has a type that cannot be read ({first_line(error)}); "
                    "save that column as 64-bit numbers or as text"
                ) from None
            except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
                raise InputError(
                    f"{self._file.name} is truncated or damaged, or is not Parquet: "
                    f"{first_line(error)}"
                ) from None


def _first_values(first_rows: Callable[[], pa.Table | None], position: int) -> list[object]:
    column = None if (table := first_rows()) is None else table.column(position)
    if column is None or pa.types.is_nested(column.type):
        return []
    # Python's dates end with the year 9999, which another time zone may pass.
    is_time = pa.types.is_temporal(column.type)
    return (column.cast(pa.string()) if is_time else column).to_pylist()


def _is_long(metadata: pq.FileMetaData) -> bool:
    """Whether row groups and batches have enough rows for encoded columns to pay."""
    group_rows = metadata.num_rows // max(metadata.num_row_groups, 1)
    batch_rows = limits.BATCH_BYTES // max(4 * metadata.num_columns, 1)
    return bool(min(group_rows, batch_rows) >= encoding.LEAST_ENCODED_ROWS)


def _text_types(stored: pa.Schema, plain: pa.Schema) -> dict[str, pa.DataType]:
    """The `plain` type of each column of text."""
    kinds = {f.name: f.type.value_type if encoding.is_encoded(f) else f.type for f in stored}
    return {f.name: f.type for f in plain if kinds.get(f.name) in _TEXT}


def _held_as_codes(
    metadata: pq.FileMetaData, row_groups: Sequence[int], names: Collection[str]
) -> list[str]:
    """Those of these columns that each of the groups holds as codes into a small dictionary."""
    groups = [*map(metadata.row_group, row_groups)]
    paths = (metadata.schema.column(at).path for at in range(metadata.num_columns))

    def is_coded(at: int) -> bool:
        chunks = [group.column(at) for group in groups]
        size = sum(chunk.total_uncompressed_size for chunk in chunks)
        is_small = size < _MOST_BYTES_A_CODE * sum(group.num_rows for group in groups)
        return is_small and all(_CODE_ENCODINGS.issuperset(chunk.encodings) for chunk in chunks)

    return [path for at, path in enumerate(paths) if path in names and is_coded(at)]


def _regrouped(tables: Iterable[pa.Table], rows: int) -> Iterator[pa.Table]:
    """Whole batches of `rows`, which Arrow cuts wherever a row group brings new dictionaries."""
    pieces: list[pa.Table] = []
    for table in tables:
        pieces.append(table)
        if sum(map(len, pieces)) >= rows:
            yield encoding.concatenated(pieces)
            pieces = []
    if pieces:
        yield encoding.concatenated(pieces)


def _declared_categories(parquet: pq.ParquetFile) -> set[str]:
    """The columns that the writer held as categories. Dictionary pages are only compression."""
    leaves = map(parquet.schema.column, range(len(parquet.schema)))
    names = {leaf.path for leaf in leaves if leaf.converted_type == "ENUM"}
    # Arrow restores only the dictionaries of text, so the writer's own schema is read.
    if stored := (parquet.metadata.metadata or {}).get(b"ARROW:schema"):
        names.update(dictionary_columns(pa.ipc.read_schema(pa.py_buffer(base64.b64decode(stored)))))
    # pandas also lists the columns that it turned into partition folders.
    columns = (parquet.schema_arrow.pandas_metadata or {}).get("columns", [])
    return names | {column["name"] for column in columns if column["pandas_type"] == "categorical"}
