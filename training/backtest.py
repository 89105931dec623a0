"""What a run reported, beside what its model got on the period after: and whether they agree."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lassoflow.configs.schema import ChoiceConfig
from lassoflow.core.errors import InputError, Warn, counted, listed
from lassoflow.core.redaction import redact_all
from lassoflow.datasets.features.cells import Cells
from lassoflow.datasets.features.hashing import among
from lassoflow.datasets.periods import Period
from lassoflow.datasets.readers.layout import LABEL
from lassoflow.datasets.targets.interface import Target
from lassoflow.models.model import Kind, Model
from lassoflow.solvers.evaluation.choice import CLEARLY
from lassoflow.solvers.evaluation.folds import units_of
from lassoflow.solvers.evaluation.metrics import Estimate, weighted_mean
from lassoflow.training.assessment import Assessment, joined, labelled
from lassoflow.training.curve import Figures, Scored, defined
from lassoflow.training.dataset import Dataset
from lassoflow.training.results import Trained
from lassoflow.training.seen_rows import LearnedRows, short_hashes, unit_keys

Side = Literal["reported", "later", "constant"]
SIDES: tuple[Side, ...] = ("reported", "later", "constant")
LOSS_MARGIN, AUC_MARGIN = 0.05, 0.03  # the first is a share of the later loss
_MOSTLY_DISTINCT = 0.9


def judged_metrics(target: Target) -> tuple[str, ...]:
    """Those that must come true, the loss first.

    R² is not among them. Within one period it lacks all that a model knows of how periods differ.
    """
    return ("log_loss", "auc") if target.classes else ("deviance",)


@dataclass(frozen=True)
class ScoredPeriod:
    """The model that the job made just before a period, and how it did then.

    Attributes
    ----------
    reported, later : the run's test figures for the winner, and the saved model's on the period.
    constant : the figures on the period of always predicting the training rows' shares or mean.
    errors : the standard errors that the period's number of rows leaves in the `judged_metrics`.
    omissions : in words, the rows of the period that could not be scored.
    reused, warnings : whether the model came from the cache, and what its run warned of.
    """

    period: Period
    reported: Assessment
    later: Assessment
    constant: Figures
    errors: Figures
    winner: Kind
    nnz: int
    training_rows: int
    omissions: Sequence[str]
    reused: bool = False
    warnings: Sequence[str] = ()

    @property
    def rows(self) -> int:
        return int(self.later.figures["rows"])

    def figure(self, side: Side, name: str) -> float:
        figures = self.constant if side == "constant" else getattr(self, side).figures
        return float(figures.get(name, math.nan))

    def summary(self) -> dict[str, Any]:
        """As `--json` gives it."""
        length, by_class = self.period.length, self.later.class_summary()
        return {
            "start": length.value(self.period.start),
            "end": length.value(self.period.end),
            **self.later.summary(),
            **({"per_class": by_class} if by_class else {}),
            "reported": self.reported.summary(),
            "constant": defined(self.constant),
            "winner": self.winner,
            "nnz": self.nnz,
            "training_rows": self.training_rows,
            "reused": self.reused,
            "warnings": redact_all([*self.warnings, *self.omissions]),
        }


def score_period(
    trained: Trained,
    period: Period,
    batches: Iterable[pa.Table],
    choice: ChoiceConfig,
    by_files: bool,
) -> ScoredPeriod:
    """`by_files` says that the rows came from later files, which may repeat earlier rows."""
    final, data = trained.final[trained.comparison.winner], trained.data
    model, rule = final.model(), data.ingested.split_rule
    parts, units, keys, first, omissions = [], [], [], None, list[str]()
    if model.target.classes:
        batches = _of_known_classes(model.target, batches, omissions.append)
    for raw, scored in labelled(model, batches):
        first = raw if first is None else first
        parts.append(scored)
        units.append(unit_keys(rule, cells := Cells(raw)))
        keys.append(rule.row_keys(cells) if by_files else np.empty(0, np.uint64))
    if not parts:
        raise InputError("none of its rows has a label")
    rows = replace(joined(model, parts), units=units_of(np.concatenate(units)))
    if by_files:
        rows = _without_learned(rows, np.concatenate(keys), model, data, omissions.append)
    splits = model.origin.trained_on
    constant, n_rows = rows.constant(data.constant(splits)), _count_rows(data, splits)
    errors = errors_of(rows, final.test_rows, choice)
    assert final.test
    sides = final.test, Assessment.of(model, rows, choice, first), constant.figures(choice)
    return ScoredPeriod(period, *sides, errors, model.kind, model.nnz, n_rows, omissions)


def errors_of(later: Scored, tested: Scored | None, choice: ChoiceConfig) -> Figures:
    """For so many rows as the `later` ones. A number's one huge label may lie among either."""
    sides = [later] if later.target.classes or tested is None else [later, tested]

    def error(rows: Scored, name: str) -> float:
        found = replace(rows, units=None, wider=None).figure(choice, name)
        return found.error * math.sqrt(len(rows.labels) / len(later.labels))

    return {name: max(error(rows, name) for rows in sides) for name in judged_metrics(later.target)}


