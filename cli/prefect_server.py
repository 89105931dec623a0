"""Reaches the Prefect server that the environment names, or starts a temporary one."""

import logging
import os

from filelock import FileLock

from lassoflow.configs.home import home
from lassoflow.solvers.errors import InputError
from lassoflow.tasks.redact import redact

log = logging.getLogger("lassoflow")

# Our own progress and errors replace Prefect's console output; its UI still gets everything.
LOGGING = {
    "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL",
    "PREFECT_LOGGING_EXTRA_LOGGERS": "lassoflow",
    "PREFECT_LOGGING_TO_API_WHEN_MISSING_FLOW": "ignore",
}
TEMPORARY_SERVER = {
    "PREFECT_SERVER_EPHEMERAL_ENABLED": "true",
    "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "300",
    "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
}


def connect() -> None:
    """Call it before anything imports Prefect, which reads its settings once."""
    _set_defaults(LOGGING)
    if url := os.environ.get("PREFECT_API_URL"):
        if _healthcheck() is not None:
            raise InputError(f"Prefect does not answer at {redact(url)}; try --no-prefect")
        return
    folder = home() / "prefect"
    folder.mkdir(parents=True, exist_ok=True)
    _set_defaults(TEMPORARY_SERVER | {"PREFECT_HOME": str(folder)})
    log.info("starting Prefect's temporary server (10 to 20 s; --no-prefect runs without it)")
    # Two servers that migrate one database at once both fail.
    with FileLock(home() / "prefect.lock"):
        if (problem := _healthcheck()) is not None:
            raise OSError(f"Prefect's temporary server did not start ({problem}); try --no-prefect")


def _set_defaults(settings: dict[str, str]) -> None:
    for name, value in settings.items():
        os.environ.setdefault(name, value)


def _healthcheck() -> Exception | None:
    from prefect.client.orchestration import get_client

    try:
        with get_client(sync_client=True) as client:
            return client.api_healthcheck()
    except RuntimeError as error:
        return error
