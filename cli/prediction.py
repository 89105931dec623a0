"""The command predict."""

import logging
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from lassoflow.cli.options import Data

ModelSource = Annotated[str, Argument(metavar="MODEL", help="A model's folder or MLflow URI.")]
Out = Annotated[Path | None, Option(metavar="FILE", help="Write here, not to standard output.")]


def predict(model: ModelSource, data: Data, out: Out = None) -> None:
    """Write a prediction and probability for each row, as CSV."""
    from lassoflow.datasets.flights import locate
    from lassoflow.models import load_model
    from lassoflow.models.predictions import save_predictions, write_predictions

    if out is None:
        write_predictions(load_model(model), locate(data), sys.stdout)
    else:
        count = save_predictions(load_model(model), locate(data), out)
        logging.getLogger("lassoflow").info(f"wrote {count:,} predictions to {out}")
