"""A Newton step on the non-zero weights, by conjugate gradients."""

import numpy as np

from lassoflow.solvers.multinomial import kernels
from lassoflow.solvers.multinomial.bands import BandedHessian
from lassoflow.solvers.multinomial.kernels import Strengths
from lassoflow.solvers.multinomial.preconditioner import Precondition, hard_rows, preconditioner
from lassoflow.solvers.multinomial.problem import BlockProblem, KeyedWeights
from lassoflow.solvers.rows.executor import serial_map

RESIDUAL_SHARE = 0.1
STEPS_PER_LEG = 15
MAX_LEGS = 4
BANDS_ABOVE = 500_000  # entries in a product; smaller systems are cheap enough to keep in float64


class NewtonSystem:
    """The objective's quadratic model around `support`, valid while no weight changes sign.

    `targets` are the support's class sums, and `damping` is the share of the Hessian's diagonal
    that is added to it.
    """

    def __init__(
        self,
        problem: BlockProblem,
        strengths: Strengths,
        support: KeyedWeights,
        targets: np.ndarray,
        probabilities: np.ndarray,
        damping: float,
    ) -> None:
        self._columns = columns = problem.columns
        self._probabilities = probabilities
        self._keys, self._weights = keys, w = support
        self._weighted = probabilities * columns.row_weights
        penalised = keys < problem.first_intercept_key
        self._keeps_sign = penalised & (strengths.l1 > 0)
        variances = self._weighted * np.maximum(1 - probabilities, 1e-16)
        is_large = np.diff(columns.indptr)[keys // problem.n_classes].sum() >= BANDS_ABOVE
        sums, squares = (problem.rows.run if is_large else serial_map)(
            lambda part: kernels.column_sums(columns, keys, *part),
            [(self._weighted, False), (variances, True)],
        )
        self._gradient = sums - targets + penalised * (strengths.l1 * np.sign(w) + strengths.l2 * w)
        self._diagonal = squares + strengths.l2 * penalised + 1e-100
        self._ridge = strengths.l2 * penalised + damping * self._diagonal
        self._banded = BandedHessian(problem, keys, probabilities) if is_large else None
        is_wide = is_large and strengths.l2 > 0 and len(keys) > problem.n_rows
        self._hard = hard_rows(columns, keys, probabilities) if is_wide else None

    def direction(self) -> np.ndarray:
        """Minimise the model. After each leg, weights that crossed zero are pinned there."""
        step, residual = np.zeros(len(self._keys)), -self._gradient
        free = np.ones(len(step), bool)
        precondition = preconditioner(self._diagonal, self._hard, free)
        goal = RESIDUAL_SHARE**2 * _dot(residual, precondition(residual))
        for leg in range(MAX_LEGS):
            solved = self._conjugate_gradients(step, residual, precondition, goal)
            crossed = self._keeps_sign & ((self._weights + step) * self._weights < 0)
            if crossed.any():
                correction = np.where(crossed, -self._weights - step, 0)
                step[crossed], free[crossed] = -self._weights[crossed], False
                if leg < MAX_LEGS - 1:
                    residual -= self._times(correction)
                    precondition = preconditioner(self._diagonal, self._hard, free)
            elif solved:
                break
        return step

    def _conjugate_gradients(
        self, step: np.ndarray, residual: np.ndarray, precondition: Precondition, goal: float
    ) -> bool:
        """Advance `step` and `residual` in place, and say whether the goal is reached."""
        search = precondition(residual)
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
            scaled = precondition(residual)
            previous, size = size, _dot(residual, scaled)
            search = scaled + size / previous * search
        return size <= goal

    def _times(self, vector: np.ndarray) -> np.ndarray:
        if self._banded:
            return self._banded.times(vector) + self._ridge * vector
        scores = np.zeros_like(self._probabilities)
        kernels.add_margins(self._columns, self._keys, vector, scores)
        scores -= np.einsum("kn,kn->n", scores, self._probabilities)
        scores *= self._weighted
        return kernels.column_sums(self._columns, self._keys, scores, False) + self._ridge * vector


def _dot(a: np.ndarray, b: np.ndarray) -> float:
    return float(np.einsum("d,d->", a, b))  # BLAS would start threads of its own
