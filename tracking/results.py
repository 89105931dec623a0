"""Everything that a finished run found."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lassoflow.core.home import home
from lassoflow.models.model import Kind
from lassoflow.models.online.feed import Fed
from lassoflow.tasks.boost import Contest
from lassoflow.tasks.choose import Curve
from lassoflow.tasks.data import Dataset
from lassoflow.tasks.finish import Finalists
from lassoflow.tasks.publish import Lane, Published
from lassoflow.tasks.refine import Selection
from lassoflow.tasks.scoring import Figures
from lassoflow.tasks.search import Searched
from lassoflow.tasks.stage import Run
from lassoflow.tracking.registry.decision import Decision

if TYPE_CHECKING:
    from lassoflow.tracking.registry.decision import Decision

HEADLINE_METRICS = ("auc", "accuracy", "log_loss")


@dataclass(frozen=True)
class Result:
    """A run that only selects features holds no contest."""

    run_id: str
    run: Run
    data: Dataset
    searched: Searched
    curve: Curve
    selection: Selection
    finalists: Finalists
    folders: dict[Kind, Path]
    contest: Contest | None = None
    decision: "Decision | None" = None

    @property
    def champion(self) -> Kind:
        return self.contest.champion if self.contest else "linear"

    @property
    def model(self) -> Path:
        """The champion's folder."""
        return self.folders[self.champion]

    @property
    def report(self) -> Path:
        return home() / "reports" / f"{self.run_id}.html"

    def summary(self) -> dict[str, Any]:
        """What `--json` prints. An undefined figure is None."""
        fit = self.selection.fit
        summary = {
            "run_id": self.run_id,
            "model": str(self.model),
            "path": [
                {"C": point.C, "nnz": point.nnz, **_headline(point.figures)}
                | {"outcome": str(point.outcome)}
                for point in self.curve.points
            ],
            "chosen": {"C": fit.C, "nnz": self.selection.nnz, "gap": fit.gap},
        }
        if self.contest:
            tested = {kind: _headline(f.test) for kind, f in self.finalists.items() if f.test}
            summary |= {
                "champion": self.champion,
                "test": {"linear": None, "xgboost": None} | tested,
            }
        if self.finalists["linear"].per_class:
            summary["per_class"] = {
                kind: {label: _defined(of) for label, of in (finalist.per_class or {}).items()}
                for kind, finalist in self.finalists.items()
            }
        if self.decision:
            summary["registry"] = self.decision.summary()
        return summary | {"report": str(self.report), "seconds": dict(self.run.seconds)}


def _headline(figures: Figures) -> dict[str, float | None]:
    return _defined({name: figures[name] for name in HEADLINE_METRICS})


def _defined(figures: Figures) -> dict[str, float | None]:
    return {name: None if math.isnan(value) else value for name, value in figures.items()}


@dataclass(frozen=True)
class Update:
    """There is no decision if the model has not changed, or the registry is off."""

    run_id: str
    run: Run
    model: Path
    fed: Fed
    published: Published
    decision: Decision | None

    def summary(self) -> dict[str, Any]:
        """What `--json` prints. An undefined figure is None."""
        lanes, fed = self.published.lanes, self.fed
        return {
            "run_id": self.run_id,
            "model": str(self.model),
            "learner": self.run.config.online.learner,
            "files": [file.summary() for file in fed.consumed],
            "skipped_files": fed.known,
            "rows": fed.rows,
            "total_rows": fed.stream.lanes.rows_seen,
            "path": [_point(lane) for lane in lanes],
            "chosen": _point(lanes[self.published.chosen]),
            "registry": self.decision.summary() if self.decision else None,
            "seconds": dict(self.run.seconds),
        }

    def headline(self) -> str:
        fed = self.fed
        files = sum(len(file.receipt.names) for file in fed.consumed)
        return (
            f"Learned {_counted(fed.rows, 'row')} from {_counted(files, 'file')}, and skipped "
            f"{_counted(fed.known, 'known file')}. "
            f"The model has learned {_counted(fed.stream.lanes.rows_seen, 'row')} in all."
        )

    def table(self) -> tuple[list[str], list[list[str]]]:
        """The lanes' progressive figures: a header, and rows of text."""
        metrics = list(dict.fromkeys([*HEADLINE_METRICS, str(self.run.config.choice.metric)]))
        rows = []
        for k, lane in enumerate(self.published.lanes):
            figures = [lane.figures[name] for name in metrics]
            cells = ["-" if math.isnan(value) else f"{value:.4f}" for value in figures]
            note = (
                "chosen" if k == self.published.chosen else "over budget" * bool(lane.over_budget)
            )
            rows.append([f"{lane.l1:g}", f"{lane.nnz:,}", *cells, note])
        return ["l1", "non-zeros", *metrics, ""], rows

    def markdown(self) -> str:
        """It holds none of the user's text."""
        header, rows = self.table()
        lines = [f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows]]
        return "\n".join([self.headline(), "", *lines])


def _point(lane: Lane) -> dict[str, Any]:
    figures = {name: lane.figures[name] for name in HEADLINE_METRICS}
    figures["stream_log_loss"] = lane.stream_loss
    defined = {name: value if math.isfinite(value) else None for name, value in figures.items()}
    return {"l1": lane.l1, "C": lane.C, "nnz": lane.nnz, **defined}


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
