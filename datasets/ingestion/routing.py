"""Decides which split each spooled row goes to, and how a split is cut into blocks."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lassoflow.configs.data import SplitConfig
from lassoflow.configs.features import FeaturesConfig
from lassoflow.core.errors import InputError
from lassoflow.datasets.dates import SECONDS_A_DAY, fitting_orders
from lassoflow.datasets.engines.engine import Engine, ThreadEngine
from lassoflow.datasets.features.base import TERMS_AT_ONCE, expected_terms
from lassoflow.datasets.features.cells import Cells
from lassoflow.datasets.features.date_columns import settle_day_first
from lassoflow.datasets.features.planner import AnyFamily
from lassoflow.datasets.ingestion.parts import Part
from lassoflow.datasets.ingestion.spool import Spool
from lassoflow.datasets.numbers import UNREADABLE
from lassoflow.datasets.splits import DROPPED, SPLITS, TEST, TRAIN, VALIDATION, SplitRule

FEW_DISTINCT_ROWS = 200
_STRATIFIED = (
    "so the split is stratified by class: equal rows may fall on both sides, and a row may change "
    "sides when the data changes"
)
_TIMES_SAMPLED = 1_000_000
_FEW_BLOCKS = 4
_LEAST_BLOCK_TERMS, _LEAST_BLOCK_ROWS = 50_000, 200


def initial_rule(
    spool: Spool, config: SplitConfig, features: FeaturesConfig, seed: int
) -> SplitRule:
    """The rule that gives each row its position. A split by time gets its cut points later."""
    ignored = {name for name, column in features.columns.items() if column.kind == "ignore"}
    rule = SplitRule(
        method="hash",
        seed=seed,
        exact_values=True,
        columns=tuple(name for name in spool.columns if name not in ignored),
        validation_from=1 - config.test - config.validation if config.validation else None,
        test_from=1 - config.test if config.test else None,
    )
    if config.group is not None:
        return rule.model_copy(update={"method": "group", "key": config.group})
    if (name := config.time) is None:
        return rule
    dates = bool((Cells(spool.spans[0].read()).parsed(name).forms == UNREADABLE).any())
    day_first = features.columns[name].day_first if name in features.columns else None
    if dates and day_first is None:
        day_first = _day_first(spool, name)
    gap = config.gap * (SECONDS_A_DAY if dates else 1)
    update = {"method": "time", "key": name, "dates": dates, "day_first": day_first, "gap": gap}
    return rule.model_copy(update=update)


def _day_first(spool: Spool, name: str) -> bool | None:
    """Whether the dates put the day first. Sorted rows may run long before a day passes 12."""
    for span in spool.spans:
        cells = Cells(span.read()).column(name)
        if len(fitting_orders(cells)) < 2:
            break
    return settle_day_first(name, cells)


@dataclass
class SplitPlan:
    """How a spool's labelled rows are divided, and how many of each class each split gets."""

    rule: SplitRule
    counts: np.ndarray  # splits x classes
    warning: str | None = None
    newest: float = -math.inf  # the last position of a labelled row

    def splits(self, marks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """The split of each row, part by part."""
        if self.rule.stable:
            return (_cut(self.rule, part) for part in marks)
        return _stratified(marks, self.counts, self.rule.seed)


def plan_splits(spool: Spool, rule: SplitRule, config: SplitConfig, n_classes: int) -> SplitPlan:
    if rule.method == "time":
        rule = _with_time_cuts(spool, rule, config)
    counts, newest = np.zeros((len(SPLITS), n_classes), np.int64), -math.inf
    for marks in spool.marks():
        newest = float(marks["position"][marks["code"] >= 0].max(initial=newest))
        splits = _cut(rule, marks)
        kept = splits != DROPPED
        cells = splits[kept].astype(np.int64) * n_classes + marks["code"][kept]
        counts += np.bincount(cells, minlength=counts.size).reshape(counts.shape)
    if rule.method != "hash" or not (flaw := _flaw_of_hashing(spool, counts, config)):
        return SplitPlan(rule, counts, newest=newest)
    return SplitPlan(
        rule.model_copy(update={"method": "stratified"}),
        np.array([_quotas(int(total), config) for total in counts.sum(axis=0)]).T,
        f"{flaw}, {_STRATIFIED}",
    )


def _cut(rule: SplitRule, marks: np.ndarray) -> np.ndarray:
    return np.where(marks["code"] < 0, DROPPED, rule.cut(marks["position"]))


def _with_time_cuts(spool: Spool, rule: SplitRule, config: SplitConfig) -> SplitRule:
    stride = math.ceil(spool.rows / _TIMES_SAMPLED)
    times = np.concatenate([m["position"][m["code"] >= 0][::stride].copy() for m in spool.marks()])
    distinct, counts = np.unique(times, return_counts=True)
    before = (np.cumsum(counts) - counts) / len(times)
    wanted = {"validation_from": rule.validation_from, "test_from": rule.test_from}
    shares = {name: share for name, share in wanted.items() if share is not None}
    if len(distinct) <= len(shares):
        raise InputError(f"split.time: column {rule.key!r} has too few distinct times to split by")
    # Rows of one time stay together, and each split gets at least one time.
    cuts, end = {}, len(distinct)
    for earlier, (name, share) in reversed(list(enumerate(shares.items(), 1))):
        end = int(np.clip(np.abs(before - share).argmin(), earlier, end - 1))
        cuts[name] = float(distinct[end])
    return rule.model_copy(update=cuts)


def _flaw_of_hashing(spool: Spool, counts: np.ndarray, config: SplitConfig) -> str | None:
    shares = np.array([1 - config.validation - config.test, config.validation, config.test])
    totals = counts.sum(axis=0)
    if shares[TRAIN] == 1:
        return None
    if (distinct := _distinct_rows(spool)) < FEW_DISTINCT_ROWS:
        return f"the data has only {distinct} distinct rows"
    if (counts.sum(axis=1) < shares * totals.sum() / 2).any():
        return "a few rows repeat so often that keeping their copies together gives uneven splits"
    one_class = (np.count_nonzero(counts, axis=1) < 2) & (shares > 0)
    if (counts[TRAIN] == 0).any() or (one_class.any() and np.sort(totals)[-2] >= len(SPLITS)):
        return "a class is so rare that a random split would miss it"
    return None


def _distinct_rows(spool: Spool) -> int:
    """The number of distinct labelled rows. Counting stops at about FEW_DISTINCT_ROWS."""
    keys = np.empty(0, np.uint64)
    for marks in spool.marks():
        keys = np.union1d(keys, marks["key"][marks["code"] >= 0])
        if len(keys) >= FEW_DISTINCT_ROWS:
            break
    return len(keys)


def _quotas(rows: int, config: SplitConfig) -> list[int]:
    """How many of a class's rows each split gets. Each gets one before any gets two."""
    quotas = [0] * len(SPLITS)
    for split, share in (VALIDATION, config.validation), (TEST, config.test):
        spare = rows - 1 - sum(quotas)
        quotas[split] = max(0, min(spare, max(1, round(share * rows)))) if share else 0
    quotas[TRAIN] = rows - sum(quotas)
    return quotas


def _stratified(parts: Iterable[np.ndarray], counts: np.ndarray, seed: int) -> Iterator[np.ndarray]:
    """Draws without replacement from each class's quotas, so it needs no list of all rows."""
    left = counts.T.copy()
    random = np.random.default_rng(seed)
    for marks in parts:
        splits = np.full(len(marks), DROPPED, np.int8)
        for code in np.unique(marks["code"][marks["code"] >= 0]):
            rows = np.flatnonzero(marks["code"] == code)
            drawn = random.choice(left[code].sum(), len(rows), replace=False)
            splits[rows] = np.searchsorted(np.cumsum(left[code]), drawn, side="right")
            left[code] -= np.bincount(splits[rows], minlength=len(SPLITS))
        yield splits


def as_blocks(
    folder: Path, parts: list[Part], families: Sequence[AnyFamily], engine: Engine | None = None
) -> list[Part]:
    """The parts, cut so that each gives a bounded block and even small data gives a few."""
    terms = (engine or ThreadEngine(1)).map_blocks(_terms, [(folder, p, families) for p in parts])
    least = max(_LEAST_BLOCK_TERMS, _LEAST_BLOCK_ROWS * len(families))
    limit = np.clip(sum(terms) // _FEW_BLOCKS + 1, least, TERMS_AT_ONCE)
    pieces = (part.divided(math.ceil(n / limit)) for part, n in zip(parts, terms, strict=True))
    return [block for blocks in pieces for block in blocks]


def _terms(folder: Path, part: Part, families: Sequence[AnyFamily]) -> int:
    return expected_terms(families, part.read_narrow(folder))
