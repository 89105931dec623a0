"""A built data set under a run's settings, as the problem that a solver is given."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np
import scipy.sparse as sp

from lassoflow.configs.schema import Config, solver_settings
from lassoflow.core.errors import InputError, listed
from lassoflow.datasets.engines.engine import Engine, ThreadEngine
from lassoflow.datasets.features.ids import SparseIds
from lassoflow.datasets.features.masking import as_written
from lassoflow.datasets.labels import LabelRule
from lassoflow.datasets.readers.columns import canonical_label
from lassoflow.datasets.store.rows import StoredRows
from lassoflow.models.model import Fit, Model, Origin
from lassoflow.solvers.dispatch import open_solver
from lassoflow.solvers.evaluation.folds import Folds
from lassoflow.solvers.evaluation.metrics import Estimate, Metric, to_probabilities
from lassoflow.solvers.interface import SolutionPath, Solver
from lassoflow.solvers.penalty import Penalty
from lassoflow.solvers.pruning import Candidate, Method, Problem, Pruner
from lassoflow.solvers.rows.arrays import ArrayRows
from lassoflow.solvers.validation import as_csr
from lassoflow.training.curve import Scored
from lassoflow.training.dataset import Dataset
from lassoflow.training.folding import SMALL_ROWS

MARGINS_AT_ONCE = 32  # for each row


@dataclass(frozen=True)
class TrainingProblem:
    """Translates between a run's settings and data, and the solvers' penalties and solutions.

    Within an outer fold, `seen` holds the only rows that it may use.
    """

    config: Config
    data: Dataset
    seen: np.ndarray | None = None

    @property
    def prunes(self) -> bool:
        return self.config.search.prunes and self.data.can_validate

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

    @cached_property
    def in_memory(self) -> ArrayRows:
        """The rows that folds are drawn from. Threads would only slow a pass over few."""
        store = self.data.store
        stored = StoredRows(store, self.data.rows.training, ThreadEngine(), self.class_weights)
        X, codes, weights = stored.in_memory()
        n_jobs = 1 if len(codes) < SMALL_ROWS else self.config.compute.n_jobs
        return ArrayRows(as_csr(X), np.arange(len(store.classes)), codes, weights, n_jobs)

    @cached_property
    def folds(self) -> Folds | None:
        if (folding := self.data.rows.folding) is None:
            return None
        if self.seen is not None:
            return Folds(self.in_memory.subset(self.seen), folding.draw(self.seen))
        return Folds(self.in_memory, folding.draw(np.arange(len(folding.codes)), folding.repeats))

    def solver(self, engine: Engine, splits: Sequence[str]) -> AbstractContextManager[Solver]:
        rows = StoredRows(self.data.store, splits, engine, self.class_weights)
        return open_solver(rows, self.penalty, solver_settings(self.config))

    @contextmanager
    def pruner(self, engine: Engine) -> Iterator[Pruner]:
        """Solvers on the training rows and on any folds, with the rows that validate them."""
        if self.folds:
            with self.folds.problems(self.penalty, solver_settings(self.config)) as problems:
                yield Pruner(problems, self.losses)
        else:
            with self.solver(engine, self.data.rows.training) as solver:
                yield Pruner([Problem(solver, self.penalty)], self.losses)

    def candidates(self, paths: Sequence[SolutionPath]) -> list[Candidate]:
        """Each C of paths under the user's own penalty: of the training rows, and of any folds."""
        return [Candidate(Method(self.penalty.l1_ratio), fits) for fits in zip(*paths, strict=True)]

    def refined(
        self, engine: Engine, found: Candidate, splits: Sequence[str] | None = None
    ) -> Candidate:
        """The certified optimum of a candidate's own problem, on the training rows or `splits`."""
        with self.solver(engine, splits or self.data.rows.training) as solver:
            solution = Problem(solver, self.penalty).refine(found.method, found.solution)
        return Candidate(found.method, (solution,))

    def model(self, candidate: Candidate, trained_on: tuple[str, ...] | None = None) -> Model:
        """A solution over all features as a model over those that it uses."""
        solution, method = candidate.solution, candidate.method
        selected, entries = solution.support, solution.coef.tocoo(copy=True)
        entries.eliminate_zeros()
        weights = np.zeros((entries.shape[0], len(selected)))
        weights[entries.row, np.searchsorted(selected, entries.col)] = entries.data
        rows, search = self.data.ingested, self.config.search
        featurizer = self.data.store.featurizer
        numbered = rows.layout.format in ("svmlight", "npz") and not self.config.features.hashing
        keys = featurizer.vocabulary.key
        if numbered and (shifts := cast(SparseIds, rows.families[0]).shifts):
            keys = np.setdiff1d(keys, np.array([s.presence_key or 0 for s in shifts], np.uint64))
        featurizer = featurizer.select(selected)
        origin = Origin(
            layout=rows.layout,
            label_rule=rows.label_rule,
            split_rule=rows.split_rule,
            trained_on=trained_on or self.data.rows.training,
            last_id=int(keys.max()) if numbered and len(keys) else None,
            usual=rows.usual.only(featurizer.input_columns) if rows.usual else None,
        )
        fit = Fit(
            C=solution.penalty.C,
            penalty=search.penalty if method.l1_ratio == search.l1_ratio else "elasticnet",
            l1_ratio=method.l1_ratio,
            label_aware=method.label_aware,
            pruned=method.pruned,
            objective=solution.objective,
            gap=solution.gap,
            outcome=solution.outcome,
        )
        return Model(featurizer, weights, solution.intercept + self._shifts, origin, fit)

    def validate(self, candidates: Sequence[Candidate]) -> Iterator[Scored]:
        """The validation rows, or those that the folds hold out, under each candidate."""
        store, folding = self.data.store, self.data.rows.folding
        if self.folds and folding:
            labels, weights = (a[self.folds.held_out] for a in (folding.codes, folding.weights))
            for candidate in candidates:
                scores = self.folds.margins(candidate.fits[1:])
                if not candidate.nnz:  # a constant ranks no rows, whatever its folds selected
                    scores[:] = candidate.solution.intercept
                yield Scored(labels, self.probabilities(scores), weights)
            return
        labels, weights = store.labels("validation"), store.weights("validation")
        rows = StoredRows(store, ["validation"], self.data.engine)
        together = max(1, MARGINS_AT_ONCE // len(candidates[0].solution.intercept))
        for first in range(0, len(candidates), together):  # one pass over the store serves several
            group = [candidate.solution for candidate in candidates[first : first + together]]
            coefs = sp.vstack([solution.coef for solution in group])
            intercepts = np.concatenate([solution.intercept for solution in group])
            for part in np.hsplit(rows.margins(coefs, intercepts), len(group)):
                yield Scored(labels, self.probabilities(part), weights)

    def estimate(self, validated: Scored, metric: Metric | None = None) -> Estimate:
        """Of `metric`, else of the metric that chooses, on rows from `validate`."""
        found = validated.estimate(self.config.choice, metric)
        return self.folds.by_row(found) if self.folds else found

    def losses(self, candidates: Sequence[Candidate]) -> list[float]:
        return [self.estimate(rows, Metric.LOG_LOSS).value for rows in self.validate(candidates)]

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        """From the margins of a solution."""
        return to_probabilities(scores + self._shifts)

    @cached_property
    def _shifts(self) -> np.ndarray | float:
        """Added to the intercepts, so that class weights leave probabilities true to the data."""
        if self.class_weights is None:
            return 0.0
        shifts = -np.log(self.class_weights)
        return np.diff(shifts) if len(shifts) == 2 else shifts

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
        names = as_written(featurizer, left) if left else []
        for column in (column for column, name in enumerate(names) if name in left):
            factors[column] = left[names[column]]
        if unknown := sorted(left.keys() - set(names)):
            raise InputError(
                f"search.penalty_factors names {listed(unknown)}, but no column, cross or feature "
                "of the training rows has that name"
            )
        return factors
