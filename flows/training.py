"""The Prefect flows that train. Parameters are flat, so that one can be overridden alone."""

from pathlib import Path

from lassoflow.flows import pipeline
from lassoflow.flows.base import flow_config, lassoflow_flow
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
        config: A YAML file, or the name of a shipped configuration: demo, dev, plain or prod.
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
        config: A YAML file, or the name of a shipped configuration: demo, dev, plain or prod.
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


def _shown(result: Result) -> Result:
    parts = [*result.overview(), result.run.warning_lines]
    if result.decision and (drift := result.decision.drift):
        rows = [[TITLES[name], f"{value:.1%}"] for name, value in drift.items()]
        parts.append(Table(["figure", "value"], rows, "<>", "Drift"))
    show_in_prefect(parts)
    return result
