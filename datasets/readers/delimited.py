"""CSV, TSV and other delimited text."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lassoflow.datasets.readers import limits
from lassoflow.datasets.readers.bad_rows import BadRows, shown
from lassoflow.datasets.readers.cells import Cells, Quoting, split_cells
from lassoflow.datasets.readers.columns import as_batch, check_width, table_layout
from lassoflow.datasets.readers.dialects import sniff_dialect, without_declaration
from lassoflow.datasets.readers.headers import MOST_TITLE_LINES, find_top
from lassoflow.datasets.readers.numbers import MISSING_MARKS, sniff_numbers
from lassoflow.datasets.readers.reader import Request
from lassoflow.datasets.readers.text import NOT_TEXT, Chunk, TextFile, is_utf8, row_too_long
from lassoflow.solvers.errors import InputError

_SNIFFED_CELLS = 50_000


class DelimitedReader:
    def __init__(self, text: TextFile, request: Request) -> None:
        self._text = text
        sample = sniff_dialect(text, request)
        cells, self._dialect = sample.cells, sample.dialect
        if not len(sample.rows):
            cause = "starts with a quote that is never closed" if b'"' in text.sample.data else ""
            raise InputError(f"{text.name} {cause or 'has no rows'}")
        check_width(text.name, sample.width)
        examined = sample.rows[: max(MOST_TITLE_LINES, _SNIFFED_CELLS // sample.width)]
        rows = [cells.row(row) for row in examined[:500]]
        top = find_top(text.name, rows, sample.width, request)
        line = cells.line[examined[top.first]]
        if top.first:
            request.warn(f"{text.name}: skipped the lines above line {line} as a title")
        self._width = len(top.names)
        self._header = rows[top.first][: self._width] if top.has_header else None
        self._first_line = line + top.has_header

        body = examined[self._well_formed(cells)[examined]]
        body = body[cells.line[body] >= self._first_line]
        columns = cells.columns(body, self._width)
        self._numbers = sniff_numbers(
            text.name,
            columns,
            cells.line[body].tolist(),
            self._dialect.delimiter,
            request.config.decimal,
        )
        layout = table_layout(
            text.name, "csv", top.names, request, lambda position: columns[position].to_pylist()
        )
        dialect = self._dialect.model_copy(update={"decimal": self._numbers.decimal})
        self.layout = layout.model_copy(
            update={"header": top.has_header, "encoding": text.encoding, "dialect": dialect}
        )

    def batches(self, bad_rows: BadRows) -> Iterator[pa.Table]:
        return (self._batch(cells, bad_rows) for cells in self._cells())

    def _cells(self) -> Iterator[Cells]:
        unread, line = b"", 1
        for chunk in map(without_declaration, self._text.chunks()):
            if unread:
                n_lines = chunk.first_line - line + chunk.n_lines
                chunk = Chunk(unread + chunk.data, line, n_lines, chunk.is_last)
            cells = split_cells(chunk, self._dialect)
            unread, line = chunk.data[cells.start[-1] :], cells.next_line
            if len(unread) > limits.MAX_ROW_BYTES:
                raise InputError(f"{row_too_long(self._text.name, line)}; is a quote left open?")
            yield cells

    def _well_formed(self, cells: Cells) -> np.ndarray:
        good = (cells.width >= self._width) & (cells.used <= self._width)
        good &= cells.quoting != Quoting.UNCLOSED
        if not is_utf8(cells.chunk.data):
            good &= np.array([is_utf8(cells.text(row)) for row in range(len(cells))], bool)
        return good

    def _batch(self, cells: Cells, bad_rows: BadRows) -> pa.Table:
        def reject(row: int, cause: str) -> None:
            bad_rows.reject(self._text.name, cells.line[row], cause, cells.text(row))

        good, wanted = self._well_formed(cells), cells.line >= self._first_line
        # In a file to be scored, `,,` is a row of missing values and is owed a prediction.
        wanted &= (cells.used > 0) | (good & (self.layout.label is None))
        for row in np.flatnonzero(wanted & ~good).tolist():
            if not cells.text(row).startswith(b"#"):
                reject(row, self._describe(cells, row))
        rows = self._without_repeated_headers(cells, np.flatnonzero(wanted & good))
        columns = cells.columns(rows, self._width)
        columns = [self._numbers.plain(at, column) for at, column in enumerate(columns)]
        if self.layout.label is not None:
            at = self.layout.columns.index(self.layout.label)
            if at in self._numbers.columns:  # among numeric labels, NA is not a class
                missing = pc.is_in(pc.utf8_lower(columns[at]), pa.array(sorted(MISSING_MARKS)))
                columns[at] = pc.if_else(missing, None, columns[at])
        table = pa.Table.from_arrays(columns, list(self.layout.columns))
        return as_batch(table, self.layout, lambda at, cause: reject(rows[at], cause))

    def _without_repeated_headers(self, cells: Cells, rows: np.ndarray) -> np.ndarray:
        """Files joined end to end repeat their header."""
        header = self._header
        if header is None or len(header) < 2 or all(name.isdigit() for name in header):
            return rows
        alike = rows
        for position, name in enumerate(header[:8]):
            cell = cells.first_cell[alike] + position
            alike = alike[cells.offsets[cell + 1] - cells.offsets[cell] == len(name.encode())]
        leading = cells.columns(alike, 1)[0].fill_null("")
        alike = alike[pc.equal(leading, header[0]).to_numpy(zero_copy_only=False)]
        repeats = [row for row in alike if cells.row(row)[: len(header)] == header]
        return np.setdiff1d(rows, repeats) if repeats else rows

    def _describe(self, cells: Cells, row: int) -> str:
        if not is_utf8(cells.text(row)):
            return f"the row {NOT_TEXT}"
        if cells.quoting[row] == Quoting.UNCLOSED:
            return "a quote is never closed; if quotes are ordinary text, set data.quoted to false"
        return (
            f"expected {self._width} cells separated by {self._dialect.delimiter!r}, "
            f"found {cells.width[row]} in {shown(cells.text(row))}"
        )
