"""What a backtest found, and how people, `--json` and MLflow are told."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from lassoflow.core.errors import counted
from lassoflow.core.home import report_file
from lassoflow.core.redaction import redact_all
from lassoflow.datasets.job_history import JobHistory
from lassoflow.tracking import names
from lassoflow.tracking.logs import log_record
from lassoflow.tracking.report.templates import TITLES
from lassoflow.tracking.results import Overview, RunRecord
from lassoflow.tracking.tracker import Tracker
from lassoflow.training.backtest import SIDES, Replay, Side
from lassoflow.training.curve import Table, as_text

_PREFIXES: dict[Side, str] = {"later": "", "reported": "reported_", "constant": "constant_"}


@dataclass(frozen=True)
class Backtest:
    """What `backtest_l1` returns.

    Attributes
    ----------
    run_id, report : the MLflow run, and the HTML page.
    replays : the job as it is, and then with each window.
    """

    run_id: str
    run: RunRecord
    history: JobHistory
    replays: list[Replay]

    @property
    def job(self) -> Replay:
        return self.replays[0]

    @property
    def report(self) -> Path:
        return report_file(self.run_id)

    @property
    def metrics(self) -> list[str]:
        return [*map(str, self.job.target.metrics)]

    @property
    def shown_metrics(self) -> list[str]:
        chosen = self.job.target.metric(self.run.config.choice.metric)
        return list(dict.fromkeys([self.job.loss, self.score, str(chosen)]))

    @property
    def score(self) -> str:
        return "auc" if self.job.target.classes else "r2"

    @property
    def best(self) -> Replay:
        return min(self.replays, key=lambda replay: replay.mean("later", replay.loss))

    def summary(self) -> dict[str, Any]:
        """What `--json` prints. An undefined figure is None."""
        length, others = self.history.length, self.replays[1:]
        windows = [{"window": _number(r.window)} | r.summary(self.metrics) for r in others]
        return {
            "run_id": self.run_id,
            "every": length.name or length.value(length.size),
            "column": self.history.column,
            "family": self.job.target.family,
            **self.job.summary(self.metrics),
            "verdict": self.verdict,
            **({"windows": windows, "best_window": _number(self.best.window)} if others else {}),
            "warnings": redact_all(self.run.warnings),
            "report": str(self.report),
            "seconds": dict(self.run.seconds),
        }

    def overview(self) -> Overview:
        """What the terminal and Prefect's UI show."""
        parts: Overview = [[self.method], self.table()]
        if self.replays[1:]:
            parts += [self.table_of_windows(), [self.window_verdict]]
        places = [f"Report: {self.report}", f"MLflow run: {self.run_id}"]
        return [*parts, places, [self.against_constant, self.verdict]]

    @property
    def method(self) -> str:
        column = self.history.column
        clock = f"column {column!r}" if column else "the dates in the files' paths"
        target = self.job.target
        family = "" if target.classes else f" The family is {target.family}."
        return (
            f"Each model learned from earlier rows, and is scored on the next "
            f"{self.history.length}, by {clock}.{family}"
        )

    def table(self) -> Table:
        """A row for each period, and then their means."""
        job = self.job
        columns = [(side, name) for name in self.shown_metrics for side in self.sides(name)]
        rows = [
            [str(p.period), f"{p.rows:,}", f"{p.nnz:,}", *(as_text(p.figure(*c)) for c in columns)]
            for p in job.periods
        ]
        rows.append(["mean", "", "", *(as_text(job.mean(*column)) for column in columns)])
        titles = [TITLES[name] if side == "later" else side for side, name in columns]
        header = [self.history.length.name or "from", "rows", "features", *titles]
        return Table(header, rows, "<" + ">" * (len(header) - 1))

    def sides(self, name: str) -> list[Side]:
        """A constant ranks no rows, so its AUC is a half, and its R² about 0."""
        return ["later", "reported"] if name == self.score else ["later", "reported", "constant"]

    def table_of_windows(self) -> Table:
        columns = [(side, name) for name in self.shown_metrics for side in self.sides(name)[:2]]
        rows = [
            [
                self.title(replay),
                f"{np.mean([period.training_rows for period in replay.periods]):,.0f}",
                *(as_text(replay.mean(*column)) for column in columns),
                "<- best" * (replay is self.best),
            ]
            for replay in self.replays
        ]
        titles = [TITLES[name] if side == "later" else side for side, name in columns]
        header = ["window", "training rows", *titles, ""]
        return Table(header, rows, "<" + ">" * (len(header) - 2) + "<")

    def title(self, replay: Replay) -> str:
        if replay.window is None:
            return "as it is"
        noun = " day" + "s" * (replay.window != 1) if self.history.length.name else ""
        return f"{_number(replay.window)}{noun}"

    @property
    def verdict(self) -> str:
        """Whether the reported figures came true, in one line."""
        job = self.job
        if job.came_true is None:
            return "The runs had no test rows, so they reported no figures that could come true."
        shown = "{:.3f}".format if job.target.classes else as_text
        figures = "; ".join(
            f"{TITLES[name]} {shown(job.mean('later', name))} against a reported "
            f"{shown(job.mean('reported', name))}"
            for name in job.judged
            if not math.isnan(job.gap(name))
        )
        if job.misses:
            is_worse = any(job.gap(name) > 0 for name in job.misses)
            outcome = f"did not come true, and the models did {'worse' if is_worse else 'better'}"
        elif all(map(job.is_close, job.judged)):
            outcome = "came true"
        else:
            outcome = "came true, as far as so few rows can tell"
        over = counted(len(job.periods), self.history.length.name or "period")
        return f"Over {over}, the reported figures {outcome}: {figures}."

    @property
    def against_constant(self) -> str:
        job = self.job
        leads = job.series("constant", job.loss) - job.series("later", job.loss)
        wins = sum(lead > 0 and p.nnz > 0 for lead, p in zip(leads, job.periods, strict=True))
        count = counted(len(job.periods), self.history.length.name or "period")
        return f"The model had a lower {TITLES[job.loss]} than a constant in {wins} of {count}."

    @property
    def window_verdict(self) -> str:
        if (best := self.best) is self.job:
            return "No other window did better than the job as it is."
        lead, is_clear = best.lead_over(self.job)
        doubt = "" if is_clear else ", which may be chance"
        return (
            f"A window of {self.title(best)} did best: its {TITLES[best.loss]} is {as_text(lead)} "
            f"lower than that of the job as it is{doubt}."
        )


def write_backtest(tracker: Tracker, result: Backtest) -> None:
    """Each figure is a series that is stepped by the period, from 1."""
    means, series = {}, {}
    for replay in result.replays:
        group = names.BACKTEST + (f"window_{_number(replay.window)}/" if replay.window else "")
        for name in result.metrics:
            for side in SIDES:
                key = _PREFIXES[side] + name
                series[group + key] = [*enumerate(replay.series(side, name).tolist(), 1)]
                means[f"{group}mean_{key}"] = replay.mean(side, name)
        series[group + names.ROWS] = [(k, p.rows) for k, p in enumerate(replay.periods, 1)]
        series[group + names.NNZ] = [(k, p.nnz) for k, p in enumerate(replay.periods, 1)]
    params = {"every": str(result.history.length), "periods": len(result.job.periods)}
    tracker.log(means, params, {names.VERDICT: result.verdict}, series)
    tracker.log_json("backtest.json", result.summary())
    log_record(tracker, result.run)


def _number(value: float | None) -> float | None:
    return value if value is None or value % 1 else int(value)
