"""The command update."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from lassoflow.cli.options import AsJson, ConfigSource, Label, NoPrefect, OptionalData, Overrides
from lassoflow.cli.terminal import printable, show_json, show_table

if TYPE_CHECKING:
    from lassoflow.tracking.results import Update

Folder = Annotated[Path, Option(metavar="DIR", help="The online model, created on first use.")]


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
    from lassoflow.configs.load import load_config
    from lassoflow.tasks.dates import dated

    settings = dated(load_config(config, data, label, overrides))

    from lassoflow.flows.preflight import check_update

    check_update(settings, model)
    if no_prefect:
        from lassoflow.flows import pipeline

        result = pipeline.update(settings, model)
    else:
        from lassoflow.cli.servers.prefect_server import connect

        connect()

        from lassoflow.flows.online import update_online

        result = update_online(config, data, label, overrides, str(model))
    if as_json:
        show_json(result.summary())
    else:
        _show(result)


def _show(result: "Update") -> None:
    header, rows = result.table()
    print(f"\n{result.headline()}")
    print(f"\nProgressive validation, on the newest {len(result.published.scored.labels):,} rows")
    show_table(header, rows, ">" * (len(header) - 1) + "<")
    if result.decision:
        print(f"\n{printable(str(result.decision))}")
    print(f"\nModel: {printable(str(result.model))}")
    print(f"MLflow run: {result.run_id}")
