"""A lower bound on the optimum of a convex multinomial problem.

Let Q hold one probability vector for each row, and c = Xᵀ·diag(s)·(Q − Y). If Q gives each class
its true total weight (needed only with intercepts), the optimum is at least

    Σ s·entropy(Q) − Σ max(|c| − l1, 0)² / (2·l2),

where l2 = 0 demands |c| ≤ l1 for every weight.
"""

import numpy as np
from scipy.special import entr

from lassoflow.solvers.multinomial.kernels import Strengths
from lassoflow.solvers.multinomial.problem import BlockProblem
from lassoflow.solvers.multinomial.working_set import WorkingSet

REPAIR_ROUNDS = 4
REPAIR_SWEEPS = 6
REPAIR_STRETCH = 1.5
NEAR_THE_BOUND = 0.7  # share of l1 past which a repair elsewhere may push a gradient over it


def lower_bound(
    problem: BlockProblem, strengths: Strengths, probabilities: np.ndarray, wanted: float
) -> float:
    """A bound made from a model's probabilities. Works harder only while it is below `wanted`."""
    bound = _bound_at(problem, strengths, probabilities)
    if strengths.l2 > 0.1 * strengths.l1:  # violations then cost little, and a repair would not pay
        return bound
    for _ in range(REPAIR_ROUNDS):
        if bound >= wanted:
            break
        probabilities = _repaired(problem, strengths, probabilities)
        repaired = _bound_at(problem, strengths, probabilities)
        if repaired - bound < 0.3 * (wanted - bound):
            return max(bound, repaired)
        bound = repaired
    return bound


def _bound_at(problem: BlockProblem, strengths: Strengths, dual: np.ndarray) -> float:
    dual = dual / dual.sum(axis=0)
    if problem.fit_intercept:
        dual = _balanced(problem, dual)
    _, l1, l2 = strengths
    sizes = problem.steep_weights(dual, l1).values
    bound = 0.0
    if l1:
        bound = _entropy(problem, problem.toward_labels(dual, l1 / sizes.max(initial=l1)))
    if l2:
        bound = max(bound, _entropy(problem, dual) - np.square(sizes - l1).sum() / (2 * l2))
    return float(bound)


def _entropy(problem: BlockProblem, dual: np.ndarray) -> float:
    return float(np.sum(entr(dual).sum(axis=0) * problem.columns.row_weights))


def _balanced(problem: BlockProblem, dual: np.ndarray) -> np.ndarray:
    """Move probability from classes with too much weight to those with too little, exactly."""
    mass = np.einsum("kn,n->k", dual, problem.columns.row_weights)
    excess = np.maximum(mass - problem.class_mass, 0)
    deficit = np.maximum(problem.class_mass - mass, 0)
    if not deficit.any():
        return dual
    taken = dual * (excess / np.maximum(mass, np.finfo(float).tiny))[:, None]
    return dual - taken + np.outer(deficit / deficit.sum(), taken.sum(axis=0))


def _repaired(problem: BlockProblem, strengths: Strengths, probabilities: np.ndarray) -> np.ndarray:
    """Pull each gradient that passes l1 back under it, by changing only its feature's rows.

    Without this, one frequent feature's harmless violation would shrink every row. A block step
    from zero weights is exactly that correction.
    """
    near = problem.steep_weights(probabilities, NEAR_THE_BOUND * strengths.l1).keys
    keys = np.concatenate([near, problem.intercept_keys])
    suspects = WorkingSet(problem, Strengths(0.0, strengths.l1, 0.0), keys)
    dual, order = probabilities.copy(), np.arange(suspects.n_blocks)
    for sweep in range(REPAIR_SWEEPS):
        stretch = REPAIR_STRETCH if sweep < REPAIR_SWEEPS - 1 else 1.0
        suspects.sweep(np.zeros(len(keys)), dual, order, stretch)
    return dual
