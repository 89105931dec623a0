"""How much memory this process may use, and giving back the pages of mapped files."""

import ctypes
import mmap
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import psutil

T = TypeVar("T")

CGROUP_LIMITS = "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"
_SECONDS_BETWEEN_LOOKS = 0.02
_maps: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


def memory_limit() -> int:
    """The container's memory limit in bytes, or else the machine's memory."""
    limits = [psutil.virtual_memory().total]
    for file in CGROUP_LIMITS:
        with suppress(OSError, ValueError):  # it is absent, or says "max"
            limits.append(int(Path(file).read_text()))
    return min(limits)


def noted_map(content: T) -> T:
    """Notes the buffer of a whole mapped file, whose pages `resident_under` may then give back."""
    _maps[id(content)] = content
    return content


@contextmanager
def resident_under(limit: float) -> Iterator[None]:
    """Within it, a thread gives back mapped pages whenever the process holds over `limit` bytes.

    They stay in the system's cache. This is for supervisors, such as Dask's, that count them.
    """
    process, ended = psutil.Process(), threading.Event()

    def watch() -> None:
        while not ended.wait(_SECONDS_BETWEEN_LOOKS):
            if process.memory_info().rss > limit:
                _give_back_pages()

    (thread := threading.Thread(target=watch, daemon=True)).start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
        if process.memory_info().rss > limit:
            _give_back_pages()


def _give_back_pages() -> None:
    advise = ctypes.CDLL(None).madvise
    for reference in _maps.valuerefs():
        if content := reference():  # while it is held, nothing else can take its addresses
            start = np.frombuffer(content, np.uint8).ctypes.data
            advise(ctypes.c_void_p(start), ctypes.c_size_t(len(content)), mmap.MADV_DONTNEED)
