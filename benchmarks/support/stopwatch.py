"""Times one solver's fits: a request on each line of input, a report on each line of output.

It compiles the solver once, then forks for each fit, so that a slow one can be stopped.
"""

import json
import multiprocessing
import os
import resource
import signal
import sys
import time
import warnings
from multiprocessing.connection import Connection
from typing import Any

import numpy as np
import scipy.sparse as sp

from benchmarks.support.contenders import CONTENDERS, CORES, Contender, Fit
from benchmarks.support.measuring import peak_bytes

FORK = multiprocessing.get_context("fork")
# A fit quicker than this is repeated, and its best time kept.
QUICK_SECONDS, REPEATS = 0.5, 3

_fit: Fit


def _call_fit(Cs: list[float]) -> Any:
    return _fit(Cs)


def fit_on_all_cores(fit: Fit, Cs: list[float], cores: str) -> sp.csr_matrix:
    if cores in ("threads", "one") or len(Cs) == 1:
        return sp.csr_matrix(fit(Cs))
    global _fit  # forked workers inherit it, with the data, and copy neither
    _fit = fit
    # Large C takes longest, so it goes first.
    shares = [[C] for C in Cs[::-1]] if cores == "values" else [Cs[k::CORES] for k in range(CORES)]
    shares = [share for share in shares if share]
    with FORK.Pool(CORES) as pool:
        coefs = sp.vstack(pool.map(_call_fit, shares, chunksize=1), format="csr")
    return coefs[np.argsort(np.concatenate(shares))]


def warm_up(contender: Contender) -> None:
    """Small fits, so that no solver is timed compiling or loading code."""
    rng = np.random.default_rng(0)
    values = sp.random(60, 20, density=0.3, format="csr", random_state=0)
    y = rng.integers(0, 2, 60).astype(float if contender.cores == "one" else int)
    for X in (values, values.sign()):
        for n_values in (1, 2, 4, 8, 16):
            contender.prepare(X, y, contender.loosest_tol)(np.geomspace(1, 2, n_values).tolist())


def timed_fit(contender: Contender, request: dict, parent: Connection) -> None:
    os.setpgid(0, 0)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # a solver's chatter is not a report
    warm_up(contender)
    X, y = sp.load_npz(request["file"]), np.load(request["file"])["y"]
    times: list[float] = []
    clock = time.process_time if contender.cores == "one" else time.perf_counter
    while len(times) < REPEATS and min(times, default=0) < QUICK_SECONDS:
        fit = contender.prepare(X, y, request["tol"])
        if not times:
            parent.send("started")
        if contender.cores == "one":  # its signal ends the process after so much CPU time
            signal.setitimer(signal.ITIMER_PROF, request["limit"] or 0)
        start = clock()
        coefs = fit_on_all_cores(fit, request["Cs"], contender.cores)
        times.append(clock() - start)
        signal.setitimer(signal.ITIMER_PROF, 0)
    sp.save_npz(request["out"], coefs, compressed=False)
    peak = max(peak_bytes(), resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)
    parent.send({"seconds": min(times), "peak_bytes": peak})


def serve(contender: Contender, request: dict) -> dict:
    ours, theirs = FORK.Pipe()
    process = FORK.Process(target=timed_fit, args=(contender, request, theirs))
    process.start()
    theirs.close()
    try:
        ours.recv()
        wait = None if contender.cores == "one" else request["limit"]
        return ours.recv() if ours.poll(wait) else {"stopped": request["limit"]}
    except EOFError:
        process.join()
        return {"stopped": request["limit"] if process.exitcode == -signal.SIGPROF else "failed"}
    finally:
        if process.is_alive():
            os.killpg(process.pid, signal.SIGKILL)
        process.join()


def main() -> None:
    warnings.simplefilter("ignore")
    contender = CONTENDERS[sys.argv[1]]
    # OpenMP's threads do not survive a fork, and the peers that start them compile nothing.
    if contender.cores == "one" or not contender.own_environment:
        warm_up(contender)
    for line in sys.stdin:
        print(json.dumps(serve(contender, json.loads(line))), flush=True)


if __name__ == "__main__":
    main()
