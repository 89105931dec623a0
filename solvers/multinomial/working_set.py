"""Descent on a fixed set of weights: block sweeps, then a Newton step on the non-zeros.

Block steps find the support quickly, but crawl where features are collinear, as frequent words
are with each other and with the intercept. The Newton step, by conjugate gradients, removes that
slow tail.
"""

from typing import NamedTuple

import numpy as np

from lassoflow.solvers.multinomial import kernels
from lassoflow.solvers.multinomial.kernels import Columns, Strengths, vectorised
from lassoflow.solvers.multinomial.problem import KeyedWeights, MultinomialProblem

ROUNDING = 1e-14  # of the objective; gradients still improve by steps that it cannot resolve
RESIDUAL_SHARE = 0.1
STEPS_PER_LEG = 15
MAX_LEGS = 4
THIN_ABOVE = 500_000  # entries in a product; smaller systems are cheap enough to keep exact
THIN_BELOW = 0.03  # of a weight's mean curvature per entry


class EvaluatedWeights(NamedTuple):
    """Weights, with the objective and the K × rows probabilities that they give."""

    weights: KeyedWeights
    objective: float
    probabilities: np.ndarray


def evaluate(
    problem: MultinomialProblem, strengths: Strengths, weights: KeyedWeights
) -> EvaluatedWeights:
    loss, probabilities = problem.evaluate(weights)
    w = weights.values[: np.searchsorted(weights.keys, problem.first_intercept_key)]
    l0, l1, l2 = strengths
    penalty = l0 * np.count_nonzero(w) + l1 * np.abs(w).sum() + l2 / 2 * np.square(w).sum()
    return EvaluatedWeights(weights, float(loss + penalty), probabilities)


