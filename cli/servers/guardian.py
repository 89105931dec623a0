"""Runs a command, and ends it with all its descendants when standard input closes.

The input is a pipe from the process that wants the command, so it closes however that one dies.
"""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import psutil

GRACE_SECONDS = 20
SECONDS_BETWEEN_LOOKS = 2


def guard(command: list[str]) -> int:
    child = subprocess.Popen(command, stdin=subprocess.DEVNULL)
    family, ending = {psutil.Process(child.pid)}, threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: ending.set())

    def end_after(wait: Callable[[], object]) -> None:
        wait()
        ending.set()

    for wait in child.wait, partial(os.read, sys.stdin.fileno(), 1):
        threading.Thread(target=end_after, args=[wait], daemon=True).start()
    # Looked up all along, since the children of a process that has died can no longer be found.
    while not ending.wait(SECONDS_BETWEEN_LOOKS):
        family = _with_descendants(family)
    family = _with_descendants(family)
    _each(family, psutil.Process.terminate)
    deadline = time.monotonic() + GRACE_SECONDS
    while (family := _with_descendants(family)) and time.monotonic() < deadline:
        time.sleep(0.05)
    _each(family, psutil.Process.kill)
    return child.wait()


def _with_descendants(processes: set[psutil.Process]) -> set[psutil.Process]:
    """The processes that are still alive, with their descendants."""
    alive: set[psutil.Process] = set()
    for process in sorted(processes, key=lambda process: process.pid):
        with suppress(psutil.Error):
            if process not in alive and process.is_running() and process.status() != "zombie":
                alive |= {process, *process.children(recursive=True)}
    return alive


def _each(processes: set[psutil.Process], end: Callable[[psutil.Process], None]) -> None:
    for process in processes:
        with suppress(psutil.Error):
            end(process)


if __name__ == "__main__":
    sys.exit(guard(sys.argv[1:]))
