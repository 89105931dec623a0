"""Scores the rows of a split, and measures the result."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from lassoflow.configs.schema import Config
from lassoflow.configs.training import ChoiceConfig
from lassoflow.models.model import Model
from lassoflow.solvers.batch import PathResult, margins
from lassoflow.solvers.evaluation.metrics import (
    Estimate,
    Metric,
    by_class,
    estimate,
    to_probabilities,
)
from lassoflow.tasks.data import Dataset
from lassoflow.tasks.lanes import lane_weights
from lassoflow.tasks.linear import intercept_correction

Figures = dict[str, float]

MARGINS_AT_ONCE = 32  # for each row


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

    def per_class(self, classes: Sequence[str]) -> dict[str, Figures]:
        """Each label's figures against the rest."""
        figures = by_class(self.labels, self.probabilities, self.weights)
        return dict(zip(classes, figures, strict=True))


def score_model(model: Model, data: Dataset, split: str) -> Scored:
    """From raw rows, by the code that serves the model."""
    parts = [model.batch_proba(batch) for batch in data.ingested.batches(split)]
    probabilities = np.concatenate([np.empty((0, len(model.classes))), *parts])
    store = data.store
    return Scored(store.labels(split), probabilities, store.weights(split), model.threshold)


def score_lanes(
    config: Config, data: Dataset, path: PathResult, lanes: Sequence[int]
) -> Iterator[Scored]:
    """The validation rows under each lane's weights. One pass over the store serves several."""
    store = data.store
    labels, weights = store.labels("validation"), store.weights("validation")
    correction = intercept_correction(config, store)
    together = max(1, MARGINS_AT_ONCE // len(correction))
    for first in range(0, len(lanes), together):
        group = lanes[first : first + together]
        coefs, intercepts = lane_weights(path, group)
        corrected = intercepts + np.tile(correction, len(group))
        for part in np.hsplit(margins(store.blocks("validation"), coefs, corrected), len(group)):
            yield Scored(labels, to_probabilities(part), weights)
