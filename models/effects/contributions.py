"""Splits rows' scores into what each column and each term adds."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from lassoflow.datasets.features.cells import Cells, even_slices
from lassoflow.datasets.features.rules import Rule
from lassoflow.models.effects.parts import Parts
from lassoflow.models.effects.sharing import Passing, Sharing
from lassoflow.models.model import Model

_NUMBERS_AT_ONCE = 2**22


class Amounts(NamedTuple):
    """What is added to some rows' scores, not yet measured from the average row.

    Attributes
    ----------
    columns : (rows, columns). A column of terms gets only what trees make of those that are absent.
    terms : (rows, features), for the terms that a row has.
    """

    columns: np.ndarray
    terms: sp.csr_matrix


class Contributions:
    """With `constant`, a row's `Amounts` add up to its score."""

    def __init__(self, model: Model, sharing: Sharing, passing: Passing) -> None:
        self._model, self._sharing, parts = model, sharing, model.parts
        self._evenly, self.constant = parts.evenly(parts.places), model.intercepts
        self._weights, self._tables = model.weights, sharing.tables(passing, by_sign=False)
        self._row_size = 1 + len(parts.columns) + len(passing)
        if trees := model.trees:
            self._weights = model.weights * trees.linear_share
            self.constant = trees.constant(model.intercepts)
            self._tree_tables = sharing.tables(passing, by_sign=True)
            seen = Parts(model.tree_featurizer)
            columns = np.arange(len(seen.is_term)) if trees.columns is None else trees.columns
            self._tree_evenly = seen.evenly(parts.places)[columns]
            # Terms and joint features keep their order among the features that trees see.
            own = np.full(len(seen.is_term), -1)
            families = ((at, parts.family(at)) for at in parts.joint.tolist())
            joint = [at for at, rule in families if not (isinstance(rule, Rule) and rule.is_free)]
            own[seen.is_term], own[seen.joint] = np.flatnonzero(parts.is_term), joint
            self._tree_features, self._is_tree_term = own[columns], seen.is_term[columns]
            self._tree_places = np.full(model.nnz + 1, len(columns))
            self._tree_places[self._tree_features] = np.arange(len(columns))
            self._row_size += len(columns) * len(model.weights)

    def slices(self, cells: Cells) -> Iterator[tuple[slice, Cells]]:
        """The rows in pieces whose amounts for one score fit in memory."""
        pieces = 1 + cells.n_rows * self._row_size // _NUMBERS_AT_ONCE
        for start, size in even_slices(cells.n_rows, pieces) if cells.n_rows else ():
            part = cells if pieces == 1 else Cells(cells.batch.slice(start, size))
            yield slice(start, start + size), part

    def of(self, cells: Cells, scored: Sequence[np.ndarray]) -> Iterator[Amounts]:
        """The amounts for each of `scored`, which names one of its scores for every row."""
        model, passed = self._model, self._sharing.passed(cells)
        features = model.featurizer.transform(cells)
        if trees := model.trees:
            seen = trees.seen(model.tree_featurizer.transform(cells))
            values = trees.contributions(seen)
        for scores in scored:
            amounts = self._linear(features, passed, scores)
            if trees:
                added = self._of_trees(seen, values[np.arange(cells.n_rows), scores], passed)
                amounts = Amounts(amounts.columns + added.columns, amounts.terms + added.terms)
            yield amounts

    def _linear(self, features: sp.csr_matrix, passed: np.ndarray, scores: np.ndarray) -> Amounts:
        weights, places = self._weights, (features.indices, features.indptr)
        rows = np.repeat(scores, np.diff(features.indptr)) if len(weights) > 1 else 0
        amounts = features.data * weights[rows, features.indices]
        is_term = self._model.parts.is_term[features.indices]
        whole = sp.csr_matrix((amounts * ~is_term, *places), features.shape)
        terms = sp.csr_matrix((amounts * is_term, *places), features.shape, copy=True)
        terms.eliminate_zeros()
        each = scores if len(weights) > 1 else slice(None)
        shared = self._sharing.of(passed, self._tables, lambda at: weights.T[at][:, each])
        return Amounts((whole @ self._evenly).toarray() + shared, terms)

    def _of_trees(self, seen: sp.csr_matrix, values: np.ndarray, passed: np.ndarray) -> Amounts:
        rows, columns = seen.nonzero()
        rows, columns = (at[self._is_tree_term[columns]] for at in (rows, columns))
        shape = len(values), self._model.nnz
        terms = sp.csr_matrix((values[rows, columns], (rows, self._tree_features[columns])), shape)
        values[rows, columns] = 0
        padded = np.vstack([values.T, np.zeros(len(values))])
        shared = self._sharing.of(
            passed, self._tree_tables, lambda at: padded[self._tree_places[at]]
        )
        return Amounts(values @ self._tree_evenly + shared, terms)
