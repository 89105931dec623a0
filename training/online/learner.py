"""All that an online model knows, in memory and as a folder. A *lane* learns at one L1 strength."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp
from scipy.special import expit

from lassoflow.configs.features import FeaturesConfig
from lassoflow.configs.schema import OnlineConfig
from lassoflow.core.errors import InputError
from lassoflow.core.kernels import kernel
from lassoflow.core.storage import Manifest, pack_arrays, unpack_arrays
from lassoflow.datasets.features.base import TERMS_AT_ONCE, Featurizer, expected_terms
from lassoflow.datasets.features.cells import Cells, even_slices
from lassoflow.datasets.features.definitions import DEFINITIONS_FILE, Definitions, whole_names
from lassoflow.datasets.features.family import to_scipy
from lassoflow.datasets.features.featurizer import load_featurizer
from lassoflow.datasets.features.masking import as_written, with_masks
from lassoflow.datasets.features.stream import (
    Hashed,
    StreamFeaturizer,
    definitions_at,
    read_bucket_definitions,
)
from lassoflow.datasets.sampling import row_weights
from lassoflow.models.model import Model, Origin
from lassoflow.solvers.online import (
    FTRLSettings,
    FTRLState,
    FTRLTrace,
    LazySettings,
    LazyState,
    OnlineState,
)
from lassoflow.solvers.rows.csr import CsrBlock
from lassoflow.training.online.ledger import Ledger
from lassoflow.training.online.ranges import with_ranges
from lassoflow.training.online.reading import LabelledRows
from lassoflow.training.seen_rows import short_hashes

ARRAYS, FEATURIZER = "arrays.npz", "featurizer"
MOST_EVENTS = 2000  # of one feature's trace
SQUARED_GRADIENT = 0.25  # of one row, at even odds

Pause = tuple[int, Callable[[], object]]


class FeatureNamer:
    """Names a bucket when it first gets a weight, which only a row that holds it can cause.

    A featurizer with a fixed vocabulary has its names already.
    """

    def __init__(self, featurizer: Featurizer, definitions: Definitions | None = None) -> None:
        self.featurizer = featurizer
        self._definitions = [definitions or Definitions.joined()]
        # A bit for each bucket, so that the test of every term stays in the cache.
        self._named = np.zeros(featurizer.n_features // 8 + 1, np.uint8)
        self._mark(self.definitions.columns)

    @property
    def definitions(self) -> Definitions:
        return Definitions.joined(self._definitions)

    def transform(self, table: pa.Table) -> tuple[sp.csr_matrix, list[Hashed]]:
        """The rows' features, and the terms that were hashed into them."""
        featurizer = self.featurizer
        if not isinstance(featurizer, StreamFeaturizer):
            return featurizer.transform(table), []
        hashed = list(featurizer.hashed(table, learning=True))
        return to_scipy(featurizer.place(hashed, table.num_rows), featurizer.n_features), hashed

    def note(self, hashed: Sequence[Hashed], in_use: Callable[[np.ndarray], np.ndarray]) -> None:
        """Name the buckets that are `in_use`, once these terms have been learned."""
        for family, (_, terms, buckets) in enumerate(hashed):
            places = _unnamed(buckets, self._named)
            places = places[in_use(buckets[places].view(np.int64))]
            if len(places):
                self._definitions.append(definitions_at(terms, buckets, places, family))
                self._mark(self._definitions[-1].columns)

    def find(self, hashed: Sequence[Hashed], names: Sequence[str]) -> dict[str, int]:
        """The columns of those `names` that are among these terms, or in a fixed vocabulary."""
        if not isinstance(self.featurizer, StreamFeaturizer):
            known = as_written(self.featurizer, names)
            return {name: at for at, name in enumerate(known) if name in names}
        found: dict[str, int] = {}
        for family, terms, buckets in hashed:
            firsts = np.unique(terms.keys, return_index=True)[1]
            spelled = whole_names(family.name_parts(terms.operands(firsts)))
            wanted = np.array(pc.is_in(spelled, pa.array(names, pa.large_string())), bool)
            columns = buckets[firsts[wanted]].tolist()
            found.update(zip(spelled.filter(wanted).to_pylist(), columns, strict=True))
        return found

    def select(self, columns: np.ndarray) -> Featurizer:
        whole = self.featurizer
        if isinstance(whole, StreamFeaturizer):
            whole = StreamFeaturizer(whole.families, whole.bits, None, self.definitions)
        return whole.select(columns)

    def _mark(self, columns: np.ndarray) -> None:
        np.bitwise_or.at(self._named, columns >> 3, (1 << (columns & 7)).astype(np.uint8))


