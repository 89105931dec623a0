"""Decides which split each spooled row goes to, and how a split is cut into blocks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from lassoflow.configs.data import SplitConfig
from lassoflow.core.errors import InputError
from lassoflow.datasets.engines.engine import Engine, ThreadEngine
from lassoflow.datasets.features.base import TERMS_AT_ONCE, expected_terms
from lassoflow.datasets.features.hashing import among
from lassoflow.datasets.features.planner import AnyFamily
from lassoflow.datasets.ingestion.parts import Part
from lassoflow.datasets.ingestion.spool import Spool
from lassoflow.datasets.readers.layout import LABEL
from lassoflow.datasets.splits import DROPPED, SPLITS, TEST, TRAIN, VALIDATION, SplitRule
from lassoflow.datasets.targets.interface import Target

_FEW_UNITS = 200  # below which chance would share out the classes too unevenly
_RARE_CLASS = 100_000  # rows; chance shares out a larger class well enough
_TIMES_SAMPLED = 1_000_000
_FEW_BLOCKS = 4
_LEAST_BLOCK_TERMS, _LEAST_BLOCK_ROWS = 50_000, 200


@dataclass(frozen=True)
class SplitPlan:
    """How a spool's labelled rows are divided, and how many of each class each split gets.

    Attributes
    ----------
    newest : the last position of a labelled row.
    units, unit_splits : the sorted positions whose split the rule does not give, and their splits.
    unlearned : the classes that the rule keeps out of training. All their rows go there instead.
    """

    rule: SplitRule
    counts: np.ndarray = field(default_factory=lambda: np.empty(0))  # splits x classes
    newest: float = -math.inf
    units: np.ndarray = field(default_factory=lambda: np.empty(0))
    unit_splits: np.ndarray = field(default_factory=lambda: np.empty(0, np.int8))
    unlearned: Sequence[int] = ()

    def splits(self, marks: np.ndarray) -> np.ndarray:
        """The split of each row."""
        splits = self.rule.cut(positions := marks["position"])
        listed = among(positions, self.units)
        splits[listed] = self.unit_splits[np.searchsorted(self.units, positions[listed])]
        splits[np.isin(marks["code"], self.unlearned)] = TRAIN
        return np.where(marks["code"] < 0, DROPPED, splits)

    def counted(self, spool: Spool, n_classes: int) -> "SplitPlan":
        counts, newest = np.zeros((len(SPLITS), n_classes), np.int64), -math.inf
        for marks in spool.marks():
            newest = float(marks["position"].max(initial=newest, where=marks["code"] >= 0))
            kept = (splits := self.splits(marks)) != DROPPED
            cells = (splits.astype(np.int64) * n_classes + marks["code"])[kept]
            counts += np.bincount(cells, minlength=counts.size).reshape(counts.shape)
        return replace(self, counts=counts, newest=newest)


def plan_splits(
    spool: Spool, rule: SplitRule, config: SplitConfig, target: Target
) -> SplitPlan | None:
    """None if the run chose to split by time, and there are too few times for that."""
    n_classes = target.n_strata
    if rule.method == "time":
        if (cuts := _time_cuts(spool, rule)) is None and rule.found:
            return None
        if cuts is None:
            raise InputError(
                f"split.time: column {rule.key!r} has too few distinct times to split by"
            )
        rule = rule.model_copy(update=cuts)
    plan = SplitPlan(rule).counted(spool, n_classes)
    if rule.method == "time":
        unlearned = np.flatnonzero(plan.counts.any(axis=0) & (plan.counts[TRAIN] == 0)).tolist()
        if not (rule.found and unlearned and target.classes):  # a number may well have a trend
            return plan
        plan = SplitPlan(rule.model_copy(update={"adjusted": True}), unlearned=unlearned)
    elif (rule.found or rule.key is None) and _is_uneven(spool, plan.counts, config):
        changes = {"adjusted": True} if rule.key else {"method": "stratified"}
        units, splits = _shared_out(spool, plan.counts.sum(axis=0), config)
        plan = SplitPlan(rule.model_copy(update=changes), units=units, unit_splits=splits)
    else:
        return plan
    return plan.counted(spool, n_classes)


def _time_cuts(spool: Spool, rule: SplitRule) -> dict[str, float] | None:
    distinct, counts = np.unique(_sampled_times(spool), return_counts=True)
    before = (np.cumsum(counts) - counts) / counts.sum()
    wanted = {"validation_from": rule.validation_from, "test_from": rule.test_from}
    shares = {name: share for name, share in wanted.items() if share is not None}
    if len(distinct) <= max(len(shares), rule.found):
        return None
    # Rows of one time stay together, and each split gets at least one time.
    cuts, end = {}, len(distinct)
    for earlier, (name, share) in reversed(list(enumerate(shares.items(), 1))):
        end = int(np.clip(np.abs(before - share).argmin(), earlier, end - 1))
        cuts[name] = float(distinct[end])
    return cuts


def _sampled_times(spool: Spool) -> np.ndarray:
    """Of evenly spaced labelled rows. The count runs on, as spans differ with the file's format."""
    stride, sampled, passed = math.ceil(spool.rows / _TIMES_SAMPLED), [], 0
    for marks in spool.marks():
        times = marks["position"][marks["code"] >= 0]
        sampled.append(times[-passed % stride :: stride].copy())
        passed += len(times)
    return np.concatenate(sampled)


