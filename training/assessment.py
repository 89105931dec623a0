"""A model on held-out rows: its threshold, and the figures that people act on."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from lassoflow.configs.schema import ChoiceConfig, ThresholdConfig
from lassoflow.core.errors import Warn
from lassoflow.datasets.sampling import row_weights
from lassoflow.datasets.targets.interface import Target
from lassoflow.models.folder import saved_bytes
from lassoflow.models.model import Model
from lassoflow.solvers.evaluation.choice import CLEARLY, choose_threshold, for_search
from lassoflow.solvers.evaluation.metrics import Metric, by_class, decide, weighted_mean
from lassoflow.solvers.rows.executor import count_threads, thread_map
from lassoflow.training.budgets import latency_ms
from lassoflow.training.curve import Figures, Scored, Table, as_cells, as_text, defined, least_size

COUNTS = ("true_negatives", "false_positives", "false_negatives", "true_positives")
# A target is unsupported if its interval reaches further than this share of its way to 0 or 1.
_WIDEST_REACH = 0.4
_FEWEST_ROWS = 30  # or if it rests on fewer rows than this
_MISCALIBRATED_RATIO = 1.25
_FIGURES_AT_ONCE = 2  # each takes some 50 bytes a row
_NEXT_TO_NOBODY = 0.1  # the rows that are given a class, as a share of those that have it


@dataclass(frozen=True)
class Assessment:
    """`figures` holds the metrics, the threshold and counts at it, and the model's cost."""

    figures: Figures
    intervals: dict[str, tuple[float, float]]
    per_class: dict[str, Figures] | None  # with more than two classes
    target: Target
    units: int | None = None  # the independent units that the rows make up, unless each is its own
    borrows: bool = False  # whether further units showed how far units vary

    @classmethod
    def of(
        cls,
        model: Model,
        rows: Scored,
        choice: ChoiceConfig,
        raw: pa.Table | None,
        n_jobs: int | None = 1,
    ) -> "Assessment":
        """`raw` holds rows to time the model on."""
        target, per_class = rows.target, None
        exact = rows.values_at_once(choice, exact=True)

        def judge(name: str) -> tuple[float, tuple[float, float] | None]:
            found = rows.figure(choice, name)
            value = exact.get(name, found.value)
            return value, None if math.isnan(value) else rows.interval(
                name, replace(found, value=value)
            )

        names = [*map(str, target.metrics), *rows.averages()]
        with thread_map(min(count_threads(n_jobs), _FIGURES_AT_ONCE)) as run:
            judged = dict(zip(names, run(judge, names), strict=True))
        figures = {name: value for name, (value, _) in judged.items()}
        intervals = {name: ends for name, (_, ends) in judged.items() if ends}
        if target.positive:
            cells = 2 * rows.labels + decide(rows.predictions, rows.threshold)
            counts = np.bincount(cells[rows.weights > 0], minlength=4).tolist()
            figures |= {"threshold": model.threshold, **dict(zip(COUNTS, counts, strict=True))}
        elif target.classes:
            found = by_class(rows.labels, rows.predictions, rows.weights)
            per_class = dict(zip(target.classes, found, strict=True))
        figures |= {"rows": len(rows.labels), **cost_of(model, raw)}
        return cls(figures, intervals, per_class, target, rows.n_units, bool(rows.wider))

    def summary(self) -> dict[str, Any]:
        """As `--json` gives it."""
        intervals = {name: list(ends) for name, ends in self.intervals.items()}
        return defined(self.figures) | {"intervals": intervals}

    def class_summary(self) -> dict[str, dict[str, Any]]:
        """`per_class` as `--json` gives it."""
        return {label: defined(figures) for label, figures in (self.per_class or {}).items()}

    def metrics(self) -> Figures:
        """As MLflow gets it."""
        sides = [zip(("low", "high"), ends, strict=True) for ends in self.intervals.values()]
        pairs = zip(self.intervals, sides, strict=True)
        return self.figures | {f"{name}_{side}": at for name, ends in pairs for side, at in ends}

    def interval_text(self, name: str) -> str:
        """A figure's interval as people get it, or nothing if it has none."""
        ends = self.intervals.get(name, ())
        return " to ".join(as_text(end, max(least_size(name), *map(abs, ends))) for end in ends)

    def overview(self, title: str) -> list[list[str] | Table]:
        """As people get it."""
        figures = self.figures
        shown = [*self.target.metrics, "precision", "recall", "false_positive_rate"]
        shown += [] if self.target.classes else self.target.overall
        rows = [
            [str(name), *as_cells(figures, [name]), self.interval_text(name)]
            for name in shown
            if name in self.intervals
        ]
        parts: list[list[str] | Table] = [Table([title, "value", "95% interval"], rows, "<><")]
        latency = f", and {figures['latency_ms']:.2g} ms a row" * (figures["latency_ms"] > 0)
        notes = [f"It takes {figures['bytes']:,} bytes{latency}."]
        if self.units == 1 and not self.borrows:
            notes.append("The rows are of one day or group: others may lie outside the intervals.")
        elif self.units and 1 < self.units <= figures["rows"] / 2:
            notes.append(f"The intervals count {self.units:,} days, groups or sets of copies.")
        if self.target.positive:
            counts = [f"{figures[name]:,} {name.replace('_', ' ')}" for name in COUNTS[::-1]]
            decides = f"It predicts {self.target.positive!r}, the positive class, above "
            notes.insert(0, f"{decides}{figures['threshold']:.3g}: {', '.join(counts)}.")
        elif self.per_class:
            names = ["precision", "recall", "f1", "auc"]
            rows = [
                [k, f"{of['rows']:,}", *as_cells(of, names)] for k, of in self.per_class.items()
            ]
            parts.append(Table(["By class", "rows", *names], rows, "<>>>>>"))
        return [*parts[not rows :], notes]


