"""The stored definitions of features, which may be millions, and the names made from them."""

import io
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from lassoflow.datasets.features.family import Family
from lassoflow.datasets.features.operands import Condition, Operands
from lassoflow.datasets.strings import joined

DEFINITIONS_FILE = "definitions.parquet"
SCHEMA = pa.schema(
    {
        "column": pa.int32(),
        "family": pa.int32(),
        "operands": pa.list_(pa.large_binary()),
        "name": pa.large_string(),
    }
)


def whole_names(parts: Sequence[pa.Array]) -> pa.Array:
    """Features' names, from the parts that `Family.name_parts` gives."""
    pieces = [piece for part in parts for piece in (" & ", part)][1:]
    return joined(*pieces) if parts[1:] else parts[0]


@dataclass(frozen=True)
class Definitions:
    """A table with a row for each feature, in any order. Of several for a column, the first counts.

    Its `column` is the feature's place in the matrix, or its bucket. `family` is a position among
    the featurizer's families, and is not stored where a vocabulary has it. `operands` is null if
    they are unknown. `name` is null unless it differs from the one that the operands give.
    """

    table: pa.Table

    @classmethod
    def of(cls, columns: np.ndarray, operands: Operands, family: int | None = None) -> Self:
        """The definitions of some features of one family."""
        size, width, flat = len(columns), len(operands), operands[0]
        if width > 1:
            by_row = np.arange(size * width).reshape(width, size).T.ravel()
            flat = pa.concat_arrays(operands).take(by_row)
        lists = pa.ListArray.from_arrays(np.arange(size + 1, dtype=np.int32) * width, flat)
        families = pa.repeat(pa.scalar(family, pa.int32()), size)
        names = pa.nulls(size, pa.large_string())
        return cls(pa.table([columns.astype(np.int32), families, lists, names], schema=SCHEMA))

    @classmethod
    def joined(cls, parts: Iterable["Definitions"] = ()) -> Self:
        return cls(pa.concat_tables([SCHEMA.empty_table(), *(part.table for part in parts)]))

    @property
    def columns(self) -> np.ndarray:
        return self.table["column"].to_numpy()

    def replaced(self, **fields: np.ndarray | pa.Array | None) -> Self:
        """With other values in some fields of the table. None makes a field null."""
        table = self.table
        for name, values in fields.items():
            field = SCHEMA.field(name)
            array = pa.nulls(len(table)) if values is None else pa.array(values)
            table = table.set_column(SCHEMA.get_field_index(name), field, array.cast(field.type))
        return type(self)(table)

    def at(self, columns: np.ndarray) -> Self:
        """A row for each of these columns, in their order. An unknown column gets an empty row."""
        places = pc.index_in(pa.array(columns.astype(np.int32)), self.table["column"])
        return type(self)(self.table.take(places)).replaced(column=columns)

    def by_family(self) -> Iterator[tuple[int, np.ndarray, Operands]]:
        """Each family's position, with those of its rows that have operands, and the operands."""
        rows = np.flatnonzero(self.table["operands"].is_valid().to_numpy())
        families = self.table["family"].take(rows).to_numpy()
        rows = rows[np.argsort(families, kind="stable")]
        lists, start = self.table["operands"].take(rows).combine_chunks(), 0
        for family, size in zip(*np.unique(families, return_counts=True), strict=True):
            flat = lists.slice(start, size).flatten()
            width = len(flat) // size
            operands = [flat[at::width] for at in range(width)]
            yield int(family), rows[start : start + size], operands
            start += size

    def names(self, families: Sequence[Family]) -> pa.Array:
        """Each row's name, or null for an empty row."""
        made, places, start = [pa.nulls(1, pa.large_string())], np.zeros(len(self.table), int), 1
        for family, rows, operands in self.by_family():
            made.append(whole_names(families[family].name_parts(operands)))
            places[rows] = np.arange(start, start := start + len(rows))
        return pc.coalesce(self.table["name"].combine_chunks(), pa.concat_arrays(made).take(places))

    def conditions(self, families: Sequence[Family]) -> list[tuple[Condition, ...]]:
        rows = zip(
            self.table["family"].to_pylist(), self.table["operands"].to_pylist(), strict=True
        )
        return [families[at].conditions(operands) if operands else () for at, operands in rows]

    def to_parquet(self, level: int = 1) -> pa.Buffer:
        write_definitions([self.table], sink := io.BytesIO(), level)
        return pa.py_buffer(sink.getvalue())

    @classmethod
    def from_parquet(cls, content: pa.Buffer, columns: np.ndarray | None = None) -> Self:
        """The definitions of all columns, or of only these, so that memory holds no others."""
        return cls.joined(cls.in_pieces(content, columns))

    @classmethod
    def in_pieces(cls, content: pa.Buffer, columns: np.ndarray | None = None) -> Iterator[Self]:
        if columns is not None and not len(columns):
            return
        for batch in pq.ParquetFile(pa.BufferReader(content)).iter_batches(1 << 18):
            if columns is not None:
                batch = batch.filter(np.isin(batch["column"].to_numpy(), columns, kind="table"))
            yield cls(pa.table(batch).cast(SCHEMA))


def write_definitions(tables: Iterable[pa.Table], sink: Path | io.BytesIO, level: int = 1) -> None:
    """Write tables of definitions as one Parquet file, compressed at this `level`."""
    encodings = {
        "column": "DELTA_BINARY_PACKED",
        "operands.list.element": "DELTA_LENGTH_BYTE_ARRAY",
    }
    with pq.ParquetWriter(
        sink,
        SCHEMA,
        compression="zstd",
        compression_level=level,
        use_dictionary=False,
        column_encoding=encodings,
        write_statistics=False,
        store_schema=False,
    ) as writer:
        for table in tables:
            writer.write_table(table)
