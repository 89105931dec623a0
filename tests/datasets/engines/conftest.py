import pytest


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("LASSOFLOW_HOME", str(tmp_path / "home"))
