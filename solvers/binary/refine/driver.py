"""Coordinate descent from a warm start, until a duality gap over all features certifies it."""

import numpy as np
import scipy.sparse as sp

from lassoflow.solvers.binary.refine.certificate import lower_bound, repaired_dual
from lassoflow.solvers.binary.refine.kernels import QuadraticModel, column_dots
from lassoflow.solvers.binary.refine.newton import Iterate, Subproblem, newton_step
from lassoflow.solvers.interface import Solution, SolverSettings, Weights
from lassoflow.solvers.loss import logistic_slopes
from lassoflow.solvers.outcome import Outcome
from lassoflow.solvers.penalty import Penalty
from lassoflow.solvers.rows.rowblocks import RowBlocks

_NEAR_BOUND = 0.8
_GROWTH, _LEAST_GROWTH = 2, 2000
_FIRST_SWEEPS, _MOST_SWEEPS = 8, 2048
# The working set is solved a little further than asked, for what the other features may cost.
_INNER_SHARE = 0.95
_STALLS = 3


def refine(rows: RowBlocks, penalty: Penalty, start: Weights, settings: SolverSettings) -> Solution:
    """Take Newton steps from `start` until the duality gap is `settings.gap`."""
    return _Refinement(rows, penalty, start, settings.fit_intercept).solve(settings)


class _Refinement:
    """Per-feature arrays follow `stats`. The other columns are too small to violate a bound."""

    def __init__(
        self, rows: RowBlocks, penalty: Penalty, start: Weights, fit_intercept: bool
    ) -> None:
        coef, (intercept,) = start
        self.rows, self.penalty, self.fit_intercept = rows, penalty, fit_intercept
        self.stats = rows.stats(penalty)
        self.columns = self.stats.columns
        self.factors = penalty.factors_of(self.columns)
        # Under L1 one copy of a column is enough; descent would share the weight among several.
        own = np.arange(len(self.columns))
        self.representatives = own if penalty.l2 else self.stats.representatives(penalty.factors)
        self.eligible = self.representatives == own
        used = np.isin(coef.indices, self.columns, kind="table")
        order = np.argsort(coef.indices[used])
        self.members = np.searchsorted(self.columns, coef.indices[used][order])
        weights = coef.data[used][order].astype(np.float64)
        margins = rows.margins(self._as_row(self.members, weights), np.array([intercept]))[:, 0]
        self.point = Iterate(weights, float(intercept), margins)
        self.rng = np.random.default_rng(0)
        self.steps, self.sweeps, self.stalls = 0, _FIRST_SWEEPS, 0
        self.is_shifted, self.history = False, list[float]()

    def solve(self, settings: SolverSettings) -> Solution:
        signed, tol, max_steps = self.rows.signed_weights, settings.gap, settings.max_steps
        self._admit(self._correlations(logistic_slopes(signed, self.point.margins)))
        self.problem = self._subproblem()
        bound, widened = 0.0, False
        while True:
            slopes = self._descend(tol * _INNER_SHARE, max_steps, repair_first=widened)
            correlations = self._correlations(slopes)
            if self.is_shifted:  # the shifted copies give the same sums with less rounding
                correlations[self.members] = np.abs(column_dots(*self.problem.arrays, slopes))
            bound = max(
                bound, lower_bound(signed, slopes, correlations, self.penalty, self.factors)
            )
            objective = self.problem.objective(self.point)
            gap = max(0.0, 1 - bound / objective)
            if gap <= tol:
                return self._result(objective, gap, Outcome.CONVERGED)
            if self.steps >= max_steps:
                return self._result(objective, gap, Outcome.OUT_OF_STEPS)
            own = self._correlations(logistic_slopes(signed, self.point.margins))
            if widened := self._admit(np.maximum(own, correlations)):
                del self.problem  # the old copy of the columns makes room for the new
                self.problem, self.stalls = self._subproblem(), 0
            elif self.stalls >= _STALLS:
                return self._result(objective, gap, Outcome.STALLED)

    def _correlations(self, slopes: np.ndarray) -> np.ndarray:
        return np.abs(self.rows.correlations(slopes)[self.columns])

    def _admit(self, correlations: np.ndarray) -> bool:
        """Widen the working set if a feature outside it violates its bound."""
        bounds = self.penalty.l1 * self.factors
        outside = np.ones(len(bounds), bool)
        outside[self.members] = False
        violating = outside & (correlations > bounds)
        if self.steps and not (violating & self.eligible).any():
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
        offsets = self.stats.offsets(self.members) * self.fit_intercept
        if X.values is not None:
            for j in np.flatnonzero(offsets):
                X.values[X.indptr[j] : X.indptr[j + 1]] -= X.values.dtype.type(offsets[j])
                self.is_shifted = True
        signed, factors = self.rows.signed_weights, self.factors[self.members]
        return Subproblem(X, signed, self.penalty, factors, self.fit_intercept)

    def _as_row(self, members: np.ndarray, weights: np.ndarray) -> sp.csr_matrix:
        entries = weights, self.columns[members], [0, len(members)]
        return sp.csr_matrix(entries, (1, self.rows.n_features))

    def _descend(self, tol: float, max_steps: int, repair_first: bool) -> np.ndarray:
        """Step until the working set's own gap is `tol`, or for a while. Returns the dual.

        Newcomers may have spoilt only the dual point, which a repair mends without a step.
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
            decrease = 1 - objective / before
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
            intercept = np.average(left, weights=np.abs(self.rows.signed_weights))
        return Solution(
            coef,
            np.array([intercept], np.float64),
            objective / self.rows.n_rows,
            gap,
            outcome,
            self.steps,
            np.array(self.history) / self.rows.n_rows,
            self.penalty,
            aliases=self.columns[np.column_stack([self.representatives[copies], copies])],
        )
