"""The best time of a few runs, and a process's peak memory."""

import resource
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np


def best_seconds(
    *works: Callable[[], object], rounds: int, clock: Callable[[], float] = time.perf_counter
) -> np.ndarray:
    """They take turns, so that a busy spell falls on all alike. Only a first round compiles."""
    seconds = np.empty((rounds, len(works)))
    for turn, at in np.ndindex(seconds.shape):
        started = clock()
        works[at]()
        seconds[turn, at] = clock() - started
    return seconds.min(axis=0)


def peak_bytes() -> int:
    """Of this process. A child's `ru_maxrss` starts at its parent's, so the kernel is asked."""
    status = Path("/proc/self/status")
    if not status.exists():  # macOS counts bytes
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return int(status.read_text().partition("VmHWM:")[2].split()[0]) * 1024