def _count_rows(data: Dataset, splits: Iterable[str]) -> int:
    return sum(block.rows for split in splits for block in data.store.blocks[split])


def _of_known_classes(
    target: Target, batches: Iterable[pa.Table], warn: Warn
) -> Iterable[pa.Table]:
    """A class that first appears in the period has no probability, and so no loss."""
    new, count = set[str](), 0
    for batch in batches:
        for label in pc.unique(batch[LABEL].drop_null()).to_pylist():
            try:
                target.encode(pa.table({LABEL: [label]}))
            except InputError:
                new.add(label)
        known = batch.filter(pc.invert(pc.is_in(batch[LABEL], pa.array(new, pa.string()))))
        count += len(batch) - len(known)
        yield known
    if count:
        warn(f"new classes leave {counted(count, 'row')} unscored: {listed(sorted(new))}")


def _without_learned(
    rows: Scored, keys: np.ndarray, model: Model, data: Dataset, warn: Warn
) -> Scored:
    """Files that are each a copy of a growing table hold mostly rows that the model has learned.

    Chance cannot do that where the training rows differ from each other.
    """
    splits = model.origin.trained_on
    learned = LearnedRows.of(data, splits).marks
    count = _count_rows(data, splits)
    is_known = among(short_hashes(keys), learned)
    if len(learned) < _MOSTLY_DISTINCT * count or is_known.mean() < 0.5:
        return rows
    if is_known.all():
        raise InputError("all its rows are copies of earlier ones")
    warn(f"{is_known.sum():,} of {len(keys):,} rows are copies of earlier ones, and are not scored")
    return rows.subset(~is_known)


@dataclass(frozen=True)
class Replay:
    """A job's scored periods, the earliest first. `window` is None for the job as it is."""

    window: float | None
    periods: list[ScoredPeriod]

    @property
    def target(self) -> Target:
        return self.periods[-1].later.target

    @property
    def judged(self) -> tuple[str, ...]:
        return judged_metrics(self.target)

    @property
    def loss(self) -> str:
        return str(self.target.loss_metric)

    def series(self, side: Side, name: str) -> np.ndarray:
        return np.array([period.figure(side, name) for period in self.periods])

    def mean(self, side: Side, name: str) -> float:
        return self._mean(self.series(side, name), name).value

    def lead_over(self, other: "Replay") -> tuple[float, bool]:
        """How much lower the later loss is, and whether the periods show that clearly."""
        lead = other.series("later", self.loss) - self.series("later", self.loss)
        found = self._mean(lead, self.loss).by_unit(np.arange(len(lead)))
        return found.value, len(lead) > 1 and abs(found.value) > found.reach(CLEARLY)

    def gap(self, name: str) -> float:
        """How much worse the later figure is than the reported one."""
        change = self.mean("later", name) - self.mean("reported", name)
        return change if name == self.loss else -change

    def is_close(self, name: str) -> bool:
        is_loss = name == self.loss
        margin = LOSS_MARGIN * self.mean("later", name) if is_loss else AUC_MARGIN
        return not abs(self.gap(name)) > margin

    def is_chance(self, name: str) -> bool:
        """Whether so few rows could well give the gap, even if nothing changed with time."""
        weights = self._weights(name)
        unit = self.target.loss_unit(self.mean("later", self.loss)) or 1  # lest squares overflow
        variances = np.array([(p.errors[name] / unit) ** 2 * p.rows for p in self.periods])
        tested = np.array([period.reported.figures["rows"] for period in self.periods])
        # Runs that follow each other share most of their test rows.
        n_tested = max(np.average(tested, weights=weights), min(weights.sum(), tested.sum()))
        variance = np.average(variances, weights=weights) * (1 / weights.sum() + 1 / n_tested)
        return bool(abs(self.gap(name)) <= CLEARLY * unit * math.sqrt(variance))

    @property
    def misses(self) -> list[str]:
        """The `judged` figures that did not come true."""
        return [name for name in self.judged if not (self.is_close(name) or self.is_chance(name))]

    @property
    def came_true(self) -> bool | None:
        """None if the runs reported no figures."""
        return None if math.isnan(self.gap(self.loss)) else not self.misses

    def summary(self, metrics: Sequence[str]) -> dict[str, Any]:
        """As `--json` gives it."""
        means = {side: defined({n: self.mean(side, n) for n in metrics}) for side in SIDES}
        return {
            "periods": [period.summary() for period in self.periods],
            "mean": means.pop("later") | means,
            "came_true": self.came_true,
        }

    def _weights(self, name: str) -> np.ndarray:
        """Each period's rows. All sides of a figure are averaged over the same periods."""
        counts = np.isfinite(self.series("later", name))
        if (has_both := counts & np.isfinite(self.series("reported", name))).any():
            counts = has_both
        return counts * np.array([float(period.rows) for period in self.periods])

    def _mean(self, values: np.ndarray, name: str) -> Estimate:
        weights = self._weights(name)
        return weighted_mean(np.where(weights > 0, values, 0), weights)
