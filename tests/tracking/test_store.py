"""The embedded database, and the stores that may stand in for it."""

import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import mlflow
import pytest
from mlflow.exceptions import MlflowException

from lassoflow.core.errors import InputError
from lassoflow.core.home import embedded_tracking_uri
from lassoflow.models.load import load_model
from lassoflow.tracking.store import open_client
from support.homes import empty_store

KILLED_WHILE_MIGRATING = """
import os, sqlalchemy
from lassoflow.core.home import embedded_tracking_uri
from lassoflow.tracking.store import open_client

@sqlalchemy.event.listens_for(sqlalchemy.Engine, "after_cursor_execute")
def die(connection, cursor, statement, *rest):
    if "CREATE TABLE registered_models" in statement:
        os._exit(9)

open_client(embedded_tracking_uri())
"""


@pytest.fixture
def new_home(tmp_path, monkeypatch):
    monkeypatch.setenv("LASSOFLOW_HOME", str(tmp_path))
    return tmp_path


def experiments():
    return [found.name for found in open_client(embedded_tracking_uri()).search_experiments()]


def test_a_kill_while_the_database_is_made_does_no_harm(new_home):
    assert subprocess.run([sys.executable, "-c", KILLED_WHILE_MIGRATING]).returncode == 9
    assert experiments() == ["Default"]
    assert os.listdir(new_home) == ["mlflow.db"]


def test_half_a_database_from_an_earlier_release_is_set_aside(new_home):
    with closing(sqlite3.connect(new_home / "mlflow.db")) as database:
        database.executescript("CREATE TABLE experiments (a); CREATE TABLE registered_models (a);")
    assert experiments() == ["Default"]
    assert (new_home / "mlflow.db.unfinished").exists()


def test_a_database_of_an_older_mlflow_is_upgraded_and_kept(new_home):
    from alembic import command
    from mlflow.store.db.utils import _get_alembic_config

    first = new_home / "first.db"
    open_client(f"sqlite:///{first}").create_experiment("mine")
    command.downgrade(_get_alembic_config(f"sqlite:///{first}"), "-1")
    with (
        closing(sqlite3.connect(first)) as old,
        closing(sqlite3.connect(new_home / "mlflow.db")) as new,
    ):
        old.backup(new)
    assert sorted(experiments()) == ["Default", "mine"]
    assert (new_home / "mlflow.db.before-upgrade").exists()


def test_a_database_with_the_newest_schema_is_left_as_it_is(new_home):
    open_client(f"sqlite:///{new_home / 'first.db'}").create_experiment("mine")
    (new_home / "first.db").rename(new_home / "mlflow.db")
    assert sorted(experiments()) == ["Default", "mine"]
    assert not (new_home / "mlflow.db.before-upgrade").exists()


def test_a_home_that_a_database_url_would_misread_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("LASSOFLOW_HOME", str(tmp_path / "a%20b"))
    with pytest.raises(InputError, match="LASSOFLOW_HOME"):
        experiments()
    assert not (tmp_path / "a b").exists()


def test_every_page_of_registered_models_is_searched(nights, command):
    nights.name = "zebra"
    nights.train(13)
    for k in range(101):
        nights.client.create_registered_model(f"other-{k}")
    assert "Version 1 of zebra is in service" in command("champion").out


def test_the_registry_may_be_another_store(nights, tmp_path, home, monkeypatch):
    shutil.copy(empty_store(home.parent), tmp_path / "registry.db")
    monkeypatch.setenv("MLFLOW_REGISTRY_URI", uri := f"sqlite:///{tmp_path / 'registry.db'}")
    for last in 13, 14:
        assert nights.train(last, "registry.tolerance=100").decision.promoted
    aliases = (
        mlflow.MlflowClient(registry_uri=uri, tracking_uri=uri)
        .get_registered_model(nights.name)
        .aliases
    )
    assert int(aliases["champion"]) == 2
    assert load_model(f"models:/{nights.name}@champion").nnz
    with pytest.raises(MlflowException):
        _ = nights.holder


def test_an_artifact_stores_own_error_says_that_the_model_is_safe(nights, monkeypatch):
    def denied(*_):
        raise RuntimeError("Access Denied")

    monkeypatch.setattr(mlflow.MlflowClient, "log_model_artifacts", denied)
    with pytest.raises(OSError, match="Access Denied; the model is safe in"):
        nights.train(13)
