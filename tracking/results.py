"""What a finished run found, and how people and `--json` are told."""

from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Any

from lassoflow.configs.schema import Config
from lassoflow.core.errors import counted, log
from lassoflow.core.home import report_file
from lassoflow.core.redaction import redact_all
from lassoflow.datasets.features.rules import Rule
from lassoflow.datasets.targets.interface import Target
from lassoflow.models.effects.phrases import summary_rows
from lassoflow.models.model import Kind
from lassoflow.solvers.evaluation.choice import MOST_COST
from lassoflow.tracking.registry.versions import Decision
from lassoflow.training.assessment import Assessment
from lassoflow.training.curve import Curve, Figures, Table, as_cells, defined
from lassoflow.training.dataset import Dataset
from lassoflow.training.online.feed import UpdateResult
from lassoflow.training.online.published import Published
from lassoflow.training.results import Comparison, EvaluatedModel, Selection
from lassoflow.training.settings import follows_teacher

# Paragraphs, each a list of lines, and tables.
Overview = list[list[str] | Table]
SHOWN_CLASSES = 10
SHOWN_COLUMNS = 8


def about_target(target: Target) -> list[str]:
    """The family, unless it goes without saying, and any exposure."""
    exposure = (
        f"The exposure is {target.exposure!r}: means and the deviance are for one unit of it."
    )
    return [str(target)] * bool(target.reason) + [exposure] * bool(target.exposure)


def _target_summary(target: Target) -> dict[str, Any]:
    return {"family": target.family, "exposure": target.exposure, "positive": target.positive}


@dataclass
class RunRecord:
    """One run's settings, and what its stages report besides their results."""

    config: Config
    seconds: dict[str, float] = field(default_factory=dict, kw_only=True)
    reused: list[str] = field(default_factory=list, kw_only=True)
    warnings: list[str] = field(default_factory=list, kw_only=True)
    data_date: date | None = field(default=None, kw_only=True)  # of its newest rows

    def warn(self, *messages: str) -> None:
        for message in messages:
            if message not in self.warnings:
                self.warnings.append(message)
                log.warning(message)

    @property
    def warning_lines(self) -> list[str]:
        return [f"Warning: {warning}." for warning in self.warnings]

    def shown_metrics(self, target: Target) -> list[str]:
        return list(
            dict.fromkeys([*target.headline_metrics, str(target.metric(self.config.choice.metric))])
        )


