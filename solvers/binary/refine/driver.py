"""Coordinate descent from a warm start, until a duality gap over all features certifies it."""

import numpy as np
import scipy.sparse as sp

from lassoflow.solvers.binary.refine.certificate import (
    balance,
    lower_bound,
    repaired_dual,
    repaired_in_sample,
)
from lassoflow.solvers.binary.refine.kernels import QuadraticModel, column_dots
from lassoflow.solvers.binary.refine.newton import Iterate, Subproblem, newton_step
from lassoflow.solvers.interface import Solution, SolverSettings, Weights
from lassoflow.solvers.outcome import Outcome
from lassoflow.solvers.penalty import Penalty, steepness, within_signs
from lassoflow.solvers.rows.rowblocks import RowBlocks

_NEAR_BOUND = 0.8
_GROWTH, _LEAST_GROWTH = 2, 2000
_FIRST_SWEEPS, _MOST_SWEEPS = 8, 2048
# The working set is solved a little further than asked, for what the other features may cost.
_INNER_SHARE = 0.95
_STALLS = 3
# Steps on so many entries are dear, and a search often meets so loose a gap without any.
_COSTLY_ENTRIES, _LOOSE_GAP = 3_000_000, 1e-4
# Tall rows are repaired in a sample: this share of them, and so many more for each violation.
_SAMPLED_SHARE, _ROWS_A_VIOLATION, _MOST_SAMPLES = 1 / 32, 8, 3
_FEWEST_ROWS_A_WEIGHT = 50


def refine(
    rows: RowBlocks,
    penalty: Penalty,
    start: Weights,
    settings: SolverSettings,
    in_sample: bool = False,
) -> Solution:
    """Take Newton steps from `start` until the duality gap is `settings.gap`.

    With `in_sample`, it first tries to certify the start by repairs in a sample of the rows.
    """
    refinement = _Refinement(rows, penalty, start, settings.fit_intercept)
    return (in_sample and refinement.as_it_is(settings.gap)) or refinement.solve(settings)


def suits_a_sample(rows: RowBlocks, penalty: Penalty, start: Weights, gap: float) -> bool:
    """Whether a copy of the start's columns would be costly, and few rows can stand for all."""
    used, is_penalised = (
        np.unique(start[0].indices),
        penalty.factors is None or penalty.factors.all(),
    )
    is_tall = rows.is_tall and rows.n_rows >= _FEWEST_ROWS_A_WEIGHT * len(used)
    if not (is_tall and is_penalised and gap >= _LOOSE_GAP):
        return False
    stats = rows.stats(rows.units.standard_penalty(penalty))
    return stats.only(used).counts.sum() >= _COSTLY_ENTRIES


