"""The commands that show or change the champion: the registered version that is in service."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from lassoflow.cli.options import AsJson
from lassoflow.cli.terminal import show_json, show_table
from lassoflow.core.errors import log, printable

LISTED_VERSIONS = 20

Name = Annotated[
    str | None, Argument(metavar="[NAME]", help="The registered model. Default: the only one.")
]
To = Annotated[int | None, Option(metavar="VERSION", min=1, help="The version to put in service.")]
Page = Annotated[
    Path | None, Option(metavar="FILE.html", help="Also write an HTML page, with plots.")
]


def champion(name: Name = None, as_json: AsJson = False) -> None:
    """Show which version is in service, and the reasons."""
    from lassoflow.tracking.registry.history import History
    from lassoflow.tracking.registry.versions import registered_model

    with registered_model(name) as model:
        recent = History.of(model, LISTED_VERSIONS)
    if as_json:
        return show_json(recent.summary())
    print(printable(recent.headline))
    show_table(*recent.reasons())


def history(name: Name = None, as_json: AsJson = False, out: Page = None) -> None:
    """List all versions, with their size, drift, and scores against the champion and later."""
    from lassoflow.tracking.registry.history import History
    from lassoflow.tracking.registry.versions import registered_model

    with registered_model(name) as model:
        found = History.of(model)
    if out:
        from lassoflow.models.output import whole_file
        from lassoflow.tracking.report.history import render_history

        with whole_file(out) as file:
            file.write(render_history(found).encode())
        log.info(f"wrote the history to {out}")
    if as_json:
        return show_json(found.summary())
    print(printable(found.headline))
    show_table(*found.table())
    for table in found.table_of_later(), found.table_of_holds(), found.table_of_moves(by_hand=True):
        if table.rows:
            print()
            show_table(*table)


def promote(name: Name = None, to: To = None) -> None:
    """Put a version in service, despite the checks. The default is the newest."""
    from lassoflow.tracking.registry.versions import registered_model

    with registered_model(name) as model:
        _show_move(model.name, *model.promote(to))


def rollback(name: Name = None, to: To = None) -> None:
    """Put the previous champion back in service."""
    from lassoflow.tracking.registry.versions import registered_model

    with registered_model(name) as model:
        _show_move(model.name, *model.roll_back(to))


def _show_move(name: str, before: int | None, now: int) -> None:
    earlier = f" It replaces version {before}." if before not in (None, now) else ""
    print(printable(f"Version {now} of {name} is now in service.{earlier}"))
