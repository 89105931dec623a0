"""The names of hashed features. There may be millions, so they stay in Arrow."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from lassoflow.datasets.features.names import NAMES_SCHEMA, write_names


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
