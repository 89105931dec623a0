"""A lower bound on the optimum, from a dual point; docs/method.md has the formulas.

A dual point gives each row a gradient within the loss's range. At the optimum it is the loss's own
gradient. Nearby that is slightly infeasible, and scaling all rows down for one column's violation
would ruin the bound, so violations are first repaired where they occur.
"""

from collections.abc import Iterator, Sequence
from itertools import count, islice

import numpy as np
import scipy.sparse as sp

from lassoflow.solvers.binary.refine import kernels
from lassoflow.solvers.binary.refine.kernels import QuadraticModel
from lassoflow.solvers.binary.refine.newton import Iterate, Subproblem, solve_scaled
from lassoflow.solvers.losses.summed import SummedLoss
from lassoflow.solvers.penalty import Penalty, steepness

_CHECK_EVERY, _MOST_SAMPLE_SWEEPS = 4, 41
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
    bound = loss.dual(gradients, feasible)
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
    gradients, loss = model.gradients.copy(), problem.loss
    model.settle_intercept(gradients)
    best, best_bound = np.zeros_like(gradients), 0.0
    fixed = np.zeros_like(point.weights)
    for sweep in _repairs(problem, point, model, gradients, loss.gradient_range(), fixed, rng):
        if sweep % _CHECK_EVERY == 0 or sweep == sweeps:
            balanced = gradients.copy()
            if (problem.factors == 0).any():
                balanced = _project_out_unpenalised(problem, point, model, balanced)
            if problem.fit_intercept:
                balance(balanced)
            sizes = steepness(kernels.column_dots(*problem.arrays, balanced), problem.signs)
            bound = lower_bound(loss, balanced, sizes, problem.penalty, problem.factors)
            if bound > best_bound:
                best, best_bound = balanced, bound
            # Repair lowers the dual, so a point already short of the target stays short.
            if bound >= target or sweep == sweeps or loss.dual(balanced) < target:
                break
    return best, best_bound


def repaired_in_sample(
    sample: Subproblem,
    point: Iterate,
    gradients: np.ndarray,
    correlations: np.ndarray,
    total: float,
    slack: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """New `gradients` for a sample, which alone repair what all the rows violate.

    All the rows give those `correlations`, and their gradients sum to `total`. It ends once no
    column is further than a share `slack` past its bound. A repair costs the bound as many times
    more as its rows are fewer, but near the optimum that is still next to nothing.
    """
    model = sample.model_at(point)
    evening = -total * model.inverse_total * model.hessians
    fixed, start = correlations + kernels.column_dots(*sample.arrays, evening), gradients + evening
    ends, change = sample.loss.gradient_range(), np.zeros_like(start)
    limits = (1 + slack) * _bounds(sample, point)
    repairs = _repairs(sample, point, model, change, [end - start for end in ends], fixed, rng)
    for sweep in islice(repairs, _MOST_SAMPLE_SWEEPS):
        if sweep and sweep % _CHECK_EVERY == 0:
            sizes = steepness(fixed + kernels.column_dots(*sample.arrays, change), sample.signs)
            if (sizes <= limits).all():
                break
    return np.clip(start + change, *ends)


def _bounds(problem: Subproblem, point: Iterate) -> np.ndarray:
    return problem.l1 + problem.l2 * np.abs(point.weights)


def _repairs(
    problem: Subproblem,
    point: Iterate,
    model: QuadraticModel,
    gradients: np.ndarray,
    ends: Sequence[np.ndarray],
    fixed: np.ndarray,
    rng: np.random.Generator,
) -> Iterator[int]:
    """Repairs `gradients` in place, between their `ends`. It yields the count of sweeps so far."""
    bounds, last = _bounds(problem, point), gradients.copy()
    correlations = np.zeros_like(bounds)
    for sweep in count():
        np.clip(gradients, ends[0], ends[1], out=gradients)
        yield sweep
        kernels.extrapolate(gradients, last, sweep / (sweep + 3))
        model.settle_intercept(gradients)
        by_column = rng.permutation(len(bounds)), bounds, problem.signs, fixed
        shift = kernels.repair_sweep(*problem.arrays, model, *by_column, gradients, correlations)
        gradients += shift * model.hessians


def balance(gradients: np.ndarray) -> None:
    """Make them sum to zero, as an intercept needs. Moving one towards zero keeps it in range."""
    up, down = np.maximum(gradients, 0).sum(), -np.minimum(gradients, 0).sum()
    if up != down:
        larger = gradients > 0 if up > down else gradients < 0
        gradients *= np.where(larger, min(up, down) / max(up, down), 1)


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
