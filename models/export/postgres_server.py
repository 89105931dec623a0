"""The PostgreSQL server for a check: the user's own, or one that lasts as long as the check."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lassoflow.core.errors import InputError

_SERVER_VARIABLES = ("PGHOST", "PGHOSTADDR", "PGPORT", "PGDATABASE", "PGSERVICE")
_DEBIAN_PROGRAMS = Path("/usr/lib/postgresql")  # Debian keeps them off the PATH


@contextmanager
def postgres_server() -> Iterator[dict[str, Any]]:
    """The parameters of a connection. There are none if libpq's variables name a server."""
    if any(os.environ.get(name) for name in _SERVER_VARIABLES):
        yield {}
        return
    initdb = shutil.which("initdb") or max(_DEBIAN_PROGRAMS.glob("*/bin/initdb"), default=None)
    if initdb is None:
        raise InputError(
            "a check on PostgreSQL needs a server: name yours with PGHOST, PGUSER and PGDATABASE, "
            "or put initdb on the PATH"
        )
    user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
    # The server listens only on a socket in this folder, which no other user can enter.
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def run(program: str, *arguments: str) -> None:
            command = [str(Path(initdb).resolve().with_name(program)), "-D", "data", *arguments]
            try:
                subprocess.run(command, cwd=folder, user=user, check=True, capture_output=True)
            except (OSError, subprocess.CalledProcessError) as error:
                raise InputError(
                    f"{program} could not run a PostgreSQL server for the check ({error}); "
                    "name a server with PGHOST, PGUSER and PGDATABASE"
                ) from None

        run("initdb", "-U", "lassoflow", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
        run("pg_ctl", "-l", "log", "-o", f"-h '' -k '{folder}'", "start")
        try:
            yield {"host": folder, "user": "lassoflow", "dbname": "postgres"}
        finally:
            run("pg_ctl", "-m", "immediate", "stop")
