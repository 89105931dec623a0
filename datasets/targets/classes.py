"""A label that holds classes."""

import math
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from typing import Any, ClassVar, Literal, Self

import numpy as np

from lassoflow.configs.data import DataConfig
from lassoflow.core.errors import InputError, listed, shown
from lassoflow.datasets.features.cells import Batch, Cells
from lassoflow.datasets.labels import alike_labels, find_classes, find_label, is_number
from lassoflow.datasets.numbers import MISSING_WORDS, canonical_number, finite_number
from lassoflow.datasets.readers.columns import canonical_label
from lassoflow.datasets.readers.layout import LABEL
from lassoflow.datasets.targets.interface import Averages, Target
from lassoflow.solvers.evaluation.classification import Classification
from lassoflow.solvers.evaluation.metrics import Estimate, Metric, decide
from lassoflow.solvers.evaluation.recall_interval import recall_interval
from lassoflow.solvers.family import FamilyName

_RAREST, _LEAST_SHARE = 1e-6, 0.02
LabelType = Literal["str", "bool", "int64", "float64"]


class ClassTarget(Target, Classification):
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
    >>> target = ClassTarget.for_labels(["spam", "ham"], DataConfig())
    >>> target.classes, target.positive, target.code("SPAM")
    (('ham', 'spam'), 'spam', 1)
    """

    label_dtype: ClassVar[np.dtype] = np.dtype("<i4")
    overall: ClassVar[tuple[str, str]] = "predicted_rate", "observed_rate"
    family: ClassVar[FamilyName] = "logistic"
    exposure: ClassVar[None] = None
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

    def as_guessed(self) -> Self:
        """With a reason, if nobody asked for classes and the labels could also be amounts."""
        if len(self.classes) < 3 or not all(map(is_number, self.classes)):
            return self
        reason = (
            f"the label has only {len(self.classes):,} different numbers, which are taken as "
            "classes; set data.family=poisson to predict counts, or gaussian for other amounts"
        )
        return self.model_copy(update={"reason": reason})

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
    def n_strata(self) -> int:
        return len(self.classes)

    @property
    def xgboost_objective(self) -> dict[str, Any]:
        if self.positive:
            return {"objective": "binary:logistic"}
        return {"objective": "multi:softprob", "num_class": self.n_margins}

    def encode(self, batch: Batch) -> np.ndarray:
        """int32 codes, -1 where the label is missing. An unknown label is refused."""
        cells = Cells.of(batch)
        if not cells.has(LABEL):
            return np.full(cells.n_rows, -1, np.int32)
        if cells.distinct(LABEL):
            return cells.by_value(LABEL, self.encode)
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

    def strata(self, labels: np.ndarray) -> np.ndarray:
        return labels

    def constant(self, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.bincount(labels, weights, len(self.classes)) / weights.sum()

    def margins_of(self, prediction: np.ndarray) -> np.ndarray:
        logs = np.log(np.maximum(prediction, _RAREST))
        return np.diff(logs) if self.positive else logs - logs.mean(axis=-1, keepdims=True)

    def soft_labels(self, labels: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        return predictions

    def plain_rows(
        self, soft_labels: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A row for each likely class. A class's tiny shares are gathered, from row to row."""
        least = _LEAST_SHARE * np.minimum(4 * soft_labels.mean(axis=0), 1)
        is_tiny = soft_labels < least
        gathered = np.diff(np.round(np.cumsum(soft_labels * is_tiny, 0) / least), axis=0, prepend=0)
        shares = np.where(is_tiny, gathered * least, soft_labels)
        rows, codes = np.nonzero(shares)
        return rows, codes.astype(np.int32), weights[rows] * shares[rows, codes]

    def decide(self, predictions: np.ndarray, threshold: float) -> np.ndarray:
        """Each row's label: positive above the threshold or, of more classes, the likeliest."""
        return self.labels[decide(predictions, threshold)]

    def scores(self, predictions: np.ndarray) -> np.ndarray:
        """One number a row: the probability of the positive class, or else of the likeliest."""
        return predictions[:, 1] if self.positive else predictions.max(axis=1)

    def columns(
        self, predictions: np.ndarray, threshold: float, rows: Batch | None = None
    ) -> dict[str, np.ndarray]:
        names = [] if self.positive else self.classes
        return {
            "prediction": self.decide(predictions, threshold),
            "probability": self.scores(predictions),
            **{f"probability_{name}": predictions[:, k] for k, name in enumerate(names)},
        }

    def averages(self, labels: np.ndarray, predictions: np.ndarray, threshold: float) -> Averages:
        """Only two classes have any."""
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

    def interval(
        self,
        name: str,
        found: Estimate,
        rows: tuple[np.ndarray, np.ndarray, np.ndarray],
        threshold: float,
        design_effect: Callable[[], float],
    ) -> tuple[float, float]:
        if name == self.loss_metric:
            return found.interval(None)
        every, predictions, weights = rows
        has_weight, counted = weights > 0, self.averages(every, predictions, threshold).get(name)
        fewest = np.count_nonzero(has_weight & counted[1] if counted else has_weight)
        if not counted and name != Metric.ACCURACY and fewest:
            sizes = (sizes := np.bincount(every[has_weight]))[sizes > 0]
            # In an average over many classes, the rarest is only one of them.
            is_average = not self.positive and name != Metric.RECALL_AT_FPR
            fewest = sizes.min() * (len(sizes) if is_average else 1)
        # One row moves the AUC about half as far as it does a share.
        independent = float(fewest / design_effect()) * (2 if name == Metric.AUC else 1)
        if name == Metric.RECALL_AT_FPR and not math.isnan(found.value):
            return recall_interval(found, *rows, independent)
        return found.interval(independent)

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
