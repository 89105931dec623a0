"""`lassoflow up` and its deployments, driven as a team drives them. The tests share one stack."""

import json
import signal
import socket
import subprocess
import sys
import time
from datetime import UTC, datetime

import httpx
import pandas as pd
import psutil
import pytest
from filelock import FileLock
from mlflow.exceptions import MlflowException

from lassoflow.cli.main import run as command
from lassoflow.cli.servers.service import answers
from lassoflow.models import load_model
from support.pipeline import additive_table, as_csv, as_flags
from support.processes import PATIENCE, clean_env, processes_of, wait_for
from support.stack import NEVER, receiver
from support.stack import stack as stack

POOR = ["search.Cs=[0.004]", "xgboost.enabled=false"]
QUIET = ["--config", "config.yaml", "--cron", NEVER]
FOREIGN_FLOW = """
import logging, os, mlflow, prefect
import sklearn  # importing it sets variables for OpenMP
from prefect.settings import get_current_settings

def global_state():
    ours = logging.getLogger("lassoflow")
    return (
        dict(os.environ), get_current_settings().model_dump(), mlflow.get_tracking_uri(),
        mlflow.get_registry_uri(), mlflow.active_run().info.run_id,
        list(logging.root.handlers), logging.root.level, ours.handlers[:], ours.level,
    )

@prefect.flow
def theirs():
    mlflow.set_tracking_uri(os.environ["THEIR_SERVER"])
    mlflow.set_experiment("theirs")
    with mlflow.start_run() as run:
        before = global_state()
        from lassoflow.flows import select_features
        as_subflow = select_features("config.yaml")
        as_task = prefect.task(select_features.fn)("config.yaml")
        assert global_state() == before
        print("runs:", run.info.run_id, as_subflow.run_id, as_task.run_id)

theirs()
"""
BACKFILL = """
import datetime, prefect, sqlite3
from prefect.flow_engine import run_flow
from lassoflow.flows import select_features

@prefect.flow
def backfill():
    print("read:", select_features(*arguments).run.data_date)

arguments = "config.yaml", "day-{date-1}.csv", None, ["tracking.experiment=past"]
due = prefect.states.Scheduled(scheduled_time=datetime.datetime(2026, 3, 2, tzinfo=datetime.UTC))
with prefect.get_client(sync_client=True) as client:
    run_flow(backfill, client.create_flow_run(backfill, state=due))

own = "config.yaml", None, None, ["tracking.experiment=past", "tracking.keep_days=1"]
print("old:", select_features(*own).run_id)
with sqlite3.connect("home/mlflow.db") as database:
    database.execute(
        "UPDATE runs SET start_time = 0 WHERE experiment_id IN "
        "(SELECT experiment_id FROM experiments WHERE name = 'past')"
    )
flow_runs = database.execute(
    "SELECT value FROM tags NATURAL JOIN runs WHERE key = 'prefect.flow_run_id' AND start_time = 0"
    " ORDER BY end_time"
)
print("flow runs:", *(flow_run for flow_run, in flow_runs))
select_features(*own)
"""


def champion(stack):
    return stack.mlflow.get_model_version_by_alias("shop", "champion")


def of_flow_run(stack, kind, flow_run):
    return stack.api(f"{kind}/filter", {kind: {"flow_run_id": {"any_": [flow_run]}}})


def process_of(stack, flow_run):
    """The innermost one, which runs the flow itself."""
    found = []
    for process in psutil.Process(stack.process.pid).children(recursive=True):
        named = process.environ().get("PREFECT__FLOW_RUN_ID", "")
        found += [process] if named.replace("-", "") == flow_run.replace("-", "") else []
    return max(found, key=lambda process: process.memory_info().rss)


@pytest.fixture(scope="module")
def first(stack):
    return stack.run("train-l1/prod", "--param", f"overrides={json.dumps(POOR)}")


def test_up_registers_the_deployments_and_says_how_to_reach_them(stack):
    assert f"export PREFECT_API_URL={stack.prefect_url}/api\n" in stack.output.read_text()
    for name in ["train-l1/dev", "select-features/prod", "score-batch/prod"]:
        assert stack.api(f"deployments/name/{name}")["schedules"] == []
    prod = stack.api("deployments/name/train-l1/prod")
    for scheduled in prod, stack.api("deployments/name/update-online/prod"):
        assert scheduled["schedules"][0]["schedule"]["cron"] == NEVER
    assert prod["parameter_openapi_schema"]["properties"]["dev"]["type"] == "boolean"


def test_a_deployment_run_registers_its_model(stack, first):
    run = stack.mlflow_run(first)
    assert (run.info.status, run.data.params["search.Cs"]) == ("FINISHED", "[0.004]")
    assert (champion(stack).version, champion(stack).run_id) == ("1", run.info.run_id)


