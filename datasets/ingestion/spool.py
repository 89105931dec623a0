"""Keeps a source's rows on disk as they come, so that all are known before any is split."""

import math
from collections import Counter
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from lassoflow.configs.data import DataConfig
from lassoflow.core.errors import InputError
from lassoflow.core.storage import mapped, write_checked
from lassoflow.datasets.encoding import bytes_saved, encoded
from lassoflow.datasets.engines.engine import Engine
from lassoflow.datasets.features.cells import CellError, Cells
from lassoflow.datasets.features.plan import table_columns
from lassoflow.datasets.features.stats import NO_CELLS, CellStats, cell_stats
from lassoflow.datasets.ingestion.parsing import Parsed, columns_with_gaps, label_counts, parsed_on
from lassoflow.datasets.ingestion.parts import Gatherer, Part, PartWriter, rows_among, together
from lassoflow.datasets.ingestion.repeats import label_keys
from lassoflow.datasets.labels import check_class_count
from lassoflow.datasets.readers.opening import Source
from lassoflow.datasets.sampling import row_weights
from lassoflow.datasets.splits import SplitRule
from lassoflow.datasets.targets.choice import quantity_reason
from lassoflow.datasets.targets.interface import Target
from lassoflow.solvers.quantities import MOST_CLASSES
from lassoflow.solvers.rows.executor import read_ahead

# What splitting needs to know of each row. A row of weight 0 is left out as one without a label is,
# so that it sets no scale and adds no feature. Its code is then WEIGHTLESS minus its stratum.
UNLABELLED, WEIGHTLESS = -1, -2
MARK = np.dtype([("key", "u8"), ("position", "f8"), ("code", "i4"), ("label", "u4")])
_LARGEST_SCALE = 3  # larger parts no longer fit the processor's cache
_BATCHES_AHEAD = 9  # so that reading goes on while a long part is written


class Span(NamedTuple):
    """A part's worth of spooled rows, which may lie in several files."""

    folder: Path
    number: int
    pieces: list[Part]

    @property
    def rows(self) -> int:
        return sum(piece.rows for piece in self.pieces)

    def read(self) -> pa.Table:
        return together([piece.read_narrow(self.folder) for piece in self.pieces])

    def path(self, notes: str) -> Path:
        """The path of a side file that has an entry for each row."""
        return self.folder / f"{self.number:05}.{notes}"

    def marks(self) -> np.ndarray:
        return np.frombuffer(mapped(self.path("marks")), MARK)


