"""Keeps a library from loading another that it merely supports, and that the command never uses."""

import os
import sys
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from importlib import import_module
from importlib.abc import MetaPathFinder
from pathlib import Path

_TEXT_SUFFIXES = {".csv", ".tsv", ".jsonl", ".svm", ".vw"}


class _Absent(MetaPathFinder):
    def __init__(self, packages: Collection[str]) -> None:
        self._packages = packages

    def find_spec(self, name: str, *_: object) -> None:
        if name in self._packages:
            raise ModuleNotFoundError(f"this command runs without {name}", name=name)


@contextmanager
def _without(*packages: str) -> Iterator[None]:
    """Meanwhile, those of the packages that are not yet loaded seem not to be installed."""
    sys.meta_path.insert(0, finder := _Absent(packages))
    try:
        yield
    finally:
        sys.meta_path.remove(finder)


def load_for_training() -> None:
    """XGBoost would load scikit-learn, and MLflow Polars. That takes longer than a small search."""
    with _without("sklearn", "polars"):
        import_module("xgboost")
        import_module("mlflow")


def reading_lightly(data: str | None) -> AbstractContextManager[None]:
    """Arrow would load pandas, and XGBoost scikit-learn. That takes longer than scoring a file.

    Only some of Parquet's types need pandas.
    """
    is_text = data is None or not _TEXT_SUFFIXES.isdisjoint(Path(data).suffixes)
    return _without("sklearn", *["pandas"] * is_text)


def scoring_lightly(model: str, data: str | None = None) -> AbstractContextManager[None]:
    """`reading_lightly`, unless the model comes from MLflow, which needs pandas."""
    return reading_lightly(data) if os.path.isdir(model) else nullcontext()
