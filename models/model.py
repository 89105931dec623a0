"""A trained model: raw rows in, probabilities out."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pyarrow as pa
import scipy.sparse as sp
from pydantic import BaseModel, ConfigDict

from lassoflow.configs.training import PenaltyName
from lassoflow.datasets import Featurizer, LabelRule, SplitRule
from lassoflow.datasets.readers import Layout
from lassoflow.models.inputs import as_batches, counting_new_ids, is_location, tracing_rows
from lassoflow.solvers.evaluation.metrics import decide, to_probabilities

if TYPE_CHECKING:
    from lassoflow.models.trees import Trees

Kind = Literal["linear", "xgboost"]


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
    """Selected features, their weights and, optionally, trees on top.

    `rows` is a DataFrame, an Arrow table or a path. A model trained on numbered features
    (svmlight, say) also takes a matrix.

    Attributes
    ----------
    featurizer : computes the d selected features and no others.
    weights : (1, d) for the positive one of two classes, else (K, d).
    intercepts : one for each row of `weights`.
    threshold : with two classes, a probability above it predicts the positive one.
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
        return "linear" if self.trees is None else "xgboost"

    @property
    def nnz(self) -> int:
        """The number of features used."""
        return self.weights.shape[1]

    @property
    def feature_names(self) -> list[str]:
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
        return self.classes[decide(self.predict_proba(rows), self.threshold)]

    def transform(self, rows: Any) -> sp.csr_matrix:
        """The (n, d) matrix of selected features, in the order of `feature_names`."""
        with tracing_rows(rows, self.origin.layout):
            parts = [self.featurizer.transform(batch) for batch in self.batches(rows)]
        return sp.vstack([sp.csr_matrix((0, self.nnz), dtype=np.float32), *parts], format="csr")

    def stream_proba(self, rows: Any) -> Iterator[np.ndarray]:
        """`predict_proba` one batch at a time, in bounded memory."""
        with tracing_rows(rows, self.origin.layout):
            yield from map(self.batch_proba, self.batches(rows))

    def batch_proba(self, batch: pa.Table) -> np.ndarray:
        """The probabilities of one batch as the readers give it."""
        margins = self.linear_margins(batch)
        if self.trees is not None and batch.num_rows:
            margins = self.trees.margins(self.tree_featurizer.transform(batch), margins)
        return to_probabilities(margins)

    def linear_margins(self, batch: pa.Table) -> np.ndarray:
        return self.featurizer.transform(batch) @ self.weights.T + self.intercepts

    def batches(self, rows: Any) -> Iterator[pa.Table]:
        """`rows` as the readers would give them."""
        needed = set(self.featurizer.input_columns)
        batches = as_batches(rows, self.origin.layout, needed, self.featurizer.first_id)
        if self.origin.last_id is None or not is_location(rows):
            return batches
        return counting_new_ids(batches, self.origin.last_id)
