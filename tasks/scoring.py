"""Scores the rows of a split, and measures the result."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy.sparse as sp

from lassoflow.configs.schema import Config
from lassoflow.configs.training import ChoiceConfig
from lassoflow.models.model import Model
from lassoflow.solvers.batch import margins
from lassoflow.solvers.metrics import Estimate, Metric, estimate, to_probabilities
from lassoflow.tasks.data import Dataset
from lassoflow.tasks.linear import intercept_correction

Figures = dict[str, float]


@dataclass(frozen=True)
class Scored:
    """Rows with one model's probabilities. The weights are sample weights, never class weights."""

    labels: np.ndarray
    probabilities: np.ndarray
    weights: np.ndarray
    threshold: float = 0.5

    def subset(self, keep: np.ndarray) -> Self:
        rows = self.labels[keep], self.probabilities[keep], self.weights[keep]
        return type(self)(*rows, self.threshold)

    def estimate(self, choice: ChoiceConfig, metric: Metric | None = None) -> Estimate:
        """Of `metric`, else of the metric that chooses."""
        return estimate(
            metric or choice.metric,
            self.labels,
            self.probabilities,
            self.weights,
            threshold=self.threshold,
            false_positive_rate=choice.false_positive_rate,
        )

    def figures(self, choice: ChoiceConfig) -> Figures:
        """Every metric, NaN where these rows leave it undefined."""
        figures = {str(metric): self.estimate(choice, metric).value for metric in Metric}
        if self.probabilities.shape[1] == 2 and self.weights.any():
            for name, values in [
                ("predicted", self.probabilities[:, 1]),
                ("observed", self.labels),
            ]:
                figures[f"{name}_rate"] = float(np.average(values, weights=self.weights))
        return figures


def score_model(model: Model, data: Dataset, split: str) -> Scored:
    """From raw rows, by the code that serves the model."""
    parts = [model.batch_proba(batch) for batch in data.ingested.batches(split)]
    probabilities = np.concatenate([np.empty((0, len(model.classes))), *parts])
    store = data.store
    return Scored(store.labels(split), probabilities, store.weights(split), model.threshold)


def score_lanes(
    config: Config, data: Dataset, coefs: sp.csr_matrix, intercepts: np.ndarray
) -> list[Scored]:
    """The validation rows under each C's weights, in one pass over the store."""
    store = data.store
    labels, weights = store.labels("validation"), store.weights("validation")
    by_lane = np.empty((0, len(intercepts)))
    if len(labels):
        corrected = intercepts + intercept_correction(config, store)
        by_lane = margins(store.blocks("validation"), coefs, corrected)
    return [Scored(labels, to_probabilities(lane), weights) for lane in by_lane.T]
