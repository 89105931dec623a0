"""Sparsity against accuracy: a curve of models, and the choice among them.

Training and online learning both use it. Their points differ only in which strength they vary.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from lassoflow.configs.schema import ChoiceConfig
from lassoflow.datasets.targets.interface import Averages, Target
from lassoflow.solvers.evaluation.choice import Rule, choose_C
from lassoflow.solvers.evaluation.metrics import Estimate, Metric, weighted_mean
from lassoflow.solvers.interface import Solution
from lassoflow.solvers.outcome import Outcome
from lassoflow.solvers.problems import Candidate

Figures = dict[str, float]
_SIZED_BY_THE_LABEL = "deviance", "rmse", "mae", "predicted_mean", "observed_mean"


@dataclass(frozen=True)
class Scored:
    """Rows with one model's predictions. The weights are sample weights, never class weights.

    `units` holds the independent unit that each row belongs to, or is None if each is its own.
    If they are few, `wider` holds these rows and those of further units, for the errors.
    """

    target: Target
    labels: np.ndarray
    predictions: np.ndarray
    weights: np.ndarray
    threshold: float = 0.5
    units: np.ndarray | None = None
    wider: "Scored | None" = None

    def subset(self, keep: np.ndarray) -> Self:
        rows = self.labels[keep], self.predictions[keep], self.weights[keep]
        units = None if self.units is None else self.units[keep]
        return type(self)(self.target, *rows, self.threshold, units)

    def constant(self, prediction: Sequence[float] | np.ndarray) -> Self:
        """These rows under a model that always gives this `Target.constant`."""
        return replace(self, predictions=np.tile(prediction, (len(self.labels), 1)), threshold=0.5)

    def estimate(self, choice: ChoiceConfig, metric: Metric | None = None) -> Estimate:
        """Of `metric`, else of the metric that chooses."""
        rows, rate = (self.labels, self.predictions, self.weights), choice.false_positive_rate
        return self.target.estimate(
            metric or choice.metric, *rows, threshold=self.threshold, false_positive_rate=rate
        ).by_unit(self.units)

    def figures(self, choice: ChoiceConfig, chosen_by: Estimate | None = None) -> Figures:
        """Every metric, NaN where these rows leave it undefined. `chosen_by` spares one of them."""
        known, averages = self.values_at_once(choice, exact=False), self.averages()
        known |= {str(self.target.metric(choice.metric)): chosen_by.value} if chosen_by else {}
        plain = replace(self, units=None, wider=None)  # only errors depend on these
        return {
            name: known[name] if name in known else plain.figure(choice, name).value
            for name in map(str, [*self.target.metrics, *filter(averages.get, self.target.overall)])
        }

    def values_at_once(self, choice: ChoiceConfig, *, exact: bool) -> Figures:
        """See `Task.values_at_once`."""
        rows, rate = (self.labels, self.predictions, self.weights), choice.false_positive_rate
        return {str(n): v for n, v in self.target.values_at_once(rows, rate, exact=exact).items()}

    def averages(self) -> Averages:
        """The figures that are plain averages: each one's values, and how much each row counts."""
        return self._averages

    @cached_property
    def _averages(self) -> Averages:
        return self.target.averages(self.labels, self.predictions, self.threshold)

    @property
    def n_units(self) -> int | None:
        """How many independent units have weight, unless each row is its own."""
        if self.units is None:
            return None
        return int(np.count_nonzero(np.bincount(self.units, self.weights)))

    def figure(self, choice: ChoiceConfig, name: str) -> Estimate:
        """A `Metric` or one of `averages`, by name."""
        if name in self.target.metrics:
            found = self.estimate(choice, Metric(name))
        else:
            values, counted = self.averages()[name]
            found = weighted_mean(values, self.weights * counted).by_unit(self.units)
        return replace(found, wider=self.wider.figure(choice, name)) if self.wider else found

    def interval(self, name: str, found: Estimate) -> tuple[float, float]:
        """The 95% interval around that figure."""
        rows = self.labels, self.predictions, self.weights
        return self.target.interval(name, found, rows, self.threshold, lambda: self._design_effect)

    @cached_property
    def _design_effect(self) -> float:
        """The loss's, which stands in for that of a share too near 0 or 1 to show its own."""
        return self.figure(ChoiceConfig(), self.target.loss_metric).design_effect


@dataclass(frozen=True, eq=False)
class CurvePoint:
    """One model, with its figures on rows that it did not learn from.

    Attributes
    ----------
    strength : its value of the curve's parameter.
    C, nnz : its C, or the equivalent of an online strength; and the features that it uses.
    over_budget : the size or latency budget that it breaks, in words.
    candidate : of a searched point, its method, its weights and how the search left them.
    details : further numbers to log.
    """

    strength: float
    C: float | None
    nnz: int
    figures: Figures
    over_budget: str | None
    candidate: Candidate | None = None
    details: Figures = field(default_factory=dict)

    @property
    def solution(self) -> Solution | None:
        return self.candidate.solution if self.candidate else None

    @property
    def method(self) -> str:
        return str(self.candidate.method) if self.candidate else ""

    @property
    def outcome(self) -> Outcome | None:
        return self.solution.outcome if self.solution else None

    @property
    def eligible(self) -> bool:
        return not self.over_budget and self.outcome != Outcome.STOPPED_EARLY


