"""CSV, TSV and other delimited text."""

from collections.abc import Iterator
from functools import partial
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lassoflow.core.errors import InputError, shown
from lassoflow.datasets.numbers import MISSING_WORDS
from lassoflow.datasets.readers import limits
from lassoflow.datasets.readers.columns import (
    as_batch,
    check_order,
    check_shift,
    check_width,
    table_layout,
)
from lassoflow.datasets.readers.lines import NOT_TEXT, Chunk, TextFile, is_utf8, row_too_long
from lassoflow.datasets.readers.reader import BadRows, NoRows, Request
from lassoflow.datasets.readers.sniffing import (
    MOST_TITLE_LINES,
    find_table_start,
    fit_dialect,
    is_total_row,
    relies_on_quotes,
    settle_quoting,
    sniff_dialect,
    sniff_numbers,
    without_declaration,
)
from lassoflow.datasets.readers.tokenizer import Quoting, Tokenized, tokenize

_SNIFFED_CELLS = 50_000
_ROWS_THAT_SHOW_A_PATTERN = 300


class DelimitedReader:
    def __init__(self, text: TextFile, request: Request) -> None:
        self._text, self._request = text, request
        sample = sniff_dialect(text, request)
        cells, self._dialect = sample.cells, sample.dialect
        if not len(sample.rows) and cells.chunk.is_last:
            raise NoRows(f"{text.name} has no rows")
        if not len(sample.rows):
            raise InputError(f"{text.name} has no whole row near its start")
        check_width(text.name, sample.width)
        self._quoting_is_settled = request.config.quoted is not None or relies_on_quotes(sample)
        self._sniff_numbers = partial(sniff_numbers, text.name, request, self._dialect.delimiter)

        examined = sample.rows[: max(2 * MOST_TITLE_LINES, _SNIFFED_CELLS // sample.width)]
        names = self._read_start(cells, examined[:_ROWS_THAT_SHOW_A_PATTERN], sample.width)
        body = examined[(self._well_formed(cells) & (cells.line >= self._first_line))[examined]]
        columns = cells.columns(body, self._width)
        self._numbers = self._sniff_numbers(columns, cells.line[body])

        def first_values(at: int) -> list[object]:
            return self._numbers.plain(at, columns[at]).to_pylist()

        layout = table_layout(text.name, "csv", names, request, first_values)
        if request.known and not self._header:
            used = partial(self._used_width, cells, self._width)
            check_shift(text.name, names, first_values, used, request)
        if request.known and not self._header and request.config.header is None:
            check_order(text.name, names, first_values, request.known)
            if request.known.header:
                request.warn(f"{text.name} has no header; its columns are taken in training order")
        dialect = self._dialect.model_copy(update={"decimal": self._numbers.decimal})
        self.layout = layout.model_copy(
            update={"header": bool(self._header), "encoding": text.encoding, "dialect": dialect}
        )

    def _read_start(self, cells: Tokenized, rows: np.ndarray, width: int) -> list[str]:
        name = self._text.name
        top = find_table_start(name, [cells.row(row) for row in rows], width, self._request)
        lines = [*cells.line[rows].tolist(), int(cells.line[rows[-1]]) + 1]
        if notes := [str(lines[at]) for at in range(top.first_data) if at != top.header]:
            self._request.warn(f"{name}: skipped a title or units on line {', '.join(notes)}")
        names = top.names
        self._first_line = lines[top.first_data - 1] + 1 if top.first_data else 1
        if top.header is None and self._request.known is None:
            names = names[: max(2, self._used_width(cells, len(names)))]
        self._width = len(names)
        self._header = [] if top.header is None else cells.row(rows[top.header])[: self._width]
        if top.header is not None and not is_utf8(cells.text(rows[top.header])):
            raise InputError(f"{name}, line {lines[top.header]}: the header {NOT_TEXT}")
        return names

    def _used_width(self, sample: Tokenized, width: int) -> int:
        """`width` without trailing delimiters. A column may be empty for long, so this reads on."""
        used = 0
        for cells in chain([sample], self._cells()):
            fitting = (cells.line >= self._first_line) & (cells.used <= width)
            used = max(used, int(cells.used[fitting].max(initial=0)))
            if used == width or cells.chunk.is_last:
                break
        return used

    def batches(self, bad_rows: BadRows) -> Iterator[pa.Table]:
        numbers = self._numbers
        for cells in self._cells():
            rows = self._data_rows(cells, bad_rows)
            columns = cells.columns(rows, self._width)
            if numbers.is_put_in_doubt_by(columns):
                numbers = self._sniff_numbers(columns, cells.line[rows])
            columns = [numbers.plain(position, column) for position, column in enumerate(columns)]
            table, reject = self._table(columns), partial(self._reject_among, bad_rows, cells, rows)
            bad_rows.screen(table, reject)
            yield as_batch(table, self.layout, reject)

    def _cells(self) -> Iterator[Tokenized]:
        """A file's first quote may come late, so quoting stays in question until it shows."""
        dialect, settled = self._dialect, self._quoting_is_settled
        unread, line = b"", 1
        for chunk in map(without_declaration, self._text.chunks()):
            if unread:
                n_lines = chunk.first_line - line + chunk.n_lines
                chunk = Chunk(unread + chunk.data, line, n_lines, chunk.is_last)
            if settled or not dialect.quoted or b'"' not in chunk.data:
                cells = tokenize(chunk, dialect)
            else:
                sample = settle_quoting(fit_dialect(chunk, dialect))
                cells, dialect, settled = sample.cells, sample.dialect, relies_on_quotes(sample)
            unread, line = chunk.data[cells.start[-1] :], cells.next_line
            if len(unread) > limits.MAX_ROW_BYTES:
                raise InputError(f"{row_too_long(self._text.name, line)}; is a quote left open?")
            yield cells

    def _well_formed(self, cells: Tokenized) -> np.ndarray:
        good = (cells.width >= self._width) & (cells.used <= self._width)
        good &= cells.quoting != Quoting.UNCLOSED
        if not is_utf8(cells.chunk.data):
            good &= np.array([is_utf8(cells.text(row)) for row in range(len(cells))], bool)
        return good

    def _data_rows(self, cells: Tokenized, bad_rows: BadRows) -> np.ndarray:
        good, wanted = self._well_formed(cells), cells.line >= self._first_line
        # In a file to be scored, `,,` is a row of missing values and is owed a prediction.
        wanted &= (cells.used > 0) | (good & (self.layout.label is None))
        for row in np.flatnonzero(wanted & ~good).tolist():
            is_comment = cells.width[row] == 1 and cells.text(row).startswith(b"# ")
            if not is_comment:
                cause = self._describe(cells, row)
                bad_rows.reject(self._text.name, cells.line[row], cause, cells.text(row))
        rows = self._without_repeated_headers(cells, np.flatnonzero(wanted & good))
        if cells.chunk.is_last and len(rows) > 2 and self._width > 2:
            *above, last = map(cells.row, rows[-2 - _SNIFFED_CELLS // 10 // self._width :])
            if is_total_row(last, above):
                line = cells.line[rows[-1]]
                self._request.warn(f"{self._text.name}: skipped the totals on line {line}")
                return rows[:-1]
        return rows

    def _without_repeated_headers(self, cells: Tokenized, rows: np.ndarray) -> np.ndarray:
        """Files joined end to end repeat their header."""
        header = self._header
        if len(header) < 2 or all(name.isdigit() for name in header):
            return rows
        leading = cells.columns(rows, 1)[0].fill_null("")
        alike = rows[pc.equal(leading, header[0]).to_numpy(zero_copy_only=False)]
        repeats = [row for row in alike if cells.row(row)[: len(header)] == header]
        return np.setdiff1d(rows, repeats) if repeats else rows

    def _table(self, columns: list[pa.Array]) -> pa.Table:
        if self.layout.label is not None:
            at = self.layout.columns.index(self.layout.label)
            if at in self._numbers.columns:  # among numeric labels, NA is no class
                missing = pc.is_in(pc.utf8_lower(columns[at]), pa.array(sorted(MISSING_WORDS)))
                columns[at] = pc.if_else(missing, None, columns[at])
        return pa.Table.from_arrays(columns, list(self.layout.columns))

    def _reject_among(
        self, bad_rows: BadRows, cells: Tokenized, rows: np.ndarray, at: int, cause: str
    ) -> None:
        bad_rows.reject(self._text.name, cells.line[rows[at]], cause, cells.text(rows[at]))

    def _describe(self, cells: Tokenized, row: int) -> str:
        if not is_utf8(cells.text(row)):
            return f"the row {NOT_TEXT}"
        if cells.quoting[row] == Quoting.UNCLOSED:
            return "a quote is never closed; if quotes are ordinary text, set data.quoted to false"
        return (
            f"expected {self._width} cells separated by {self._dialect.delimiter!r}, "
            f"found {cells.width[row]} in {shown(cells.text(row))}"
        )
