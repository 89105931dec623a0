"""A Dask scheduler and workers on loopback, each a process of its own."""

import json
import subprocess
import sys
from contextlib import contextmanager

import dask.config
from distributed import Client

from support.processes import wait_for

ON_LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def impatient(seconds=2):
    return dask.config.set({"distributed.comm.timeouts.connect": f"{seconds}s"})


class Cluster:
    """`client` only watches: it is never the current one."""

    def __init__(self, folder):
        self.folder, self.workers = folder, []
        self._file = folder / "scheduler.json"
        self.scheduler = self._start("scheduler", "--port", "0")

    def _start(self, role, *options):
        command = [sys.executable, "-m", f"distributed.cli.dask_{role}", *ON_LOOPBACK, *options]
        with (self.folder / "log").open("ab") as log:
            return subprocess.Popen(
                [*command, "--scheduler-file", self._file], stderr=log, cwd=self.folder
            )

    def connect(self):
        wait_for(lambda: self._file.exists() and self._file.read_text().endswith("}"))
        self.address = json.loads(self._file.read_text())["address"]
        self.client = Client(self.address, set_as_default=False)

    def add_workers(self, *threads, memory_limit="0"):
        options = ["--no-nanny", "--memory-limit", memory_limit, "--local-directory", self.folder]
        self.workers += [self._start("worker", *options, "--nthreads", str(n)) for n in threads]
        wait_for(lambda: len(self.client.nthreads()) == len(self.workers))

    def kill_worker(self, pid):
        (worker,) = (worker for worker in self.workers if worker.pid == pid)
        self.workers.remove(worker)
        worker.kill()
        worker.wait()


@contextmanager
def running_cluster(folder, *threads):
    """With a worker for each count of threads."""
    cluster = Cluster(folder)
    try:
        cluster.connect()
        with cluster.client:
            cluster.add_workers(*threads)
            yield cluster
    finally:
        for process in [*cluster.workers, cluster.scheduler]:
            process.kill()
            process.wait()
