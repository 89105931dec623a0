"""Which rows fit a model, which rows judge it, and which of those are independent."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from lassoflow.solvers.dispatch import open_solver
from lassoflow.solvers.evaluation.classification import Classification
from lassoflow.solvers.evaluation.folds import Fold, units_of
from lassoflow.solvers.evaluation.metrics import Estimate, Metric
from lassoflow.solvers.evaluation.task import Task
from lassoflow.solvers.interface import Solution, SolverSettings
from lassoflow.solvers.penalty import Penalty
from lassoflow.solvers.problems import Candidate, Problem
from lassoflow.solvers.pruning import Pruner
from lassoflow.solvers.rows.arrays import ArrayRows
from lassoflow.solvers.rows.rowblocks import TrainingRows

MARGINS_AT_ONCE, MOST_MARGINS = 32, 64_000_000  # for each row, and for all rows
Shifts = np.ndarray | float
_CLASSES = Classification()


class Validation(ABC):
    """Judges candidates on rows that they were not fitted on. Every search for a model uses one.

    Attributes
    ----------
    target : gives the loss to fit, and turns margins into predictions and metrics.
    fitting : the rows of each of a candidate's `fits`. The first are those of the model itself.
    labels, weights : of the rows that judge. The weights leave out class weights.
    units : the independent unit that each of those rows belongs to. None if each is its own.
    shifts : are added to the margins, to undo the effect of class weights on probabilities.
    is_large : whether the rows that fit are so many that passes over them take most of the time.
    """

    target: Task
    fitting: Sequence[TrainingRows]
    labels: np.ndarray
    weights: np.ndarray
    units: np.ndarray | None = None
    shifts: Shifts = 0.0
    is_large = False

    @abstractmethod
    def margins(self, candidates: Sequence[Candidate]) -> Iterator[np.ndarray]:
        """For each candidate, the margins of the rows that judge."""

    @property
    def can_judge(self) -> bool:
        """Whether the labels of the rows that judge differ."""
        return self.target.varies(self.labels, self.weights)

    def predictions(self, candidates: Sequence[Candidate]) -> Iterator[np.ndarray]:
        return (self.target.predictions(m + self.shifts) for m in self.margins(candidates))

    def estimates(
        self, candidates: Sequence[Candidate], metric: Metric, false_positive_rate: float = 0.01
    ) -> Iterator[Estimate]:
        """Each candidate's metric, with an error that counts independent units."""
        for predictions in self.predictions(candidates):
            rows = self.labels, predictions, self.weights
            found = self.target.estimate(metric, *rows, false_positive_rate=false_positive_rate)
            yield found.by_unit(self.units)

    def losses(self, candidates: Sequence[Candidate]) -> list[float]:
        target, by_model = self.target, self.predictions(candidates)
        rows = ((self.labels, predictions, self.weights) for predictions in by_model)
        return [target.estimate(target.loss_metric, *each).value for each in rows]

    @contextmanager
    def pruner(self, penalty: Penalty, settings: SolverSettings) -> Iterator[Pruner]:
        """Opens a solver on each set of rows that fit."""
        loss, settings = self.target.loss, replace(settings, packs_all=self.is_large)
        with ExitStack() as stack:
            solvers = (open_solver(rows, penalty, settings, loss) for rows in self.fitting)
            problems = [Problem(stack.enter_context(solver), penalty) for solver in solvers]
            yield Pruner(problems, self.losses, self.target.loss_unit, is_large=self.is_large)


class HoldoutValidation(Validation):
    """One fold, whose fit is the model itself. The rows may lie on disk or on a cluster.

    `margins_of` gives the held-out rows' margins, from coefficients and intercepts.
    """

    def __init__(
        self,
        training: TrainingRows,
        margins_of: Callable[[sp.csr_matrix, np.ndarray], np.ndarray],
        labels: np.ndarray,
        weights: np.ndarray,
        shifts: Shifts = 0.0,
        target: Task = _CLASSES,
        units: np.ndarray | None = None,
        is_large: bool = False,
    ) -> None:
        self.units, self.is_large = units, is_large
        self.fitting, self._margins_of, self.target = [training], margins_of, target
        self.labels, self.weights, self.shifts = labels, weights, shifts

    def margins(self, candidates: Sequence[Candidate]) -> Iterator[np.ndarray]:
        at_once = min(MARGINS_AT_ONCE, MOST_MARGINS // max(1, len(self.labels)))
        together = max(1, at_once // len(candidates[0].solution.intercept))
        for first in range(0, len(candidates), together):  # one pass over the rows serves several
            group = [candidate.solution for candidate in candidates[first : first + together]]
            coefs = sp.vstack([solution.coef for solution in group])
            intercepts = np.concatenate([solution.intercept for solution in group])
            yield from np.hsplit(self._margins_of(coefs, intercepts), len(group))


class FoldValidation(Validation):
    """Folds of rows in memory. A row counts once, however many folds hold it out.

    Rows with equal `keys` make up one unit. `labels` are the `target`'s, if they differ from
    those that the solver fits.
    """

    fitting: Sequence[ArrayRows]

    def __init__(
        self,
        rows: ArrayRows,
        folds: Sequence[Fold],
        sample_weights: np.ndarray,
        shifts: Shifts = 0.0,
        target: Task = _CLASSES,
        keys: np.ndarray | None = None,
        labels: np.ndarray | None = None,
    ) -> None:
        self.folds, self.shifts, self.target = folds, shifts, target
        self.fitting = [rows, *(rows.subset(train) for train, _ in folds)]
        judged = np.concatenate([held for _, held in folds])
        self.units = units_of(judged if keys is None else keys[judged])
        self.labels = (rows.codes if labels is None else labels)[judged]
        self.weights = sample_weights[judged]
        self._held_out = [rows.X[held] for _, held in folds]

    def margins(self, candidates: Sequence[Candidate]) -> Iterator[np.ndarray]:
        return (self.out_of_fold(candidate.fits[1:]) for candidate in candidates)

    def out_of_fold(self, fits: Sequence[Solution]) -> np.ndarray:
        """The margins of the held-out rows, fold after fold, each under its own fold's fit."""
        pairs = zip(self._held_out, fits, strict=True)
        return np.concatenate([X @ fit.coef.toarray().T + fit.intercept for X, fit in pairs])
