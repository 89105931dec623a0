"""A table's columns as small codes, on which rules are sought and the teacher's members learn."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import scipy.sparse as sp
from scipy.special import ndtri

from lassoflow.datasets.features.categories import Categories, Field
from lassoflow.datasets.features.cells import Cells
from lassoflow.datasets.features.edges import quantile_edges
from lassoflow.datasets.features.masking import common_values
from lassoflow.datasets.features.planner import AnyFamily
from lassoflow.datasets.features.quantities import Quantity
from lassoflow.datasets.features.rules import Check, Rule

QUANTILES = 128
OTHER = 255  # the code of a missing number, and of a category that no rule may name
_TREE_LEVELS = 64
_NETWORK_LEVELS = 300  # over all columns, since a network's rows are dense


class Test(NamedTuple):
    """A column's code is at least `code`, or else `equals` it; or the opposite, if `negated`."""

    column: int
    equals: bool
    negated: bool
    code: int


Conjunction = tuple[Test, ...]


class Column(NamedTuple):
    """A family's number, whose code counts the `edges` it has reached, or a category's `values`."""

    family: Quantity | Categories
    edges: tuple[float, ...] = ()
    values: tuple[str, ...] = ()
    is_either_or: bool = False  # whether every row has one of two values

    @property
    def sign(self) -> int:
        return self.family.column.sign if isinstance(self.family, Quantity) else 0

    def check(self, test: Test) -> Check:
        if isinstance(self.family, Categories):
            if self.is_either_or:
                test = test._replace(code=test.code ^ test.negated, negated=False)
            field, value = self.family.fields[0], self.values[test.code]
            return Check(field=field, value=value, negated=test.negated)
        number = self.family.column.model_copy(update={"edges": ()})
        edge = None if test.equals else self.edges[test.code - 1]
        field, is_free = Field(column=number.name, binned=number), not self.family.has_given_edges
        return Check(field=field, edge=edge, negated=test.negated, is_free=is_free)


@dataclass(frozen=True)
class Coded:
    """Rows as `codes` (rows, columns), and as the `slopes` (slopes, rows) that rules add to.

    A slope is a scaled number, or marks a special code that no rule can set apart. `owners` gives
    each one's column, and `signs` the sign that its weight may have.
    """

    columns: list[Column]
    codes: np.ndarray
    slopes: np.ndarray
    owners: np.ndarray
    signs: np.ndarray

    @classmethod
    def of(cls, families: Iterable[AnyFamily], cells: Cells, n_known: int | None = None) -> Self:
        """Edges and common values are those of the first `n_known` rows, or else of all."""
        columns, codes, slopes, owners, signs = [], [], [], [], []
        for at, family in enumerate(families):
            if isinstance(family, Quantity):
                column, found = _coded_number(family, numbers := family.column.read(cells), n_known)
                for slope, sign in _slopes(family, numbers):
                    slopes.append(slope)
                    owners.append(at)
                    signs.append(sign)
            else:
                assert isinstance(family, Categories)
                column, found = _coded_category(family, cells, n_known)
            columns.append(column)
            codes.append(found.astype(np.uint8))
        stacked = np.array(slopes, np.float32).reshape(len(slopes), cells.n_rows)
        return cls(columns, np.column_stack(codes), stacked, *np.array([owners, signs], int))

    @property
    def are_categories(self) -> np.ndarray:
        return np.array([isinstance(column.family, Categories) for column in self.columns])

    @property
    def directions(self) -> np.ndarray:
        """By column: 1 if it is increasing, -1 if it is decreasing, and else 0."""
        return np.array([column.sign for column in self.columns], np.int8)

    def needed_signs(self, rule: Conjunction) -> set[int]:
        """The signs that its tests on monotone numbers ask of a rule's weight."""
        sizes = (test for test in rule if not test.equals)
        return {self.columns[t.column].sign * (-1 if t.negated else 1) for t in sizes} - {0}

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, codes=self.codes[rows], slopes=self.slopes[:, rows])

    def only(self, kept: np.ndarray) -> Self:
        """With the columns that are marked."""
        columns = [column for column, is_kept in zip(self.columns, kept, strict=True) if is_kept]
        codes = np.ascontiguousarray(self.codes[:, kept])
        left = kept[self.owners]
        owners = kept.cumsum()[self.owners[left]] - 1
        return type(self)(columns, codes, self.slopes[left], owners, self.signs[left])

    def holds(self, test: Test) -> np.ndarray:
        codes = self.codes[:, test.column]
        if test.equals:
            return (codes == test.code) != test.negated
        return codes < test.code if test.negated else (codes >= test.code) & (codes != OTHER)

    def rule(self, tests: Conjunction) -> Rule:
        return Rule(checks=tuple(self.columns[test.column].check(test) for test in tests))

    def for_trees(self) -> tuple[sp.csr_matrix, np.ndarray | None]:
        """Each number's rank, which is 0 if it is missing, and the commonest categories.

        They come with their signs, as `TreeRows` takes them.
        """
        ranks = (self.codes[:, ~self.are_categories] + np.uint8(1)).astype(np.float32)
        parts = [sp.csr_matrix(ranks)]
        for at in np.flatnonzero(self.are_categories):
            levels = np.arange(min(len(self.columns[at].values), _TREE_LEVELS))
            parts.append(sp.csr_matrix(self.codes[:, [at]] == levels, dtype=np.float32))
        if not (is_ordered := self.directions != 0).any():
            return sp.hstack(parts, format="csr"), None
        special = self.slopes[is_ordered[self.owners] & (self.signs == 0)]
        outside = np.hstack([self.codes[:, is_ordered] == OTHER, special.T], dtype=np.float32)
        features = sp.hstack([*parts, sp.csr_matrix(outside)], format="csr")
        signs = self.directions[~self.are_categories]
        return features, np.pad(signs, (0, features.shape[1] - len(signs)))

    def for_network(self, n_known: int, cuts: Iterable[Test] = ()) -> np.ndarray:
        """Each number, evened out, and marks for common categories, missing numbers and `cuts`.

        They are centred on the first `n_known` rows, which alone say what is common.
        """
        counts = np.array([np.bincount(codes[:n_known], minlength=256) for codes in self.codes.T])
        inputs = []
        for at, column in enumerate(self.columns):
            if column.edges:
                inputs.append(_evened(column.edges, counts[at, :OTHER])[self.codes[:, at]])
            if isinstance(column.family, Quantity):
                counts[at, :OTHER] = 0
            elif column.is_either_or:
                counts[at, 0] = 0
        common = np.argsort(-counts, axis=None, kind="stable")[:_NETWORK_LEVELS]
        marked = zip(*np.unravel_index(common, counts.shape), strict=True)
        inputs += [self.codes[:, at] == code for at, code in marked if counts[at, code]]
        inputs += [2 * self.holds(cut) for cut in cuts]  # as widely spread as a number
        found = np.array(inputs, np.float32).reshape(len(inputs), len(self.codes)).T
        return np.ascontiguousarray(found - found[:n_known].mean(axis=0))


