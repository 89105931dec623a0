"""A built data set under a run's settings, as the problem that a solver is given."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from lassoflow.configs.schema import Config, solver_settings
from lassoflow.core.cache import Output
from lassoflow.core.errors import InputError, listed
from lassoflow.datasets import BlockStore, Ingested
from lassoflow.datasets.engines.engine import Engine
from lassoflow.datasets.labels import LabelRule
from lassoflow.datasets.readers.columns import canonical_label
from lassoflow.datasets.store.rows import StoredRows
from lassoflow.models.curve import CurvePoint, Scored
from lassoflow.models.model import Fit, Model, Origin
from lassoflow.solvers.dispatch import open_solver
from lassoflow.solvers.evaluation.metrics import to_probabilities
from lassoflow.solvers.interface import Solution, Solver
from lassoflow.solvers.penalty import Penalty
from lassoflow.solvers.rows.shard import margins

MARGINS_AT_ONCE = 32  # for each row


@dataclass(frozen=True)
class Rows(Output):
    """The ingested rows, and the fingerprint of the files that they came from."""

    fingerprint: str


@dataclass(frozen=True)
class Dataset(Output):
    """The block store, and the raw rows that it was built from."""

    rows: Rows

    @cached_property
    def store(self) -> BlockStore:
        return BlockStore.open(self.folder)

    @cached_property
    def ingested(self) -> Ingested:
        return Ingested.open(self.rows.folder)

    @cached_property
    def can_validate(self) -> bool:
        labels, weights = self.store.labels("validation"), self.store.weights("validation")
        return len(np.unique(labels[weights > 0])) > 1

    def sample(self) -> pa.Table:
        """Some raw training rows."""
        return next(self.ingested.batches("train"))

    def score(self, model: Model, split: str) -> Scored:
        """A split's rows under a model: from the raw rows, by the code that serves it."""
        parts = [model.batch_proba(batch) for batch in self.ingested.batches(split)]
        probabilities = np.concatenate([np.empty((0, len(model.classes))), *parts])
        return Scored(
            self.store.labels(split), probabilities, self.store.weights(split), model.threshold
        )


@dataclass(frozen=True)
class TrainingProblem:
    """Translates between a run's settings and data, and the solvers' penalties and solutions."""

    config: Config
    data: Dataset

    @cached_property
    def penalty(self) -> Penalty:
        """At C = 1."""
        search = self.config.search
        return Penalty.named(search.penalty, 1.0, search.l1_ratio, self._factors())

    @cached_property
    def class_weights(self) -> np.ndarray | None:
        """The weight of each class code in training."""
        setting, store = self.config.search.class_weight, self.data.store
        if setting is None:
            return None
        if setting == "balanced":
            totals = np.bincount(store.labels("train"), store.weights("train"), len(store.classes))
            return totals.sum() / (len(totals) * np.where(totals > 0, totals, totals.sum()))
        # A rule of just these classes reads a label as the data's are read, and refuses others.
        weights, rule = np.ones(len(store.classes)), LabelRule(classes=tuple(store.classes))
        for label, weight in setting.items():
            spelled = label if label in store.classes else canonical_label(label)
            try:
                weights[rule.code(spelled or repr(label))] = weight
            except InputError:
                known = ", ".join(store.classes)
                raise InputError(
                    f"search.class_weight names {label!r}, but the labels are {known}"
                ) from None
        return weights

    def solver(
        self, engine: Engine, splits: Sequence[str] = ("train",)
    ) -> AbstractContextManager[Solver]:
        rows = StoredRows(self.data.store, splits, engine, self.class_weights)
        return open_solver(rows, self.penalty, solver_settings(self.config))

    def refined(
        self, engine: Engine, point: CurvePoint, splits: Sequence[str] = ("train",)
    ) -> Solution:
        """The certified optimum on `splits`, under the penalty of a point that the search found."""
        assert point.solution is not None
        with self.solver(engine, splits) as solver:
            return solver.refine(point.solution.penalty, point.solution.weights)

    def model(self, solution: Solution, trained_on: tuple[str, ...] = ("train",)) -> Model:
        """A solution over all features as a model over those that it uses."""
        selected, entries = solution.support, solution.coef.tocoo(copy=True)
        entries.eliminate_zeros()
        weights = np.zeros((entries.shape[0], len(selected)))
        weights[entries.row, np.searchsorted(selected, entries.col)] = entries.data
        rows, search = self.data.ingested, self.config.search
        featurizer = self.data.store.featurizer
        numbered = rows.layout.format in ("svmlight", "npz") and not self.config.features.hashing
        keys = featurizer.vocabulary.key
        featurizer = featurizer.select(selected)
        origin = Origin(
            layout=rows.layout,
            label_rule=rows.label_rule,
            split_rule=rows.split_rule,
            trained_on=trained_on,
            last_id=int(keys.max()) if numbered and len(keys) else None,
            usual=rows.usual.only(featurizer.input_columns) if rows.usual else None,
        )
        fit = Fit(
            C=solution.penalty.C,
            penalty=search.penalty,
            l1_ratio=search.l1_ratio,
            objective=solution.objective,
            gap=solution.gap,
            outcome=solution.outcome,
        )
        return Model(featurizer, weights, self._intercepts(solution), origin, fit)

    def validate(self, solutions: Sequence[Solution]) -> Iterator[Scored]:
        """The validation rows under each solution. One pass over the store serves several."""
        store = self.data.store
        labels, weights = store.labels("validation"), store.weights("validation")
        together = max(1, MARGINS_AT_ONCE // len(solutions[0].intercept))
        for first in range(0, len(solutions), together):
            group = solutions[first : first + together]
            coefs = sp.vstack([solution.coef for solution in group])
            intercepts = np.concatenate([self._intercepts(solution) for solution in group])
            for part in np.hsplit(
                margins(store.blocks("validation"), coefs, intercepts), len(group)
            ):
                yield Scored(labels, to_probabilities(part), weights)

    def _intercepts(self, solution: Solution) -> np.ndarray:
        """Corrected, so that class weights leave the probabilities true to the data."""
        if self.class_weights is None:
            return solution.intercept
        shifts = -np.log(self.class_weights)
        return solution.intercept + (np.diff(shifts) if len(shifts) == 2 else shifts)

    def _factors(self) -> np.ndarray | None:
        """`search.penalty_factors` by feature. A feature's own entry wins over its column's."""
        if not (given := self.config.search.penalty_factors):
            return None
        featurizer = self.data.store.featurizer
        factors, left = np.ones(featurizer.n_features), dict(given)
        for index, family in enumerate(featurizer.families):
            # A cross goes by its own title, as it is no one column's.
            own = [*family.inputs, family.title] if len(family.inputs) == 1 else [family.title]
            for name in filter(given.__contains__, own):
                factors[featurizer.vocabulary.family == index] = given[name]
                left.pop(name, None)
        names = featurizer.names() if left else []
        for column in (column for column, name in enumerate(names) if name in left):
            factors[column] = left[names[column]]
        if unknown := sorted(left.keys() - set(names)):
            raise InputError(
                f"search.penalty_factors names {listed(unknown)}, but no column, cross or feature "
                "of the training rows has that name"
            )
        return factors
