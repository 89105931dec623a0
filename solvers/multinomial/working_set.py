"""Descent on a fixed set of weights: block sweeps, then a Newton step on the non-zeros.

Block steps find the support quickly, but crawl where features are collinear, as frequent words
are with each other and with the intercept. The Newton step, by conjugate gradients, removes that
slow tail.
"""

from typing import NamedTuple

import numpy as np

from lassoflow.solvers.multinomial import kernels
from lassoflow.solvers.multinomial.kernels import Strengths
from lassoflow.solvers.multinomial.newton import NewtonSystem
from lassoflow.solvers.multinomial.problem import BlockProblem, KeyedWeights

ROUNDING = 1e-14  # of the objective; gradients still improve by steps that it cannot resolve


class EvaluatedWeights(NamedTuple):
    """Weights, with the objective and the K × rows probabilities that they give."""

    weights: KeyedWeights
    objective: float
    probabilities: np.ndarray


def evaluate(
    problem: BlockProblem, strengths: Strengths, weights: KeyedWeights
) -> EvaluatedWeights:
    """The weights as far as their signs allow, and what they give."""
    weights = problem.within_signs(weights)
    loss, probabilities = problem.evaluate(weights)
    w = weights.values[: np.searchsorted(weights.keys, problem.first_intercept_key)]
    l0, l1, l2 = strengths
    penalty = l0 * np.count_nonzero(w) + l1 * np.abs(w).sum() + l2 / 2 * np.square(w).sum()
    return EvaluatedWeights(weights, float(loss + penalty), probabilities)


class WorkingSet:
    """The weights that may move, grouped into one block for each feature."""

    def __init__(self, problem: BlockProblem, strengths: Strengths, keys: np.ndarray) -> None:
        self.problem, self.strengths, self.keys = problem, strengths, keys
        problem.hold(keys)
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
            self.problem, self.strengths, support, self._targets[moving], point.probabilities,
            damping,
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
