"""What a search needs to know about a kind of label: its loss, link and metrics."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from lassoflow.core.errors import InputError, listed
from lassoflow.solvers.evaluation.metrics import Estimate, Metric
from lassoflow.solvers.losses.interface import Loss, Units


class Task(ABC):
    """Classification or regression. Labels have the shape (n,), and predictions (n, outputs).

    `datasets.targets` adds the label column to it.

    Attributes
    ----------
    loss_metric, metrics : the loss as a metric, and all the metrics that apply.
    headline_metrics : those that tables show.
    """

    loss_metric: ClassVar[Metric]
    metrics: ClassVar[tuple[Metric, ...]]
    headline_metrics: ClassVar[tuple[str, ...]]

    @property
    @abstractmethod
    def loss(self) -> Loss:
        """What the solver minimises. For more than two classes it takes the softmax form."""

    @property
    def units(self) -> Units:
        """Those in which solvers and trees work. A saved model's margins are in the user's."""
        return Units()

    def metric(self, asked: Metric) -> Metric:
        """The metric that a setting names. Either name for a loss means this task's own."""
        if asked in (Metric.LOG_LOSS, Metric.DEVIANCE):
            return self.loss_metric
        if asked not in self.metrics:
            known = listed([*map(str, self.metrics)])
            raise InputError(f"the metric {asked} does not apply to this label, which has {known}")
        return asked

    @abstractmethod
    def responses(self, labels: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The labels and weights that a solver is given for these rows."""

    @abstractmethod
    def inverse_link(self, margins: np.ndarray) -> np.ndarray:
        """The predictions at these margins, which are in the user's units."""

    def predictions(self, margins: np.ndarray) -> np.ndarray:
        """The predictions at a solver's margins."""
        return self.inverse_link(self.units.users_margins(margins))

    @abstractmethod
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
        """A metric of these rows. Only classes use the threshold and the rate."""

    def values_at_once(
        self, rows: tuple[np.ndarray, np.ndarray, np.ndarray], rate: float, *, exact: bool
    ) -> dict[Metric, float]:
        """Any metrics whose values cost less together than an `estimate` of each would.

        `rows` are its labels, predictions and weights. It ranks many rows in a histogram, and so
        does this unless the values must be `exact`.
        """
        return {}

    @abstractmethod
    def loss_unit(self, loss: float) -> float:
        """The size of an ordinary row's loss, by which a change in the mean loss is judged."""

    @abstractmethod
    def varies(self, labels: np.ndarray, weights: np.ndarray) -> bool:
        """Whether these rows' labels differ, as they must to fit or to judge a model."""

    @abstractmethod
    def residuals(
        self, labels: np.ndarray, margins: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Minus the weighted loss's gradient by a solver's margins, and its curvature.

        Both have the shape (margins, n).
        """

    @abstractmethod
    def dispersion(self, slopes: np.ndarray, curvatures: np.ndarray) -> float:
        """What to divide these `residuals` by, so that a gain in the loss is one in nats."""
