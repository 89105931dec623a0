"""A backtest as a page."""

import numpy as np

from lassoflow.core.redaction import redact_all
from lassoflow.datasets.readers.locations import location_name
from lassoflow.models.effects.style import styled
from lassoflow.tracking.backtests import Backtest
from lassoflow.tracking.report import plots
from lassoflow.tracking.report.templates import TITLES, render

_LINES = {"later": "on the period", "reported": "reported", "constant": "a constant"}


def render_backtest(result: Backtest) -> str:
    job, metrics = result.job, result.shown_metrics
    course = {
        TITLES[name]: {_LINES[side]: job.series(side, name) for side in result.sides(name)}
        for name in metrics
    }
    # The periods differ far more than the windows do, so each is drawn against the job as it is.
    windows = {
        f"change in {TITLES[name]}": {
            result.title(replay): replay.series("later", name) - job.series("later", name)
            for replay in result.replays
        }
        for name in metrics
        if result.replays[1:]
    }
    with styled():
        drawn = {"course": _plots(result, course), "windows": _plots(result, windows)}
    warnings = redact_all(result.run.warnings)
    name = location_name(result.history.config.path or "")
    return render("backtest.html", name, **drawn, result=result, warnings=warnings)


def _plots(result: Backtest, charts: dict[str, dict[str, np.ndarray]]) -> list[str]:
    starts = [str(scored.period) for scored in result.job.periods]
    return [
        plots.by_version({name: line.tolist() for name, line in lines.items()}, title, starts, [])
        for title, lines in charts.items()
        if np.isfinite([*lines.values()]).any()
    ]
