"""Shares out a rule, or a value of a cross, among its columns by their Shapley values.

A set of columns is worth the chance that the term holds for a row that takes those columns from
the row in hand, and the others from a random training row.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cache, reduce
from itertools import product
from math import comb
from typing import NamedTuple

import numpy as np

from lassoflow.datasets.features.categories import fields_of
from lassoflow.datasets.features.cells import Cells
from lassoflow.datasets.features.operands import MASKED
from lassoflow.datasets.features.rules import Check, Rule
from lassoflow.models.effects.levels import one_hot
from lassoflow.models.effects.parts import Parts

_MOST_COLUMNS = 4
Passing = Mapping[int, Sequence[float]]  # `MeasuredTerm.passing`, by feature


class _Group(NamedTuple):
    """The terms that read the same number of columns. The others have shape (terms, columns)."""

    features: np.ndarray
    tests: np.ndarray
    columns: np.ndarray

    def patterns(self, passed: np.ndarray) -> np.ndarray:
        """(terms, rows): a bit for each column whose tests the row passes."""
        return reduce(np.bitwise_or, (passed[own] << bit for bit, own in enumerate(self.tests.T)))


class Sharing:
    """Gives what to add to even shares of these joint features. For each, that sums to 0.

    Even shares remain where a value is masked, and where a cross has very many columns.
    """

    def __init__(self, parts: Parts, features: Sequence[int]) -> None:
        self._tests: dict[tuple[Check, ...], int] = {}
        self._width, by_size = len(parts.columns), defaultdict(list)
        for feature in features:
            by_column = defaultdict(list)
            for check in _checks(parts, feature):
                by_column[parts.places[check.field.title]].append(check)
            if 1 < len(by_column) <= _MOST_COLUMNS:
                tests = [
                    self._tests.setdefault((*c,), len(self._tests)) for c in by_column.values()
                ]
                by_size[len(tests)].append((feature, tests, [*by_column]))
        self._groups = [_Group(*map(np.array, zip(*own, strict=True))) for own in by_size.values()]

    def passed(self, cells: Cells) -> np.ndarray:
        """(tests, rows), for the other methods."""
        held = [reduce(np.logical_and, (c.holds(cells) for c in own)) for own in self._tests]
        return np.array(held, np.uint8)

    def passing(self, passed: np.ndarray, weights: np.ndarray) -> dict[int, np.ndarray]:
        """For each feature, `MeasuredTerm.passing`. The rows' weights sum to 1."""
        found = {}
        for group in self._groups:
            sets = np.arange(2 ** group.tests.shape[1])
            is_within = (sets[1:, None] & sets) == sets[1:, None]
            for feature, own in zip(group.features.tolist(), group.patterns(passed), strict=True):
                found[feature] = is_within @ np.bincount(own, weights, len(sets))
        return found

    def tables(self, passing: Passing, *, by_sign: bool) -> list[np.ndarray]:
        """For each group, what a weight of 1 adds, by column, term and pattern.

        With `by_sign` it is for an amount of 1, which only the columns get that push its way.
        """
        tables = []
        for group in self._groups:
            size = group.tests.shape[1]
            none = [0.0] * (2**size - 1)
            shares = np.array([[1.0, *(passing.get(f) or none)] for f in group.features.tolist()])
            values = np.einsum("cps,ts->ctp", _shapley(size), shares)
            if by_sign:
                values = np.maximum(values * np.sign(values.sum(axis=0)), 0)
                values /= np.maximum(values.sum(axis=0), 1e-300)
            tables.append(values - values.mean(axis=0))
        return tables

    def of(
        self,
        passed: np.ndarray,
        tables: list[np.ndarray],
        sizes: Callable[[np.ndarray], np.ndarray],
    ) -> np.ndarray:
        """(rows, columns). For some features, `sizes` gives (features, rows) weights or amounts."""
        total = np.zeros((self._width, 1))
        for group, table in zip(self._groups, tables, strict=True):
            starts = np.arange(table[0].size, step=table.shape[2])[:, None]
            places, size = group.patterns(passed) + starts, sizes(group.features)
            for own, columns in zip(table, group.columns.T, strict=True):
                total = total + one_hot(columns, self._width).T @ (own.take(places) * size)
        return total.T


def _checks(parts: Parts, feature: int) -> Sequence[Check]:
    family, operands = parts.family(feature), parts.operands(feature)
    if isinstance(family, Rule):
        return family.checks
    if not family or any(operand.startswith(MASKED) for operand in operands):
        return ()
    pairs = zip(fields_of(family), operands, strict=False)
    return [Check(field=field, value=operand.decode()) for field, operand in pairs]


@cache
def _shapley(size: int) -> np.ndarray:
    """(columns, patterns, sets): how much each set's share of rows adds to a Shapley value."""
    every, found = 2**size - 1, np.zeros((size, 2**size, 2**size))
    for column, pattern, given in product(range(size), range(every + 1), range(every + 1)):
        if given & pattern == given:  # else the row itself fails, and the set is worth nothing
            is_in, count = given >> column & 1, given.bit_count()
            weight = 1 / (size * comb(size - 1, count - is_in))
            found[column, pattern, every ^ given] += weight if is_in else -weight
    return found
