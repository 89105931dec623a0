"""Keeps a source's rows on disk as they come, so that all are known before any is split."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lassoflow.configs.data import DataConfig
from lassoflow.core.errors import InputError
from lassoflow.core.storage import mapped, write_checked
from lassoflow.datasets.engines.engine import Engine
from lassoflow.datasets.features.cells import CellError, Cells
from lassoflow.datasets.features.ids import has_id_zero
from lassoflow.datasets.features.plan import table_columns
from lassoflow.datasets.features.stats import NO_CELLS, CellStats, cell_stats
from lassoflow.datasets.ingestion.parts import Part, PartWriter
from lassoflow.datasets.labels import MOST_CLASSES, LabelRule, check_class_count
from lassoflow.datasets.readers.layout import LABEL
from lassoflow.datasets.readers.opening import Source
from lassoflow.datasets.readers.reader import Wanted
from lassoflow.datasets.splits import SplitRule
from lassoflow.solvers.rows.executor import read_ahead

# What splitting needs to know of each row.
MARK = np.dtype([("key", "u8"), ("position", "f8"), ("code", "i4")], align=True)


class Span(NamedTuple):
    """A part's worth of spooled rows, which may lie in several files."""

    folder: Path
    number: int
    pieces: list[Part]

    @property
    def rows(self) -> int:
        return sum(piece.rows for piece in self.pieces)

    def read(self) -> pa.Table:
        tables = [piece.read(self.folder) for piece in self.pieces]
        return pa.concat_tables(tables) if tables[1:] else tables[0]

    def path(self, notes: str) -> Path:
        """Of a file that has an entry for each row."""
        return self.folder / f"{self.number:05}.{notes}"

    def marks(self) -> np.ndarray:
        return np.frombuffer(mapped(self.path("marks")), MARK)


@dataclass
class Spool:
    name: str
    spans: list[Span]
    labels: Counter[str]
    columns: list[str]
    first_id: int
    is_sparse: bool
    column_stats: dict[str, CellStats] = field(default_factory=dict)
    unlabelled: int = 0

    @classmethod
    def read(
        cls, source: Source, folder: Path, config: DataConfig, wanted: Wanted, engine: Engine
    ) -> "Spool":
        writer, labels = PartWriter(folder, "rows"), Counter[str]()
        from_zero = source.layout.format == "npz"
        for batch in read_ahead(source.batches(wanted)):
            writer.add(batch)
            from_zero = from_zero or has_id_zero(batch)
            if config.threshold is None:
                _count_labels(batch, labels, config.positive)
        columns = [
            name for name in source.layout.feature_columns if wanted is None or name in wanted
        ]
        spans = [Span(folder, at, [part]) for at, part in enumerate(writer.close())]
        return cls(
            source.name, spans, labels, columns, 0 if from_zero else 1, source.layout.is_sparse
        )

    @property
    def rows(self) -> int:
        return sum(span.rows for span in self.spans)

    @property
    def bytes(self) -> int:
        return sum(piece.bytes for span in self.spans for piece in span.pieces)

    def mark(self, labels: LabelRule, split: SplitRule | None, engine: Engine) -> None:
        """Work out each row's marks, and each column's stats. Held-out files need no `split`."""
        starts = np.cumsum([0, *(span.rows for span in self.spans)]).tolist()
        calls = [(self.name, labels, split, *own) for own in zip(self.spans, starts, strict=False)]
        for column_stats in engine.map_blocks(mark_span, calls):
            for name, stats in column_stats.items():
                self.column_stats[name] = self.column_stats.get(name, NO_CELLS) + stats
        self.unlabelled = sum(int(np.count_nonzero(marks["code"] < 0)) for marks in self.marks())

    def marks(self) -> Iterator[np.ndarray]:
        return (span.marks() for span in self.spans)


def mark_span(
    source: str, labels: LabelRule, split: SplitRule | None, span: Span, first_row: int
) -> dict[str, CellStats]:
    cells, marks = Cells(table := span.read()), np.zeros(span.rows, MARK)
    try:
        marks["code"] = labels.encode(table)
        if split is not None:
            marks["key"], marks["position"] = split.row_keys(cells), split.positions(cells)
    except CellError:
        raise  # it is traced to its line
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
    write_checked(span.path("marks"), marks.tobytes())
    return cell_stats(cells, table_columns(table.schema), source, first_row)


def _count_labels(batch: pa.Table, labels: Counter[str], positive: str | None) -> None:
    counts = pc.value_counts(batch[LABEL].drop_null())
    found = zip(counts.field("values").to_pylist(), counts.field("counts").to_pylist(), strict=True)
    labels.update(dict(found))
    if positive is None or len(labels) > 1000 * MOST_CLASSES:
        check_class_count(labels)
