"""The gates: checks that a run's data is sound, whether or not its model fits that data.

Each gate has the name of its setting in `GatesConfig`, and yields its complaints. The champion's
baseline defines what is usual, so promoting a held version accepts a lasting change in the data.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from typing import Any

import numpy as np

from lassoflow.configs.schema import Config, Floor
from lassoflow.core.errors import InputError, counted, listed, shown
from lassoflow.datasets.readers.layout import IDS, VALUES
from lassoflow.datasets.targets.interface import Target
from lassoflow.solvers.evaluation.choice import for_search
from lassoflow.tracking.registry.candidate import CurrentChampion, NewModel
from lassoflow.tracking.registry.comparison import difference_in_task
from lassoflow.tracking.registry.drift import Drift
from lassoflow.tracking.registry.held_out import HeldOut, lenient_predictions
from lassoflow.tracking.registry.leaks import Finding, new_leaks
from lassoflow.tracking.registry.observed import (
    FEWEST_ROWS,
    RECENT_PERIODS,
    ColumnCells,
    ColumnProfile,
    Observed,
    as_date,
    label_counts,
)
from lassoflow.tracking.registry.profile import Baseline
from lassoflow.tracking.registry.run_rows import JUDGED_SHARE
from lassoflow.tracking.registry.sizes import Sizes, change_in_size, describe_sizes, log_sizes
from lassoflow.tracking.registry.skill import skill_name, skill_of
from lassoflow.training.curve import Scored, as_text

# Failing one of these means that the rows themselves are wrong, and are best forgotten.
BAD_DATA = {"label_shift", "collapse", "columns", "leak"}
# Real data has quiet weeks, after which an ordinary day must not look like a fault.
_LEAST_SPREAD, _LEAST_OVERALL_SPREAD = 0.25, 0.15
_BEYOND_CHANCE = 5.0  # standard errors
_BETTER_THAN_CHANCE = 1.645  # standard errors: one model of pure noise in twenty gets so far
_LEAST_FALL = 0.2  # in AUC: a storm takes nearly so much from a sound model of flight delays
_LEAST_FALL_IN_A_DAY = 0.3
_LEAST_RISE_IN_MISSING = 0.25
_MOST_COMPLAINTS = 3


@dataclass(frozen=True)
class Evidence:
    """All that the gates look at. `leaks` is from `find_leaks`."""

    config: Config
    candidate: NewModel
    champion: CurrentChampion | None
    rows: HeldOut
    drift: Drift | None
    leaks: dict[str, Finding]

    @property
    def same_task(self) -> CurrentChampion | None:
        """The champion, if it has the same task. Otherwise it says nothing of what is usual."""
        return None if self.other_task else self.champion

    @cached_property
    def other_task(self) -> str | None:
        """How the champion's task differs, as the end of a sentence about the champion."""
        if self.champion is None:
            return None
        if difference := difference_in_task(
            self.candidate.model.origin, self.champion.model.origin
        ):
            return difference
        needed = self.champion.model.featurizer.input_columns.keys() - {IDS, VALUES}
        lacking = sorted(needed - set(self.candidate.model.origin.layout.columns))
        if len(lacking) > max(1, len(needed) / 2):
            return f"reads other columns, such as {listed(lacking, 3)}"
        unseen, expected = self.drift.new_words if self.drift else (0, 0)
        limit = self.config.gates.task
        if limit and unseen - expected > limit * (1 - expected) + 0.02:
            return (
                f"has never seen {unseen:.0%} of the categories and words in these rows, "
                f"against {expected:.0%} for the new model"
            )
        return None

    @property
    def usual(self) -> Baseline:
        return self.same_task.profile.baseline if self.same_task else Baseline()

    def newest_periods(self) -> list[int]:
        """The periods that are newer than the champion's data, the last one first."""
        seen, usual = self.candidate.observed, self.usual
        periods = list(range(len(seen.counts)))[::-1][: seen.n_newest]
        if seen.days is None or usual.newest is None or usual.clock:
            return periods[:1] if usual.counts else periods
        return [period for period in periods if seen.days[period] > usual.newest] or periods[:1]


