"""Finds the classes among a file's labels: which are missing, and which are spelt alike."""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Any

from lassoflow.configs.data import DataConfig
from lassoflow.core.errors import InputError, listed, shown
from lassoflow.datasets.features.family import Spec
from lassoflow.datasets.numbers import MISSING_WORDS, canonical_number, finite_number
from lassoflow.datasets.readers.columns import canonical_label
from lassoflow.datasets.strings import without_typing
from lassoflow.solvers.quantities import MOST_CLASSES

_YES_NO = {"true", "false", "yes", "no"}
# Of the words for a missing value, these are also ordinary answers and signs.
_POSSIBLE_CLASSES = ("none", "-", ".")
_BETWEEN_TAGS = re.compile(r"[,;|]")
_FEWEST_SPACED_TAGS = 3


class LabelRule(Spec):
    """What pickles of releases 0.1.0 and 0.2.0 hold. `Origin` turns it into a `Target`."""


def find_classes(labels: Collection[str], config: DataConfig) -> dict[str, Any]:
    """The fields of a `Target` that follow from distinct labels, the most frequent first."""
    real = [label for label in labels if label.lower() not in MISSING_WORDS]
    missing_words = len(real) > 1 and all(
        is_number(label) or label.lower() in _YES_NO for label in real
    )
    is_exact = config.merge_labels is False
    missing = () if missing_words or is_exact else _missing_among_words(real, config.positive)
    kept = real if missing_words else [text for text in labels if text.lower() not in missing]
    if not is_exact:
        _check_one_label_each(kept)
    kept = _without_respellings(kept, config.merge_labels)
    fields = {"missing_words": missing_words, "missing": missing}
    if config.positive is not None:
        return fields | _one_against_rest(kept, config.positive)
    check_class_count(kept)
    return fields | {"classes": _sorted_labels(kept)}


def _one_against_rest(labels: list[str], wanted: str) -> dict[str, Any]:
    """The negative and the positive class, and whether the negative one is all other labels."""
    found = find_label(wanted if wanted in labels else canonical_label(wanted), labels)
    if found is None:
        raise InputError(f"data.positive: no row has the label {wanted!r}, only {listed(labels)}")
    positive = labels[found]
    others = [label for label in labels if label != positive]
    negative = others[0] if len(others) == 1 else f"not {positive}"
    return {"classes": (negative, positive), "rest_negative": len(others) != 1}


def check_class_count(labels: Collection[str]) -> None:
    if len(labels) > MOST_CLASSES:
        raise InputError(
            f"the label has more than {MOST_CLASSES:,} distinct values ({listed([*labels][:3])}, "
            "...), which is too many for classes; name another column"
        )


def _missing_among_words(real: list[str], positive: str | None) -> tuple[str, ...]:
    """The words that mean no label beside these labels. Among codes, NA is North America, say."""
    if len(real) < 2:
        return ()
    are_codes = any(len(label) == 2 and label.isupper() for label in real)
    classes = {*_POSSIBLE_CLASSES, "na" if are_codes else "", (positive or "").lower()}
    return tuple(word for word in MISSING_WORDS if word and word not in classes)


def _check_one_label_each(labels: list[str]) -> None:
    """Refuse lists of tags. Unlike the parts of `Salem, OR`, tags stand alone or in any place."""
    split = {
        label: [tag.strip(" []{}'\"").casefold() for tag in _BETWEEN_TAGS.split(label)]
        for label in labels
    }
    alone = {tags[0] for tags in split.values() if len(tags) == 1}
    lists = {label: tags for label, tags in split.items() if len({*tags} - {""}) > 1}
    first = alone | {tags[0] for tags in lists.values()}
    found = [label for label, tags in lists.items() if first.issuperset(tags)]
    spaced = [label for label in labels if " " in label and alone >= {*label.casefold().split()}]
    if found := found or (spaced if len(spaced) >= _FEWEST_SPACED_TAGS else []):
        raise InputError(
            f"the label {shown(found[0])} is a list of labels, but a row takes one label; make a "
            "yes/no column for each and train on one at a time, or set data.merge_labels=false "
            "if each list is a class of its own"
        )


def is_number(label: str) -> bool:
    return not math.isnan(finite_number(label))


def _plain(label: str) -> str:
    return canonical_number(without_typing(label))


def find_label(label: str, labels: list[str] | tuple[str, ...]) -> int | None:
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


def _sorted_labels(labels: list[str]) -> list[str]:
    if all(map(is_number, labels)):
        return sorted(labels, key=lambda label: (finite_number(label), label))
    return sorted(labels, key=lambda label: (label.casefold(), label))
