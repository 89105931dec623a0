"""A lower bound on the optimum, from a dual point; docs/method.md has the formulas.

A dual point gives each row a q in [0, 1], held here as the slope −s·y·q. At the optimum it is
the loss's own slope. Nearby that slope is slightly infeasible, and scaling all rows down for one
column's violation would ruin the bound, so violations are first repaired where they occur.
"""

import numpy as np
import scipy.sparse as sp

from lassoflow.solvers.binary.refine import kernels
from lassoflow.solvers.binary.refine.kernels import QuadraticModel
from lassoflow.solvers.binary.refine.newton import Iterate, Subproblem, solve_scaled
from lassoflow.solvers.loss import dual_probabilities, logistic_dual
from lassoflow.solvers.penalty import Penalty

_CHECK_EVERY = 4
_PROJECTIONS = 20
# An unpenalised column's correlation counts as zero below this share of its terms' sizes.
_ROUNDING = 1e-12


def lower_bound(
    signed_weights: np.ndarray,
    slopes: np.ndarray,
    correlations: np.ndarray,
    penalty: Penalty,
    factors: np.ndarray,
) -> float:
    """The dual objective at balanced slopes, given Xᵀ·slopes for the columns of `factors`."""
    penalised = factors > 0
    sizes, factors = np.abs(correlations[penalised]), factors[penalised]
    largest = np.max(sizes / factors, initial=0)
    feasible = min(1.0, penalty.l1 / largest) if largest else 1.0
    bound = logistic_dual(signed_weights, feasible * slopes)
    if penalty.l2 > 0 and feasible < 1:
        excess = np.maximum(sizes - penalty.l1 * factors, 0)
        cost = np.sum(excess**2 / factors) / (2 * penalty.l2)
        bound = max(bound, logistic_dual(signed_weights, slopes) - cost)
    return bound


def repaired_dual(
    problem: Subproblem,
    point: Iterate,
    model: QuadraticModel,
    target: float,
    sweeps: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, float]:
    """Balanced slopes and their bound for the working set. Stops once `target` is decided."""
    bounds = problem.l1 + problem.l2 * np.abs(point.weights)
    slopes = model.slopes.copy()
    model.settle_intercept(slopes)
    last_slopes, gradient = slopes.copy(), np.zeros_like(bounds)
    best, best_bound = np.zeros_like(slopes), 0.0
    signed = problem.signed_weights
    lowest, highest = np.minimum(-signed, 0), np.maximum(-signed, 0)
    for sweep in range(sweeps + 1):
        np.clip(slopes, lowest, highest, out=slopes)
        if sweep % _CHECK_EVERY == 0 or sweep == sweeps:
            balanced = _balance(problem, slopes)
            correlations = kernels.column_dots(*problem.arrays, balanced)
            bound = lower_bound(signed, balanced, correlations, problem.penalty, problem.factors)
            if bound > best_bound:
                best, best_bound = balanced, bound
            # Repair costs entropy, so a point already short of the target stays short.
            if bound >= target or sweep == sweeps or logistic_dual(signed, balanced) < target:
                break
        kernels.extrapolate(slopes, last_slopes, sweep / (sweep + 3))
        model.settle_intercept(slopes)
        order = rng.permutation(len(bounds))
        shift = kernels.repair_sweep(*problem.arrays, model, order, bounds, slopes, gradient)
        slopes += shift * model.curvatures
    return best, best_bound


def _balance(problem: Subproblem, slopes: np.ndarray) -> np.ndarray:
    """Slopes that the intercept and unpenalised columns do not correlate with; zeros will do."""
    signed = problem.signed_weights
    balanced = -signed * dual_probabilities(signed, slopes)
    if (problem.factors == 0).any():
        balanced = _project_out_unpenalised(problem, balanced)
    if problem.fit_intercept:
        negatives, positives = balanced[signed < 0].sum(), -balanced[signed > 0].sum()
        if negatives != positives:
            heavier = signed < 0 if negatives > positives else signed > 0
            balanced[heavier] *= min(negatives, positives) / max(negatives, positives)
    return balanced


def _project_out_unpenalised(problem: Subproblem, slopes: np.ndarray) -> np.ndarray:
    signed, free = problem.signed_weights, problem.matrix(problem.factors == 0)
    if problem.fit_intercept:
        free = sp.hstack([free, np.ones((len(signed), 1))], format="csc")
    for _ in range(_PROJECTIONS):
        residuals = free.T @ slopes
        if np.all(np.abs(residuals) <= _ROUNDING * (abs(free).T @ np.abs(slopes))):
            return slopes
        q = dual_probabilities(signed, slopes)
        room = np.abs(signed) * q * (1 - q)
        step = solve_scaled((free.T @ sp.diags(room) @ free).toarray(), residuals)
        slopes = -signed * dual_probabilities(signed, slopes - room * (free @ step))
    return np.zeros_like(slopes)
