"""Finds the columns that give the label away."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property

import numpy as np
from scipy.special import bdtr

from lassoflow.datasets.features.cells import Cells
from lassoflow.datasets.features.likeness import Likeness, in_order_of_labels, likenesses
from lassoflow.datasets.features.spellings import category_keys
from lassoflow.datasets.features.timeline import rank_correlation
from lassoflow.datasets.numbers import MISSING
from lassoflow.datasets.sampling import Sample
from lassoflow.solvers.evaluation.regression import rates

# The errors that each degree allows, as a share of those of always guessing the commonest class.
SURE_SHARE, _NEAR_SHARE, _STRONG_SHARE = 0.01, 0.08, 0.25
_SURE_SHARE_IF_FILLED = 0.2  # since no honest column is filled for one class alone
_FEWEST_ERRORS, ENOUGH_ERRORS = 10, 30  # of that guess, for a flawless rule and for any other
_BY_CHANCE, _UNLIKELY = 1e-9, 1e-3
# In a smaller table it is common for a column, and more so a measure or a word, to be flawless.
_FEWEST_ROWS, _FEWEST_IF_OFTEN_EASY = 50, 200
_ROWS_A_VALUE, _LARGE_VALUE = 20, 0.2  # rarer values that keep their labels are copies or groups
_MOST_ORDERED_CLASSES = 20
_VALUES_OF_A_MEASURE = 4  # in each class
# Of the variance of a number's ranks: what a near copy leaves. A diamond's weight leaves 7%.
_NEARLY_ALL = 0.02
_MANY_ZEROS = 0.1  # the share from which it tells much of a number that it is not 0


class Degree(IntEnum):
    """How much of the label something tells. Only the registry notes what is merely `STRONG`."""

    NONE = 0
    STRONG = 1
    NEAR = 2
    SURE = 3


@dataclass(frozen=True)
class Leak:
    """A rule on one column or feature that tells the label.

    Attributes
    ----------
    figures : how well it does, as the end of a sentence.
    support : the number of rows that could have shown it wrong.
    is_measure : whether it cuts a number that varies within each class.
    """

    degree: Degree
    figures: str
    support: int
    is_measure: bool = False

    def __str__(self) -> str:
        return f"gives the label away {self.figures}"

    def at_most(self, degree: Degree) -> "Leak":
        return replace(self, degree=min(self.degree, degree))

    def is_proven_by(self, n_rows: int, *, is_term: bool = False) -> bool:
        """Whether a table of so many rows is enough to leave it out."""
        fewest = _FEWEST_IF_OFTEN_EASY if self.is_measure or is_term else _FEWEST_ROWS
        return self.degree == Degree.SURE and n_rows >= fewest


def strongest(leaks: Iterable[Leak | None]) -> Leak | None:
    return max(filter(None, leaks), key=lambda leak: leak.degree, default=None)


class Labels:
    """A sample's classes, numbered without gaps, and the rules that may tell them.

    A number has the two classes 0 and not 0, if it is often 0, and otherwise one.
    """

    def __init__(self, rows: Sample) -> None:
        codes, self._is_number = rows.codes, rows.amounts is not None
        if rows.amounts is not None:
            is_zero = rows.amounts["value"] == 0
            codes = is_zero & (np.average(is_zero, weights=rows.weights) >= _MANY_ZEROS)
        _, firsts, self.codes, self.sizes = np.unique(
            codes, return_index=True, return_inverse=True, return_counts=True
        )
        self._weights = rows.weights[firsts] / rows.weights.min()  # of a row of each class

    def worded(self, leak: Leak) -> Leak:
        """A leak of these classes, with figures that suit the label."""
        return replace(leak, figures="by telling whether it is 0") if self._is_number else leak

    @property
    def n_classes(self) -> int:
        return len(self.sizes)

    def table(self, groups: np.ndarray, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """The counts of these rows by group and class."""
        size = (groups.max(initial=-1) + 1) * self.n_classes
        cells = groups * self.n_classes + self.codes[rows]
        return np.bincount(cells, minlength=size).reshape(-1, self.n_classes)

    def by_value(self, keys: np.ndarray, *, are_names: bool) -> Leak | None:
        """Tests the rule that gives each value its commonest class, on values that repeat."""
        _, groups, sizes = np.unique(keys, return_inverse=True, return_counts=True)
        rows, n_values = np.flatnonzero(sizes[groups] > 1), int(np.count_nonzero(sizes > 1))
        if len(rows) < max(len(keys) / 2, 5 * n_values):
            return None
        is_coarse = sizes.max() > _LARGE_VALUE * len(keys) or len(rows) >= _ROWS_A_VALUE * n_values
        if not (is_coarse or are_names):
            return None
        counts = self.table((np.cumsum(sizes > 1) - 1)[groups[rows]], rows)
        right = np.arange(self.n_classes) == (counts * self._weights).argmax(axis=1)[:, None]
        leak = self._graded((counts * ~right).sum(axis=0), counts.sum(axis=0))
        return leak if is_coarse or not leak else leak.at_most(Degree.NEAR)

    def by_cuts(self, numbers: np.ndarray) -> Leak | None:
        """Tests the best cuts between the classes. Missing numbers rank last."""
        if self.n_classes > _MOST_ORDERED_CLASSES:
            return None
        counts = self.table(np.unique(numbers, return_inverse=True)[1])
        below = counts.cumsum(axis=0)
        order = np.argsort((2 * below >= self.sizes).argmax(axis=0))  # by their medians
        errors = np.zeros(self.n_classes)
        for first in range(1, self.n_classes):
            wrong = np.where(
                np.isin(np.arange(len(order)), order[first:]), below, self.sizes - below
            )
            errors += wrong[(wrong @ self._weights).argmin()]
        leak = self._graded(np.minimum(errors, self.sizes), self.sizes)
        is_measure = bool(np.count_nonzero(counts, axis=0).min() >= _VALUES_OF_A_MEASURE)
        return leak and replace(leak, is_measure=is_measure)

    def _graded(self, errors: np.ndarray, sizes: np.ndarray) -> Leak | None:
        """From each class's rows, and those of them that a rule gets wrong."""
        totals = sizes * self._weights
        if (support := int(sizes.sum() - sizes[totals.argmax()])) < _FEWEST_ERRORS:
            return None
        near = _NEAR_SHARE * (1 - ENOUGH_ERRORS / support)
        share = errors @ self._weights / (totals.sum() - totals.max())
        degree = Degree.SURE if share <= SURE_SHARE else Degree.NEAR if share <= near else None
        figures = f"in {(sizes - errors).sum():,.0f} of {sizes.sum():,} rows checked"
        return Leak(degree or Degree.STRONG, figures, support) if share <= _STRONG_SHARE else None

    def by_marks(self, marked: np.ndarray, sure_share: float = SURE_SHARE) -> dict[int, Leak]:
        """`marked` has the shape (marks, rows)."""
        counts = np.add.reduceat(marked[:, self._order], self._starts, axis=1, dtype=np.int64)
        return self.marks(counts).leaks(sure_share)

    def marks(self, counts: np.ndarray) -> "Marks":
        return Marks(counts, self.sizes, self._weights)

    @cached_property
    def _order(self) -> np.ndarray:
        return np.argsort(self.codes, kind="stable")

    @property
    def _starts(self) -> np.ndarray:
        return self.sizes.cumsum() - self.sizes

    def by_numbers(self, values: np.ndarray) -> dict[int, Leak]:
        """`values` has the shape (columns, rows). A quick test of all spares most the slow ones."""
        order = np.argsort(values, axis=1)
        ordered, changes = np.take_along_axis(values, order, 1), np.diff(self.codes[order]) != 0
        tied = (ordered[:, 1:] == ordered[:, :-1]) | np.isnan(ordered[:, :-1])
        # In order of value, each row that a rule gets wrong adds at most two changes of class.
        totals = self.sizes * self._weights
        most = 2 * _STRONG_SHARE * (totals.sum() - totals.max())
        by_value = (tied.sum(axis=1) >= len(self.codes) / 4) & (
            (changes & tied).sum(axis=1) <= most
        )
        suspects = np.flatnonzero(by_value | (changes.sum(axis=1) < most + self.n_classes))
        found = {}
        for at in suspects.tolist():
            rules = self.by_cuts(values[at]), self.by_value(values[at], are_names=False)
            if leak := strongest(rules):
                found[at] = leak
        return found


