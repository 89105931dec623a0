"""A full disk ends a command with one line, whichever library meets it."""

import shutil
import subprocess
import sys

import mlflow
import pytest
from mlflow.exceptions import MlflowException
from sqlalchemy import Engine, event

from lassoflow.core.errors import InputError
from lassoflow.core.room import complaint, lack_of_room
from support.homes import empty_store
from support.pipeline import QUICK, additive_table, as_csv, as_flags
from support.processes import PATIENCE, clean_env

# From the start of the stage that it is given, no file can be written.
FILLING_UP = """
import logging, resource, sys
from lassoflow.cli.main import main

def fill(record, stage=sys.argv.pop(1)):
    if record.getMessage().startswith(stage):
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
    return True

logging.getLogger("lassoflow").addFilter(fill)
main()
"""


@pytest.mark.parametrize(
    ("stage", "said"), [("save:", "no room to write"), ("log:", "I/O error; the model is safe in")]
)
def test_a_run_that_cannot_write_ends_with_one_line(stage, said, home, tmp_path):
    rows, flags = as_csv(additive_table(600), tmp_path), as_flags([*QUICK, "xgboost.enabled=false"])
    arguments = [stage, "train", rows, "--label", "bought", "--no-prefect", *flags]
    ended = subprocess.run(
        [sys.executable, "-c", FILLING_UP, *arguments],
        env=clean_env(LASSOFLOW_HOME=home),
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    *_, before, last = ended.stderr.splitlines()
    assert ended.returncode in (1, 2)
    assert last.startswith("error: ")
    assert said in last
    assert before.startswith(("measure:", "save:", "log:")), ended.stderr


def test_results_that_cannot_be_printed_end_with_one_line(home):
    with open("/dev/full", "w") as full:
        ended = subprocess.run(
            [sys.executable, "-m", "lassoflow.cli", "--version"],
            env=clean_env(PYTHONUNBUFFERED=""),
            stdout=full,
            stderr=subprocess.PIPE,
            text=True,
        )
    (line,) = ended.stderr.splitlines()
    assert (ended.returncode, line[:23]) == (1, "error: no room to write")


def test_a_full_database_is_recognised_inside_the_error_of_mlflow(tmp_path, tmp_path_factory):
    def never_grow(connection, _record):
        connection.execute("PRAGMA max_page_count = 1")

    shutil.copy(empty_store(tmp_path_factory.getbasetemp()), tmp_path / "full.db")
    event.listen(Engine, "connect", never_grow)
    try:
        client = mlflow.MlflowClient(f"sqlite:///{tmp_path / 'full.db'}")
        with pytest.raises(MlflowException) as failure:
            [client.set_experiment_tag("0", f"k{k}", "x" * 4999) for k in range(500)]
    finally:
        event.remove(Engine, "connect", never_grow)
    assert complaint(failure.value).startswith("no room to write (database or disk is full); free")
    assert lack_of_room(InputError("'No space left on device' is not a number")) is None