def failed_gates(evidence: Evidence) -> dict[str, str]:
    """Each failed gate's complaint, with its figures."""
    failed = {}
    for gate in _GATES:
        setting = getattr(evidence.config.gates, gate.__name__)
        is_on = setting is not None and setting is not False
        if found := list(gate(evidence, setting)) if is_on else []:
            more = len(found) - _MOST_COMPLAINTS
            ending = f", and {more:,} more" if more > 0 else ""
            failed[gate.__name__] = ", and ".join(found[:_MOST_COMPLAINTS]) + ending
    return failed


def task(evidence: Evidence, _limit: float) -> Iterator[str]:
    if evidence.other_task:
        yield f"{evidence.champion} {evidence.other_task}; if this is a new task, set registry.name"


def missing_days(evidence: Evidence, allowed: int) -> Iterator[str]:
    if len(absent := set(evidence.candidate.observed.absent_days)) > allowed:
        yield f"there is no data for the last {counted(len(absent), 'day')}, from {min(absent)}"


def short_day(evidence: Evidence, limit: float) -> Iterator[str]:
    """A single table may well end part of the way through a day, and so may every night's."""
    seen, theirs = evidence.candidate.observed, np.sum(evidence.usual.counts or [[0]], axis=1)
    if seen.days is None or not (evidence.same_task or seen.has_daily_files):
        return
    *earlier, rows = seen.counts.sum(axis=1)[-RECENT_PERIODS:]
    same_weekday = np.array(earlier)[(seen.days[-1] - seen.days[-RECENT_PERIODS:-1]) % 7 == 0]
    usual = np.median(same_weekday) if len(same_weekday) else min(earlier)
    usual = min(usual, np.median(earlier), 2 * np.quantile(earlier, 0.1))
    is_short = rows < min(limit * usual, usual - _BEYOND_CHANCE * math.sqrt(usual))
    # The champion's last day may have been about as short.
    is_usual = 0 < limit * theirs[-1] <= rows and theirs[-1] < 2 * limit * np.median(theirs)
    if is_short and not is_usual:
        found = f"{as_date(seen.days[-1])}, has {counted(round(rows), 'row')}"
        yield f"the newest day, {found}, against a usual {usual:,.0f}"


def older_data(evidence: Evidence, _on: bool) -> Iterator[str]:
    seen, usual, champion = evidence.candidate.observed, evidence.usual, evidence.champion
    if champion is None or seen.newest is None or usual.newest is None or seen.clock != usual.clock:
        return
    # A night's data ends where the day does, by which time an online model is into the next.
    lead = champion.model.is_online and not evidence.candidate.model.is_online and not seen.clock
    if seen.newest < usual.newest - lead:
        ours, theirs = (
            f"{seen.clock} {end:.15g}" if seen.clock else as_date(end)
            for end in (seen.newest, usual.newest)
        )
        yield f"the data ends at {ours}, but that of {champion} ends later, at {theirs}"


def class_rows(evidence: Evidence, needed: int) -> Iterator[str]:
    rows, seen = evidence.rows.new, evidence.candidate.observed
    target = evidence.candidate.model.target
    counts, totals = label_counts(target, rows.labels[rows.weights > 0]), seen.counts.sum(axis=0)
    expected = counts.sum() * totals / max(totals.sum(), 1)
    for k, label in _needed_labels(target).items():
        # Among many classes some are always rare. And the user may have held no rows out.
        if counts[k] < needed and counts.any() and (len(counts) == 2 or expected[k] >= 4 * needed):
            yield (
                f"{label} is in {counts[k]} of the {counts.sum():,} held-out rows, "
                f"and judging a model takes at least {needed}"
            )
    if evidence.candidate.model.origin.split_rule.method != "time":
        yield from _labels_of_newest_days(seen, target, needed)


def _needed_labels(target: Target) -> dict[int, str]:
    """In words, by their position in `label_counts`."""
    classes = {k: f"the label {label!r}" for k, label in enumerate(target.classes)}
    return classes or {1: "a label other than 0"}


