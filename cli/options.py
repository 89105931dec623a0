"""Arguments and options that several commands take."""

from typing import Annotated

from typer import Argument, Option

DATA_HELP = "A file, folder, glob or fsspec URL."

DataPath = Annotated[str, Argument(metavar="DATA", help=DATA_HELP)]
OptionalData = Annotated[str | None, Argument(metavar="[DATA]", help=DATA_HELP)]
Label = Annotated[
    str | None,
    Option(metavar="COLUMN", help="The column to predict: its name, or position from 0."),
]
ConfigSource = Annotated[
    str | None,
    Option(metavar="FILE|NAME", help="A YAML file, or demo, dev, plain, prod or scorecard."),
]
Overrides = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change one setting. Repeatable.")
]
AsJson = Annotated[bool, Option("--json", help="Print the result as JSON.")]
NoPrefect = Annotated[
    bool, Option("--no-prefect", help="Run without Prefect, for a quicker start.")
]
