"""The command predict."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from lassoflow.cli.options import Data
from lassoflow.core.errors import log

ModelSource = Annotated[str, Argument(metavar="MODEL", help="A model's folder or MLflow URI.")]
Out = Annotated[Path | None, Option(metavar="FILE", help="Write here, not to standard output.")]
Explain = Annotated[
    int | None, Option(metavar="N", help="Add each row's N largest linear contributions, by name.")
]


def predict(model: ModelSource, data: Data, out: Out = None, explain: Explain = None) -> None:
    """Write a prediction and probability for each row, as CSV."""
    from lassoflow.datasets.demo import locate
    from lassoflow.models import load_model
    from lassoflow.models.predictions import save_predictions, write_predictions

    loaded = load_model(model)
    if explain and loaded.trees:
        log.warning("the trees make these predictions; the contributions are the linear model's")
    if out is None:
        write_predictions(loaded, locate(data), sys.stdout, explain)
    else:
        count = save_predictions(loaded, locate(data), out, explain)
        log.info(f"wrote {count:,} predictions to {out}")
