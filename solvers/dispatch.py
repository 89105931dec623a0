"""Picks the solver for a problem. Estimators and pipeline stages both come through here."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from lassoflow.core.errors import InputError
from lassoflow.solvers.binary.solver import BinarySolver
from lassoflow.solvers.interface import Solver, SolverSettings
from lassoflow.solvers.penalty import Penalty
from lassoflow.solvers.rows.rowblocks import RowBlocks, TrainingRows, array_row_blocks
from lassoflow.solvers.validation import as_csr, encode_labels, training_weights


def needs_block_solver(n_classes: int, penalty: Penalty, settings: SolverSettings) -> bool:
    asked = settings.solver == "block" or settings.order == "random"
    return asked or n_classes > 2 or penalty.is_l0


@contextmanager
def open_solver(rows: TrainingRows, penalty: Penalty, settings: SolverSettings) -> Iterator[Solver]:
    """The solver for these rows under penalties of this kind."""
    if not needs_block_solver(rows.n_classes, penalty, settings):
        with rows.row_blocks(settings.memory_budget) as blocks:
            yield BinarySolver(blocks, settings)
        return
    if penalty.factors is not None:
        cause = f"two classes, not {rows.n_classes}"
        raise InputError(
            f"penalty_factors needs {cause if rows.n_classes > 2 else 'the default solver'}: "
            "the block solver takes none"
        )
    from lassoflow.solvers.multinomial.solver import BlockSolver  # most runs never need it

    yield BlockSolver(rows, settings)


@dataclass(frozen=True)
class ArrayRows:
    """`TrainingRows` from a matrix in memory. `weights` includes any class weights."""

    X: sp.csr_matrix
    classes: np.ndarray
    codes: np.ndarray
    weights: np.ndarray
    n_jobs: int | None = None

    @classmethod
    def checked(
        cls, X: Any, y: Any, sample_weight: Any, class_weight: Any, n_jobs: int | None = None
    ) -> "ArrayRows":
        X = as_csr(X)
        classes, codes = encode_labels(y, X.shape[0])
        return cls(
            X, classes, codes, training_weights(classes, codes, sample_weight, class_weight), n_jobs
        )

    @property
    def n_classes(self) -> int:
        return len(self.classes)

    def row_blocks(self, memory_budget: int) -> AbstractContextManager[RowBlocks]:
        return array_row_blocks(self.X, self.codes, self.weights, self.n_jobs, memory_budget)

    def in_memory(self) -> tuple[sp.csr_matrix, np.ndarray, np.ndarray]:
        return self.X, self.codes, self.weights

    def subset(self, rows: np.ndarray, scale: float = 1.0) -> "ArrayRows":
        """These rows alone, with scaled weights. Solvers skip the others, so X needs no copy."""
        weights = self.weights * scale * np.bincount(rows, minlength=len(self.codes))
        if np.count_nonzero(np.bincount(self.codes, weights)) < 2:
            raise InputError("a fold or subsample holds only one class with weight above zero")
        return replace(self, weights=weights)
