"""Turns the rows that callers hold into the batches that readers give."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from lassoflow.configs.data import DataConfig
from lassoflow.core.errors import InputError, log
from lassoflow.datasets.readers import IDS, VALUES, Layout, Source, open_source
from lassoflow.datasets.readers.columns import known_spellings, positional_name
from lassoflow.datasets.tracing import tracing_cells
from lassoflow.solvers.validation import as_csr

# In a table given to a model of a sparse format, the column that holds each row as text.
LINE = "line"
BATCH_ROWS = 65_536


def is_location(rows: Any) -> bool:
    """Whether `rows` is a path, or a tuple of them."""
    several = isinstance(rows, tuple) and all(isinstance(path, str) for path in rows)
    return several or isinstance(rows, str | os.PathLike)


def as_batches(rows: Any, layout: Layout, needed: set[str], first_id: int) -> Iterator[pa.Table]:
    """Of a table only the `needed` columns are read. A matrix's first column is `first_id`."""
    if is_location(rows):
        return _file_batches(open_source(rows, trained=layout))
    if sp.issparse(rows) or isinstance(rows, np.ndarray):
        return _matrix_batches(rows, layout, first_id)
    if not layout.is_sparse:
        table = _as_table(rows, layout, needed)
        return (table.slice(start, BATCH_ROWS) for start in range(0, len(table), BATCH_ROWS))
    table = _as_table(rows, layout, {LINE})
    if LINE not in table.column_names:
        raise InputError(
            f"this model reads {layout.format} data: give a path, a matrix, or a table whose "
            f"column {LINE!r} holds each row as text"
        )
    return _line_batches(table[LINE].to_pylist(), layout)


def tracing_rows(rows: Any, layout: Layout) -> AbstractContextManager[None]:
    """Within it, an error about a cell names its file and line, if `rows` are files."""
    locations = [rows] if is_location(rows) else []
    return tracing_cells(open_source(location, trained=layout) for location in locations)


def counting_new_ids(batches: Iterator[pa.Table], last_id: int) -> Iterator[pa.Table]:
    """The same batches. At their end, it says how many entries had an id past `last_id`."""
    count = 0
    for batch in batches:
        ids = pc.list_flatten(batch[IDS]).to_numpy()
        count += int(np.count_nonzero(ids > np.uint64(last_id)))
        yield batch
    if count:
        log.warning(f"ignored ids above {last_id}, the largest in training: {count:,} in all")


def _file_batches(source: Source) -> Iterator[pa.Table]:
    yield from source.batches()
    for warning in source.warnings:
        log.warning(warning)


def _as_table(rows: Any, layout: Layout, needed: set[str]) -> pa.Table:
    if isinstance(rows, pa.Table | pa.RecordBatch) or not hasattr(rows, "iloc"):
        try:
            table = pa.table(rows)
        except (TypeError, ValueError):
            kind = type(rows).__name__
            raise InputError(f"rows must be a DataFrame, Arrow table or path, not {kind}") from None
        while any(pa.types.is_struct(field.type) for field in table.schema):
            table = table.flatten()
        return table.rename_columns(known_spellings(table.column_names, layout))
    names = [positional_name(c) if isinstance(c, int) else str(c) for c in rows.columns]
    names = known_spellings(names, layout)
    columns = {n: _as_array(rows.iloc[:, at]) for at, n in enumerate(names) if n in needed}
    # A model that needs no column must still know how many rows there are.
    return pa.table(columns or {"": pa.nulls(len(rows))})


def _as_array(series: Any) -> pa.Array:
    try:
        return pa.array(series, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # mixed types, as in a column of 7 and "7a"
        return pa.array(series.astype("string"), from_pandas=True)


def _matrix_batches(rows: Any, layout: Layout, first_id: int) -> Iterator[pa.Table]:
    if layout.format not in ("svmlight", "npz"):
        raise InputError("this model's features have names, so it cannot score a bare matrix")
    matrix = as_csr(rows)
    if layout.format == "npz":  # it has no choice of base, even if its first column was empty
        first_id = 0
    for start in range(0, matrix.shape[0], BATCH_ROWS):
        part = matrix[start : start + BATCH_ROWS]
        offsets = pa.array(part.indptr, pa.int32())
        ids = part.indices.astype(np.uint64) + np.uint64(first_id)
        yield pa.table(
            {
                IDS: pa.ListArray.from_arrays(offsets, ids),
                VALUES: pa.ListArray.from_arrays(offsets, part.data.astype(np.float32)),
            }
        )


def _line_batches(lines: list[Any], layout: Layout) -> Iterator[pa.Table]:
    """Parsed by the file reader, so that the syntax is the same to the letter."""
    if not lines:
        return
    text_layout = layout if layout.format == "vw" else Layout(format="svmlight")
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "rows")
        text = "".join(f"{_whole_row(line, text_layout)}\n" for line in lines)
        file.write_text(text, encoding="utf-8")
        try:
            yield from open_source(file, DataConfig(format=text_layout.format)).batches()
        except InputError as error:
            raise InputError(str(error).replace(str(file), f"column {LINE!r}")) from None


def _whole_row(line: Any, layout: Layout) -> str:
    """Exactly one row, even where a file's reader would skip the line or want a label."""
    words = str(line or "").split()
    if layout.format == "vw":
        return " ".join(words) or "|"
    has_label = bool(words) and ":" not in words[0] and not words[0].startswith("#")
    return " ".join(words if has_label else ["0", *words])
