"""Sparsity against accuracy: a curve of models, the choice among them, and the threshold.

Training and online learning both use it. Their points differ only in which strength they vary.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from lassoflow.configs.schema import ChoiceConfig, ThresholdConfig
from lassoflow.models.model import Model
from lassoflow.solvers.evaluation.choice import Rule, choose_C, choose_threshold
from lassoflow.solvers.evaluation.metrics import Estimate, Metric, by_class, estimate
from lassoflow.solvers.interface import Solution
from lassoflow.solvers.outcome import Outcome

HEADLINE_METRICS = ("auc", "accuracy", "log_loss")

Figures = dict[str, float]


@dataclass(frozen=True)
class Scored:
    """Rows with one model's probabilities. The weights are sample weights, never class weights."""

    labels: np.ndarray
    probabilities: np.ndarray
    weights: np.ndarray
    threshold: float = 0.5

    def subset(self, keep: np.ndarray) -> Self:
        rows = self.labels[keep], self.probabilities[keep], self.weights[keep]
        return type(self)(*rows, self.threshold)

    def estimate(self, choice: ChoiceConfig, metric: Metric | None = None) -> Estimate:
        """Of `metric`, else of the metric that chooses."""
        rows, rate = (self.labels, self.probabilities, self.weights), choice.false_positive_rate
        return estimate(
            metric or choice.metric, *rows, threshold=self.threshold, false_positive_rate=rate
        )

    def figures(self, choice: ChoiceConfig) -> Figures:
        """Every metric, NaN where these rows leave it undefined."""
        figures = {str(metric): self.estimate(choice, metric).value for metric in Metric}
        if self.probabilities.shape[1] == 2 and self.weights.any():
            for name, values in ("predicted", self.probabilities[:, 1]), ("observed", self.labels):
                figures[f"{name}_rate"] = float(np.average(values, weights=self.weights))
        return figures

    def per_class(self, classes: Sequence[str]) -> dict[str, Figures]:
        """Each label's figures against the rest."""
        figures = by_class(self.labels, self.probabilities, self.weights)
        return dict(zip(classes, figures, strict=True))


@dataclass(frozen=True, eq=False)
class CurvePoint:
    """One model, with its figures on rows that it did not learn from.

    Attributes
    ----------
    strength : its value of the curve's parameter.
    C, nnz : its C, or the equivalent of an online strength; and the features that it uses.
    over_budget : the size or latency budget that it breaks, in words.
    solution : of a searched point, its weights and how the search left them.
    details : further numbers to log.
    """

    strength: float
    C: float | None
    nnz: int
    figures: Figures
    over_budget: str | None
    solution: Solution | None = None
    details: Figures = field(default_factory=dict)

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

    `edge` names the end of the grid past which a better choice may lie.
    """

    parameter: Literal["C", "l1"]
    points: list[CurvePoint]
    chosen: CurvePoint
    best: CurvePoint
    edge: Literal["smallest", "largest"] | None = None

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

    def summary(self, point: CurvePoint) -> dict[str, Any]:
        """A point as `--json` gives it."""
        known = {self.parameter: point.strength, "C": point.C, "nnz": point.nnz}
        ending = {"outcome": str(point.outcome)} if point.outcome else {}
        return known | defined(point.figures, HEADLINE_METRICS) | defined(point.details) | ending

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
            "best": point is self.best and point is not self.chosen,
            "over budget": bool(point.over_budget),
            str(point.outcome): point.outcome not in (None, Outcome.CONVERGED),
        }
        return ", ".join(note for note, applies in notes.items() if applies)


def defined(figures: Mapping[str, float], names: Sequence[str] | None = None) -> dict[str, Any]:
    """The figures, or those named, for JSON: None where one is undefined."""
    return {
        name: figures[name] if math.isfinite(figures[name]) else None for name in names or figures
    }


def as_cells(figures: Mapping[str, float], names: Sequence[str]) -> list[str]:
    return ["-" if math.isnan(figures[name]) else f"{figures[name]:.4f}" for name in names]


def with_threshold(
    model: Model, wanted: ThresholdConfig, score: Callable[[], Scored], warn: Callable[[str], None]
) -> Model:
    """`model` with the threshold that the settings ask for, or else the one that it has.

    `score` gives held-out rows under the model, and is called only if there is a target.
    """
    if len(model.classes) > 2:
        if wanted.target or wanted.value != 0.5:
            warn("threshold was ignored: of more than two classes, the likeliest is predicted")
        return model
    if wanted.target is None:
        is_given = "value" in wanted.model_fields_set
        return replace(model, threshold=wanted.value) if is_given else model
    rows = score()
    if len(np.unique(rows.labels[rows.weights > 0])) < 2:
        warn(f"threshold.target needs validation rows of two classes; it stays {model.threshold:g}")
        return model
    positive = rows.probabilities[:, 1]
    found = choose_threshold(rows.labels, positive, rows.weights, wanted.target, wanted.value)
    if found is None:
        goal = f"{wanted.target} {wanted.value:g}"
        warn(f"no threshold gives the {model.kind} model {goal}, so it keeps {model.threshold:g}")
    return model if found is None else replace(model, threshold=found)
