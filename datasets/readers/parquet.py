"""Parquet files, with the columns that partition folders (`day=3/`) stand for."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from lassoflow.core.errors import InputError, first_line
from lassoflow.datasets.readers import limits
from lassoflow.datasets.readers.columns import as_batch, table_layout
from lassoflow.datasets.readers.reader import BadRows, Request
from lassoflow.datasets.readers.streams import DataFile

_SAMPLE_ROWS = 10_000


class ParquetReader:
    def __init__(self, file: DataFile, request: Request) -> None:
        self._file = file
        with self._open() as parquet:
            # pandas stores an unnamed index as a column; it is not data.
            stored = parquet.schema_arrow.names
            self._stored = [name for name in stored if not name.startswith("__index_level_")]
            empty = self._flat(parquet.schema_arrow.empty_table().select(self._stored))
        self.layout = table_layout(file.name, "parquet", empty.column_names, request, self._sample)

    def batches(self, bad_rows: BadRows) -> Iterator[pa.Table]:
        first_row = 1
        for table in self._tables():
            table = table.rename_columns(self.layout.columns)

            def reject(row: int, cause: str, table: pa.Table = table, at: int = first_row) -> None:
                cells = str(table.slice(row, 1).to_pylist()[0])
                bad_rows.reject(self._file.name, at + row, cause, cells, unit="row")

            bad_rows.screen(table, reject)
            yield as_batch(table, self.layout, reject)
            first_row += len(table)

    @cached_property
    def _first_rows(self) -> pa.Table | None:
        first = next(self._tables(), None)
        return None if first is None else first.slice(0, _SAMPLE_ROWS)

    def _sample(self, position: int) -> list[object]:
        return [] if self._first_rows is None else self._first_rows.column(position).to_pylist()

    def _tables(self) -> Iterator[pa.Table]:
        with self._open() as parquet:
            groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
            row_bytes = max((g.total_byte_size / max(g.num_rows, 1) for g in groups), default=1)
            row_bytes = max(row_bytes, 4 * len(self._stored), 1)
            rows = min(limits.BATCH_ROWS, int(limits.BATCH_BYTES / row_bytes) + 1)
            for batch in parquet.iter_batches(rows, columns=self._stored, use_threads=False):
                batch.validate(full=True)
                yield self._flat(pa.Table.from_batches([batch]))

    def _flat(self, table: pa.Table) -> pa.Table:
        while any(pa.types.is_struct(column.type) for column in table.schema):
            table = table.flatten()
        for folder in self._file.relative.parts[:-1]:
            key, equals, value = map(unquote, folder.partition("="))
            if equals and key not in table.column_names:
                cell = None if value == "__HIVE_DEFAULT_PARTITION__" else value
                table = table.append_column(key, pa.repeat(pa.scalar(cell, "string"), len(table)))
        return table

    @contextmanager
    def _open(self) -> Iterator[pq.ParquetFile]:
        with self._file.open_seekable() as stream:
            try:
                yield pq.ParquetFile(
                    stream,
                    buffer_size=limits.MIB,
                    pre_buffer=False,
                    page_checksum_verification=True,
                )
            except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
                raise InputError(
                    f"{self._file.name} is truncated or damaged, or is not Parquet: "
                    f"{first_line(error)}"
                ) from None
