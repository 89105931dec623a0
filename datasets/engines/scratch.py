"""Room for the solvers' copies of the data: on the heap within a budget, on disk beyond it."""

import mmap
import os
import tempfile
import threading
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from lassoflow.core.errors import InputError
from lassoflow.core.memory import noted_map

_ALIGNMENT = 64
# Each map keeps a file open. So arrays share files, of which a new one adds an eighth to the rest.
_GROWTH_DIVISOR = 8


class Scratch:
    """An allocator, called as `np.empty`. Its files have no name, so a kill leaves none behind."""

    def __init__(self, folder: Path, heap_budget: int) -> None:
        self.folder = folder
        self.heap_left = heap_budget
        self.disk_used = 0
        self._newest: Callable[[], np.ndarray | None] = lambda: None
        self._taken = 0
        self._lock = threading.RLock()  # a finaliser may run while its own thread holds the lock

    def __call__(self, length: int, dtype: Any) -> np.ndarray:
        size = int(length) * np.dtype(dtype).itemsize
        with self._lock:
            if size > self.heap_left:
                return self._on_disk(size).view(dtype)
            return self._counted(np.empty(length, dtype), heap=size)

    def _counted(self, array: np.ndarray, heap: int = 0, disk: int = 0) -> np.ndarray:
        """Count an array against the budget until it and its views are gone."""
        self._count(heap, disk)
        weakref.finalize(array, self._count, -heap, -disk)
        return array

    def _count(self, heap: int, disk: int) -> None:
        with self._lock:
            self.heap_left -= heap
            self.disk_used += disk

    def _on_disk(self, size: int) -> np.ndarray:
        content, start = self._newest(), self._taken
        if content is None or start + size > len(content):
            content, start = self._new_file(max(size, self.disk_used // _GROWTH_DIVISOR)), 0
            self._newest = weakref.ref(self._counted(content, disk=len(content)))
        self._taken = start + size + -size % _ALIGNMENT
        return content[start : start + size]

    def _new_file(self, size: int) -> np.ndarray:
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryFile(dir=self.folder) as file:
                file.truncate(size)
                # Reserved now, a full disk is an error; found while writing, it kills the process.
                if hasattr(os, "posix_fallocate"):
                    os.posix_fallocate(file.fileno(), 0, size)
                return np.frombuffer(noted_map(mmap.mmap(file.fileno(), size)), np.uint8)
        except OSError as error:
            raise InputError(
                f"{self.folder}: no room for {size:,} bytes of working data ({error.strerror})"
            ) from error
