"""What a search needs to know about a label of classes: its loss, link and metrics."""

from typing import ClassVar

import numpy as np

from lassoflow.solvers.evaluation.metrics import Metric, estimate, to_probabilities
from lassoflow.solvers.losses.interface import Loss
from lassoflow.solvers.losses.logistic import LOGISTIC


class Classification:
    """Labels are class codes (n,), and predictions are probabilities (n, K).

    Two classes have one margin, the positive class's, and more have one each. The estimators use
    this as it is. `datasets.target.Target` adds the label column and the names of the classes.

    Attributes
    ----------
    loss : what the solver minimises. For more than two classes it takes the softmax form.
    loss_metric, metrics : that loss as a metric, and all the metrics that apply.
    headline_metrics : those that tables show.
    """

    loss: ClassVar[Loss] = LOGISTIC
    loss_metric: ClassVar[Metric] = Metric.LOG_LOSS
    metrics: ClassVar[tuple[Metric, ...]] = tuple(Metric)
    headline_metrics: ClassVar[tuple[str, ...]] = ("auc", "accuracy", "log_loss")

    inverse_link = staticmethod(to_probabilities)
    estimate = staticmethod(estimate)

    def strata(self, labels: np.ndarray) -> np.ndarray:
        """Each row's stratum, or -1 if it has no label. Splits and folds share each out evenly."""
        return labels

    def varies(self, labels: np.ndarray, weights: np.ndarray) -> bool:
        """Whether these rows' labels differ, as they must to fit or to judge a model."""
        return len(np.unique(labels[weights > 0])) > 1

    def residuals(
        self, labels: np.ndarray, margins: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Minus the weighted loss's gradient by each margin, and its curvature: (margins, n)."""
        probabilities = self.inverse_link(margins)
        codes = np.arange(probabilities.shape[1])[-margins.shape[1] :]
        expected = probabilities.T[codes]
        errors = (labels == codes[:, None]) - expected
        return weights * errors, weights * expected * (1 - expected)
