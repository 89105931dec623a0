import pytest

from lassoflow.datasets.readers import limits
from support.reading import write


@pytest.fixture
def file(tmp_path):
    return lambda content, name="data": write(tmp_path / name, content)


@pytest.fixture
def small_batches(monkeypatch):
    """A few kilobytes then span many batches, and reach past the sample."""
    monkeypatch.setattr(limits, "BATCH_BYTES", 1024)
    monkeypatch.setattr(limits, "SAMPLE_BYTES", 512)
