"""The Prefect flows that train. Parameters are flat, so that one can be overridden alone."""

from pathlib import Path

from lassoflow.flows import pipeline
from lassoflow.flows.base import flow_config, lassoflow_flow
from lassoflow.tracking.backtests import Backtest
from lassoflow.tracking.prefect_ui import show_in_prefect
from lassoflow.tracking.report.templates import TITLES
from lassoflow.tracking.results import Result
from lassoflow.training.curve import Table


@lassoflow_flow("train-l1", stages=14)
def train_l1(
    config: str | None = None,
    data: str | None = None,
    label: str | int | None = None,
    overrides: list[str] | None = None,
    out: str | None = None,
    dev: bool = False,
) -> Result:
    """Train a sparse linear model, compare it with XGBoost, and register the better one.

    Args:
        config: A YAML file, or a shipped configuration: demo, dev, plain, prod or scorecard.
        data: A file, folder, glob or URL. It replaces data.path, and may hold {date}.
        label: The label's column, by name or position. It replaces data.label.
        overrides: Settings of the form KEY=VALUE, such as choice.max_nnz=5000.
        out: A folder in which to save the winning model as well.
        dev: Take a quick look, under an experiment and model name that end in -dev.

    Examples:
        >>> result = train_l1(data="shop.csv", label="bought", overrides=["xgboost.rounds=20"])
        >>> result.champion, result.model.is_dir()
        ('linear', True)
    """
    settings = flow_config(config, data, label, overrides, dev)
    return _shown(pipeline.train(settings, Path(out).expanduser() if out else None))


@lassoflow_flow("select-features", stages=11)
def select_features(
    config: str | None = None,
    data: str | None = None,
    label: str | int | None = None,
    overrides: list[str] | None = None,
    out: str | None = None,
) -> Result:
    """Select features with a sparse linear model, and save them as a selector.

    Args:
        config: A YAML file, or a shipped configuration: demo, dev, plain, prod or scorecard.
        data: A file, folder, glob or URL. It replaces data.path, and may hold {date}.
        label: The label's column, by name or position. It replaces data.label.
        overrides: Settings of the form KEY=VALUE, such as choice.max_nnz=5000.
        out: A folder in which to save the selector as well.

    Examples:
        >>> found = select_features(data="shop.csv", label="bought", overrides=["choice.max_nnz=2"])
        >>> found.summary()["chosen"]["nnz"]
        2
    """
    settings = flow_config(config, data, label, overrides)
    return _shown(pipeline.select(settings, Path(out).expanduser() if out else None))


@lassoflow_flow("backtest-l1", stages=100)
def backtest_l1(
    config: str | None = None,
    data: str | None = None,
    label: str | int | None = None,
    overrides: list[str] | None = None,
    out: str | None = None,
    periods: int | None = None,
    every: str | None = None,
    windows: list[float] | None = None,
) -> Backtest:
    """Replay training over past periods, and score each model on the period after it.

    Args:
        config: A YAML file, or a shipped configuration: demo, dev, plain, prod or scorecard.
        data: A file, folder, glob or URL. It replaces data.path, and may hold {date}.
        label: The label's column, by name or position. It replaces data.label.
        overrides: Settings of the form KEY=VALUE, such as choice.max_nnz=5000.
        out: An HTML file to write the page to as well.
        periods: How many of the latest periods to score. Default: 10, or half of them if fewer.
        every: A period's length: hour, day, week, month, quarter, year, or a number if the times
            are numbers. By default the data gives it.
        windows: Lengths of the training data to compare, in days or the time column's units.

    Examples:
        >>> import pandas
        >>> rows = pandas.read_csv("shop.csv")
        >>> rows.assign(week=rows.index // 500).to_csv("weeks.csv", index=False)
        >>> found = backtest_l1("plain", "weeks.csv", "bought", ["split.time=week"], periods=1)
        >>> [(period["start"], period["rows"]) for period in found.summary()["periods"]]
        [(5, 500)]
    """
    settings = flow_config(config, data, label, overrides)
    page = Path(out).expanduser() if out else None
    result = pipeline.backtest(settings, page, periods=periods, every=every, windows=windows or ())
    show_in_prefect([*result.overview(), result.run.warning_lines])
    return result


def _shown(result: Result) -> Result:
    parts = [*result.overview(), result.run.warning_lines]
    if result.decision and (drift := result.decision.drift):
        rows = [[TITLES[name], f"{value:.1%}"] for name, value in drift.items()]
        parts.append(Table(["figure", "value"], rows, "<>", "Drift"))
    show_in_prefect(parts)
    return result
