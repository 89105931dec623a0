"""An online model's folder: a model as `predict` reads it, and under `online/` its state.

The state is a numbered folder that appears by one rename, with the learner and the ledger both in
it. The model is derived from the state, so a rerun can always publish it again.
"""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import xxhash
from filelock import FileLock, Timeout

from lassoflow.datasets.folders import filling
from lassoflow.datasets.manifest import write_checked
from lassoflow.models.folder import MANIFEST, check_destination, read_model, save_model
from lassoflow.models.model import Model
from lassoflow.solvers.errors import InputError
from lassoflow.tasks.online.stream import Setup
from lassoflow.tasks.stage import log


class OnlineFolder:
    def __init__(self, path: Path) -> None:
        self.path = path.expanduser().absolute()
        self._own = self.path / "online"
        self.rejects = self._own / "rejects"
        self.replaced = self._own / "replaced"  # the model that was here before the first update
        self._logged = self._own / "logged"

    @contextmanager
    def locked(self) -> Iterator[None]:
        """One update at a time. The system frees the lock of a process that was killed."""
        check_destination(self.path)
        self._own.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self._own / "lock")
        try:
            held = lock.acquire(blocking=False)
        except Timeout:
            log.info(f"waiting for another update of {self.path}")
            held = lock.acquire()
        with held:
            yield

    @property
    def state(self) -> Path | None:
        """The newest saved state."""
        return max(self._own.glob("state-" + "[0-9]" * 9), default=None)

    def commit(self, write: Callable[[Path], object]) -> None:
        """Replaces the state by what `write` puts in an empty folder."""
        number = int(self.state.name[-9:]) + 1 if self.state else 1
        draft, target = self._own / ".draft", self._own / f"state-{number:09}"
        shutil.rmtree(draft, ignore_errors=True)
        with filling(draft):
            write(draft)
            for path in [*draft.rglob("*"), draft]:
                _flush(path)
            draft.rename(target)
        _flush(self._own)
        for older in self._own.glob("state-*"):
            if older != target:
                shutil.rmtree(older)

    def published(self) -> Model | None:
        return read_model(self.path) if (self.path / MANIFEST).exists() else None

    def check_own(self) -> None:
        """Refuses to go on if the next model would replace one that came from elsewhere."""
        try:
            model = self.published()
        except InputError:
            return  # damaged, and the state gives it anew
        if not (model and self.state) or model.origin == Setup.read(self.state).origin:
            return
        if not self.replaced.exists() or digest(read_model(self.replaced)) != digest(model):
            raise InputError(
                f"another model was saved over the online model in {self.path}: delete {self._own} "
                "to start from it, or move that folder into a new one to go on as before"
            )

    def publish(self, model: Model) -> None:
        try:
            current = self.published()
        except InputError:
            current = None
        if current is None or current.origin != model.origin or digest(current) != digest(model):
            save_model(model, self.path)

    def is_logged(self, model: Model) -> bool:
        return self._logged.exists() and self._logged.read_text() == digest(model)

    def mark_logged(self, model: Model) -> None:
        write_checked(self._logged, digest(model).encode())


def digest(model: Model) -> str:
    parts = model.weights.tobytes(), model.intercepts.tobytes(), repr(model.threshold).encode()
    return xxhash.xxh3_128_hexdigest(b"".join(parts))


def _flush(path: Path) -> None:
    """Without it, a power cut could keep the rename and lose the files."""
    if os.name == "posix":
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
