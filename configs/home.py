"""Where lassoflow keeps its state."""

import os
from pathlib import Path


def home() -> Path:
    return Path(os.environ.get("LASSOFLOW_HOME") or ".lassoflow").expanduser().absolute()


def cache_root() -> Path:
    return home() / "cache"


def tracking_uri() -> str:
    """The MLflow server named by the environment, else the embedded store."""
    return os.environ.get("MLFLOW_TRACKING_URI") or embedded_tracking_uri()


def embedded_tracking_uri() -> str:
    return f"sqlite:///{(home() / 'mlflow.db').as_posix()}"
