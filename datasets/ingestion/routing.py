"""Write spooled rows to their splits, and keep a sample of the training rows."""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from lassoflow.datasets.features.featurizer import TERMS_AT_ONCE, AnyFamily, expected_terms
from lassoflow.datasets.features.text import as_text
from lassoflow.datasets.ingestion.ingested import Part, PartWriter
from lassoflow.datasets.ingestion.spool import Spool
from lassoflow.datasets.readers import IDS, WEIGHT
from lassoflow.datasets.splits import DROPPED, SPLITS, TRAIN

SAMPLE_ROWS = 30_000
SAMPLE_BYTES = 8 << 20
_LEAST_SAMPLE_ROWS = 2000  # wide rows may take up to eight times SAMPLE_BYTES to reach this
_FEW_BLOCKS = 4
_LEAST_BLOCK_TERMS = 50_000


class Router:
    """`counts` and `weights`, each splits x classes, say what has been written so far."""

    def __init__(
        self, folder: Path, n_classes: int, negative_rate: float, sample_rate: float, seed: int
    ) -> None:
        self._writers = [PartWriter(folder, split) for split in SPLITS]
        self._negative_rate, self._sample_rate = negative_rate, sample_rate
        self._random = np.random.default_rng([seed, 1])
        self._sample: list[pa.Table] = []
        self._sample_codes: list[np.ndarray] = []
        self.counts = np.zeros((len(SPLITS), n_classes), np.int64)
        self.weights = np.zeros(self.counts.shape)
        self.sampled_out = 0

    def route(self, spool: Spool, splits_by_part: Iterable[np.ndarray]) -> None:
        for (table, marks), splits in zip(spool.drain(), splits_by_part, strict=True):
            for split in range(len(SPLITS)):
                rows = np.flatnonzero(splits == split)
                if split == TRAIN:
                    self._add_training(table, rows, marks["code"])
                elif len(rows):
                    self._add(split, table.take(rows), marks["code"][rows])

    def _add_training(self, table: pa.Table, rows: np.ndarray, codes: np.ndarray) -> None:
        if self._negative_rate < 1:
            kept = (codes[rows] == 1) | (self._random.random(len(rows)) < self._negative_rate)
            self.sampled_out += int(np.count_nonzero(~kept))
            rows = rows[kept]
        if not len(rows):
            return
        table, codes = table.take(rows), codes[rows]
        if self._negative_rate < 1:
            weights = row_weights(table) / np.where(codes == 0, self._negative_rate, 1)
            others = [name for name in table.column_names if name != WEIGHT]
            table = table.select(others).append_column(WEIGHT, pa.array(weights))
        self._add(TRAIN, table, codes)
        drawn = self._random.random(len(rows)) < self._sample_rate
        drawn[0] |= not self._sample
        drawn &= IDS not in table.column_names  # sparse rows have no kinds to infer
        self._sample.append(table.filter(drawn))
        self._sample_codes.append(codes[drawn])

    def _add(self, split: int, table: pa.Table, codes: np.ndarray) -> None:
        self._writers[split].add(table)
        self.counts[split] += np.bincount(codes, minlength=self.counts.shape[1])
        self.weights[split] += np.bincount(codes, row_weights(table), self.counts.shape[1])

    def close(self) -> dict[str, list[Part]]:
        return {split: writer.close() for split, writer in zip(SPLITS, self._writers, strict=True)}

    def sample(self) -> tuple[pa.Table, np.ndarray]:
        """Training rows from all over the data, and their class codes."""
        return _stacked(self._sample), np.concatenate(self._sample_codes)


def sample_rate(spool: Spool, training_rows: float) -> float:
    fitting = SAMPLE_BYTES * spool.rows / sum(part.bytes for part in spool.parts)
    wanted = min(SAMPLE_ROWS, max(fitting, min(_LEAST_SAMPLE_ROWS, 8 * fitting)))
    return wanted / max(training_rows, 1)


def as_blocks(folder: Path, parts: list[Part], families: Sequence[AnyFamily]) -> list[Part]:
    """The parts, cut so that each gives a bounded block and even small data gives a few."""
    terms = [expected_terms(families, part.read(folder)) for part in parts]
    limit = np.clip(sum(terms) // _FEW_BLOCKS + 1, _LEAST_BLOCK_TERMS, TERMS_AT_ONCE)
    pieces = (part.divided(math.ceil(n / limit)) for part, n in zip(parts, terms, strict=True))
    return [block for blocks in pieces for block in blocks]


def whole(spool: Spool, split: int) -> Iterable[np.ndarray]:
    """Every labelled row in one split."""
    return (np.where(marks["code"] < 0, DROPPED, split) for marks in spool.marks())


def row_weights(table: pa.Table) -> np.ndarray:
    return table[WEIGHT].to_numpy() if WEIGHT in table.column_names else np.ones(table.num_rows)


def _stacked(tables: list[pa.Table]) -> pa.Table:
    """One table, though the files of a data set may type a column differently."""
    names = [name for name in tables[0].column_names if name != WEIGHT]
    return pa.table({name: _column([table[name] for table in tables]) for name in names})


def _column(pieces: list[pa.ChunkedArray]) -> pa.Array:
    kinds = {piece.type for piece in pieces if piece.null_count < len(piece)} or {pa.string()}
    if len(kinds) > 1:
        return pa.concat_arrays([as_text(piece.combine_chunks()) for piece in pieces])
    (kind,) = kinds
    return pa.concat_arrays(
        [p.combine_chunks() if p.type == kind else pa.nulls(len(p), kind) for p in pieces]
    )