class Spool:
    """A source's rows on disk, in `spans`. Their parts have a `scale`, as in `Gatherer`."""

    def __init__(
        self, source: Source, folder: Path, config: DataConfig, wanted: set[str], engine: Engine
    ) -> None:
        self.name, self.is_sparse, self._config = source.name, source.layout.is_sparse, config
        self.columns = [n for n in source.layout.feature_columns if n in wanted]
        self.has_header = source.layout.header
        self.labels, self.unlabelled, self.weightless = Counter[str](), 0, Counter[int]()
        self._counts_labels = config.threshold is None and not config.asks_for_numbers
        self.column_stats: dict[str, CellStats] = {}
        self.gaps: set[str] = set()  # the columns that are null or absent in some row
        self.first_id = 0 if source.layout.format == "npz" else 1
        self.scale = _scale(source, wanted)
        if stretches := parsed_on(engine, source, wanted, folder, self.scale):
            pieces = self._gather(stretches)
        else:
            pieces = self._write(source.batches(wanted, dated=True, encoded=True), folder)
        self.spans = [Span(folder, at, parts) for at, parts in enumerate(pieces)]

    def _gather(self, stretches: Generator[Parsed, None, None]) -> list[list[Part]]:
        gatherer, tables = Gatherer(rows_among), []  # it cuts chunks where a `PartWriter` would
        with closing(stretches):
            for parsed in stretches:
                if self.is_sparse:
                    gatherer.gather(parsed.parts[0], len(parsed), parsed.nbytes)
                else:
                    tables += [[part] for part in parsed.parts]
                self.first_id = 0 if parsed.has_id_zero else self.first_id
                self.gaps |= parsed.gaps
                for counts in parsed.labels:
                    if self._counts_labels:
                        self._add_labels(counts)
        return tables or gatherer.close()

    def _write(self, batches: Generator[pa.Table, None, None], folder: Path) -> list[list[Part]]:
        writer = PartWriter(folder, "rows", scale=self.scale)
        ahead = 1 if self.scale == 1 else _BATCHES_AHEAD
        for batch in read_ahead(batches, ahead):
            writer.add(batch)
            self.gaps |= columns_with_gaps(batch)
            if self._counts_labels:
                self._add_labels(label_counts(batch))
        return [[part] for part in writer.close()]

    def _add_labels(self, counts: pa.StructArray) -> None:
        labels, rows = (field.to_pylist() for field in counts.flatten())
        self.labels.update(dict(zip(labels, rows, strict=True)))
        if len(self.labels) > MOST_CLASSES and quantity_reason(self.labels, self._config):
            self._counts_labels = False
        elif self._config.positive is None or len(self.labels) > 1000 * MOST_CLASSES:
            check_class_count(self.labels)

    @property
    def rows(self) -> int:
        return sum(span.rows for span in self.spans)

    @property
    def bytes(self) -> int:
        return sum(piece.bytes for span in self.spans for piece in span.pieces)

    def with_starts(self) -> Iterator[tuple[Span, int]]:
        """Each span, with the number of rows before it."""
        starts = accumulate((span.rows for span in self.spans), initial=0)
        return zip(self.spans, starts, strict=False)

    def mark(
        self, target: Target, rule: SplitRule, engine: Engine, group: str | None = None
    ) -> None:
        """Work out each row's marks, and each column's stats. A `group` column gives the keys."""
        self.column_stats, self.unlabelled, self.weightless = {}, 0, Counter()
        calls = [(self.name, target, rule, group, span, at) for span, at in self.with_starts()]
        for column_stats in engine.map_blocks(mark_span, calls):
            for name, stats in column_stats.items():
                self.column_stats[name] = self.column_stats.get(name, NO_CELLS) + stats
        for marks in self.marks():
            codes = marks["code"][marks["code"] < 0]
            self.unlabelled += int(np.count_nonzero(codes == UNLABELLED))
            self.weightless.update((WEIGHTLESS - codes[codes != UNLABELLED]).tolist())
        if self.unlabelled == self.rows:
            raise InputError(f"no row of {self.name} has a label")
        if self.unlabelled + self.weightless.total() == self.rows:
            raise InputError(f"every labelled row of {self.name} has weight 0")

    def move(self, positions: Callable[[np.ndarray, int], np.ndarray]) -> None:
        """Give the rows new positions, which follow from a span's marks and its first row."""
        for span, start in self.with_starts():
            marks = span.marks().copy()
            marks["position"] = positions(marks, start)
            with span.path("marks").open("r+b") as file:  # a new file takes far longer
                file.write(marks.data)

    def sampled_marks(self, most: int) -> np.ndarray:
        """Those of the labelled rows or, if they are more, of the first ones of each span."""
        share = min(most / self.rows, 1)
        labelled = ((marks, np.flatnonzero(marks["code"] >= 0)) for marks in self.marks())
        return np.concatenate([m[rows[: math.ceil(share * len(rows))]] for m, rows in labelled])

    def marks(self) -> Iterator[np.ndarray]:
        return (span.marks() for span in self.spans)


def _scale(source: Source, wanted: set[str]) -> int:
    """A large table whose values repeat gets longer parts, since a part reads each value once."""
    if source.layout.is_sparse or not source.is_large:
        return 1
    with closing(source.batches(wanted, encoded=True)) as batches:
        narrow = encoded(next(batches).combine_chunks())
    return min(1 + max(bytes_saved(narrow), 0) // narrow.nbytes, _LARGEST_SCALE)


def mark_span(
    source: str, target: Target, rule: SplitRule, group: str | None, span: Span, first_row: int
) -> dict[str, CellStats]:
    cells, marks = Cells(table := span.read()), np.zeros(span.rows, MARK)
    try:
        codes = target.strata(labels := target.encode(table))
        marks["label"] = label_keys(target.values(labels))
        marks["code"] = np.where((codes < 0) | (row_weights(table) > 0), codes, WEIGHTLESS - codes)
        marks["key"] = rule.group_keys(cells, group) if group else rule.row_keys(cells)
        marks["position"] = rule.positions(cells)
    except CellError:
        raise  # it is traced to its line
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
    write_checked(span.path("marks"), marks.data)
    return cell_stats(
        cells, table_columns(table.schema), source, first_row, marks["code"] >= UNLABELLED
    )
