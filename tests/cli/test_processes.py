"""The commands in processes of their own, with Prefect's real temporary server."""

import io
import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest
from sklearn.metrics import log_loss

from support.pipeline import QUICK, additive_table, as_csv, as_flags, start_command


def query(database, sql):
    with closing(sqlite3.connect(database)) as connection:
        return connection.execute(sql).fetchall()


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    return as_csv(additive_table(1000), folder), as_csv(additive_table(300, 1), folder, "test.csv")


@pytest.fixture(scope="module")
def runs(files, home):
    """A good run and one that fails in a late stage, started together."""
    shared = [files[0], "--label", "bought", *as_flags([*QUICK, f"data.test={files[1]}"])]
    config, writer = os.pipe()  # which can be read only once
    os.write(writer, b"threshold: {value: 0.3}")
    os.close(writer)
    processes = [
        start_command(
            "train", *shared, "--json", "--config", "/dev/stdin", home=home, stdin=config
        ),
        start_command("select", *shared, "--set", "choice.max_bytes=1", home=home),
    ]
    os.close(config)
    return [(*process.communicate(timeout=600), process.returncode) for process in processes]


def test_each_stage_is_a_task_of_the_flow(runs, home):
    out, err, status = runs[0]
    assert status == 0, err
    tasks = query(
        home / "prefect" / "prefect.db",
        "select t.name from task_run t join flow_run r on r.id = t.flow_run_id"
        " join flow f on f.id = r.flow_id where f.name = 'train-l1' and r.state_type = 'COMPLETED'",
    )
    stages = set(json.loads(out)["seconds"]) - {"log"}  # the last task may not be recorded yet
    assert {name for (name,) in tasks} >= stages


def test_the_flow_runs_on_the_config_that_the_command_loaded(runs):
    assert json.loads(runs[0][0])["test"]["linear"]["threshold"] == 0.3


def test_an_input_error_inside_a_flow_is_one_line(runs, home):
    out, err, status = runs[1]
    assert (status, out) == (2, "")
    assert err.splitlines()[-1].startswith("error: no model fits the budget")
    assert "Traceback" not in err
    states = query(home / "prefect" / "prefect.db", "select state_type from flow_run")
    assert sorted(states) == [("COMPLETED",), ("FAILED",)]


def test_both_runs_reach_mlflow_with_their_flow_run(runs, home):
    linked = query(
        home / "mlflow.db",
        "select status from runs join tags using (run_uuid) where key = 'prefect.flow_run_id'",
    )
    assert sorted(linked) == [("FAILED",), ("FINISHED",)]


def test_a_new_process_gives_trainings_own_probabilities(runs, files, home):
    result = json.loads(runs[0][0])
    out, _ = start_command("predict", result["model"], files[1], home=home).communicate()
    loss = log_loss(pd.read_csv(files[1])["bought"], pd.read_csv(io.StringIO(out))["probability"])
    assert loss == pytest.approx(result["test"][result["champion"]]["log_loss"], rel=1e-12)


def test_light_commands_load_no_heavy_library(runs, files, tmp_path):
    released = Path(__file__).parents[1] / "formats" / "0.2.0"
    commands = [
        ["--help"],
        ["predict", json.loads(runs[0][0])["model"], files[1], "--explain", "2"],
        ["predict", str(released / "xgboost"), str(released / "rows.csv"), "--explain", "2"],
        ["show", str(released / "xgboost")],
        ["export", str(released / "xgboost"), "--format=python", "--out", str(tmp_path / "m.py")],
        ["inspect", files[0]],
    ]
    script = (
        "import sys; from lassoflow.cli.main import run\n"
        f"assert not any(run(command) for command in {commands})\n"
        "sys.exit(' '.join({'prefect', 'mlflow', 'sklearn', 'pandas'} & set(sys.modules)) or 0)"
    )
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
