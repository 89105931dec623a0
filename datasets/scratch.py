"""Room for the solvers' copies of the data: on the heap within a budget, on disk beyond it."""

import mmap
import os
import tempfile
import threading
import weakref
from pathlib import Path
from typing import Any

import numpy as np

from lassoflow.solvers.errors import InputError


class Scratch:
    """Call it as `np.empty`. Its files have no name, so even a killed process leaves none."""

    def __init__(self, folder: Path, heap_budget: int) -> None:
        self.folder = folder
        self.heap_left = heap_budget
        self._lock = threading.RLock()

    def __reduce__(self) -> tuple[type, tuple[Path, int]]:
        return Scratch, (self.folder, self.heap_left)

    def __call__(self, length: int, dtype: Any) -> np.ndarray:
        size = int(length) * np.dtype(dtype).itemsize
        with self._lock:
            fits = size <= self.heap_left
            self.heap_left -= size * fits
        if not fits:
            return self._on_disk(size).view(dtype)
        array = np.empty(length, dtype)
        weakref.finalize(array, self._release, size)
        return array

    def _release(self, size: int) -> None:
        with self._lock:
            self.heap_left += size

    def _on_disk(self, size: int) -> np.ndarray:
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryFile(dir=self.folder) as file:
                file.truncate(size)
                # Reserved now, a full disk is an error; found while writing, it kills the process.
                if hasattr(os, "posix_fallocate"):
                    os.posix_fallocate(file.fileno(), 0, size)
                return np.frombuffer(mmap.mmap(file.fileno(), size), np.uint8)
        except OSError as error:
            raise InputError(
                f"{self.folder}: no room for {size:,} bytes of working data ({error.strerror})"
            ) from error
