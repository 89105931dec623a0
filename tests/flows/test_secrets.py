"""Passwords reach no record of a run, and other users cannot read its raw rows."""

import os
import sqlite3
import stat
from contextlib import closing

import mlflow
import pytest

from lassoflow.core.home import private_folder, tracking_uri
from lassoflow.flows.pipeline import select, update
from lassoflow.tracking.tracker import tracked_run
from support.pipeline import additive_table, as_csv, quick_config


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


def files_holding(word, *folders):
    files = [file for folder in folders for file in folder.rglob("*") if file.is_file()]
    assert files
    return [file for file in files if word in file.read_bytes()]


@pytest.fixture
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


@pytest.mark.parametrize(
    ("url", "logged"),
    [
        ("postgresql://ann:12/two sesame@db/shop", "postgresql://db/shop"),
        ("postgresql://db/shop?options=-c a=b&password=two sesame", "postgresql://db/shop"),
        ("mssql+pyodbc:///?odbc_connect=DRIVER={SQL Server};PWD=sesame", "mssql+pyodbc:///"),
        ("https://example.com/my rows.csv?sig=sesame", "https://example.com/my rows.csv"),
    ],
)
def test_a_runs_settings_are_logged_without_their_passwords(home, url, logged):
    with tracked_run(quick_config(url), "train-l1") as tracker:
        pass
    run = mlflow.MlflowClient(tracking_uri()).get_run(tracker.run_id)
    assert run.data.params["data.path"] == logged
    assert not files_holding(b"sesame", home)


def test_training_and_updating_from_a_database_keep_no_password(home, tmp_path, caplog):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as database:
        additive_table(1200).to_sql("sales", database, index=False)
    # SQLite ignores the option.
    url = f"sqlite:///{tmp_path}/shop.db?password=open sesame"
    config = quick_config(url, "data.query=SELECT * FROM sales", label="bought")
    results = select(config, tmp_path / "batch"), update(config, tmp_path / "online")
    assert not files_holding(b"sesame", home, tmp_path)
    assert "sesame" not in str([result.summary() for result in results]) + caplog.text


def test_raw_rows_are_closed_to_others_and_models_follow_the_umask(home, tmp_path, usual_umask):
    (home / "cache").mkdir(exist_ok=True)
    (home / "cache").chmod(0o755)  # as an earlier release left it
    config = quick_config(as_csv(additive_table(1200), tmp_path), label="bought")
    select(config, tmp_path / "batch")
    update(config, tmp_path / "stream")
    assert mode_of(home / "cache") == mode_of(tmp_path / "stream/online") == 0o700
    for model in tmp_path / "batch", tmp_path / "stream":
        assert mode_of(model) == mode_of(model / "featurizer") == 0o755
        assert (
            mode_of(model / "model.json")
            == mode_of(model / "featurizer/definitions.parquet")
            == 0o644
        )


@pytest.mark.parametrize(("before", "after"), [(0o2775, 0o2770), (0o775, 0o700), (0o2755, 0o2700)])
def test_only_a_folder_that_is_shared_on_purpose_stays_open_to_its_group(tmp_path, before, after):
    tmp_path.chmod(before)
    assert mode_of(private_folder(tmp_path)) == after