def test_the_flow_run_shows_stages_progress_and_results_and_links_both_ways(stack, first):
    run = stack.mlflow_run(first)
    shown = {found["key"]: found["data"] for found in of_flow_run(stack, "artifacts", first)}
    assert shown["progress"] == 100
    assert "| column | importance | how it acts |" in shown["result"]
    assert f"{stack.mlflow_url}/#/experiments/1/runs/{run.info.run_id}" in shown["mlflow-run"]
    assert f"({stack.prefect_url}/runs/flow-run/{first})" in run.data.tags["mlflow.note.content"]
    assert any("search: done" in line["message"] for line in of_flow_run(stack, "logs", first))

    def stages():
        return {task["name"] for task in of_flow_run(stack, "task_runs", first)}

    wait_for(lambda: stages() >= {"ingest", "search", "refine", "log", "register"})


@pytest.fixture(scope="module")
def nightly(stack, first):
    """A run that the schedule starts on an overlapping window, while the next has to wait."""
    moved_on = pd.concat([additive_table(2000)[700:], additive_table(700, seed=1)])
    moved_on.to_csv(stack.folder / "rows.csv", index=False)

    def scheduled(state):
        runs = stack.api("flow_runs/filter", {})
        return [run["id"] for run in runs if run["auto_scheduled"] and run["state_name"] == state]

    with FileLock(stack.home / "registry.lock"):  # keeps the run from finishing
        often = ["--config", "config.yaml", "--cron", "* * * * * */10"]  # the sixth is seconds
        stack.python("-m", "lassoflow.cli", "deploy", *often)
        wait_for(lambda: scheduled("Running") and scheduled("AwaitingConcurrencySlot"))
        (flow_run,) = scheduled("Running")
        prod = stack.api("deployments/name/train-l1/prod")["id"]
        stack.api(f"deployments/{prod}/pause_deployment", {})
        for waiting in stack.api("flow_runs/filter", {}):
            if waiting["state_type"] == "SCHEDULED":
                stack.api(f"flow_runs/{waiting['id']}/set_state", {"state": {"type": "CANCELLED"}})
    assert stack.final_state(flow_run) == "COMPLETED"
    return flow_run


def test_the_schedule_fires_without_overlap_and_a_better_model_wins(stack, nightly):
    assert champion(stack).run_id == stack.mlflow_run(nightly).info.run_id
    assert "no worse than version 1" in champion(stack).tags["lassoflow.reason"]


def test_a_worse_model_is_refused_while_the_champion_scores_a_window(stack, nightly, monkeypatch):
    best, rows = champion(stack).version, additive_table(50, seed=2).drop(columns="bought")
    rows[:20].to_csv(stack.folder / "new-2026-02-27.csv", index=False)
    rows[20:].to_csv(stack.folder / "new-2026-03-01.csv", index=False)
    worse = stack.submit("train-l1/prod", overrides=POOR)
    due = datetime(2026, 3, 2, tzinfo=UTC)
    paths = {"data": "new-{date-3..date-1}.csv", "out": "out/{date}.csv"}
    scoring = stack.submit("score-batch/prod", due, **paths)
    assert [stack.final_state(run) for run in (worse, scoring)] == ["COMPLETED"] * 2
    assert stack.mlflow_run(worse).data.tags["lassoflow.decision"] == "held"
    assert champion(stack).version == best

    monkeypatch.setenv("LASSOFLOW_HOME", str(stack.home))
    (scores,) = (stack.folder / "out").glob("*.csv")
    assert scores.name == "2026-03-02.csv"
    expected = load_model("models:/shop@champion").predict_proba(rows)[:, 1]
    assert pd.read_csv(scores)["probability"].tolist() == pytest.approx(expected)
    assert stack.mlflow_run(scoring).data.params["model"] == f"models:/shop/{best}"


@pytest.mark.long
def test_a_cancelled_run_and_a_killed_one_end_as_killed_and_leave_no_process(stack):
    with FileLock(stack.home / "registry.lock"):
        cancelled, killed = runs = [stack.submit("train-l1/dev") for _ in range(2)]
        wait_for(lambda: all(map(stack.mlflow_run, runs)))
        processes = [process_of(stack, run) for run in runs]
        stack.api(f"flow_runs/{cancelled}/set_state", {"state": {"type": "CANCELLING"}})
        processes[1].kill()
        assert stack.final_state(cancelled) == "CANCELLED"
        assert stack.final_state(killed) == "CRASHED"
        wait_for(lambda: {stack.mlflow_run(run).info.status for run in runs} == {"KILLED"})
        wait_for(lambda: not any(process.is_running() for process in processes))
    params = stack.mlflow_run(killed).data.params
    assert (params["registry.name"], params["tracking.experiment"]) == ("shop-dev", "shop-dev")


