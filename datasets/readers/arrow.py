"""Typed tables from any writer, brought to the few column types that features read."""

import uuid
from collections.abc import Collection, Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lassoflow.datasets.readers.layout import Layout

SPARK_VECTOR = {"type", "size", "indices", "values"}
_TICKS_A_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
_INTERVAL_SECONDS = np.array([30 * 86_400, 86_400, 1e-3])  # of its months, days and milliseconds
_WITHOUT_VIEWS = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
_PLAIN = {
    kind.id
    for kind in (pa.string(), pa.large_string(), pa.float64(), pa.float32(), pa.int64(), pa.int32())
}


def plain_columns(
    table: pa.Table, known: Layout | None, intervals: Collection[str] = ()
) -> pa.Table:
    """With a struct's fields as columns, UUIDs as text, and lengths of time in seconds.

    `intervals` names the columns that hold Parquet's INTERVAL, which Arrow gives as bare bytes.
    """
    if all(kind.id in _PLAIN for kind in table.schema.types):
        return table
    whole = set(known.columns if known else ())

    def flat(
        name: str, column: pa.ChunkedArray
    ) -> Iterator[tuple[str, pa.ChunkedArray | pa.Array]]:
        kind = column.type
        if not pa.types.is_struct(kind):
            yield name, _seconds_of_interval(column) if name in intervals else _plain(column, known)
        elif set(kind.names) == SPARK_VECTOR and f"{name}.values" not in whole:
            yield name, _as_map(column.combine_chunks())
        elif name in whole:  # a map, as pandas holds it
            yield name, column
        else:
            for field, child in zip(kind.names, column.flatten(), strict=True):
                yield from flat(f"{name}.{field}", child)

    found = [
        pair
        for named in zip(table.column_names, table.columns, strict=True)
        for pair in flat(*named)
    ]
    return pa.table([column for _, column in found], [name for name, _ in found])


def dictionary_columns(fields: Iterable[pa.Field]) -> Iterator[str]:
    """The columns whose type is a category, as `plain_columns` names them."""
    for field in fields:
        if pa.types.is_struct(field.type):
            yield from dictionary_columns(field.flatten())
        elif pa.types.is_dictionary(field.type):
            yield field.name


def _plain(column: pa.ChunkedArray, known: Layout | None) -> pa.ChunkedArray | pa.Array:
    if (kind := column.type).id in _PLAIN:
        return column
    if pa.types.is_dictionary(kind):  # it would follow a few rows into every part
        return _plain(column.cast(_WITHOUT_VIEWS.get(kind.value_type, kind.value_type)), known)
    if isinstance(kind, pa.BaseExtensionType):
        return _plain(column.cast(kind.storage_type), known)
    if kind == pa.binary(16):
        return pa.array([v and str(uuid.UUID(bytes=v)) for v in column.to_pylist()], pa.string())
    if pa.types.is_fixed_size_binary(kind):
        return column.cast(pa.binary())
    if pa.types.is_interval(kind):
        spans = [v and _INTERVAL_SECONDS @ (v[0], v[1], v[2] / 1e6) for v in column.to_pylist()]
        return pa.array(spans, pa.float64())
    if pa.types.is_duration(kind) and (known is None or known.durations_in_seconds):
        ticks = column.cast(pa.int64()).cast(pa.float64(), safe=False)
        return pc.divide(ticks, _TICKS_A_SECOND[kind.unit])
    return column.cast(_WITHOUT_VIEWS[kind]) if kind in _WITHOUT_VIEWS else column


def _seconds_of_interval(column: pa.ChunkedArray) -> pa.Array:
    counts = np.frombuffer(b"".join(v or bytes(12) for v in column.to_pylist()), "<u4")
    return pa.array(counts.reshape(-1, 3) @ _INTERVAL_SECONDS, mask=np.array(column.is_null()))


def _as_map(vectors: pa.StructArray) -> pa.MapArray:
    """Spark's dense vectors have no indices."""
    fields = dict(zip(vectors.type.names, vectors.flatten(), strict=True))
    sizes = pc.list_value_length(fields["values"]).fill_null(0).to_numpy()
    indptr = np.append(0, sizes.cumsum())
    keys = np.arange(indptr[-1]) - np.repeat(indptr[:-1], sizes)
    is_sparse = np.array(pc.equal(fields["type"], 0).fill_null(False), bool)
    indices = fields["indices"].filter(is_sparse).flatten()
    if len(indices) != sizes[is_sparse].sum():
        raise pa.ArrowInvalid("a sparse vector has more or fewer indices than values")
    keys[np.repeat(is_sparse, sizes)] = indices
    offsets, values = pa.array(indptr, pa.int32()), fields["values"].flatten()
    return pa.MapArray.from_arrays(offsets, pa.array(keys), values, mask=vectors.is_null())
