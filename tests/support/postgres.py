"""A real PostgreSQL server, from the folder LASSOFLOW_TEST_POSTGRES or else from Debian's."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from lassoflow.cli.servers.service import HOST, free_port

INFRA = Path(__file__).parents[2] / "infra"
PASSWORD = "hunter2"
PROGRAMS = os.environ.get("LASSOFLOW_TEST_POSTGRES") or max(
    Path("/usr/lib/postgresql").glob("*/bin"), default=None
)


@pytest.fixture
def postgres():
    """Its port. PostgreSQL refuses to run as root, and no other user may enter pytest's folders."""
    if not PROGRAMS:
        pytest.skip("PostgreSQL is not installed")
    folder, port = Path(tempfile.mkdtemp()), free_port()
    user = "nobody" if os.geteuid() == 0 else None
    if user:
        shutil.chown(folder, user)

    def run(program, *arguments):
        command = [Path(PROGRAMS, program), *arguments]
        subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

    (folder / "password").write_text(PASSWORD)
    run("initdb", "-D", "data", "-U", "lassoflow", "--pwfile=password", "--auth-host=scram-sha-256")
    run("pg_ctl", "-D", "data", "-l", "log", "-o", f"-h {HOST} -p {port} -k {folder}", "start")
    try:
        shutil.copy(INFRA / "databases.sql", folder)
        run("psql", "-h", folder, "-p", str(port), "-f", "databases.sql", "postgres", "lassoflow")
        yield port
    finally:
        run("pg_ctl", "-D", "data", "-m", "fast", "stop")
        shutil.rmtree(folder)
