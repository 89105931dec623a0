"""CSV, TSV and other delimited text."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lassoflow.core.errors import InputError, shown
from lassoflow.datasets.numbers import MISSING_WORDS, NumberStyle
from lassoflow.datasets.readers import limits
from lassoflow.datasets.readers.columns import (
    as_batch,
    check_width,
    kept_columns,
    partitions_beside,
    repeated,
    table_layout,
)
from lassoflow.datasets.readers.decimals import sniff_numbers, typed_with_commas
from lassoflow.datasets.readers.headers import MOST_TITLE_LINES, find_table_start, is_total_row
from lassoflow.datasets.readers.lines import NOT_TEXT, Chunk, TextFile, is_utf8, row_too_long
from lassoflow.datasets.readers.order import check_order, check_shift
from lassoflow.datasets.readers.reader import BadRows, NoRows, Request, Scoring, Wanted
from lassoflow.datasets.readers.sniffing import (
    fit_dialect,
    relies_on_quotes,
    settle_quoting,
    sniff_dialect,
    without_declaration,
)
from lassoflow.datasets.readers.streams import DataFile
from lassoflow.datasets.readers.tokenizer import Quoting, Tokenized, tokenize

_SNIFFED_CELLS = 50_000
_ROWS_THAT_SHOW_A_PATTERN = 300


class DelimitedReader:
    def __init__(self, text: TextFile, request: Request) -> None:
        # The first lines are judged by the columns that the file itself should hold.
        whole, request = request, _without_partitions(request, text.file)
        self._text, self._request = text, request
        sample = sniff_dialect(text, request)
        cells, self._dialect = sample.cells, sample.dialect
        if not len(sample.rows) and cells.chunk.is_last:
            raise NoRows(f"{text.name} has no rows")
        if not len(sample.rows):
            raise InputError(
                f"{text.name} has no complete row near its start; is a quote left open?"
            )
        check_width(text.name, sample.width)
        self._quoting_is_settled = request.config.quoted is not None or relies_on_quotes(sample)
        self._sniff_numbers = partial(sniff_numbers, text.name, request, self._dialect.delimiter)

        examined = sample.rows[: max(2 * MOST_TITLE_LINES, _SNIFFED_CELLS // sample.width)]
        names = self._read_start(cells, examined[:_ROWS_THAT_SHOW_A_PATTERN], sample.width)
        self._partitions = partitions_beside(names, text.file)
        body = examined[(self._well_formed(cells) & (cells.line >= self._first_line))[examined]]
        first_rows = cells.grid(body, self._width), cells.line[body]
        self._numbers, self._commas = self._sniff_numbers(*first_rows), None
        if text.file.made_from == "xlsx":
            self._commas = typed_with_commas(text.name, request, names, *first_rows, self._numbers)

        def first_values(at: int) -> list[object]:
            return self._columns(cells, body, [at], self._numbers)[0].to_pylist()

        layout = table_layout(text.name, "csv", [*names, *self._partitions], whole, first_values)
        if request.known and not self._header:
            used = partial(self._used_width, cells, self._width)
            check_shift(text.name, names, first_values, used, request.known)
        if request.known and not self._header and request.config.header is None:
            check_order(text.name, names, first_values, request.known)
            if request.known.header:
                request.warn(
                    f"{text.name} has no header, so its columns are read in training order"
                )
        dialect = self._dialect.model_copy(update={"decimal": self._numbers.decimal})
        self.layout = layout.model_copy(
            update={"header": bool(self._header), "encoding": text.encoding, "dialect": dialect}
        )

    def _read_start(self, cells: Tokenized, rows: np.ndarray, width: int) -> list[str]:
        name = self._text.name
        top = find_table_start(name, [cells.row(row) for row in rows], width, self._request)
        lines = [*cells.line[rows].tolist(), int(cells.line[rows[-1]]) + 1]
        if notes := [str(lines[at]) for at in range(top.first_data) if at != top.header]:
            self._request.warn(
                f"{name}: skipped a title, units or second header on line {', '.join(notes)}"
            )
        names = top.names
        self._first_line = lines[top.first_data - 1] + 1 if top.first_data else 1
        self._width = len(names)
        if top.header is None and self._request.known is None:
            names = names[: max(2, self._used_width(cells, len(names)))]
        self._width = len(names)
        self._header = [] if top.header is None else cells.row(rows[top.header])[: self._width]
        if top.header is not None and not is_utf8(cells.text(rows[top.header])):
            raise InputError(f"{name}, line {lines[top.header]}: the header {NOT_TEXT}")
        return names

    def _used_width(self, sample: Tokenized, width: int) -> int:
        """The width without trailing delimiters. A column may fill late, so this reads on."""
        used = 0
        for cells in chain([sample], self._cells()):
            fitting = (cells.line >= self._first_line) & (cells.used <= width)
            used = max(used, int(cells.used[fitting].max(initial=0)))
            if used == width or cells.chunk.is_last:
                break
        return used

    def batches(self, bad_rows: BadRows, wanted: Wanted = None) -> Iterator[pa.Table]:
        numbers, kept = self._numbers, kept_columns(self.layout, wanted)
        self._check_formulas(kept, bad_rows.scoring)
        for cells in self._cells():
            rows = self._data_rows(cells, bad_rows)
            if numbers.decimal is None and cells.holds(","):
                grid = cells.grid(rows, self._width)
                if numbers.is_put_in_doubt_by(grid):
                    numbers = self._sniff_numbers(grid, cells.line[rows])
            table = self._table(self._columns(cells, rows, kept, numbers), kept)
            reject = partial(self._reject_among, bad_rows, cells, rows)
            yield as_batch(table, self.layout, bad_rows.screen, reject)

    def _check_formulas(self, kept: list[int], scoring: Scoring | None) -> None:
        """Refuse a formula that has no stored value, which would be read as an empty cell."""
        names = {at: self.layout.columns[at] for at in kept}
        used = {at for at, name in names.items() if not scoring or name in scoring.required}
        for line, at, cell in self._text.file.uncomputed():
            if line >= self._first_line and at in used:
                raise InputError(
                    f"{self._text.name}, cell {cell}: the formula in column {names[at]!r} has no "
                    "stored value; open the workbook in a spreadsheet program, and save it"
                )

    def _columns(
        self, cells: Tokenized, rows: np.ndarray, positions: list[int], numbers: NumberStyle
    ) -> list[pa.Array]:
        in_file = [at for at in positions if at < self._width]
        constants = [*self._partitions.values()]
        columns = cells.columns(rows, in_file)
        if cells.holds(numbers.marks):
            columns = list(map(numbers.plain, in_file, columns))
        if self._commas:
            columns = list(map(self._commas.plain, in_file, columns))
        return columns + [
            repeated(constants[at - self._width], len(rows)) for at in positions[len(in_file) :]
        ]

    def _cells(self) -> Iterator[Tokenized]:
        """The cells of each chunk. Quoting is decided at the first quote, which may come late."""
        dialect, settled = self._dialect, self._quoting_is_settled
        unread, line = b"", 1
        for chunk in map(without_declaration, self._text.chunks(limits.batch_bytes(self._width))):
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
        every_row = bad_rows.scoring is not None and bad_rows.scoring.every_row
        # In a file to be scored, `,,` is a row of missing values and needs a prediction.
        wanted &= (cells.used > 0) | (good & (every_row or self.layout.label is None))
        for row in np.flatnonzero(wanted & ~good).tolist():
            is_comment = cells.width[row] == 1 and cells.text(row).startswith(b"# ")
            if not is_comment:
                cause = self._describe(cells, row)
                bad_rows.reject(self._text.name, cells.line[row], cause, cells.text(row))
        rows = self._without_repeated_headers(cells, np.flatnonzero(wanted & good))
        if every_row and len(blank := cells.line[rows[cells.used[rows] == 0]]):
            self._request.warn(f"{self._text.name}: scored empty rows, as on line {blank[0]}")
        if cells.chunk.is_last and len(rows) > 2 and self._width > 2:
            *above, last = map(cells.row, rows[-2 - _SNIFFED_CELLS // 10 // self._width :])
            if is_total_row(last, above):
                done = "scored what may be" if every_row else "skipped the"
                line = cells.line[rows[-1]]
                self._request.warn(f"{self._text.name}: {done} totals on line {line}")
                return rows if every_row else rows[:-1]
        return rows

    def _without_repeated_headers(self, cells: Tokenized, rows: np.ndarray) -> np.ndarray:
        """The rows without copies of the header, which files joined end to end have."""
        header = self._header
        if len(header) < 2 or all(name.isdigit() for name in header):
            return rows
        leading = cells.columns(rows, [0])[0].fill_null("")
        alike = rows[pc.equal(leading, header[0]).to_numpy(zero_copy_only=False)]
        repeats = [row for row in alike if cells.row(row)[: len(header)] == header]
        return np.setdiff1d(rows, repeats) if repeats else rows

    def _table(self, columns: list[pa.Array], positions: list[int]) -> pa.Table:
        names = [self.layout.columns[at] for at in positions]
        # Among numeric labels, NA is no class.
        if (
            self.layout.label
            and positions[at := names.index(self.layout.label)] in self._numbers.columns
        ):
            missing = pc.is_in(pc.utf8_lower(columns[at]), pa.array(sorted(MISSING_WORDS)))
            columns[at] = pc.if_else(missing, None, columns[at])
        return pa.Table.from_arrays(columns, names)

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


def _without_partitions(request: Request, file: DataFile) -> Request:
    if not (request.known and file.partitions):
        return request
    columns = tuple(name for name in request.known.columns if name not in file.partitions)
    return replace(request, known=request.known.model_copy(update={"columns": columns}))
