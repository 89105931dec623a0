"""Proximal Newton steps, each solved by shuffled coordinate descent with momentum.

The outer scheme is newGLMNET's (Yuan, Ho and Lin, 2012). Momentum is for collinear columns,
where plain coordinate descent drifts for thousands of sweeps.
"""

import numpy as np

from lassoflow.solvers.batch import column_kernels
from lassoflow.solvers.batch.subproblem import Point, QuadraticModel, Subproblem

_ARMIJO = 0.01
_MOST_HALVINGS = 40
# Between full sweeps, zero weights whose gradient is well inside its bound are left out.
_FULL_SWEEP_EVERY, _NEAR_BOUND = 10, 0.95
_NEGLIGIBLE = 1e-9


def newton_step(
    problem: Subproblem, point: Point, model: QuadraticModel, sweeps: int, rng: np.random.Generator
) -> tuple[Point, float]:
    """The next point, and the share of the step that the line search took (0 if none)."""
    step = _minimise_model(problem, point.weights, model, sweeps, rng) - point.weights
    change = np.zeros_like(point.margins)
    column_kernels.add_product(*problem.arrays, step, change)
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
        trial = Point(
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
    gradient = np.zeros_like(weights)
    streak, total_decrease = 0, 0.0
    for sweep in range(sweeps):
        momentum = streak / (streak + 3)
        column_kernels.extrapolate(weights, last_weights, momentum)
        column_kernels.extrapolate(slopes, last_slopes, momentum)
        full = sweep % _FULL_SWEEP_EVERY == 0
        order = np.flatnonzero(
            full | (weights != 0) | (np.abs(gradient) >= _NEAR_BOUND * problem.l1)
        )
        rng.shuffle(order)
        shift, decrease, agreement = column_kernels.descent_sweep(
            *problem.arrays,
            *model.arrays,
            order,
            problem.l1,
            problem.l2,
            weights,
            last_weights,
            slopes,
            gradient,
        )
        slopes += shift * model.curvatures
        streak = streak + 1 if agreement > 0 else 0
        total_decrease += decrease
        if full and decrease <= _NEGLIGIBLE * total_decrease:
            break
    return weights
