"""One set of rows under a penalty: its fits over all features, or over the strongest of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lassoflow.solvers.interface import Solution, Solver, Weights
from lassoflow.solvers.penalty import Penalty

EXACT = 512  # up to so many features, pruning allows for how they stand in for each other
# Under 1, since the fit of a rare feature flattens the loss at its own weight.
_CURVATURE_POWER = 0.85
# Added to each association, so that a feature that tells nothing alone can still enter.
_LEAST_ASSOCIATION = 0.3
_FEWEST_SAMPLED = 50_000
_COSTLY_WEIGHTS = 1000
# On separable rows the objective nears 0, and a share of it takes hundreds of passes that no
# validation loss shows. So a costly model may stop this many nats short.
_COSTLY_SLACK, _LEAST_OBJECTIVE = 2e-4, 0.01


class Method(NamedTuple):
    """How a model was found, which says what problem its weights solve, apart from C."""

    l1_ratio: float
    label_aware: bool = False
    pruned: bool = False

    def __str__(self) -> str:
        names: dict[float, str] = {1: "L1", 0: "L2"}
        kind = "pruned" if self.pruned else names.get(self.l1_ratio, "elastic net")
        return f"{kind}, label-aware" if self.label_aware else kind


class Candidate(NamedTuple):
    """A model, followed in `fits` by the same one fitted on the rows of each fold, if any."""

    method: Method
    fits: tuple[Solution, ...]
    loss: float = np.nan  # on held-out rows

    @property
    def solution(self) -> Solution:
        return self.fits[0]

    @property
    def nnz(self) -> int:
        return len(self.solution.support)


@dataclass(frozen=True)
class Problem:
    """A solver with the user's own penalty. One that it leaves unpenalised is never pruned."""

    solver: Solver
    penalty: Penalty

    @cached_property
    def label_factors(self) -> np.ndarray | None:
        """Penalty factors that are light where a feature tells the classes apart by itself."""
        if (associations := self.solver.associations()) is None:
            return None
        given = 1 if self.penalty.factors is None else self.penalty.factors
        return given / (associations + _LEAST_ASSOCIATION)

    def under(self, method: Method) -> "View":
        factors = self.label_factors if method.label_aware else self.penalty.factors
        return View(self.solver, replace(self.penalty, l1_ratio=method.l1_ratio, factors=factors))

    def repeat(self, steps: Sequence[Candidate], start: Solution | None = None) -> Solution:
        """Finds a model as `steps` were found on other rows: by their values of C and their sizes.

        The first step is solved over all features, from any `start`, and each later one prunes the
        one before it.
        """
        view = self.under(steps[0].method)
        (fit,) = view.path([steps[0].solution.penalty.C], start)
        for step in steps[1:]:
            view = view.strongest(fit, step.nnz)
            (fit,) = view.path([step.solution.penalty.C], fit)
        return fit

    def refine(self, method: Method, found: Solution) -> Solution:
        """The certified optimum: over all features or, once pruned, over those that were kept."""
        view = self.under(method)
        view = view.only(found.support, found) if method.pruned else view
        penalty = view.penalty.at(found.penalty.C)
        return view.widened(view.solver.refine(penalty, view.narrowed(found)))


