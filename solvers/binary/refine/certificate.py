"""A lower bound on the optimum, from a dual point; docs/method.md has the formulas.

A dual point gives each row a gradient within the loss's range. At the optimum it is the loss's own
gradient. Nearby that is slightly infeasible, and scaling all rows down for one column's violation
would ruin the bound, so violations are first repaired where they occur.
"""

import numpy as np
import scipy.sparse as sp

from lassoflow.solvers.binary.refine import kernels
from lassoflow.solvers.binary.refine.kernels import QuadraticModel
from lassoflow.solvers.binary.refine.newton import Iterate, Subproblem, solve_scaled
from lassoflow.solvers.losses.summed import SummedLoss
from lassoflow.solvers.penalty import Penalty, steepness

_CHECK_EVERY = 4
_PROJECTIONS = 20
# An unpenalised column's correlation counts as zero below this share of its terms' sizes.
_ROUNDING = 1e-12


def lower_bound(
    loss: SummedLoss,
    gradients: np.ndarray,
    sizes: np.ndarray,
    penalty: Penalty,
    factors: np.ndarray,
) -> float:
    """The dual objective at balanced gradients, given the `steepness` of Xᵀ·gradients.

    `sizes` and `factors` may leave out columns that are within their bounds.
    """
    penalised = factors > 0
    sizes, factors = sizes[penalised], factors[penalised]
    largest = np.max(sizes / factors, initial=0)
    feasible = min(1.0, penalty.l1 / largest) if largest else 1.0
    bound = loss.dual(feasible * gradients)
    if penalty.l2 > 0 and feasible < 1:
        excess = np.maximum(sizes - penalty.l1 * factors, 0)
        cost = np.sum(excess**2 / factors) / (2 * penalty.l2)
        bound = max(bound, loss.dual(gradients) - cost)
    return bound


def repaired_dual(
    problem: Subproblem,
    point: Iterate,
    model: QuadraticModel,
    target: float,
    sweeps: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, float]:
    """Balanced gradients and their bound for the working set. Stops once `target` is decided."""
    bounds = problem.l1 + problem.l2 * np.abs(point.weights)
    gradients = model.gradients.copy()
    model.settle_intercept(gradients)
    last_gradients, correlations = gradients.copy(), np.zeros_like(bounds)
    best, best_bound = np.zeros_like(gradients), 0.0
    loss = problem.loss
    lowest, highest = loss.gradient_range()
    for sweep in range(sweeps + 1):
        np.clip(gradients, lowest, highest, out=gradients)
        if sweep % _CHECK_EVERY == 0 or sweep == sweeps:
            balanced = _balance(problem, point, model, gradients)
            sizes = steepness(kernels.column_dots(*problem.arrays, balanced), problem.signs)
            bound = lower_bound(loss, balanced, sizes, problem.penalty, problem.factors)
            if bound > best_bound:
                best, best_bound = balanced, bound
            # Repair lowers the dual, so a point already short of the target stays short.
            if bound >= target or sweep == sweeps or loss.dual(balanced) < target:
                break
        kernels.extrapolate(gradients, last_gradients, sweep / (sweep + 3))
        model.settle_intercept(gradients)
        order = rng.permutation(len(bounds))
        shift = kernels.repair_sweep(
            *problem.arrays, model, order, bounds, problem.signs, gradients, correlations
        )
        gradients += shift * model.hessians
    return best, best_bound


def _balance(
    problem: Subproblem, point: Iterate, model: QuadraticModel, gradients: np.ndarray
) -> np.ndarray:
    """Gradients that the intercept and unpenalised columns do not correlate with; zeros will do."""
    if (problem.factors == 0).any():
        gradients = _project_out_unpenalised(problem, point, model, gradients)
    ups, downs = np.maximum(gradients, 0), np.minimum(gradients, 0)
    up, down = ups.sum(), -downs.sum()
    if not problem.fit_intercept or up == down:
        return ups + downs
    # Moving a gradient towards zero keeps it within its range.
    return ups * (down / up) + downs if up > down else ups + downs * (up / down)


def _project_out_unpenalised(
    problem: Subproblem, point: Iterate, model: QuadraticModel, gradients: np.ndarray
) -> np.ndarray:
    """A column whose weight is held at zero by its sign may go on pushing against that."""
    chosen, (lowest, highest) = problem.factors == 0, problem.loss.gradient_range()
    X = problem.matrix(chosen)
    holds = np.where(point.weights == 0, 0 if problem.signs is None else problem.signs, 0)[chosen]
    if problem.fit_intercept:
        X, holds = sp.hstack([X, np.ones((len(gradients), 1))], format="csc"), np.append(holds, 0)
    for _ in range(_PROJECTIONS):
        residuals = X.T @ gradients
        if np.all(steepness(residuals, holds) <= _ROUNDING * (abs(X).T @ np.abs(gradients))):
            return gradients
        holds[holds * residuals < 0] = 0
        free, residuals = X[:, holds == 0], residuals[holds == 0]
        room = np.minimum(model.hessians, np.minimum(gradients - lowest, highest - gradients))
        step = solve_scaled((free.T @ sp.diags(room) @ free).toarray(), residuals)
        gradients = np.clip(gradients - room * (free @ step), lowest, highest)
    return np.zeros_like(gradients)
