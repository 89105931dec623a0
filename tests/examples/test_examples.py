import json
import os
import runpy
import subprocess
import sys
from pathlib import Path

import mlflow
import pytest

HERE = Path(__file__).parent
EXAMPLES = HERE.parents[1] / "examples"


def test_the_selector_in_a_pipeline(capsys):
    runpy.run_path(str(EXAMPLES / "sklearn_pipeline.py"))
    *names, score = capsys.readouterr().out.splitlines()
    assert 2 <= len(names) <= 10
    assert any("worst" in name for name in names)
    assert float(score.removeprefix("test AUC: ")) > 0.95


def test_byte_ngrams_recover_the_signatures(capsys):
    runpy.run_path(str(EXAMPLES / "byte_ngrams.py"))
    kept, verdict, cause = capsys.readouterr().out.splitlines()
    assert r"\xde\xad\xbe\xef" in kept
    assert r"\xca\xfe\xba\xbe" in kept
    assert "flagged" in verdict
    assert r"\xca\xfe\xba\xbe" in cause


@pytest.fixture(scope="module")
def foreign(tmp_path_factory):
    """The other project has its own MLflow store and Prefect home."""
    folder = tmp_path_factory.mktemp("foreign")
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("PREFECT_API")}
    own = {
        "PREFECT_HOME": str(folder / "prefect"),
        "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "300",
    }
    finished = subprocess.run(
        [sys.executable, HERE / "watch_settings.py", EXAMPLES / "foreign_flow"],
        cwd=folder,
        env=inherited | own,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert finished.returncode == 0, finished.stderr
    score, seen = finished.stdout.splitlines()
    assert float(score.removeprefix("test AUC: ")) > 0.95
    return json.loads(seen)


def test_select_features_nests_under_the_foreign_flow_and_run(foreign):
    assert foreign["is subflow"] == {"nightly": False, "select-features": True}
    client = mlflow.MlflowClient(foreign["before"]["mlflow"][0])
    theirs, ours = client.get_run(foreign["before"]["active run"]), client.get_run(foreign["run"])
    assert ours.data.tags["mlflow.parentRunId"] == theirs.info.run_id
    assert ours.info.experiment_id == theirs.info.experiment_id
    assert (theirs.info.status, ours.info.status) == ("FINISHED", "FINISHED")
    assert list(theirs.data.metrics) == ["forest_auc"]


def test_select_features_changes_no_global_setting(foreign):
    assert foreign["after"] == foreign["before"]
