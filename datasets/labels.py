"""From the labels in a file to class codes."""

import math
import unicodedata
from collections.abc import Collection, Iterable

import numpy as np
import pyarrow as pa

from lassoflow.configs.data import DataConfig
from lassoflow.core.errors import InputError, listed
from lassoflow.datasets.features.cells import Cells
from lassoflow.datasets.features.family import Spec
from lassoflow.datasets.numbers import MISSING_WORDS, finite_number
from lassoflow.datasets.readers.columns import canonical_label
from lassoflow.datasets.readers.layout import LABEL

MOST_CLASSES = 1000
_YES_NO = {"true", "false", "yes", "no"}


class LabelRule(Spec):
    """How a file's labels become class codes. Of two classes, the second is positive.

    Examples
    --------
    >>> rule = LabelRule.for_labels(["spam", "ham"], DataConfig())
    >>> rule.classes, rule.code("SPAM")
    (('ham', 'spam'), 1)
    """

    classes: tuple[str, ...]
    threshold: float | None = None
    rest_negative: bool = False
    """Whether every label but the positive one is of class 0."""
    missing_words: bool = False
    """Whether the likes of NA mean no label."""

    @classmethod
    def for_labels(cls, labels: Collection[str], config: DataConfig) -> "LabelRule":
        """The rule for these distinct labels, given the most frequent first."""
        if (threshold := config.threshold) is not None:
            classes = (f"<={threshold:.15g}", f">{threshold:.15g}")
            return cls(classes=classes, threshold=threshold, missing_words=True)
        real = [label for label in labels if label.lower() not in MISSING_WORDS]
        # Among words, NA may be a class of its own: North America, say.
        missing_words = len(real) > 1 and all(
            _is_number(label) or label.lower() in _YES_NO for label in real
        )
        labels = _without_respellings(real if missing_words else labels)
        if config.positive is not None:
            return cls._one_against_rest(labels, config.positive, missing_words)
        check_class_count(labels)
        return cls(classes=tuple(_rising(labels)), missing_words=missing_words)

    @classmethod
    def _one_against_rest(cls, labels: list[str], wanted: str, missing_words: bool) -> "LabelRule":
        found = _find(canonical_label(wanted), labels)
        if found is None:
            raise InputError(
                f"data.positive: no row has the label {wanted!r}, only {listed(labels)}"
            )
        positive = labels[found]
        others = [label for label in labels if label != positive]
        negative = others[0] if len(others) == 1 else f"not {positive}"
        return cls(
            classes=(negative, positive),
            rest_negative=len(others) != 1,
            missing_words=missing_words,
        )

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
        if not label or (self.missing_words and label.lower() in MISSING_WORDS):
            return -1
        if self.threshold is not None:
            if math.isnan(number := finite_number(label)):
                raise InputError(f"data.threshold needs numeric labels, but one is {label!r}")
            return int(number > self.threshold)
        found = _find(label, self.classes)
        if found is None and not self.rest_negative:
            raise InputError(
                f"the label {label!r} is not among those of the training data "
                f"({listed(self.classes)})"
            )
        return found or 0


def check_class_count(labels: Collection[str]) -> None:
    if len(labels) > MOST_CLASSES:
        raise InputError(
            f"the label has more than {MOST_CLASSES:,} distinct values ({listed([*labels][:3])}, "
            "...); name another column, or set data.threshold to cut a number into two classes"
        )


def _is_number(label: str) -> bool:
    return not math.isnan(finite_number(label))


def _plain(label: str) -> str:
    """Without what people vary as they type: case, letter width and a closing full stop."""
    return unicodedata.normalize("NFKC", label).casefold().removesuffix(".")


def _find(label: str, labels: list[str] | tuple[str, ...]) -> int | None:
    if label in labels:
        return labels.index(label)
    alike = [i for i, known in enumerate(labels) if _plain(known) == _plain(label)]
    return alike[0] if len(alike) == 1 else None


def _without_respellings(labels: Iterable[str]) -> list[str]:
    """`Spam` and `spam` are one class. Single letters may differ by case alone."""
    spellings: dict[str, str] = {}
    for label in labels:
        spellings.setdefault(_plain(label) if len(label) > 1 else label, label)
    return list(spellings.values())


def _rising(labels: list[str]) -> list[str]:
    if all(map(_is_number, labels)):
        return sorted(labels, key=lambda label: (finite_number(label), label))
    return sorted(labels, key=lambda label: (label.casefold(), label))
