"""Everything that a finished run found."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lassoflow.configs.home import home
from lassoflow.models.model import Kind
from lassoflow.tasks.boost import Contest
from lassoflow.tasks.choose import Curve
from lassoflow.tasks.data import Dataset
from lassoflow.tasks.finish import Finalists
from lassoflow.tasks.refine import Selection
from lassoflow.tasks.scoring import Figures
from lassoflow.tasks.search import Searched
from lassoflow.tasks.stage import Run

if TYPE_CHECKING:
    from lassoflow.tasks.registry.decision import Decision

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