@dataclass(frozen=True)
class View:
    """A problem over some of the `width` features. Solutions come and go at the full width."""

    solver: Solver
    penalty: Penalty
    columns: np.ndarray | None = None
    width: int = 0
    imitates: bool = False  # whether a model's expected labels have replaced the rows' own

    def only(self, columns: np.ndarray, like: Solution) -> "View":
        places = columns if self.columns is None else np.searchsorted(self.columns, columns)
        penalty = self.penalty.only(places)
        solver, width = self.solver.restrict(places), like.coef.shape[1]
        return View(solver, penalty, columns, width, self.imitates)

    def strongest(self, fit: Solution, size: int, within: "View | None" = None) -> "View":
        """Only the features without which the loss of `fit` would rise most: of it, or `within`."""
        if not fit.coef.nnz:
            return self
        view = self.only(fit.support, fit) if self.columns is None else self
        assert view.columns is not None
        weights, size = view.narrowed(fit), min(size, len(fit.support))
        coef, factors = weights[0].toarray(), view.penalty.factors_of(np.arange(len(view.columns)))
        if len(factors) <= EXACT and (hessian := view.solver.hessian(weights)) is not None:
            hessian += np.diag(view.penalty.at(fit.penalty.C).l2 * factors)
            kept = survivors(coef[0], hessian, factors == 0, size)
        else:
            importances = np.sum(coef**2 * view.solver.curvatures(weights) ** _CURVATURE_POWER, 0)
            kept = np.argsort(np.where(factors == 0, -np.inf, -importances), kind="stable")[:size]
        return (within or view).only(view.columns[np.sort(kept)], fit)

    def rough(self, n_rows: float = np.inf, tol: float = 0.0) -> "View":
        return replace(self, solver=self.solver.rough(max(n_rows, _FEWEST_SAMPLED), tol))

    def imitating(self, fit: Solution, n_rows: float, tol: float = 0.0) -> "View | None":
        """On a sample, with the expected labels of `fit`, unless it has another model's already."""
        if self.imitates:
            return self.rough(n_rows, tol)
        solver = self.solver.imitating(self.narrowed(fit), max(n_rows, _FEWEST_SAMPLED), tol)
        return replace(self, solver=solver, imitates=True) if solver else None

    def without(self, fit: Solution, groups: Sequence[np.ndarray], C: float) -> list[Solution]:
        assert self.columns is not None
        places = [np.flatnonzero(np.isin(self.columns, group)) for group in groups]
        fits = self.solver.without(self.penalty.at(C), self.narrowed(fit), places)
        return [*map(self.widened, fits)]

    def path(self, Cs: Sequence[float], start: Solution | None) -> list[Solution]:
        weights, solver = self.narrowed(start) if start else None, self.solver
        if start and is_costly(start):
            solver = solver.rough(np.inf, _COSTLY_SLACK / max(start.objective, _LEAST_OBJECTIVE))
        return [self.widened(fit) for fit in solver.path(self.penalty, Cs, start=weights)]

    def narrowed(self, fit: Solution) -> Weights:
        return fit.weights if self.columns is None else (fit.coef[:, self.columns], fit.intercept)

    def widened(self, fit: Solution) -> Solution:
        return fit if self.columns is None else fit.widened(self.columns, self.width)


def is_costly(fit: Solution) -> bool:
    """Many classes have no lanes, so every further value of C costs as much as the first."""
    return len(fit.intercept) > 1 and fit.coef.nnz > _COSTLY_WEIGHTS


def survivors(
    weights: np.ndarray, hessian: np.ndarray, forced: np.ndarray, size: int
) -> np.ndarray:
    """The `size` features left by dropping, one by one, that which a quadratic model misses least.

    After each, the other weights move to make up for it, as in Optimal Brain Surgeon. As the
    weakest goes, none that could have gone instead moves past zero, so signs need no care here.
    """
    left = np.flatnonzero((weights != 0) | forced)
    scales = np.sqrt(np.maximum(hessian.diagonal()[left], 1e-300))
    correlations = hessian[np.ix_(left, left)] / scales / scales[:, None]
    inverse = np.linalg.inv(correlations + 1e-9 * np.eye(len(left)))  # copies make it singular
    weights, is_kept = weights[left] * scales, np.ones(len(left), bool)
    for _ in range(len(left) - max(size, int(forced.sum()))):
        free = np.flatnonzero(is_kept & ~forced[left])
        weakest = free[np.argmin(weights[free] ** 2 / inverse[free, free])]
        moves = inverse[weakest] / inverse[weakest, weakest]
        weights, inverse = (
            weights - weights[weakest] * moves,
            inverse - np.outer(inverse[weakest], moves),
        )
        is_kept[weakest] = False
    return left[is_kept]
