"""Ingested rows on disk: labelled raw rows by split, in Arrow files, and their feature plan."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from lassoflow.core.storage import Manifest, read_checked, write_checked
from lassoflow.datasets.features.categories import Field
from lassoflow.datasets.features.cells import even_slices
from lassoflow.datasets.features.planner import Families
from lassoflow.datasets.features.usual import Usual
from lassoflow.datasets.labels import LabelRule
from lassoflow.datasets.readers.layout import Layout
from lassoflow.datasets.splits import SplitRule

PART_BYTES = 12 << 20


class Part(NamedTuple):
    """The `rows` from `start` on in a file, which take about `bytes`."""

    file: str
    checksum: str
    start: int
    rows: int
    bytes: int

    @classmethod
    def write(cls, folder: Path, file: str, table: pa.Table) -> "Part":
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table.combine_chunks())
        checksum = write_checked(folder / file, content := sink.getvalue())
        return cls(file, checksum, 0, table.num_rows, content.size)

    def read(self, folder: Path) -> pa.Table:
        table = pa.ipc.open_stream(read_checked(folder / self.file, self.checksum)).read_all()
        return table if self.rows == len(table) else table.slice(self.start, self.rows)

    def divided(self, pieces: int) -> list["Part"]:
        return [
            self._replace(start=self.start + start, rows=rows, bytes=self.bytes * rows // self.rows)
            for start, rows in even_slices(self.rows, pieces)
        ]


class PartWriter:
    def __init__(self, folder: Path, prefix: str) -> None:
        self._folder, self._prefix = folder, prefix
        self._parts: list[Part] = []
        self._waiting: list[pa.Table] = []
        self._bytes = 0

    def add(self, table: pa.Table) -> None:
        if not table.num_rows:
            return
        if self._waiting and table.schema != self._waiting[0].schema:
            self._flush()
        self._waiting.append(table)
        self._bytes += table.nbytes
        if self._bytes >= PART_BYTES:
            self._flush()

    def close(self) -> list[Part]:
        if self._waiting:
            self._flush()
        return self._parts

    def _flush(self) -> None:
        table = pa.concat_tables(self._waiting) if self._waiting[1:] else self._waiting[0]
        for start, size in even_slices(table.num_rows, round(self._bytes / PART_BYTES)):
            file = f"{self._prefix}-{len(self._parts):05}.arrow"
            self._parts.append(Part.write(self._folder, file, table.slice(start, size)))
        self._waiting, self._bytes = [], 0


class IngestedManifest(Manifest):
    FILE = "ingested.json"

    layout: Layout
    label_rule: LabelRule
    split_rule: SplitRule
    families: Families
    parts: dict[str, list[Part]]
    summary: dict[str, Any]
    warnings: list[str]
    usual: Usual | None = None
    crossable: tuple[Field, ...] = ()


class Ingested:
    """Raw rows on disk, labelled and split. `ingest` makes one; `open` opens it.

    Attributes
    ----------
    layout, label_rule, split_rule : how the files were read, and their rows labelled and split.
    summary : counts of rows by split and label, and of those that were left out.
    warnings : the guesses and doubts that the user should hear of.
    """

    def __init__(self, folder: Path, manifest: IngestedManifest) -> None:
        self.folder, self.layout, self.parts = folder, manifest.layout, manifest.parts
        self.label_rule, self.split_rule = manifest.label_rule, manifest.split_rule
        self.families, self.usual = manifest.families, manifest.usual
        self.summary, self.warnings = manifest.summary, manifest.warnings
        self.crossable, self._manifest = manifest.crossable, manifest

    @classmethod
    def open(cls, folder: Path) -> "Ingested":
        """The rows that `ingest` wrote in `folder`."""
        return cls(Path(folder).absolute(), IngestedManifest.read(folder))

    def changed(self, folder: Path | None = None, **fields: Any) -> "Ingested":
        """With other `families`, or other `parts` in another folder. Nothing is written."""
        return Ingested(folder or self.folder, self._manifest.model_copy(update=fields))

    @property
    def rejects(self) -> list[Path]:
        """The files of malformed rows that were skipped."""
        return sorted(self.folder.glob("rejects-*"))

    def batches(self, split: str) -> Iterator[pa.Table]:
        """Raw rows in the store's order, one batch for each of its blocks."""
        return (part.read(self.folder) for part in self.parts[split])
