"""The local stack of `lassoflow up`: Prefect, its worker, and MLflow over the embedded store."""

import json
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from filelock import Timeout

from lassoflow.cli.servers import prefect_server
from lassoflow.cli.servers.service import HOST, Service, answers, free_port, log_file
from lassoflow.configs.schedule import Plan
from lassoflow.core.errors import InputError, log
from lassoflow.core.home import embedded_tracking_uri, home
from lassoflow.core.storage import locked, write_checked

# A service that stops this often in a row, each time soon after its start, is given up on.
MOST_RESTARTS, STEADY_SECONDS = 3, 300
# MLflow's job runners serve features that we do not use, and each takes a process.
MLFLOW_SERVER = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
WORKER = {"PREFECT_WORKER_QUERY_SECONDS": "2"}


@dataclass(frozen=True)
class Stack:
    prefect_url: str
    mlflow_url: str
    deployments: list[str]
    services: list[Service]

    def keep_running(self) -> None:
        """Restarts what stops, until an exception such as Ctrl-C's ends it."""
        stops: dict[Service, list[float]] = {service: [] for service in self.services}
        while True:
            time.sleep(1)
            for service in (service for service in self.services if not service.is_running):
                now = time.monotonic()
                stops[service] = [at for at in stops[service] if now - at < STEADY_SECONDS] + [now]
                if len(stops[service]) > MOST_RESTARTS:
                    raise OSError(f"{service.name} keeps stopping; see {service.log}")
                log.warning(f"{service.name} stopped, and is being restarted; see {service.log}")
                service.stop()
                service.start()


@contextmanager
def running_stack(plan: Plan, prefect_port: int, mlflow_port: int) -> Iterator[Stack]:
    with ExitStack() as running:
        try:
            running.enter_context(locked(prefect_server.up_lock(), wait=False))
        except Timeout:
            raise InputError(f"lassoflow up is already running for {home()}") from None
        (settings_file := prefect_server.up_settings_file()).unlink(missing_ok=True)
        if prefect_port == mlflow_port != 0:
            raise InputError("--prefect-port and --mlflow-port must differ")
        prefect_port = free_port(prefect_port, "--prefect-port")
        mlflow_port = free_port(mlflow_port, "--mlflow-port")
        prefect_url, mlflow_url = (f"http://{HOST}:{port}" for port in (prefect_port, mlflow_port))
        settings = prefect_server.local_settings(prefect_port) | {
            "PREFECT_UI_URL": prefect_url,
            "LASSOFLOW_MLFLOW_UI_URL": mlflow_url,
        }
        os.environ.update(settings, LASSOFLOW_HOME=str(home()), MLFLOW_TRACKING_URI=mlflow_url)
        log.info("starting Prefect and MLflow (10 to 40 s)")
        with prefect_server.migration_lock():
            prefect = running.enter_context(_prefect(prefect_port))
            mlflow = running.enter_context(_mlflow(mlflow_port))

            from lassoflow.flows import deployments

            deployments.schedules_of(plan)  # a mistake in them need not wait for the servers
            prefect.wait_until(lambda: answers(f"{prefect_url}/api/health"))
        names = deployments.deploy(plan)
        deployments.clear_interrupted_runs(plan.pool)
        # Entered last, it stops first, while both servers can still hear how its runs ended.
        worker = running.enter_context(_worker(plan.pool))
        mlflow.wait_until(lambda: answers(f"{mlflow_url}/health"))
        worker.wait_until(lambda: deployments.has_worker(plan.pool, _worker_name()))
        # Other commands in this home read the file, and so use these servers.
        write_checked(settings_file, json.dumps(settings).encode())
        running.callback(settings_file.unlink, missing_ok=True)
        yield Stack(prefect_url, mlflow_url, names, [prefect, mlflow, worker])


def _prefect(port: int) -> Service:
    arguments = ["prefect", "server", "start", "--host", HOST, "--port", str(port)]
    # Its sign-up dialog would cover the page that a run's link opens.
    settings = {"PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false"}
    # On disk, so that a run outlives a restart of the server.
    leases = "prefect.server.concurrency.lease_storage.filesystem"
    settings["PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE"] = leases
    return Service("Prefect's server", arguments, settings, log_file("prefect"))


def _mlflow(port: int) -> Service:
    """Artifacts stay plain files, so the home reads the same with the server and without."""
    from lassoflow.tracking.store import embedded_artifacts, open_client

    open_client(embedded_tracking_uri())  # creates the database under our lock
    arguments = ["mlflow", "server", "--host", HOST, "--port", str(port), "--workers", "1"]
    arguments += ["--backend-store-uri", embedded_tracking_uri(), "--no-serve-artifacts"]
    arguments += ["--default-artifact-root", embedded_artifacts()]
    return Service("MLflow's server", arguments, MLFLOW_SERVER, log_file("mlflow"))


def _worker(pool: str) -> Service:
    arguments = ["prefect", "worker", "start", "--pool", pool, "--name", _worker_name()]
    return Service("Prefect's worker", arguments, WORKER | dict(os.environ), log_file("worker"))


def _worker_name() -> str:
    return f"lassoflow-up-{os.getpid()}"
