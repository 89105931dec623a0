"""Reaches the Prefect server that the environment names, or `up`'s, or starts a temporary one."""

import atexit
import importlib
import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from lassoflow.cli.servers.service import HOST, Service, answers, bypass_proxy, free_port, log_file
from lassoflow.core.errors import InputError, first_line, log
from lassoflow.core.home import (
    database_home,
    embedded_tracking_uri,
    home,
    private_folder,
    tracking_uri,
)
from lassoflow.core.redaction import redact
from lassoflow.core.room import note_if_full
from lassoflow.core.storage import is_locked, locked

# Our own progress and errors replace Prefect's console output; its UI still gets everything.
QUIET_CONSOLE = {"PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL"}
TEMPORARY_SERVER = {"PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false", "PREFECT_UI_ENABLED": "0"}


def connect() -> None:
    """Find or start a server. Call this before importing Prefect, which reads its settings once."""
    if not use_running_server("try --no-prefect"):
        _start_temporary_server()


@contextmanager
def explaining_failures() -> Iterator[None]:
    """Turn a failure of Prefect's server during a flow into a one-line error."""
    import httpx

    try:
        yield
    except httpx.HTTPError as error:
        advice = note_if_full(home() / "prefect") or "; try --no-prefect"
        raise OSError(f"Prefect's server failed: {first_line(error)}{advice}") from None


def use_running_server(advice: str) -> bool:
    """Point Prefect's client at a running server, and return whether there is one."""
    os.environ.update(QUIET_CONSOLE | dict(os.environ))
    if not os.environ.get("PREFECT_API_URL"):
        os.environ.update(_settings_of_up() or _settings_of_profile())
    if not (url := os.environ.get("PREFECT_API_URL")):
        return False
    if urlsplit(url).hostname in (HOST, "localhost"):
        bypass_proxy()
    from prefect.client.orchestration import get_client

    with get_client(sync_client=True) as client:
        if client.api_healthcheck() is not None:
            raise InputError(f"Prefect does not answer at {redact(url)}; {advice}")
    return True


def local_settings(port: int) -> dict[str, str]:
    """The environment of a server that keeps its database in our home, and of its clients."""
    bypass_proxy()
    folder = private_folder(database_home() / "prefect")  # it holds the webhook's URL
    return {"PREFECT_HOME": str(folder), "PREFECT_API_URL": f"http://{HOST}:{port}/api"}


def migration_lock() -> AbstractContextManager[None]:
    """Two servers that migrate one database at once both fail."""
    return locked(home() / "prefect.lock")


def up_lock() -> Path:
    """The file that `lassoflow up` keeps locked. `up_settings_file` is valid only meanwhile."""
    return home() / "up.lock"


def up_settings_file() -> Path:
    return home() / "up.json"


def _settings_of_up() -> dict[str, str]:
    is_up = up_settings_file().exists() and is_locked(up_lock())
    return dict(json.loads(up_settings_file().read_bytes())) if is_up else {}


def _settings_of_profile() -> dict[str, str]:
    """The server in Prefect's own files. Another process asks, as Prefect reads them only once."""
    folder = Path(os.environ.get("PREFECT_HOME") or "~/.prefect").expanduser()
    profiles = Path(os.environ.get("PREFECT_PROFILES_PATH") or folder / "profiles.toml")
    files = filter(Path.is_file, [profiles, *map(Path, ["prefect.toml", "pyproject.toml", ".env"])])
    if not any(re.search(rb"(?i)prefect_api_url|api\.url|api\]", f.read_bytes()) for f in files):
        return {}
    asked = "import prefect.settings as s; print(s.get_current_settings().api.url or '')"
    url = subprocess.run([sys.executable, "-Pc", asked], capture_output=True, text=True).stdout
    return {"PREFECT_API_URL": url.strip()} if url.strip() else {}


def _start_temporary_server() -> None:
    log.info("starting Prefect's temporary server (5 to 15 s; --no-prefect runs without it)")
    os.environ.update(local_settings(port := free_port()), PREFECT_UI_URL="")
    with migration_lock():
        server = Service(
            "Prefect's temporary server (--no-prefect runs without it)",
            ["lassoflow.cli.servers.prefect_app", str(port)],
            TEMPORARY_SERVER,
            log_file("prefect"),
        )
        # Registered before Prefect is imported, it runs after Prefect has sent its last events.
        atexit.register(server.stop)
        is_ready = partial(answers, f"{os.environ['PREFECT_API_URL']}/health")
        _warm_up()
        if not is_ready():  # there is time for what only `train` needs, too
            importlib.import_module("lassoflow.training.boosting")
        server.wait_until(is_ready)


def _warm_up() -> None:
    """Does the rest of the run's starting up while the server does its own."""
    importlib.import_module("lassoflow.flows.training")
    if tracking_uri() == embedded_tracking_uri():
        from lassoflow.tracking.store import STORE_ERRORS, open_client

        with suppress(*STORE_ERRORS):  # the run itself explains these
            open_client(tracking_uri())
