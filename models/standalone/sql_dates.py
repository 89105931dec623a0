"""SQL that reads a cell as a date, and takes a part of it."""

from datetime import date

from lassoflow.models.standalone.runtime import (
    NO_DATES,
    SPREADSHEET_DAYS,
    TICKS_A_SECOND,
    WEEKDAYS,
    Description,
)
from lassoflow.models.standalone.sql_cells import (
    MISSING_CODE,
    ZONED_TYPE,
    among_words,
    cell_number,
    cell_type,
    cell_word,
)
from lassoflow.models.standalone.sql_syntax import Steps, among, case, double, number

_MARCH_OF_YEAR_0 = -305  # as an ordinal of `datetime`
_EPOCH, _FIRST_DAY, _LAST_DAY = (
    day.toordinal() - _MARCH_OF_YEAR_0 for day in (date(1970, 1, 1), date(1000, 1, 1), date.max)
)
# The forms of an ISO date and of its zone, with each digit as 0.
_DATE_SHAPES = ("0000-00-00", "0000-00-00 00:00", "0000-00-00t00:00")
_ZONES = ("", "z", "utc", "gmt")
_OFFSET_SHAPES = ("+00", "+0000", "+00:00", "-00", "-0000", "-00:00")


def date_part(steps: Steps, field: Description) -> str:
    """As `date_code` numbers it. Days count from 1 March, so that a leap day ends its year."""
    minutes = read_date(steps, field)
    days = steps.let(f"FLOOR({minutes} / 1440e0)")
    if (part := field["part"]) in ("hour", "weekday", "date"):
        hour, weekday = f"FLOOR({minutes} / 60e0) - 24 * {days}", _rest(f"({days} + 2)", 7)
        value = {"hour": hour, "weekday": weekday, "date": days}[part]
    else:
        guess = steps.let(f"FLOOR({days} * 400e0 / 146097e0) + 1")
        year = steps.let(case((f"{_days(guess)} > {days}", f"{guess} - 1"), otherwise=guess))
        passed = steps.let(f"{days} - {_days(year)}")
        month = steps.let(f"FLOOR((5 * {passed} + 2) / 153e0)")
        value = {
            "year": f"{year} + FLOOR({month} / 10e0)",
            "month": _rest(f"({month} + 2)", 12) + " + 1",
            "day": f"{passed} - FLOOR((153 * {month} + 2) / 5e0) + 1",
        }[part]
    return steps.let(f"COALESCE({value}, {MISSING_CODE})")


def date_code(part: str, value: str) -> int:
    """The number that `date_part` gives for a part that a feature names."""
    if not value:
        return MISSING_CODE
    if part == "date":
        return date.fromisoformat(value).toordinal() - _MARCH_OF_YEAR_0
    return WEEKDAYS.index(value) if part == "weekday" else int(value)


def read_date(steps: Steps, field: Description) -> str:
    """The minutes since 1 March of the year 0 on the field's clock, or NULL where it is missing."""
    column = field["column"]
    word = cell_word(steps, column)
    minutes, shift = _iso_minutes(steps, word, field["zone"])
    is_missing = among_words(word, [*NO_DATES, *field["words"]])
    if field["form"]:
        value = cell_number(steps, column)
        counted = _minutes_of_number(steps, value, field["form"])
        minutes = steps.let(f"COALESCE({counted}, {minutes})")
        if codes := ", ".join(map(number, field["codes"])):
            is_missing = steps.let(f"({is_missing} OR COALESCE({value} IN ({codes}), FALSE))")
    is_unread = f"{minutes} IS NULL"
    if field["zone"] is None:  # the model reads the clock as written, which this type has lost
        is_unread = f"({is_unread} OR {cell_type(steps, column)} = '{ZONED_TYPE}')"
    steps.refuse(f"{is_unread} AND NOT {is_missing}")
    if days := ", ".join(str(_EPOCH + day) for day in field["placeholders"]):
        is_missing = f"{is_missing} OR FLOOR({minutes} / 1440e0) IN ({days})"
    return steps.let(case((is_missing, "NULL"), otherwise=f"{minutes} + {shift}"))


