"""On a first run, another process compiles the solvers while this one reads the data.

numba compiles on one thread, and hands over its results through its cache on disk. The other one
stops when this one reaches the solvers, so that no kernel is compiled twice.
"""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
from numba.core.event import Event, Listener, install_listener

from lassoflow.cli.servers.service import Service
from lassoflow.solvers.rows.executor import count_threads

_COMPILING = "numba:compile"


class _BeforeCompiling(Listener):
    """Calls a function with each kernel that numba has not found in its cache."""

    def __init__(self, function: Callable[[Any], object]) -> None:
        self._function = function

    def on_start(self, event: Event) -> None:
        self._function(event.data["dispatcher"])

    def on_end(self, event: Event) -> None:
        pass


@contextmanager
def compiling_ahead(n_jobs: int | None) -> Iterator[None]:
    """The other process starts only if a kernel is missing here, and there is a core for it."""
    other, may_start = ExitStack(), count_threads(n_jobs) > 1

    def react(kernel: Any) -> None:
        nonlocal may_start
        if kernel.py_func.__module__.startswith("lassoflow.solvers."):
            may_start = False
            other.close()
        elif may_start and kernel.stats.cache_path:
            may_start = False
            other.callback(Service("the compiler", [__name__], {}, Path(os.devnull)).stop)

    with other, install_listener(_COMPILING, _BeforeCompiling(react)):
        yield


def compile_solvers() -> None:
    """Solves made-up rows as a store would give them. What most runs need comes first."""
    from lassoflow.solvers.dispatch import open_solver
    from lassoflow.solvers.interface import SolverSettings
    from lassoflow.solvers.penalty import Penalty
    from lassoflow.solvers.rows.arrays import ArrayRows

    random = np.random.default_rng(0)
    X = sp.csr_matrix(random.random((400, 200)) < 0.05, dtype=np.float32)
    codes, penalty = (X[:, :20].getnnz(axis=1) > 0).astype(np.int32), Penalty(1.0)
    for values in X, X * np.float32(0.5):
        rows = ArrayRows(values, np.arange(2), codes, np.ones(len(codes)), n_jobs=1)
        with open_solver(rows, penalty, SolverSettings()) as solver:
            for count in 1, 2, 4, 8:
                start = solver.path(penalty, np.geomspace(0.5, 5, count))[0].weights
            solver.refine(penalty, start)


if __name__ == "__main__":
    # It ends between two kernels, and so never leaves one half written.
    stopped = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stopped.set())
    with install_listener(_COMPILING, _BeforeCompiling(lambda _: stopped.is_set() and sys.exit())):
        compile_solvers()
