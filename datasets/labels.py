"""From the labels in a file to class codes."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

import numpy as np
import pyarrow as pa

from lassoflow.configs.data import DataConfig
from lassoflow.core.errors import InputError, listed
from lassoflow.datasets.features.cells import Cells
from lassoflow.datasets.features.family import Spec
from lassoflow.datasets.numbers import MISSING_WORDS, canonical_number, finite_number
from lassoflow.datasets.readers.columns import canonical_label
from lassoflow.datasets.readers.layout import LABEL
from lassoflow.datasets.strings import without_typing

MOST_CLASSES = 1000
MANY_CLASSES, FEW_ROWS_PER_CLASS = 20, 10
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
        labels = _without_respellings(real if missing_words else list(labels), config.merge_labels)
        if config.positive is not None:
            return cls._one_against_rest(labels, config.positive, missing_words)
        check_class_count(labels)
        return cls(classes=tuple(_rising(labels)), missing_words=missing_words)

    @classmethod
    def _one_against_rest(cls, labels: list[str], wanted: str, missing_words: bool) -> "LabelRule":
        found = _find(wanted if wanted in labels else canonical_label(wanted), labels)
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
    return canonical_number(without_typing(label))


def _find(label: str, labels: list[str] | tuple[str, ...]) -> int | None:
    if label in labels:
        return labels.index(label)
    alike = [i for i, known in enumerate(labels) if _plain(known) == _plain(label)]
    return alike[0] if len(alike) == 1 else None


def _without_respellings(labels: list[str], merge: bool | None) -> list[str]:
    """`Spam` and `spam` are one class. Codes, as `AA` and `Aa` or `2.1` and `2.10`, are not."""
    if merge is False:
        return labels
    groups = alike_labels(labels)
    if merge is None and any(_are_codes(alike) for alike in groups):
        kept = {label for alike in groups if len(alike) > 1 for label in alike}
        return [label if label in kept else canonical_label(label) for label in labels]
    return [canonical_label(alike[0]) for alike in groups]


def alike_labels(labels: Iterable[str]) -> list[list[str]]:
    """The labels, grouped by what they would be without the differences of typing."""
    groups = defaultdict(list)
    for label in labels:
        groups[_plain(label)].append(label)
    return list(groups.values())


def _are_codes(alike: list[str]) -> bool:
    words = {label.removesuffix(".") for label in alike}
    if len(words) < 2 or _plain(alike[0]) in ("no", "ok", "up", "ja", "si"):
        return False
    is_typed = all(w.islower() or w.isupper() or w.istitle() or w[1:].islower() for w in words)
    return len(_plain(alike[0])) <= 2 or not is_typed


def label_doubts(rule: LabelRule, counts: Mapping[str, int], config: DataConfig) -> list[str]:
    """Warnings of the guesses that went into a rule."""
    if config.positive is not None or config.threshold is not None:
        return []
    doubts = [
        f"the label {label!r} is read as {rule.classes[code]!r}; data.merge_labels decides that"
        for label in sorted(counts.keys() - set(rule.classes))
        if (code := rule.code(label)) >= 0 and canonical_label(label) != rule.classes[code]
    ]
    doubts += [
        f"the labels {listed(alike)} are separate classes; data.merge_labels=true makes them one"
        for alike in alike_labels(rule.classes)
        if len(alike) > 1 and config.merge_labels is None
    ]
    return doubts + [
        f"the label {label!r} is a class of its own; if it means no label, leave those cells empty"
        for label in rule.classes
        if label.lower() in MISSING_WORDS and len(rule.classes) > 2
    ]


def check_not_a_quantity(rule: LabelRule, n_rows: int) -> None:
    """Many different numbers, each in few rows, are no classes."""
    classes = rule.classes
    if len(classes) > MANY_CLASSES and all(map(_is_number, classes)):
        are_whole = all(finite_number(label).is_integer() for label in classes)
        if n_rows < len(classes) * (2 if are_whole else FEW_ROWS_PER_CLASS):
            raise InputError(
                f"the label has {len(classes):,} different numbers in {n_rows:,} rows, so it is a "
                "quantity; name another column, or set data.threshold to cut it into two classes"
            )


def _rising(labels: list[str]) -> list[str]:
    if all(map(_is_number, labels)):
        return sorted(labels, key=lambda label: (finite_number(label), label))
    return sorted(labels, key=lambda label: (label.casefold(), label))
