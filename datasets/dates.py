"""Reads dates and times from text, in the ways that people and programs write them."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lassoflow.configs.features import DatePart
from lassoflow.core.storage import Value
from lassoflow.datasets.numbers import MISSING_WORDS, read_plain_numbers
from lassoflow.datasets.strings import as_text, is_among

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = f"({'|'.join(_MONTHS)})[a-z]*\\.?"
_WEEKDAY = r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_DAY = r"(\d\d?)(?:st|nd|rd|th|\.)?"
_YEAR_FIRST = {
    rf"{_WEEKDAY}{_DAY}[ /-]{_MONTH},?[ /-](\d{{4}}|\d\d)\b": r"\3-\2-\1",
    rf"{_WEEKDAY}{_MONTH} {_DAY},? (\d{{4}})": r"\3-\1-\2",
}
_PATTERN = (
    r"^(?P<first>\d{4}|\d\d?)(?P<mark>[-/.])(?:(?P<second>\d\d?)|(?P<month>[a-z]{3}))"
    r"[-/.](?P<third>\d{4}|\d\d?)"
    r"(?:(?:[t:]|,? +)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<seconds>\d\d(?:\.\d+)?))?"
    r" ?(?P<half>[ap]m)? ?(?P<zone>z|utc|gmt|(?P<zone_hours>[+-]\d\d):?(?P<zone_minutes>\d\d)?)?)?$"
)
# The commonest spelling, which Arrow reads several times as fast as that pattern does.
_ISO = r"^[1-9]\d{3}-\d\d-\d\d(?:[ T]\d\d:\d\d(?::\d\d)?Z?)?$"
NO_DATES = (*MISSING_WORDS, "nat", "0000-00-00", "0000-00-00 00:00:00")
_FIRST_SHORT_YEAR = 69  # as in POSIX, 69 is 1969 and 68 is 2068
_WEEKDAYS = ("Thu", "Fri", "Sat", "Sun", "Mon", "Tue", "Wed")  # from 1970-01-01
SECONDS_A_DAY = 86_400

# How a number stands for a time: as the digits YYYYMMDD[hh[mm[ss]]], or as a count of some unit.
NumberForm = Literal["digits", "days", "s", "ms", "us", "ns"]
# For each count: the ticks in a day, and the day of tick 0, counted from 1970.
COUNTS: dict[NumberForm, tuple[float, int]] = {
    "days": (1, -25_569),  # as spreadsheets count them
    "s": (SECONDS_A_DAY, 0),
    "ms": (SECONDS_A_DAY * 1e3, 0),
    "us": (SECONDS_A_DAY * 1e6, 0),
    "ns": (SECONDS_A_DAY * 1e9, 0),
}
_Read = tuple[np.ndarray, np.ndarray, np.ndarray]  # local seconds, offsets, and marks of zones
_FIRST_SECOND, _LAST_SECOND = np.array(["1000-01-01", "10000-01-01"], "datetime64[s]").astype(float)


class DateStyle(Value):
    """What a column holds besides dates in text.

    Attributes
    ----------
    form : how its numbers are read. Without one, a number is no date.
    words, codes : the text and the numbers that stood among the dates in training, as missing.
    placeholders : days that stand for "none", such as 9999-12-31, counted from 1970.
    """

    form: NumberForm | None = None
    words: tuple[str, ...] = ()
    codes: tuple[float, ...] = ()
    placeholders: tuple[int, ...] = ()


PLAIN_DATES = DateStyle()


@dataclass(frozen=True)
class Dates:
    """Seconds since 1970 as the clock read and in UTC, NaN where a cell holds no date."""

    local: np.ndarray
    utc: np.ndarray
    unreadable: np.ndarray
    zoned: np.ndarray

    def take(self, rows: np.ndarray) -> "Dates":
        return Dates(*(a.take(rows) for a in (self.local, self.utc, self.unreadable, self.zoned)))

    def zones(self) -> set[int | None]:
        """The offsets from UTC that occur, in seconds. None stands for a time without one."""
        dated = np.isfinite(self.local)
        offsets = np.unique((self.local - self.utc)[dated & self.zoned].round()).astype(int)
        return {*offsets.tolist(), *[None][: int((dated & ~self.zoned).any())]}

    def in_zone(self, offset: int) -> "Dates":
        """With each time that names its zone as the clocks read at this offset."""
        return replace(self, local=np.where(self.zoned, self.utc + offset, self.local))

    def part(self, part: DatePart) -> pa.Array:
        """One part of each local time as text, empty where it is missing."""
        period = 3600 if part == "hour" else SECONDS_A_DAY
        ticks = pa.array(np.floor(self.local / period), from_pandas=True).dictionary_encode()
        distinct = ticks.dictionary.to_numpy().astype(np.int64)
        return as_text(pa.array(_part_names(distinct, part)).take(ticks.indices))


def _part_names(ticks: np.ndarray, part: DatePart) -> np.ndarray:
    days = ticks.astype("datetime64[D]")
    months = days.astype("datetime64[M]")
    match part:
        case "year":
            return months.astype(np.int64) // 12 + 1970
        case "month":
            return months.astype(np.int64) % 12 + 1
        case "day":
            return (days - months).astype(np.int64) + 1
        case "weekday":
            return np.array(_WEEKDAYS)[ticks % 7]
        case "hour":
            return ticks % 24
        case "date":
            return days


def read_dates(
    cells: pa.Array, day_first: bool | None = None, style: DateStyle = PLAIN_DATES
) -> Dates:
    """`day_first` is for the likes of 01/02/2024. With dots, the day is first by default."""
    is_typed = pa.types.is_timestamp(cells.type) or pa.types.is_integer(cells.type)
    encoded = (cells if is_typed else as_text(cells)).dictionary_encode("encode")
    text = pc.ascii_trim_whitespace(as_text(encoded.dictionary))
    missing = is_among(encoded.dictionary, (*NO_DATES, *style.words))
    local, offset, zoned = _read_iso(text, missing) or _read_any(text, day_first)
    if style.form:
        numbers = read_plain_numbers(pc.ascii_lower(text))
        missing |= np.isin(numbers, style.codes)
        local = np.where(missing, np.nan, np.fmax(local, seconds_of_numbers(numbers, style.form)))
    unreadable = np.isnan(local) & ~missing
    local[np.isin(local // SECONDS_A_DAY, style.placeholders)] = np.nan
    return Dates(local, local - offset, unreadable, zoned).take(encoded.indices.to_numpy())


def _read_any(text: pa.Array, day_first: bool | None) -> _Read:
    text = pc.ascii_lower(text)
    if pc.any(pc.match_substring_regex(text, _MONTH)).as_py():
        for pattern, year_first in _YEAR_FIRST.items():
            text = pc.replace_substring_regex(text, pattern, year_first)
    local, offset = _seconds(fields := pc.extract_regex(text, _PATTERN), day_first)
    return local, offset, pc.binary_length(fields.field("zone")).fill_null(0).to_numpy() > 0


def _read_iso(text: pa.Array, missing: np.ndarray) -> _Read | None:
    """None unless every cell is `missing` or a plain ISO date."""
    is_iso = np.array(pc.match_substring_regex(text, _ISO), bool)
    if (is_iso != missing).all():
        with suppress(pa.ArrowInvalid):  # there is no such day or hour
            times = pc.if_else(is_iso, pc.ascii_rtrim(text, "Z"), None).cast(pa.timestamp("s"))
            zoned = is_iso & np.array(pc.ends_with(text, "Z"), bool)
            return np.array(times.cast(pa.int64()), float), np.zeros(len(text)), zoned
    return None


def seconds_of_numbers(numbers: np.ndarray, form: NumberForm) -> np.ndarray:
    """The whole seconds since 1970 that numbers stand for, or NaN."""
    numbers = np.where(np.abs(numbers) < 1e20, numbers, np.nan)
    if form == "digits":
        seconds = _seconds_of_digits(numbers)
    else:
        ticks, origin = COUNTS[form]
        # A spreadsheet's fraction of a day may fall just short of the hour that it stands for.
        seconds = numbers * SECONDS_A_DAY + 0.5 if ticks == 1 else numbers / (ticks / SECONDS_A_DAY)
        seconds = np.floor(seconds) + origin * SECONDS_A_DAY
    return np.where((seconds >= _FIRST_SECOND) & (seconds < _LAST_SECOND), seconds, np.nan)


def _seconds_of_digits(numbers: np.ndarray) -> np.ndarray:
    rest = np.where((numbers >= 1e7) & (numbers < 1e14) & (numbers % 1 == 0), numbers, 0)
    for _ in range(3):  # the hour, minute and second that are not written are 0
        rest = np.where(rest < 1e12, 100 * rest, rest)
    rest, second = np.divmod(rest, 100)
    rest, minute = np.divmod(rest, 100)
    rest, hour = np.divmod(rest, 100)
    rest, day = np.divmod(rest, 100)
    seconds = _midnights(*np.divmod(rest, 100), day) + hour * 3600 + minute * 60 + second
    return np.where((hour < 24) & (minute < 60) & (second < 60), seconds, np.nan)


def _midnights(year: np.ndarray, month: np.ndarray, day: np.ndarray) -> np.ndarray:
    """The seconds from 1970 to the start of each day, or NaN if the calendar has no such day."""
    months = ((year - 1970) * 12 + month - 1).astype(np.int64).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (day - 1).astype(np.int64)
    valid = (year > 999) & (month >= 1) & (month <= 12) & (days.astype("datetime64[M]") == months)
    return np.where(valid, days.astype(np.int64) * SECONDS_A_DAY, np.nan)


def fitting_orders(cells: pa.Array, style: DateStyle = PLAIN_DATES) -> list[bool | None]:
    """The values of `day_first` that read every cell: [None] if no order is needed."""
    if not read_dates(cells, None, style).unreadable.any():
        return [None]
    return [
        order for order in (True, False) if not read_dates(cells, order, style).unreadable.any()
    ]


def _seconds(fields: pa.StructArray, day_first: bool | None) -> tuple[np.ndarray, np.ndarray]:
    def number(name: str) -> np.ndarray:
        text = fields.field(name)
        return pc.if_else(pc.equal(text, ""), "0", text).cast(pa.float64()).fill_null(0).to_numpy()

    def equals(name: str, text: str) -> np.ndarray:
        return pc.equal(fields.field(name), text).fill_null(False).to_numpy(zero_copy_only=False)

    first, second, third = number("first"), number("second"), number("third")
    named = pc.index_in(fields.field("month"), pa.array(_MONTHS)).fill_null(-1).to_numpy() + 1
    second = np.maximum(second, named)
    year_first = (first > 999) | (named > 0)
    dotted = equals("mark", ".")
    swapped = dotted if day_first is None else day_first
    year = np.where(year_first, first, third)
    # With dots or hyphens, three short numbers are as likely a version or a code.
    two_digits = pc.binary_length(fields.field("third")).fill_null(0).to_numpy() == 2
    short = (year < 100) & ((named > 0) | (equals("mark", "/") & two_digits))
    year = year + short * np.where(year < _FIRST_SHORT_YEAR, 2000, 1900)
    month = np.where(year_first | swapped, second, first)
    day = np.where(year_first, third, np.where(swapped, first, second))

    hour, minute, afternoon = number("hour"), number("minute"), equals("half", "pm")
    hour = np.where(afternoon | equals("half", "am"), hour % 12 + 12 * afternoon, hour)
    valid = (hour <= 24) & (minute < 60) & (year_first | dotted | (day_first is not None))
    # A longer fraction could round up to the next hour once the day is added to it.
    seconds = np.minimum(seconds := number("seconds"), np.floor(seconds) + 0.9999)
    clock = hour * 3600 + minute * 60 + seconds
    zone = number("zone_hours")
    offset = zone * 3600 + np.copysign(number("zone_minutes") * 60, zone)
    return np.where(valid, _midnights(year, month, day) + clock, np.nan), offset