class Marks:
    """Things that a row has or lacks, such as a word, each judged as the mark of one class.

    Attributes
    ----------
    classes, shares : the class in which each is commonest, and the share of its rows that have it.
    are_exclusive : whether it is rare in all other rows, beyond chance.
    """

    def __init__(self, counts: np.ndarray, sizes: np.ndarray, weights: np.ndarray) -> None:
        """`counts` has the shape (marks, classes). `weights` are those of a row of each class."""
        self.classes, totals = (counts / sizes).argmax(axis=1), sizes * weights
        self._inside = counts[np.arange(len(counts)), self.classes]
        self.shares, own = self._inside / sizes[self.classes], totals[self.classes]
        outside, smaller = counts @ weights - self.shares * own, np.minimum(own, totals.sum() - own)
        self._errors = (outside + (1 - self.shares) * own) / smaller
        self._impurity = outside / np.maximum(self.shares * smaller, 1e-9)
        marked = counts.sum(axis=1)
        self._chance = bdtr(marked - self._inside, marked, 1 - sizes[self.classes] / sizes.sum())
        self._support = np.minimum(self._inside, sizes.sum() - sizes[self.classes])
        self.are_exclusive = (self._impurity <= SURE_SHARE) & (self._chance < _BY_CHANCE)

    def leaks(self, sure_share: float = SURE_SHARE) -> dict[int, Leak]:
        near = _NEAR_SHARE * (1 - ENOUGH_ERRORS / np.maximum(self._support, 1))
        is_strong = (self._impurity <= _STRONG_SHARE) & (self.shares >= _STRONG_SHARE)
        tests = [
            self.are_exclusive & (self._errors <= sure_share),
            (self.are_exclusive & (self.shares >= 0.5)) | (self._errors <= near),
            is_strong & (self._chance < _UNLIKELY),
        ]
        degrees = np.select(tests, [Degree.SURE, Degree.NEAR, Degree.STRONG])
        return {
            at: Leak(
                Degree(degrees[at]),
                f"by marking {self.shares[at]:.0%} of one class's rows and hardly any others",
                int(self._support[at]),
            )
            for at in np.flatnonzero(degrees).tolist()
        }


