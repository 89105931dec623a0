"""Finds a column that gives the label away."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lassoflow.datasets.features.cells import Cells
from lassoflow.datasets.features.spellings import category_keys
from lassoflow.datasets.numbers import MISSING

TOLERATED_SHARE = 0.01  # of the errors made by always guessing the commonest class
ENOUGH_ERRORS = 10  # for that guess to make, before a column is suspected
_MOST_OF = 0.8  # a class's rows, in which a column must be filled to give it away
_BY_CHANCE = 1e-9  # the odds at which a coincidence is ruled out


@dataclass(frozen=True)
class Leak:
    """A rule on one column gets all but `errors` of `rows` right."""

    rows: int
    errors: int
    n_values: int


def leak_by_value(keys: np.ndarray, labels: np.ndarray) -> Leak | None:
    """Test the rule that gives each value its commonest class, on values that repeat."""
    _, groups, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    repeated = sizes[groups] > 1
    n_values = int(np.count_nonzero(sizes > 1))
    if repeated.sum() < max(len(keys) / 2, 5 * n_values):
        return None
    groups, labels = groups[repeated], labels[repeated]
    pairs, counts = np.unique(groups * (labels.max() + 1) + labels, return_counts=True)
    right = np.zeros(len(sizes), np.int64)
    np.maximum.at(right, pairs // (labels.max() + 1), counts)
    return _if_suspect(Leak(len(labels), len(labels) - int(right.sum()), len(sizes)), labels)


def leak_by_threshold(numbers: np.ndarray, labels: np.ndarray) -> Leak | None:
    """Test the best cut between two classes. Missing numbers rank last."""
    if labels.max() > 1:
        return None
    distinct, ranks = np.unique(numbers, return_inverse=True)
    surplus_below = np.cumsum(np.bincount(ranks, 2.0 * labels - 1))
    errors = np.count_nonzero(labels == 0) + surplus_below
    fewest = int(min(errors.min(), len(labels) - errors.max()))
    return _if_suspect(Leak(len(labels), fewest, len(distinct)), labels)


def _if_suspect(leak: Leak, labels: np.ndarray) -> Leak | None:
    guessing = len(labels) - np.bincount(labels).max()
    return leak if guessing >= ENOUGH_ERRORS and leak.errors <= TOLERATED_SHARE * guessing else None


def find_leak(cells: Cells, name: str, kind: str, labels: np.ndarray) -> Leak | None:
    """Test whether the column's values, a threshold or its being filled gives the label away."""
    found, parsed = None, cells.parsed(name)
    if kind == "numeric":
        found = leak_by_value(parsed.values, labels) or leak_by_threshold(parsed.values, labels)
    elif kind in ("categorical", "date"):
        found = leak_by_value(category_keys(cells.column(name)), labels)
    filled = parsed.forms != MISSING
    return found or leak_by_presence(filled, labels) or leak_by_presence(~filled, labels)


def innocent_numbers(cells: Cells, names: Sequence[str], labels: np.ndarray) -> set[str]:
    """The numeric columns in which `find_leak` would find nothing, all tested at once."""
    values, forms = cells.parsed_together(names)
    order = np.argsort(values, axis=1)
    ordered, changes = np.take_along_axis(values, order, 1), np.diff(labels[order], axis=1) != 0
    tied = (ordered[:, 1:] == ordered[:, :-1]) | np.isnan(ordered[:, :-1])
    # In order of value, each row that a rule gets wrong adds at most two changes of class.
    most, missing = 2 * TOLERATED_SHARE * len(labels), (forms == MISSING).sum(axis=1)
    by_value = (tied.sum(axis=1) >= len(labels) / 4) & ((changes & tied).sum(axis=1) <= most)
    by_presence = np.minimum(missing, len(labels) - missing) >= _MOST_OF * np.bincount(labels).min()
    suspect = by_value | by_presence | (changes.sum(axis=1) <= most + 1)
    return {name for name, found in zip(names, suspect.tolist(), strict=True) if not found}


def leak_by_presence(present: np.ndarray, labels: np.ndarray) -> Leak | None:
    """Test whether a column is filled for only one of two classes, in nearly all its rows."""
    if labels.max() != 1 or len(classes := np.unique(labels[present])) != 1:
        return None
    in_class, count = np.count_nonzero(labels == classes[0]), np.count_nonzero(present)
    is_sure = (in_class / len(labels)) ** count < _BY_CHANCE
    return (
        Leak(len(labels), int(in_class - count), 2)
        if is_sure and count >= _MOST_OF * in_class
        else None
    )