@dataclass(frozen=True)
class Result:
    """What `train_l1` and `select_features` return. Selection alone makes no comparison.

    Attributes
    ----------
    model, report : the winning model's folder, and the HTML report.
    run_id : the MLflow run.
    champion : "linear" or "xgboost", whichever won.
    """

    run_id: str
    run: RunRecord
    data: Dataset
    selection: Selection
    evaluated: dict[Kind, EvaluatedModel]
    folders: dict[Kind, Path]
    comparison: Comparison | None = None
    decision: Decision | None = None

    @property
    def curve(self) -> Curve:
        return self.selection.curve

    @property
    def champion(self) -> Kind:
        return self.comparison.winner if self.comparison else "linear"

    @property
    def metric(self) -> str:
        """The metric that chose the model."""
        return str(self.data.target.metric(self.run.config.choice.metric))

    @cached_property
    def constant(self) -> Figures:
        """For a number, the test figures of always predicting the training rows' mean."""
        rows, data = self.evaluated[self.champion].test_rows, self.data
        if rows is None or data.target.classes:
            return {}
        return rows.constant(data.constant(data.scheme.splits)).figures(self.run.config.choice)

    @property
    def crosses(self) -> list[list[str]]:
        """Those that were written, or else those that were found."""
        found = self.selection.found.crosses if self.selection.found else ()
        return [*map(list, self.run.config.features.crosses or [c.columns for c in found])]

    @cached_property
    def rules(self) -> list[str]:
        """The names of the saved linear model's rules of several tests."""
        families = self.selection.model().featurizer.families
        return [family.title for family in families if isinstance(family, Rule)]

    @property
    def has_new_rules(self) -> bool:
        """Whether the refit found its rules anew, so that they are not the curve's."""
        trained_on = self.selection.model().origin.trained_on
        return bool(self.data.lessons) and trained_on != self.data.scheme.splits

    @property
    def unused_columns(self) -> list[str]:
        """The table's columns that no selected feature reads."""
        used, layout = self.selection.model().featurizer.input_columns, self.data.ingested.layout
        offered = () if layout.is_sparse else layout.feature_columns
        return [name for name in offered if name not in used and name != self.data.target.exposure]

    @property
    def model(self) -> Path:
        return self.folders[self.champion]

    @property
    def report(self) -> Path:
        return report_file(self.run_id)

    @property
    def about_test_figures(self) -> str | None:
        """Which rows the test figures describe, and whether they are those of the saved model."""
        test, ingested = self.evaluated[self.champion].test, self.data.ingested
        if not (test and test.figures["rows"]):
            return None
        rows, rule = counted(int(test.figures["rows"]), "row"), ingested.split_rule
        if self.run.config.data.test:
            return f"The test figures describe the saved model on {rows} of data.test."
        rows += {
            "time": " that came after those that the model had learned from",
            "group": f" whose values of {rule.key!r} the model had not learned from",
        }.get(rule.method, ", drawn at random, that the model had not learned from")
        if folds := self.selection.outer.choices:
            rows += f". They come from {counted(len(folds), 'outer fold')}, each with its own model"
        learned = self.selection.model().origin.trained_on
        total = sum(ingested.summary["splits"][split]["rows"] for split in learned)
        kept = " that split.negative_rate kept" * bool(ingested.summary["sampled_out_rows"])
        saved = f" The saved model then learned from all {total:,} rows{kept}."
        return f"The test figures describe {rows}.{saved * bool(folds or 'test' in learned)}"

    @property
    def about_beaten_trees(self) -> str | None:
        """Which rows their test figures describe, if not all."""
        counts = [found.test.figures["rows"] for found in self.evaluated.values() if found.test]
        return f"on a sample of {min(counts):,} rows" if len({*counts}) > 1 else None

    @property
    def about_teacher(self) -> str | None:
        """What the linear model was fitted to, if not to the labels."""
        if not self.data.lessons:
            return None
        return (
            "The run first trained a teacher, which blends an elastic net, trees and rules, and "
            "fitted the linear model to its predictions, as they are less noisy than the labels."
        )

    @property
    def follows_teacher(self) -> bool:
        """Whether closeness to a teacher ranked the curve's models."""
        return bool(
            self.data.lessons and self.curve.plain and follows_teacher(self.run.config.choice)
        )

    def about_choice(self, metric: str) -> str:
        """How the size was chosen. `metric` is what to call the metric that chooses."""
        if self.follows_teacher:
            unless = ", unless the validation rows clearly favour another"
            return (
                "The size is that of the sparsest model that is nearly as close to the teacher "
                f"as any{unless * (not self.data.scheme.count)}."
            )
        if (rule := self.run.config.choice.rule) == "best":
            return f"The run chose the best model by {metric}."
        bound = f", and at most {MOST_COST:.0%} further from perfect" * (rule == "bounded")
        return (
            f"The run chose the sparsest model whose {metric} is within one standard error of "
            f"the best{bound}."
        )

    @property
    def about_size(self) -> str | None:
        """Why the saved model's number of features differs from its point's on the curve."""
        if (on_curve := self.curve.chosen.nnz) == self.selection.nnz:
            return None
        refitted = self.selection.model().origin.trained_on != self.data.scheme.splits
        how = "refitted on more rows" if refitted else "refined"
        return (
            f"The chosen point has {counted(on_curve, 'feature')} on the curve, and "
            f"{self.selection.nnz:,} once it is {how}."
        )

    def summary(self) -> dict[str, Any]:
        """What `--json` prints. An undefined figure is None."""
        fit, curve, metrics = self.selection.fit, self.curve, self.data.target.headline_metrics
        tests = {kind: model.test for kind, model in self.evaluated.items() if model.test}
        division = self.data.ingested.division
        summary = {
            "run_id": self.run_id,
            "model": str(self.model),
            "path": [curve.summary(point, metrics) for point in curve.points],
            "plain_path": [curve.summary(point, metrics) for point in curve.plain or curve.points],
            "chosen": {
                "C": fit.C,
                "nnz": self.selection.nnz,
                "gap": fit.gap,
                "problem": fit.problem,
            },
            "crosses": self.crosses,
            "split": {"by": division.by, "column": division.column},
            "split_reason": division.reason,
            "folds": self.data.scheme.count,
            **_target_summary(self.data.target),
            "family_reason": self.data.target.reason,
            "chosen_by": self.metric,
            "warnings": redact_all(self.run.warnings),
        }
        if self.comparison:
            tested = {kind: test.summary() for kind, test in tests.items()}
            summary |= {
                "champion": self.champion,
                "test": {"linear": None, "xgboost": None} | tested,
            }
        if self.constant:
            summary["constant"] = defined(self.constant)
        if self.comparison and self.data.target.n_margins > 1:
            summary["per_class"] = {kind: test.class_summary() for kind, test in tests.items()}
        if self.decision:
            summary["registry"] = self.decision.summary()
        return summary | {"report": str(self.report), "seconds": dict(self.run.seconds)}

    def overview(self) -> Overview:
        """What the terminal and Prefect's UI show."""
        parts = [*self._outcome(), *self._columns()]
        saved = f"{'Model' if self.comparison else 'Selector'}: {self.model}"
        places = [saved, f"Report: {self.report}", f"MLflow run: {self.run_id}"]
        return [*parts, *[[str(self.decision)]] * bool(self.decision), places]

    def _outcome(self) -> Overview:
        metrics, target = self.run.shown_metrics(self.data.target), self.data.target
        kept = f"{self.selection.nnz:,} of {counted(self.data.store.n_features, 'feature')}"
        fit = self.selection.fit
        proof = "L0 has no duality gap" if fit.gap is None else f"The duality gap is {fit.gap:.1e}"
        chosen = [f"Chosen: C={fit.C:.3g} keeps {kept}. {proof}."]
        notes = [*about_target(target), str(self.data.ingested.division)]
        if not (self.comparison and (test := self.evaluated[self.champion].test)):
            figures = zip(metrics, as_cells(self.curve.chosen.figures, metrics), strict=True)
            chosen.append(f"In validation: {', '.join(map(' '.join, figures))}.")
            positive = [f"The positive class is {target.positive!r}."] * bool(target.positive)
            return [[*chosen, *notes, *positive]]
        marks = {"xgboost": self.about_beaten_trees or "", self.champion: "<- winner"}
        rows = [
            [kind, *as_cells(model.test.figures, metrics), marks.get(kind, "")]
            for kind, model in self.evaluated.items()
            if model.test
        ]
        rows += [["a constant", *as_cells(self.constant, metrics), ""]] if self.constant else []
        table = Table(["Test", *metrics, ""], rows, "<" + ">" * len(metrics) + "<")
        ends = [f"{name} {test.interval_text(name)}" for name in metrics if name in test.intervals]
        about = [f"Its 95% intervals: {', '.join(ends)}."] * bool(ends)
        if not target.classes:
            means = as_cells(test.figures, target.overall)
            about.append(f"It predicts a mean of {means[0]}, where {means[1]} is observed.")
        *tables, decides = test.overview("")
        by_class = tables[-1:] if test.per_class and len(test.per_class) <= SHOWN_CLASSES else []
        notes += filter(None, [self.about_test_figures])
        return [table, [*about, *decides, *chosen, f"{self.comparison.reason}.", *notes], *by_class]

    def _columns(self) -> Overview:
        account = self.evaluated[self.champion].model().account
        if not (rows := summary_rows(account, SHOWN_COLUMNS)):
            return []
        title = f"The columns that matter most, in {account.unit} (`lassoflow show` gives all)"
        return [Table(["column", "importance", "how it acts"], rows, "<><", title)]


