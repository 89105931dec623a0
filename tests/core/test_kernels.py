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


@pytest.mark.slow
def test_a_cached_kernel_follows_a_change_in_a_file_that_it_imports(tmp_path):
    package = tmp_path / "lassoflow"
    shutil.copytree(ROOT / "core", package / "core", ignore=shutil.ignore_patterns("__pycache__"))
    (package / "caller.py").write_text(CALLER)

    def result_and_cache_hits(answer):
        (package / "callee.py").write_text(CALLEE.format(answer))
        command = [sys.executable, "-B", "-c", PROGRAM]
        return subprocess.check_output(command, cwd=tmp_path, env=clean_env(), text=True).split()

    assert result_and_cache_hits(1) == ["2", "0"]
    assert result_and_cache_hits(1) == ["2", "1"]
    assert result_and_cache_hits(21) == ["42", "0"]
