"""All that the pipeline asks about a label."""

from abc import abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from lassoflow.datasets.features.cells import Batch
from lassoflow.datasets.features.family import Spec
from lassoflow.datasets.sampling import Sample
from lassoflow.solvers.evaluation.metrics import Estimate
from lassoflow.solvers.evaluation.task import Task
from lassoflow.solvers.family import FamilyName

# For each figure that is a plain average: the rows' values, and how much each row counts.
Averages = dict[str, tuple[np.ndarray, np.ndarray]]


class Target(Spec, Task):
    """How a file's labels are read and judged, and what a model says about a row.

    Attributes
    ----------
    family, reason : the kind of model, and why it was taken.
    classes : the labels as text, in the order of their codes. A number has none.
    exposure : the column that scales each row's expected value, if there is one.
    label_dtype : the type of the arrays that `encode` gives.
    overall : the names of the average prediction and the average label, among `averages`.
    """

    label_dtype: ClassVar[np.dtype]
    overall: ClassVar[tuple[str, str]]
    reason: str = ""
    if TYPE_CHECKING:  # each is a field of one kind of target, and a constant of the other

        @property
        def family(self) -> FamilyName: ...

        @property
        def classes(self) -> tuple[str, ...]: ...

        @property
        def exposure(self) -> str | None: ...

    def __str__(self) -> str:
        return f"The family is {self.family}{f', as {self.reason}' * bool(self.reason)}."

    @property
    def positive(self) -> str | None:
        """The positive class, or None unless there are two classes."""
        return self.classes[1] if len(self.classes) == 2 else None

    @property
    def n_margins(self) -> int:
        """How many rows of weights a model has."""
        return len(self.classes) if len(self.classes) > 2 else 1

    @property
    @abstractmethod
    def n_strata(self) -> int: ...

    @abstractmethod
    def encode(self, batch: Batch) -> np.ndarray:
        """The rows' labels. One that this target cannot take is refused."""

    @abstractmethod
    def strata(self, labels: np.ndarray) -> np.ndarray:
        """Each row's class or range of values, from 0; or -1 if it has no label."""

    def values(self, labels: np.ndarray) -> np.ndarray:
        """Each row's class or number, by which rows agree or differ."""
        return labels

    def with_amounts(self, rows: Sample) -> Sample:
        """A sample of labelled rows, with their numbers if the label is one."""
        return rows

    @abstractmethod
    def constant(self, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The prediction of the model without features that these rows give."""

    @abstractmethod
    def margins_of(self, prediction: np.ndarray) -> np.ndarray:
        """The margins, in a solver's units, that give a prediction, or each of several."""

    @abstractmethod
    def soft_labels(self, labels: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        """Labels for `residuals` that are just what is predicted for these rows."""

    @abstractmethod
    def plain_rows(
        self, soft_labels: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Positions of rows, with ordinary labels and weights, whose loss is the soft labels'."""

    def soft_loss(
        self, soft_labels: np.ndarray, predictions: np.ndarray, weights: np.ndarray
    ) -> float:
        """The mean loss of these predictions on soft labels."""
        rows, labels, shares = self.plain_rows(soft_labels, weights)
        return self.estimate(self.loss_metric, labels, predictions[rows], shares).value

    @property
    @abstractmethod
    def xgboost_objective(self) -> dict[str, Any]:
        """The parameters under which XGBoost's margins mean what a solver's do.

        If they name no objective, XGBoost is handed the `residuals`.
        """

    def no_predictions(self) -> np.ndarray:
        """The predictions for no rows."""
        return np.empty((0, len(self.classes) or 1))

    @abstractmethod
    def scores(self, predictions: np.ndarray) -> np.ndarray:
        """One number a row, by which rows are ranked."""

    def scored_margins(self, predictions: np.ndarray) -> np.ndarray:
        """For each row, the position of the margin that belongs to its score."""
        return predictions.argmax(axis=1) if self.n_margins > 1 else np.zeros(len(predictions), int)

    @abstractmethod
    def columns(
        self, predictions: np.ndarray, threshold: float, rows: Batch | None = None
    ) -> dict[str, np.ndarray]:
        """The columns that `predict` writes and MLflow serves. `rows` give the exposures."""

    @abstractmethod
    def averages(self, labels: np.ndarray, predictions: np.ndarray, threshold: float) -> Averages:
        """The figures besides the `metrics`."""

    @abstractmethod
    def interval(
        self,
        name: str,
        found: Estimate,
        rows: tuple[np.ndarray, np.ndarray, np.ndarray],
        threshold: float,
        design_effect: Callable[[], float],
    ) -> tuple[float, float]:
        """The 95% interval of a figure, given the rows' labels, predictions and weights."""
