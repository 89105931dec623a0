"""The commands champion and rollback."""

from datetime import UTC, datetime
from typing import Annotated

from typer import Argument, Option

from lassoflow.cli.options import AsJson
from lassoflow.cli.terminal import show_json, show_table
from lassoflow.core.errors import printable

LISTED_VERSIONS = 20

Name = Annotated[
    str | None, Argument(metavar="[NAME]", help="The registered model. Default: the only one.")
]
To = Annotated[int | None, Option(metavar="VERSION", min=1, help="Move it to this version.")]


def champion(name: Name = None, as_json: AsJson = False) -> None:
    """Show which version is the champion, and why each was promoted or held."""
    from lassoflow.tracking.names import DECISION, REASON
    from lassoflow.tracking.registry.versions import registered_model

    with registered_model(name) as model:
        holder = model.holder()
        versions = [
            {
                "version": int(version.version),
                "created": _moment(version.creation_timestamp),
                "decision": version.tags.get(DECISION),
                "reason": version.tags.get(REASON),
            }
            for version in model.newest(LISTED_VERSIONS)
        ]
    if as_json:
        show_json({"name": model.name, "champion": holder, "versions": versions})
        return
    held_by = f"version {holder}" if holder else "not set"
    print(printable(f"models:/{model.name}@champion is {held_by}"))
    rows = [[str(value or "-") for value in version.values()] for version in versions]
    show_table(["version", "created", "decision", "reason"], rows, "><<<")


def rollback(name: Name = None, to: To = None) -> None:
    """Give the champion alias back to the version that held it before."""
    from lassoflow.tracking.registry.versions import registered_model

    with registered_model(name) as model:
        before, now = model.roll_back(to)
    earlier = f"; it was version {before}" if before not in (None, now) else ""
    print(printable(f"models:/{model.name}@champion is version {now}{earlier}"))


def _moment(milliseconds: int) -> str:
    return datetime.fromtimestamp(milliseconds // 1000, UTC).isoformat()
