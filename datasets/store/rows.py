"""Splits of a block store as the rows that solvers train and validate on."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial
from itertools import repeat
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from lassoflow.datasets.engines.engine import Engine
from lassoflow.datasets.features.cells import even_slices
from lassoflow.datasets.store.blocks import BlockFile, BlockStore
from lassoflow.datasets.targets.interface import Target
from lassoflow.solvers.interface import DEFAULT_MEMORY_BUDGET
from lassoflow.solvers.rows.csr import CsrBlock
from lassoflow.solvers.rows.rowblocks import LazyBlock, RowBlocks
from lassoflow.solvers.rows.shard import margins


@dataclass(frozen=True)
class StoredRows:
    """`TrainingRows` from a store.

    Attributes
    ----------
    class_weights : a factor for each class code.
    seen : marks the rows that count, split after split. The others get the weight 0.
    """

    store: BlockStore
    splits: Sequence[str]
    engine: Engine
    class_weights: np.ndarray | None = None
    seen: np.ndarray | None = None

    @property
    def n_classes(self) -> int:
        return len(self.store.target.classes)

    def row_blocks(
        self, memory_budget: int = DEFAULT_MEMORY_BUDGET
    ) -> AbstractContextManager[RowBlocks]:
        return self.engine.row_blocks(self._blocks(), self.store.n_features, memory_budget)

    def in_memory(self) -> tuple[sp.csr_matrix, np.ndarray, np.ndarray]:
        """The matrix, with the labels and weights that a solver fits."""
        blocks = [block.load() for block in self._blocks()]
        return (
            sp.vstack([block.to_scipy(self.store.n_features) for block in blocks], format="csr"),
            np.concatenate([block.labels for block in blocks]),
            np.concatenate([block.weights for block in blocks]),
        )

    def margins(self, coefs: sp.spmatrix, intercepts: np.ndarray) -> np.ndarray:
        """X·coefsᵀ + intercepts, computed on the engine."""
        blocks = self._blocks()
        # Each task indexes all the features and lays out the weights, so it gets enough to read.
        set_up = self.store.n_features + 8 * int(coefs.getnnz(axis=1).max())
        worthwhile = sum(block.nnz for block in blocks) // max(1, set_up)
        shares = even_slices(len(blocks), worthwhile)
        calls = [(blocks[start : start + size], coefs, intercepts) for start, size in shares]
        return np.concatenate(self.engine.map_blocks(_margins, calls))

    def _blocks(self) -> list[LazyBlock]:
        load = partial(_load, self.store.folder, self.store.target, self.class_weights)
        files = [file for split in self.splits for file in self.store.blocks[split]]
        ends = np.cumsum([file.rows for file in files], dtype=int)
        marks = repeat(None) if self.seen is None else np.split(self.seen, ends)
        pairs = zip(files, marks, strict=False)
        return [LazyBlock(file.rows, file.nnz, partial(load, file, seen)) for file, seen in pairs]


def _margins(blocks: list[LazyBlock], coefs: sp.spmatrix, intercepts: np.ndarray) -> np.ndarray:
    return margins([block.load() for block in blocks], coefs, intercepts)


def _load(
    folder: Path,
    target: Target,
    class_weights: np.ndarray | None,
    file: BlockFile,
    seen: np.ndarray | None,
) -> CsrBlock:
    block = file.read(folder, check=True)
    labels, weights = target.responses(block.labels, block.weights)
    block = replace(block, labels=labels, weights=weights)
    if seen is not None:
        block = replace(block, weights=block.weights * seen)
    if class_weights is None:
        return block
    return replace(block, weights=block.weights * class_weights[block.labels])
