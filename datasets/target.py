"""What a model predicts. Code that depends on the kind of label asks this one object."""

import math
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any, Literal, Self

import numpy as np
import pyarrow as pa

from lassoflow.configs.data import DataConfig
from lassoflow.core.errors import InputError, listed, shown
from lassoflow.datasets.features.cells import Cells
from lassoflow.datasets.features.family import Spec
from lassoflow.datasets.labels import alike_labels, find_classes, find_label, is_number
from lassoflow.datasets.numbers import MISSING_WORDS, canonical_number, finite_number
from lassoflow.datasets.readers.columns import canonical_label
from lassoflow.datasets.readers.layout import LABEL
from lassoflow.solvers.evaluation.classification import Classification
from lassoflow.solvers.evaluation.metrics import decide

MANY_CLASSES, FEW_ROWS_PER_CLASS = 20, 10
LabelType = Literal["str", "bool", "int64", "float64"]


class Target(Spec, Classification):
    """How a file's labels become class codes, and how predictions become labels again.

    Attributes
    ----------
    classes : the labels as text, in the order of their codes. Of two, the second is positive.
    label_type : the type in which the labels are given back.
    threshold : if the label is a number that was cut in two, where it was cut.
    rest_negative : whether every label but the positive one is of class 0.
    missing_words : whether all words such as NA and null mean a missing label.
    missing : if not, the words that do, in lower case.

    Examples
    --------
    >>> target = Target.for_labels(["spam", "ham"], DataConfig())
    >>> target.classes, target.positive, target.code("SPAM")
    (('ham', 'spam'), 'spam', 1)
    """

    classes: tuple[str, ...]
    label_type: LabelType = "str"
    threshold: float | None = None
    rest_negative: bool = False
    missing_words: bool = False
    missing: tuple[str, ...] = ()

    @classmethod
    def for_labels(cls, labels: Collection[str], config: DataConfig) -> Self:
        """The target for these distinct labels, given the most frequent first."""
        if (threshold := config.threshold) is not None:
            sides = (f"<={threshold:.15g}", f">{threshold:.15g}")
            return cls(classes=sides, threshold=threshold, missing_words=True)
        return cls(**find_classes(labels, config))

    def typed(self, as_text: bool) -> Self:
        """With the type that spells every class as it is, unless the column was declared text."""
        found = "bool" if {*self.classes} == {"false", "true"} else "str"
        for kind in "float64", "int64":
            with suppress(ValueError, OverflowError):
                numbers = np.array(self.classes).astype(kind)
                if tuple(canonical_number(str(number)) for number in numbers) == self.classes:
                    found = kind
        return self.model_copy(update={"label_type": "str" if as_text else found})

    @property
    def labels(self) -> np.ndarray:
        """The classes in their own type."""
        names = np.array(self.classes)
        return names == "true" if self.label_type == "bool" else names.astype(self.label_type)

    @property
    def positive(self) -> str | None:
        """The positive class, or None unless there are two."""
        return self.classes[1] if len(self.classes) == 2 else None

    @property
    def n_margins(self) -> int:
        """How many rows of weights a model has."""
        return 1 if self.positive else len(self.classes)

    @property
    def n_strata(self) -> int:
        return len(self.classes)

    @property
    def xgboost_objective(self) -> dict[str, Any]:
        """The parameters under which XGBoost's margins mean what the linear model's do."""
        if self.positive:
            return {"objective": "binary:logistic"}
        return {"objective": "multi:softprob", "num_class": self.n_margins}

    def encode(self, batch: pa.Table) -> np.ndarray:
        """int32 codes, -1 where the label is missing. An unknown label is refused."""
        cells = Cells(batch)
        if not cells.has(LABEL):
            return np.full(batch.num_rows, -1, np.int32)
        encoded = cells.column(LABEL).fill_null("").dictionary_encode()
        codes = [self.code(label) for label in encoded.dictionary.to_pylist()]
        return np.array(codes, np.int32)[encoded.indices.to_numpy()]

    def code(self, label: str) -> int:
        """One label's position in `classes`, or -1 if it is missing."""
        if not label or label.lower() in (MISSING_WORDS if self.missing_words else self.missing):
            return -1
        if self.threshold is not None:
            if math.isnan(number := finite_number(label)):
                raise InputError(f"data.threshold needs numeric labels, but one is {shown(label)}")
            return int(number > self.threshold)
        found = find_label(label, self.classes)
        if found is None and not self.rest_negative:
            raise InputError(
                f"the label {shown(label)} is not among those of the training data "
                f"({listed(self.classes)})"
            )
        return found or 0

    def no_predictions(self) -> np.ndarray:
        """The predictions for no rows."""
        return np.empty((0, len(self.classes)))

    def decide(self, predictions: np.ndarray, threshold: float) -> np.ndarray:
        """Each row's label: positive above the threshold or, of more classes, the likeliest."""
        return self.labels[decide(predictions, threshold)]

    def scores(self, predictions: np.ndarray) -> np.ndarray:
        """One number a row: the probability of the positive class, or else of the likeliest."""
        return predictions[:, 1] if self.positive else predictions.max(axis=1)

    def scored_margins(self, predictions: np.ndarray) -> np.ndarray:
        """For each row, the position of the margin that belongs to its score."""
        return np.zeros(len(predictions), int) if self.positive else predictions.argmax(axis=1)

    def columns(self, predictions: np.ndarray, threshold: float) -> dict[str, np.ndarray]:
        """The columns that `predict` writes and MLflow serves."""
        names = [] if self.positive else self.classes
        return {
            "prediction": self.decide(predictions, threshold),
            "probability": self.scores(predictions),
            **{f"probability_{name}": predictions[:, k] for k, name in enumerate(names)},
        }

    def shares(
        self, labels: np.ndarray, predictions: np.ndarray, threshold: float
    ) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """Of two classes, the figures that are shares: each one's values, and which rows count."""
        if not self.positive:
            return {}
        actual, flagged = labels == 1, decide(predictions, threshold) == 1
        return {
            "precision": (actual, flagged),
            "recall": (flagged, actual),
            "false_positive_rate": (flagged, ~actual),
            "predicted_rate": (self.scores(predictions), np.ones_like(actual)),
            "observed_rate": (actual, np.ones_like(actual)),
        }

    def doubts(self, counts: Mapping[str, int], config: DataConfig) -> list[str]:
        """Warnings about labels that were merged, or kept apart, by a guess."""
        if config.positive is not None or config.threshold is not None:
            return []
        doubts = [
            f"the label {label!r} is read as {self.classes[code]!r}; see data.merge_labels"
            for label in sorted(counts.keys() - set(self.classes))
            if (code := self.code(label)) >= 0 and canonical_label(label) != self.classes[code]
        ]
        return doubts + [
            f"the labels {listed(alike)} are separate classes; "
            "data.merge_labels=true makes them one"
            for alike in alike_labels(self.classes)
            if len(alike) > 1 and config.merge_labels is None
        ]

    def check_not_a_quantity(self, n_rows: int) -> None:
        """Refuse many different numbers, each in few rows, since those are not classes."""
        if (count := len(self.classes)) > MANY_CLASSES and all(map(is_number, self.classes)):
            are_whole = all(finite_number(label).is_integer() for label in self.classes)
            if n_rows < count * (2 if are_whole else FEW_ROWS_PER_CLASS):
                raise InputError(
                    f"the label has {count:,} different numbers in {n_rows:,} rows, so it is a "
                    "quantity; name another column, or set data.threshold to cut it into two "
                    "classes"
                )
