"""The commands train and select."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

from lassoflow.cli.options import AsJson, ConfigSource, Label, NoPrefect, OptionalData, Overrides
from lassoflow.cli.terminal import show_json
from lassoflow.cli.transform import check_matrix_path, write_matrix

if TYPE_CHECKING:
    from lassoflow.tracking.results import Result

Out = Annotated[Path | None, Option(metavar="DIR", help="Also save the result in this folder.")]
Matrix = Annotated[
    Path | None,
    Option(metavar="FILE", help="Also write DATA's reduced matrix: .parquet, .npz or .svm."),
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
    _show(_run("train", config, data, label, overrides, out, no_prefect), as_json)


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
    if matrix:
        check_matrix_path(matrix, data)
    result = _run("select", config, data, label, overrides, out, no_prefect)
    if matrix:
        from lassoflow.models import load_model

        write_matrix(load_model(result.model), result.run.config.data, matrix)
    _show(result, as_json)


def _run(
    job: Literal["train", "select"],
    source: str | None,
    data: str | None,
    label: str | None,
    overrides: list[str] | None,
    out: Path | None,
    no_prefect: bool,
) -> "Result":
    from lassoflow.configs.load import load_config

    config = load_config(source, data, label, overrides)

    from lassoflow.flows.preflight import check_inputs
    from lassoflow.tasks.dates import dated

    config = dated(config)
    check_inputs(config, out, rehearse=not no_prefect)
    if no_prefect:
        from lassoflow.flows import pipeline

        return (pipeline.train if job == "train" else pipeline.select)(config, out)

    from lassoflow.cli.servers.prefect_server import connect

    connect()

    from lassoflow.flows import select_features, train_l1

    flow = train_l1 if job == "train" else select_features
    return flow(source, data, label, overrides, str(out) if out else None)


def _show(result: "Result", as_json: bool) -> None:
    from lassoflow.cli.summary import show_result

    if as_json:
        show_json(result.summary())
    else:
        show_result(result)