class WorkingSet:
    """The weights that may move, grouped into one block for each feature."""

    def __init__(self, problem: MultinomialProblem, strengths: Strengths, keys: np.ndarray) -> None:
        self.problem, self.strengths, self.keys = problem, strengths, keys
        firsts = np.flatnonzero(np.diff(keys // problem.n_classes, prepend=-1))
        self.n_blocks = len(firsts)
        self._starts = np.append(firsts, len(keys))
        self._targets = kernels.class_sums(problem.columns, keys, problem.n_classes)
        self._scratch = np.empty((2 * problem.n_classes + 3, len(problem.columns.labels)))
        whole = (np.diff(self._starts) == problem.n_classes) & (
            keys[firsts] < problem.first_intercept_key
        )
        self._whole_blocks = firsts[whole, None] + np.arange(problem.n_classes)

    def sweep(
        self, values: np.ndarray, probabilities: np.ndarray, order: np.ndarray, stretch: float
    ) -> None:
        """Step on each block in `order`, updating `values` and `probabilities`."""
        scales = np.ones(probabilities.shape[1])
        kernels.sweep(
            self.problem.columns, self.keys, self._targets, self._starts, order, self.strengths,
            stretch, values, probabilities, scales, self._scratch,
        )  # fmt: skip
        probabilities *= scales

    def descend(self, point: EvaluatedWeights, orders: list[np.ndarray]) -> EvaluatedWeights:
        """Sweep once in each of `orders`."""
        values, probabilities = point.weights.values.copy(), point.probabilities.copy()
        for order in orders:
            self.sweep(values, probabilities, order, 1.0)
        self._centre(values)
        return self._at(values)

    def accelerate(self, point: EvaluatedWeights, damping: float) -> tuple[EvaluatedWeights, bool]:
        """Take as much of a Newton step as helps, and say whether that was all of it."""
        values = point.weights.values
        moving = (values != 0) | (self.keys >= self.problem.first_intercept_key)
        support, direction = KeyedWeights(self.keys[moving], values[moving]), np.zeros(len(values))
        direction[moving] = NewtonSystem(
            self.problem.columns, self.strengths, support, self._targets[moving],
            point.probabilities, damping,
        ).direction()  # fmt: skip
        for share in (1.0, 0.5, 0.2):
            trial = self._at(values + share * direction)
            if trial.objective <= point.objective * (1 + ROUNDING):
                return trial, share == 1
        return point, False

    def _at(self, values: np.ndarray) -> EvaluatedWeights:
        return evaluate(self.problem, self.strengths, KeyedWeights(self.keys, values))

    def _centre(self, values: np.ndarray) -> None:
        """Shift each whole block to its least penalty.

        The loss ignores such a shift, so gradient steps would find it only very slowly.
        """
        l0, l1, l2 = self.strengths
        if l0 or not self._whole_blocks.size:
            return
        blocks = values[self._whole_blocks]
        shift = blocks.mean(axis=1, keepdims=True)
        if l1:
            # The best shift is the median of the kinks and of each piece's stationary point.
            n_classes = blocks.shape[1]
            slopes = l1 * np.arange(-n_classes, n_classes + 1, 2) / n_classes
            points = shift + slopes / l2 if l2 else np.tile(np.sign(slopes) * 1e300, shift.shape)
            shift = np.median(np.hstack([blocks, points]), axis=1, keepdims=True)
        values[self._whole_blocks] = blocks - shift


class NewtonSystem:
    """The objective's quadratic model around `support`, valid while no weight changes sign.

    `targets` are the support's class sums, and `damping` is the share of the Hessian's diagonal
    that is added to it.
    """

    def __init__(
        self,
        columns: Columns,
        strengths: Strengths,
        support: KeyedWeights,
        targets: np.ndarray,
        probabilities: np.ndarray,
        damping: float,
    ) -> None:
        self._columns, self._probabilities = columns, probabilities
        self._keys, self._weights = keys, w = support
        self._weighted = probabilities * columns.row_weights
        penalised = keys // len(probabilities) < len(columns.largest) - 1
        self._keeps_sign = penalised & (strengths.l1 > 0)
        self._gradient = kernels.column_sums(columns, keys, self._weighted, False) - targets
        self._gradient += penalised * (strengths.l1 * np.sign(w) + strengths.l2 * w)
        variances = self._weighted * np.maximum(1 - probabilities, 1e-16)
        self._diagonal = kernels.column_sums(columns, keys, variances, True)
        self._thin(variances)
        self._diagonal += strengths.l2 * penalised + 1e-100
        self._ridge = strengths.l2 * penalised + damping * self._diagonal

    def direction(self) -> np.ndarray:
        """Minimise the model. After each leg, weights that crossed zero are pinned there."""
        step, residual = np.zeros(len(self._keys)), -self._gradient
        inverse = 1 / self._diagonal  # the preconditioner; 0 pins a weight
        goal = RESIDUAL_SHARE**2 * _dot(residual, residual * inverse)
        for leg in range(MAX_LEGS):
            solved = self._conjugate_gradients(step, residual, inverse, goal)
            crossed = self._keeps_sign & ((self._weights + step) * self._weights < 0)
            if crossed.any():
                correction = np.where(crossed, -self._weights - step, 0)
                step[crossed], inverse[crossed] = -self._weights[crossed], 0
                if leg < MAX_LEGS - 1:
                    residual -= self._times(correction)
            elif solved:
                break
        return step

    def _thin(self, variances: np.ndarray) -> None:
        """Leave out of the Hessian the entries of rows that are all but decided: most, on text."""
        columns, n_classes = self._columns, len(variances)
        entries = int(np.diff(columns.indptr)[self._keys // n_classes].sum())
        if entries < THIN_ABOVE:
            return
        room = min(entries * 2 // 3, 3 * len(columns.rows))
        floors = THIN_BELOW * self._diagonal
        indptr, rows, values = _heavy_entries(columns, self._keys, variances, floors, room)
        if len(indptr):
            self._columns = columns._replace(indptr=indptr, rows=rows, values=values)
            self._keys = np.arange(len(self._keys)) * n_classes + self._keys % n_classes

    def _conjugate_gradients(
        self, step: np.ndarray, residual: np.ndarray, inverse: np.ndarray, goal: float
    ) -> bool:
        """Advance `step` and `residual` in place, and say whether the goal is reached."""
        search = residual * inverse
        size = _dot(residual, search)
        for _ in range(STEPS_PER_LEG):
            if size <= goal:
                break
            product = self._times(search)
            curvature = _dot(search, product)
            if not curvature > 0:
                return True
            step += size / curvature * search
            residual -= size / curvature * product
            scaled = residual * inverse
            previous, size = size, _dot(residual, scaled)
            search = scaled + size / previous * search
        return size <= goal

    def _times(self, vector: np.ndarray) -> np.ndarray:
        scores = np.zeros_like(self._probabilities)
        kernels.add_margins(self._columns, self._keys, vector, scores)
        scores -= np.einsum("kn,kn->n", scores, self._probabilities)
        scores *= self._weighted
        return kernels.column_sums(self._columns, self._keys, scores, False) + self._ridge * vector


@vectorised
def _heavy_entries(
    columns: Columns, keys: np.ndarray, variances: np.ndarray, floors: np.ndarray, room: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A column for each key, of the entries whose x²·variance passes its floor over its length.

    The arrays are empty if the entries do not fit in `room`.
    """
    indptr = np.zeros(len(keys) + 1, np.int64)
    size = room + variances.shape[1]
    rows, values, kept = np.empty(size, np.uint32), np.empty(size), 0
    for at in range(len(keys)):
        j, k = divmod(keys[at], len(variances))
        start, end = columns.indptr[j], columns.indptr[j + 1]
        floor = floors[at] / (end - start)
        for t in range(start, end):
            i, x = columns.rows[t], columns.values[t]
            rows[kept], values[kept] = i, x
            kept += x * x * variances[k, i] >= floor
        if kept > room:
            return indptr[:0], rows[:0], values[:0]
        indptr[at + 1] = kept
    return indptr, rows[:kept], values[:kept]


def _dot(a: np.ndarray, b: np.ndarray) -> float:
    return float(np.einsum("d,d->", a, b))  # BLAS would start threads of its own
