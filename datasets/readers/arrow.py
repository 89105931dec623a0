"""Typed tables from any writer, brought to the few column types that features read."""

import json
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
_LISTS = pa.ListType, pa.LargeListType, pa.FixedSizeListType
_PLAIN = {
    kind.id
    for kind in (pa.string(), pa.large_string(), pa.float64(), pa.float32(), pa.int64(), pa.int32())
}


def plain_columns(
    table: pa.Table,
    known: Layout | None,
    intervals: Collection[str] = (),
    kept: Collection[str] = (),
) -> pa.Table:
    """The table with a struct's fields as columns, durations in seconds, and rare types as text.

    `intervals` names the columns that hold Parquet's INTERVAL, which Arrow gives as bare bytes.
    Those that are to be `kept` stay as they are.
    """
    if all(kind.id in _PLAIN for kind in table.schema.types):
        return table
    whole = set(known.columns if known else ())

    def flat(
        field: pa.Field, column: pa.ChunkedArray
    ) -> Iterator[tuple[str, pa.ChunkedArray | pa.Array]]:
        name, kind = field.name, column.type
        if name in kept:
            yield name, column
        elif pa.types.is_dictionary(kind):  # it would follow a few rows into every part
            yield from flat(field, _decoded(column))
        elif reads_times_as_written(known) and (text := _as_written(field, column)) is not None:
            yield name, text
        elif not pa.types.is_struct(kind):
            yield name, _seconds_of_interval(column) if name in intervals else _plain(column, known)
        elif set(kind.names) == SPARK_VECTOR and f"{name}.values" not in whole:
            yield name, _as_map(column.combine_chunks())
        elif name in whole:  # a map, as pandas holds it
            yield name, column
        else:
            for child in zip(field.with_type(kind).flatten(), column.flatten(), strict=True):
                yield from flat(*child)

    found = [pair for top in zip(table.schema, table.columns, strict=True) for pair in flat(*top)]
    return pa.table([column for _, column in found], [name for name, _ in found])


def reads_times_as_written(known: Layout | None) -> bool:
    """False for a model that learned them from Parquet as releases up to 0.2.0 read them."""
    return known is None or known.format != "parquet" or known.times_as_written


def _as_written(field: pa.Field, column: pa.ChunkedArray) -> pa.ChunkedArray | pa.Array | None:
    """Times of day, and pandas' periods and intervals, as its CSV files have them; else None."""
    if pa.types.is_time(kind := column.type):
        text = column.cast(pa.time64("ns")).cast(pa.string())
        return pc.replace_substring_regex(text, r"\.0+$|(\.\d{6})000$", r"\1")
    # Arrow knows pandas' types only once pandas has used one. Until then they are in the metadata.
    about = field.metadata or {}
    name, options = about.get(b"ARROW:extension:name"), about.get(b"ARROW:extension:metadata", b"")
    if isinstance(kind, pa.ExtensionType):
        name, options = kind.extension_name.encode(), kind.__arrow_ext_serialize__()
    if name not in (b"pandas.period", b"pandas.interval"):
        return None
    import pandas as pd  # it loads slowly

    stored, options = column.cast(getattr(kind, "storage_type", kind)), json.loads(options)
    if name == b"pandas.period":
        ordinals = stored.fill_null(0).to_numpy()
        text = pd.PeriodIndex.from_ordinals(ordinals, freq=options["freq"]).astype(str).tolist()
    else:
        spans = (span or {"left": 0, "right": 0} for span in stored.to_pylist())
        opening = "[" if options["closed"] in ("left", "both") else "("
        closing = "]" if options["closed"] in ("right", "both") else ")"
        text = [f"{opening}{span['left']}, {span['right']}{closing}" for span in spans]
    return pa.array(text, pa.string(), mask=np.array(stored.is_null(), bool))


def _decoded(column: pa.ChunkedArray) -> pa.ChunkedArray:
    kind = _without_views(column.type.value_type)
    chunks = [chunk.dictionary.cast(kind).take(chunk.indices) for chunk in column.chunks]
    return pa.chunked_array(chunks, kind)


def _without_views(kind: pa.DataType) -> pa.DataType:
    """The type without views, which Polars gives for all text and Arrow can do little with."""
    if pa.types.is_dictionary(kind):
        return pa.dictionary(kind.index_type, _without_views(kind.value_type))
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_without_views(field.type)) for field in kind])
    if isinstance(kind, _LISTS) and (items := _without_views(kind.value_type)) != kind.value_type:
        return pa.large_list(items)
    return _WITHOUT_VIEWS.get(kind, kind)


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
    if pa.types.is_run_end_encoded(kind):
        return _plain(pc.run_end_decode(column), known)
    if pa.types.is_list_view(kind) or pa.types.is_large_list_view(kind):
        return _plain(pa.array(column.to_pylist(), pa.large_list(kind.value_type)), known)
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
    column = column.cast(kind := _without_views(kind))
    if isinstance(kind, _LISTS) and pa.types.is_dictionary(kind.value_type):
        return column.cast(pa.large_list(kind.value_type.value_type))
    return column


def _seconds_of_interval(column: pa.ChunkedArray) -> pa.Array:
    counts = np.frombuffer(b"".join(v or bytes(12) for v in column.to_pylist()), "<u4")
    return pa.array(counts.reshape(-1, 3) @ _INTERVAL_SECONDS, mask=np.array(column.is_null()))


def _as_map(vectors: pa.StructArray) -> pa.MapArray:
    """Spark's vectors as maps from index to value. Dense ones are numbered from 0."""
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
