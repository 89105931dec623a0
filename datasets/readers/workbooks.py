"""Excel workbooks. A sheet is read as the CSV that it would be saved as, title lines and all."""

import csv
import io
import warnings
from dataclasses import replace
from datetime import datetime, time, timedelta
from functools import cache
from typing import Any

from lassoflow.core.errors import InputError, listed, optional
from lassoflow.datasets.readers.reader import NoRows, Request
from lassoflow.datasets.readers.streams import DataFile, check_expansion, decoding

WORKBOOK = "xl/workbook.xml"
AS_CSV = {"delimiter": ",", "encoding": "utf-8", "quoted": True, "decimal": "."}


def as_sheet(file: DataFile, request: Request) -> DataFile:
    """The sheet `data.sheet`, else the only one that is shown and not empty."""
    openpyxl = optional("openpyxl", f"reading {file.name}", "xlsx")

    @cache
    def content() -> bytes:
        with file.open_seekable() as stream, decoding(file.name), warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # of styles, which we do not read
            book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
            return _as_csv(file, _chosen(file.name, book.worksheets, request.config.sheet))

    return replace(file, open_stored=lambda: io.BytesIO(content()), made_from="xlsx")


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


def _as_csv(file: DataFile, sheet: Any) -> bytes:
    rows, cells = [], 0
    for values in sheet.values:
        rows.append(row := [_as_text(value) for value in values])
        check_expansion(file.name, cells := cells + len(row) + 1, file.stored_bytes)
        while row and not row[-1]:
            row.pop()
    margin = min((next(at for at, cell in enumerate(r) if cell) for r in rows if r), default=0)
    width, text = max(map(len, rows), default=0), io.StringIO()
    check_expansion(file.name, width * len(rows), file.stored_bytes)
    padded = (row and (row + [""] * (width - len(row)))[margin:] for row in rows)
    csv.writer(text, lineterminator="\n").writerows(padded)
    return text.getvalue().encode()


def _as_text(value: Any) -> str:
    if isinstance(value, datetime) and value.time() == time():
        value = value.date()
    elif isinstance(value, timedelta):
        value = value.total_seconds()
    return "" if value is None else str(value)
