"""Where a command may not write: onto a model, a database, the home's state or its own input."""

import os
from fnmatch import fnmatch
from pathlib import Path

from lassoflow.core.errors import InputError
from lassoflow.core.home import home
from lassoflow.datasets.readers.locations import would_list
from lassoflow.datasets.source import Data
from lassoflow.models.folder import ENTRIES, check_destination, holds_model
from lassoflow.models.load import MLFLOW_DATA

# Opened data, or the path of something else that a command reads, such as its configuration.
Input = Data | str | Path | None

_IN_A_MODEL = (*ENTRIES, "online/*", ".lassoflow-*", ".lassoflow.lock")
_IN_AN_MLFLOW_MODEL = ("mlmodel", "conda.yaml", "python_env.yaml", "requirements.txt", "wheels")
_IN_THE_HOME = (
    *("mlflow.db*", "prefect", "artifacts", "cache", "open-runs", "up.json"),
    *("mlflow.lock", "prefect.lock", "registry.lock", "up.lock", "deployment-*.lock"),
)
_SQLITE_START = b"SQLite format 3\0"


def check_output(out: Path, source: Input = None) -> None:
    """Refuse a file that must not be written. `source` is what the command reads."""
    if out.is_dir():
        raise InputError(f"{out} is a folder; give the name of an output file")
    _check_unclaimed(out, "file")
    if isinstance(source, Data) and source.would_read(out):
        problem = "is the data itself" if out.exists() else "would be read as data by the next run"
        raise InputError(f"{out} {problem}; choose an output file outside {source.name()}")
    if isinstance(source, str | Path) and out.exists() and would_list(str(source), out):
        raise InputError(f"{out} is an input of this command; name another output file")
    if out.is_file() and os.access(out, os.R_OK):
        with out.open("rb") as file:
            if file.read(len(_SQLITE_START)) == _SQLITE_START:
                raise InputError(f"{out} is a database; name another output file")


def check_model_folder(folder: Path) -> None:
    """Refuse a folder in which a command must not save a model."""
    check_destination(folder)
    _check_unclaimed(folder, "folder")


def _check_unclaimed(path: Path, kind: str) -> None:
    # Both the name and what it leads to, since a model's own file may be a link.
    for place in Path(os.path.realpath(path.parent), path.name), Path(os.path.realpath(path)):
        if owner := _owner(Path(os.path.normpath(place))):
            raise InputError(f"{path} is part of {owner}; name another output {kind}")


def _owner(path: Path) -> str | None:
    """The model or home that keeps its own files at this path, whether they exist yet or not."""
    own_home = Path(os.path.realpath(home()))
    for folder in path.parents:
        below = path.relative_to(folder)
        if _is_among(below, _IN_A_MODEL) and holds_model(folder):
            return f"the model in {folder}"
        if _is_among(below, _IN_AN_MLFLOW_MODEL) and holds_model(folder / MLFLOW_DATA):
            return f"the model in {folder}"
        if folder == own_home and _is_among(below, _IN_THE_HOME):
            return f"lassoflow's home, {folder}"
    return None


def _is_among(path: Path, patterns: tuple[str, ...]) -> bool:
    """Whether a relative path matches or lies below one. Some file systems ignore case."""
    name = path.as_posix().lower()
    return any(fnmatch(name, pattern) or fnmatch(name, f"{pattern}/*") for pattern in patterns)
