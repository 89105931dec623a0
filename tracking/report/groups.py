"""Puts held-out rows in groups: by their predictions, or by the values of a raw column."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from lassoflow.core.personal import masked
from lassoflow.datasets.features.categories import Categories, Field, fields_of, number_columns
from lassoflow.datasets.features.cells import Cells
from lassoflow.datasets.features.edges import decimals_of, quantile_edges
from lassoflow.datasets.features.family import Family
from lassoflow.datasets.features.masking import with_masks
from lassoflow.datasets.features.quantities import NumberColumn
from lassoflow.solvers.evaluation.metrics import levels
from lassoflow.training.curve import Scored

DECILES, MOST_GROUPS = 10, 10
ROWS_A_GROUP = 20  # on average, or else there are fewer groups
_FEWEST_ROWS = 5  # of a category that is shown by itself


class Grouping(NamedTuple):
    """`codes` holds each row's position in `names`."""

    title: str
    codes: np.ndarray
    names: list[str]


def exposures_of(rows: Scored) -> np.ndarray:
    """How much each row counts towards a mean."""
    return rows.weights * rows.averages()[rows.target.overall[1]][1]


def by_prediction(rows: Scored) -> Grouping:
    """Groups of about equal exposure, the lowest first. Equal predictions share a group."""
    distinct, ranks = levels(rows.target.scores(rows.predictions), exact=not rows.target.classes)
    totals = np.bincount(ranks, exposures_of(rows), len(distinct))[::-1]
    middles, count = (totals.cumsum() - totals / 2) / totals.sum(), _count(rows, DECILES)
    used, codes = np.unique(np.minimum(middles * count // 1, count - 1), return_inverse=True)
    return Grouping("prediction", codes[::-1][ranks], [str(k + 1) for k in range(len(used))])


def by_rate(rows: Scored) -> Grouping:
    """Groups at even steps of the `stretched` probability. One with few rows joins the next lower.

    Deciles would put nearly all the rows of a rare class in one group.
    """
    places, is_counted = stretched(rows.target.scores(rows.predictions)), rows.weights > 0
    ranked, edges = np.sort(places[is_counted]), list[float]()
    above = len(ranked)
    for edge in np.linspace(ranked[-1], ranked[0], MOST_GROUPS + 1)[1:-1]:
        below = int(np.searchsorted(ranked, edge))
        if min(below, above - below) >= ROWS_A_GROUP:
            edges, above = [edge, *edges], below
    return Grouping("rate", np.searchsorted(edges, places, "right"), [""] * (len(edges) + 1))


def stretched(rates: Any) -> Any:
    """The arcsine of the root. It spreads rates near 0 and 1, and yet has a place for both."""
    return np.arcsin(np.sqrt(np.clip(rates, 0, 1)))


def reader_of(column: str, families: Sequence[Family]) -> NumberColumn | Field | None:
    """How these families read a column as one number or category a row, if they do."""
    numbers = (found for found in number_columns(families) if found.name == column)
    fields = (field for family in families for field in fields_of(family))
    return next(numbers, None) or next((f for f in fields if f.column == column), None)


def by_column(reader: NumberColumn | Field, cells: Cells, rows: Scored, *, mask: bool) -> Grouping:
    """`cells` are those of the `rows`. With `mask`, no name shows a personal value."""
    if isinstance(reader, Field):
        return _by_category(reader, cells, rows, mask)
    return _by_range(reader, cells, rows, mask)


def _count(rows: Scored, most: int) -> int:
    return int(np.clip(np.count_nonzero(rows.weights) // ROWS_A_GROUP, 2, most))


def _by_range(column: NumberColumn, cells: Cells, rows: Scored, mask: bool) -> Grouping:
    """Ranges of about equally many rows, then each special code, then the missing values."""
    numbers = column.as_written(cells)
    is_plain = ~np.isnan(numbers) & ~np.isin(numbers, column.special)
    edges = quantile_edges(numbers[is_plain], _count(rows, MOST_GROUPS), _FEWEST_ROWS)
    codes = np.where(is_plain, np.searchsorted(edges, numbers, side="right"), -1)
    names = _range_names(edges, decimals_of(numbers[is_plain]))
    for code in range(len(names)):
        if len(held := np.unique(numbers[codes == code])) == 1:
            alone = f"{column.name}={held[0]:.15g}"
            names[code] = names[code] if mask and masked(alone) != alone else f"{held[0]:.15g}"
    others = {f"{code:.15g} (special)": numbers == code for code in column.special}
    for name, marks in (others | {"(missing)": np.isnan(numbers)}).items():
        if marks.any():
            codes[marks] = len(names)
            names.append(name)
    return Grouping(column.name, codes, names)


def _range_names(edges: Sequence[float], decimals: int | None) -> list[str]:
    """No name gives the lowest or the highest value, which may be one person's."""
    if not edges:
        return ["any number"]
    highs = lows = np.array(edges)
    if decimals is not None:  # the edge 27.5 parts "up to 27" from "28 and up"
        highs, lows = (to(highs * 10**decimals) / 10**decimals for to in (np.floor, np.ceil))
    inner = (f"{low:.15g} to {high:.15g}" for low, high in zip(lows, highs[1:], strict=False))
    return [f"up to {highs[0]:.15g}", *inner, f"{lows[-1]:.15g} and up"]


def _by_category(field: Field, cells: Cells, rows: Scored, mask: bool) -> Grouping:
    """The categories with most exposure, named as their features are, and then all the others."""
    family = Categories(fields=(field,))
    terms = family.occurrences(cells)
    terms = with_masks(family, terms, cells) if mask else terms
    _, firsts, places = np.unique(terms.keys, return_index=True, return_inverse=True)
    order = np.argsort(-np.bincount(places, exposures_of(rows)), kind="stable")
    common = order[np.bincount(places)[order] >= _FEWEST_ROWS]
    common = common if len(order) <= MOST_GROUPS + 2 else common[:MOST_GROUPS]  # a year's months
    codes = np.full(len(order), len(common))
    codes[common] = np.arange(len(common))
    named = field.names(*terms.operands(firsts[common])).to_pylist()
    names = [name.removeprefix(f"{field.title}=") for name in named]
    others = [f"({len(order) - len(common):,} more)"] * (len(common) < len(order))
    return Grouping(field.title, codes[places], names + others)
