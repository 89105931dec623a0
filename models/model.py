"""A trained model: raw rows in, probabilities out."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import numpy as np
import pyarrow as pa
import scipy.sparse as sp
from pydantic import BaseModel, ConfigDict

from lassoflow.datasets import Featurizer, LabelRule, SplitRule
from lassoflow.datasets.readers import Layout
from lassoflow.models.inputs import open_rows
from lassoflow.solvers.evaluation.metrics import decide, to_probabilities
from lassoflow.solvers.penalty import PenaltyName

if TYPE_CHECKING:
    from lassoflow.models.trees import Trees

Kind = Literal["linear", "xgboost"]
T = TypeVar("T")


class Origin(BaseModel):
    """How the training data was read, labelled and split, and which splits were trained on."""

    model_config = ConfigDict(frozen=True)

    layout: Layout
    label_rule: LabelRule
    split_rule: SplitRule
    trained_on: tuple[str, ...] = ("train",)
    last_id: int | None = None  # of numbered features, the largest in the training vocabulary


class Fit(BaseModel):
    """The problem that the weights solve, and how well. Under L0 there is no gap."""

    model_config = ConfigDict(frozen=True)

    C: float
    l1_ratio: float
    objective: float
    gap: float | None
    outcome: str
    penalty: PenaltyName = "l1"


@dataclass(frozen=True, eq=False)
class Model:
    """A trained model: selected features, their weights and, optionally, trees on top.

    `load_model` opens one. Its methods take `rows` as a DataFrame, an Arrow table, a dict of
    columns, or a path. A model trained on numbered features (svmlight, say) also takes a matrix.

    Attributes
    ----------
    featurizer : computes the d selected features and no others.
    weights : (1, d) for the positive one of two classes, else (K, d).
    intercepts : one for each row of `weights`.
    threshold : with two classes, a probability above it predicts the positive one.

    Examples
    --------
    >>> from lassoflow.models import load_model
    >>> model = load_model("model")
    >>> model.kind, model.classes.tolist(), model.predict_proba("shop.csv").shape
    ('linear', ['no', 'yes'], (3000, 2))
    """

    featurizer: Featurizer
    weights: np.ndarray
    intercepts: np.ndarray
    origin: Origin
    fit: Fit | None = None
    trees: "Trees | None" = None
    threshold: float = 0.5

    @property
    def kind(self) -> Kind:
        """Whether it is "linear", or "xgboost" with trees."""
        return "linear" if self.trees is None else "xgboost"

    @property
    def nnz(self) -> int:
        """The number of features used."""
        return self.weights.shape[1]

    @property
    def feature_names(self) -> list[str]:
        """The d features' readable names, such as `colour=red`."""
        return self.featurizer.names()

    @cached_property
    def classes(self) -> np.ndarray:
        """The labels in the order of `predict_proba`'s columns: integers if all are, else text."""
        labels = np.array(self.origin.label_rule.classes)
        try:
            integers = labels.astype(np.int64)
        except (ValueError, OverflowError):
            return labels
        return integers if np.array_equal(integers.astype(str), labels) else labels

    @cached_property
    def tree_featurizer(self) -> Featurizer:
        return self.featurizer.for_trees()

    def predict_proba(self, rows: Any) -> np.ndarray:
        """(n, K) probabilities, in the order of `classes`."""
        return np.concatenate([np.empty((0, len(self.classes))), *self.stream_proba(rows)])

    def predict(self, rows: Any) -> np.ndarray:
        """The (n,) predicted labels."""
        return self.classes[decide(self.predict_proba(rows), self.threshold)]

    def transform(self, rows: Any) -> sp.csr_matrix:
        """The (n, d) matrix of selected features, in the order of `feature_names`."""
        parts = self.map_batches(self.featurizer.transform, rows)
        return sp.vstack([sp.csr_matrix((0, self.nnz), dtype=np.float32), *parts], format="csr")

    def stream_proba(self, rows: Any) -> Iterator[np.ndarray]:
        """`predict_proba` one batch at a time, in bounded memory."""
        return self.map_batches(self.batch_proba, rows)

    def batch_proba(self, batch: pa.Table) -> np.ndarray:
        """The probabilities of one batch as the readers give it."""
        margins = self.linear_margins(batch)
        if self.trees is not None and batch.num_rows:
            margins = self.trees.margins(self.tree_featurizer.transform(batch), margins)
        return to_probabilities(margins)

    def linear_margins(self, batch: pa.Table) -> np.ndarray:
        """The linear part's scores for one batch: (n, 1) for two classes, else (n, K)."""
        return self.featurizer.transform(batch) @ self.weights.T + self.intercepts

    def batches(self, rows: Any) -> Iterator[pa.Table]:
        """`rows` as the readers would give them."""
        return self.map_batches(lambda batch: batch, rows)

    def map_batches(self, function: Callable[[pa.Table], T], rows: Any) -> Iterator[T]:
        """`function` of each batch. If it refuses a cell of a file, the error names the line."""
        origin, needed = self.origin, set(self.featurizer.input_columns)
        with open_rows(
            rows, origin.layout, needed, self.featurizer.first_id, origin.last_id
        ) as read:
            yield from map(function, read)
