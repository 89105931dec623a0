"""The task of predicting classes."""

from typing import ClassVar

import numpy as np

from lassoflow.solvers.evaluation.metrics import (
    Estimate,
    Metric,
    estimate,
    ranking_values,
    to_probabilities,
)
from lassoflow.solvers.evaluation.task import Task
from lassoflow.solvers.losses.interface import Loss
from lassoflow.solvers.losses.logistic import LOGISTIC

_LARGEST_MARGIN = 700.0  # whose exponential is still finite


class Classification(Task):
    """Labels are class codes (n,), and predictions are probabilities (n, K).

    Two classes have one margin, the positive class's, and more have one each.
    """

    loss_metric: ClassVar[Metric] = Metric.LOG_LOSS
    metrics: ClassVar[tuple[Metric, ...]] = (
        *(Metric.LOG_LOSS, Metric.AUC, Metric.PR_AUC, Metric.ACCURACY, Metric.RECALL_AT_FPR),
    )
    headline_metrics: ClassVar[tuple[str, ...]] = ("auc", "accuracy", "log_loss")

    @property
    def loss(self) -> Loss:
        return LOGISTIC

    def responses(self, labels: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return labels, weights

    def inverse_link(self, margins: np.ndarray) -> np.ndarray:
        return to_probabilities(margins)

    def predictions(self, margins: np.ndarray) -> np.ndarray:
        """For two classes this is quicker than `inverse_link`, and may differ in the last bit."""
        if margins.ndim == 2 and margins.shape[1] > 1:
            return self.inverse_link(margins)
        negative, positive = both = np.empty((2, len(margins)))
        np.exp(np.minimum(margins.reshape(-1), _LARGEST_MARGIN, out=positive), out=positive)
        positive /= np.add(1, positive, out=negative)
        np.divide(1, negative, out=negative)
        return both.T

    def estimate(
        self,
        metric: Metric,
        labels: np.ndarray,
        predictions: np.ndarray,
        weights: np.ndarray,
        *,
        threshold: float = 0.5,
        false_positive_rate: float = 0.01,
    ) -> Estimate:
        rows, rate = (labels, predictions, weights), false_positive_rate
        return estimate(self.metric(metric), *rows, threshold=threshold, false_positive_rate=rate)

    def values_at_once(
        self, rows: tuple[np.ndarray, np.ndarray, np.ndarray], rate: float, *, exact: bool
    ) -> dict[Metric, float]:
        return ranking_values(*rows, rate, exact)

    def loss_unit(self, loss: float) -> float:
        return 1.0

    def dispersion(self, slopes: np.ndarray, curvatures: np.ndarray) -> float:
        return 1.0

    def varies(self, labels: np.ndarray, weights: np.ndarray) -> bool:
        counted = labels[weights > 0]
        return bool((counted != counted[:1]).any())

    def residuals(
        self, labels: np.ndarray, margins: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        probabilities = self.inverse_link(margins)
        codes = np.arange(probabilities.shape[1])[-margins.shape[1] :]
        expected = probabilities.T[codes]
        # Soft labels give each class a share of the row.
        errors = (labels.T[codes] if labels.ndim > 1 else labels == codes[:, None]) - expected
        return weights * errors, weights * expected * (1 - expected)
