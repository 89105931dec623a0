"""Fixtures that keep a test's runs out of the working directory."""

import pytest


@pytest.fixture(scope="module", autouse=True)
def home(tmp_path_factory):
    """One home for a test module, since a new MLflow store takes seconds to create."""
    folder = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LASSOFLOW_HOME", str(folder))
        patch.delenv("MLFLOW_TRACKING_URI", raising=False)
        yield folder
