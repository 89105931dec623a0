"""Which features moved each row's score the most."""

from collections.abc import Iterator
from itertools import chain, pairwise
from numbers import Integral
from typing import Any, NamedTuple, SupportsInt

import numpy as np
import scipy.sparse as sp

from lassoflow.core.errors import InputError
from lassoflow.datasets.features.cells import Cells
from lassoflow.models.model import Model

MOST_CONTRIBUTIONS = 1000
_SHAP_VALUES_AT_ONCE = 2**23


class Contribution(NamedTuple):
    """What a feature adds to a row's score."""

    feature: str
    amount: float


def explain(model: Model, rows: Any, n: int = 5) -> list[list[Contribution]]:
    """For each row, its `n` largest contributions by size, or as many as it has.

    They add to the positive class's log-odds or, with more than two classes, to the predicted
    class's score. For a number they add to the prediction for one unit of exposure: in the label's
    units under the family gaussian, and to its logarithm under the others.

    In a linear model, each is a feature's value times its weight. Trees add their SHAP values,
    also for a feature that the row lacks, which is then named `not FEATURE`, or `not (A & B)`.

    Examples
    --------
    >>> from lassoflow.models import load_model
    >>> (row,) = explain(load_model("model"), {"colour": "red", "size": 2.0}, n=1)
    >>> row[0].feature, row[0].amount > 0
    ('size', True)
    """
    explainer = Explainer(model, n)
    parts = model.map_batches(
        lambda cells: explainer.of(cells, model.batch_predictions(cells)), rows
    )
    return list(chain.from_iterable(parts))


def negated(name: str, n_conditions: int = 1) -> str:
    """The name of what a row gains or loses by lacking a feature."""
    return f"not ({name})" if n_conditions > 1 else f"not {name}"


class Explainer:
    """Finds each row's `n` largest contributions. A number that trees also use counts once."""

    def __init__(self, model: Model, n: SupportsInt) -> None:
        if not isinstance(n, Integral) or not 1 <= int(n) <= MOST_CONTRIBUTIONS:
            raise InputError(f"explain takes 1 to {MOST_CONTRIBUTIONS:,} features a row, not {n!r}")
        self._model, self._n, self._names = model, int(n), model.feature_names
        if model.trees is None:
            return
        present = model.tree_featurizer.names(model.trees.columns)
        tested = model.tree_featurizer.conditions(model.trees.columns)
        # A number of 0 is absent from the matrix, and yet the row has it.
        absent = [
            name if tests and tests[0].test == "number" else negated(name, len(tests))
            for name, tests in zip(present, tested, strict=True)
        ]
        known = set(self._names)
        self._names += [name for name in dict.fromkeys(present + absent) if name not in known]
        places = {name: at for at, name in enumerate(self._names)}
        self._places = np.array([[places[name] for name in side] for side in (absent, present)])

    def of(self, cells: Cells, predictions: np.ndarray) -> list[list[Contribution]]:
        model = self._model
        scored = model.target.scored_margins(predictions)
        entries = model.featurizer.transform(cells).tocoo()
        amounts = entries.data * model.weights[scored[entries.row], entries.col]
        amounts *= model.trees.linear_share if model.trees else 1
        shape = cells.n_rows, len(self._names)
        linear = sp.csr_matrix((amounts, (entries.row, entries.col)), shape)
        return [row for part in self._with_trees(linear, cells, scored) for row in self._top(part)]

    def _with_trees(
        self, linear: sp.csr_matrix, cells: Cells, scored: np.ndarray
    ) -> Iterator[sp.csr_matrix]:
        """The contributions with the trees' added, in slices of rows since those are dense."""
        if (trees := self._model.trees) is None:
            yield linear
            return
        features = trees.seen(self._model.tree_featurizer.transform(cells))
        step = 1 + _SHAP_VALUES_AT_ONCE // (features.shape[1] * len(self._model.weights))
        for start in range(0, cells.n_rows, step):
            part = slice(start, start + step)
            values = trees.contributions(matrix := features[part])
            values = values[np.arange(matrix.shape[0]), scored[part]]
            rows, columns = values.nonzero()
            places = self._places[(matrix.toarray()[rows, columns] != 0) * 1, columns]
            shape = matrix.shape[0], len(self._names)
            yield linear[part] + sp.csr_matrix((values[rows, columns], (rows, places)), shape)

    def _top(self, amounts: sp.csr_matrix) -> list[list[Contribution]]:
        entries = amounts.tocoo()
        order = np.lexsort((entries.col, -np.abs(entries.data), entries.row))
        order = order[entries.data[order] != 0]
        rows = entries.row[order]
        kept = order[np.arange(len(order)) - np.searchsorted(rows, rows) < self._n]
        features = [self._names[column] for column in entries.col[kept].tolist()]
        found = list(map(Contribution, features, entries.data[kept].tolist()))
        bounds = np.searchsorted(entries.row[kept], np.arange(amounts.shape[0] + 1))
        return [found[start:end] for start, end in pairwise(bounds.tolist())]