def _evened(edges: tuple[float, ...], counts: np.ndarray) -> np.ndarray:
    """By code: the mean of its normal score and its standard score, which is bent in at 3.

    The one spreads a skewed number, and the other keeps its distances. A missing number gets 0.
    """
    values = np.array([2 * edges[0] - edges[1] if edges[1:] else edges[0] - 1, *edges])
    shares = counts[: len(values)] / max(counts.sum(), 1)
    normal = ndtri(np.clip(shares.cumsum() - shares / 2, 1e-4, 1 - 1e-4))
    scores = np.array([normal, values])
    scores -= scores @ shares[:, None]
    spreads = np.sqrt(scores**2 @ shares[:, None])
    scores /= np.where(spreads > 0, spreads, np.inf)
    scores[1] /= np.hypot(1, scores[1] / 3)
    return np.pad(scores.mean(axis=0), (0, OTHER + 1 - len(values)))


def _slopes(family: Quantity, numbers: np.ndarray) -> Iterator[tuple[np.ndarray, int]]:
    if family.scaled:
        clipped = np.clip(numbers, *family.clip or (-np.inf, np.inf))
        yield np.nan_to_num((clipped - family.center) / family.scale), family.column.sign
    if family.column.monotone or family.has_given_edges:
        yield from ((numbers == code, 0) for code in family.special)


def _coded_number(
    family: Quantity, numbers: np.ndarray, n_known: int | None
) -> tuple[Column, np.ndarray]:
    known = numbers[:n_known][~np.isnan(numbers[:n_known])]
    # Quantiles of the distinct values too, or a column of mostly zeros would get none.
    edges = np.union1d(*(quantile_edges(v, QUANTILES, 1) for v in (known, np.unique(known))))
    if family.has_given_edges:
        edges = np.array(family.column.edges)
    if len(edges) >= OTHER:
        edges = edges[np.linspace(0, len(edges) - 1, OTHER - 1).astype(int)]
    codes = np.where(np.isnan(numbers), OTHER, np.searchsorted(edges, numbers, side="right"))
    return Column(family, edges=tuple(edges.tolist())), codes


def _coded_category(
    family: Categories, cells: Cells, n_known: int | None
) -> tuple[Column, np.ndarray]:
    """Common values get the first codes."""
    values, places = common_values(family, cells, OTHER, n_known)
    is_either_or = len(values) == 2 and bool((places[:n_known] >= 0).all())
    column = Column(family, values=tuple(value for (value,) in values), is_either_or=is_either_or)
    return column, np.where(places < 0, OTHER, places)


def with_rules(families: Sequence[AnyFamily], rules: Iterable[Rule]) -> list[AnyFamily]:
    """The families with a feature for each rule that they lack.

    A rule of one test on a number is a step, and a number's steps take the place of its bins.
    """
    crosses = {frozenset(f.fields) for f in families if isinstance(f, Categories)}
    steps: dict[str, set[float]] = {}
    added = {}
    for rule in rules:
        first, *others = rule.checks
        is_cell = not any(check.negated or check.field.binned for check in rule.checks)
        if not others and first.edge is not None:
            steps.setdefault(first.field.column, set()).add(first.edge)
        elif others and not (is_cell and frozenset(rule.fields) in crosses):
            added[rule.title] = rule
    for family in families:
        added.pop(family.title, None)
    return [
        family.with_edges(tuple(sorted(steps[family.title])), stepped=True)
        if isinstance(family, Quantity) and family.title in steps
        else family
        for family in families
    ] + list(added.values())
