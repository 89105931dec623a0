"""The commands that take a run's configuration: train, select, backtest, update and inspect."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import copy_context
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from lassoflow import configs, flows, models
from lassoflow.cli.imports import load_for_training, reading_lightly
from lassoflow.cli.models import write_matrix
from lassoflow.cli.options import AsJson, ConfigSource, Label, NoPrefect, OptionalData, Overrides
from lassoflow.cli.registry import Page
from lassoflow.cli.terminal import show_json, show_result, show_table
from lassoflow.core.errors import InputError, log, printable

if TYPE_CHECKING:
    from lassoflow.configs import Config
    from lassoflow.datasets.source import Data
    from lassoflow.tracking.results import Result, Update

HELD_STATUS = 3

Out = Annotated[Path | None, Option(metavar="DIR", help="Also save the result in this folder.")]
Matrix = Annotated[
    Path | None,
    Option(metavar="FILE", help="Also write the selected features as .parquet, .npz or .svm."),
]
Folder = Annotated[Path, Option(metavar="DIR", help="The model's folder, created on first use.")]
Periods = Annotated[
    int | None, Option(metavar="N", min=1, help="How many periods to score. Default: up to 10.")
]
Every = Annotated[
    str | None,
    Option(metavar="LENGTH", help="A period's length, such as week. Default: from the data."),
]
Windows = Annotated[
    str | None,
    Option(metavar="DAYS,...", help="Also train on windows of these lengths, and compare them."),
]


def train(
    data: OptionalData = None,
    label: Label = None,
    config: ConfigSource = None,
    overrides: Overrides = None,
    out: Out = None,
    as_json: AsJson = False,
    no_prefect: NoPrefect = False,
) -> None:
    """Train a sparse model, and log it to MLflow."""
    with _opened(config, data, label, overrides) as (settings, opened):
        flows.preflight.check_inputs(settings, opened, out, read_small=not no_prefect)
        flow = partial(
            _run_flow, "train_l1", settings, config, data, label, overrides, out and str(out)
        )
        _finish(partial(flows.pipeline.train, settings, out) if no_prefect else flow, as_json)


def select(
    data: OptionalData = None,
    label: Label = None,
    config: ConfigSource = None,
    overrides: Overrides = None,
    out: Out = None,
    as_json: AsJson = False,
    no_prefect: NoPrefect = False,
    matrix: Matrix = None,
) -> None:
    """Select features, and save them as a selector."""
    from lassoflow.models.destinations import check_output
    from lassoflow.models.export.matrix import check_matrix_path

    with _opened(config, data, label, overrides) as (settings, opened):
        if matrix:
            check_matrix_path(matrix, opened)
            check_output(matrix, config)
        flows.preflight.check_inputs(settings, opened, out, read_small=not no_prefect)
        if no_prefect:
            result = flows.pipeline.select(settings, out)
        else:
            result = _run_flow(
                "select_features", settings, config, data, label, overrides, out and str(out)
            )
        if matrix:
            write_matrix(models.load_model(result.model), opened, matrix)
    show_result(result, as_json)


def backtest(
    data: OptionalData = None,
    label: Label = None,
    config: ConfigSource = None,
    overrides: Overrides = None,
    periods: Periods = None,
    every: Every = None,
    windows: Windows = None,
    out: Page = None,
    as_json: AsJson = False,
    no_prefect: NoPrefect = False,
) -> None:
    """Replay training over past periods. Each model is scored on the period after it."""
    from lassoflow.models.destinations import check_output

    try:
        lengths = [float(text) for text in windows.split(",")] if windows else []
    except ValueError:
        raise InputError(f"--windows takes numbers, such as 7,14,28, not {windows!r}") from None
    with _opened(config, data, label, overrides) as (settings, opened):
        if out:
            check_output(out, opened)
            check_output(out, config)
        flows.preflight.check_inputs(settings, opened, None, read_small=False)
        if no_prefect:
            result = flows.pipeline.backtest(
                settings, out, periods=periods, every=every, windows=lengths
            )
        else:
            given = config, data, label, overrides, out and str(out), periods, every, lengths
            result = _run_flow("backtest_l1", settings, *given)
    show_result(result, as_json)


def update(
    model: Folder,
    data: OptionalData = None,
    label: Label = None,
    config: ConfigSource = None,
    overrides: Overrides = None,
    as_json: AsJson = False,
    no_prefect: NoPrefect = False,
) -> None:
    """Train an online model on new files. Files that it has learned are skipped."""
    with _opened(config, data, label, overrides, online=True) as (settings, opened):
        flows.preflight.check_update(settings, opened, model)
        flow = partial(
            _run_flow, "update_online", settings, config, data, label, overrides, str(model)
        )
        _finish(partial(flows.pipeline.update, settings, model) if no_prefect else flow, as_json)


@contextmanager
def _opened(
    source: str | None,
    data: str | None,
    label: str | None,
    overrides: list[str] | None,
    online: bool = False,
) -> Iterator[tuple["Config", "Data"]]:
    """The data stays open around the whole command, so that it is downloaded only once."""
    from lassoflow.cli.compiling import compiling_ahead
    from lassoflow.datasets.source import open_data

    config = configs.load_config(source, data, label, overrides)
    with (
        nullcontext() if online else compiling_ahead(config.compute.n_jobs),
        open_data(config.data, lazy=online) as opened,
    ):
        load_for_training()
        yield config, opened


def _run_flow(name: str, settings: "Config", *parameters: Any) -> Any:
    """Prefect reads its settings once, so the flows are imported after its server is found."""
    from lassoflow.cli.servers.prefect_server import connect, explaining_failures

    connect()
    from lassoflow.flows.base import LOADED

    (context := copy_context()).run(LOADED.set, settings)
    with explaining_failures():
        return context.run(getattr(flows, name), *parameters)


def _finish(work: Callable[[], "Result | Update"], as_json: bool) -> None:
    """Do the work and show its result, even if the model is held and the command must fail."""
    from lassoflow.tracking.results import ModelHeld

    try:
        result = work()
    except ModelHeld as hold:
        result = hold.result
    show_result(result, as_json)
    if result.decision and result.decision.held and result.run.config.registry.fail_on_hold:
        sys.exit(HELD_STATUS)


def inspect(
    data: OptionalData = None,
    label: Label = None,
    config: ConfigSource = None,
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Show the data's rows, labels and columns, as they are read."""
    with reading_lightly(data or ""):
        from lassoflow.datasets.inspection import inspect_data

        settings = configs.load_config(config, data, label, overrides)
        report = inspect_data(settings.data, settings.features, n_jobs=settings.compute.n_jobs)
        for warning in report.pop("warnings"):
            log.warning(warning)
        (show_json if as_json else _show_report)(report)


def _show_report(report: dict[str, Any]) -> None:
    titles = {"nnz": "nonzero values", "label": "label column", "version": "table version"}
    for key, value in report.items():
        if not isinstance(value, dict):
            shown = f"{value:,}" if isinstance(value, int) else printable(str(value))
            print(f"{titles.get(key, key.replace('_', ' '))}: {shown}")
    if labels := [[label, f"{count:,}"] for label, count in report["labels"].items()]:
        print()
        show_table(["label", "rows"], labels, "<>")
    if "columns" in report:
        print()
        show_table(["column", "kind"], report["columns"].items(), "<<")
