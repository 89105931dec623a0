"""The commands train, select and update."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Annotated

from typer import Option

from lassoflow.cli.models import write_matrix
from lassoflow.cli.options import AsJson, ConfigSource, Label, NoPrefect, OptionalData, Overrides
from lassoflow.cli.terminal import printable, show_json, show_table

if TYPE_CHECKING:
    from lassoflow.configs import Config
    from lassoflow.datasets.source import Data
    from lassoflow.tracking.results import Result, Update

Out = Annotated[Path | None, Option(metavar="DIR", help="Also save the result in this folder.")]
Matrix = Annotated[
    Path | None,
    Option(metavar="FILE", help="Also write DATA's reduced matrix: .parquet, .npz or .svm."),
]
Folder = Annotated[Path, Option(metavar="DIR", help="The online model, created on first use.")]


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
        _check(settings, opened, out, no_prefect)
        if no_prefect:
            from lassoflow.flows import pipeline

            return _show(pipeline.train(settings, out), as_json)
        _show(_flows().train_l1(config, data, label, overrides, out and str(out)), as_json)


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
    from lassoflow.models import load_model
    from lassoflow.models.export.matrix import check_matrix_path

    with _opened(config, data, label, overrides) as (settings, opened):
        if matrix:
            check_matrix_path(matrix, opened)
        _check(settings, opened, out, no_prefect)
        if no_prefect:
            from lassoflow.flows import pipeline

            result = pipeline.select(settings, out)
        else:
            result = _flows().select_features(config, data, label, overrides, out and str(out))
        if matrix:
            write_matrix(load_model(result.model), opened, matrix)
    _show(result, as_json)


def update(
    model: Folder,
    data: OptionalData = None,
    label: Label = None,
    config: ConfigSource = None,
    overrides: Overrides = None,
    as_json: AsJson = False,
    no_prefect: NoPrefect = False,
) -> None:
    """Feed new files to an online model. Each file counts once."""
    from lassoflow.flows.preflight import check_update

    with _opened(config, data, label, overrides) as (settings, opened):
        check_update(settings, opened, model)
        if no_prefect:
            from lassoflow.flows import pipeline

            return _show(pipeline.update(settings, model), as_json)
        _show(_flows().update_online(config, data, label, overrides, str(model)), as_json)


@contextmanager
def _opened(
    source: str | None, data: str | None, label: str | None, overrides: list[str] | None
) -> Iterator[tuple["Config", "Data"]]:
    """The data stays open around the whole command, so that it is downloaded only once."""
    from lassoflow.configs import load_config

    config = load_config(source, data, label, overrides)
    from lassoflow.datasets.source import open_data

    with open_data(config.data) as opened:
        yield config.model_copy(update={"data": opened.config}), opened


def _check(config: "Config", data: "Data", out: Path | None, no_prefect: bool) -> None:
    from lassoflow.flows.preflight import check_inputs

    check_inputs(config, data, out, rehearse=not no_prefect)


def _flows() -> ModuleType:
    """Prefect reads its settings once, so the flows are imported after its server is found."""
    from lassoflow.cli.servers.prefect_server import connect

    connect()
    return importlib.import_module("lassoflow.flows")


def _show(result: "Result | Update", as_json: bool) -> None:
    if as_json:
        return show_json(result.summary())
    for part in result.overview():
        print()
        if isinstance(part, list):
            print(*map(printable, part), sep="\n")
        else:
            show_table(*part)
