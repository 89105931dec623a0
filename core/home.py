"""Where lassoflow keeps its state."""

import os
import re
import sys
from pathlib import Path
from typing import Any

from lassoflow.core.errors import InputError


def home() -> Path:
    return Path(os.environ.get("LASSOFLOW_HOME") or ".lassoflow").expanduser().absolute()


def cache_root() -> Path:
    return home() / "cache"


def scratch_folder() -> Path:
    return home() / "scratch"


def tracking_uri() -> str:
    """The store of the caller's active MLflow run, the environment's, or the embedded one."""
    if callers_run() is not None:
        return str(sys.modules["mlflow"].get_tracking_uri())
    return os.environ.get("MLFLOW_TRACKING_URI") or embedded_tracking_uri()


def registry_uri(tracking: str) -> str:
    return os.environ.get("MLFLOW_REGISTRY_URI") or tracking


def database_home() -> Path:
    """The home, which must be fit to stand in the URL of a database."""
    if found := re.search(r"%[0-9a-fA-F]{2}|\?", str(home())):
        raise InputError(
            f"{home()} holds {found[0]!r}, which MLflow and Prefect would misread in the URL of a "
            "database; set LASSOFLOW_HOME to another folder"
        )
    return home()


def embedded_tracking_uri() -> str:
    return f"sqlite:///{(home() / 'mlflow.db').as_posix()}"


def callers_run() -> Any:
    """The MLflow run that is active in this thread, found without importing MLflow for nothing."""
    active_run = getattr(sys.modules.get("mlflow"), "active_run", None)
    return active_run() if active_run else None


def check_store_exists(wanted: str) -> None:
    """Merely asking MLflow would create an empty one."""
    if (
        registry_uri(tracking_uri()) == embedded_tracking_uri()
        and not (home() / "mlflow.db").exists()
    ):
        advice = "set LASSOFLOW_HOME or MLFLOW_TRACKING_URI"
        raise InputError(f"{wanted}: {home()} holds no runs; {advice}")
