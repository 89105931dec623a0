"""The task of predicting a number, and its metrics."""

from dataclasses import replace
from typing import ClassVar

import numpy as np

from lassoflow.solvers.evaluation.metrics import Estimate, Metric, weighted_mean
from lassoflow.solvers.evaluation.task import Task

AMOUNT = np.dtype([("value", "<f8"), ("exposure", "<f8")])


def amounts(values: np.ndarray, exposures: np.ndarray | float = 1.0) -> np.ndarray:
    """Numbers with their exposures, as the labels of a `Regression`."""
    labels = np.empty(len(values), AMOUNT)
    labels["value"], labels["exposure"] = values, exposures
    return labels


def rates(labels: np.ndarray) -> np.ndarray:
    """Each value for one unit of its exposure."""
    return labels["value"] / labels["exposure"]


class Regression(Task):
    """Labels are `amounts`, and predictions (n, 1) are expected values for one unit of exposure.

    A row is fitted by its rate, with its weight times its exposure. For counts that is the same
    problem as an offset of the exposure's logarithm.
    """

    loss_metric: ClassVar[Metric] = Metric.DEVIANCE
    metrics: ClassVar[tuple[Metric, ...]] = (Metric.DEVIANCE, Metric.RMSE, Metric.MAE, Metric.R2)
    headline_metrics: ClassVar[tuple[str, ...]] = ("deviance", "rmse", "mae", "r2")

    def responses(self, labels: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return rates(labels), weights * labels["exposure"]

    def inverse_link(self, margins: np.ndarray) -> np.ndarray:
        return self.loss.inverse_link(np.asarray(margins, np.float64)).reshape(-1, 1)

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
        """The deviance is that of the rates. The others compare each row's own amounts."""
        values, exposures, metric = labels["value"], labels["exposure"], self.metric(metric)
        if metric == Metric.DEVIANCE:
            halves = self.loss.values(rates(labels), self.loss.scores_of(predictions[:, 0]))
            return _mean_error(2 * np.maximum(halves, 0), weights * exposures)
        errors = np.abs(values - predictions[:, 0] * exposures)
        if metric == Metric.MAE:
            return _mean_error(errors, weights)
        squared = _mean_error(errors**2, weights)
        if metric == Metric.RMSE:
            root = squared.value**0.5
            influence = squared.influence / (2 * root or 1)
            return replace(squared, value=root, lazy_influence=influence, unit=root)
        total = _mean_error((values - weighted_mean(values, weights).value) ** 2, weights)
        if not (total.value > 0 and np.ptp(values[weights > 0])):
            return Estimate(np.nan, np.zeros(len(labels)))
        left = squared.value / total.value
        influence = (left * total.influence - squared.influence) / total.value
        return Estimate(1 - left, influence, weights=weights, unit=left)

    def loss_unit(self, loss: float) -> float:
        return loss

    def varies(self, labels: np.ndarray, weights: np.ndarray) -> bool:
        counted = rates(labels[weights > 0])
        return bool(len(counted) and counted.min() < counted.max())

    def residuals(
        self, labels: np.ndarray, margins: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        (labels, weights), scores = self.responses(labels, weights), margins[:, 0]
        slopes = -weights * self.loss.gradients(labels, scores)
        return slopes[None], (weights * self.loss.hessians(labels, scores))[None]

    def dispersion(self, slopes: np.ndarray, curvatures: np.ndarray) -> float:
        # The floor keeps rounding from looking like a signal where a model is exact.
        return max(float(np.sum(slopes**2) / np.sum(curvatures)), 1e-10)


def _mean_error(errors: np.ndarray, weights: np.ndarray) -> Estimate:
    found = weighted_mean(errors, weights, higher_is_better=False)
    return replace(found, unit=found.value)
