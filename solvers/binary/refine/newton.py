"""Proximal Newton steps on a working set of columns, each by coordinate descent with momentum.

The outer scheme is newGLMNET's (Yuan, Ho and Lin, 2012). Momentum is for collinear columns,
where plain coordinate descent drifts for thousands of sweeps.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from lassoflow.solvers.binary.refine import kernels
from lassoflow.solvers.binary.refine.kernels import QuadraticModel
from lassoflow.solvers.losses.summed import SummedLoss
from lassoflow.solvers.penalty import Penalty, steepness, within_signs
from lassoflow.solvers.rows.shard import Columns

# Floors that keep the model strictly convex: under saturated rows, and for constant columns.
_SMALLEST_CURVATURE = 1e-12
_SMALLEST_SPREAD = 1e-13
_ARMIJO = 0.01
_MOST_HALVINGS = 40
# Between full sweeps, zero weights whose gradient is well inside its bound are left out.
_FULL_SWEEP_EVERY, _NEAR_BOUND = 10, 0.95
_NEGLIGIBLE = 1e-9
# Where so many sweeps do not settle so few weights, they are all but collinear.
_MANY_SWEEPS, _FEW_WEIGHTS = 256, 256


@dataclass(frozen=True)
class Iterate:
    """Weights of the working set, the intercept, and every row's margin."""

    weights: np.ndarray
    intercept: float
    margins: np.ndarray


@dataclass(frozen=True)
class Subproblem:
    X: Columns
    loss: SummedLoss
    penalty: Penalty
    factors: np.ndarray
    signs: np.ndarray | None
    fit_intercept: bool

    @property
    def arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        return self.X.indptr, self.X.rows, self.X.values

    @cached_property
    def l1(self) -> np.ndarray:
        return self.penalty.l1 * self.factors

    @cached_property
    def l2(self) -> np.ndarray:
        return self.penalty.l2 * self.factors

    def matrix(self, chosen: np.ndarray) -> sp.csc_matrix:
        values = np.broadcast_to(1.0, self.X.rows.shape) if self.X.values is None else self.X.values
        shape = len(self.loss.weights), len(self.factors)
        return sp.csc_matrix((values, self.X.rows, self.X.indptr), shape)[:, chosen].astype(float)

    def objective(self, point: Iterate) -> float:
        return self.loss.value(point.margins) + self.penalty.value(point.weights, self.factors)

    def model_at(self, point: Iterate) -> QuadraticModel:
        gradients, floors = (
            self.loss.gradients(point.margins),
            _SMALLEST_CURVATURE * self.loss.weights,
        )
        hessians = np.maximum(self.loss.hessians(point.margins), floors)
        couplings, squares = kernels.column_moments(*self.arrays, hessians)
        inverse_total = self.fit_intercept / hessians.sum()
        diagonal = np.maximum(squares - couplings**2 * inverse_total, _SMALLEST_SPREAD * squares)
        return QuadraticModel(gradients, hessians, couplings, diagonal + 1e-300, inverse_total)


def newton_step(
    problem: Subproblem,
    point: Iterate,
    model: QuadraticModel,
    sweeps: int,
    rng: np.random.Generator,
) -> tuple[Iterate, float]:
    """The next point, and the share of the step that the line search took (0 if none)."""
    step = _minimise_model(problem, point.weights, model, sweeps, rng) - point.weights
    change = np.zeros_like(point.margins)
    kernels.add_product(*problem.arrays, step, change)
    shift = -np.sum(model.gradients + model.hessians * change) * model.inverse_total
    change += shift

    start = problem.objective(point)
    penalty, factors = problem.penalty, problem.factors
    predicted = np.sum(model.gradients * change) + (
        penalty.value(point.weights + step, factors) - penalty.value(point.weights, factors)
    )
    # Near the optimum the gradient still improves after the objective's changes drown in rounding.
    rounding = 8 * np.finfo(float).eps * start
    for length in 0.5 ** np.arange(_MOST_HALVINGS):
        trial = Iterate(
            point.weights + length * step,
            point.intercept + length * shift,
            point.margins + length * change,
        )
        if problem.objective(trial) <= start + _ARMIJO * length * min(predicted, 0) + rounding:
            return trial, length
    return point, 0.0


def _minimise_model(
    problem: Subproblem,
    start: np.ndarray,
    model: QuadraticModel,
    sweeps: int,
    rng: np.random.Generator,
) -> np.ndarray:
    weights, gradients = start.copy(), model.gradients.copy()
    model.settle_intercept(gradients)
    last_weights, last_gradients = weights.copy(), gradients.copy()
    correlations, l1, l2 = np.zeros_like(weights), problem.l1, problem.l2
    penalty = l1, l2, problem.signs
    streak, total_decrease = 0, 0.0
    for sweep in range(sweeps):
        momentum = streak / (streak + 3)
        kernels.extrapolate(weights, last_weights, momentum)
        kernels.extrapolate(gradients, last_gradients, momentum)
        full = sweep % _FULL_SWEEP_EVERY == 0
        is_steep = steepness(correlations, problem.signs) >= _NEAR_BOUND * l1
        # Momentum may carry a weight past its sign, and this sweep brings it back.
        order = np.flatnonzero(full | (weights != 0) | is_steep)
        rng.shuffle(order)
        shift, decrease, agreement = kernels.descent_sweep(
            *problem.arrays, model, order, *penalty, weights, last_weights, gradients, correlations
        )
        gradients += shift * model.hessians
        streak = streak + 1 if agreement > 0 else 0
        total_decrease += decrease
        if full and decrease <= _NEGLIGIBLE * total_decrease:
            break
    if sweeps >= _MANY_SWEEPS and 0 < np.count_nonzero(weights) <= _FEW_WEIGHTS:
        _solve_directly(problem, model, weights, gradients)
    return within_signs(weights, problem.signs)


def _solve_directly(
    problem: Subproblem, model: QuadraticModel, weights: np.ndarray, gradients: np.ndarray
) -> None:
    """Move the non-zero weights towards the model's minimum, until one of them reaches zero."""
    used = weights != 0
    X, start, couplings = problem.matrix(used), weights[used], model.couplings[used]
    hessian = (X.T @ sp.diags(model.hessians) @ X).toarray() + np.diag(problem.l2[used])
    hessian -= np.outer(couplings, couplings) * model.inverse_total
    correlations = X.T @ gradients + problem.l1[used] * np.sign(start) + problem.l2[used] * start
    step = -solve_scaled(hessian, correlations)
    stops = (problem.l1 > 0) | (problem.signs is not None and problem.signs != 0)
    shares = np.where((step / start < -1) & stops[used], -step / start, 1)
    weights[used] = np.where(
        shares == shares.max(initial=1 + 1e-15), 0, start + step / shares.max()
    )


def solve_scaled(gram: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Least squares on a Gram matrix whose columns may differ hugely in size, or repeat."""
    units = 1 / np.sqrt(np.abs(np.diag(gram)) + 1e-300)
    return units * np.linalg.lstsq(gram * units * units[:, None], target * units, rcond=1e-14)[0]
