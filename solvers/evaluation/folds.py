"""Cross-validation: drawing folds, and scoring each fold's held-out rows."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lassoflow.solvers.dispatch import open_solver
from lassoflow.solvers.evaluation.metrics import Estimate
from lassoflow.solvers.interface import Solution, SolverSettings
from lassoflow.solvers.penalty import Penalty
from lassoflow.solvers.pruning import Problem
from lassoflow.solvers.rows.arrays import ArrayRows

# The rows to train on, and those to hold out.
Fold = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Folds:
    """Rows in memory, and folds of them. With repeats, a row is held out more than once."""

    rows: ArrayRows
    folds: Sequence[Fold]

    @cached_property
    def held_out(self) -> np.ndarray:
        """The rows that each fold holds out, one fold after another."""
        return np.concatenate([held for _, held in self.folds])

    @contextmanager
    def problems(self, penalty: Penalty, settings: SolverSettings) -> Iterator[list[Problem]]:
        """On all the rows, and then on each fold's training rows."""
        with ExitStack() as stack:
            every = [self.rows, *(self.rows.subset(train) for train, _ in self.folds)]
            solvers = (stack.enter_context(open_solver(rows, penalty, settings)) for rows in every)
            yield [Problem(solver, penalty) for solver in solvers]

    def margins(self, fits: Sequence[Solution]) -> np.ndarray:
        """Of the `held_out` rows, each under its own fold's fit."""
        pairs = zip(self._matrices, fits, strict=True)
        return np.concatenate([X @ fit.coef.toarray().T + fit.intercept for X, fit in pairs])

    def by_row(self, estimate: Estimate) -> Estimate:
        """An estimate on the `held_out` rows, whose error counts a repeated row as one."""
        return replace(estimate, influence=np.bincount(self.held_out, estimate.influence))

    @cached_property
    def _matrices(self) -> list:
        return [self.rows.X[held] for _, held in self.folds]


def dealt(
    codes: np.ndarray, groups: np.ndarray, count: int, random: np.random.Generator
) -> list[Fold]:
    """Random folds that keep each group whole, and share out each class evenly."""
    _, firsts, group = np.unique(groups, return_index=True, return_inverse=True)
    order = random.permutation(len(firsts))
    order = order[np.argsort(codes[firsts[order]], kind="stable")]
    fold = (np.argsort(order) % count)[group]
    return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in np.unique(fold)]


def forward(times: np.ndarray, count: int, gap: float) -> list[Fold]:
    """The later half of the rows in spans of time, each learned from the rows `gap` before it."""
    starts = np.unique(np.quantile(times, 0.5 + np.arange(count) / (2 * count), method="lower"))
    return [
        (np.flatnonzero(times < start - gap), np.flatnonzero((start <= times) & (times < end)))
        for start, end in zip(starts, [*starts[1:], np.inf], strict=True)
    ]
