"""Rows that are held as dicts: from callers to a batch, and from a batch to typed values."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta, timezone
from numbers import Integral, Real
from typing import Any

import numpy as np
import pyarrow as pa

from lassoflow.core.errors import InputError
from lassoflow.datasets.features.base import Featurizer
from lassoflow.datasets.features.categories import Field, fields_of
from lassoflow.datasets.features.cells import Cells
from lassoflow.datasets.features.items import read_items
from lassoflow.datasets.readers.arrow import plain_columns
from lassoflow.datasets.readers.columns import known_spellings, positional_name
from lassoflow.datasets.readers.jsonl import flatten, json_column, keys_of
from lassoflow.datasets.readers.layout import IDS, NAMES, VALUES, Layout
from lassoflow.datasets.strings import as_text, is_binary
from lassoflow.models.standalone.runtime import sparse_terms

# In a table given to a model of a sparse format, the column that holds each row as text.
LINE = "line"
LISTS = ("vector", "tags")
_BYTES = bytes | bytearray | memoryview
_JSON_TYPES = {str, int, float, bool, list, dict, type(None)}

Record = dict[Any, Any]


def as_records(rows: Any, kinds: Mapping[str, str]) -> list[Record] | None:
    """The rows of a dict, a Series, bytes, or a list of those; None for a table or anything else.

    `kinds` are those of the model's columns.
    """
    if isinstance(rows, list):
        records = [_as_record(row, kinds) for row in rows]
        return None if None in records else [record for record in records if record is not None]
    if isinstance(rows, Mapping) and _holds_columns(rows, kinds):
        return None
    return None if (record := _as_record(rows, kinds)) is None else [record]


def _as_record(row: Any, kinds: Mapping[str, str]) -> Record | None:
    if isinstance(row, _BYTES):
        if [*kinds.values()] not in (["bytes"], []):
            raise InputError("a row can be given as bytes only if the model reads one bytes column")
        return dict.fromkeys(kinds, bytes(row))
    is_series = hasattr(row, "iloc") and row.ndim == 1
    return {k: _plain(v) for k, v in row.items()} if is_series or isinstance(row, Mapping) else None


def _holds_columns(rows: Mapping, kinds: Mapping[str, str]) -> bool:
    """Whether a dict holds whole columns. A column of lists never holds bare numbers."""
    if not rows or not all(map(_is_sequence, rows.values())):
        return False
    items = (item for name, cells in rows.items() if kinds.get(name) in LISTS for item in cells)
    return not any(isinstance(item, Real) and item == item for item in items)


def _is_sequence(value: Any) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, str | _BYTES | Mapping)


def _plain(value: Any) -> Any:
    """Python's own type for NumPy's, and None for pandas' missing values."""
    if isinstance(value, np.float32 | np.datetime64 | np.timedelta64):  # `item` changes their text
        return value
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set):
        return [item.item() if isinstance(item, np.float32) else _plain(item) for item in value]
    is_missing = type(value).__name__ in ("NAType", "NaTType") or value != value
    return None if is_missing else bytes(value) if isinstance(value, _BYTES) else value


def flat_record(record: Record, layout: Layout, optional: Collection[str]) -> Record:
    """The record as a line of JSON is read: flat, spelt as in training, with `optional` keys."""
    record = {column_name(key, layout): value for key, value in record.items()}
    nulls = {key: None for key, value in record.items() if value is None}
    try:  # a null may stand beside the same key in a nested dict
        filled = {key: value for key, value in record.items() if value is not None}
        flat = nulls | flatten(filled, layout.columns)
    except ValueError as error:
        raise InputError(f"a row cannot be read: {error}") from None
    names = known_spellings([*flat], layout)
    roots = {name.partition(".")[0] for name in layout.columns}
    is_foreign = names and roots.isdisjoint(name.partition(".")[0] for name in names)
    absent = dict.fromkeys(() if is_foreign else optional)
    # A null object says that all its fields are missing.
    if starts := tuple(f"{name}." for name, value in flat.items() if value is None):
        absent |= dict.fromkeys(name for name in layout.columns if name.startswith(starts))
    return absent | dict(zip(names, flat.values(), strict=True))


def column_name(label: Any, layout: Layout | None) -> str:
    """The column's name as a header would spell it. Without a header, a number is a position."""
    if type(label) is str:
        return label
    if isinstance(label, Integral) and layout and positional_name(int(label)) in layout.columns:
        return positional_name(int(label))
    return str(tuple(map(str, label)) if isinstance(label, tuple) else label)


