"""Finds what records when each row happened: a column, or the dates in the files' paths."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from lassoflow.configs.features import FeaturesConfig
from lassoflow.core.errors import InputError
from lassoflow.datasets.dates import PLAIN_DATES, SECONDS_A_DAY, DateStyle, read_dates
from lassoflow.datasets.features.cells import Cells
from lassoflow.datasets.features.date_columns import date_style, settle_day_first, stray_cells
from lassoflow.datasets.features.kinds import InferredKind
from lassoflow.datasets.features.timeline import IN_STEP, rank_correlation
from lassoflow.datasets.readers.columns import words_of
from lassoflow.datasets.readers.layout import DAY

_BIRTH = re.compile(r"birth|\b(dob|born|bday|geburt|naissance|nacimiento|nascimento|nascita)")
# Such a date describes a person or a contract. It dates the row only if the rows are in its order.
_ATTRIBUTE = re.compile(
    r"\b(expir|matur|deadline|founded|built|manufactur|hire|death|sign ?up|join|regist|member|enrol"
    r"|earliest|prev|renew|(due|valid|until|since|end|last|first|next)\b)"
)
_EVENT = re.compile(
    r"^(date|day|dt|ds|ts|time|date ?time|time ?stamp)$"
    r"|\b(event|created|order|transaction|visit|purchase|observ|record|logged|sent|posted|snapshot)"
)
_COUNT = re.compile(
    r"(day|week|month|year|period|step|time|time ?stamp|ts|date)( (index|idx|num))?"
)
_CYCLES, _LEAST_PAST_CYCLE = {"day": 31, "week": 53}, 0.1
_FEWEST_STEPS = 5
_MOST_MISSING = 0.02
_LONGEST_UNNAMED = 12 * 366 * SECONDS_A_DAY  # dates that lie further apart may be those of births


class Clock(NamedTuple):
    """The fields of a `SplitRule` by which it reads each row's time."""

    clock: str
    dates: bool = True
    day_first: bool | None = None
    style: DateStyle = PLAIN_DATES


def find_clock(
    sample: Cells, kinds: Mapping[str, InferredKind], features: FeaturesConfig
) -> Clock | None:
    """`sample` holds rows from all over the data, in their order."""
    days = sample.dates(DAY, None).utc if sample.has(DAY) else np.zeros(1)
    has_dated_paths = days.min() < days.max()
    found = []
    for name, inferred in kinds.items():
        words = " ".join(words_of(name))
        if "date" not in (inferred.kind, inferred.also) or _BIRTH.search(words):
            continue
        with suppress(InputError):  # planning the features says what is wrong with these dates
            column, given = sample.column(name), features.columns.get(name)
            style = date_style(
                column, inferred.form, stray_cells(column, inferred.form).to_pylist()
            )
            day_first = given.day_first if given else None
            day_first = settle_day_first(name, column, style) if day_first is None else day_first
            times = read_dates(column, day_first, style).utc
            known = ~np.isnan(times)
            if known.mean() < 1 - _MOST_MISSING or not (span := np.ptp(times[known])):
                continue
            order = days[known] if has_dated_paths else np.arange(known.sum())
            in_order = abs(rank_correlation(times[known], order)) >= IN_STEP
            is_event = bool(_EVENT.search(words))
            is_plausible = is_event or (inferred.kind != "numeric" and span <= _LONGEST_UNNAMED)
            if in_order or (is_plausible and not (has_dated_paths or _ATTRIBUTE.search(words))):
                found.append(((in_order, is_event), Clock(name, True, day_first, style)))
    if found:
        return max(found, key=lambda pair: pair[0])[1]
    counts = (name for name in kinds if _counts_time(sample, name, kinds[name]))
    if not has_dated_paths and (count := next(counts, None)):
        return Clock(count, dates=False)
    return Clock(DAY) if sample.has(DAY) else None


def _counts_time(sample: Cells, name: str, inferred: InferredKind) -> bool:
    """Whether a column of numbers is named like a time, and never falls or never starts again."""
    words = " ".join(words_of(name))
    if inferred.kind != "numeric" or not _COUNT.fullmatch(words):
        return False
    if (sample.parsed(name).values > _CYCLES.get(words, np.inf)).mean() > _LEAST_PAST_CYCLE:
        return True
    steps = np.diff(sample.parsed(name).values)
    return bool((steps >= 0).all() and np.count_nonzero(steps) >= _FEWEST_STEPS)
