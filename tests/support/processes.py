"""Starting other processes with settings of their own, waiting for them, and finding them."""

import os
import time
from contextlib import suppress

import psutil

PATIENCE = 300


def wait_for(condition):
    """The condition's first true value."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.2)
    return value


def clean_env(**settings):
    ours = ("PREFECT", "MLFLOW", "DASK", "LASSOFLOW")
    quiet = {"MLFLOW_DISABLE_TELEMETRY": "true", "PREFECT_SERVER_ANALYTICS_ENABLED": "false"}
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    return inherited | quiet | {name: str(value) for name, value in settings.items()}


def processes_of(home):
    """Every live process that was started for this home, orphans included."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get("LASSOFLOW_HOME") == str(home) and process.pid != os.getpid():
                found.append(process)
    return found
