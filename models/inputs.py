"""Turns the rows that callers hold into the batches that readers give."""

import os
import re
import tempfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from lassoflow.configs.data import DataConfig
from lassoflow.core.errors import InputError, Warn
from lassoflow.datasets.features.base import Featurizer
from lassoflow.datasets.features.categories import fields_of
from lassoflow.datasets.features.cells import CellError, Cells, cell_start
from lassoflow.datasets.features.rules import Rule
from lassoflow.datasets.numbers import MISSING
from lassoflow.datasets.readers.layout import IDS, VALUES, Layout
from lassoflow.datasets.readers.opening import Source
from lassoflow.datasets.readers.reader import Scoring, lacks_column
from lassoflow.datasets.readers.sparse_rows import narrow_values
from lassoflow.datasets.source import open_data
from lassoflow.models.frames import as_table
from lassoflow.models.records import (
    LINE,
    Record,
    as_records,
    flat_record,
    records_table,
    sparse_table,
    uniform_table,
)
from lassoflow.solvers.validation import as_csr

BATCH_ROWS = 65_536
_LONG_INTEGER = r"^(?P<digits>-?\d{16,20})\b"
_WORD = re.compile(r"[^ \t\r\n]+")  # a no-break space is a letter, as it is in a file


class LackingColumn(InputError):
    """A row lacks a column. The arguments are the row's position and the column's name."""

    def __str__(self) -> str:
        row, name = self.args
        return f"row {row + 1:,} {lacks_column(name)}"


@dataclass(frozen=True)
class Inputs:
    """How a model takes rows.

    Attributes
    ----------
    kinds : those of the columns that it reads, with any exposure.
    optional : the columns that a row in a dict may leave out, as missing.
    first_id : of a matrix's first column.
    last_id : files draw a warning for ids past it.
    """

    layout: Layout
    kinds: Mapping[str, str]
    optional: Collection[str]
    first_id: int
    last_id: int | None

    @contextmanager
    def open(
        self, rows: Any, needed: set[str], warn: Warn, every_file: bool
    ) -> Iterator[Iterator[pa.Table]]:
        """The batches of rows, a table, a matrix, a path, several paths or a `DataConfig`.

        Of a table only the `needed` columns are read.
        """
        is_paths = isinstance(rows, tuple) and all(isinstance(path, str) for path in rows)
        if is_paths or isinstance(rows, str | os.PathLike):
            rows = DataConfig.model_construct(path=rows if is_paths else os.fspath(rows))
        if isinstance(rows, DataConfig):
            with open_data(rows, trained=self.layout) as data:
                source = data.scored_source() if every_file else data.source()
                scoring = Scoring(frozenset(self.kinds).difference(self.optional))
                yield _file_batches(source, needed, scoring, self.last_id, warn)
        elif sp.issparse(rows) or isinstance(rows, np.ndarray):
            yield _matrix_batches(rows, self.layout, self.first_id)
        elif self.layout.is_sparse:
            yield self._sparse_batches(rows)
        else:
            table = self._table(rows, needed)
            yield (table.slice(start, BATCH_ROWS) for start in range(0, len(table), BATCH_ROWS))

    def records(self, rows: Any) -> list[Record] | None:
        """Rows that are held as dicts, or as the like; None for any others."""
        records = as_records(rows, self.kinds)
        if records is None or self.layout.is_sparse:
            return records
        flat = [flat_record(record, self.layout, self.optional) for record in records]
        for row, record in enumerate(flat):
            if not record.keys() >= self.kinds.keys():
                if (name := next(n for n in self.kinds if n not in record)) in self.optional:
                    raise InputError(f"row {row + 1:,} has none of the columns, such as {name!r}")
                raise LackingColumn(row, name)
        return flat

    def _table(self, rows: Any, needed: set[str]) -> pa.Table:
        if (table := uniform_table(rows, self.layout, needed)) is not None:
            return table
        if (records := self.records(rows)) is None:
            return as_table(rows, self.layout, needed)
        return records_table(records, self.layout, needed)

    def _sparse_batches(self, rows: Any) -> Iterator[pa.Table]:
        layout = self.layout
        if (records := self.records(rows)) is None:
            table = as_table(rows, layout, {LINE})
        elif all(isinstance(record.get(LINE, 0), str | None) for record in records):
            table = pa.table({LINE: pa.array([r[LINE] for r in records], pa.string())})
        else:
            return iter([sparse_table(records, layout)])
        if LINE not in table.column_names:
            raise InputError(
                f"this model reads {layout.format} data: give a path, a matrix, or a table whose "
                f"column {LINE!r} holds each row as text"
            )
        return _line_batches(table[LINE].to_pylist(), layout)


