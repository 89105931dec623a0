"""Block proximal gradient for one penalty: grow a working set, descend on it, certify."""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
import scipy.sparse as sp

from lassoflow.core.errors import InputError
from lassoflow.solvers.multinomial.certificate import lower_bound
from lassoflow.solvers.multinomial.kernels import Strengths
from lassoflow.solvers.multinomial.problem import MultinomialProblem, Weights
from lassoflow.solvers.multinomial.working_set import ROUNDING, WorkingSet, evaluate
from lassoflow.solvers.outcome import Outcome
from lassoflow.solvers.penalty import Penalty

FEWEST_NEWCOMERS = 500
SWEEPS_PER_STEP = 3
FIRST_DAMPING = 1e-3
STALL_STEPS = 5
L0_LONGEST_STEP = 64  # times 1/L: a weight is tried if such a step would move it off zero


@dataclass(frozen=True)
class L0Penalty:
    """The number of non-zero weights over C, added to the summed loss. Not convex."""

    C: float

    def __post_init__(self) -> None:
        Penalty(self.C)  # checks C


def named_penalty(name: str, C: float, l1_ratio: float) -> Penalty | L0Penalty:
    """Only "elasticnet" reads `l1_ratio`."""
    if name == "l0":
        return L0Penalty(C)
    ratios = {"l1": 1.0, "l2": 0.0, "elasticnet": l1_ratio}
    if name not in ratios:
        raise InputError(f"penalty must be 'l1', 'l2', 'elasticnet' or 'l0', not {name!r}")
    return Penalty(C, ratios[name])


@dataclass(frozen=True)
class BlockSettings:
    """How to visit the blocks, and when to stop.

    Attributes
    ----------
    tol : the relative duality gap to reach. Under L0, stop when an iteration over every promising
        weight lowers the objective by less than tol² of itself.
    max_iter : the limit on iterations, each a few sweeps and a Newton step on a new working set.
    certify : False skips the duality gap, and stops once an iteration lowers the objective by
        less than tol of itself. That takes under half the time.
    order : "cyclic", or "random" for uniformly drawn permutations.
    """

    tol: float = 1e-3
    max_iter: int = 500
    certify: bool = True
    order: str = "cyclic"
    seed: int = 0

    def __post_init__(self) -> None:
        if not isinstance(self.tol, Real) or not 0 <= self.tol < np.inf:
            raise InputError(f"tol must be a finite number, 0 or more, not {self.tol!r}")
        if not isinstance(self.max_iter, Integral) or self.max_iter < 1:
            raise InputError(f"max_iter must be a whole number above 0, not {self.max_iter!r}")
        if self.order not in ("cyclic", "random"):
            raise InputError(f"order must be 'cyclic' or 'random', not {self.order!r}")


@dataclass(frozen=True)
class MultinomialFit:
    """A solution. Objectives are divided by the number of rows."""

    coef: sp.csr_matrix  # K × d
    intercept: np.ndarray  # K
    objective: float
    gap: float | None  # duality gap over the objective; None under L0, or if not asked for
    outcome: Outcome
    steps: int
    history: np.ndarray  # the objective at the start and after each iteration


def solve_multinomial(
    problem: MultinomialProblem,
    penalty: Penalty | L0Penalty,
    coef: Any = None,
    intercept: np.ndarray | None = None,
    settings: BlockSettings | None = None,
) -> MultinomialFit:
    """Minimise the summed softmax loss plus `penalty`, from `coef` (K × d) and `intercept`.

    A start that is worse than predicting the class shares is ignored.
    """
    settings = settings or BlockSettings()
    descent = _Descent(problem, _strengths(penalty), problem.pack(coef, intercept), settings)
    outcome = None
    while outcome is None:
        descent.step()
        outcome = descent.verdict()
    return MultinomialFit(
        *problem.unpack(descent.point.weights),
        objective=descent.point.objective / problem.n_rows,
        gap=descent.gap if descent.certifies else None,
        outcome=outcome,
        steps=len(descent.history) - 1,
        history=np.array(descent.history) / problem.n_rows,
    )


