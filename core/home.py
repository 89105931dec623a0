"""Where lassoflow keeps its state."""

import os
import re
import stat
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from lassoflow.core.errors import InputError


def home() -> Path:
    return Path(os.environ.get("LASSOFLOW_HOME") or ".lassoflow").expanduser().absolute()


def cache_root() -> Path:
    return home() / "cache"


def scratch_folder() -> Path:
    return home() / "scratch"


def report_file(run_id: str) -> Path:
    return home() / "reports" / f"{run_id}.html"


def private_folder(folder: Path) -> Path:
    """Create a folder for raw rows if need be, and close it to other users.

    A folder that its group may write to, and that has the setgid bit, is shared on purpose, as a
    Kubernetes volume with `fsGroup` is. It stays open to that group.
    """
    folder.mkdir(parents=True, exist_ok=True)
    mode, shared = stat.S_IMODE(folder.stat().st_mode), stat.S_ISGID | stat.S_IWGRP
    strangers = stat.S_IRWXO if mode & shared == shared else stat.S_IRWXO | stat.S_IRWXG
    if mode & strangers:
        with suppress(OSError):  # it is another user's, or its file system has no permissions
            folder.chmod(mode & ~strangers)
    return folder


def tracking_uri() -> str:
    """The store of the caller's active MLflow run, the environment's, or the embedded one."""
    if callers_run() is not None:
        return str(sys.modules["mlflow"].get_tracking_uri())
    return os.environ.get("MLFLOW_TRACKING_URI") or embedded_tracking_uri()


def registry_uri(tracking: str) -> str:
    return os.environ.get("MLFLOW_REGISTRY_URI") or tracking


def database_home() -> Path:
    """The home, checked for characters that cannot stand in the URL of a database."""
    if found := re.search(r"%[0-9a-fA-F]{2}|\?", str(home())):
        raise InputError(
            f"{home()} contains {found[0]!r}, which MLflow and Prefect would misread in the URL "
            "of a database; set LASSOFLOW_HOME to another folder"
        )
    return home()


def embedded_tracking_uri() -> str:
    return f"sqlite:///{(home() / 'mlflow.db').as_posix()}"


def callers_run() -> Any:
    """The MLflow run that is active in this thread, found without importing MLflow for nothing."""
    active_run = getattr(sys.modules.get("mlflow"), "active_run", None)
    return active_run() if active_run else None


def check_store_exists(wanted: str) -> None:
    """Refuse a home without an MLflow store, since asking MLflow would create an empty one."""
    is_embedded = registry_uri(tracking_uri()) == embedded_tracking_uri()
    if is_embedded and not (home() / "mlflow.db").exists():
        advice = "train a model first, or set LASSOFLOW_HOME or MLFLOW_TRACKING_URI"
        raise InputError(f"cannot find {wanted}: {home()} holds no runs; {advice}")
