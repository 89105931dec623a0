"""Online learning refuses a number, and says what to do instead."""

import pytest

from lassoflow.core.errors import InputError
from lassoflow.models.folder import save_model
from support.amounts import policies, policy_models
from support.homes import home as home
from support.online import Updated
from support.pipeline import as_csv


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("online.l1=1", "the label has .* different numbers"),
        ("data.family=gamma", "data.family=gamma asks for a number"),
        ("data.exposure=age", "data.exposure asks for a number"),
        ("online.start={}", "the model to start from predicts a number"),
    ],
)
def test_a_number_is_refused(tmp_path, home, setting, cause):
    file, parent = as_csv(policies("gamma", 200), tmp_path), tmp_path / "parent"
    if "start" in setting:
        save_model(policy_models("gamma")["linear"], parent)
    with pytest.raises(InputError, match=f"take two classes, but {cause}.*use `lassoflow train`"):
        Updated(file, tmp_path / "model", setting.format(parent), label="premium")
