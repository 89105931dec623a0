import pytest

from lassoflow.datasets.ingestion import parts
from support.stores import Workshop


@pytest.fixture
def shop(tmp_path):
    return Workshop(tmp_path)


@pytest.fixture
def small_parts(monkeypatch):
    """Makes a few thousand rows span many blocks."""
    monkeypatch.setattr(parts, "PART_BYTES", 8000)
