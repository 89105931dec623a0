"""A DataFrame of pandas or Polars, or a dict of columns, as the table that its file would give."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from lassoflow.core.errors import InputError, first_line
from lassoflow.datasets.readers.arrow import plain_columns
from lassoflow.datasets.readers.columns import check_names, known_spellings
from lassoflow.datasets.readers.layout import Layout
from lassoflow.datasets.readers.reader import Wanted
from lassoflow.models.records import column_name, values_column

# Polars' types that Arrow lacks. As text, an id keeps every digit and a number is still read.
_BEYOND_ARROW = ("Int128", "UInt128")


def as_table(rows: Any, layout: Layout, needed: Wanted) -> pa.Table:
    """The rows with plain types and training's names. It may lack columns not `needed`."""
    table = plain_columns(typed_table(rows, layout, needed), layout)
    names = known_spellings(table.column_names, layout)
    check_names("the table", names)  # a struct's field may repeat a column's name
    return table.rename_columns(names)


def typed_table(rows: Any, layout: Layout | None, needed: Wanted) -> pa.Table:
    """The rows as an Arrow table, in which a category is still a dictionary."""
    if hasattr(rows, "collect"):  # a LazyFrame
        rows = rows.collect()
    if hasattr(rows, "iloc") and rows.ndim == 2:
        return _pandas_table(rows, layout, needed)
    if hasattr(rows, "get_columns"):
        rows = {series.name: series for series in rows.get_columns()}
    if isinstance(rows, Mapping):
        names, columns = _names(rows, layout), list(rows.values())
        if len(sizes := {*map(len, columns)}) > 1:
            raise InputError(f"the columns differ in length, from {min(sizes)} to {max(sizes)}")
        wanted = {names[at]: _as_array(columns[at]) for at in _positions(names, needed)}
        return _table(wanted, max(sizes, default=0))
    try:
        table = pa.table(rows)
    except pa.ArrowException as error:
        raise InputError(f"the rows cannot be read as a table: {first_line(error)}") from None
    except (TypeError, ValueError):
        kind = type(rows).__name__
        raise InputError(
            f"rows must be a DataFrame, Arrow table, dict or path, not {kind}"
        ) from None
    # pandas stores an unnamed index as a column; it is not data.
    table = table.drop_columns([n for n in table.column_names if n.startswith("__index_level_")])
    return table.rename_columns(_names(table.column_names, layout))


def _pandas_table(frame: Any, layout: Layout | None, needed: Wanted) -> pa.Table:
    names = _names(frame.columns, layout)
    columns = {names[at]: _as_array(frame.iloc[:, at]) for at in _positions(names, needed)}
    # A named index is a column of the frame's file, so a model may have learned from it.
    for at, level in enumerate(frame.index.names):
        (name,) = _names([level], layout)
        if level is not None and name in (needed or ()) and name not in columns:
            columns[name] = _as_array(frame.index.get_level_values(at).to_series())
    return _table(columns, len(frame))


def _names(labels: Iterable[Any], layout: Layout | None) -> list[str]:
    names = known_spellings([column_name(label, layout) for label in labels], layout)
    check_names("the table", names)
    return names


def _positions(names: Collection[str], needed: Wanted) -> Iterable[int]:
    if needed is None:
        return range(len(names))
    # A column of dicts may hold what training knew as `user.age`.
    parents = {*needed, *(name.partition(".")[0] for name in needed)}
    return (at for at, name in enumerate(names) if name in parents)


def _table(columns: dict[str, Any], n_rows: int) -> pa.Table:
    """A model that needs no column must still know how many rows there are."""
    return pa.table(columns or {"": pa.nulls(n_rows)})


def _as_array(column: Any) -> pa.Array | pa.ChunkedArray:
    if isinstance(column, pa.Array | pa.ChunkedArray):
        return column
    kind = str(getattr(column, "dtype", "object"))
    if kind == "category":
        categorical = getattr(column, "cat", column)
        codes, values = np.asarray(categorical.codes), _as_array(categorical.categories.to_series())
        values = pa.chunked_array([values]).combine_chunks()
        return pa.DictionaryArray.from_arrays(pa.array(codes, mask=codes < 0), values)
    if hasattr(column, "to_arrow") and kind != "Object":
        return (column.cast(str) if kind in _BEYOND_ARROW else column).to_arrow()
    return values_column(column)
