"""Works out how a column writes its dates, and which of its cells stand for no date."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lassoflow.core.errors import InputError
from lassoflow.datasets.dates import (
    COUNTS,
    PLAIN_DATES,
    SECONDS_A_DAY,
    DateStyle,
    NumberForm,
    fitting_orders,
    read_dates,
    seconds_of_numbers,
)
from lassoflow.datasets.features.number_columns import may_be_kept
from lassoflow.datasets.features.summaries import NumberSummary
from lassoflow.datasets.numbers import read_numbers
from lassoflow.datasets.strings import as_text, as_words

MOST_PLACEHOLDERS = 10  # distinct cells of a column of dates that may be something else
_DATES_A_PLACEHOLDER = 4  # a guess needs so many distinct dates for each of those

# The first and last days that spreadsheets, databases and clocks can hold, and their like.
_USUAL_PLACEHOLDERS = np.array(
    [
        *("1000-01-01", "1582-10-14", "1601-01-01", "1753-01-01", "1800-01-01", "1899-12-30"),
        *("1899-12-31", "1900-01-01", "1901-01-01", "1969-12-31", "1970-01-01", "2038-01-19"),
        *("2079-06-06", "2099-12-31", "2199-12-31", "2262-04-11", "2999-12-31", "3000-01-01"),
        *("4712-12-31", "9999-01-01", "9999-09-09", "9999-12-30", "9999-12-31"),
    ],
    "datetime64[D]",
).astype(int)
_LEAST_DISTANCE = 366  # in days, from the column's other dates
_PLAIN_DAY = r"^[12]\d\d\d-(0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])"
# The years in which a number is believed to be a time.
_ERAS: dict[NumberForm, tuple[str, str]] = {"digits": ("1901", "2100"), "days": ("1954", "2064")}
_UNIX_ERA = "1990", "2050"


def _is_in_era(numbers: np.ndarray, form: NumberForm) -> np.ndarray:
    first, last = np.array(_ERAS.get(form, _UNIX_ERA), "datetime64[s]").astype(float)
    return (first <= (seconds := seconds_of_numbers(numbers, form))) & (seconds < last)


def number_form(cells: pa.Array, numbers: NumberSummary, *, is_named: bool) -> NumberForm | None:
    """The form in which a column's numbers are dates, but for a few placeholders.

    A spreadsheet's days look like any other number, so they count only if the column `is_named`
    or declared as dates.
    """
    if not numbers.high >= (2e4 if is_named else 1e7):
        return None
    distinct = np.unique(read_numbers(cells).values)[: numbers.distinct]
    forms: list[NumberForm] = ["digits", *(form for form in COUNTS if is_named or form != "days")]
    for form in forms:
        dates = np.count_nonzero(_is_in_era(distinct, form))
        if len(distinct) - dates <= min(MOST_PLACEHOLDERS, dates / _DATES_A_PLACEHOLDER):
            return form
    return None


def stray_cells(cells: pa.Array, form: NumberForm | None) -> pa.Array:
    """The distinct cells that are not dates in either order of day and month, and not missing."""
    if pa.types.is_temporal(cells.type):
        return as_text(pa.nulls(0))
    text = as_text(cells)
    text = text.filter(pc.invert(pc.match_substring_regex(text, _PLAIN_DAY))).unique()
    for day_first in True, False:
        text = text.filter(read_dates(text, day_first).unreadable)
    if form:
        text = text.filter(~_is_in_era(read_numbers(text).values, form))
    return as_words(text).unique()


def holds_dates(text: pa.Array) -> bool:
    """Whether text cells are dates, but for a few placeholders."""
    distinct = text.unique()
    if len(strays := stray_cells(distinct, None)) > MOST_PLACEHOLDERS:
        return False
    style = DateStyle(words=tuple(strays.to_pylist()))
    if not (orders := fitting_orders(distinct, style)):
        return False
    dates = np.isfinite(read_dates(distinct, orders[0], style).local).sum()
    return bool(dates >= max(1, _DATES_A_PLACEHOLDER * len(strays)))


def date_style(sample: pa.Array, form: NumberForm | None, strays: list[str]) -> DateStyle:
    """The style of a column, of whose cells the `strays` are not dates.

    If they are too many to be placeholders, they are left to be refused.
    """
    sample = sample.unique()
    local = read_dates(sample, True, DateStyle(form=form)).local
    days = local[np.isfinite(local)] // SECONDS_A_DAY
    if form:
        numbers = read_numbers(sample).values[np.isfinite(local)]
        days = days[np.isnan(numbers) | _is_in_era(numbers, form)]
    if len(strays) > min(MOST_PLACEHOLDERS, len(days)):
        strays = []
    others = days[~np.isin(days, _USUAL_PLACEHOLDERS)]
    distances = np.abs(_USUAL_PLACEHOLDERS[:, None] - np.unique(others)).min(axis=1, initial=np.inf)
    placeholders = _USUAL_PLACEHOLDERS[distances > _LEAST_DISTANCE] if len(others) else []
    codes = read_numbers(pa.array(strays, pa.string())).values
    is_code = np.isfinite(codes) & bool(form)
    return DateStyle(
        form=form,
        words=tuple(
            word
            for word, coded in zip(strays, is_code, strict=True)
            if not coded and may_be_kept(word)
        ),
        codes=tuple(np.unique(codes[is_code]).tolist()),
        placeholders=tuple(map(int, placeholders)),
    )


def settle_day_first(name: str, cells: pa.Array, style: DateStyle = PLAIN_DATES) -> bool | None:
    """The one order of day and month that reads every cell."""
    orders = fitting_orders(cells, style)
    if len(orders) > 1:
        raise InputError(
            f"the dates in column {name!r} read both day first and month first: "
            f"set features.columns.{name}.day_first to true or false"
        )
    return orders[0] if orders else None