def _labels_of_newest_days(seen: Observed, target: Target, needed: int) -> Iterator[str]:
    """A class that they lack is one reason why a run does not split by time."""
    later, totals = np.cumsum(seen.counts[::-1], axis=0), seen.counts.sum(axis=0)
    counts = later[np.searchsorted(later.sum(axis=1), JUDGED_SHARE * totals.sum())]
    expected = counts.sum() * totals / max(totals.sum(), 1)
    for k, label in _needed_labels(target).items():
        if seen.days is not None and len(counts) == 2 and counts[k] < needed <= expected[k] / 4:
            yield f"{label} is in {counts[k]:.0f} of the {counts.sum():,.0f} newest rows"


def label_shift(evidence: Evidence, limit: float) -> Iterator[str]:
    """Compare all labels with the champion's, and each new period's with the earlier periods'."""
    seen, champion = evidence.candidate.observed, evidence.same_task
    target = evidence.candidate.model.target
    if seen.sizes is not None:
        theirs = np.reshape(evidence.usual.sizes, (-1, len(Sizes._fields)))
        usual = theirs.sum(axis=0) if champion else None
        # Where rows differ little, as prices may, a smaller change is already a fault.
        unit = Sizes(*(seen.sizes.sum(axis=0) if usual is None else usual)).variation
        shift = partial(_shift_in_size, limit=limit, target=target)
        yield from islice(_shifts(evidence, seen.sizes, theirs, usual, log_sizes, shift, unit), 2)
        return
    theirs, usual = np.reshape(evidence.usual.counts, (-1, target.n_strata)), None
    if champion and evidence.candidate.forecasts is None:
        rates = np.array(champion.profile.constant(target.classes))
        usual = theirs.sum(axis=0) if len(theirs) else rates * seen.counts.sum()
    shift = partial(_shift, limit=limit, target=target)
    yield from islice(_shifts(evidence, seen.counts, theirs, usual, _log_odds_by_period, shift), 1)


def _shifts(
    evidence: Evidence,
    ours: np.ndarray,
    theirs: np.ndarray,
    usual: np.ndarray | None,
    levels: Callable[[np.ndarray], np.ndarray],
    shift: Callable[[np.ndarray, np.ndarray, np.ndarray], str | None],
    unit: float = 1.0,
) -> Iterator[str]:
    """What has shifted in all rows, and then in each new period.

    `ours` and `theirs` hold sums over each period's labels, and `usual` over all the champion's.
    `levels` turns those into logarithms, whose least spread is in multiples of `unit`.
    """
    seen, newest = evidence.candidate.observed, evidence.newest_periods()
    earlier = ours[: min(newest, default=0)]
    # Without an order in time, periods differ only as the files happen to be sorted.
    spread = np.maximum(_spread(levels(earlier)), _spread(levels(theirs))) * bool(newest)
    if evidence.usual.by_day and seen.days is not None and len(theirs) >= len(earlier):
        spread = _spread(levels(theirs))  # tonight's earlier days may be broken too
    overall = np.maximum(spread / 3, unit * _LEAST_OVERALL_SPREAD)
    if usual is not None and (found := shift(ours.sum(axis=0), usual, overall)):
        yield f"{seen.describe(None)}, {found}"
    history, spread = theirs if len(theirs) else earlier, np.maximum(spread, unit * _LEAST_SPREAD)
    for period in newest if len(history) else []:
        found = shift(ours[period], history.sum(axis=0), spread)
        if found and not (len(theirs) and not shift(ours[period], theirs[-1], spread)):
            yield f"{seen.describe(period)}, {found}"


def _shift_in_size(
    sums: np.ndarray, usual: np.ndarray, spread: np.ndarray, limit: float, target: Target
) -> str | None:
    now, was = Sizes(*sums), Sizes(*usual)
    if (move := change_in_size(now, was, _BEYOND_CHANCE) / spread) <= limit:
        return None
    return (
        f"{describe_sizes(now, was, target.exposure)}, a change of {move:.1f} standard deviations"
    )


def _log_odds(counts: np.ndarray) -> np.ndarray:
    return np.log((counts + 0.5) / (counts.sum(axis=-1, keepdims=True) - counts + 0.5))


def _log_odds_by_period(counts: np.ndarray) -> np.ndarray:
    return _log_odds(counts[counts.sum(axis=1) >= FEWEST_ROWS])