class Table(NamedTuple):
    """Text for people. `align` holds < or > for each column."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    align: str
    title: str = ""


@dataclass(frozen=True)
class Curve:
    """Points from the strongest penalty to the weakest, and the one that was chosen.

    `edge` names the end of the grid past which a better choice may lie. With pruning, the points
    are the best found at each size, the smallest first, and `plain` holds the plain path.
    """

    parameter: Literal["C", "l1"]
    points: list[CurvePoint]
    chosen: CurvePoint
    best: CurvePoint
    edge: Literal["smallest", "largest"] | None = None
    plain: Sequence[CurvePoint] = ()

    @classmethod
    def choose(
        cls,
        parameter: Literal["C", "l1"],
        points: list[CurvePoint],
        estimates: Sequence[Estimate] | None,
        rule: Rule,
        default: CurvePoint,
    ) -> "Curve":
        """Apply the rule to the eligible points. Where it cannot be, take `default`."""
        eligible = [point.eligible for point in points]
        if not estimates or math.isnan(estimates[0].value) or not any(eligible):
            return cls(parameter, points, default, default)
        nnz = [point.nnz for point in points]
        found = choose_C(range(len(points)), nnz, estimates, rule=rule, eligible=eligible)
        return cls(parameter, points, points[found.index], points[found.best], found.edge)

    def summary(self, point: CurvePoint, metrics: Sequence[str]) -> dict[str, Any]:
        """A point as `--json` gives it."""
        known = {self.parameter: point.strength, "C": point.C, "nnz": point.nnz}
        ending = {"outcome": str(point.outcome)} if point.outcome else {}
        ending |= {"method": point.method} if self.plain else {}
        return known | defined(point.figures, metrics) | defined(point.details) | ending

    def table(self, metrics: Sequence[str], title: str) -> Table:
        rows = [
            [f"{p.strength:.3g}", f"{p.nnz:,}", *as_cells(p.figures, metrics), self._note(p)]
            for p in self.points
        ]
        header = [self.parameter, "non-zeros", *metrics, ""]
        return Table(header, rows, ">" * (len(header) - 1) + "<", title)

    def _note(self, point: CurvePoint) -> str:
        notes = {
            "<- chosen": point is self.chosen,
            point.method: bool(self.plain),
            "best": point is self.best and point is not self.chosen,
            "over budget": bool(point.over_budget),
            str(point.outcome): point.outcome not in (None, Outcome.CONVERGED),
        }
        return ", ".join(note for note, applies in notes.items() if applies)


def frontier(points: Sequence[CurvePoint], merits: Sequence[float]) -> list[int]:
    """The positions of the points that no smaller one matches, the smallest first."""
    kept: list[int] = []
    for k in sorted(range(len(points)), key=lambda k: (points[k].nnz, -merits[k])):
        rivals = (merits[j] for j in kept if points[j].eligible or not points[k].eligible)
        to_beat = max(rivals, default=-math.inf)
        if points[k].outcome != Outcome.STOPPED_EARLY and merits[k] > to_beat:
            kept.append(k)
    return kept


def defined(figures: Mapping[str, float], names: Sequence[str] | None = None) -> dict[str, Any]:
    """The figures, or those named, for JSON: None where one is undefined."""
    return {
        name: figures[name] if math.isfinite(figures[name]) else None for name in names or figures
    }


def as_cells(figures: Mapping[str, float], names: Sequence[str]) -> list[str]:
    return [as_text(figures[name], least_size(name)) for name in names]


def least_size(name: str) -> float:
    """What `as_text` sets a figure `beside`: 1, unless the figure's size follows the label's."""
    return 0.0 if name in _SIZED_BY_THE_LABEL else 1.0


def as_text(figure: float, beside: float = 0.0) -> str:
    """A figure of any size. One that stands `beside` a larger one gets that one's decimals.

    Examples
    --------
    >>> [as_text(figure) for figure in (0.91234, 0.0012345, 22337.2, 1.5e-9)], as_text(-1e-9, 1)
    (['0.9123', '0.00123', '22,337', '1.500e-09'], '0.0000')
    """
    if math.isnan(figure):
        return "-"
    size = max(abs(figure), abs(beside)) or 1.0
    if not 1e-4 <= size < 1e9:
        return f"{figure:.3e}" if figure else "0"
    order = math.floor(math.log10(size))
    return f"{figure:z,.{max(3 - order, 0) if order > 0 else max(2 - order, 4)}f}"
