"""What later runs need to know about the data that a model was trained on."""

import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
from pydantic import Field, model_validator

from lassoflow.core.storage import Manifest, pack_arrays, unpack_arrays
from lassoflow.datasets.features.cells import Cells
from lassoflow.datasets.features.family import Spec
from lassoflow.datasets.features.fitted import FittedFeaturizer
from lassoflow.datasets.features.hashing import among
from lassoflow.datasets.features.planner import AnyFamily, Families
from lassoflow.datasets.splits import distinct_keys
from lassoflow.models.download import download
from lassoflow.models.folder import read_model, write_model
from lassoflow.models.model import Model
from lassoflow.tracking.registry.observed import ColumnProfile
from lassoflow.training.seen_rows import LearnedRows, short_hashes

PROFILE, ARRAYS, STAND_IN = "profile", "hashes.npz", "stand-in"
_FORECASTS = ("forecast_marks", "forecasts")
# Of a larger vocabulary only the lowest hashes are kept: a sample that new terms can be held to.
MOST_TERMS = 1_000_000
EVERY_HASH = 2**32 - 1


class Baseline(Spec):
    """How a model's data and scores looked. Release 0.1.0 kept none of this.

    Attributes
    ----------
    counts, sizes, newest, clock : as in `Observed`.
    by_day : whether the periods of `counts` are days.
    leak_degrees : the `Degree` of the columns and features that tell much of the label. Release
        0.2.0 kept only the sure ones, as `leaks`.
    auc, scores, unseen : on its held-out rows. Its `skill_of`, the percentiles of its scores, and
        by column the share of terms that training lacked.
    """

    counts: list[list[float]] = Field(default_factory=list)
    sizes: list[list[float]] = Field(default_factory=list)
    by_day: bool = False
    newest: float | None = None
    clock: str | None = None
    columns: dict[str, ColumnProfile] = Field(default_factory=dict)
    leaks: list[str] = Field(default_factory=list)
    leak_degrees: dict[str, int] | None = None
    auc: float | None = None
    scores: list[float] = Field(default_factory=list)
    unseen: dict[str, float] = Field(default_factory=dict)


class StandIn(NamedTuple):
    """A version's model without its held-out rows, for when it has learned all of a later run's.

    `until` is the time of the newest row that this model learned, if it left out all later ones.
    """

    model: Model
    until: float | None


class _ProfileManifest(Manifest):
    FILE = "profile.json"

    label_rates: dict[str, float]
    label_mean: float | None = None
    families: Families
    highest_hash: int
    baseline: Baseline = Baseline()
    learned_until: float | None = None
    learned_files: str | None = None
    has_stand_in: bool = False
    stand_in_until: float | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_version_1(cls, values: dict[str, Any]) -> dict[str, Any]:
        if "checksum" in values:
            values["checksums"] = {ARRAYS: values.pop("checksum")}
        return values


