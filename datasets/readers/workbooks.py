"""Excel workbooks. A sheet is read as the CSV that it would be saved as, title lines and all."""

import csv
import io
import re
import warnings
import zipfile
from dataclasses import replace
from datetime import datetime, time, timedelta
from functools import cache
from itertools import accumulate
from typing import Any, NamedTuple

from lassoflow.core.errors import InputError, listed, optional
from lassoflow.datasets.readers.reader import NoRows, Request
from lassoflow.datasets.readers.streams import DataFile, check_expansion, decoding

WORKBOOK = "xl/workbook.xml"
AS_CSV = {"delimiter": ",", "encoding": "utf-8", "quoted": True, "decimal": "."}
_FORMULA = re.compile(rb"<(\w+:)?f[ >]")
_COMPUTE_ON_LOAD = re.compile(rb'fullCalcOnLoad="(1|true)"')

Uncomputed = dict[tuple[int, int], str]  # a cell's name, by its row and column from 0


class _Sheet(NamedTuple):
    csv: bytes
    uncomputed: list[tuple[int, int, str]]


def as_sheet(file: DataFile, archive: zipfile.ZipFile, request: Request) -> DataFile:
    """The sheet `data.sheet`, else the only one that is shown and not empty."""
    openpyxl = optional("openpyxl", f"reading {file.name}", "xlsx")

    @cache
    def read() -> _Sheet:
        with file.open_seekable() as stream, decoding(file.name), warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # of styles, which we do not read
            book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
            sheet = _chosen(file.name, book.worksheets, request.config.sheet)
            uncomputed: Uncomputed = {}
            parts = (name for name in archive.namelist() if name.startswith("xl/worksheets/"))
            if any(_FORMULA.search(archive.read(name)) for name in parts):
                written = openpyxl.load_workbook(stream, read_only=True)[sheet.title]
                is_stale = bool(_COMPUTE_ON_LOAD.search(archive.read(WORKBOOK)))
                uncomputed = _uncomputed(sheet, written, is_stale)
            return _as_csv(file, sheet, uncomputed)

    return replace(
        file,
        open_stored=lambda: io.BytesIO(read().csv),
        made_from="xlsx",
        uncomputed=lambda: read().uncomputed,
    )


def _uncomputed(sheet: Any, written: Any, is_stale: bool) -> Uncomputed:
    """The formulas that no spreadsheet has computed. `written` is the sheet with its formulas.

    openpyxl stores no value for a formula. XlsxWriter stores 0, and marks the workbook as stale.
    """
    written.reset_dimensions()
    cells = [
        cell
        for row, formulas in zip(sheet.rows, written.rows, strict=True)
        for cell, formula in zip(row, formulas, strict=True)
        if formula.data_type == "f"
    ]
    if not (is_stale and all(cell.value in (0, None) for cell in cells)):
        # A formula whose result is the empty string has no value either, but is typed as text.
        cells = [cell for cell in cells if cell.value is None and cell.data_type != "str"]
    return {(cell.row - 1, cell.column - 1): cell.coordinate for cell in cells}


def _chosen(name: str, sheets: list[Any], wanted: str | None) -> Any:
    for sheet in sheets:
        sheet.reset_dimensions()  # some writers state them wrongly
    if wanted is None:
        shown = [sheet for sheet in sheets if sheet.sheet_state == "visible"]
        sheets = [sheet for sheet in shown if any(map(any, sheet.values))]
    found = [s for s in sheets if wanted is None or s.title.casefold() == wanted.casefold()]
    if not sheets:
        raise NoRows(f"{name} has no rows")
    if len(found) != 1:
        titles = listed([sheet.title for sheet in sheets])
        raise InputError(f"{name} has the sheets {titles}; set data.sheet to one of them")
    return found[0]


def _as_csv(file: DataFile, sheet: Any, uncomputed: Uncomputed) -> _Sheet:
    rows, cells = [], 0
    for values in sheet.values:
        rows.append(row := [_as_text(value) for value in values])
        check_expansion(file.name, cells := cells + len(row) + 1, file.stored_bytes)
    for at, column in uncomputed:
        rows[at][column] = ""
    for row in rows:
        while row and not row[-1]:
            row.pop()
    margin = min((next(at for at, cell in enumerate(r) if cell) for r in rows if r), default=0)
    width, text = max(map(len, rows), default=0), io.StringIO()
    check_expansion(file.name, width * len(rows), file.stored_bytes)
    padded = (row and (row + [""] * (width - len(row)))[margin:] for row in rows)
    csv.writer(text, lineterminator="\n").writerows(padded)
    heights = (1 + "".join(row).count("\n") for row in rows)
    lines = list(accumulate(heights, initial=1)) if uncomputed else []
    places = [(lines[at], column - margin, name) for (at, column), name in uncomputed.items()]
    return _Sheet(text.getvalue().encode(), places)


def _as_text(value: Any) -> str:
    if isinstance(value, datetime) and value.time() == time():
        value = value.date()
    elif isinstance(value, timedelta):
        value = value.total_seconds()
    return "" if value is None else str(value)
