"""Measures what a model's account needs, on rows that it learned from."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from lassoflow.datasets.features.categories import Categories
from lassoflow.datasets.features.cells import Cells
from lassoflow.datasets.features.edges import HANDFUL, decimals_of
from lassoflow.datasets.features.masking import with_masks
from lassoflow.datasets.features.operands import MASKED
from lassoflow.datasets.targets.interface import Target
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
from lassoflow.models.effects.sharing import Sharing
from lassoflow.models.model import Model

_EXPLAINED_SCORES, _FEWEST_EXPLAINED = 10_000, 200
_TREE_WORK = 100_000_000  # rows times the trees' bytes, for which SHAP takes about a second
_COMMON = 0.01  # the share of rows from which a category is named though it has no weight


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

    def of(self, members: sp.spmatrix) -> list[Tally]:
        """A tally for each column of `members`, which marks its rows."""
        return [
            (
                round(rows * self._scale),
                *_rounded([share, *(total / exposure for total in totals if rows >= HANDFUL)], 7),
            )
            for rows, share, exposure, *totals in (members.T @ self._figures).tolist()
        ]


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
    joint = most_telling_joint(parts, sizes)
    sharing = Sharing(parts, joint)
    few, few_shares = _thinned(cells, shares, _EXPLAINED_SCORES // len(added))
    passing = sharing.passing(sharing.passed(few), few_shares)
    passing = {feature: _rounded(own, 4) for feature, own in passing.items()}
    base, trees = model.intercepts + added.sum(axis=1), None
    centres = (added * ~parts.is_term) @ parts.evenly(parts.places)
    if model.trees:
        moved = model.trees.margins(*model.tree_inputs(few)) - model.linear_margins(few)
        trees = float(few_shares @ np.abs(moved - few_shares @ moved).mean(axis=1))
        # SHAP is dear, so it gets fewer rows. Spread from the least moved to the most, and
        # compared with the linear part's contributions, they still give good means.
        most = _TREE_WORK // len(model.trees.to_bytes())
        few, few_shares = _thinned(few, few_shares, most, np.argsort(moved[:, 0]))
        base += few_shares @ (
            model.trees.margins(*model.tree_inputs(few)) - model.linear_margins(few)
        )
        linear = _contributions(replace(model, trees=None), sharing, passing, few)[0]
    by_column, whole = _contributions(model, sharing, passing, few)
    if model.trees:
        centres += few_shares @ (by_column - linear)
    importances = (few_shares @ np.abs(whole - (few_shares @ whole)[:, None])).mean(axis=0)
    columns = []
    for at, column in enumerate(parts.columns):
        known = MeasuredColumn(
            mean=added[:, column.features].sum(axis=1).tolist(),
            centre=centres[:, at].tolist(),
            importance=_rounded([importances[at]], 4)[0],
            listed=most_telling(parts, column, sizes),
            plain=_plain_categories(column, cells, features),
            **_histogram(column, cells, tallies),
        )
        members = Levels(parts, column, model.weights, known).members(cells, features)
        columns.append(known.model_copy(update={"levels": tuple(tallies.of(members))}))
    terms = [
        MeasuredTerm(feature=feature, rows=tally, passing=passing.get(feature, ()))
        for feature, tally in zip(joint, tallies.of(features[:, joint] != 0), strict=True)
    ]
    (every,) = tallies.of(np.ones((len(labels), 1)))
    return Measurements(rows=every, base=base.tolist(), columns=columns, joint=terms, trees=trees)


def _rounded(numbers: list[float] | np.ndarray, digits: int) -> list[float]:
    return [float(f"{number:.{digits}g}") for number in numbers]


def _thinned(
    cells: Cells, shares: np.ndarray, most: int, order: np.ndarray | None = None
) -> tuple[Cells, np.ndarray]:
    """About the `most` rows, drawn by their shares at even steps through `order`."""
    if (most := max(most, _FEWEST_EXPLAINED)) >= len(shares):
        return cells, shares
    order = np.random.default_rng(0).permutation(len(shares)) if order is None else order
    drawn = order[np.searchsorted(shares[order].cumsum(), (np.arange(most) + 0.5) / most)]
    rows, counts = np.unique(drawn, return_counts=True)
    return Cells(cells.batch.take(rows)), counts / most


def _contributions(
    model: Model, sharing: Sharing, passing: dict, cells: Cells
) -> tuple[np.ndarray, np.ndarray]:
    """(scores, rows, columns): `Amounts.columns`, and the same with each column's terms added."""
    parts, contributions = model.parts, Contributions(model, sharing, passing)
    evenly, count = parts.evenly(parts.places), len(model.weights)
    by_column, whole = np.zeros((2, count, cells.n_rows, len(parts.columns)))
    for rows, part in contributions.slices(cells):
        scored = [np.full(part.n_rows, at) for at in range(count)]
        for at, (columns, terms) in enumerate(contributions.of(part, scored)):
            by_column[at, rows], whole[at, rows] = columns, columns + (terms @ evenly).toarray()
    return by_column, whole


def _plain_categories(column: Column, cells: Cells, features: sp.csc_matrix) -> list[str]:
    """The common categories that have no weight, but for personal values."""
    if column.kind != "category" or not column.text:
        return []
    family = Categories(fields=(column.text,))
    terms = with_masks(family, family.occurrences(cells), cells)
    rows = np.flatnonzero(features[:, column.features].getnnz(axis=1) == 0)
    _, firsts, counts = np.unique(terms.keys[rows], return_index=True, return_counts=True)
    common = np.sort(rows[firsts[counts >= max(HANDFUL, _COMMON * cells.n_rows)]])
    found = terms.operands(common)[0].to_pylist()
    return [operand.decode() for operand in found if not operand.startswith(MASKED)]


def _histogram(column: Column, cells: Cells, tallies: _Tallies) -> dict:
    if not (number := column.number):
        return {}
    numbers = np.where(np.isin(read := number.read(cells), number.special), np.nan, read)
    if not len(known := numbers[~np.isnan(numbers)]):
        return {}
    edges = bar_edges(known, decimals := decimals_of(known))
    places = np.searchsorted(edges, numbers, "right") - 1
    bars = tallies.of(one_hot(places, len(edges) - 1))
    return {"decimals": decimals, "edges": edges, "bars": bars}
