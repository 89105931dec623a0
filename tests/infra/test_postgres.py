"""The compose stack's own commands, as local processes on a real PostgreSQL.

Opt in by setting LASSOFLOW_TEST_POSTGRES to the folder that holds `initdb`.
"""

import os
import shlex
from contextlib import ExitStack

import pytest
import yaml

from lassoflow.cli.servers.service import HOST, Service, answers, free_port
from support.pipeline import additive_table
from support.postgres import INFRA, PASSWORD
from support.postgres import postgres as postgres
from support.stack import CONFIG, NEVER, Servers

pytestmark = pytest.mark.skipif(
    not os.environ.get("LASSOFLOW_TEST_POSTGRES"), reason="set LASSOFLOW_TEST_POSTGRES to opt in"
)


def test_a_deployment_trains_and_registers_on_postgres_and_dask(postgres, tmp_path):
    import psycopg

    additive_table(2000).to_csv(tmp_path / "rows.csv", index=False)
    (tmp_path / "config.yaml").write_text(CONFIG)
    prefect, mlflow, dask = free_port(), free_port(), free_port()
    text = (INFRA / "compose.yaml").read_text()
    for there, here in {
        "@postgres:5432": f"@{HOST}:{postgres}",
        "//prefect:": f"//{HOST}:",
        "//mlflow:": f"//{HOST}:",
        "//dask-scheduler:": f"//{HOST}:",
        "0.0.0.0": HOST,
        "dask scheduler": f"dask scheduler --host {HOST}",
        "dask worker": f"dask worker --host {HOST}",
        "--no-dashboard": f"--no-dashboard --dashboard-address {HOST}:0",
        "4200": str(prefect),
        "5000": str(mlflow),
        "8786": str(dask),
        "${DASK_THREADS:-2}": "1",
        "destination /artifacts": f"destination {tmp_path / 'artifacts'}",
        "${POSTGRES_PASSWORD:?choose a password for the database}": PASSWORD,
    }.items():
        assert there in text
        text = text.replace(there, here)
    services = yaml.safe_load(text)["services"]
    servers = Servers(tmp_path, f"http://{HOST}:{prefect}", f"http://{HOST}:{mlflow}")
    homes = {"LASSOFLOW_HOME": str(tmp_path / "home"), "PREFECT_HOME": str(tmp_path / "prefect")}

    def start(name):
        command, env = shlex.split(services[name]["command"]), services[name].get("environment", {})
        env = {key: value for key, value in env.items() if value is not None}
        return running.enter_context(Service(name, command, env | homes, tmp_path / f"{name}.log"))

    schema = services["mlflow-schema"]
    servers.python("-m", *shlex.split(schema["command"]), **schema["environment"])
    with ExitStack() as running:
        started = {name: start(name) for name in ["prefect", "mlflow", "dask-scheduler"]}
        started["prefect"].wait_until(lambda: answers(f"{servers.prefect_url}/api/health"))
        started["mlflow"].wait_until(lambda: answers(f"{servers.mlflow_url}/health"))
        start("dask-worker")
        servers.python("-m", "lassoflow.cli", "deploy", "--config", "config.yaml", "--cron", NEVER)
        start("worker")
        for overrides in '["search.Cs=[0.004]", "xgboost.enabled=false"]', "[]":
            flow_run = servers.run("train-l1/prod", "--param", f"overrides={overrides}")
        champion = servers.mlflow.get_model_version_by_alias("shop", "champion")
        assert champion.run_id == servers.mlflow_run(flow_run).info.run_id
        assert "no worse than version 1" in champion.tags["lassoflow.reason"]

    for database, query, expected in [
        ("prefect", "select count(*) from flow_run where state_type = 'COMPLETED'", 2),
        ("mlflow", "select version from registered_model_aliases", 2),
    ]:
        with psycopg.connect(
            f"postgresql://lassoflow:{PASSWORD}@{HOST}:{postgres}/{database}"
        ) as db:
            assert db.execute(query).fetchall() == [(expected,)]
    assert "Receive client connection" in (tmp_path / "dask-scheduler.log").read_text()