def _strengths(penalty: Penalty | L0Penalty) -> Strengths:
    if isinstance(penalty, L0Penalty):
        return Strengths(1 / float(penalty.C), 0.0, 0.0)
    return Strengths(0.0, float(penalty.l1), float(penalty.l2))


class _Descent:
    """The state of one solve."""

    def __init__(
        self,
        problem: MultinomialProblem,
        strengths: Strengths,
        start: Weights,
        settings: BlockSettings,
    ) -> None:
        self.problem, self.strengths, self.settings = problem, strengths, settings
        starts = (evaluate(problem, strengths, weights) for weights in (start, problem.pack()))
        self.point = min(starts, key=lambda point: point.objective)
        self.history = [self.point.objective]
        self.certifies = settings.certify and not strengths.l0
        self.bound = 0.0
        self.damping = FIRST_DAMPING
        self.random = np.random.default_rng(settings.seed)

    @property
    def gap(self) -> float:
        return max(1 - self.bound / self.point.objective, 0.0) if self.point.objective else 0.0

    def step(self) -> None:
        """Choose a working set, sweep its blocks, and take a Newton step."""
        point = self.point._replace(weights=self._widened())
        working = WorkingSet(self.problem, self.strengths, point.weights.keys)
        order = self.random.permutation if self.settings.order == "random" else np.arange
        point = working.descend(point, [order(working.n_blocks) for _ in range(SWEEPS_PER_STEP)])
        self.point, in_full = working.accelerate(point, self.damping)
        self.damping = float(np.clip(self.damping * (0.25 if in_full else 8), 1e-12, 1.0))
        self.history.append(self.point.objective)

    def verdict(self) -> Outcome | None:
        """How the solve ends, or None to go on."""
        tol, out_of_steps = self.settings.tol, len(self.history) > self.settings.max_iter
        before, objective = self.history[-2:]
        settled = before - objective <= max(tol**2 if self.strengths.l0 else tol, ROUNDING) * before
        if settled and not self.certifies:
            return Outcome.CONVERGED
        if self.certifies and (settled or out_of_steps):
            wanted = (1 - tol) * objective
            bound = lower_bound(self.problem, self.strengths, self.point.probabilities, wanted)
            improved, self.bound = bound > self.bound, max(bound, self.bound)
            if self.gap <= tol:
                return Outcome.CONVERGED
            if not improved and self.history[-STALL_STEPS:][0] <= objective * (1 + ROUNDING):
                return Outcome.STALLED
        return Outcome.OUT_OF_STEPS if out_of_steps else None

    def _widened(self) -> Weights:
        """The non-zero weights and the intercepts, joined by the zeros that most want to move."""
        problem, (keys, values) = self.problem, self.point.weights
        kept = (values != 0) | (keys >= problem.first_intercept_key)
        keys, values = keys[kept], values[kept]
        parts = [keys, self._newcomers(keys)]
        if problem.reference is None and not self.strengths.l0:
            # A block that is mostly non-zero may gain from a shift, which needs all its classes.
            crowded = np.flatnonzero(2 * np.bincount(keys // problem.n_classes) > problem.n_classes)
            parts.append(np.ravel(crowded[:, None] * problem.n_classes + range(problem.n_classes)))
        merged = np.sort(np.concatenate(parts))
        merged = merged[np.diff(merged, prepend=-1) > 0]
        widened = np.zeros(len(merged))
        widened[np.searchsorted(merged, keys)] = values
        return Weights(merged, widened)

    def _newcomers(self, support: np.ndarray) -> np.ndarray:
        (l0, l1, _), lipschitz = self.strengths, self.problem.columns.lipschitz[:-1]
        threshold = np.sqrt(2 * l0 * lipschitz / L0_LONGEST_STEP) if l0 else l1
        keys, sizes = self.problem.steep_weights(self.point.probabilities, threshold)
        if not l1:
            return keys
        outside = ~np.isin(keys, support, assume_unique=True)
        keys, sizes = keys[outside], sizes[outside]
        room = max(len(support), FEWEST_NEWCOMERS)
        if len(keys) <= room:
            return keys
        gains = (sizes - l1) ** 2 / lipschitz[keys // self.problem.n_classes]
        return keys[np.argpartition(gains, -room)[-room:]]
