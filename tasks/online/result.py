"""Everything that a finished update found."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lassoflow.tasks.online.feed import Fed
from lassoflow.tasks.online.publish import Lane, Published
from lassoflow.tasks.registry.decision import Decision
from lassoflow.tasks.result import HEADLINE_METRICS
from lassoflow.tasks.stage import Run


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