def _minutes_of_number(steps: Steps, value: str, form: str) -> str:
    """NULL unless the number stands for a time in this form."""
    if form == "digits":
        # What is not written of the time is 0.
        padded = [(f"{value} < 1e{size}", f"{value} * 1e{14 - size}") for size in (8, 10, 12, 14)]
        whole = steps.let(case((f"{value} < 1e7 OR {value} <> FLOOR({value})", "NULL"), *padded))
        pairs = [_rest(f"FLOOR({whole} / 1e{power})", 100) for power in (8, 6, 4, 2, 0)]
        month, day, hour, minute, second = map(steps.let, pairs)
        minutes = _minutes(steps, steps.let(f"FLOOR({whole} / 1e10)"), month, day, hour, minute)
        return steps.let(case((f"{hour} < 24 AND {second} < 60", minutes)))
    if form == "days":
        seconds, origin = f"FLOOR({value} * 86400 + 0.5e0)", _EPOCH - SPREADSHEET_DAYS
    else:
        seconds, origin = f"FLOOR(FLOOR({value}) / {number(TICKS_A_SECOND[form])})", _EPOCH
    minutes = steps.let(f"FLOOR({seconds} / 60e0) + {number(origin * 1440)}")
    first, last = number(_FIRST_DAY * 1440), number(_LAST_DAY * 1440 + 1439)
    return steps.let(case((f"{minutes} BETWEEN {first} AND {last}", minutes)))


def _iso_minutes(steps: Steps, word: str, zone: int | None) -> tuple[str, str]:
    """The minutes on the clock as written, and those by which the clock in `zone` is ahead.

    The first is NULL unless the word is an ISO date or time that exists.
    """
    clock, named_zone = _iso_pieces(steps, word)

    def digits(of: str, start: int, size: int = 2) -> str:
        return steps.let(double(f"'0' || SUBSTR({of}, {start}, {size})"))

    year = digits(clock, 1, 4)
    month, day, hour, minute, second = (digits(clock, start) for start in (6, 9, 12, 15, 18))
    minutes = f"{_minutes(steps, year, month, day, hour, minute)} + FLOOR({second} / 60e0)"
    if zone is None:
        return steps.let(minutes), "0"
    offset = steps.let(case((f"SUBSTR({named_zone}, 1, 1) IN ('+', '-')", named_zone)))
    span = f"({digits(offset, 2)} * 60 + {digits(offset, 4)})"
    ahead = case((f"SUBSTR({offset}, 1, 1) = '-'", f"-{span}"), otherwise=span)
    shift = case(
        (f"{named_zone} <> ''", f"{number(zone / 60)} - COALESCE({ahead}, 0)"), otherwise="0"
    )
    return steps.let(minutes), steps.let(shift)


def _minutes(steps: Steps, year: str, month: str, day: str, hour: str, minute: str) -> str:
    """NULL unless the calendar and the clock have such a time."""
    start = steps.let(f"{year} + FLOOR(({month} - 3) / 12e0)")
    days = f"{_days(start)} + FLOOR((153 * ({_rest(f'({month} + 9)', 12)}) + 2) / 5e0) + {day} - 1"
    last_day = case(
        (f"{month} = 2", f"{_days(year)} - {_days(start)} - 337"),
        (f"{month} IN (4, 6, 9, 11)", "30"),
        otherwise="31",
    )
    exists = f"{year} > 999 AND {month} BETWEEN 1 AND 12 AND {day} BETWEEN 1 AND {last_day}"
    exists += f" AND {hour} <= 24 AND {minute} < 60"
    return case((exists, f"({days}) * 1440 + {hour} * 60 + {minute}"))


def _iso_pieces(steps: Steps, word: str) -> tuple[str, str]:
    """The word before its zone, and the zone without a colon. Both are NULL for another form."""
    shape = word
    for digit in "123456789":
        shape = f"REPLACE({shape}, '{digit}', '0')"
    shape = steps.let(shape)
    after_seconds = case(
        (f"SUBSTR({shape}, 17, 5) = ':00.0'", f"LTRIM(SUBSTR({shape}, 21), '0')"),
        (f"SUBSTR({shape}, 17, 3) = ':00'", f"SUBSTR({shape}, 20)"),
        otherwise=f"SUBSTR({shape}, 17)",
    )
    ending = steps.let(after_seconds)
    endings = [space + zone for zone in (*_ZONES, *_OFFSET_SHAPES) for space in ("", " ")]
    is_iso = f"{among(f'SUBSTR({shape}, 1, 16)', _DATE_SHAPES)} AND {among(ending, endings)}"
    length = steps.let(case((is_iso, f"LENGTH({word}) - LENGTH({ending})")))
    zone = f"REPLACE(LTRIM(SUBSTR({word}, {length} + 1)), ':', '')"
    return steps.let(f"SUBSTR({word}, 1, {length})"), steps.let(zone)


def _rest(value: str, divisor: int) -> str:
    return f"{value} - {divisor} * FLOOR({value} / {divisor}e0)"


def _days(year: str) -> str:
    leaps = f"FLOOR({year} / 4e0) - FLOOR({year} / 100e0) + FLOOR({year} / 400e0)"
    return f"(365 * {year} + {leaps})"
