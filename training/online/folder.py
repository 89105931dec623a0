"""An online model's folder: a model as `predict` reads it, and under `online/` its state.

The state is a numbered folder that appears by one rename, with the learner and the ledger both in
it. The model is derived from the state, so a rerun can always publish it again.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import scipy.sparse as sp
import xxhash

from lassoflow.core.errors import InputError, log
from lassoflow.core.home import private_folder
from lassoflow.core.storage import (
    Manifest,
    atomic,
    checksums_in,
    filling,
    is_locked,
    locked,
    remove,
    write_checked,
)
from lassoflow.datasets.features.hashing import among
from lassoflow.datasets.ingestion.parts import Part
from lassoflow.models.folder import check_destination, holds_model, read_model, save_model
from lassoflow.models.model import Model
from lassoflow.training.online.learner import OnlineLearner, Setup
from lassoflow.training.online.reading import LabelledRows
from lassoflow.training.seen_rows import short_hashes

HOLDOUT, COEFS, INTERCEPTS = "trial", "coefs.npz", "intercepts.npy"


class Standing(Manifest):
    """Where a learner stands in the registry, as of its last update.

    Attributes
    ----------
    name, champion, version : the registered model, its alias's holder, and the learner's own last.
    spoilt : that version was held for bad rows, which the learner has learned.
    """

    FILE = "standing.json"
    name: str
    champion: int | None
    version: int | None = None
    spoilt: bool = False


class OnlineFolder:
    def __init__(self, path: Path) -> None:
        self.path = path.expanduser().absolute()
        self._own = self.path / "online"
        self.rejects = self._own / "rejects"
        self.replaced = self._own / "replaced"  # the model that was here before the first update
        self._logged = self._own / "logged"

    @contextmanager
    def locked(self) -> Iterator[None]:
        """One update at a time."""
        check_destination(self.path)
        private_folder(self._own)  # rejected rows and the holdout lie there
        if is_locked(lock := self._own / "lock"):
            log.info(f"waiting for another update of {self.path}")
        with locked(lock):
            yield

    @property
    def state(self) -> Path | None:
        """The newest saved state."""
        return max(self._own.glob("state-" + "[0-9]" * 9), default=None)

    def commit(self, write: Callable[[Path], object]) -> None:
        """Replace the state by what `write` puts in an empty folder."""
        number = int(self.state.name[-9:]) + 1 if self.state else 1
        with atomic(target := self._own / f"state-{number:09}") as draft, filling(draft):
            write(draft)
        for older in set(self._own.glob("state-*")) - {target}:
            remove(older)

    def published(self) -> Model | None:
        return read_model(self.path) if holds_model(self.path) else None

    def _undamaged(self) -> Model | None:
        """A damaged model counts as none, since the state gives it anew."""
        try:
            return self.published()
        except InputError:
            return None

    def check_own(self) -> None:
        """Refuses to go on if the next model would replace one that came from elsewhere."""
        model = self._undamaged()
        if not (model and self.state) or model.origin == Setup.read(self.state).origin:
            return
        if not self.replaced.exists() or digest(read_model(self.replaced)) != digest(model):
            raise InputError(
                f"another model was saved over the online model in {self.path}: delete {self._own} "
                "to start from it, or move that folder into a new one to go on as before"
            )

    def publish(self, model: Model) -> None:
        current = self._undamaged()
        if current is None or current.origin != model.origin or digest(current) != digest(model):
            save_model(model, self.path)

    def standing(self) -> Standing | None:
        return Standing.read(self._own) if (self._own / Standing.FILE).exists() else None

    def set_standing(self, standing: Standing) -> None:
        standing.write(self._own)

    def is_logged(self, model: Model) -> bool:
        return self._logged.exists() and self._logged.read_text() == digest(model)

    def mark_logged(self, model: Model) -> None:
        write_checked(self._logged, digest(model).encode(), durable=True)


def digest(model: Model) -> str:
    parts = model.weights.tobytes(), model.intercepts.tobytes(), repr(model.threshold).encode()
    return xxhash.xxh3_128_hexdigest(b"".join(parts))


class _HoldoutManifest(Manifest):
    FILE = "trial.json"


@dataclass(frozen=True)
class Holdout:
    """An update's newest rows, and each lane's weights just before it learned them.

    An online model learns every row, so none can be held out for good. But at that moment neither
    it nor an older model had seen them, so the registry compares on them, and then deletes them.
    """

    coefs: sp.csr_matrix
    intercepts: np.ndarray
    tables: list[pa.Table]

    @classmethod
    def before(cls, batches: Sequence[LabelledRows], learner: OnlineLearner) -> Self:
        """Of `learner` as it is now, on those rows of `batches` that are no repeats."""
        marks = learner.all_marks()
        tables = [batch.table.filter(~among(short_hashes(batch.keys), marks)) for batch in batches]
        return cls(*learner.lanes.weights(), tables)

    def save(self, state: Path) -> None:
        (folder := state / HOLDOUT).mkdir()
        sp.save_npz(folder / COEFS, self.coefs, compressed=False)
        np.save(folder / INTERCEPTS, self.intercepts)
        for index, table in enumerate(self.tables):
            Part.write(folder, f"{index:06}.arrow", table)
        _HoldoutManifest(checksums=checksums_in(folder)).write(folder)

    @classmethod
    def open(cls, state: Path) -> Self | None:
        if not (folder := state / HOLDOUT).exists():
            return None
        if (folder / _HoldoutManifest.FILE).exists():  # release 0.1.0 wrote none
            _HoldoutManifest.read(folder).check(folder)
        files = sorted(folder.glob("*.arrow"))
        tables = [pa.ipc.open_stream(file.read_bytes()).read_all() for file in files]
        return cls(sp.load_npz(folder / COEFS), np.load(folder / INTERCEPTS), tables)
