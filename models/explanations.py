"""The reasons for each row's score: the columns and terms that moved it the most."""

from functools import lru_cache
from itertools import chain, pairwise
from numbers import Integral
from typing import Any, NamedTuple, Self, SupportsInt

import numpy as np
import scipy.sparse as sp

from lassoflow.core.errors import InputError
from lassoflow.datasets.features.cells import Cells
from lassoflow.models.effects.contributions import Amounts, Contributions
from lassoflow.models.effects.sharing import Sharing
from lassoflow.models.effects.values import column_values, item_values
from lassoflow.models.load import as_model
from lassoflow.models.model import Model

MOST_CONTRIBUTIONS = 1000


class _Pair(NamedTuple):
    feature: str
    amount: float


class Contribution(_Pair):
    """What a column or a term adds to a row's score. It unpacks as `feature, amount`.

    Attributes
    ----------
    value : the row's own number or category, or `(missing)`. An n-gram or a tag has none.
    """

    value: str | float | None

    def __new__(cls, feature: str, amount: float, value: str | float | None = None) -> Self:
        made = tuple.__new__(cls, (feature, amount))
        made.value = value
        return made

    def __repr__(self) -> str:
        return f"Contribution({self.feature!r}, {self.amount!r}, value={self.value!r})"


class Reasons(list[Contribution]):
    """One row's contributions, the largest first. All of them and `base` add up to its score."""

    base: float


class Ranked(NamedTuple):
    """Some rows' reasons, as arrays with an entry for each reason, by row and then by rank."""

    rows: np.ndarray
    ranks: np.ndarray
    features: np.ndarray
    amounts: np.ndarray
    values: np.ndarray
    bases: np.ndarray  # one for each row

    def by_row(self) -> list[Reasons]:
        found = [*map(Contribution, self.features, self.amounts.tolist(), self.values)]
        bounds = np.searchsorted(self.rows, np.arange(len(self.bases) + 1)).tolist()
        rows = [Reasons(found[start:end]) for start, end in pairwise(bounds)]
        for row, base in zip(rows, self.bases.tolist(), strict=True):
            row.base = base
        return rows


def explain(model: Any, rows: Any, n: int = 5, *, adverse: bool = False) -> list[Reasons]:
    """For each row, the `n` reasons that moved its score the most, or as many as it has.

    `model` is a `Model`, a fitted table estimator or a folder. With `adverse`, only what raised the
    score is kept. The score is the positive class's log-odds or, with more than two classes, the
    predicted class's score. For a number it is the prediction for one unit of exposure: in the
    label's units under the family gaussian, and its logarithm under the others.

    A reason is a column, measured from the average training row, with its shares of rules, crosses
    and trees. An n-gram, a tag or a vector's item is a reason by itself.

    Examples
    --------
    >>> from lassoflow.models import load_model
    >>> (row,) = explain(load_model("model"), {"colour": "red", "size": 2.0}, n=1)
    >>> row[0].feature, row[0].value, row[0].amount > 0
    ('size', 2.0, True)
    """
    # An estimator knows the names of a bare matrix's columns.
    model, rows = as_model(model), model._rows(rows) if hasattr(model, "_rows") else rows
    explainer = Explainer(model, n, adverse)
    parts = model.map_batches(
        lambda cells: explainer.of(cells, model.batch_predictions(cells)).by_row(), rows
    )
    return list(chain.from_iterable(parts))


class Explainer:
    """Finds each row's `n` largest contributions. A *place* is a column's, or then a feature's."""

    def __init__(self, model: Model, n: SupportsInt, adverse: bool = False) -> None:
        if not isinstance(n, Integral) or not 1 <= int(n) <= MOST_CONTRIBUTIONS:
            raise InputError(f"explain takes 1 to {MOST_CONTRIBUTIONS:,} reasons a row, not {n!r}")
        self._model, self._n, self._adverse = model, int(n), adverse
        self._contributions, self._centres, self._names = _prepared(model)
        self._columns = model.parts.columns

    def of(self, cells: Cells, predictions: np.ndarray) -> Ranked:
        scored, width = self._model.target.scored_margins(predictions), len(self._columns)
        found: list[tuple[np.ndarray, ...]] = [(*np.empty((3, 0), int), np.empty(0))]
        for rows, part in self._contributions.slices(cells):
            (amounts,) = self._contributions.of(part, [scored[rows]])
            within, *others = self._largest(amounts, self._centres[scored[rows]])
            found.append((within + rows.start, *others))
        at, ranks, places, sizes = map(np.concatenate, zip(*found, strict=True))
        values, is_term = np.full(len(at), None, object), places >= width
        values[is_term] = item_values(self._model, cells, at[is_term], places[is_term] - width)
        order = np.argsort(places, kind="stable")
        bounds = pairwise(np.searchsorted(places[order], np.arange(width + 1)))
        for column, (start, end) in zip(self._columns, bounds, strict=True):
            if len(own := order[start:end]):
                values[own] = column_values(column, cells, at[own])
        bases = self._contributions.constant + np.ravel(self._centres.sum(axis=1))
        return Ranked(at, ranks, self._names[places], sizes, values, bases[scored])

    def _largest(self, amounts: Amounts, centres: sp.csr_matrix) -> tuple[np.ndarray, ...]:
        """The rows, ranks, places and amounts of the contributions that are kept."""
        width = len(self._columns)
        dense = amounts.columns - centres[:, :width].toarray()
        terms = (amounts.terms - centres[:, width:]).tocoo()
        best = np.argsort(-dense if self._adverse else -np.abs(dense), kind="stable")[:, : self._n]
        rows = np.append(np.repeat(np.arange(len(dense)), best.shape[1]), terms.row)
        places = np.append(best, terms.col + width)
        sizes = np.append(np.take_along_axis(dense, best, 1), terms.data)
        order = np.lexsort((-np.abs(sizes), rows)) if terms.nnz else np.arange(len(rows))
        order = order[sizes[order] > 0 if self._adverse else sizes[order] != 0]
        ranks = np.arange(len(order)) - np.searchsorted(rows[order], rows[order])
        kept = order[ranks < self._n]
        return rows[kept], ranks[ranks < self._n], places[kept], sizes[kept]


@lru_cache(maxsize=2)  # since a service explains one row after another
def _prepared(model: Model) -> tuple[Contributions, sp.csr_matrix, np.ndarray]:
    """The model's contributions, what is taken from them by score and place, and their names."""
    known, width = model.measured, len(model.parts.columns)
    passing = {term.feature: term.passing for term in known.joint}
    centres = np.zeros((width + model.nnz, len(model.weights)))
    for place, column in enumerate(known.columns):
        centres[place] = column.centre
    for feature, centre in known.items.items():
        centres[width + feature] = centre
    contributions = Contributions(model, Sharing(model.parts, [*passing]), passing)
    names = np.array([*model.parts.places, *model.parts.names], object)
    return contributions, sp.csr_matrix(centres.T), names
