"""Sparse rows' lists of ids and values: their narrow form on disk, and taking some rows."""

import numpy as np
import pyarrow as pa

from lassoflow.datasets.readers.layout import IDS, VALUES


def narrowed(table: pa.Table) -> pa.Table:
    """The table with 32-bit ids if they fit, and without its values if all are 1."""
    if IDS not in table.column_names:
        return table
    if all(ids.max(initial=0) < 2**32 for ids in _items(table, IDS)):
        table = _with_ids_as(table, pa.uint32())
    if VALUES in table.column_names and all(
        (values == 1).all() for values in _items(table, VALUES)
    ):
        table = table.drop_columns(VALUES)
    return table


def widened(table: pa.Table) -> pa.Table:
    """The reverse of `narrowed`."""
    if IDS not in table.column_names:
        return table
    if VALUES not in table.column_names:
        ones = pa.chunked_array(map(_ones_beside, table[IDS].chunks), pa.list_(pa.float32()))
        table = table.add_column(table.column_names.index(IDS) + 1, VALUES, ones)
    return _with_ids_as(table, pa.uint64())


def wide_bytes(table: pa.Table) -> int:
    """The size of `widened(table)`, without making it."""
    if IDS not in table.column_names:
        return table.nbytes
    n_ids, id_bytes = sum(map(len, _items(table, IDS))), table[IDS].type.value_type.byte_width
    ones = 0 if VALUES in table.column_names else 4 * (n_ids + table.num_rows)
    return table.nbytes + (8 - id_bytes) * n_ids + ones


def _items(table: pa.Table, name: str) -> list[np.ndarray]:
    return [lists.flatten().to_numpy() for lists in table[name].chunks]


def _with_ids_as(table: pa.Table, kind: pa.DataType) -> pa.Table:
    ids = table[IDS].cast(pa.list_(kind), safe=False)
    return table.set_column(table.column_names.index(IDS), IDS, ids)


def _ones_beside(ids: pa.ListArray) -> pa.ListArray:
    offsets = ids.offsets.to_numpy() - ids.offsets[0].as_py()
    return pa.ListArray.from_arrays(offsets, np.ones(offsets[-1], np.float32))


def taken(table: pa.Table, rows: np.ndarray) -> pa.Table:
    """The same as `table.take(rows)`, but faster for sparse rows."""
    if IDS not in table.column_names:
        return table.take(rows)
    columns = [column.chunk(0) for column in table.combine_chunks().columns]
    return pa.table([_taken(column, rows) for column in columns], schema=table.schema)


def _taken(column: pa.Array, rows: np.ndarray) -> pa.Array:
    """Arrow takes lists item by item, but flattens a view of them in whole runs."""
    if not isinstance(column, pa.ListArray):
        return column.take(rows)
    offsets = column.offsets.to_numpy()
    sizes = np.diff(offsets)[rows]
    items = pa.ListViewArray.from_arrays(offsets[rows], sizes, column.values).flatten()
    return pa.ListArray.from_arrays(np.append(0, sizes.cumsum()).astype(np.int32), items)
