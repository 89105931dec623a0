"""All that an online model knows, in memory and as a folder."""

import io
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from lassoflow.configs.features import FeaturesConfig
from lassoflow.configs.online import OnlineConfig
from lassoflow.datasets import Featurizer
from lassoflow.datasets.features.bucket_names import BucketNames
from lassoflow.datasets.features.cells import even_slices
from lassoflow.datasets.features.featurizer import TERMS_AT_ONCE, expected_terms
from lassoflow.datasets.features.names import NAMES_FILE
from lassoflow.datasets.manifest import Manifest, read_checked, write_checked
from lassoflow.datasets.routing import row_weights
from lassoflow.models.model import Model, Origin
from lassoflow.solvers.csr import CsrBlock
from lassoflow.solvers.online import FTRLTrace
from lassoflow.tasks.online.lanes import Lanes
from lassoflow.tasks.online.ledger import Ledger
from lassoflow.tasks.online.mixing import Labelled
from lassoflow.tasks.online.watching import Naming, extended
from lassoflow.tasks.registry.seen_rows import short_hashes

ARRAYS, FEATURIZER = "arrays.npz", "featurizer"

Pause = tuple[int, Callable[[], object]]


class Setup(Manifest):
    """What the first update settled, and the settings of the latest."""

    FILE = "setup.json"

    online: OnlineConfig
    features: FeaturesConfig
    origin: Origin
    threshold: float = 0.5


class _Progress(Manifest):
    FILE = "progress.json"

    ledger: Ledger
    traced: dict[str, int]
    checksums: dict[str, str]


@dataclass
class Stream:
    """
    Attributes
    ----------
    recent : the newest rows, each as its label, its weight and every lane's margin.
    marks : short hashes of all rows learned, by which the registry tells unseen ones.
    traced : the column of each traced feature that has occurred.
    """

    setup: Setup
    naming: Naming
    lanes: Lanes
    ledger: Ledger = field(default_factory=Ledger)
    class_rows: np.ndarray = field(default_factory=lambda: np.zeros(2, np.int64))
    recent: list[np.ndarray] = field(default_factory=list)
    marks: list[np.ndarray] = field(default_factory=lambda: [np.empty(0, np.uint32)])
    traced: dict[str, int] = field(default_factory=dict)
    trace: FTRLTrace | None = None

    def learn(self, rows: Labelled, pause: Pause | None = None) -> None:
        """`pause` is a row, and what to call just before it. It changes nothing that is learned."""
        terms = expected_terms(self.naming.featurizer.families, rows.table)
        for start, size in even_slices(len(rows), 1 + terms // TERMS_AT_ONCE):
            part = rows.slice(start, start + size)
            X, hashed = self.naming.transform(part.table)
            indptr, weights = X.indptr.astype(np.int64), row_weights(part.table)
            block, done = CsrBlock(indptr, X.indices, X.data, part.codes, weights), 0
            if sought := [name for name in self.setup.online.trace if name not in self.traced]:
                self.traced |= self.naming.find(hashed, sought)
            if pause and 0 <= pause[0] - start < size:
                done = pause[0] - start
                self._step(block.slice_rows(0, done), part.keys[:done])
                pause[1]()
            self._step(block.slice_rows(done, size), part.keys[done:])
            self.naming.note(hashed, self.lanes)

    def _step(self, block: CsrBlock, keys: np.ndarray) -> None:
        settings, labels, weights = self.setup.online, block.labels, block.weights
        traced = [self.traced[name] for name in settings.trace if name in self.traced]
        margins, trace = self.lanes.learn(block, traced)
        if trace and len(trace.steps):
            self.trace = extended(self.trace, trace)
        counted = weights > 0
        self.class_rows += np.bincount(labels[counted], minlength=2)
        self.marks.append(short_hashes(keys[counted]))
        self.recent.append(np.column_stack([labels, weights, margins])[counted])
        if sum(map(len, self.recent)) > 2 * settings.window:
            self.window()

    def window(self) -> np.ndarray:
        """`recent` as one array of at most `online.window` rows."""
        settings = self.setup.online
        rows = np.concatenate([np.empty((0, 2 + len(settings.l1s))), *self.recent])
        self.recent = [rows[-settings.window :]]
        return self.recent[0]

    def all_marks(self) -> np.ndarray:
        """Sorted and distinct."""
        if len(self.marks) > 1:
            marks = np.sort(np.concatenate(self.marks))
            self.marks = [np.append(marks[:1], marks[1:][marks[1:] != marks[:-1]])]
        return self.marks[0]

    def model(self, coef: sp.csr_matrix, intercept: float) -> Model:
        """One lane's weights as a model, which computes only the features that they use."""
        featurizer, setup = self.naming.select(coef.indices), self.setup
        weights, intercepts = coef.data[None, :], np.array([intercept])
        return Model(featurizer, weights, intercepts, setup.origin, threshold=setup.threshold)

    def save(self, folder: Path) -> None:
        arrays = self.lanes.to_arrays()
        arrays |= {
            "class_rows": self.class_rows,
            "recent": self.window(),
            "marks": self.all_marks(),
        }
        arrays |= {f"trace.{k}": v for k, v in vars(self.trace).items()} if self.trace else {}
        packed = io.BytesIO()
        np.savez(packed, allow_pickle=False, **arrays)
        contents = {ARRAYS: packed.getbuffer(), NAMES_FILE: self.naming.names.to_parquet()}
        checksums = {name: write_checked(folder / name, c) for name, c in contents.items()}
        self.naming.featurizer.save(folder / FEATURIZER)
        self.setup.write(folder)
        _Progress(ledger=self.ledger, traced=self.traced, checksums=checksums).write(folder)

    @classmethod
    def open(cls, folder: Path, online: OnlineConfig) -> Self:
        """The saved stream, which learns under the settings `online` from here on."""
        setup, progress = Setup.read(folder), _Progress.read(folder)
        files = {name: read_checked(folder / name, c) for name, c in progress.checksums.items()}
        names = BucketNames.from_parquet(files[NAMES_FILE])
        with np.load(pa.BufferReader(files[ARRAYS]), allow_pickle=False) as arrays:
            traces = [arrays.get(f"trace.{part.name}") for part in fields(FTRLTrace)]
            return cls(
                setup.model_copy(update={"online": online}),
                Naming(Featurizer.load(folder / FEATURIZER), names),
                Lanes.from_arrays(online, arrays),
                progress.ledger,
                arrays["class_rows"],
                [arrays["recent"]],
                [arrays["marks"]],
                progress.traced,
                None if traces[0] is None else FTRLTrace(*traces),
            )


def saved_ledger(folder: Path) -> Ledger:
    return _Progress.read(folder).ledger
