"""Whole runs on people's addresses and numbers show, log and save none of them."""

import re
import shutil

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

from lassoflow.flows.pipeline import select, update
from lassoflow.models import load_model
from lassoflow.tracking.registry.observed import ColumnCells
from support.homes import empty_store
from support.pipeline import QUICK, as_csv, as_flags, quick_config

PERSONAL = re.compile(r"qperson\d|qmail|198\.51\.\d+\.\d|(?<![\d.])55501\d{5}\b")


def people(first=0, n=1500):
    """Every fifth person mostly has the label 1. Each row gives one way to reach them."""
    rng = np.random.default_rng(0)
    who, way = first + rng.integers(40, size=n), rng.integers(3, size=n)
    table = {
        "label": (rng.random(n) < np.where(who % 5, 0.05, 0.9)) * 1,
        "email": np.where(way == 0, [f"qperson{k}@qmail.example" for k in who], ""),
        "ip": np.where(way == 1, [f"198.51.100.{k}" for k in who], ""),
        "note": [
            f"please ring me on 55501{k:05}" if w == 2 else "none"
            for k, w in zip(who, way, strict=True)
        ],
        "amount": rng.exponential(50, n).round(2),
    }
    return pd.DataFrame(table)


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    return as_csv(people(), tmp_path_factory.mktemp("data"))


def leaks_in(*folders):
    """By file, outside the private cache."""
    found = {}
    for file in (file for folder in folders for file in folder.rglob("*") if file.is_file()):
        is_table = file.suffix == ".parquet"
        text = str(pq.read_table(file).to_pydict()) if is_table else file.read_text("latin-1")
        if "cache" not in file.parts and (match := PERSONAL.search(text)):
            found[file] = match[0]
    return found


def test_no_command_shows_logs_or_saves_a_personal_value(
    command, rows, tmp_path_factory, monkeypatch
):
    out, home = tmp_path_factory.mktemp("out"), tmp_path_factory.mktemp("own-home")
    shutil.copy(empty_store(tmp_path_factory.getbasetemp()), home / "mlflow.db")
    monkeypatch.setenv("LASSOFLOW_HOME", str(home))
    strangers = as_csv(people(first=100), tmp_path_factory.mktemp("new"))
    flags = "--no-prefect", *as_flags([*QUICK, "features.columns.note=text"])
    printed = [
        command("inspect", rows),
        command("train", rows, "--out", out / "model", *flags),
        command("update", rows, "--model", out / "online", *flags),
        command("predict", out / "model", rows, "--explain", 3),
        command("predict", out / "model", strangers),
        command("show", out / "model"),
        command("show", out / "model", "--json"),
        command("export", out / "model", "--format", "csv", "--out", out / "weights.csv"),
    ]
    assert not PERSONAL.search(str(printed))
    assert not leaks_in(home, out)
    assert "(masked " in printed[4].err  # the warning that quotes values which training never saw
    for model in "model", "online":
        names = " ".join(load_model(out / model).feature_names)
        assert all(f"{start}(masked " in names for start in ("email=", "ip=", "note:"))


@pytest.mark.parametrize("learn", [select, update])
def test_the_setting_shows_the_values_and_changes_no_score(learn, rows, tmp_path):
    for masks in "true", "false":
        settings = "registry.enabled=false", f"features.mask_personal={masks}"
        learn(quick_config(rows, *settings), tmp_path / masks)
    masked, clear = load_model(tmp_path / "true"), load_model(tmp_path / "false")
    assert "email=qperson5@qmail.example" in set(clear.feature_names) - set(masked.feature_names)
    assert leaks_in(tmp_path / "false")
    assert len(set(masked.feature_names)) == clear.nnz
    np.testing.assert_array_equal(masked.predict_proba(rows), clear.predict_proba(rows))


def test_settings_name_a_masked_feature_in_either_form(rows, tmp_path):
    name = "email=qperson1@qmail.example"  # it tells little, so it is kept only without a penalty
    sparse = "search.Cs=0.001", "registry.enabled=false"
    select(quick_config(rows, *sparse, f'search.penalty_factors={{"{name}": 0}}'), tmp_path / "a")
    (mask,) = load_model(tmp_path / "a").feature_names
    assert mask.startswith("email=(masked ")
    select(quick_config(rows, *sparse, f'search.penalty_factors={{"{mask}": 0}}'), tmp_path / "b")
    assert load_model(tmp_path / "b").feature_names == [mask]
    config = quick_config(rows, "registry.enabled=false", f'online.trace=["{name}", "{mask}"]')
    traced = update(config, tmp_path / "online").learned.learner.traced
    assert traced[name] == traced[mask]


def test_a_profile_keeps_nobodys_phone_number_as_a_columns_range():
    numbers = np.array([5550104477.0, 5550187654.0])
    cells = ColumnCells(np.zeros(2, bool), np.arange(2), numbers, np.ones(2))
    assert (cells.profile().low, cells.profile().high) == (5550000000, 5551000000)


def test_a_model_keeps_no_number_of_a_phone_column_and_sql_names_the_setting(command, tmp_path):
    table = people()[["label", "email"]].assign(phone=5550104477 + np.arange(1500) % 40 * 131)
    config = quick_config(as_csv(table, tmp_path), "registry.enabled=false")
    select(config, model := tmp_path / "model")
    assert not leaks_in(model)
    refusal = command("export", model, "--format", "sql", "--out", tmp_path / "m.sql", status=2)
    assert "features.mask_personal=false" in refusal.err
