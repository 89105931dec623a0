"""The search's saved state, from which an interrupted run resumes."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import xxhash

from lassoflow.core.errors import log
from lassoflow.core.storage import pack_arrays, unpack_arrays, write_checked
from lassoflow.solvers.interface import Arrays


@dataclass
class Checkpoint:
    """Only the builder of the search's cache entry writes it, so it needs no lock of its own."""

    folder: Path
    every_seconds: float
    _saved_at: float = field(default_factory=time.monotonic)

    def load(self) -> Arrays | None:
        if not (file := self.folder / "state.npz").exists():
            return None
        with suppress(Exception):  # a damaged archive can fail in many ways, and all cost only time
            arrays = unpack_arrays(file.read_bytes())
            if str(arrays.pop("checksum")) == _checksum(arrays):
                log.info("search: resuming from a checkpoint")
                return arrays
        log.warning("the search's checkpoint is damaged, so the search starts again")
        return None

    def save_if_due(self, state: Callable[[], dict[str, np.ndarray]]) -> None:
        if time.monotonic() - self._saved_at >= self.every_seconds:
            arrays = state()
            arrays["checksum"] = np.array(_checksum(arrays))
            write_checked(self.folder / "state.npz", pack_arrays(arrays))
            self._saved_at = time.monotonic()


def _checksum(arrays: Arrays) -> str:
    return xxhash.xxh3_64_hexdigest(b"".join(k.encode() + v.tobytes() for k, v in arrays.items()))
