"""The embedded database appears whole or not at all."""

import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from lassoflow.core.home import embedded_tracking_uri
from lassoflow.tracking.store import open_client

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
