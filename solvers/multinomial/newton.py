"""A damped Newton direction for the non-zero weights, by conjugate gradients.

Block steps find the support quickly, but crawl where features are collinear, as frequent words
are with each other and with the intercept. This step removes that slow tail.
"""

import numpy as np

from lassoflow.solvers.multinomial import kernels
from lassoflow.solvers.multinomial.kernels import Columns, Strengths, kernel
from lassoflow.solvers.multinomial.problem import Weights

RESIDUAL_SHARE = 0.1
STEPS_PER_LEG = 15
MAX_LEGS = 4
THIN_ABOVE = 500_000  # entries in a product; smaller systems are cheap enough to keep exact
THIN_BELOW = 0.03  # of a weight's mean curvature per entry


class NewtonSystem:
    """The objective's quadratic model around `support`, valid while no weight changes sign.

    `targets` are the support's class sums, and `damping` is the share of the Hessian's diagonal
    that is added to it.
    """

    def __init__(
        self,
        columns: Columns,
        strengths: Strengths,
        support: Weights,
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


@kernel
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
