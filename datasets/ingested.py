"""The output of ingestion: labelled raw rows by split, and the plan for their features."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from lassoflow.datasets.features.featurizer import AnyFamily
from lassoflow.datasets.labels import LabelRule
from lassoflow.datasets.manifest import Manifest
from lassoflow.datasets.parts import Part
from lassoflow.datasets.readers import Layout
from lassoflow.datasets.splits import SplitRule


class IngestedManifest(Manifest):
    FILE = "ingested.json"

    layout: Layout
    label_rule: LabelRule
    split_rule: SplitRule
    families: tuple[AnyFamily, ...]
    parts: dict[str, list[Part]]
    summary: dict[str, Any]
    warnings: list[str]


class Ingested:
    """Rows without a label, in a time gap or sampled out are counted in `summary`, not kept."""

    def __init__(self, folder: Path, manifest: IngestedManifest) -> None:
        self.folder = folder
        self.layout = manifest.layout
        self.label_rule = manifest.label_rule
        self.split_rule = manifest.split_rule
        self.families = manifest.families
        self.parts = manifest.parts
        self.summary = manifest.summary
        self.warnings = manifest.warnings

    @classmethod
    def open(cls, folder: Path) -> "Ingested":
        return cls(Path(folder).absolute(), IngestedManifest.read(folder))

    @property
    def rejects(self) -> list[Path]:
        """The files of malformed rows that were skipped."""
        return sorted(self.folder.glob("rejects-*"))

    def batches(self, split: str) -> Iterator[pa.Table]:
        """Raw rows in the store's order, one batch for each of its blocks."""
        return (part.read(self.folder) for part in self.parts[split])
