"""Columns that hold each distinct value once, and a small code for each row.

They are Arrow's dictionary arrays, in which a missing value has a code like any other.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from lassoflow.core.kernels import kernel
from lassoflow.datasets.features.hashing import GOLDEN, hash_strings, numbered
from lassoflow.datasets.readers.layout import PLACE
from lassoflow.datasets.strings import string_buffers
from lassoflow.solvers.rows.csr import frozen

LEAST_ENCODED_ROWS = 10_000  # in fewer, a column's Python costs more than encoding saves
_MOST_DISTINCT_SHARE = 0.8
_PROBED_ROWS, _MOST_PROBED_SHARE = 2000, 0.95
_TEXT = {pa.string(): 4, pa.large_string(): 8}  # with the bytes of a cell's offset


class UsedValues(NamedTuple):
    """The values that some rows hold, in the order in which they first appear.

    Attributes
    ----------
    codes : each row's position in `values`.
    counts : the number of rows that hold each value.
    """

    values: pa.Array
    codes: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, column: pa.DictionaryArray) -> "UsedValues":
        indices = column.indices.to_numpy()
        used, codes, counts = _renumbered(frozen(indices), len(column.dictionary))
        values = column.dictionary
        is_same = len(used) == len(values) and (used[1:] > used[:-1]).all()
        return cls(values if is_same else values.take(used), codes, counts)


@kernel()
def _renumbered(codes: np.ndarray, n_values: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    numbers, used = np.full(n_values, -1, np.int32), np.empty(n_values, np.int32)
    new_codes, counts, size = np.empty(len(codes), np.int32), np.zeros(n_values, np.int64), 0
    for row in range(len(codes)):
        code = np.uint32(codes[row])
        if numbers[code] < 0:
            numbers[code], used[size], size = size, code, size + 1
        new_codes[row] = number = numbers[code]
        counts[np.uint32(number)] += 1
    return used[:size], new_codes, counts[:size]


def is_encoded(column: pa.Array | pa.ChunkedArray | pa.Field) -> bool:
    return pa.types.is_dictionary(column.type)


def with_missing_coded(column: pa.DictionaryArray, kind: pa.DataType) -> pa.DictionaryArray:
    """Any writer's dictionary array in the form that this module needs, with values of a `kind`."""
    codes, values = column.indices, column.dictionary.cast(kind)
    if codes.null_count:
        codes = codes.cast(pa.int32()).fill_null(len(values))
        values = pa.concat_arrays([values, pa.nulls(1, kind)])
    return pa.DictionaryArray.from_arrays(codes, values, safe=False)


def has_missing(column: pa.ChunkedArray) -> bool:
    if is_encoded(column) and any(chunk.dictionary.null_count for chunk in column.chunks):
        column = _decoded(column)
    return bool(column.null_count)


def encoded(table: pa.Table) -> pa.Table:
    """A table of one chunk, with just those columns encoded whose values repeat."""
    if len(table) < LEAST_ENCODED_ROWS:
        return decoded(table)
    columns = (_encoded(field, table[at].chunk(0)) for at, field in enumerate(table.schema))
    return _with_columns(table, [*columns])


def _with_columns(table: pa.Table, columns: Sequence[pa.Array | pa.ChunkedArray]) -> pa.Table:
    fields = [f.with_type(column.type) for f, column in zip(table.schema, columns, strict=True)]
    return pa.Table.from_arrays(columns, schema=pa.schema(fields))


def _encoded(field: pa.Field, column: pa.Array) -> pa.Array:
    if is_encoded(column):
        column, codes, _ = UsedValues.of(column)
        firsts, numbers = numbered(_keys(column))  # joined columns may list a value twice
    elif _may_repeat(field) and _repeats(column[:_PROBED_ROWS]):
        firsts, codes = numbered(_keys(column))
        numbers = None
    else:
        return column
    if len(firsts) > _MOST_DISTINCT_SHARE * len(codes):
        return column if numbers is None else column.take(codes)
    kind = np.min_scalar_type(len(firsts) - 1)
    codes = codes.astype(kind) if numbers is None else numbers.astype(kind).take(codes)
    return pa.DictionaryArray.from_arrays(codes, column.take(firsts), safe=False)


def _may_repeat(field: pa.Field) -> bool:
    kind = field.type
    is_time = pa.types.is_timestamp(kind) or pa.types.is_date(kind) or field.name == PLACE
    return kind in _TEXT or is_time or pa.types.is_integer(kind)


def _repeats(probe: pa.Array) -> bool:
    return len(numbered(_keys(probe))[0]) <= _MOST_PROBED_SHARE * len(probe)


def _keys(column: pa.Array) -> np.ndarray:
    """64 bits for each cell. Texts count as equal if their hashes are, as they do in features."""
    if column.type in _TEXT:
        keys = hash_strings(column)
    else:
        bits = np.frombuffer(column.buffers()[1], f"u{column.type.byte_width}")
        keys = bits[column.offset :][: len(column)].astype(np.uint64)
    if column.null_count:
        keys[column.is_null().to_numpy(zero_copy_only=False)] = GOLDEN
    return keys


def decoded(table: pa.Table) -> pa.Table:
    if not any(map(is_encoded, table.schema)):
        return table
    return _with_columns(table, [*map(_decoded, table.columns)])


def _decoded(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if not is_encoded(column):
        return column
    return pa.chunked_array([c.dictionary_decode() for c in column.chunks], column.type.value_type)


def decoded_schema(table: pa.Table) -> pa.Schema:
    if not any(map(is_encoded, schema := table.schema)):
        return schema
    return pa.schema([f.with_type(f.type.value_type) if is_encoded(f) else f for f in schema])


def bytes_saved(table: pa.Table) -> int:
    """How much larger `decoded(table)` is, without making it."""
    saved = 0
    for column in table.columns if any(map(is_encoded, table.schema)) else ():
        for chunk in column.chunks if is_encoded(column) else ():
            if (kind := column.type.value_type) in _TEXT:
                sizes = np.diff(string_buffers(chunk.dictionary)[0]) + _TEXT[kind]
                saved += int(sizes.take(chunk.indices.to_numpy()).sum()) - chunk.nbytes
            else:
                saved += kind.byte_width * len(chunk) - chunk.nbytes
    return saved


def concatenated(tables: Sequence[pa.Table]) -> pa.Table:
    """Tables that have one `decoded_schema`, as one chunk. An encoded column stays so."""
    if len(tables) == 1 or not any(is_encoded(f) for table in tables for f in table.schema):
        return pa.concat_tables(tables).combine_chunks()
    by_column = zip(*(table.columns for table in tables), strict=True)
    columns = [_concatenated([c for piece in pieces for c in piece.chunks]) for pieces in by_column]
    return _with_columns(tables[0], columns)


def _concatenated(chunks: Sequence[pa.Array]) -> pa.Array:
    if not any(map(is_encoded, chunks)):
        return pa.concat_arrays(chunks)
    values, codes, start = [], [], 0
    for chunk in chunks:
        own = chunk.indices.to_numpy() if is_encoded(chunk) else np.arange(len(chunk))
        codes.append(np.add(own, start, dtype=np.int32))
        values.append(chunk.dictionary if is_encoded(chunk) else chunk)
        start += len(values[-1])
    indices = np.concatenate(codes)
    return pa.DictionaryArray.from_arrays(indices, pa.concat_arrays(values), safe=False)
