"""What a run survives. The processes and servers are real."""

import json
import os
import re
import shutil
import signal
import sqlite3
import sys
import time
from contextlib import ExitStack, closing
from types import SimpleNamespace

import httpx
import mlflow
import numpy as np
import pandas as pd
import pytest
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from lassoflow.cli.servers.service import HOST, Service, answers, free_port
from lassoflow.core.home import tracking_uri
from lassoflow.flows import pipeline
from lassoflow.models import load_model
from lassoflow.tracking.retention import expire_runs
from lassoflow.tracking.store import open_client
from support.dying import train_until
from support.pipeline import QUICK, additive_table, as_csv, as_flags, quick_config, start_command
from support.processes import PATIENCE, processes_of, wait_for
from support.stack import MlflowServer


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    return as_csv(additive_table(1500), tmp_path_factory.mktemp("data"))


@pytest.fixture(scope="module")
def running_server(tmp_path_factory):
    with MlflowServer(tmp_path_factory.mktemp("mlflow")) as server:
        yield server.wait()


@pytest.fixture
def server(running_server, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", running_server.url.replace("//", "//ann:hunter2@"))
    return running_server


def parents(uri, experiment="lassoflow"):
    client = mlflow.MlflowClient(uri)
    runs = client.search_runs([client.get_experiment_by_name(experiment).experiment_id])
    assert "RUNNING" not in {run.info.status for run in runs}
    return [run for run in reversed(runs) if "mlflow.parentRunId" not in run.data.tags]


@pytest.mark.long
def test_after_a_kill_at_any_stage_a_rerun_does_only_what_is_left(rows, home, tmp_path):
    config = quick_config(rows, "compute.checkpoint_seconds=0", label="bought")
    record, done = tmp_path / "messages.json", []
    for moment, finished_by_then in [
        ("ingest", None),
        ("build", "ingest"),
        ("search: pass 4", "build"),
        ("refine", "search"),
        ("xgboost", "refine"),
        ("models", "xgboost refit measure"),
        ("log: logging", "save"),
        ("register: comparing", None),
        (None, None),
    ]:
        assert train_until(config, moment, home, record) == (-signal.SIGKILL if moment else 0)
        messages = json.loads(record.read_text())
        assert [m.partition(":")[0] for m in messages if ": reused in" in m] == done
        done += finished_by_then.split() if finished_by_then else []
        if moment == "refine":
            assert "search: resuming from a checkpoint" in messages
            assert not any(message.startswith("search: pass 1,") for message in messages)
    assert [run.info.status for run in parents(tracking_uri())] == ["KILLED"] * 8 + ["FINISHED"]

    survivor = load_model("models:/lassoflow@champion")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("lassoflow.tasks.stage.cache_root", lambda: tmp_path / "cache")
        undisturbed = pipeline.train(config)
    assert "search" not in undisturbed.run.reused
    # A resumed search takes other steps, so the promise is the gap and not the same weights.
    assert survivor.fit.C == undisturbed.selection.fit.C
    assert survivor.fit.objective == pytest.approx(undisturbed.selection.fit.objective, rel=1e-3)


@pytest.mark.long
def test_a_long_outage_of_mlflow_loses_nothing_and_a_short_one_is_waited_out(
    rows, server, home, monkeypatch, capsys
):
    config = quick_config(rows, "seed=1", label="bought")
    save = pipeline.save
    with monkeypatch.context() as patch:
        patch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")
        patch.setattr(pipeline, "save", lambda *given: (server.stop(), save(*given))[1])
        with pytest.raises(OSError, match="does not answer; the model is safe in") as failure:
            pipeline.train(config)
    saved = load_model(re.search(r"safe in (.*), and", str(failure.value))[1])

    # The rerun starts while the server is still down, and gets to logging long before it is up.
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "9")
    monkeypatch.setattr(pipeline, "save", lambda *given: (save(*given), server.start())[0])
    result = pipeline.train(config)
    assert set(result.run.reused) >= {"ingest", "build", "search", "refine", "xgboost", "save"}
    assert [run.info.status for run in parents(server.url)] == ["FAILED", "FINISHED"]
    np.testing.assert_array_equal(load_model("models:/lassoflow@champion").weights, saved.weights)

    files = [file for top in (home, server.log.parent) for file in top.rglob("*") if file.is_file()]
    assert not [file for file in files if b"hunter2" in file.read_bytes()]
    assert "hunter2" not in str([failure.value, capsys.readouterr()])