def _masked(hashed: Sequence[Hashed], table: pa.Table) -> list[Hashed]:
    cells = Cells(table)
    return [(own, with_masks(own, terms, cells), buckets) for own, terms, buckets in hashed]


@kernel()
def _unnamed(buckets: np.ndarray, named: np.ndarray) -> np.ndarray:
    places, count = np.empty(len(buckets), np.int64), np.uint64(0)
    for place, bucket in enumerate(buckets):
        places[count] = place
        count += np.uint64(~named[bucket >> np.uint64(3)] >> (bucket & np.uint64(7))) & np.uint64(1)
    return places[:count]


def extended(trace: FTRLTrace | None, further: FTRLTrace) -> FTRLTrace:
    """Both traces. A feature with too many events keeps its first, and the last of each period."""
    whole = FTRLTrace.join([trace, further]) if trace else further
    kept = np.ones(len(whole.steps), bool)
    for feature in np.unique(whole.features):
        events = np.flatnonzero(whole.features == feature)
        if len(events) > MOST_EVENTS:
            steps = whole.steps[events]
            periods = steps >> int(steps[-1] // MOST_EVENTS).bit_length()
            kept[events[1:-1]] = periods[1:-1] != periods[2:]
    return whole.take(kept)


def remembered(config: OnlineConfig) -> OnlineConfig:
    """The settings that a state keeps: all but `start`, which counts only on first use."""
    return config.model_copy(update={"start": None})


def learner_settings(
    config: OnlineConfig, nonnegative: bool
) -> list[FTRLSettings] | list[LazySettings]:
    """One FTRL state holds every lane; a lazy state holds one."""
    shared = config.fit_intercept, nonnegative
    if config.learner == "ftrl":
        return [FTRLSettings(config.alpha, config.beta, config.l1s, config.ridge, *shared)]
    if config.trace:
        raise InputError(f"online.trace needs the learner ftrl: {config.learner} has no z or n")
    rest = config.ridge, config.eta0, config.schedule, *shared
    return [LazySettings(config.learner, l1, *rest) for l1 in config.l1s]


@dataclass(frozen=True)
class Lanes:
    states: Sequence[OnlineState]

    @classmethod
    def start(
        cls,
        config: OnlineConfig,
        nonnegative: bool,
        n_features: int,
        coef: sp.csr_matrix | None = None,
        intercept: float = 0.0,
    ) -> Self:
        rows = 0 if coef is None else config.start_rows
        return cls(
            [
                FTRLState.start(n_features, settings, coef, intercept, rows * SQUARED_GRADIENT)
                if isinstance(settings, FTRLSettings)
                else LazyState.start(n_features, settings, coef, intercept, rows)
                for settings in learner_settings(config, nonnegative)
            ]
        )

    @classmethod
    def from_arrays(
        cls, config: OnlineConfig, nonnegative: bool, arrays: Mapping[str, np.ndarray]
    ) -> Self:
        """The saved lanes, which learn under `config` from here on."""
        states: list[OnlineState] = []
        for k, settings in enumerate(learner_settings(config, nonnegative)):
            prefix = f"learner{k}."
            own = {
                key.removeprefix(prefix): arrays[key] for key in arrays if key.startswith(prefix)
            }
            states.append((FTRLState if config.learner == "ftrl" else LazyState).from_arrays(own))
            states[-1].adopt(settings)
        return cls(states)

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {
            f"learner{k}.{key}": array
            for k, state in enumerate(self.states)
            for key, array in state.to_arrays().items()
        }

    def learn(self, block: CsrBlock, traced: Sequence[int]) -> tuple[np.ndarray, FTRLTrace | None]:
        """Each row's margins from before its step, of shape (rows, lanes), and a trace if asked."""
        if traced and isinstance(self.states[0], FTRLState):
            return self.states[0].learn_traced(block, traced)
        return np.hstack([state.learn(block) for state in self.states]), None

    def in_use(self, features: np.ndarray) -> np.ndarray:
        return np.logical_or.reduce([state.in_use(features) for state in self.states])

    def weights(self) -> tuple[sp.csr_matrix, np.ndarray]:
        """The coefficients, lanes × features, and the intercepts."""
        coefs = sp.vstack([state.coefs() for state in self.states], format="csr")
        return coefs, np.concatenate([state.intercepts for state in self.states])

    @property
    def rows_seen(self) -> int:
        return self.states[0].rows_seen

    @property
    def progressive_losses(self) -> np.ndarray:
        return np.concatenate([state.progressive_losses for state in self.states])


class Setup(Manifest):
    """The columns and labels that the first update fixed, and the latest update's settings."""

    FILE = "setup.json"

    online: OnlineConfig
    features: FeaturesConfig
    origin: Origin
    threshold: float = 0.5


class _Progress(Manifest):
    FILE = "progress.json"

    ledger: Ledger
    traced: dict[str, int]


@dataclass
class OnlineLearner:
    """The lanes, with what they have learned from and how well they predicted it.

    Attributes
    ----------
    recent : the newest rows, each as its label, its weight and every lane's margin.
    recent_marks : the marks of the last of those rows. Release 0.1.0 kept none.
    marks : short hashes of all rows learned, by which the registry tells unseen ones.
    traced : the column of each traced feature that has occurred.
    """

    setup: Setup
    namer: FeatureNamer
    lanes: Lanes
    ledger: Ledger = field(default_factory=Ledger)
    class_rows: np.ndarray = field(default_factory=lambda: np.zeros(2, np.int64))
    recent: list[np.ndarray] = field(default_factory=list)
    marks: list[np.ndarray] = field(default_factory=lambda: [np.empty(0, np.uint32)])
    traced: dict[str, int] = field(default_factory=dict)
    trace: FTRLTrace | None = None
    recent_marks: list[np.ndarray] = field(default_factory=lambda: [np.empty(0, np.uint32)])

    def learn(self, rows: LabelledRows, pause: Pause | None = None) -> None:
        """`pause` is a row, and what to call just before it. It changes nothing that is learned."""
        # Widened first, so that no row is learned as at the edge of the earlier rows' range.
        self.namer.featurizer = with_ranges(self.namer.featurizer, rows.table)
        terms = expected_terms(self.namer.featurizer.families, rows.table)
        for start, size in even_slices(len(rows), 1 + terms // TERMS_AT_ONCE):
            part = rows.slice(start, start + size)
            X, hashed = self.namer.transform(part.table)
            indptr, weights = X.indptr.astype(np.int64), row_weights(part.table)
            block, done = CsrBlock(indptr, X.indices, X.data, part.codes, weights), 0
            named = _masked(hashed, part.table) if self.setup.features.mask_personal else hashed
            # The user may write a name in clear, or copy it in its masked form.
            for spelt in hashed, named:
                if sought := [name for name in self.setup.online.trace if name not in self.traced]:
                    self.traced |= self.namer.find(spelt, sought)
            if pause and 0 <= pause[0] - start < size:
                done = pause[0] - start
                self._step(block.slice_rows(0, done), part.keys[:done])
                pause[1]()
            self._step(block.slice_rows(done, size), part.keys[done:])
            self.namer.note(named, self.lanes.in_use)

    def _step(self, block: CsrBlock, keys: np.ndarray) -> None:
        settings, labels, weights = self.setup.online, block.labels, block.weights
        traced = [self.traced[name] for name in settings.trace if name in self.traced]
        margins, trace = self.lanes.learn(block, traced)
        if trace and len(trace.steps):
            self.trace = extended(self.trace, trace)
        counted = weights > 0
        self.class_rows += np.bincount(labels[counted], minlength=2)
        self.marks.append(short_hashes(keys[counted]))
        self.recent_marks.append(self.marks[-1])
        self.recent.append(np.column_stack([labels, weights, margins])[counted])
        if sum(map(len, self.recent)) > 2 * settings.window:
            self.window()

    def window(self) -> np.ndarray:
        """`recent` as one array of at most `online.window` rows."""
        settings = self.setup.online
        rows = np.concatenate([np.empty((0, 2 + len(settings.l1s))), *self.recent])
        self.recent = [rows[-settings.window :]]
        self.recent_marks = [np.concatenate(self.recent_marks)[-settings.window :]]
        return self.recent[0]

    def forecasts(self, lane: int) -> tuple[np.ndarray, np.ndarray]:
        """The recent rows' sorted marks, and what the lane said of each before learning it."""
        rows, marks = self.window(), self.recent_marks[0]
        distinct, firsts = np.unique(marks, return_index=True)
        return distinct, expit(rows[len(rows) - len(marks) :, 2 + lane][firsts])

    def all_marks(self) -> np.ndarray:
        """Sorted and distinct."""
        if len(self.marks) > 1:
            marks = np.sort(np.concatenate(self.marks))
            self.marks = [np.append(marks[:1], marks[1:][marks[1:] != marks[:-1]])]
        return self.marks[0]

    def model(self, coef: sp.csr_matrix, intercept: float) -> Model:
        """One lane's weights as a model, which computes only the features that they use."""
        featurizer, setup = self.namer.select(coef.indices), self.setup
        weights, intercepts = coef.data[None, :], np.array([intercept])
        return Model(featurizer, weights, intercepts, setup.origin, threshold=setup.threshold)

    def save(self, folder: Path) -> None:
        arrays = self.lanes.to_arrays()
        arrays |= {"class_rows": self.class_rows, "recent": self.window()}
        arrays |= {"marks": self.all_marks(), "recent_marks": self.recent_marks[0]}
        arrays |= {f"trace.{k}": v for k, v in vars(self.trace).items()} if self.trace else {}
        files = {ARRAYS: pack_arrays(arrays), DEFINITIONS_FILE: self.namer.definitions.to_parquet()}
        self.namer.featurizer.save(folder / FEATURIZER)
        self.setup.write(folder)
        _Progress(ledger=self.ledger, traced=self.traced).write(folder, files)

    @classmethod
    def open(cls, folder: Path, online: OnlineConfig) -> Self:
        """The saved learner, which learns under the settings `online` from here on."""
        setup, progress = Setup.read(folder), _Progress.read(folder)
        featurizer, definitions = load_featurizer(folder / FEATURIZER), None
        if isinstance(featurizer, StreamFeaturizer):
            definitions = read_bucket_definitions(
                progress, folder, featurizer.families, featurizer.bits
            )
        arrays = unpack_arrays(progress.file(folder, ARRAYS))
        traces = [
            arrays[key] for part in fields(FTRLTrace) if (key := f"trace.{part.name}") in arrays
        ]
        return cls(
            setup.model_copy(update={"online": remembered(online)}),
            FeatureNamer(featurizer, definitions),
            Lanes.from_arrays(online, setup.origin.constraints.nonnegative, arrays),
            progress.ledger,
            arrays["class_rows"],
            [arrays["recent"]],
            [arrays["marks"]],
            progress.traced,
            FTRLTrace(*traces) if traces else None,
            [arrays.get("recent_marks", np.empty(0, np.uint32))],
        )


def saved_ledger(folder: Path) -> Ledger:
    return _Progress.read(folder).ledger
