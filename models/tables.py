"""Writes a stream of tables as CSV, Parquet or JSON Lines."""

import base64
import csv
import json
import math
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import chain
from typing import Any, BinaryIO, TextIO

import pyarrow as pa
import pyarrow.parquet as pq

from lassoflow.core.errors import InputError, first_line
from lassoflow.datasets import strings
from lassoflow.models.output import as_spreadsheet_text, as_text


def write_tables(
    tables: Iterable[pa.Table], file: BinaryIO, format: str | None, metadata: dict[str, str]
) -> int:
    """Write Parquet with its `metadata`, JSON Lines, or else CSV. Returns the number of rows."""
    sizes = []

    def counted() -> Iterator[pa.Table]:
        for table in tables:
            sizes.append(len(table))
            yield table

    if format == "parquet":
        write_parquet(counted(), file, metadata)
    else:
        with as_text(file) as text:
            (_write_jsonl if format == "jsonl" else write_csv)(counted(), text)
    return sum(sizes)


def write_csv(
    tables: Iterable[pa.Table], file: TextIO, escape: Callable[[str], str] = as_spreadsheet_text
) -> None:
    """`escape` makes users' text harmless for whatever will show it."""
    writer, escape = csv.writer(file, lineterminator="\n"), lru_cache(4096)(escape)
    for at, table in enumerate(tables):
        if not at:  # the header waits for a row, so that unreadable input prints nothing
            writer.writerow(map(escape, table.column_names))
        writer.writerows(zip(*(_cells(column, escape) for column in table.columns), strict=True))


def _cells(column: pa.ChunkedArray, escape: Callable[[str], str]) -> Iterable[Any]:
    if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
        return column.to_pylist()
    if strings.is_binary(column.type):
        return (cell and escape(_jsonable(cell)) for cell in column.to_pylist())
    return map(escape, strings.as_text(column.combine_chunks()).to_pylist())


def _write_jsonl(tables: Iterable[pa.Table], file: TextIO) -> None:
    encode = json.JSONEncoder(ensure_ascii=False, default=_jsonable).encode
    for row in (row for table in tables for row in table.to_pylist()):
        odd = (name for name, v in row.items() if type(v) is float and not math.isfinite(v))
        file.write(encode(row | dict.fromkeys(odd)) + "\n")


def _jsonable(value: Any) -> str:
    return base64.b64encode(value).decode() if isinstance(value, bytes) else str(value)


def write_parquet(tables: Iterable[pa.Table], file: BinaryIO, metadata: dict[str, str]) -> None:
    """Write the tables in the first one's types. A column that is empty there becomes text."""
    first = next(tables := iter(tables))
    fields = [f.with_type(pa.string()) if f.type == pa.null() else f for f in first.schema]
    schema = pa.schema(fields, metadata)
    with pq.ParquetWriter(file, schema, compression="zstd", write_statistics=False) as writer:
        for table in chain([first], tables):
            try:
                writer.write_table(table if table.schema == schema else table.cast(schema))
            except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
                problem = (
                    "a column changes its type between batches; write CSV or JSON Lines instead"
                )
                raise InputError(f"{problem} and Parquet does not: {first_line(error)}") from None