def _spread(levels: np.ndarray) -> np.ndarray:
    """The standard deviation over periods, with outliers clipped."""
    if len(levels) < 2:
        return np.zeros(levels.shape[1:])
    middle = np.median(levels, axis=0)
    return np.clip(levels, middle - 2, middle + 2).std(axis=0, ddof=1)


def _shift(
    counts: np.ndarray, usual: np.ndarray, spread: np.ndarray, limit: float, target: Target
) -> str | None:
    """Describe the class whose share moved most, if it passed the limit by more than chance."""
    if not (counts.any() and usual.any()):
        return None
    shares, rates = counts / counts.sum(), (usual + 0.5) / (usual.sum() + 1)
    error = np.sqrt(rates * (1 - rates) * (1 / counts.sum() + 1 / usual.sum()))
    moves = np.abs(_log_odds(counts) - _log_odds(usual)) / spread
    moves[np.abs(shares - rates) < _BEYOND_CHANCE * error] = 0
    k = 1 if target.positive else int(moves.argmax())
    label = target.classes[k]
    figures = f"{shares[k]:.1%} of the labels are {label!r}, against a usual {rates[k]:.1%}"
    change = f"a change of {moves[k]:.1f} standard deviations"
    return f"{figures}, {change}" if moves[k] > limit else None


def collapse(evidence: Evidence, limit: float) -> Iterator[str]:
    record, run, champion = evidence.usual.auc, evidence.candidate.run, evidence.same_task
    if record is None or champion is None:
        return
    if run and champion.has_memorised_days(run.rows):
        return  # its record was never true of new days
    for where, rows, least_fall in _scored_by_champion(evidence, champion):
        # The question is whether these very rows are sound, so the error counts rows.
        now = skill_of(rows).by_unit(None)
        allowed = max(limit * (record - 0.5), least_fall, _BEYOND_CHANCE * now.error)
        if len(rows.labels) >= FEWEST_ROWS and record - now.value > allowed:
            fall = f"fell from {record:.3f} to {now.value:.3f}"
            yield f"{champion}'s {skill_name(rows)} {fall} {where}"
            return


def _scored_by_champion(
    evidence: Evidence, champion: CurrentChampion
) -> Iterator[tuple[str, Scored, float]]:
    """Where some rows lie, their scores, and the fall in skill that sound rows there may show."""
    seen = evidence.candidate.observed
    if evidence.rows.old is None:
        return
    yield "on these rows", evidence.rows.old, _LEAST_FALL
    if seen.days is None or (sample := seen.sample) is None:
        return
    try:
        predictions = lenient_predictions(champion.model, sample.cells.batch)
    except InputError:  # it reads a column that this run ignores
        return
    target = evidence.candidate.model.target
    labels = sample.codes if target.classes else target.encode(sample.cells)
    rows = Scored(target, labels, predictions, sample.weights)
    yield f"on all {len(seen.days)} days", rows, 0.0
    for period in evidence.newest_periods():
        yield seen.describe(period), rows.subset(sample.periods == period), _LEAST_FALL_IN_A_DAY


def columns(evidence: Evidence, limit: float) -> Iterator[str]:
    seen, usual, newest = evidence.candidate.observed, evidence.usual, evidence.newest_periods()
    if (sample := seen.sample) is None:
        return
    models = [evidence.candidate.model, *([evidence.same_task.model] if evidence.same_task else [])]
    kinds = {name: kind for m in models for name, kind in m.featurizer.input_columns.items()}
    # Fewer rows than a period of the champion's may rightly agree, as an hour's do on the hour.
    period_rows = np.median(np.sum(usual.counts, axis=1)) if usual.counts else 0
    periods: list[int | None] = [*newest] if newest else [None]
    ignored = set(models[0].origin.layout.columns) - set(sample.cells.batch.column_names)
    for name in sorted(kinds.keys() - {IDS, VALUES} - ignored):
        cells, was = ColumnCells.of(sample, name), usual.columns.get(name)
        if not was and cells.missing.all() and name not in models[0].featurizer.input_columns:
            was = ColumnProfile(missing=0, variety=0)  # the champion could not have used it empty
        if not (was := was or seen.column_profile(name, min(newest, default=0))):
            continue
        if seen.follows_periods(name, min(newest, default=0)):
            was = was.model_copy(update={"variety": 0})
        for period in periods:
            part = cells if period is None else cells.take(sample.periods == period)
            is_whole = 2 * part.weights.sum() >= period_rows
            has_range = kinds[name] == "numeric" and was.variety > 0
            if len(part.keys) >= FEWEST_ROWS and (
                fault := _fault(part, was, limit, is_whole, has_range)
            ):
                yield f"{seen.describe(period)}, column {name!r} {fault}"
                break


