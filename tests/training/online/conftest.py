import pytest

from support.online import Updated, assert_same_state


@pytest.fixture
def inbox(tmp_path):
    (tmp_path / "inbox").mkdir()
    return tmp_path / "inbox"


@pytest.fixture
def model(tmp_path):
    return tmp_path / "model"


@pytest.fixture
def assert_learned(tmp_path_factory, model):
    """Asserts that the model is that of one pass over a table."""

    def check(table, *overrides):
        folder = tmp_path_factory.mktemp("reference")
        table.to_csv(folder / "all.csv", index=False)
        Updated(folder / "all.csv", folder / "model", *overrides)
        assert_same_state(model, folder / "model")

    return check
