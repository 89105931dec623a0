"""Every command opens data the same way, and keeps its output apart from its input."""

import sys
from datetime import UTC, datetime

import pandas as pd
import pytest

from lassoflow.flows import score_batch
from lassoflow.models.folder import save_model
from support.pipeline import QUICK, additive_table, as_csv, as_flags
from support.trained import linear_model_of

FAST = ["--no-prefect", "--label", "bought", *as_flags(QUICK)]
AMBIGUOUS = "colour;size;noise;shop\nred;1,234;0;s1\n"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder, table = tmp_path_factory.mktemp("model"), additive_table(900)
    table["bought"] = table["bought"].replace("yes", "yes\x1b[2J")
    save_model(linear_model_of(as_csv(table, folder), label="bought"), folder)
    return folder


@pytest.fixture(autouse=True)
def inbox(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in").mkdir()
    as_csv(additive_table(400), tmp_path / "in", "a.csv")
    return tmp_path / "in"


@pytest.mark.parametrize("data", ["in", "in/*.csv", "in/a.csv"])
def test_output_never_replaces_input(command, model, inbox, data):
    before = (inbox / "a.csv").read_bytes()
    assert "the data itself" in command("predict", model, data, "--out", "in/a.csv", status=2).err
    assert (inbox / "a.csv").read_bytes() == before


@pytest.mark.parametrize(
    "arguments",
    [
        "predict {model} in --out in/new.csv",
        "predict {model} in/*.csv --out in/new.csv",
        "transform {model} in --out in/deep/new.npz",
        "select in --no-prefect --matrix in/new.parquet",
    ],
)
def test_output_is_never_the_next_runs_input(command, model, inbox, arguments):
    assert "would be read" in command(*arguments.format(model=model).split(), status=2).err
    assert [path.name for path in inbox.iterdir()] == ["a.csv"]


def test_a_model_saved_among_the_data_is_not_read_as_data(command):
    first, second = (command("select", "in", "--out", "in/model", *FAST) for _ in range(2))
    assert "ingest: done" in first.err
    assert "ingest: reused" in second.err


def test_data_settings_reach_every_command_that_scores(command, model, inbox):
    (inbox / "a.csv").write_text(AMBIGUOUS)
    (inbox.parent / "plain.csv").write_text(AMBIGUOUS.replace(",", ".").replace(";", ","))
    expected = command("predict", model, "plain.csv").out
    assert "data.decimal" in command("predict", model, "in", status=2).err
    assert command("predict", model, "in", "--set", "data.decimal=,").out == expected
    command("transform", model, "in", "--set", "data.decimal=,", "--out", "m.parquet")
    command("transform", model, "plain.csv", "--out", "plain.parquet")
    assert pd.read_parquet("m.parquet").equals(pd.read_parquet("plain.parquet"))
    scores = score_batch.fn(data="in", model=str(model), overrides=["data.decimal=,"])
    assert scores.out.read_text() == expected


def test_dates_are_filled_in_by_every_command(command, model, inbox):
    inbox.rename(f"{datetime.now(UTC):%Y}")
    assert "rows: 400" in command("inspect", "{date:%Y}", "--label", "bought").out
    assert len(command("predict", model, "{date:%Y}").out.splitlines()) == 401
    as_csv(additive_table(7).drop(columns="bought"), inbox.parent, f"{datetime.now(UTC):%Y}.csv")
    assert "7 rows" in command("transform", model, "{date:%Y}.csv", "--out", "m.npz").err


def test_a_terminal_gets_no_escapes_from_a_label(command, model, monkeypatch, capsys):
    assert "yes\x1b[2J" in command("predict", model, "in").out
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    shown = command("predict", model, "in").out
    assert "\x1b" not in shown
    assert r"yes\x1b[2J" in shown


@pytest.mark.parametrize(
    ("arguments", "setting"),
    [
        (["select", "in", *FAST], "threshold.value=0.3"),
        (["select", "in", *FAST], "search.form=reference"),
        (["update", "in", "--model", "online", *FAST[:3]], "features.min_count=3"),
        (["update", "in", "--model", "online", *FAST[:3]], "online.eta0=0.5"),
        (["predict", "{model}", "in"], "data.label=colour"),
    ],
)
def test_a_setting_that_does_not_apply_draws_a_warning(command, model, arguments, setting):
    printed = command(*(part.format(model=model) for part in arguments), "--set", setting)
    ignored = " ".join(line for line in printed.err.splitlines() if " ignored: " in line)
    assert setting.partition("=")[0] in ignored
