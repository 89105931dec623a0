"""A built data set under a run's settings, as the problem that a solver is given."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import cast

import numpy as np

from lassoflow.configs.schema import RefineConfig
from lassoflow.core.errors import InputError, listed
from lassoflow.datasets.features.categories import monotone_columns
from lassoflow.datasets.features.ids import SparseIds
from lassoflow.datasets.features.masking import as_written
from lassoflow.datasets.readers.columns import canonical_label
from lassoflow.datasets.store.rows import StoredRows
from lassoflow.datasets.targets.classes import ClassTarget
from lassoflow.datasets.targets.interface import Target
from lassoflow.models.model import Constraints, Fit, Model, Origin, signs_of
from lassoflow.solvers.dispatch import open_solver
from lassoflow.solvers.evaluation.validation import Shifts, Validation
from lassoflow.solvers.interface import Solution, SolutionPath, SolverSettings
from lassoflow.solvers.penalty import Penalty
from lassoflow.solvers.problems import Candidate, Method, Problem
from lassoflow.solvers.pruning import Pruner
from lassoflow.solvers.rows.rowblocks import TrainingRows
from lassoflow.training.curve import Scored
from lassoflow.training.dataset import Dataset
from lassoflow.training.lessons import TaughtRows, TaughtValidation
from lassoflow.training.runner import key_of
from lassoflow.training.settings import ProblemSettings

OpenPruner = Callable[[], AbstractContextManager[Pruner]]


@dataclass(frozen=True)
class TrainingProblem:
    """Translates between a run's settings and data, and the solvers' penalties and solutions.

    Within an outer fold, `seen` holds the only rows that it may use.
    """

    settings: ProblemSettings
    data: Dataset
    seen: np.ndarray | None = None

    @property
    def key(self) -> str:
        return key_of([self.settings, self.data, self.data.scheme])

    @property
    def target(self) -> Target:
        return self.data.target

    @cached_property
    def penalty(self) -> Penalty:
        """The user's own penalty, at C = 1."""
        given = self.settings
        # Asked first, since a loaded vocabulary would add 40 bytes a feature to the search's peak.
        is_bound = given.nonnegative or monotone_columns(self.data.ingested.families)
        signs = signs_of(self.data.store.featurizer, given.nonnegative) if is_bound else None
        return Penalty.named(given.penalty, 1.0, given.l1_ratio, self._factors(), signs)

    @cached_property
    def class_weights(self) -> np.ndarray | None:
        """The weight of each class code in training."""
        setting, store, classes = self.settings.class_weight, self.data.store, self.target.classes
        if setting is None or not classes:
            return None
        if setting == "balanced":
            totals = np.bincount(store.labels("train"), store.weights("train"), len(classes))
            return totals.sum() / (len(totals) * np.where(totals > 0, totals, totals.sum()))
        # A target of just these classes reads a label as the data's are read, and refuses others.
        weights, strict = np.ones(len(classes)), ClassTarget(classes=classes)
        for label, weight in setting.items():
            spelled = label if label in classes else canonical_label(label)
            try:
                weights[strict.code(spelled or repr(label))] = weight
            except InputError:
                known = ", ".join(classes)
                raise InputError(
                    f"search.class_weight names {label!r}, but the labels are {known}"
                ) from None
        return weights

    @cached_property
    def shifts(self) -> Shifts:
        """Added to the intercepts, so that class weights leave probabilities true to the data."""
        if self.class_weights is None:
            return 0.0
        shifts = -np.log(self.class_weights)
        return np.diff(shifts) if self.target.positive else shifts

    def rows(self, splits: Sequence[str] = (), seen: np.ndarray | None = None) -> StoredRows:
        """The rows that the model learns from, or else those of `splits` that are `seen`."""
        data, splits = self.data, splits or self.data.scheme.splits
        return StoredRows(data.store, splits, data.engine, self.class_weights, seen)

    @cached_property
    def validation(self) -> Validation:
        data, n_jobs = self.data, self.data.compute.n_jobs
        if not data.lessons:
            return data.scheme.validation(self.rows(), self.shifts, n_jobs, self.seen, data.units)
        judge = data.scheme.outermost(self.rows(), n_jobs, data.units)
        fitting = [rows.for_solver(self.target, n_jobs) for rows in self._taught]
        lesson = data.lessons.course.lessons[0]
        return TaughtValidation(judge, self.target, lesson, self._taught[0], fitting)

    @cached_property
    def _taught(self) -> list[TaughtRows]:
        lessons = self.data.lessons
        return lessons.taught(self.rows(lessons.course.splits)) if lessons else []

    def pruner(self) -> AbstractContextManager[Pruner]:
        return self.validation.pruner(self.penalty, self._solver_settings())

    @contextmanager
    def shared_pruner(self) -> Iterator[OpenPruner]:
        """A `pruner` for several stages, which share its copy of the rows. The first opens it."""
        with ExitStack() as stack:
            opened = cache(lambda: stack.enter_context(self.pruner()))
            stack.callback(opened.cache_clear)
            yield lambda: nullcontext(opened())

    def validate(self, candidates: Sequence[Candidate]) -> Iterator[Scored]:
        """The rows that judge, under each candidate."""
        judge = self.validation
        for predictions in judge.predictions(candidates):
            yield Scored(self.target, judge.labels, predictions, judge.weights, units=judge.units)

    def candidates(self, paths: Sequence[SolutionPath]) -> list[Candidate]:
        """Each C of paths under the user's own penalty: of the training rows, and of any folds."""
        return [Candidate(Method(self.penalty.l1_ratio), fits) for fits in zip(*paths, strict=True)]

    def refined(
        self,
        found: Candidate,
        refine: RefineConfig,
        rows: StoredRows | None = None,
        steps: Sequence[Candidate] = (),
        start: Solution | None = None,
    ) -> Candidate:
        """The certified optimum of a candidate's own problem, on the training rows or `rows`.

        Given the `steps` that led to the candidate, its features are selected again by those, from
        any `start`.
        """
        settings = replace(self._solver_settings(), gap=refine.tol, max_steps=refine.max_steps)
        fitted: TrainingRows = rows or self.rows()
        if self._taught:  # the lessons say which rows are fitted
            fitted = self._taught[0].for_solver(self.target, self.data.compute.n_jobs)
        with open_solver(fitted, self.penalty, settings, self.target.loss) as solver:
            problem = Problem(solver, self.penalty)
            start = problem.repeat(steps, start) if steps else found.solution
            solution = problem.refine(found.method, start)
        return Candidate(found.method, (solution,))

    def model(self, candidate: Candidate, trained_on: tuple[str, ...] | None = None) -> Model:
        """A solution over all features as a model over those that it uses."""
        solution, method = candidate.solution, candidate.method
        selected, entries = solution.support, solution.coef.tocoo(copy=True)
        entries.eliminate_zeros()
        weights = np.zeros((entries.shape[0], len(selected)))
        weights[entries.row, np.searchsorted(selected, entries.col)] = entries.data
        rows, given = self.data.ingested, self.settings
        featurizer = self.data.store.featurizer
        numbered = rows.layout.format in ("svmlight", "npz") and not given.hashed
        keys = featurizer.vocabulary.key
        if numbered and (shifts := cast(SparseIds, rows.families[0]).shifts):
            keys = np.setdiff1d(keys, np.array([s.presence_key or 0 for s in shifts], np.uint64))
        featurizer = featurizer.select(selected)
        origin = Origin(
            layout=rows.layout,
            target=rows.target,
            split_rule=rows.split_rule,
            trained_on=trained_on or self.data.scheme.splits,
            last_id=int(keys.max()) if numbered and len(keys) else None,
            usual=rows.usual.only(featurizer.input_columns) if rows.usual else None,
            constraints=Constraints(
                monotone=monotone_columns(rows.families), nonnegative=given.nonnegative
            ),
        )
        fit = Fit(
            C=solution.penalty.C,
            penalty=given.penalty if method.l1_ratio == given.l1_ratio else "elasticnet",
            l1_ratio=method.l1_ratio,
            label_aware=method.label_aware,
            pruned=method.pruned,
            taught=bool(self.data.lessons),
            objective=solution.objective,
            gap=solution.gap,
            outcome=solution.outcome,
        )
        users = self.target.units.users_weights((weights, solution.intercept + self.shifts))
        return Model(featurizer, *users, origin, fit)

    def _solver_settings(self) -> SolverSettings:
        return replace(self.settings.solver, memory_budget=self.data.compute.memory_budget)

    def _factors(self) -> np.ndarray | None:
        """`search.penalty_factors` by feature. A feature's own entry wins over its column's."""
        if not (given := self.settings.penalty_factors):
            return None
        featurizer = self.data.store.featurizer
        factors, left = np.ones(featurizer.n_features), dict(given)
        for index, family in enumerate(featurizer.families):
            # A cross goes by its own title, as it is no one column's.
            titles = [*family.inputs, family.title] if len(family.inputs) == 1 else [family.title]
            for name in filter(given.__contains__, titles):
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