def cost_of(model: Model, raw: pa.Table | None) -> Figures:
    """`raw` holds rows to time the model on."""
    latency = np.nan if raw is None else latency_ms(model, raw)
    return {"bytes": saved_bytes(model), "latency_ms": latency}


def with_threshold(
    model: Model, wanted: ThresholdConfig, metric: Metric, score: Callable[[], Scored], warn: Warn
) -> Model:
    """`model` with the threshold that the settings ask for, or else with one that is of use.

    `metric` is the one that chose the model, and `score` gives held-out rows under it.
    """
    if not model.target.positive:
        if wanted.target or wanted.value != 0.5:
            cause = "of more than two classes, the likeliest is predicted"
            warn(f"threshold was ignored: {cause if model.target.classes else 'it needs classes'}")
        return model
    if wanted.target is None:
        if "value" in wanted.model_fields_set:
            return replace(model, threshold=wanted.value)
        # An online learner may have inherited a threshold, and 0.5 is the best for accuracy.
        is_settled = model.threshold != 0.5 or metric == Metric.ACCURACY
        return model if is_settled or not model.nnz else _for_rare_class(model, score(), warn)
    rows = score()
    if not rows.target.varies(rows.labels, rows.weights):
        warn(f"threshold.target needs validation rows of two classes; it stays {model.threshold:g}")
        return model
    positive = rows.target.scores(rows.predictions)
    found = choose_threshold(rows.labels, positive, rows.weights, wanted.target, wanted.value)
    if found is None:
        goal = f"{wanted.target} {wanted.value:g}"
        warn(f"no threshold gives the {model.kind} model {goal}, so it keeps {model.threshold:g}")
        return model
    _check_support(replace(rows, threshold=found), wanted.target, wanted.value, warn)
    return replace(model, threshold=found)


def _for_rare_class(model: Model, rows: Scored, warn: Warn) -> Model:
    """Where 0.5 gives the rarer class to next to nobody, takes the threshold of its best F1."""
    totals = np.bincount(rows.labels, rows.weights, 2)
    rare = int(totals[1] <= totals[0])
    is_given = decide(rows.predictions) == rare
    if rows.weights[is_given].sum() >= _NEXT_TO_NOBODY * totals[rare]:
        return model
    auc = for_search(rows.estimate(ChoiceConfig(), Metric.AUC))
    if not auc.value - 0.5 > auc.reach(CLEARLY):  # by chance, the best F1 flags nearly everybody
        return model
    best = choose_threshold(rows.labels == rare, rows.predictions[:, rare], rows.weights, "f1")
    assert best is not None
    threshold = best if rare else 1 - best
    warn(
        f"at 0.5 the {model.kind} model would predict {model.target.classes[rare]!r} for "
        f"{is_given.sum():,} of {len(is_given):,} held-out rows, so its threshold is "
        f"{threshold:.3g}, which gives that class the best F1; threshold.value sets another"
    )
    return replace(model, threshold=threshold)


def _check_support(rows: Scored, name: str, value: float, warn: Warn) -> None:
    if name not in rows.averages():
        return
    low, high = rows.interval(name, rows.figure(ChoiceConfig(), name))
    worst = high - value if name == "false_positive_rate" else value - low
    count = np.count_nonzero(rows.weights * rows.averages()[name][1])
    if count < _FEWEST_ROWS or worst > _WIDEST_REACH * min(value, 1 - value):
        warn(
            f"the validation rows cannot support {name} {value:g}: it rests on {count:,} "
            f"of them, and may lie anywhere from {low:.3g} to {high:.3g}"
        )


def miscalibration(rows: Scored) -> str | None:
    """In words, how far the mean probability of two-class rows is from their positive rate."""
    positive, labels, weights = rows.target.scores(rows.predictions), rows.labels, rows.weights
    predicted, observed = (weighted_mean(values, weights).value for values in (positive, labels))
    excess = weighted_mean(positive - labels, weights).by_unit(rows.units)
    is_far = max(predicted, observed) > _MISCALIBRATED_RATIO * min(predicted, observed)
    if not (is_far and abs(excess.value) > excess.reach(CLEARLY)):
        return None
    return f"a positive rate of {predicted:.3g} on held-out rows, whose own is {observed:.3g}"


def labelled(
    model: Model,
    batches: Iterable[pa.Table],
    predict: Callable[[pa.Table], np.ndarray] | None = None,
) -> Iterator[tuple[pa.Table, Scored]]:
    """Each batch's rows that have a label, raw and as the model, or else `predict`, scores them."""
    for batch in batches:
        labels = model.target.encode(batch)
        has_label = model.target.strata(labels) >= 0
        if len(batch := batch if has_label.all() else batch.filter(has_label)):
            rows = (
                labels[has_label],
                (predict or model.batch_predictions)(batch),
                row_weights(batch),
            )
            yield batch, Scored(model.target, *rows, model.threshold)


def joined(model: Model, parts: Iterable[Scored]) -> Scored:
    """All the parts' rows, of which there may be none."""
    empty = np.empty(0, model.target.label_dtype), model.target.no_predictions(), np.empty(0)
    arrays = zip(empty, *((p.labels, p.predictions, p.weights) for p in parts), strict=True)
    labels, predictions, weights = map(np.concatenate, arrays)
    return Scored(model.target, labels, predictions, weights, model.threshold)