def _fault(
    cells: ColumnCells, was: ColumnProfile, limit: float, is_whole: bool, has_range: bool
) -> str | None:
    now = cells.profile()
    # A column that has many gaps on ordinary days has more on a stormy one, but is not empty.
    may_go = limit + (1 - limit) * min(2 * was.missing, 0.8)
    if now.missing - was.missing > max(_LEAST_RISE_IN_MISSING, may_go * (1 - was.missing)):
        return f"is missing in {now.missing:.0%} of the rows, against a usual {was.missing:.0%}"
    if is_whole and now.variety == 0 and was.variety * len(cells.keys) >= FEWEST_ROWS:
        return f"is constant, though it usually varies in at least {was.variety:.0%} of the rows"
    if has_range and was.low is not None and was.high is not None:
        width = was.high - was.low
        lowest = max(was.low - width, was.low / 10) if was.low > 0 else was.low - width
        outside = cells.share((cells.numbers < lowest) | (cells.numbers > was.high + width))
        if outside > limit * (1 - now.missing):
            usual = f"{was.low:g} to {was.high:g}"
            return f"is far outside its usual range, {usual}, in {outside:.0%} of the rows"
    return None


def leak(evidence: Evidence, _on: bool) -> Iterator[str]:
    for name, found in new_leaks(evidence.leaks, evidence.same_task).items():
        yield f"{name} {found}"


def chance(evidence: Evidence, _on: bool) -> Iterator[str]:
    """Once a model is in service, the comparison keeps out a useless one."""
    if evidence.champion:
        return
    rows = evidence.candidate.reported
    skill = for_search(skill_of(rows))
    if not evidence.candidate.model.nnz:
        yield "the model has no features, so it is no better than chance"
    elif len(rows.labels) >= FEWEST_ROWS and skill.value - 0.5 <= _BETTER_THAN_CHANCE * skill.error:
        figure = f"{'an' if rows.target.classes else 'a'} {skill_name(rows)} of {skill.value:.3f}"
        yield (
            f"the model is no better than chance, with {figure} on "
            f"{len(rows.labels):,} held-out rows (standard error {skill.error:.2g})"
        )


def floors(evidence: Evidence, wanted: Sequence[Floor]) -> Iterator[str]:
    rows = evidence.rows.new
    for floor in wanted:
        parts = {"": rows}
        if floor.by:
            coded = evidence.rows.groups[floor.by].dictionary_encode()
            codes, values = coded.indices.to_numpy(), coded.dictionary.to_pylist()
            large = np.flatnonzero(np.bincount(codes) >= floor.min_rows)
            parts = {
                f" where {floor.by} is {shown(values[k])}": rows.subset(codes == k) for k in large
            }
        for where, part in parts.items():
            value = math.nan
            if floor.metric in rows.target.metrics or floor.metric in part.averages():
                value = part.figure(evidence.config.choice, floor.metric).value
            if math.isnan(value) and not where:
                yield f"{floor.metric} is undefined on the held-out rows"
            found = f"{floor.metric} is {as_text(value)}{where}"
            if floor.at_least is not None and value < floor.at_least:
                yield f"{found}, below the minimum of {floor.at_least:g}"
            if floor.at_most is not None and value > floor.at_most:
                yield f"{found}, above the maximum of {floor.at_most:g}"


_GATES: list[Callable[[Evidence, Any], Iterator[str]]] = [
    *(task, missing_days, short_day, older_data, class_rows, label_shift, collapse),
    *(columns, leak, chance, floors),
]
