"""A source read once to disk, so that labels and splits can be settled with all rows known."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lassoflow.configs.data import DataConfig
from lassoflow.core.errors import InputError
from lassoflow.core.storage import mapped, write_checked
from lassoflow.datasets.engines.engine import ThreadEngine
from lassoflow.datasets.features.cells import CellError, Cells
from lassoflow.datasets.features.ids import has_id_zero
from lassoflow.datasets.features.kinds import CellStats
from lassoflow.datasets.features.plan import table_columns
from lassoflow.datasets.ingestion.parts import Part, PartWriter
from lassoflow.datasets.labels import MOST_CLASSES, LabelRule, check_class_count
from lassoflow.datasets.readers.layout import LABEL
from lassoflow.datasets.readers.opening import Source
from lassoflow.datasets.splits import SplitRule

# What splitting needs to know of each row.
MARK = np.dtype([("key", "u8"), ("position", "f8"), ("code", "i4")], align=True)
_WITHOUT_VIEWS = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}


@dataclass
class Spool:
    name: str
    folder: Path
    parts: list[Part]
    labels: Counter[str]
    columns: list[str]
    first_id: int
    column_stats: dict[str, CellStats] = field(default_factory=dict)
    unlabelled: int = 0

    @classmethod
    def read(cls, source: Source, name: str, folder: Path, config: DataConfig) -> "Spool":
        writer, labels = PartWriter(folder, "rows"), Counter[str]()
        from_zero = source.layout.format == "npz"
        for batch in source.batches():
            writer.add(_plain(batch))
            from_zero = from_zero or has_id_zero(batch)
            if config.threshold is None:
                _count_labels(batch, labels, config.positive)
        columns = source.layout.feature_columns
        return cls(name, folder, writer.close(), labels, columns, 0 if from_zero else 1)

    @property
    def rows(self) -> int:
        return sum(part.rows for part in self.parts)

    def mark(self, labels: LabelRule, split: SplitRule | None, n_jobs: int | None) -> None:
        """Work out each row's marks, and stats the columns. Held-out files need no `split`."""
        starts = np.cumsum([0, *(part.rows for part in self.parts)]).tolist()
        calls = [
            (self.folder, part, labels, split, self.name, start)
            for part, start in zip(self.parts, starts, strict=False)
        ]
        for column_stats in ThreadEngine(n_jobs).map_blocks(mark_part, calls):
            for name, stats in column_stats.items():
                self.column_stats[name] = self.column_stats.get(name, CellStats()) + stats
        self.unlabelled = sum(int(np.count_nonzero(marks["code"] < 0)) for marks in self.marks())

    def marks(self) -> Iterator[np.ndarray]:
        for part in self.parts:
            yield np.frombuffer(mapped(_marks_path(self.folder, part)), MARK)

    def drain(self) -> Iterator[tuple[pa.Table, np.ndarray]]:
        """Each part's rows and marks, freeing its disk space as it goes."""
        for part, marks in zip(self.parts, self.marks(), strict=True):
            yield part.read(self.folder), marks
            (self.folder / part.file).unlink()


def _plain(batch: pa.Table) -> pa.Table:
    """Without dictionaries and views, which would follow a few rows into every part."""
    fields = []
    for column in batch.schema:
        kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
        fields.append(pa.field(column.name, _WITHOUT_VIEWS.get(kind, kind)))
    schema = pa.schema(fields)
    return batch if schema == batch.schema else batch.cast(schema)


def _count_labels(batch: pa.Table, labels: Counter[str], positive: str | None) -> None:
    counts = pc.value_counts(batch[LABEL].drop_null())
    found = zip(counts.field("values").to_pylist(), counts.field("counts").to_pylist(), strict=True)
    labels.update(dict(found))
    if positive is None or len(labels) > 1000 * MOST_CLASSES:
        check_class_count(labels)


def _marks_path(folder: Path, part: Part) -> Path:
    return (folder / part.file).with_suffix(".marks")


def mark_part(
    folder: Path,
    part: Part,
    labels: LabelRule,
    split: SplitRule | None,
    source: str,
    first_row: int,
) -> dict[str, CellStats]:
    table = part.read(folder)
    cells = Cells(table)
    marks = np.zeros(part.rows, MARK)
    try:
        marks["code"] = labels.encode(table)
        if split is not None:
            marks["key"], marks["position"] = split.row_keys(cells), split.positions(cells)
    except CellError:
        raise  # it is traced to its line
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
    write_checked(_marks_path(folder, part), marks.tobytes())
    return {n: CellStats.of(cells, n, source, first_row) for n in table_columns(table.schema)}
