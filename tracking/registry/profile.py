"""A model's side artifact: what later runs need to know of the data that it was trained on."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
from pydantic import model_validator

from lassoflow.core.storage import Manifest, pack_arrays, unpack_arrays
from lassoflow.datasets import FittedFeaturizer
from lassoflow.datasets.features.cells import Cells
from lassoflow.datasets.features.plan import AnyFamily
from lassoflow.models.seen_rows import among, short_hashes

ARRAYS = "hashes.npz"
# Of a larger vocabulary only the lowest hashes are kept: a sample that new terms can be held to.
MOST_TERMS = 1_000_000
EVERY_HASH = 2**32 - 1


class _ProfileManifest(Manifest):
    FILE = "profile.json"

    label_rates: dict[str, float]
    families: tuple[AnyFamily, ...]
    highest_hash: int

    @model_validator(mode="before")
    @classmethod
    def _from_version_1(cls, values: dict[str, Any]) -> dict[str, Any]:
        if "checksum" in values:
            values["checksums"] = {ARRAYS: values.pop("checksum")}
        return values


@dataclass(frozen=True)
class Profile:
    """`terms` holds each family's sorted hashes. For `marks`, see `seen_rows`."""

    label_rates: dict[str, float]
    families: tuple[AnyFamily, ...]
    terms: list[np.ndarray]
    highest_hash: int
    marks: np.ndarray | None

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
        terms = [np.unique(hashes[family_of == k]) for k in families]
        return cls(rates, tuple(families.values()), terms, highest, marks)

    def unseen_terms(self, batches: Iterable[pa.Table]) -> dict[str, tuple[int, int]]:
        """By column or cross: the categories and n-grams that training lacked, and all of them."""
        counts = np.zeros((len(self.families), 2), np.int64)
        for cells in map(Cells, batches):
            for count, family, known in zip(counts, self.families, self.terms, strict=True):
                if all(map(cells.has, family.inputs)):
                    hashes = short_hashes(family.terms(cells).keys)
                    hashes = hashes[hashes <= self.highest_hash]
                    count += [int(np.count_nonzero(~among(hashes, known))), len(hashes)]
        pairs = zip(self.families, counts.tolist(), strict=True)
        return {family.title: (unseen, total) for family, (unseen, total) in pairs if total}

    def save(self, folder: Path) -> None:
        arrays = {f"arr_{k}": terms for k, terms in enumerate(self.terms)}
        arrays |= {} if self.marks is None else {"marks": self.marks}
        _ProfileManifest(
            label_rates=self.label_rates, families=self.families, highest_hash=self.highest_hash
        ).write(folder, {ARRAYS: pack_arrays(arrays)})

    @classmethod
    def open(cls, folder: Path) -> Self:
        manifest = _ProfileManifest.read(folder)
        arrays = unpack_arrays(manifest.file(folder, ARRAYS))
        terms = [arrays[f"arr_{k}"] for k in range(len(manifest.families))]
        marks = arrays.get("marks")
        return cls(manifest.label_rates, manifest.families, terms, manifest.highest_hash, marks)
