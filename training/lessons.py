"""What a teacher hands on: predictions that stand in for the labels, and the rules for them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import scipy.sparse as sp

from lassoflow.core.cache import Output
from lassoflow.core.storage import Value, mapped, unpack_arrays
from lassoflow.datasets.features.operands import Condition
from lassoflow.datasets.features.planner import Families
from lassoflow.datasets.features.rules import Rule
from lassoflow.datasets.store.rows import StoredRows
from lassoflow.datasets.targets.interface import Target
from lassoflow.solvers.evaluation.validation import Validation
from lassoflow.solvers.interface import SolverSettings
from lassoflow.solvers.penalty import Penalty
from lassoflow.solvers.problems import Candidate
from lassoflow.solvers.pruning import Pruner
from lassoflow.solvers.rows.arrays import ArrayRows
from lassoflow.solvers.validation import as_csr

LESSONS, PREDICTIONS = "lessons.json", "predictions.npz"


class Lesson(Value):
    """The rules from one set of rows, the losses of its `Teaching`, and the C that suits it."""

    rules: tuple[Rule, ...]
    loss: float
    constant_loss: float
    C: float

    @property
    def found(self) -> set[tuple[Condition, ...]]:
        """What its steps and longer rules test. The data has the other features anyway."""
        tests = (rule.conditions(()) for rule in self.rules)
        return {
            (first._replace(test="at_least"),)
            if first.test == "below" and not rest
            else (first, *rest)
            for first, *rest in tests
            if rest or first.test in ("at_least", "below")
        }


class Course(Value):
    """The lesson of the rows that the model learns from, and then any of the folds.

    `families` has the features of them all, and `plain` those that the teacher began with, of
    which rules may test those at `tested`. It learned from `splits`, and has predictions for all
    the splits whose `sizes` are given.
    """

    splits: tuple[str, ...]
    sizes: dict[str, int]
    plain: Families
    tested: tuple[int, ...]
    families: Families
    lessons: tuple[Lesson, ...]
    seed: int

    def by_split(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        parts = np.split(rows, np.cumsum([*self.sizes.values()])[:-1])
        return dict(zip(self.sizes, parts, strict=True))


@dataclass(frozen=True)
class Lessons(Output):
    """A course on disk."""

    @cached_property
    def course(self) -> Course:
        return Course.model_validate_json((self.folder / LESSONS).read_bytes())

    @cached_property
    def arrays(self) -> dict[str, np.ndarray]:
        return unpack_arrays(mapped(self.folder / PREDICTIONS))

    def predictions(self, lesson: int = 0) -> dict[str, np.ndarray]:
        """Those of one lesson's teacher, by split."""
        return self.course.by_split(self.arrays[f"predictions_{lesson}"])

    def taught(self, stored: StoredRows) -> list["TaughtRows"]:
        """The rows of each lesson, which have only its own rules."""
        store, splits = stored.store, self.course.splits
        X, labels, weights = stored.in_memory()[0], store.labels(*splits), store.weights(*splits)
        found = [lesson.found for lesson in self.course.lessons]
        conditions = store.featurizer.conditions() if found[1:] else []
        taught = []
        for at, own in enumerate(found):
            rows = self.arrays[f"rows_{at}"]
            predictions = self.arrays[f"predictions_{at}"][rows]
            matrix, others = X[rows], set().union(*found) - own
            if others:
                matrix.data *= np.array([c not in others for c in conditions])[matrix.indices]
                matrix.eliminate_zeros()
            soft = store.target.soft_labels(labels[rows], predictions)
            taught.append(TaughtRows(matrix, predictions, soft, weights[rows]))
        return taught


@dataclass(frozen=True)
class TaughtRows:
    """Rows with the teacher's predictions, also as soft `labels`."""

    X: sp.csr_matrix
    predictions: np.ndarray
    labels: np.ndarray
    weights: np.ndarray

    def for_solver(self, target: Target, n_jobs: int | None) -> ArrayRows:
        copies, *plain = target.plain_rows(self.labels, self.weights)
        classes = np.arange(len(target.classes))
        return ArrayRows(as_csr(self.X[copies]), classes, *target.responses(*plain), n_jobs)


class TaughtValidation(Validation):
    """Fits to the teacher's predictions. The rows and labels that judge are still `judge`'s.

    Its `losses` are the teacher's own on unseen rows, plus how far a model lies from the teacher.
    They need no held-out label, and so vary far less than a loss on a few of those would.
    """

    target: Target

    def __init__(
        self,
        judge: Validation,
        target: Target,
        lesson: Lesson,
        rows: TaughtRows,
        fitting: Sequence[ArrayRows],
    ) -> None:
        self.target, self.fitting, self.units = target, fitting, judge.units
        self.labels, self.weights = judge.labels, judge.weights
        self._judge, self._rows, self._lesson = judge, rows, lesson

    def margins(self, candidates: Sequence[Candidate]) -> Iterator[np.ndarray]:
        return self._judge.margins(candidates)

    def losses(self, candidates: Sequence[Candidate]) -> list[float]:
        rows, target = self._rows, self.target
        fits = (candidate.solution for candidate in candidates)
        margins = (rows.X @ fit.coef.toarray().T + fit.intercept for fit in fits)
        loss = partial(target.soft_loss, rows.labels, weights=rows.weights)
        rest = self._lesson.loss - loss(rows.predictions)
        return [rest + loss(target.predictions(each)) for each in margins]

    @contextmanager
    def pruner(self, penalty: Penalty, settings: SolverSettings) -> Iterator[Pruner]:
        with super().pruner(penalty, settings) as pruner:
            yield replace(pruner, fixed_C=self._lesson.C)