def _is_uneven(spool: Spool, counts: np.ndarray, config: SplitConfig) -> bool:
    """Whether the units are too few, too unequal or of too rare a class to be left to chance."""
    shares = np.array([1 - config.validation - config.test, config.validation, config.test])
    totals, units = counts.sum(axis=0), np.empty(0)
    if shares[TRAIN] == 1:
        return False
    for marks in spool.marks():
        if len(units := np.union1d(units, marks["position"][marks["code"] >= 0])) >= _FEW_UNITS:
            break
    one_class = (np.count_nonzero(counts, axis=1) < 2) & (shares > 0)
    return bool(
        len(units) < _FEW_UNITS
        or (counts.sum(axis=1) < shares * totals.sum() / 2).any()
        or (counts[TRAIN] == 0).any()
        or (one_class.any() and np.sort(totals)[-2:][0] >= len(SPLITS))
    )


def _shared_out(
    spool: Spool, totals: np.ndarray, config: SplitConfig
) -> tuple[np.ndarray, np.ndarray]:
    """The units of all but the largest classes, and splits that give each class its quotas."""
    rare = np.flatnonzero(totals <= _RARE_CLASS)
    marks = np.concatenate([marks[np.isin(marks["code"], rare)] for marks in spool.marks()])
    # A unit with several labels counts for the rarest.
    marks = marks[np.argsort(totals[marks["code"]], kind="stable")]
    units, firsts = np.unique(marks["position"], return_index=True)
    codes, splits = marks["code"][firsts], np.empty(len(units), np.int8)
    for code, count in zip(*np.unique(codes, return_counts=True), strict=True):
        splits[codes == code] = np.repeat(np.arange(len(SPLITS)), _quotas(int(count), config))
    return units, splits


def _quotas(units: int, config: SplitConfig) -> list[int]:
    """How many of a class's units each split gets. Each gets one before any gets two."""
    quotas = [0] * len(SPLITS)
    for split, share in (VALIDATION, config.validation), (TEST, config.test):
        spare = units - 1 - sum(quotas)
        quotas[split] = max(0, min(spare, max(1, round(share * units)))) if share else 0
    quotas[TRAIN] = units - sum(quotas)
    return quotas


def as_blocks(
    folder: Path,
    parts: list[Part],
    families: Sequence[AnyFamily],
    engine: Engine | None = None,
    scale: int = 1,
) -> list[Part]:
    """The parts, cut so that each gives a bounded block and even small data gives a few."""
    terms = (engine or ThreadEngine(1)).map_blocks(_terms, [(folder, p, families) for p in parts])
    least = max(_LEAST_BLOCK_TERMS, _LEAST_BLOCK_ROWS * len(families))
    limit = np.clip(sum(terms) // _FEW_BLOCKS + 1, least, scale * TERMS_AT_ONCE)
    pieces = (part.divided(math.ceil(n / limit)) for part, n in zip(parts, terms, strict=True))
    return [block for blocks in pieces for block in blocks]


def _terms(folder: Path, part: Part, families: Sequence[AnyFamily]) -> int:
    inputs = (pair for family in families for pair in family.inputs.items())
    measured = [name for name, kind in inputs if kind not in ("categorical", "numeric", "date")]
    return expected_terms(families, part.read_narrow(folder, LABEL, *measured))
