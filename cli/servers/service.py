"""Servers as child processes on loopback, which never outlive the process that started them."""

import os
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from pathlib import Path

from lassoflow.core.errors import InputError
from lassoflow.core.home import home
from lassoflow.core.room import note_if_full

HOST = "127.0.0.1"
START_SECONDS = 300
# Loopback is never reached through the proxy that the environment may name.
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Service(AbstractContextManager["Service"]):
    """A child process that runs `python -m` with these arguments, and writes to a log file."""

    def __init__(self, name: str, arguments: list[str], env: Mapping[str, str], log: Path) -> None:
        self.name, self.log = name, log
        python = [sys.executable, "-P", "-m"]
        self._command = [*python, "lassoflow.cli.servers.guardian", *python, *arguments]
        self._env = {**os.environ, **env}
        self.start()

    def start(self) -> None:
        self.log.parent.mkdir(parents=True, exist_ok=True)
        with self.log.open("ab") as output:
            # In its own session it misses the terminal's Ctrl-C, so that we can stop in order.
            self._guardian = subprocess.Popen(
                self._command,
                env=self._env,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    @property
    def is_running(self) -> bool:
        return self._guardian.poll() is None

    def wait_until(self, is_ready: Callable[[], bool]) -> None:
        deadline = time.monotonic() + START_SECONDS
        while not is_ready():
            if not self.is_running or time.monotonic() > deadline:
                advice = note_if_full(self.log.parent) or f"; see {self.log}"
                raise OSError(f"{self.name} did not start{advice}")
            time.sleep(0.1)

    def stop(self) -> None:
        if self._guardian.stdin:
            self._guardian.stdin.close()
        self._guardian.wait()

    def __exit__(self, *_: object) -> None:
        self.stop()


def log_file(name: str) -> Path:
    return home() / "logs" / f"{name}.log"


def answers(url: str) -> bool:
    try:
        with _DIRECT.open(url, timeout=10):
            return True
    except OSError:
        return False


def free_port(wanted: int = 0, option: str = "") -> int:
    """`wanted` if nothing listens there, or any free port for 0."""
    with socket.socket() as probe:
        if os.name == "posix":  # else a server that has just stopped would seem to be there
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((HOST, wanted))
        except OSError as error:
            raise InputError(
                f"port {wanted} cannot be used ({error.strerror}); choose another with {option}"
            ) from None
        return int(probe.getsockname()[1])


def bypass_proxy() -> None:
    """From here on, this process and its children reach loopback without any proxy."""
    hosts = os.environ.get("no_proxy") or os.environ.get("NO_PROXY") or ""
    if hosts != "*":
        listed = ",".join(dict.fromkeys(filter(None, [*hosts.split(","), HOST, "localhost"])))
        os.environ.update(no_proxy=listed, NO_PROXY=listed)
