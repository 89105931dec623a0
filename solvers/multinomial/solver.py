"""The solver for any number of classes: LBFGS* for the path, and block steps for the proof."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from lassoflow.core.errors import InputError
from lassoflow.core.memory import memory_limit
from lassoflow.solvers.evaluation.metrics import to_probabilities
from lassoflow.solvers.interface import (
    SLOPE_ROUNDING,
    Arrays,
    Callback,
    Solution,
    SolutionPath,
    SolverSettings,
    Weights,
)
from lassoflow.solvers.multinomial.descent import solve
from lassoflow.solvers.multinomial.problem import BlockProblem, base_intercepts
from lassoflow.solvers.multinomial.search import SoftmaxSearch
from lassoflow.solvers.penalty import Penalty, steepness
from lassoflow.solvers.rows.rowblocks import RowBlocks
from lassoflow.solvers.starts import predicted

# The block steps' probabilities, their trial copies and scratch, for each row and class.
BYTES_PER_SCORE = 64


@dataclass(frozen=True)
class _SolvedSoFar:
    """The `Progress` of a path that is solved one C at a time."""

    solutions: list[Solution]
    n_Cs: int

    @property
    def passes(self) -> int:
        return sum(len(solution.history) - 1 for solution in self.solutions)

    @property
    def finished(self) -> np.ndarray:
        return np.arange(self.n_Cs) < len(self.solutions)

    @property
    def running(self) -> np.ndarray:
        return np.zeros(self.n_Cs, bool)

    @property
    def nnz(self) -> np.ndarray:
        counts = [len(solution.support) for solution in self.solutions]
        return np.pad(counts, (0, self.n_Cs - len(counts)))

    def path(self) -> SolutionPath:
        return SolutionPath.of(self.solutions, self.passes)

    def to_arrays(self) -> dict[str, np.ndarray]:
        return self.path().to_arrays()


class MultinomialSolver:
    """A `Solver` for any number of classes, and for L0. Its rows may lie on disk or on a cluster.

    Of two classes the first is the reference, so that one row of weights scores the second.
    """

    def __init__(self, rows: RowBlocks, n_classes: int, settings: SolverSettings) -> None:
        self.rows, self.n_classes, self.settings = rows, n_classes, settings
        if (needed := BYTES_PER_SCORE * n_classes * rows.n_rows) > (total := memory_limit()):
            raise InputError(
                f"{rows.n_rows:,} rows of {n_classes} classes need about {needed / 1e9:.3g} GB for "
                f"their probabilities, but there are {total / 1e9:.3g} GB: "
                "use fewer rows, or set data.positive to train one class against the rest"
            )
        self._labels, self._weights, _ = rows.responses
        self._class_mass = np.bincount(self._labels, self._weights, n_classes)

    @property
    def n_rows(self) -> int:
        return self.rows.n_rows

    def path(
        self,
        penalty: Penalty,
        Cs: Iterable[float],
        *,
        start: Weights | None = None,
        known: Sequence[Solution] = (),
        resume: Arrays | None = None,
        callback: Callback | None = None,
    ) -> SolutionPath:
        penalties = penalty.along(Cs)
        solutions = list(SolutionPath.from_arrays(resume, penalty)) if resume else []
        progress = _SolvedSoFar(solutions, len(penalties))
        weakest = max(penalties, key=lambda each: each.C)
        takes_lbfgs = self._takes_lbfgs(penalty)
        solve_at = self._search(weakest) if takes_lbfgs else self._descent(weakest, certify=False)
        for k in range(len(solutions), len(penalties)):
            if solutions and callback and k in (callback(progress) or ()):
                break
            if near := sorted([*known, *solutions], key=lambda fit: fit.penalty.C):
                # L0's weights jump along the path, so a line through them leads nowhere.
                start = predicted(solutions[-1:] or near if penalty.is_l0 else near, penalties[k].C)
            solutions.append(solve_at(penalties[k], start))
        return progress.path()

    def refine(self, penalty: Penalty, start: Weights | None = None) -> Solution:
        if start is None and self._takes_lbfgs(penalty):
            start = self._search(penalty)(penalty, None).weights
        return self._descent(penalty, certify=True)(penalty, start)

    def first_slopes(self, signs: np.ndarray | None = None) -> np.ndarray:
        totals = self._class_mass if self.settings.fit_intercept else np.ones(self.n_classes)
        errors = (self._labels[:, None] == np.arange(self.n_classes)) - totals / totals.sum()
        errors *= self._weights[:, None]
        if signs is None:
            spans = self.rows.products(np.arange(self.rows.n_features), errors)
            slopes = np.concatenate([np.abs(part, out=part).max(axis=1) for _, part in spans])
        else:  # there are two classes, and the weights are the second's
            slopes = steepness(self.rows.correlations(-errors[:, 1]), signs)
        return np.where(slopes > SLOPE_ROUNDING * self.rows.absolute_sums, slopes, 0)

    def restrict(self, columns: np.ndarray) -> "MultinomialSolver":
        return MultinomialSolver(self.rows.restrict(columns), self.n_classes, self.settings)

    def rough(self, n_rows: float, tol: float) -> "MultinomialSolver":
        rows, settings = self.rows.sample(n_rows), self.settings.loosened(tol)
        return MultinomialSolver(rows, self.n_classes, settings)

    def imitating(self, weights: Weights, n_rows: float, tol: float) -> None:
        return None

    def without(
        self, penalty: Penalty, start: Weights, groups: Sequence[np.ndarray]
    ) -> list[Solution]:
        (coef, intercept), found = start, []
        for group in groups:
            rest = np.setdiff1d(np.arange(self.rows.n_features), group)
            narrowed = coef[:, rest], intercept
            (fit,) = self.restrict(rest).path(penalty.only(rest), [penalty.C], start=narrowed)
            found.append(fit.widened(rest, self.rows.n_features))
        return found

    def curvatures(self, weights: Weights) -> np.ndarray:
        probabilities = to_probabilities(self.rows.margins(*weights))[:, -len(weights[1]) :]
        by_row = self._weights[:, None] * probabilities * (1 - probabilities)
        every = np.arange(self.rows.n_features)
        sums, squares = (
            np.vstack([part for _, part in self.rows.products(every, by_row, squared=squared)])
            for squared in (False, True)
        )
        return np.maximum(squares - sums**2 / np.maximum(by_row.sum(axis=0), 1e-300), 0).T

    def hessian(self, weights: Weights) -> None:
        return None

    def associations(self) -> None:
        return None

    def _takes_lbfgs(self, penalty: Penalty) -> bool:
        """Whether LBFGS* can solve it, and has not been turned down."""
        return self.settings.fit_intercept and not self.settings.wants_blocks(penalty)

    def _search(self, weakest: Penalty) -> Callable[[Penalty, Weights | None], Solution]:
        search = SoftmaxSearch(self.rows, self.n_classes, weakest, self.settings)
        empty = sp.csr_matrix((self.n_classes, self.rows.n_features))
        cold = empty, base_intercepts(self._class_mass)
        return lambda penalty, start: search.solve(penalty, start or cold)

    def _descent(
        self, weakest: Penalty, *, certify: bool
    ) -> Callable[[Penalty, Weights | None], Solution]:
        count, settings = self.n_classes, self.settings
        reference = 0 if count == 2 else count - 1 if settings.form == "reference" else None
        problem = BlockProblem(self.rows, weakest, count, settings.fit_intercept, reference)
        first = int(count == 2)  # the reference's row of zeros is left out

        def solve_at(penalty: Penalty, start: Weights | None) -> Solution:
            if first and start:
                start = sp.vstack([0 * start[0], start[0]]), np.append(0, start[1])
            fit = solve(problem, penalty, problem.pack(*start or ()), settings, certify=certify)
            return replace(fit, coef=fit.coef[first:], intercept=fit.intercept[first:])

        return solve_at