def column_leaks(rows: Sample, kinds: Mapping[str, str]) -> dict[str, Leak]:
    """The columns whose values, or whose being filled, tell the label."""
    found = _class_leaks(rows, kinds)
    if rows.amounts is not None:
        for name, leak in _amount_leaks(rows.cells, rows.amounts, kinds).items():
            found[name] = strongest([leak, found.get(name)]) or leak
    return found


def _amount_leaks(cells: Cells, amounts: np.ndarray, kinds: Mapping[str, str]) -> dict[str, Leak]:
    names = [name for name, kind in kinds.items() if kind == "numeric"]
    columns = [*cells.parsed_together(names).values]
    for name in (name for name, kind in kinds.items() if kind == "categorical"):
        keys = category_keys(cells.column(name))
        if len(keys) >= _ROWS_A_VALUE * len(np.unique(keys)):
            names.append(name)
            columns.append(in_order_of_labels(keys, amounts["value"]))
        elif not np.isnan(numbers := cells.parsed(name).values).all():  # they may be no codes
            names.append(name)
            columns.append(numbers)
    found = copies_of(amounts, np.reshape(columns, (len(names), len(amounts))))
    return {names[at]: leak for at, leak in found.items()}


def copies_of(amounts: np.ndarray, values: np.ndarray) -> dict[int, Leak]:
    """Which of `values`, of shape (columns, rows), follow a number or its rate very closely."""
    found: dict[int, Leak] = {}
    readings = {"": amounts["value"]}
    if np.ptp(amounts["exposure"]):
        readings[" for one unit of exposure"] = rates(amounts)
    for words, labels in readings.items():
        for at, likeness in likenesses(labels, values, _STRONG_SHARE, ENOUGH_ERRORS):
            leak = _graded_copy(likeness, words, len(labels))
            found[at] = strongest([found.get(at), leak]) or leak
    return found


def _graded_copy(likeness: Likeness, words: str, n_rows: int) -> Leak:
    rows, support, errors = likeness.rows, likeness.support, likeness.out_of_order
    if errors <= SURE_SHARE * support and not likeness.has_gaps:
        figures = f"by keeping its order{words} in {rows - errors:,} of {rows:,} rows checked"
        return Leak(Degree.SURE if 2 * rows >= n_rows else Degree.NEAR, figures, support)
    degree = Degree.NEAR if likeness.unexplained <= _NEARLY_ALL else Degree.STRONG
    figures = f"by a rank correlation{words} of {(1 - likeness.unexplained) ** 0.5:.3f}"
    return Leak(degree, figures, support)


def _class_leaks(rows: Sample, kinds: Mapping[str, str]) -> dict[str, Leak]:
    labels, names = Labels(rows), list(kinds)
    if labels.n_classes < 2 or not names:
        return {}
    values, forms = rows.cells.parsed_together(names)
    is_numeric = np.array([kind == "numeric" for kind in kinds.values()])
    numeric = np.flatnonzero(is_numeric).tolist()
    by_numbers = {numeric[at]: leak for at, leak in labels.by_numbers(values[is_numeric]).items()}
    found, is_unusual = (
        [unless_easy(by_numbers, values, len(names)), {}],
        np.nan_to_num(values) != 0,
    )
    for marked in forms != MISSING, forms == MISSING:
        found.append(labels.by_marks(marked, _SURE_SHARE_IF_FILLED))
    for at, (name, kind) in enumerate(kinds.items()):
        if kind in ("categorical", "date", "url"):
            keys = category_keys(rows.cells.column(name))
            distinct, counts = np.unique(keys, return_counts=True)
            is_unusual[at] = keys != distinct[counts.argmax()]
            if leak := labels.by_value(keys, are_names=True):
                found[1][at] = leak
    if labels.n_classes == 2:  # a zero or the commonest category may stand for an empty cell
        found.append(labels.by_marks(is_unusual))
    places = sorted({at for leaks in found for at in leaks})
    best = {at: strongest(leaks.get(at) for leaks in found) for at in places}
    return {names[at]: labels.worded(leak) for at, leak in best.items() if leak}


def unless_easy(found: dict[int, Leak], values: np.ndarray, n_columns: int) -> dict[int, Leak]:
    """If a third of the columns are different measures that part the classes, the task is easy."""
    sure = [at for at, leak in found.items() if leak.degree == Degree.SURE and leak.is_measure]
    are_many = 3 * len(sure) >= n_columns and any(
        abs(rank_correlation(values[sure[0]], values[at])) < 1 - SURE_SHARE for at in sure[1:]
    )
    return found | {at: found[at].at_most(Degree.NEAR) for at in sure if are_many}
