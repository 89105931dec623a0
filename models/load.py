"""Finds a model by its folder or MLflow URI."""

import re
import tempfile
from pathlib import Path
from typing import Any

from lassoflow.core.errors import InputError
from lassoflow.models.folder import MANIFEST, read_model
from lassoflow.models.model import Model

# Where an MLflow model keeps our folder.
MLFLOW_DATA = Path("data", "model")
# At the top of an MLflow model: its registered name and version or, until it has those, its id.
VERSION_FILE = "model_version.txt"
_URI = re.compile(r"[a-zA-Z][\w+.-]+:/")


def load_model(source: str | Path) -> Model:
    """Open a saved model or selector. No code or pickle in it is ever run.

    Parameters
    ----------
    source : a folder, or an MLflow URI: `runs:/RUN_ID/linear`, `models:/NAME@champion`.

    Examples
    --------
    >>> model = load_model("model")
    >>> rows = {"colour": ["red", "black"], "size": [-1.0, 2.0]}
    >>> model.predict(rows).tolist(), model.predict_proba(rows).shape
    (['no', 'yes'], (2, 2))
    """
    if Path(source).expanduser().exists():
        return _read(Path(source).expanduser())
    if not _URI.match(str(source)):
        raise InputError(f"{source}: no such model folder")
    from lassoflow.models.download import download  # loads MLflow

    with tempfile.TemporaryDirectory() as scratch:
        return _read(download(str(source), scratch))


def as_model(source: Any) -> Model:
    """A `Model` itself, a fitted estimator's, or the one in a folder or at an MLflow URI."""
    if isinstance(source, str | Path):
        return load_model(source)
    if not isinstance(model := getattr(source, "model_", source), Model):
        raise InputError(
            "the model must be a Model, a fitted table estimator or a model's folder, "
            f"and this {type(source).__name__} is none of them"
        )
    return model


def _read(folder: Path) -> Model:
    is_mlflow_model = (folder / MLFLOW_DATA / MANIFEST).exists()
    return read_model(folder / MLFLOW_DATA if is_mlflow_model else folder)