def records_table(flat: Sequence[Record], layout: Layout, needed: Collection[str]) -> pa.Table:
    names = [name for name in keys_of(flat) if name in needed]
    columns = {name: _column([record.get(name) for record in flat]) for name in names}
    return plain_columns(pa.table(columns or {"": pa.nulls(len(flat))}), layout)


def uniform_table(rows: Any, layout: Layout, needed: Collection[str]) -> pa.Table | None:
    """`records_table`, far sooner, if every row is a dict with a plain value for each name."""
    if not (needed and type(rows) is list and {*map(type, rows)} == {dict}):
        return None
    columns = {}
    for name in needed:
        try:
            values = [row[name] for row in rows]
        except KeyError:
            return None
        if not {*map(type, values)} <= _JSON_TYPES - {list, dict}:
            return None
        columns[name] = json_column([value if value == value else None for value in values])
    return plain_columns(pa.table(columns), layout)


def values_column(values: Iterable[Any]) -> pa.Array:
    """A list, array or Series as a column. Values of mixed or unknown types become text."""
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError, UnicodeEncodeError):
        return _column([*map(_plain, values)])


def _column(values: list[Any]) -> pa.Array:
    if {*map(type, values)} <= _JSON_TYPES:
        return json_column(values)
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):  # mixed types
        return json_column([v if type(v) in _JSON_TYPES else str(v) for v in values])


def sparse_table(records: Sequence[Record], layout: Layout) -> pa.Table:
    """A batch from records that hold values by id or, for Vowpal Wabbit, by name."""
    try:
        rows = [dict(sparse_terms(record, layout.format)) for record in records]
        ids = pa.array([[*row] for row in rows], pa.list_(pa.uint64()))
    except (ValueError, TypeError, AttributeError, OverflowError) as error:
        raise InputError(f"a row of {layout.format} data cannot be read: {error}") from None
    values = pa.array([[*row.values()] for row in rows], pa.list_(pa.float64()))
    return pa.table({IDS: ids, VALUES: values})


def typed_rows(
    batch: pa.Table, featurizer: Featurizer, layout: Layout, exposure: str | None = None
) -> list[Record]:
    """The rows as an export takes them, with numbers, ISO dates and lists in plain form."""
    if layout.is_sparse:
        ids = batch[NAMES if layout.format == "vw" else IDS].to_pylist()
        pairs = zip(ids, batch[VALUES].to_pylist(), strict=True)
        return [dict(zip(keys, values, strict=True)) for keys, values in pairs]
    kinds: dict[str, set[str]] = {name: set() for name in featurizer.input_columns}
    dated: dict[str, Field] = {}
    for family in featurizer.families:
        fields = fields_of(family)
        dated |= {field.column: field for field in fields if field.part}
        for name, kind in [(f.column, f.kind) for f in fields] or family.inputs.items():
            kinds[name].add(kind)
    cells = Cells(batch)
    columns = {name: _typed(cells, name, kind, dated.get(name)) for name, kind in kinds.items()}
    if exposure and exposure not in columns:
        absent = [None] * len(batch)
        columns[exposure] = (
            _typed(cells, exposure, {"numeric"}, None) if cells.has(exposure) else absent
        )
    return [{name: column[row] for name, column in columns.items()} for row in range(len(batch))]


def _typed(cells: Cells, name: str, kinds: set[str], dated: Field | None) -> list[Any]:
    column = cells.column(name)
    if kinds == {"numeric"}:
        numbers = cells.parsed(name).values
        words = as_text(column).to_pylist()
        return [n if n == n else w or None for n, w in zip(numbers.tolist(), words, strict=True)]
    if kinds == {"date"} and dated:
        dates = dated.dates(cells)
        return [*map(_iso, dates.local.tolist(), dates.utc.tolist(), dates.zoned.tolist())]
    if kinds & {*LISTS}:
        indptr, keys, values = read_items(column)
        # The text of a float32 is not its exact value, which a vector's offset would show.
        is_exact = "vector" in kinds and pa.types.is_floating(values.type)
        items = (values if is_exact else as_text(values)).to_pylist()
        spans = [*map(slice, indptr[:-1], indptr[1:])]
        if keys is None:
            return [items[span] for span in spans]
        labels = as_text(keys).to_pylist()
        return [dict(zip(labels[span], items[span], strict=True)) for span in spans]
    is_plain = is_binary(column.type) or pa.types.is_integer(column.type)
    return (column if is_plain else as_text(column)).to_pylist()


def _iso(local: float, utc: float, zoned: bool) -> str | None:
    if local != local:
        return None
    clock = datetime.fromtimestamp(0, UTC) + timedelta(seconds=local // 1)
    zone = timezone(timedelta(seconds=round(local - utc))) if zoned else None
    return clock.replace(tzinfo=zone).isoformat()
