"""`lassoflow update`, in real processes where it matters."""

import json
import signal
import subprocess
import sys

import numpy as np
import pytest

from lassoflow.cli.main import run
from lassoflow.models import load_model
from support.online import Updated, assert_same_state, clicks, saved_learner
from support.pipeline import as_csv, as_flags, start_command

FILES, ROWS = 6, 500
SETTINGS = ["features.hashing=18", "compute.checkpoint_seconds=0", "online.trial_rows=100"]
# The real command, which dies with its third file learned and that state half written.
KILLED_WHILE_SAVING = """
import os, signal, sys
from lassoflow.cli.main import main

def kill(event, arguments):
    if event == "os.rename" and str(arguments[1]).endswith("setup.json"):
        saves.append(event)
        if len(saves) == 3:
            os.kill(os.getpid(), signal.SIGKILL)

saves = []
sys.addaudithook(kill)
main()
"""


@pytest.mark.long
def test_a_killed_update_and_two_reruns_at_once_give_the_uninterrupted_result(tmp_path, home):
    (inbox := tmp_path / "inbox").mkdir()
    for k in range(FILES):
        as_csv(clicks(ROWS, seed=k), inbox, f"{k:02}.csv")
    model, reference = tmp_path / "model", tmp_path / "reference"
    Updated(inbox, reference, "online.trial_rows=100")
    command = ["update", inbox, "--model", model, "--json", "--no-prefect", *as_flags(SETTINGS)]

    victim = subprocess.run(
        [sys.executable, "-c", KILLED_WHILE_SAVING, *map(str, command)], capture_output=True
    )
    assert victim.returncode == -signal.SIGKILL, victim.stderr
    saved = saved_learner(model).lanes.rows_seen
    assert saved == 2 * ROWS

    reruns = [start_command(*command, home=home) for _ in range(2)]
    outputs = [process.communicate(timeout=600) for process in reruns]
    assert [process.returncode for process in reruns] == [0, 0], outputs
    assert sorted(json.loads(out)["rows"] for out, _ in outputs) == [0, FILES * ROWS - saved]
    assert_same_state(model, reference)
    ours, theirs = load_model(model), load_model(reference)
    np.testing.assert_equal(ours.weights, theirs.weights)
    assert ours.feature_names == theirs.feature_names


def test_the_folder_is_a_model_for_the_other_commands(tmp_path, capsys):
    data, model = as_csv(clicks(), tmp_path), str(tmp_path / "model")
    assert run(["update", data, "--model", model, "--label", "label", "--no-prefect"]) == 0
    assert "Learned 400 rows from 1 file," in capsys.readouterr().out
    assert run(["predict", model, data]) == 0
    assert len(capsys.readouterr().out.splitlines()) == 401
    assert run(["export", model, "--format", "csv", "--out", str(tmp_path / "weights.csv")]) == 0
    assert "colour=black" in (tmp_path / "weights.csv").read_text()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--label", "lable"], "did you mean 'label'"),
        (["--label", "shop"], "two classes"),
        (["--set", "online.start=nowhere"], "no such model"),
        (["--set", "online.learner=sgd", "--set", "online.l2=100"], "below 1"),
    ],
)
def test_bad_input_is_refused_before_anything_starts(tmp_path, capsys, flags, message):
    data, model = as_csv(clicks(), tmp_path), tmp_path / "model"
    assert run(["update", data, "--model", str(model), *flags]) == 2
    assert message in capsys.readouterr().err
    assert not model.exists()
