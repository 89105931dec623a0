import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.processes import clean_env

ROOT = Path(__file__).parents[2]
CALLEE = """
from lassoflow.core.kernels import kernel

@kernel()
def answer():
    return {}
"""
CALLER = """
from lassoflow.callee import answer
from lassoflow.core.kernels import kernel

@kernel()
def doubled():
    return 2 * answer()
"""
PROGRAM = "from lassoflow.caller import doubled; print(doubled(), len(doubled.stats.cache_hits))"
# Says whether another writer would have to wait, as each index is read or written, as each file
# of code is written, and at the end.
WATCHING = """
import sys
from pathlib import Path
from lassoflow.caller import doubled
from lassoflow.core.storage import is_locked

def show(step):
    print(f"{step}:{is_locked(Path(doubled.stats.cache_path, 'kernels.lock'))}")

def watch(event, arguments):
    if event == "open" and str(arguments[0]).endswith(".nbi"):
        show("read")
    elif event == "os.rename" and (suffix := Path(arguments[1]).suffix) in (".nbi", ".nbc"):
        show(suffix)

sys.addaudithook(watch)
doubled()
show("end")
"""

pytestmark = pytest.mark.slow


@pytest.fixture
def printed(tmp_path):
    """Runs a program beside a package of two kernels, of which the inner one returns `answer`."""
    package = tmp_path / "lassoflow"
    shutil.copytree(ROOT / "core", package / "core", ignore=shutil.ignore_patterns("__pycache__"))
    (package / "caller.py").write_text(CALLER)

    def run(program, answer):
        (package / "callee.py").write_text(CALLEE.format(answer))
        command = [sys.executable, "-B", "-c", program]
        return subprocess.check_output(command, cwd=tmp_path, env=clean_env(), text=True).split()

    return run


def test_a_cached_kernel_follows_a_change_in_a_file_that_it_imports(printed):
    assert printed(PROGRAM, 1) == ["2", "0"]
    assert printed(PROGRAM, 1) == ["2", "1"]
    assert printed(PROGRAM, 21) == ["42", "0"]


def test_a_kernel_is_saved_under_a_lock_and_looked_up_without_one(printed):
    looking, saving = ["read:False"], ["read:True", ".nbi:True", ".nbc:True"]
    assert printed(WATCHING, 1) == [*looking * 2, *saving * 2, "end:False"]
