"""Curves of log loss against size, and how many features one needs to match another."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from lassoflow.datasets.store.blocks import BlockStore
from lassoflow.solvers.evaluation.metrics import Metric, estimate, to_probabilities
from lassoflow.solvers.rows.shard import margins


class LossCurve(NamedTuple):
    """Models, the smallest first. Between two, the loss is linear in the log of the size."""

    sizes: np.ndarray
    losses: np.ndarray

    @classmethod
    def of(cls, store: BlockStore, split: str, models: Iterable[tuple]) -> "LossCurve":
        """From each model's sparse weights and intercept."""
        points = []
        for coef, intercept in models:
            chances = to_probabilities(margins(store.load(split), coef, intercept))
            loss = estimate(Metric.LOG_LOSS, store.labels(split), chances, store.weights(split))
            points += [(coef.count_nonzero(), loss.value)] if coef.count_nonzero() else []
        return cls(*np.array(sorted(points)).T)

    def at(self, size: int) -> tuple[float, float]:
        """That size or, if smaller, the best model's; and the loss there."""
        size = min(size, self.sizes[self.losses.argmin()])
        return size, float(np.interp(np.log(size), np.log(self.sizes), self.losses))

    def needs(self, loss: float) -> float:
        """The size at which the curve first reaches `loss`; infinite if it never does."""
        if not len(reached := np.flatnonzero(self.losses <= loss)):
            return np.inf
        pair = [reached[0], max(reached[0] - 1, 0)]
        return float(np.exp(np.interp(loss, self.losses[pair], np.log(self.sizes[pair]))))
