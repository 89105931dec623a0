"""The search's saved state, from which an interrupted run resumes."""

import shutil
import time
import zipfile
from collections.abc import Callable, Mapping

import numpy as np

from lassoflow.core.errors import log
from lassoflow.core.home import cache_root


class Checkpoint:
    """Only the holder of the search's keyed folder writes it, so it needs no lock of its own."""

    def __init__(self, key: str, every_seconds: float) -> None:
        self._file = cache_root() / "checkpoint" / key / "state.npz"
        self._every_seconds = every_seconds
        self._saved_at = time.monotonic()

    def load(self) -> dict[str, np.ndarray] | None:
        try:
            with self._file.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
                state = dict(arrays)
        except FileNotFoundError:
            return None
        except (ValueError, EOFError, zipfile.BadZipFile):
            log.warning("the search's checkpoint is damaged, so the search starts again")
            return None
        log.info("search: resuming from a checkpoint")
        return state

    def save_if_due(self, state: Callable[[], Mapping[str, np.ndarray]]) -> None:
        if time.monotonic() - self._saved_at < self._every_seconds:
            return
        self._file.parent.mkdir(parents=True, exist_ok=True)
        partial = self._file.with_name("partial.npz")
        np.savez(partial, allow_pickle=False, **state())
        partial.replace(self._file)
        self._saved_at = time.monotonic()

    def discard(self) -> None:
        shutil.rmtree(self._file.parent, ignore_errors=True)
