"""The command export."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from lassoflow.cli.prediction import ModelSource
from lassoflow.core.errors import log

Format = Annotated[Literal["liblinear", "onnx", "csv"], Option(help="The file's format.")]
Out = Annotated[Path, Option(metavar="FILE", help="The file to write.")]
Reduced = Annotated[
    bool,
    Option("--reduced", help="liblinear: number the features as transform does, not by their ids."),
]


def export(model: ModelSource, format: Format, out: Out, reduced: Reduced = False) -> None:
    """Write the linear model for LIBLINEAR, ONNX or a spreadsheet."""
    from lassoflow.models import export_model, load_model

    loaded = load_model(model)
    for note in export_model(loaded, format, out, reduced=reduced):
        log.warning(note)
    log.info(f"wrote the weights of {loaded.nnz:,} features to {out}")
