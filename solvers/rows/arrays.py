"""A matrix in memory as the solvers' training rows."""

from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from lassoflow.core.errors import InputError
from lassoflow.solvers.rows.rowblocks import RowBlocks, array_row_blocks
from lassoflow.solvers.validation import as_csr, encode_labels, training_weights


@dataclass(frozen=True)
class ArrayRows:
    """`TrainingRows` from a matrix in memory. `weights` includes any class weights.

    Where the labels are numbers, `codes` holds them and there are no `classes`.
    """

    X: sp.csr_matrix
    classes: np.ndarray
    codes: np.ndarray
    weights: np.ndarray
    n_jobs: int | None = None
    offsets: np.ndarray | None = None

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
        return array_row_blocks(
            self.X, self.codes, self.weights, self.n_jobs, memory_budget, self.offsets
        )

    def subset(self, rows: np.ndarray, scale: float = 1.0) -> "ArrayRows":
        """These rows alone, with scaled weights. Solvers skip the others, so X needs no copy."""
        weights = self.weights * scale * np.bincount(rows, minlength=len(self.codes))
        if self.n_classes and np.count_nonzero(np.bincount(self.codes, weights)) < 2:
            raise InputError("a fold or subsample holds only one class with weight above zero")
        return replace(self, weights=weights)
