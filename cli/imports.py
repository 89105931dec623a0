"""Keeps a library from loading an optional one that the command never uses.

Arrow loads pandas, XGBoost scikit-learn, MLflow Polars and numba cffi, only because they are
installed, which adds half to the time of a small `predict`. None of the four requires the other, so
it then runs just as on a machine that lacks it. Nothing here touches a library: `sys.meta_path` is
Python's own hook. A library may remember what it found absent, so this is for commands alone, whose
process ends with them.
"""

import gc
import os
import sys
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from importlib import import_module
from importlib.abc import MetaPathFinder

_TEXT_SUFFIXES = ".csv", ".tsv", ".jsonl", ".svm", ".vw"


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
    if "mlflow" in sys.modules:  # the command runs within another program
        return
    with _without("sklearn", "polars"):
        import_module("xgboost")
        import_module("mlflow")
    gc.freeze()  # their objects last, so no collection need search them


def reading_lightly(data: str | None) -> AbstractContextManager[None]:
    """Only a text file on this machine is sure to need none of them.

    Some of Parquet's types need pandas, and the driver of a database or a bucket may need anything.
    """
    is_text = data is None or (
        "://" not in data and data.removesuffix(".gz").endswith(_TEXT_SUFFIXES)
    )
    return _without("sklearn", *("pandas", "cffi") * is_text)


def scoring_lightly(model: str, data: str | None = None) -> AbstractContextManager[None]:
    """`reading_lightly`, unless the model comes from MLflow, which needs pandas."""
    return reading_lightly(data) if os.path.isdir(model) else nullcontext()