@dataclass(frozen=True)
class Update:
    """What `update_online` returns. There is no decision if the model has not changed.

    Attributes
    ----------
    model, run_id : the online model's folder, and the MLflow run.
    """

    run_id: str
    run: RunRecord
    model: Path
    learned: UpdateResult
    published: Published
    decision: Decision | None = None

    def summary(self) -> dict[str, Any]:
        """What `--json` prints. An undefined figure is None."""
        curve, learned, target = self.published.curve, self.learned, self.published.model.target
        return {
            "run_id": self.run_id,
            "model": str(self.model),
            "learner": self.run.config.online.learner,
            "files": [file.summary() for file in learned.consumed],
            "skipped_files": learned.known,
            "rows": learned.rows,
            "total_rows": learned.learner.lanes.rows_seen,
            "path": [curve.summary(point, target.headline_metrics) for point in curve.points],
            "chosen": curve.summary(curve.chosen, target.headline_metrics),
            "positive": target.positive,
            "progressive": self.published.assessment.summary(),
            "warnings": redact_all(self.run.warnings),
            "registry": self.decision.summary() if self.decision else None,
            "seconds": dict(self.run.seconds),
        }

    def overview(self) -> Overview:
        """What the terminal and Prefect's UI show."""
        learned, newest = self.learned, len(self.published.scored.labels)
        files = sum(len(file.entry.names) for file in learned.consumed)
        headline = (
            f"Learned {counted(learned.rows, 'row')} from {counted(files, 'file')}, and skipped "
            f"{counted(learned.known, 'known file')}. "
            f"The model has learned {counted(learned.learner.lanes.rows_seen, 'row')} in all."
        )
        title = f"Progressive validation, on the newest {counted(newest, 'row')}"
        metrics = self.run.shown_metrics(self.published.model.target)
        table = self.published.curve.table(metrics, title)
        places = [f"Model: {self.model}", f"MLflow run: {self.run_id}"]
        chosen = self.published.assessment.overview("The chosen lane")
        return [[headline], table, *chosen, *[[str(self.decision)]] * bool(self.decision), places]


@dataclass(frozen=True)
class Evaluation:
    """A saved model's figures on labelled rows. `model` names the very version."""

    run_id: str
    run: RunRecord
    model: str
    assessment: Assessment

    def summary(self) -> dict[str, Any]:
        """What `--json` prints: the figures as under `test.linear`, and what they are of."""
        by_class = self.assessment.class_summary()
        return self.assessment.summary() | {
            **({"per_class": by_class} if by_class else {}),
            **_target_summary(self.assessment.target),
            "model": redact_all(self.model),
            "run_id": self.run_id,
            "warnings": redact_all(self.run.warnings),
        }

    def overview(self) -> Overview:
        """What the terminal shows."""
        title = f"On {counted(int(self.assessment.figures['rows']), 'row')}"
        places = [f"Model: {redact_all(self.model)}", f"MLflow run: {self.run_id}"]
        about = about_target(self.assessment.target)
        return [*[about] * bool(about), *self.assessment.overview(title), places]


class ModelHeld(Exception):
    """What a flow raises for a held run under `registry.fail_on_hold`, with its `result`."""

    def __init__(self, result: Result | Update) -> None:
        super().__init__(str(result.decision))
        self.result = result
