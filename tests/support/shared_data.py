"""The public data sets kept beside the checkout."""

from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3] / "shared" / "data"


def shared_path(name):
    """The path of a shared file, skipping the test where the data is absent."""
    path = ROOT / name
    if not path.exists():
        pytest.skip(f"needs ../shared/data/{name}")
    return path
