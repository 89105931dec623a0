"""The second process of a first run, each in a program whose numba cache is empty."""

import subprocess
import sys

import pytest

from support.processes import clean_env

PROGRAM = """
import os, sys, time
from pathlib import Path

import numpy as np, psutil, pyarrow as pa
from lassoflow.cli.compiling import compiling_ahead
from lassoflow.datasets.features.hashing import hash_strings
from lassoflow.solvers.rows.shard import margins
from lassoflow.solvers.rows.csr import CsrBlock
import scipy.sparse as sp

def others():
    print(min(1, len(psutil.Process().children())))

cache, X = Path(os.environ["NUMBA_CACHE_DIR"]), sp.csr_matrix(np.eye(2, dtype=np.float32))
with compiling_ahead(int(sys.argv[1])):
    others()
    hash_strings(pa.array([b"a"], pa.large_binary()))
    others()
    while psutil.Process().children() and not any(cache.glob("rows_*/*.nbi")):
        time.sleep(0.1)
    print(margins([CsrBlock.from_scipy(X, np.zeros(2), np.ones(2))], X[:1], 1.0).sum())
    others()
"""


@pytest.mark.parametrize(("n_jobs", "started"), [(1, "0"), (2, "1")])
def test_it_compiles_solvers_on_a_spare_core_until_they_are_needed(tmp_path, n_jobs, started):
    command, env = [sys.executable, "-c", PROGRAM, str(n_jobs)], clean_env(NUMBA_CACHE_DIR=tmp_path)
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=300)
    assert done.stdout.split() == ["0", started, "3.0", "0"], done.stderr