class _Refinement:
    """Per-feature arrays follow `stats`. Other columns are too small to enter the model."""

    def __init__(
        self, rows: RowBlocks, penalty: Penalty, start: Weights, fit_intercept: bool
    ) -> None:
        self.users_penalty, penalty = penalty, rows.units.standard_penalty(penalty)
        coef, (intercept,) = rows.units.standard_weights(start)
        self.rows, self.penalty, self.fit_intercept = rows, penalty, fit_intercept
        self.stats = rows.stats(penalty)
        self.columns = self.stats.columns
        self.factors = penalty.factors_of(self.columns)
        # Under L1 one copy of a column is enough; descent would share the weight among several.
        entries = np.arange(len(self.columns))
        self.representatives = (
            entries if penalty.l2 else self.stats.representatives(penalty.factors, penalty.signs)
        )
        self.eligible = self.representatives == entries
        used = np.isin(coef.indices, self.columns, kind="table")
        order = np.argsort(coef.indices[used])
        self.members = np.searchsorted(self.columns, coef.indices[used][order])
        weights = coef.data[used][order].astype(np.float64)
        weights = within_signs(weights, penalty.signs_of(self.columns[self.members]))
        margins = rows.margins(self._as_row(self.members, weights), np.array([intercept]))[:, 0]
        self.point = Iterate(weights, float(intercept), margins)
        if rows.is_hopeless(rows.summed_loss.value(margins), fit_intercept):
            intercept = rows.null_intercept * fit_intercept
            self.point = Iterate(0 * weights, intercept, np.full_like(margins, intercept))
        self.rng = np.random.default_rng(0)
        self.steps, self.sweeps, self.stalls = 0, _FIRST_SWEEPS, 0
        self.is_shifted, self.history = False, list[float]()

    def solve(self, settings: SolverSettings) -> Solution:
        tol, max_steps = settings.gap, settings.max_steps
        self._admit(self._steepness(), is_first=True)
        self.problem = self._subproblem()
        bound, may_do = 0.0, len(self.problem.X.rows) >= _COSTLY_ENTRIES and tol >= _LOOSE_GAP
        while True:
            gradients = self._descend(tol * _INNER_SHARE, max_steps, repair_first=may_do)
            correlations = steepness(self.rows.correlations(gradients), self.penalty.signs)
            if self.is_shifted:  # the shifted copies give the same sums with less rounding
                dots = column_dots(*self.problem.arrays, gradients)
                correlations[self.columns[self.members]] = steepness(dots, self.problem.signs)
            bound = max(bound, self._bound(gradients, correlations))
            objective = self.problem.objective(self.point)
            gap = max(0.0, 1 - bound / objective) if objective else 0.0
            if gap <= tol:
                return self._result(objective, gap, Outcome.CONVERGED)
            if self.steps >= max_steps:
                return self._result(objective, gap, Outcome.OUT_OF_STEPS)
            if may_do := self._admit(np.maximum(self._steepness(), correlations[self.columns])):
                del self.problem  # the old copy of the columns makes room for the new
                self.problem, self.stalls = self._subproblem(), 0
            elif self.stalls >= _STALLS:
                return self._result(objective, gap, Outcome.STALLED)

    def as_it_is(self, tol: float) -> Solution | None:
        """The start, if a few reads of the rows can certify it. That spares a copy by columns."""
        rows, point, penalty = self.rows, self.point, self.penalty
        cost = penalty.value(point.weights, self.factors[self.members])
        objective = rows.summed_loss.value(point.margins) + cost
        gradients = rows.summed_loss.gradients(point.margins)
        # To scale a dual point down by some share costs its bound that share of the penalty.
        slack = tol * objective / max(4 * cost, tol * objective, 1e-300)
        correlations = rows.correlations(gradients)
        for _ in range(_MOST_SAMPLES):
            self._repair_in_sample(gradients, correlations[self.columns], slack)
            if self.fit_intercept:
                balance(gradients)
            correlations = rows.correlations(gradients)
            bound = self._bound(gradients, steepness(correlations, penalty.signs))
            if (gap := max(0.0, 1 - bound / objective) if objective else 0.0) <= tol:
                return self._result(objective, gap, Outcome.CONVERGED)
        return None

    def _repair_in_sample(
        self, gradients: np.ndarray, correlations: np.ndarray, slack: float
    ) -> None:
        rows, penalty, weights = self.rows, self.penalty, np.zeros(len(self.columns))
        weights[self.members] = self.point.weights
        sizes = steepness(correlations, penalty.signs_of(self.columns))
        bounds = (penalty.l1 + penalty.l2 * np.abs(weights)) * self.factors
        violating = np.flatnonzero(sizes > (1 + slack / 2) * bounds)
        # As a model's margin, each row's chance gives every violating column rows of its own.
        by_column = self._as_row(violating, _ROWS_A_VIOLATION / self.stats.counts[violating])
        chances = rows.margins(by_column, np.array([_SAMPLED_SHARE]))[:, 0]
        marks = self.rng.random(rows.n_rows, np.float32) < chances
        sample = rows.marked(marks)
        counts = sample.counts(self.columns)
        # The repairs of others could push a column past its bound, the more so the commoner it is.
        is_near = (sizes >= _NEAR_BOUND * bounds) | (counts >= _ROWS_A_VIOLATION)
        if not len(near := np.flatnonzero(is_near & (counts > 0))):
            return
        counts = counts[near]
        X, signs = sample.fetch(self.columns[near], counts), penalty.signs_of(self.columns[near])
        terms = penalty, self.factors[near], signs, self.fit_intercept
        problem = Subproblem(X, sample.summed_loss, *terms)
        point = Iterate(weights[near], self.point.intercept, self.point.margins[marks])
        known = gradients[marks], correlations[near], gradients.sum()
        gradients[marks] = repaired_in_sample(problem, point, *known, slack, self.rng)

    def _steepness(self) -> np.ndarray:
        """The size of the loss's gradient in each weight, if its sign lets it follow."""
        gradients = self.rows.summed_loss.gradients(self.point.margins)
        return steepness(self.rows.correlations(gradients), self.penalty.signs)[self.columns]

    def _bound(self, gradients: np.ndarray, correlations: np.ndarray) -> float:
        """The bound from every column's correlation, so that it does not rely on the screening."""
        penalty = self.penalty
        limits = penalty.l1 * (1 if penalty.factors is None else penalty.factors)
        violating = np.flatnonzero(correlations > limits)
        loss, factors = self.rows.summed_loss, penalty.factors_of(violating)
        return lower_bound(loss, gradients, correlations[violating], penalty, factors)

    def _admit(self, correlations: np.ndarray, is_first: bool = False) -> bool:
        """Widen the working set if a feature outside it violates its bound."""
        bounds = self.penalty.l1 * self.factors
        outside = np.ones(len(bounds), bool)
        outside[self.members] = False
        violating = outside & (correlations > bounds)
        if not is_first and not (violating & self.eligible).any():
            # Columns merged as copies may differ in their last digits, which a tiny gap can see.
            worst = np.max(correlations[~outside] - bounds[~outside], initial=0)
            violating &= correlations - bounds > worst + 1e-12 * bounds
            if not violating.any():
                return False
            self.eligible |= violating
        newcomers = np.flatnonzero(outside & self.eligible & (correlations >= _NEAR_BOUND * bounds))
        surplus = len(newcomers) - max(_LEAST_GROWTH, _GROWTH * len(self.members))
        if surplus > 0:
            excess = (correlations - bounds)[newcomers]
            newcomers = newcomers[np.argpartition(excess, surplus)[surplus:]]
        weights = np.zeros(len(bounds))
        weights[self.members] = self.point.weights
        outside[newcomers] = False
        self.members = np.flatnonzero(~outside | (self.factors == 0))
        self.point = Iterate(weights[self.members], self.point.intercept, self.point.margins)
        return True

    def _subproblem(self) -> Subproblem:
        X = self.rows.fetch(self.columns[self.members], self.stats.counts[self.members])
        centres = self.stats.centres(self.members) * self.fit_intercept
        if X.values is not None:
            for j in np.flatnonzero(centres):
                X.values[X.indptr[j] : X.indptr[j + 1]] -= X.values.dtype.type(centres[j])
                self.is_shifted = True
        loss, factors = self.rows.summed_loss, self.factors[self.members]
        signs = self.penalty.signs_of(self.columns[self.members])
        return Subproblem(X, loss, self.penalty, factors, signs, self.fit_intercept)

    def _as_row(self, members: np.ndarray, weights: np.ndarray) -> sp.csr_matrix:
        entries = weights, self.columns[members], [0, len(members)]
        return sp.csr_matrix(entries, (1, self.rows.n_features))

    def _descend(self, tol: float, max_steps: int, repair_first: bool) -> np.ndarray:
        """Step until the working set's own gap is `tol`, or for a while. Returns the dual.

        A start, or newcomers, may spoil only the dual point, which a repair mends without a step.
        """
        problem, model = self.problem, self.problem.model_at(self.point)
        if repair_first and (dual := self._certificate(model, tol)) is not None:
            return dual
        while True:
            before = problem.objective(self.point)
            self.point, length = newton_step(problem, self.point, model, self.sweeps, self.rng)
            self.steps += 1
            objective = problem.objective(self.point)
            self.history.append(objective)
            decrease = 1 - objective / before if before else 0.0
            self.stalls = self.stalls + 1 if decrease < 1e-15 else 0
            model = problem.model_at(self.point)
            last = self.steps >= max_steps or self.stalls >= _STALLS
            if last or decrease < tol:
                dual = self._certificate(model, tol, insist=last)
                if dual is not None:
                    return dual
            if length == 1:
                self.sweeps = min(2 * self.sweeps, _MOST_SWEEPS)

    def _certificate(
        self, model: QuadraticModel, tol: float, insist: bool = False
    ) -> np.ndarray | None:
        """A dual point that proves `tol` on the working set or, if we insist, the best found."""
        target = (1 - tol) * self.problem.objective(self.point)
        sweeps = 2 * self.sweeps
        dual, bound = repaired_dual(self.problem, self.point, model, target, sweeps, self.rng)
        return dual if insist or bound >= target else None

    def _result(self, objective: float, gap: float, outcome: Outcome) -> Solution:
        used = np.flatnonzero(self.point.weights)
        selected = np.zeros(len(self.columns), bool)
        selected[self.members[used]] = True
        copies = np.flatnonzero(selected[self.representatives] & ~selected)
        coef = self._as_row(self.members[used], self.point.weights[used])
        intercept = self.point.intercept
        if self.is_shifted:  # the margins hold for the columns as given, but the intercept does not
            left = self.point.margins - self.rows.margins(coef, np.zeros(1))[:, 0]
            intercept = np.average(left, weights=self.rows.responses.weights)
        divisor = self.rows.n_rows / self.rows.units.objective
        return Solution(
            *self.rows.units.users_weights((coef, np.array([intercept], np.float64))),
            objective / divisor,
            gap,
            outcome,
            self.steps,
            np.array(self.history) / divisor,
            self.users_penalty,
            aliases=self.columns[np.column_stack([self.representatives[copies], copies])],
        )
