"""`evaluate` judges a model only by rows that it has not learned, and counts their units."""

import json
import shutil

import pandas as pd
import pytest
from sklearn.metrics import log_loss

from lassoflow.flows.pipeline import train
from lassoflow.models import load_model
from support.nights import rows_of
from support.pipeline import additive_table, as_csv, quick_config

ROWS = additive_table(3000)


@pytest.fixture
def trained(nights):
    def run(rows, *overrides):
        settings = ["search.Cs=1", "xgboost.enabled=false", f"registry.name={nights.name}"]
        path = as_csv(rows, nights.folder, "learned.csv")
        return train(quick_config(path, *settings, *overrides, label="bought")).model

    return run


@pytest.fixture
def evaluate(command, tmp_path):
    def run(model, rows):
        return json.loads(command("evaluate", model, as_csv(rows, tmp_path), "--json").out)

    return run


@pytest.mark.parametrize("setting", ["seed=0", "registry.enabled=false", "split.group=shop"])
def test_learned_rows_are_left_out_and_counted(trained, evaluate, command, nights, setting):
    model = shutil.copytree(trained(ROWS[:1500], setting), nights.folder / "copy")
    expected = log_loss(ROWS["bought"][1500:], load_model(model).predict_proba(ROWS[1500:]))
    for source in [model, *[f"models:/{nights.name}@champion"] * (setting == "seed=0")]:
        found = evaluate(source, ROWS[1000:])
        assert (found["rows"], found["learned_rows"]) == (1500, 500)
        assert found["log_loss"] == pytest.approx(expected)
        assert "left out 500 of 2,000 rows, which the model has learned from" in found["warnings"]
    refused = command("evaluate", model, as_csv(ROWS[:700], nights.folder), status=2)
    assert "has learned from all 700 labelled rows" in refused.err


def test_a_common_pattern_is_no_learned_row(trained, evaluate, command, nights):
    coarse = ROWS[["bought", "colour"]]
    model = trained(coarse[:1500])
    assert evaluate(model, coarse[1500:])["rows"] == 1500
    assert "all 1,500" in command("evaluate", model, nights.folder / "learned.csv", status=2).err


def test_an_online_model_knows_its_rows(nights, evaluate):
    nights.update(0)
    assert evaluate(nights.folder / "learner", rows_of(0, 2))["learned_rows"] == 200


def width(found):
    low, high = found["intervals"]["log_loss"]
    return high - low


def test_copies_narrow_no_interval(trained, evaluate):
    model, once = trained(ROWS[:1200]), ROWS[2000:]
    copied = evaluate(model, pd.concat([once] * 4))
    assert width(copied) == pytest.approx(width(evaluate(model, once)), rel=0.05)


def test_days_that_differ_widen_the_interval(trained, evaluate):
    model, later = trained(rows_of(0, 9)), rows_of(10, 19)
    later["bought"] = later["bought"].mask(later.index // 200 % 2 == 0, "yes")
    mixed = later.assign(date=later["date"].sample(frac=1, random_state=0).to_numpy())
    assert width(evaluate(model, later)) > 3 * width(evaluate(model, mixed))
