"""Real servers for tests, on loopback and free ports. Import the `stack` fixture to use one."""

import json
import re
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import mlflow
import pytest

from lassoflow.cli.servers.service import HOST, Service, answers, free_port
from lassoflow.cli.servers.stack import MLFLOW_SERVER
from support.pipeline import additive_table
from support.processes import PATIENCE, clean_env, wait_for

NEVER = "0 0 29 2 *"
CONFIG = """
data: {path: rows.csv, label: bought}
search: {Cs: [0.1, 1]}
xgboost: {rounds: 10}
compute: {n_jobs: 1}
tracking: {experiment: shop}
"""


class Servers:
    """A Prefect server and an MLflow server, as their users reach them."""

    def __init__(self, folder, prefect_url, mlflow_url):
        self.folder, self.prefect_url, self.mlflow_url = folder, prefect_url, mlflow_url
        self.mlflow = mlflow.MlflowClient(mlflow_url, registry_uri=mlflow_url)
        self.env = clean_env(PREFECT_API_URL=f"{prefect_url}/api", PREFECT_HOME=folder / "client")

    def python(self, *arguments, **settings):
        """What it printed. It must succeed."""
        ended = subprocess.run(
            [sys.executable, *map(str, arguments)],
            cwd=self.folder,
            env=self.env | {name: str(value) for name, value in settings.items()},
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )
        assert ended.returncode == 0, ended.stdout + ended.stderr
        return ended.stdout

    def run(self, deployment, *options):
        """The real `prefect deployment run --watch`. Returns the flow run's id."""
        printed = self.python("-m", "prefect", "deployment", "run", deployment, "--watch", *options)
        return re.search(r"UUID: (\S+)", printed)[1]

    def api(self, path, body=None):
        method, url = "GET" if body is None else "POST", f"{self.prefect_url}/api/{path}"

        def answer():  # 503 asks for a retry: the database is busy
            response = httpx.request(method, url, json=body, timeout=PATIENCE)
            return response.status_code != 503 and response

        return wait_for(answer).raise_for_status().json()

    def submit(self, deployment, due=None, **parameters):
        path = f"deployments/{self.api(f'deployments/name/{deployment}')['id']}/create_flow_run"
        state = {"type": "SCHEDULED", "state_details": {"scheduled_time": due and due.isoformat()}}
        return self.api(path, {"parameters": parameters, "state": state})["id"]

    def state(self, flow_run):
        return self.api(f"flow_runs/{flow_run}")["state_type"]

    def final_state(self, flow_run):
        wait_for(lambda: self.state(flow_run) in ("COMPLETED", "FAILED", "CRASHED", "CANCELLED"))
        return self.state(flow_run)

    def mlflow_run(self, flow_run):
        experiments = [experiment.experiment_id for experiment in self.mlflow.search_experiments()]
        runs = self.mlflow.search_runs(experiments, f"tags.`prefect.flow_run_id` = '{flow_run}'")
        return runs[0] if runs else None


@contextmanager
def running_up(folder, *options):
    """`lassoflow up`, started in `folder`. Its process is `.process`, and its home `.home`."""
    command = [sys.executable, "-m", "lassoflow.cli", "up", "--cron", NEVER, *options]
    command += ["--update-cron", NEVER, "--prefect-port", "0", "--mlflow-port", "0"]
    env, output = clean_env(LASSOFLOW_HOME=folder / "home"), folder / "up.txt"
    with output.open("w") as file:
        process = subprocess.Popen(
            command,
            cwd=folder,
            env=env,
            stdout=file,
            stderr=file,
            # A test runner in the background ignores Ctrl-C, and its children would too.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
    try:
        wait_for(lambda: "Ctrl-C" in output.read_text() or process.poll() is not None)
        assert process.poll() is None, output.read_text()
        servers = Servers(folder, *re.findall(r"^\w+: +(http\S+)", output.read_text(), re.M))
        servers.process, servers.home, servers.output = process, folder / "home", output
        yield servers
    finally:
        process.terminate()
        process.wait(PATIENCE)


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    """`lassoflow up` on a small table, under the experiment and model name `shop`."""
    folder = tmp_path_factory.mktemp("stack")
    additive_table(2000).to_csv(folder / "rows.csv", index=False)
    (folder / "config.yaml").write_text(CONFIG)
    with running_up(folder, "--config", "config.yaml") as servers:
        yield servers


class MlflowServer(Service):
    """One that also stores the artifacts, as a team's does. It can be stopped and started."""

    def __init__(self, folder):
        port = free_port()
        self.url = f"http://{HOST}:{port}"
        arguments = ["mlflow", "server", "--host", HOST, "--port", str(port), "--workers", "1"]
        arguments += ["--backend-store-uri", f"sqlite:///{folder / 'server.db'}"]
        arguments += ["--artifacts-destination", str(folder / "served")]
        super().__init__("MLflow", arguments, MLFLOW_SERVER, folder / "mlflow.log")

    def wait(self):
        self.wait_until(lambda: answers(f"{self.url}/health"))
        return self


@contextmanager
def receiver(status=204):
    """The address of a server that notes the JSON of each request, and the list of those."""
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(
                json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "0")
            )
            self.send_response(status)
            self.end_headers()

        do_GET = do_POST

    with ThreadingHTTPServer((HOST, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://{HOST}:{server.server_port}", received
        finally:
            server.shutdown()
