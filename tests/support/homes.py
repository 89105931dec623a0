"""Fixtures that keep a test's runs out of the working directory."""

import shutil
from functools import cache

import pytest

from lassoflow.tracking.store import mark_as_current, open_client


@cache
def empty_store(base):
    """Creating MLflow's database takes seconds, and copying one does not."""
    open_client(f"sqlite:///{base / 'empty.db'}").search_experiments()
    mark_as_current(base / "empty.db")  # or each copy would first be put through an upgrade
    return base / "empty.db"


@pytest.fixture(scope="module", autouse=True)
def home(tmp_path_factory):
    """One home for a test module."""
    folder = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LASSOFLOW_HOME", str(folder))
        patch.delenv("MLFLOW_TRACKING_URI", raising=False)
        shutil.copy(empty_store(tmp_path_factory.getbasetemp()), folder / "mlflow.db")
        yield folder
