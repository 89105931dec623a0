"""The data of a multinomial fit, as the block solver reads it."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from lassoflow.core.errors import InputError
from lassoflow.solvers.multinomial import kernels
from lassoflow.solvers.penalty import Penalty, within_signs
from lassoflow.solvers.rows.rowblocks import RowBlocks
from lassoflow.solvers.validation import as_csr

ABSENT_CLASS_SHARE = 1e-15  # a class without rows has no finite optimal intercept
_EXTREMES = np.minimum, np.maximum


class KeyedWeights(NamedTuple):
    """Sparse weights: sorted keys (column · K + class) and their values."""

    keys: np.ndarray
    values: np.ndarray


def base_intercepts(class_mass: np.ndarray) -> np.ndarray:
    """Those of the model that predicts the class shares."""
    return np.log(np.maximum(class_mass / class_mass.sum(), ABSENT_CLASS_SHARE))


class BlockProblem:
    """Row blocks and the model's form, for penalties as strong as `weakest` or stronger.

    `features` are those that could enter. `columns` is a column-major copy, 12 bytes a non-zero,
    that is empty for each until `hold` asks for it. A column that lies far from zero is centred
    there, and `pack` and `unpack` move its mean into the intercepts and out again.
    """

    def __init__(
        self,
        rows: RowBlocks,
        weakest: Penalty,
        n_classes: int,
        fit_intercept: bool,
        reference: int | None,
    ) -> None:
        self.rows, self.n_rows, self.n_features = rows, rows.n_rows, rows.n_features
        self.n_classes, self.fit_intercept, self.reference = n_classes, fit_intercept, reference
        stats, (labels, weights, _) = rows.stats(weakest), rows.responses
        self.features, self._counts = stats.columns, stats.counts
        self.class_mass = np.bincount(labels, weights, n_classes)
        self._true_class = (labels, np.arange(self.n_rows))
        self._centres = stats.centres(np.arange(len(self.features))) * fit_intercept
        squares = stats.variances + (stats.means - self._centres) ** 2
        self._lipschitz = np.append(squares, 1) * weights.sum() / 2
        self._signs = np.zeros(len(self.features) + 1, np.int8)
        if weakest.signs is not None:
            self._signs[:-1] = weakest.signs[self.features]
        self._is_held = np.append(np.zeros(len(self.features), bool), True)
        self.columns = self._copy()

        free = np.array([k for k in range(self.n_classes) if k != reference])
        self.first_intercept_key = len(self.features) * self.n_classes
        self.intercept_keys = self.first_intercept_key + free[: None if fit_intercept else 0]

    def hold(self, keys: np.ndarray) -> None:
        """Add the columns of these weights to the copy."""
        if not self._is_held[wanted := keys // self.n_classes].all():
            self._is_held[wanted] = True
            del self.columns  # the old copy makes room for the new
            self.columns = self._copy()

    def _copy(self) -> kernels.BlockColumns:
        """The held columns, followed by one of ones."""
        held, allocate = np.flatnonzero(self._is_held[:-1]), self.rows.allocate
        indptr = np.cumsum(np.concatenate([[0], self._counts * self._is_held[:-1], [self.n_rows]]))
        rows, values = allocate(indptr[-1], np.uint32), allocate(indptr[-1], np.float64)
        rows[indptr[-2] :], values[indptr[-2] :] = np.arange(self.n_rows), 1
        largest = np.ones(len(self._is_held))
        if len(held):
            fetched = self.rows.fetch(self.features[held], self._counts[held])
            rows[: indptr[-2]] = fetched.rows
            values[: indptr[-2]] = 1 if fetched.values is None else fetched.values
            for at in held[self._centres[held] != 0]:
                values[indptr[at] : indptr[at + 1]] -= self._centres[at]
            extremes = (f.reduceat(values[: indptr[-2]], indptr[held]) for f in _EXTREMES)
            largest[held] = np.maximum(*map(np.abs, extremes))
        labels, weights, _ = self.rows.responses
        by_column = largest, self._lipschitz, self._signs
        return kernels.BlockColumns(
            indptr, rows, values, *by_column, labels.astype(np.int32), weights
        )

    def pack(self, coef: Any = None, intercept: np.ndarray | None = None) -> KeyedWeights:
        """A starting point as keyed weights. The default predicts the class shares."""
        shape = (self.n_classes, self.n_features)
        start = sp.csr_matrix(shape) if coef is None else as_csr(coef)
        if intercept is None:
            intercept = base_intercepts(self.class_mass)
        intercept = np.asarray(intercept, np.float64)
        if start.shape != shape or intercept.shape != shape[:1] or not np.isfinite(intercept).all():
            raise InputError(
                f"a warm start needs weights of shape {shape} and {shape[0]} finite intercepts"
            )
        start = start[:, self.features]
        intercept = intercept + start @ self._centres
        if self.reference is not None:
            start = start - start[[self.reference] * self.n_classes]
            intercept = intercept - intercept[self.reference]
        entries = start.tocsc().tocoo()
        keys = entries.col.astype(np.int64) * self.n_classes + entries.row
        return KeyedWeights(
            np.concatenate([keys, self.intercept_keys]),
            np.concatenate([entries.data, intercept[self.intercept_keys % self.n_classes]]),
        )

    def within_signs(self, weights: KeyedWeights) -> KeyedWeights:
        keys, values = weights
        return KeyedWeights(keys, within_signs(values, self._signs[keys // self.n_classes]))

    def unpack(self, weights: KeyedWeights) -> tuple[sp.csr_matrix, np.ndarray]:
        """The K × d coefficients and the K intercepts."""
        columns, classes = np.divmod(weights.keys, self.n_classes)
        is_intercept = columns == len(self.features)
        intercept = np.zeros(self.n_classes)
        intercept[classes[is_intercept]] = weights.values[is_intercept]
        kept = ~is_intercept & (weights.values != 0)
        moved = weights.values[kept] * self._centres[columns[kept]]
        intercept -= np.bincount(classes[kept], moved, self.n_classes)
        if self.reference is None:
            intercept -= intercept.mean()
        places = (classes[kept], self.features[columns[kept]])
        shape = (self.n_classes, self.n_features)
        return sp.csr_matrix((weights.values[kept], places), shape), intercept

    def evaluate(self, weights: KeyedWeights) -> tuple[float, np.ndarray]:
        """The summed loss, and the probabilities, of shape (K, rows)."""
        self.hold(weights.keys)
        scores = np.zeros((self.n_classes, self.n_rows))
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
        """The free, penalised weights whose |gradient| passes `threshold`, with that size.

        A gradient that pushes a weight against its sign counts as none.
        """
        residuals = probabilities.copy()
        residuals[self._true_class] -= 1
        residuals *= self.columns.row_weights
        if self.reference is not None:
            residuals[self.reference] = 0
        thresholds = np.broadcast_to(threshold, self.features.shape)
        # One cheap read rules out most features, whose rows are few or fitted well.
        most = self.rows.correlations(np.abs(residuals).max(axis=0), absolute=True)[self.features]
        possible, parts = np.flatnonzero((most > thresholds) | (self._centres != 0)), []
        by_row, totals = np.ascontiguousarray(residuals.T), residuals.sum(axis=1)
        for span, sizes in self.rows.products(self.features[possible], by_row):
            chosen = possible[span]
            centred = np.flatnonzero(self._centres[chosen])
            sizes[centred] -= np.outer(self._centres[chosen[centred]], totals)
            if (signs := self._signs[chosen, None]).any():
                sizes[signs * sizes > 0] = 0
            steep = np.flatnonzero(np.abs(sizes, out=sizes) > thresholds[chosen, None])
            places, classes = np.divmod(steep, self.n_classes)
            parts.append((chosen[places] * self.n_classes + classes, sizes.ravel()[steep]))
        return KeyedWeights(*map(np.concatenate, zip(*parts, strict=True)))

    def toward_labels(self, probabilities: np.ndarray, kept_share: float) -> np.ndarray:
        """Probabilities mixed with the true labels, which scales the gradient by `kept_share`."""
        mixed = probabilities * kept_share
        mixed[self._true_class] += 1 - kept_share
        return mixed
