"""Feature names, kept compressed until some are asked for."""

import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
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