def test_mlflow_serves_the_champion_on_raw_rows(rows, server, tmp_path):
    result = pipeline.train(quick_config(rows, "registry.name=served", label="bought"))
    new = additive_table(20, seed=3).drop(columns="bought")
    new.loc[0, ["colour", "size"]] = "", None
    url = f"http://{HOST}:{(port := free_port())}"
    arguments = ["mlflow", "models", "serve", "-m", "models:/served@champion"]
    arguments += ["--env-manager", "local", "--host", HOST, "--port", str(port)]
    path = {"PATH": os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])}
    with Service("serving", arguments, path, tmp_path / "serving.log") as serving:
        serving.wait_until(lambda: answers(f"{url}/ping"))
        body = {"dataframe_records": json.loads(new.to_json(orient="records"))}
        answer = httpx.post(f"{url}/invocations", json=body, timeout=PATIENCE).raise_for_status()
    served, model = pd.DataFrame(answer.json()["predictions"]), load_model(result.model)
    assert served["probability"].tolist() == pytest.approx(model.predict_proba(new)[:, 1])
    assert served["prediction"].tolist() == model.predict(new).tolist()
    assert list(served) == ["prediction", "probability", "model_version"]
    assert set(served["model_version"]) == {"served/1"}


@pytest.mark.parametrize("runs_are", ["in the home", "on a server"])
def test_the_registry_may_be_on_a_second_server(rows, running_server, runs_are, home, tmp_path):
    name, url = runs_are.replace(" ", "-"), running_server.url
    with ExitStack() as held:
        patch = held.enter_context(pytest.MonkeyPatch.context())
        if runs_are == "on a server":
            shutil.copy(home / "mlflow.db", tmp_path / "server.db")  # it starts sooner
            patch.setenv(
                "MLFLOW_TRACKING_URI", held.enter_context(MlflowServer(tmp_path)).wait().url
            )
        patch.setenv("MLFLOW_REGISTRY_URI", url)
        settings = [f"registry.name={name}", f"tracking.experiment={name}", "search.Cs=1"]
        config = quick_config(rows, *settings, "xgboost.enabled=false", label="bought")
        _, second = (pipeline.train(config) for _ in range(2))
        assert "no worse than version 1" in second.decision.reason
        champion = mlflow.MlflowClient(url, url).get_model_version_by_alias(name, "champion")
        assert (champion.version, champion.run_id) == ("2", second.run_id)
        weights = load_model(f"models:/{name}@champion").weights
        np.testing.assert_array_equal(weights, load_model(second.model).weights)

        # What has expired goes from both servers, with its files.
        later = time.time() + 3 * 86_400
        patch.setattr("lassoflow.tracking.retention.time", SimpleNamespace(time=lambda: later))
        mlflow.MlflowClient(url, url).delete_model_version_tag(name, "2", "lassoflow.replaced")
        source = mlflow.MlflowClient(url, url).get_model_version(name, "1").source
        tracker = open_client(tracking_uri())
        assert expire_runs(tracker, config, tracker.get_run(second.run_id), days=2) == 1
        assert not get_artifact_repository(source, tracking_uri()).list_artifacts()
        assert load_model(f"models:/{name}@champion").nnz
        assert [run.info.run_id for run in parents(tracking_uri(), name)] == [second.run_id]


@pytest.mark.long
def test_two_runs_that_start_together_on_a_new_home_both_finish(rows, tmp_path):
    arguments = ["train", rows, "--label", "bought", *as_flags(QUICK), "--json"]
    processes = [start_command(*arguments, home=tmp_path) for _ in range(2)]
    outputs = [process.communicate(timeout=PATIENCE) for process in processes]
    assert [process.returncode for process in processes] == [0, 0], outputs
    decisions = [json.loads(out)["registry"] for out, _ in outputs]
    assert {(d["version"], d["holder"]) for d in decisions} == {(1, None), (2, 1)}
    for database in "mlflow.db", "prefect/prefect.db":
        with closing(sqlite3.connect(tmp_path / database)) as connection:
            assert connection.execute("pragma integrity_check").fetchall() == [("ok",)]
    assert processes_of(tmp_path) == []


def test_the_temporary_server_does_not_outlive_a_killed_command(rows, tmp_path):
    with start_command("train", rows, "--label", "bought", home=tmp_path) as process:
        wait_for(lambda: len(processes_of(tmp_path)) >= 3)  # with its guardian and the server
        process.kill()
    wait_for(lambda: not processes_of(tmp_path))