@dataclass(frozen=True)
class DataProfile:
    """A summary of a model's training data, which is logged beside the model.

    Attributes
    ----------
    label_rates, label_mean : the classes' shares, or a number's mean for a unit of exposure.
    terms : the sorted hashes of each family's vocabulary.
    marks : of the rows that the `stand_in` trained on, or else the model; see `seen_rows`.
    learned : the rows of the model itself. Online models, and those up to 0.2.0, have only `marks`.
    forecasts : what an online model predicted for its newest rows just before it learned them:
        their sorted hashes, and the positive class's probabilities.
    """

    label_rates: dict[str, float]
    families: tuple[AnyFamily, ...]
    terms: list[np.ndarray]
    highest_hash: int
    marks: np.ndarray | None
    baseline: Baseline = field(default_factory=Baseline)
    forecasts: tuple[np.ndarray, np.ndarray] | None = None
    learned: LearnedRows | None = None
    stand_in: StandIn | None = None
    label_mean: float | None = None

    @classmethod
    def of(
        cls,
        label_counts: Mapping[str, float],
        featurizer: FittedFeaturizer | None,
        marks: np.ndarray | None,
    ) -> Self:
        total = sum(label_counts.values()) or 1
        rates = {label: count / total for label, count in label_counts.items()}
        if featurizer is None:
            return cls(rates, (), [], EVERY_HASH, marks)
        hashes = short_hashes(featurizer.vocabulary.key)
        highest = EVERY_HASH * MOST_TERMS // max(len(hashes), MOST_TERMS)
        kept = hashes <= highest
        hashes, family_of = hashes[kept], featurizer.vocabulary.family[kept]
        families = {k: family for k, family in enumerate(featurizer.families) if family.open_ended}
        terms = [distinct_keys([hashes[family_of == k]], np.uint32) for k in families]
        return cls(rates, tuple(families.values()), terms, highest, marks)

    def constant(self, classes: Iterable[str]) -> list[float]:
        """The prediction of the model without features."""
        shares = [self.label_rates.get(label, 0) for label in classes]
        return shares if self.label_mean is None else [self.label_mean]

    def unseen_terms(self, batches: Iterable[pa.Table]) -> dict[str, tuple[int, int]]:
        """By column or cross: the categories and n-grams that training lacked, and all of them."""
        counts = np.zeros((len(self.families), 2), np.int64)
        for cells in map(Cells, batches):
            for count, family, known in zip(counts, self.families, self.terms, strict=True):
                if all(map(cells.has, family.inputs)):
                    hashes = short_hashes(family.terms(cells).keys)
                    hashes = np.sort(hashes[hashes <= self.highest_hash])  # for a quicker search
                    count += [int(np.count_nonzero(~among(hashes, known))), len(hashes)]
        pairs = zip(self.families, counts.tolist(), strict=True)
        return {family.title: (unseen, total) for family, (unseen, total) in pairs if total}

    def save(self, folder: Path) -> None:
        arrays = {f"arr_{k}": terms for k, terms in enumerate(self.terms)}
        arrays |= {} if self.marks is None else {"marks": self.marks}
        arrays |= dict(zip(_FORECASTS, self.forecasts or (), strict=False))
        if learned := self.learned:
            arrays |= {"learned": learned.marks, "common": learned.common}
        if stand_in := self.stand_in:
            write_model(stand_in.model, folder / STAND_IN)
        _ProfileManifest(
            label_rates=self.label_rates,
            label_mean=self.label_mean,
            families=self.families,
            highest_hash=self.highest_hash,
            baseline=self.baseline,
            learned_until=learned.until if learned else None,
            learned_files=learned.fingerprint if learned else None,
            has_stand_in=stand_in is not None,
            stand_in_until=stand_in.until if stand_in else None,
        ).write(folder, {ARRAYS: pack_arrays(arrays)})

    @classmethod
    def open(cls, folder: Path) -> Self:
        manifest = _ProfileManifest.read(folder)
        arrays = unpack_arrays(manifest.file(folder, ARRAYS))
        terms = [arrays[f"arr_{k}"] for k in range(len(manifest.families))]
        known = manifest.label_rates, manifest.families, terms, manifest.highest_hash
        forecasts: Any = tuple(arrays[name] for name in _FORECASTS if name in arrays) or None
        learned = stand_in = None
        if "learned" in arrays:
            ends = manifest.learned_until, manifest.learned_files
            learned = LearnedRows(arrays["learned"], arrays["common"], *ends)
        if manifest.has_stand_in:
            stand_in = StandIn(read_model(folder / STAND_IN), manifest.stand_in_until)
        marks, baseline = arrays.get("marks"), manifest.baseline
        return cls(*known, marks, baseline, forecasts, learned, stand_in, manifest.label_mean)

    @classmethod
    def of_run(cls, run_id: str) -> Self:
        with tempfile.TemporaryDirectory() as scratch:
            return cls.open(download(f"runs:/{run_id}/{PROFILE}", scratch))
