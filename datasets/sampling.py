"""A bounded random sample of rows as they stream past."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from lassoflow.datasets.encoding import decoded
from lassoflow.datasets.features.cells import Cells
from lassoflow.datasets.readers.layout import WEIGHT
from lassoflow.datasets.strings import as_text

MOST_ROWS, MOST_BYTES = 80_000, 32 << 20
_MARK = np.dtype([("code", "i4"), ("period", "i4"), ("draw", "f8")])


@dataclass(frozen=True)
class Sample:
    """Raw rows, with each one's class code, its period of time, and how many rows it stands for.

    If the label is a number, the codes are its strata, and `Target.with_amounts` adds `amounts`.
    """

    cells: Cells
    codes: np.ndarray
    periods: np.ndarray
    weights: np.ndarray
    amounts: np.ndarray | None = None

    def where(self, kept: np.ndarray) -> "Sample":
        return self._of(Cells(self.cells.batch.filter(kept)), kept, self.weights[kept])

    def _of(self, cells: Cells, rows: np.ndarray, weights: np.ndarray) -> "Sample":
        amounts = None if self.amounts is None else self.amounts[rows]
        return Sample(cells, self.codes[rows], self.periods[rows], weights, amounts)

    def thinned(self, most_rows: int, most_bytes: int) -> "Sample":
        """A smaller sample, which also keeps a rare class whole."""
        sampler = RowSampler(self.codes.max() + 1, most_rows, most_bytes)
        sampler.add(self.cells.batch, self.codes, periods=np.arange(len(self.codes)))
        if not (fewer := sampler.sample()):
            return self
        return self._of(fewer.cells, rows := fewer.periods, fewer.weights * self.weights[rows])


class RowSampler:
    """A bounded sample. It thins the commonest classes first, so that a rare one is kept whole."""

    def __init__(
        self, n_classes: int = 1, most_rows: int = MOST_ROWS, most_bytes: int = MOST_BYTES
    ) -> None:
        self._rates, self._most_rows, self._most_bytes = np.ones(n_classes), most_rows, most_bytes
        self._parts: list[tuple[pa.Table, np.ndarray]] = []
        self._counts, self._bytes = np.zeros(n_classes, np.int64), 0
        self._random = np.random.default_rng(0)

    def add(
        self, table: pa.Table, codes: Any = 0, periods: Any = 0, rows: np.ndarray | None = None
    ) -> None:
        """If only some `rows` of the table are offered, `codes` and `periods` are theirs."""
        draws = self._random.random(len(table if rows is None else rows))
        self._keep(table, rows, *np.broadcast_arrays(codes, periods, draws))
        while self._counts.sum() > self._most_rows or self._bytes > self._most_bytes:
            self._rates[2 * self._counts > self._counts.max()] *= 0.6
            parts, self._parts, self._counts[:], self._bytes = self._parts, [], 0, 0
            for part, marks in parts:
                self._keep(part, None, marks["code"], marks["period"], marks["draw"])

    def _keep(self, table: pa.Table, rows: np.ndarray | None, *fields: np.ndarray) -> None:
        codes, _, draws = fields
        if not len(kept := np.flatnonzero(draws < self._rates.take(codes))):
            return
        if len(kept) < len(table):
            table = table.take(kept if rows is None else rows[kept])
        marks = np.rec.fromarrays([field[kept] for field in fields], dtype=_MARK)
        self._parts.append((decoded(table), marks))
        self._counts += np.bincount(marks["code"], minlength=len(self._counts))
        self._bytes += self._parts[-1][0].nbytes

    def sample(self) -> Sample | None:
        if not self._parts:
            return None
        tables, marks = [table for table, _ in self._parts], [marks for _, marks in self._parts]
        codes, periods = (np.concatenate(marks)[field] for field in ("code", "period"))
        return Sample(Cells(joined_table(tables)), codes, periods, 1 / self._rates[codes])


def row_weights(table: pa.Table) -> np.ndarray:
    return table[WEIGHT].to_numpy() if WEIGHT in table.column_names else np.ones(table.num_rows)


def with_weights(table: pa.Table, weights: np.ndarray) -> pa.Table:
    others = [name for name in table.column_names if name != WEIGHT]
    return table.select(others).append_column(WEIGHT, pa.array(weights))


def joined_table(tables: list[pa.Table]) -> pa.Table:
    """One table, though the files of a data set may type a column differently."""
    tables = [*map(decoded, tables)]
    names = [name for name in tables[0].column_names if name != WEIGHT]
    if all(table.schema == tables[0].schema for table in tables[1:]):
        whole = tables[0] if len(tables) == 1 else pa.concat_tables(tables)
        return whole if len(names) == whole.num_columns else whole.drop_columns(WEIGHT)
    return pa.table({name: _column([table[name] for table in tables]) for name in names})


def _column(pieces: list[pa.ChunkedArray]) -> pa.Array:
    kinds = {piece.type for piece in pieces if piece.null_count < len(piece)} or {pa.string()}
    if kinds == {pa.list_(pa.float32()), pa.list_(pa.float64())}:
        return pa.concat_arrays([p.combine_chunks().cast(pa.list_(pa.float64())) for p in pieces])
    if len(kinds) > 1:
        return pa.concat_arrays([as_text(piece.combine_chunks()) for piece in pieces])
    (kind,) = kinds
    return pa.concat_arrays(
        [p.combine_chunks() if p.type == kind else pa.nulls(len(p), kind) for p in pieces]
    )


def thinned(marks: np.ndarray, most: int, seed: int) -> np.ndarray:
    """At most so many of the marks, drawn at random."""
    if len(marked := np.flatnonzero(marks)) <= most:
        return marks
    kept = np.zeros(len(marks), bool)
    kept[np.random.default_rng(seed).choice(marked, most, replace=False, shuffle=False)] = True
    return kept
