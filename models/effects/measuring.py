"""Measures what a model's account needs, on rows that it learned from."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from lassoflow.datasets.features.cells import Cells
from lassoflow.datasets.features.edges import HANDFUL, decimals_of
from lassoflow.datasets.targets.interface import Target
from lassoflow.models.effects.account import Scores
from lassoflow.models.effects.accounting import most_telling_joint
from lassoflow.models.effects.contributions import Contributions
from lassoflow.models.effects.levels import Levels, most_telling, one_hot
from lassoflow.models.effects.measurements import (
    MeasuredColumn,
    MeasuredTerm,
    Measurements,
    Tally,
)
from lassoflow.models.effects.numbers import bar_edges
from lassoflow.models.effects.parts import Column
from lassoflow.models.effects.sharing import Passing, Sharing
from lassoflow.models.effects.values import categories
from lassoflow.models.model import Model

_EXPLAINED_SCORES, _FEWEST_EXPLAINED = 10_000, 200
_TREE_WORK = 100_000_000  # rows times the trees' bytes, for which SHAP takes about a second
_ROWS_TO_DRAW_FROM, _FEWEST_AVERAGED = 10, 5
_MOST_HISTOGRAMS = 100
_COMMON = 0.01  # the share of rows from which a category is named though it has no weight
_MOST_PLAIN = 6  # a longer list of such categories, which all act alike, would bury those that tell


class _Tallies:
    """Counts sets of rows. Each row stands for `scale` training rows."""

    def __init__(
        self, target: Target, labels: np.ndarray, shares: np.ndarray, scale: float
    ) -> None:
        self._scale, outcomes = scale, []
        if target.classes:
            codes = [1] if target.positive else range(len(target.classes))
            exposures, outcomes = shares, [shares * (labels == code) for code in codes]
        else:
            exposures, outcomes = shares * labels["exposure"], [shares * labels["value"]]
        self._figures = np.column_stack([shares > 0, shares, exposures, *outcomes])

    def of(self, members: sp.spmatrix, *, are_disjoint: bool = False) -> tuple[Tally, ...]:
        """A tally for each column of `members`, which marks its rows.

        It has no outcome if that, or its difference from the total, would be one of a few rows.
        """
        sums, n_rows = members.T @ self._figures, self._figures[:, 0].sum()
        counts = sums[:, 0]
        is_shown = (counts >= HANDFUL) & ~_are_few(n_rows - counts)
        if are_disjoint and _are_few(n_rows - counts[is_shown].sum()) and is_shown.any():
            is_shown[np.where(is_shown, counts, np.inf).argmin()] = False
        return tuple(
            (
                round(rows * self._scale),
                *_rounded([share, *(total / exposure for total in totals if shown)], 7),
            )
            for (rows, share, exposure, *totals), shown in zip(sums.tolist(), is_shown, strict=True)
        )


def _are_few(counts: np.ndarray) -> np.ndarray:
    return (counts > 0) & (counts < HANDFUL)


class _Drawn(NamedTuple):
    """Some of the sample's rows: their positions, their shares, which sum to 1, and their cells."""

    rows: np.ndarray
    shares: np.ndarray
    cells: Cells

    def thinned(self, most: int, order: np.ndarray | None = None) -> "_Drawn":
        """About the `most` rows, drawn by their shares at even steps through `order`."""
        if (most := max(most, _FEWEST_EXPLAINED)) >= len(self.rows):
            return self
        order = np.random.default_rng(0).permutation(len(self.rows)) if order is None else order
        steps = np.searchsorted(self.shares[order].cumsum(), (np.arange(most) + 0.5) / most)
        kept, counts = np.unique(order[steps], return_counts=True)
        return _Drawn(self.rows[kept], counts / most, Cells(self.cells.batch.take(kept)))

    def means(self, members: sp.csr_matrix, amounts: np.ndarray) -> list[Scores | None]:
        """For each column of the sample's `members`, the mean of these (scores, rows) amounts."""
        figures = np.column_stack([self.shares > 0, self.shares, (amounts * self.shares).T])
        return [
            _rounded([total / share for total in totals], 3) if rows >= _FEWEST_AVERAGED else None
            for rows, share, *totals in (members[self.rows].T @ figures).tolist()
        ]


class _Explained(NamedTuple):
    """What the reasons of some rows show.

    Attributes
    ----------
    amounts : (scores, rows, columns), with each column's terms, and measured from their means.
    centres, base : what trees add to the linear part's centres, and to its mean score.
    trees : the mean size of what they add.
    """

    drawn: _Drawn
    amounts: np.ndarray
    centres: np.ndarray | float = 0.0
    base: np.ndarray | float = 0.0
    trees: float | None = None