class ExposureWatch:
    """Counts the scored rows that have no exposure."""

    def __init__(self, column: str) -> None:
        self._column, self._lacking, self._rows = column, 0, 0

    def add(self, cells: Cells) -> None:
        self._rows += cells.n_rows
        self._lacking += cells.n_rows
        if cells.has(self._column):
            self._lacking -= int(np.count_nonzero(cells.parsed(self._column).forms != MISSING))

    def warnings(self) -> list[str]:
        if not self._lacking:
            return []
        return [
            f"{self._lacking:,} of {self._rows:,} rows have no exposure in column "
            f"{self._column!r}, so their predictions are for one unit of it"
        ]


def _file_batches(
    source: Source, needed: set[str], scoring: Scoring, last_id: int | None, warn: Warn
) -> Iterator[pa.Table]:
    n_new = 0
    for batch in source.batches(needed, scoring):
        if last_id is not None:
            n_new += int(np.sum(pc.list_flatten(batch[IDS]).to_numpy() > np.uint64(last_id)))
        yield batch
    for warning in source.warnings + source.gaps(needed):
        warn(warning)
    if n_new:
        warn(f"ignored ids above {last_id}, the largest in training: {n_new:,} in all")


def _matrix_batches(rows: Any, layout: Layout, first_id: int) -> Iterator[pa.Table]:
    if layout.format not in ("svmlight", "npz"):
        raise InputError("this model reads named columns, so give it a table and not a matrix")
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
                VALUES: pa.ListArray.from_arrays(offsets, narrow_values(part.data)),
            }
        )


def _line_batches(lines: list[Any], layout: Layout) -> Iterator[pa.Table]:
    """The batches of rows given as text. A file's reader parses them, so the syntax agrees."""
    if not lines:
        return
    text_layout = layout if layout.format == "vw" else Layout(format="svmlight")
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "rows")
        text = "".join(f"{_whole_row(line, text_layout)}\n" for line in lines)
        file.write_text(text, encoding="utf-8")
        try:
            with open_data(
                DataConfig(path=str(file), format=text_layout.format, encoding="utf-8")
            ) as data:
                yield from data.source().batches()
        except InputError as error:
            raise InputError(str(error).replace(str(file), f"column {LINE!r}")) from None


def _whole_row(line: Any, layout: Layout) -> str:
    """Exactly one row, even where a file's reader would skip the line or want a label."""
    words = _WORD.findall(str(line or ""))
    if layout.format == "vw":
        return " ".join(words) or "|"
    has_label = bool(words) and ":" not in words[0] and not words[0].startswith("#")
    return " ".join(words if has_label else ["0", *words])


def exact_id_columns(featurizer: Featurizer) -> list[str]:
    """The categorical columns that hold an id which a float cannot."""
    columns = [name for name, kind in featurizer.input_columns.items() if kind == "categorical"]
    ids: dict[str, list[str]] = {name: [] for name in columns}
    for family, _, operands in featurizer.operands() if columns else ():
        if isinstance(family, Rule):
            for check in family.checks:
                if check.field.column in ids:
                    ids[check.field.column] += re.findall(_LONG_INTEGER, check.value, re.ASCII)
            continue
        for field, operand in zip(fields_of(family), operands, strict=False):
            if field.column in ids:
                found = pc.extract_regex(operand, _LONG_INTEGER).drop_null()
                ids[field.column] += found.field(0).to_pylist()
    return [name for name in columns if any(int(float(own)) != int(own) for own in ids[name])]


def refuse_rounded_ids(batch: pa.Table, columns: Collection[str]) -> None:
    """Refuse 64-bit ids that came as floats, as pandas holds them once one is missing."""
    for name in columns:
        if name in batch.column_names and pa.types.is_floating(batch[name].type):
            column = batch[name].combine_chunks()
            for row in np.flatnonzero(np.abs(column.to_numpy(False)) >= 2.0**53)[:1]:
                doubt = ", a float that has lost its last digits,"
                raise CellError(name, cell_start(column, row), "an id as text", doubt)
