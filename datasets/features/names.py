"""The names of features, which may be millions, kept in Arrow and Parquet."""

import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

NAMES_FILE = "names.parquet"
NAMES_SCHEMA = pa.schema({"column": pa.int32(), "name": pa.large_string()})


def write_names(tables: Iterable[pa.Table], sink: Path | io.BytesIO, level: int = 1) -> None:
    with pq.ParquetWriter(
        sink,
        NAMES_SCHEMA,
        compression="zstd",
        compression_level=level,
        use_dictionary=False,
        column_encoding={"column": "DELTA_BINARY_PACKED", "name": "DELTA_LENGTH_BYTE_ARRAY"},
        write_statistics=False,
    ) as writer:
        for table in tables:
            writer.write_table(table)


@dataclass(frozen=True)
class Names:
    """A Parquet file of (column, name) pairs in any order, in memory or mapped."""

    content: pa.Buffer

    @classmethod
    def of(cls, columns: np.ndarray, names: Sequence[str]) -> "Names":
        sink = io.BytesIO()
        write_names([pa.table([columns.astype(np.int32), names], schema=NAMES_SCHEMA)], sink, 9)
        return cls(pa.py_buffer(sink.getvalue()))

    def find(self, wanted: np.ndarray | None = None) -> dict[int, str]:
        found: dict[int, str] = {}
        for batch in pq.ParquetFile(pa.BufferReader(self.content)).iter_batches(1 << 18):
            if wanted is not None:
                batch = batch.filter(np.isin(batch["column"].to_numpy(), wanted))
            found.update(zip(batch["column"].to_pylist(), batch["name"].to_pylist(), strict=True))
        return found


@dataclass(frozen=True)
class BucketNames:
    """(bucket, name) pairs. Of several names for a bucket, the first counts."""

    table: pa.Table

    @classmethod
    def of(cls, buckets: np.ndarray, names: Sequence[str] | pa.Array) -> Self:
        return cls(pa.table([buckets.astype(np.int32), names], schema=NAMES_SCHEMA))

    @classmethod
    def joined(cls, parts: Sequence["BucketNames"] = ()) -> Self:
        return cls(pa.concat_tables([NAMES_SCHEMA.empty_table(), *(part.table for part in parts)]))

    @property
    def buckets(self) -> np.ndarray:
        return self.table["column"].to_numpy()

    def find(self, buckets: np.ndarray) -> list[str]:
        """A bucket without a name is called by its number."""
        names = self.table["name"].take(self._places(buckets)).to_pylist()
        return [name or f"bucket {b}" for name, b in zip(names, buckets.tolist(), strict=True)]

    def only(self, buckets: np.ndarray) -> Self:
        return type(self)(self.table.take(self._places(buckets).drop_null()))

    def to_parquet(self) -> memoryview:
        sink = io.BytesIO()
        write_names([self.table], sink)
        return sink.getbuffer()

    @classmethod
    def from_parquet(cls, content: pa.Buffer) -> Self:
        return cls(pq.ParquetFile(pa.BufferReader(content)).read())

    def _places(self, buckets: np.ndarray) -> pa.Array:
        return pc.index_in(pa.array(buckets.astype(np.int32)), self.table["column"])