@pytest.mark.long
def test_a_profile_leads_to_the_server_past_a_proxy_and_a_hold_can_fail(stack):
    (profile := stack.folder / "profile").mkdir()
    (profile / "profiles.toml").write_text(
        f'active = "team"\n[profiles.team]\nPREFECT_API_URL = "{stack.prefect_url}/api"\n'
    )
    rows = additive_table(600)
    leak = as_csv(rows.assign(copy=rows["bought"]), stack.folder, "copy.csv")
    settings = as_flags([*POOR[1:], "search.Cs=1", "registry.fail_on_hold=true"])
    settings += as_flags(["features.keep_leaks=true"])
    env = clean_env(PREFECT_HOME=profile, LASSOFLOW_HOME=stack.folder / "elsewhere")
    env = {name: value for name, value in env.items() if not name.lower().endswith("_proxy")}
    with receiver() as (proxy, received), receiver(400) as (hook, refused):
        stack.python("-m", "lassoflow.cli", "deploy", *QUIET, "--webhook", f"{hook}/hunter2")
        ended = subprocess.run(
            [sys.executable, "-m", "lassoflow.cli", "train", leak, "--label", "bought", *settings],
            env=env | {"HTTP_PROXY": proxy},
            capture_output=True,
            text=True,
        )
    assert (ended.returncode, received) == (3, []), ended.stderr
    assert "is HELD" in ended.stdout
    failed = stack.api("flow_runs/filter", {"flow_runs": {"state": {"type": {"any_": ["FAILED"]}}}})
    assert [run["state_name"] for run in failed] == ["Held"]

    assert len(refused) == 1
    assert "the alert about the held model was not sent: the webhook answered 400" in ended.stderr

    def failed_tasks():
        tasks = of_flow_run(stack, "task_runs", failed[0]["id"])
        return [task["name"] for task in tasks if task["state_type"] == "FAILED"]

    assert wait_for(failed_tasks) == ["notify"]
    assert "hunter2" not in str([ended.stderr, of_flow_run(stack, "logs", failed[0]["id"])])


@pytest.mark.long
def test_a_subflow_reads_its_parents_day_and_only_our_own_flow_runs_expire(stack):
    additive_table(1200).to_csv(stack.folder / "day-2026-03-01.csv", index=False)
    places = {"LASSOFLOW_HOME": stack.home, "MLFLOW_TRACKING_URI": stack.mlflow_url}
    printed = stack.python("-c", BACKFILL, **places)
    said = dict(line.split(": ") for line in printed.splitlines())
    assert said["read"] == "2026-03-01"
    with pytest.raises(MlflowException, match="not found"):
        stack.mlflow.get_run(said["old"])
    subflow, ours = said["flow runs"].split()
    left = stack.api("flow_runs/filter", {"flow_runs": {"id": {"any_": [subflow, ours]}}})
    assert [flow_run["id"] for flow_run in left] == [subflow]
    kinds = "artifacts", "logs", "task_runs"
    wait_for(lambda: not any(of_flow_run(stack, kind, ours) for kind in kinds))


@pytest.mark.long
def test_a_long_run_keeps_its_slot_and_the_next_starts_after_the_server_is_killed(stack):
    limit = stack.api("deployments/name/train-l1/prod")["global_concurrency_limit"]["id"]
    slot = f"v2/concurrency_limits/{limit}"

    def server():
        children = psutil.Process(stack.process.pid).children(recursive=True)
        return [child for child in children if child.cmdline()[-6:-4] == ["server", "start"]][-1]

    with FileLock(stack.home / "registry.lock"):
        brief = {"slot_decay_per_second": 0.5}
        httpx.patch(f"{stack.prefect_url}/api/{slot}", json=brief).raise_for_status()
        interrupted = stack.submit("train-l1/prod", overrides=POOR)
        wait_for(lambda: stack.mlflow_run(interrupted))
        time.sleep(2)  # by when a slot that nobody renews is free for good
        wait_for(lambda: stack.api(slot)["active_slots"] == 1)
        (killed := server()).kill()
        killed.wait(PATIENCE)
        wait_for(lambda: answers(f"{stack.prefect_url}/api/health"))
    assert stack.final_state(stack.submit("train-l1/prod", overrides=POOR)) == "COMPLETED"


@pytest.mark.long
def test_selection_nests_in_a_foreign_flow_and_changes_none_of_its_settings(stack):
    (stack.folder / "theirs.py").write_text(FOREIGN_FLOW)
    printed = stack.python("theirs.py", THEIR_SERVER=stack.mlflow_url, LASSOFLOW_HOME=stack.home)
    theirs, *ours = map(stack.mlflow.get_run, printed.split("runs:")[1].split()[:3])
    for run in ours:
        assert run.data.tags["mlflow.parentRunId"] == theirs.info.run_id
        assert (run.info.experiment_id, run.info.status) == (theirs.info.experiment_id, "FINISHED")


def test_a_port_or_home_in_use_gets_a_clear_message(stack, monkeypatch, capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        assert command(["up", "--prefect-port", "0", "--mlflow-port", port]) == 2
    assert f"port {port} cannot be used" in capsys.readouterr().err
    monkeypatch.setenv("LASSOFLOW_HOME", str(stack.home))
    assert command(["up", "--prefect-port", "0", "--mlflow-port", "0"]) == 2
    assert "already running" in capsys.readouterr().err


def test_ctrl_c_stops_everything(stack):
    assert len(processes_of(stack.home)) > 3
    stack.process.send_signal(signal.SIGINT)
    assert stack.process.wait(PATIENCE) == 0
    assert processes_of(stack.home) == []
