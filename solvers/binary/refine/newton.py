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
from lassoflow.solvers.loss import logistic_curvatures, logistic_loss, logistic_slopes
from lassoflow.solvers.penalty import Penalty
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
    signed_weights: np.ndarray
    penalty: Penalty
    factors: np.ndarray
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
        shape = len(self.signed_weights), len(self.factors)
        return sp.csc_matrix((values, self.X.rows, self.X.indptr), shape)[:, chosen].astype(float)

    def objective(self, point: Iterate) -> float:
        loss = logistic_loss(self.signed_weights, point.margins)
        return loss + self.penalty.value(point.weights, self.factors)

    def model_at(self, point: Iterate) -> QuadraticModel:
        signed, bends = self.signed_weights, logistic_curvatures(point.margins)
        slopes = logistic_slopes(signed, point.margins)
        curvatures = np.abs(signed) * np.maximum(bends, _SMALLEST_CURVATURE)
        couplings, squares = kernels.column_moments(*self.arrays, curvatures)
        inverse_total = self.fit_intercept / curvatures.sum()
        diagonal = np.maximum(squares - couplings**2 * inverse_total, _SMALLEST_SPREAD * squares)
        return QuadraticModel(slopes, curvatures, couplings, diagonal + 1e-300, inverse_total)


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
    shift = -np.sum(model.slopes + model.curvatures * change) * model.inverse_total
    change += shift

    start = problem.objective(point)
    penalty, factors = problem.penalty, problem.factors
    predicted = np.sum(model.slopes * change) + (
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
    weights, slopes = start.copy(), model.slopes.copy()
    model.settle_intercept(slopes)
    last_weights, last_slopes = weights.copy(), slopes.copy()
    gradient, l1, l2 = np.zeros_like(weights), problem.l1, problem.l2
    streak, total_decrease = 0, 0.0
    for sweep in range(sweeps):
        momentum = streak / (streak + 3)
        kernels.extrapolate(weights, last_weights, momentum)
        kernels.extrapolate(slopes, last_slopes, momentum)
        full = sweep % _FULL_SWEEP_EVERY == 0
        order = np.flatnonzero(full | (weights != 0) | (np.abs(gradient) >= _NEAR_BOUND * l1))
        rng.shuffle(order)
        shift, decrease, agreement = kernels.descent_sweep(
            *problem.arrays, model, order, l1, l2, weights, last_weights, slopes, gradient
        )
        slopes += shift * model.curvatures
        streak = streak + 1 if agreement > 0 else 0
        total_decrease += decrease
        if full and decrease <= _NEGLIGIBLE * total_decrease:
            break
    if sweeps >= _MANY_SWEEPS and 0 < np.count_nonzero(weights) <= _FEW_WEIGHTS:
        _solve_directly(problem, model, weights, slopes)
    return weights


def _solve_directly(
    problem: Subproblem, model: QuadraticModel, weights: np.ndarray, slopes: np.ndarray
) -> None:
    """Move the non-zero weights towards the model's minimum, until one of them reaches zero."""
    used = weights != 0
    X, own, couplings = problem.matrix(used), weights[used], model.couplings[used]
    hessian = (X.T @ sp.diags(model.curvatures) @ X).toarray() + np.diag(problem.l2[used])
    hessian -= np.outer(couplings, couplings) * model.inverse_total
    gradient = X.T @ slopes + problem.l1[used] * np.sign(own) + problem.l2[used] * own
    step = -solve_scaled(hessian, gradient)
    shares = np.where((step / own < -1) & (problem.l1[used] > 0), -step / own, 1)
    weights[used] = np.where(shares == shares.max(initial=1 + 1e-15), 0, own + step / shares.max())


def solve_scaled(gram: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Least squares on a Gram matrix whose columns may differ hugely in size, or repeat."""
    units = 1 / np.sqrt(np.abs(np.diag(gram)) + 1e-300)
    return units * np.linalg.lstsq(gram * units * units[:, None], target * units, rcond=1e-14)[0]
