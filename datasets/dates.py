"""Reads dates and times from text, in the ways that people and programs write them."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lassoflow.configs.features import DatePart
from lassoflow.datasets.numbers import (
    MISSING_WORDS,
)
from lassoflow.datasets.strings import as_text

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
_NO_DATE = (*MISSING_WORDS, "nat", "0000-00-00", "0000-00-00 00:00:00")
_FIRST_SHORT_YEAR = 69  # as in POSIX, 69 is 1969 and 68 is 2068
_WEEKDAYS = ("Thu", "Fri", "Sat", "Sun", "Mon", "Tue", "Wed")  # from 1970-01-01
SECONDS_A_DAY = 86_400


@dataclass(frozen=True)
class Dates:
    """Seconds since 1970 as the clock read and in UTC, NaN where a cell holds no date."""

    local: np.ndarray
    utc: np.ndarray
    unreadable: np.ndarray
    zoned: np.ndarray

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


def read_dates(cells: pa.Array, day_first: bool | None = None) -> Dates:
    """`day_first` is for the likes of 01/02/2024. With dots, the day is first by default."""
    encoded = as_text(cells).dictionary_encode()
    text = pc.ascii_lower(pc.ascii_trim_whitespace(encoded.dictionary))
    if pc.any(pc.match_substring_regex(text, _MONTH)).as_py():
        for pattern, year_first in _YEAR_FIRST.items():
            text = pc.replace_substring_regex(text, pattern, year_first)
    local, offset = _seconds(fields := pc.extract_regex(text, _PATTERN), day_first)
    zoned = pc.binary_length(fields.field("zone")).fill_null(0).to_numpy() > 0
    missing = pc.is_in(text, pa.array(_NO_DATE, text.type))
    unreadable = np.isnan(local) & ~missing.to_numpy(zero_copy_only=False)
    rows = encoded.indices.to_numpy()
    return Dates(local[rows], (local - offset)[rows], unreadable[rows], zoned[rows])


def share_like_dates(text: pa.Array) -> float:
    """A quick upper bound on the share of cells that are dates."""
    return pc.match_substring_regex(text, r"\d[a-zA-Z]*[-/., ].*\d").true_count / len(text)


def fitting_orders(cells: pa.Array) -> list[bool | None]:
    """The values of `day_first` that read every cell: [None] if no order is needed."""
    if not read_dates(cells).unreadable.any():
        return [None]
    return [order for order in (True, False) if not read_dates(cells, order).unreadable.any()]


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
    months = ((year - 1970) * 12 + month - 1).astype(np.int64).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (day - 1).astype(np.int64)

    hour, minute, afternoon = number("hour"), number("minute"), equals("half", "pm")
    hour = np.where(afternoon | equals("half", "am"), hour % 12 + 12 * afternoon, hour)
    valid = (year > 999) & (month >= 1) & (month <= 12) & (days.astype("datetime64[M]") == months)
    valid &= (hour <= 24) & (minute < 60) & (year_first | dotted | (day_first is not None))
    clock = hour * 3600 + minute * 60 + number("seconds")
    zone = number("zone_hours")
    offset = zone * 3600 + np.copysign(number("zone_minutes") * 60, zone)
    return np.where(valid, days.astype(np.int64) * SECONDS_A_DAY + clock, np.nan), offset