def measure(
    model: Model, rows: pa.Table, labels: np.ndarray, weights: np.ndarray, n_rows: int
) -> Measurements:
    """`rows` are drawn evenly from the `n_rows` that the model learned from."""
    parts, cells, shares = model.parts, Cells(rows), weights / weights.sum()
    features = model.featurizer.transform(cells).tocsc()
    tallies = _Tallies(model.target, labels, shares, n_rows / len(labels))
    means = features.T @ shares
    spreads = np.sqrt(np.maximum(features.power(2, np.float64).T @ shares - means**2, 0))
    sizes, added = np.abs(model.weights).max(axis=0) * spreads, model.weights * means
    sharing = Sharing(parts, joint := most_telling_joint(parts, sizes))
    few = _Drawn(np.arange(len(labels)), shares, cells).thinned(_EXPLAINED_SCORES // len(added))
    exact = sharing.passing(sharing.passed(few.cells), few.shares)
    passing = {feature: _rounded(own, 4) for feature, own in exact.items()}
    found = _explained(model, sharing, passing, few)
    evenly, columns = parts.evenly(parts.places), []
    centres = (added * ~parts.is_term) @ evenly + found.centres
    has_shares = (evenly[parts.joint].getnnz(axis=0) > 0) | bool(model.trees)
    importances = (found.drawn.shares @ np.abs(found.amounts)).mean(axis=0)
    plotted = np.argsort(-importances, kind="stable")[:_MOST_HISTOGRAMS]
    for at, column in enumerate(parts.columns):
        decimals, edges, bars = _histogram(column, cells, is_wanted=at in plotted)
        amounts = found.amounts[:, :, at]
        known = MeasuredColumn(
            mean=added[:, column.features].sum(axis=1).tolist(),
            centre=centres[:, at].tolist(),
            importance=_rounded([importances[at]], 4)[0],
            listed=most_telling(parts, column, sizes),
            plain=tuple(_plain_categories(column, cells, features)),
            decimals=decimals,
            edges=tuple(edges),
        )
        levels = Levels(parts, column, model.weights, known).members(cells, features)
        counted: dict[str, tuple] = {
            "levels": tallies.of(levels, are_disjoint=column.kind != "terms"),
            # No outcome, since a bar may differ from a level by a few rows.
            "bars": tuple(tally[:2] for tally in tallies.of(bars)),
        }
        if has_shares[at] and column.kind != "terms":
            counted["overall"] = (
                *found.drawn.means(levels, amounts),
                *found.drawn.means(bars, amounts),
            )
        columns.append(known.model_copy(update=counted))
    usual = np.flatnonzero(parts.is_item & (2 * features.getnnz(axis=0) > len(labels))).tolist()
    share = model.trees.linear_share if model.trees else 1
    return Measurements(
        rows=tallies.of(np.ones((len(labels), 1)))[0],
        base=(model.intercepts + added.sum(axis=1) + found.base).tolist(),
        columns=tuple(columns),
        joint=tuple(
            MeasuredTerm(feature=feature, rows=tally, passing=passing.get(feature, ()))
            for feature, tally in zip(joint, tallies.of(features[:, joint] != 0), strict=True)
        ),
        items={feature: _rounded(share * added[:, feature], 4) for feature in usual},
        trees=found.trees,
    )


def _rounded(numbers: Sequence[float] | np.ndarray, digits: int) -> Scores:
    return tuple(float(f"{number:.{digits}g}") for number in numbers)


def _explained(model: Model, sharing: Sharing, passing: Passing, drawn: _Drawn) -> _Explained:
    if not (trees := model.trees):
        return _Explained(drawn, _contributions(model, sharing, passing, drawn)[1])

    def moved(cells: Cells) -> np.ndarray:
        features, linear = model.tree_inputs(cells)
        return trees.margins(features, linear) - linear

    # SHAP is dear, so it gets fewer rows. They still give good means, as they are spread from the
    # least moved to the most, and only the differences from the linear part are averaged.
    most = _TREE_WORK // len(trees.to_bytes())
    drawn = drawn.thinned(_ROWS_TO_DRAW_FROM * most)
    base = drawn.shares @ (moves := moved(drawn.cells))
    size = float(drawn.shares @ np.abs(moves - base).mean(axis=1))
    drawn = drawn.thinned(most, np.argsort(moves[:, 0]))
    centres, amounts = _contributions(model, sharing, passing, drawn)
    centres -= _contributions(replace(model, trees=None), sharing, passing, drawn)[0]
    return _Explained(drawn, amounts, centres, drawn.shares @ moved(drawn.cells), size)


def _contributions(
    model: Model, sharing: Sharing, passing: Passing, drawn: _Drawn
) -> tuple[np.ndarray, np.ndarray]:
    """The mean of `Amounts.columns` for each score, and `_Explained.amounts`."""
    parts, contributions = model.parts, Contributions(model, sharing, passing)
    evenly, count = parts.evenly(parts.places), len(model.weights)
    means, whole = (np.zeros((count, *n, len(parts.columns))) for n in ((), drawn.rows.shape))
    for rows, part in contributions.slices(drawn.cells):
        scored = [np.full(part.n_rows, at) for at in range(count)]
        for at, (columns, terms) in enumerate(contributions.of(part, scored)):
            means[at] += drawn.shares[rows] @ columns
            whole[at, rows] = columns + (terms @ evenly).toarray()
    whole -= (drawn.shares @ whole)[:, None]
    return means, whole


def _plain_categories(column: Column, cells: Cells, features: sp.csc_matrix) -> list[str]:
    """The common categories that have no weight, but for personal values."""
    if column.kind != "category" or not column.text:
        return []
    rows = np.flatnonzero(features[:, column.features].getnnz(axis=1) == 0)
    keys = column.text.hashes(cells)[rows]
    _, firsts, counts = np.unique(keys, return_index=True, return_counts=True)
    common = np.sort(rows[firsts[counts >= max(HANDFUL, _COMMON * cells.n_rows)]])
    if len(common) > _MOST_PLAIN:
        return []
    return [test.value or "" for test in categories(column.text, cells, common) if not test.masked]


def _histogram(
    column: Column, cells: Cells, *, is_wanted: bool
) -> tuple[int | None, list[float], sp.csr_matrix]:
    """A number's decimals, the edges of its bars, and marks of shape (rows, bars)."""
    decimals = None
    if number := column.number:
        numbers = np.where(np.isin(read := number.read(cells), number.special), np.nan, read)
        if len(known := numbers[~np.isnan(numbers)]):
            decimals = decimals_of(known)
        if len(known) and is_wanted:
            edges = bar_edges(known, decimals)
            places = np.searchsorted(edges, numbers, "right") - 1
            return decimals, edges, one_hot(places, len(edges) - 1)
    return decimals, [], sp.csr_matrix((cells.n_rows, 0))
