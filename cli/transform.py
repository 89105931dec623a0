"""The command transform."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from lassoflow.cli.options import Data
from lassoflow.cli.prediction import ModelSource
from lassoflow.core.errors import log

if TYPE_CHECKING:
    from lassoflow.configs.data import DataConfig
    from lassoflow.models import Model

Out = Annotated[Path, Option(metavar="FILE", help="Its name ends in .parquet, .npz or .svm.")]


def transform(model: ModelSource, data: Data, out: Out) -> None:
    """Write the matrix of a selector's or model's features."""
    from lassoflow.configs.data import DataConfig
    from lassoflow.models import load_model

    check_matrix_path(out, data)
    write_matrix(load_model(model), DataConfig(path=data), out)


def check_matrix_path(out: Path, source: str | None = None) -> None:
    from lassoflow.models.export import matrix as reduced

    reduced.check_matrix_path(out, source)


def write_matrix(model: "Model", data: "DataConfig", out: Path) -> None:
    from lassoflow.datasets.demo import located
    from lassoflow.datasets.readers import open_source
    from lassoflow.datasets.tracing import tracing_cells
    from lassoflow.models.export.matrix import save_matrix

    data = located(data)
    source = open_source(data.path or "", data, trained=model.origin.layout)
    with tracing_cells([source]):
        n_rows, notes = save_matrix(model, source.batches(), out, data.path)
    for note in notes:
        log.warning(note)
    log.info(f"wrote {n_rows:,} rows of {model.nnz:,} features to {out}")
