import json

import pytest
from rich.cells import cell_len

from lassoflow.models import Account
from lassoflow.models.folder import save_model
from support.accounts import awkward_case, shop


def shown(command, model, folder, *flags):
    save_model(model, folder / "model")
    return command("show", folder / "model", *flags).out


def test_it_gives_each_column_in_raw_units(command, tmp_path):
    model, _ = shop()
    lines = [" ".join(line.split()) for line in shown(command, model, tmp_path).splitlines()]
    assert lines[0].startswith("Scores are the log-odds of 'yes'.")
    first = lines[lines.index("column importance how it acts") + 1]
    assert first.startswith("size ")
    assert "rises from -" in first
    assert any(line.startswith("30 to 49 ") for line in lines)
    assert any("raised by great" in line for line in lines)
    found = json.loads(shown(command, model, tmp_path, "--json"))
    assert Account(**found).columns == model.account.columns


@pytest.mark.parametrize("kind", ["", "table steps rules classes shrunk", "table online"])
def test_users_text_is_safe_and_fits_the_terminal(command, tmp_path, kind):
    text = shown(command, (awkward_case(kind) if kind else shop())[0], tmp_path)
    assert "\x1b" not in text
    assert max(map(cell_len, text.splitlines())) <= 100
