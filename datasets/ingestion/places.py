"""Moves marked rows, so that those which share a position are exactly those of one unit.

A unit is what varies independently of the rest: a day, a group, a set of copies, or one row.
"""

import math

import numpy as np

from lassoflow.datasets.dates import SECONDS_A_DAY
from lassoflow.datasets.features.hashing import among, salted
from lassoflow.datasets.ingestion.repeats import Repeats
from lassoflow.datasets.ingestion.spool import Spool
from lassoflow.datasets.readers.layout import DAY
from lassoflow.datasets.splits import SplitRule

_ROWS_COMPARED = 1_000_000
_ROWS_DATED_AT_ONCE = 10_000_000  # each takes about 80 bytes of memory
_FEWEST_WHOLE_DAYS = 5  # with fewer, cuts at midnight would be far from the shares that are wanted


def place_rows(
    spool: Spool, rule: SplitRule, group: str | None, all_common: bool
) -> tuple[SplitRule, Repeats]:
    """The rule says whether it was `adjusted`. `all_common` is as in `Repeats.of`."""
    sample = spool.sampled_marks(_ROWS_COMPARED)
    repeats = Repeats(np.empty(0, np.uint64), False)
    if not group:
        repeats = Repeats.of(sample["key"], sample["label"], all_common)
    if rule.method == "time":
        adjusted = _settle_times(spool, rule, sample["position"])
        if rule.found and (group or repeats.has_copies):
            adjusted = True
            _date_by_first_row(spool, repeats.common)
    elif adjusted := bool(len(repeats.common)):
        _scatter(spool, rule, repeats.common)
    return rule.model_copy(update={"adjusted": adjusted}), repeats


def _scatter(spool: Spool, rule: SplitRule, common: np.ndarray) -> None:
    """Gives each row of a common pattern a position of its own."""

    def positions(marks: np.ndarray, start: int) -> np.ndarray:
        numbers = salted(np.arange(start, start + len(marks), dtype=np.uint64), "row")
        own = rule.shuffled(marks["key"] + numbers)
        return np.where(among(marks["key"], common), own, marks["position"])

    spool.move(positions)


def _settle_times(spool: Spool, rule: SplitRule, sample: np.ndarray) -> bool:
    """Rounds dates down to days, and gives rows without a time the first. True if any is parted."""
    known = np.unique(sample[~np.isnan(sample)])
    by_day = rule.dates and len(np.unique(known // SECONDS_A_DAY)) >= _FEWEST_WHOLE_DAYS
    by_day = by_day and not rule.gap % SECONDS_A_DAY
    # Of two days' files, the later must give both the validation rows and the test rows.
    is_parted = rule.key == DAY and len(known) == 2

    def positions(marks: np.ndarray, _start: int) -> np.ndarray:
        times = np.nan_to_num(marks["position"], nan=known[0] if len(known) else 0)
        if is_parted:
            return times + (times == known[1]) * (rule.shuffled(marks["key"]) >= 0.5)
        return np.floor(times / SECONDS_A_DAY) * SECONDS_A_DAY if by_day else times

    spool.move(positions)
    return is_parted


def _date_by_first_row(spool: Spool, common: np.ndarray) -> None:
    """Gives all rows of a group, or all copies, the time of the earliest."""
    n_shares = math.ceil(spool.rows / _ROWS_DATED_AT_ONCE)
    for share in range(n_shares):
        _date_share(spool, common, n_shares, share)


def _date_share(spool: Spool, common: np.ndarray, n_shares: int, share: int) -> None:
    def in_share(marks: np.ndarray) -> np.ndarray:
        return (marks["code"] >= 0) & (marks["key"] % n_shares == share)

    every = np.concatenate([marks[in_share(marks)] for marks in spool.marks()])
    every = every[np.argsort(every["position"], kind="stable")]
    keys, firsts = np.unique(every["key"], return_index=True)
    earliest = every["position"][firsts]

    def positions(marks: np.ndarray, _start: int) -> np.ndarray:
        times, moved = marks["position"].copy(), in_share(marks) & ~among(marks["key"], common)
        times[moved] = earliest[np.searchsorted(keys, marks["key"][moved])]
        return times

    spool.move(positions)
