"""The data of a multinomial fit, arranged once for any number of solves."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from lassoflow.core.errors import InputError
from lassoflow.solvers.loss import SLOPE_BOUND
from lassoflow.solvers.multinomial import kernels
from lassoflow.solvers.rows.executor import Map, serial_map
from lassoflow.solvers.validation import as_csr, check_sample_weight

SCAN_CELLS = 1 << 19  # gradient entries that a thread holds at once
ABSENT_CLASS_SHARE = 1e-15  # a class without rows has no finite optimal intercept


class KeyedWeights(NamedTuple):
    """Sparse weights: sorted keys (column · K + class) and their values."""

    keys: np.ndarray
    values: np.ndarray


class MultinomialProblem:
    """Rows, labels and the model's form. Holds a column-major copy of X, 12 bytes a non-zero.

    Parameters
    ----------
    X : array or sparse matrix of shape (n, d).
    labels : class codes from 0.
    sample_weight : row weights, already multiplied by any class weights.
    n_classes : K; by default the largest code plus one.
    reference : the class whose weights and intercept stay 0, or None for the symmetric form.
    run : calls a function on each item of a list, perhaps in threads.

    Examples
    --------
    >>> problem = MultinomialProblem([[1, 0], [0, 1], [1, 1]], [0, 1, 2])
    >>> problem.n_classes, problem.n_features
    (3, 2)
    """

    def __init__(
        self,
        X: Any,
        labels: np.ndarray,
        sample_weight: Any = None,
        *,
        n_classes: int | None = None,
        fit_intercept: bool = True,
        reference: int | None = None,
        run: Map = serial_map,
    ) -> None:
        X = as_csr(X)
        self.n_rows, self.n_features = X.shape
        labels = np.asarray(labels)
        self.n_classes = _count_classes(labels, self.n_rows, n_classes)
        if reference is not None and reference not in range(self.n_classes):
            raise InputError(f"reference must be a class code below {self.n_classes}")
        self.fit_intercept, self.reference, self.run = fit_intercept, reference, run

        weights = check_sample_weight(sample_weight, self.n_rows)
        self.class_mass = np.bincount(labels, weights, self.n_classes)
        if np.count_nonzero(self.class_mass) < 2:
            raise InputError("training needs two or more classes with weight above zero")
        if not weights.all():
            X, labels, weights = X[weights > 0], labels[weights > 0], weights[weights > 0]
        self.features, self.columns, self._mass = _arrange(X, labels, weights)
        self._true_class = (self.columns.labels, np.arange(len(labels)))

        free = np.array([k for k in range(self.n_classes) if k != reference])
        self.first_intercept_key = len(self.features) * self.n_classes
        self.intercept_keys = self.first_intercept_key + free[: None if fit_intercept else 0]

    def pack(self, coef: Any = None, intercept: np.ndarray | None = None) -> KeyedWeights:
        """A starting point as keyed weights. The default predicts the class shares."""
        shape = (self.n_classes, self.n_features)
        start = sp.csr_matrix(shape) if coef is None else as_csr(coef)
        if intercept is None:
            share = self.class_mass / self.class_mass.sum()
            intercept = np.log(np.maximum(share, ABSENT_CLASS_SHARE))
        intercept = np.asarray(intercept, np.float64)
        if start.shape != shape or intercept.shape != shape[:1] or not np.isfinite(intercept).all():
            raise InputError(
                f"a warm start needs weights of shape {shape} and {shape[0]} finite intercepts"
            )
        start = start[:, self.features]
        if self.reference is not None:
            start = start - start[[self.reference] * self.n_classes]
            intercept = intercept - intercept[self.reference]
        entries = start.tocsc().tocoo()
        keys = entries.col.astype(np.int64) * self.n_classes + entries.row
        return KeyedWeights(
            np.concatenate([keys, self.intercept_keys]),
            np.concatenate([entries.data, intercept[self.intercept_keys % self.n_classes]]),
        )

    def unpack(self, weights: KeyedWeights) -> tuple[sp.csr_matrix, np.ndarray]:
        """The K × d coefficients and the K intercepts."""
        columns, classes = np.divmod(weights.keys, self.n_classes)
        is_intercept = columns == len(self.features)
        intercept = np.zeros(self.n_classes)
        intercept[classes[is_intercept]] = weights.values[is_intercept]
        if self.reference is None:
            intercept -= intercept.mean()
        kept = ~is_intercept & (weights.values != 0)
        places = (classes[kept], self.features[columns[kept]])
        shape = (self.n_classes, self.n_features)
        return sp.csr_matrix((weights.values[kept], places), shape), intercept

    def evaluate(self, weights: KeyedWeights) -> tuple[float, np.ndarray]:
        """The summed loss, and the probabilities, of shape (K, rows)."""
        scores = np.zeros((self.n_classes, len(self.columns.labels)))
        kernels.add_margins(self.columns, *weights, scores)
        scores -= scores.max(axis=0)
        true_scores = scores[self._true_class]
        # Steps multiply probabilities, so none may underflow to a zero that it could never leave.
        np.exp(np.maximum(scores, np.log(kernels.TINY), out=scores), out=scores)
        totals = scores.sum(axis=0)
        scores /= totals
        return float(np.sum(self.columns.row_weights * (np.log(totals) - true_scores))), scores

    def steep_weights(
        self, probabilities: np.ndarray, threshold: float | np.ndarray
    ) -> KeyedWeights:
        """The free, penalised weights whose |gradient| passes `threshold`, with that size."""
        residuals = probabilities.copy()
        residuals[self._true_class] -= 1
        residuals *= self.columns.row_weights
        if self.reference is not None:
            residuals[self.reference] = 0
        residuals = np.ascontiguousarray(residuals.T)
        thresholds = np.broadcast_to(threshold, self._mass.shape)
        possible = np.flatnonzero(SLOPE_BOUND * self._mass > thresholds)

        def scan(part: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            keys, sizes = kernels.steep_weights(self.columns, part, thresholds[part], residuals)
            return keys.copy(), sizes.copy()  # views would keep the whole buffer alive

        count = 1 + len(possible) * self.n_classes // SCAN_CELLS
        parts = self.run(scan, np.array_split(possible, count))
        return KeyedWeights(*map(np.concatenate, zip(*parts, strict=True)))

    def toward_labels(self, probabilities: np.ndarray, kept_share: float) -> np.ndarray:
        """Probabilities mixed with the true labels, which scales the gradient by `kept_share`."""
        mixed = probabilities * kept_share
        mixed[self._true_class] += 1 - kept_share
        return mixed


def _count_classes(labels: np.ndarray, n_rows: int, n_classes: int | None) -> int:
    if n_rows == 0:
        raise InputError("X has no rows")
    if labels.shape != (n_rows,) or labels.dtype.kind not in "iu" or labels.min() < 0:
        raise InputError(f"labels must hold one class code, from 0, for each of {n_rows} rows")
    needed = int(labels.max()) + 1
    if n_classes is not None and n_classes < needed:
        raise InputError(f"labels hold the code {needed - 1}, but n_classes is {n_classes}")
    return n_classes or needed


def _arrange(
    X: sp.csr_matrix, labels: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, kernels.Columns, np.ndarray]:
    """The features in use, their columns followed by one of ones, and their Σ s·|x|."""
    matrix = X.tocsc()
    matrix.data[np.abs(matrix.data) < 1e-100] = 0  # their squares would underflow
    matrix.eliminate_zeros()
    features = np.flatnonzero(np.diff(matrix.indptr))
    n_rows = len(labels)
    indptr = np.append(matrix.indptr[features].astype(np.int64), [matrix.nnz, matrix.nnz + n_rows])
    rows = np.concatenate([matrix.indices, np.arange(n_rows)], dtype=np.uint32, casting="unsafe")
    values = np.concatenate([matrix.data, np.ones(n_rows)])
    del matrix

    terms = np.abs(values)
    largest = np.maximum.reduceat(terms, indptr[:-1])
    terms *= weights[rows]
    mass = np.add.reduceat(terms, indptr[:-1])
    terms *= values
    lipschitz = np.add.reduceat(np.abs(terms, out=terms), indptr[:-1]) / 2
    columns = kernels.Columns(
        indptr, rows, values, largest, lipschitz, labels.astype(np.int32), weights.copy()
    )
    return features, columns, mass[:-1]
