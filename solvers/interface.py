"""What every solver of a penalised linear model offers, takes and returns."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral, Real
from typing import Literal, Protocol

import numpy as np
import scipy.sparse as sp

from lassoflow.core.errors import InputError
from lassoflow.solvers.outcome import Outcome
from lassoflow.solvers.penalty import Penalty

DEFAULT_MEMORY_BUDGET = 4 << 30
MOST_LANES = 16
SHORTEST_EPOCH, LONGEST_EPOCH = 10, 25  # steps between two passes over all the features
SLOPE_ROUNDING = 1e-13  # a slope below this share of its column's absolute sum counts as none

Arrays = Mapping[str, np.ndarray]
# Coefficients and intercepts, in the shapes that `Solution` gives them.
Weights = tuple[sp.csr_matrix, np.ndarray]


@dataclass(frozen=True)
class SolverSettings:
    """Every option of the solvers, apart from the penalty.

    Attributes
    ----------
    solver : "block" asks for block proximal steps even where LBFGS* would do.
    tol, max_passes : each C of a path stops this near its optimum, or after this many steps.
    gap, max_steps : refinement stops at this relative duality gap, or after this many steps.
    variant : binary solver. "paper" runs LBFGS* as published.
    memory_budget : bytes for the buffers whose size depends on the features.
    max_lanes : binary solver. Bounds the values of C that share a pass.
    interpolate : binary solver. Every other C of a long grid waits, and starts between its
        neighbours' results. That takes more passes but less work, so it pays in memory.
    first_epoch : binary solver. The fewest steps between full passes after a start from zero,
        whose working set soon goes stale. Few pay on wide sparse rows in memory.
    packs_all : binary solver. Fits under other penalties will follow, so tall rows are packed once
        with every column, and not again for each penalty that needs more of them.
    order, seed : block solver. Visit the features in "cyclic" or seeded "random" order.
    form : many classes. "reference" fixes the last class's weights at 0.
    """

    solver: Literal["auto", "block"] = "auto"
    fit_intercept: bool = True
    tol: float = 1e-3
    max_passes: int = 10_000
    gap: float = 1e-3
    max_steps: int = 200
    variant: Literal["default", "paper"] = "default"
    memory_budget: int = DEFAULT_MEMORY_BUDGET
    max_lanes: int = MOST_LANES
    interpolate: bool = True
    order: str = "cyclic"
    seed: int = 0
    form: str = "symmetric"
    first_epoch: int = SHORTEST_EPOCH
    packs_all: bool = False

    def __post_init__(self) -> None:
        # The messages use the names under which the estimators take these.
        for tolerance in self.tol, self.gap:
            if not isinstance(tolerance, Real) or not 0 <= tolerance < np.inf:
                raise InputError(f"tol must be a finite number, 0 or more, not {tolerance!r}")
        if not isinstance(self.max_steps, Integral) or self.max_steps < 1:
            raise InputError(f"max_iter must be a whole number above 0, not {self.max_steps!r}")
        for name, first, second in [
            ("variant", "default", "paper"),
            ("order", "cyclic", "random"),
            ("form", "symmetric", "reference"),
        ]:
            if (given := getattr(self, name)) not in (first, second):
                raise InputError(f"{name} must be {first!r} or {second!r}, not {given!r}")

    def loosened(self, tol: float) -> "SolverSettings":
        return replace(self, tol=max(self.tol, tol))

    def wants_blocks(self, penalty: Penalty) -> bool:
        """Whether the path takes block steps, where it would otherwise take LBFGS*."""
        return self.solver == "block" or self.order == "random" or penalty.is_l0


@dataclass(frozen=True)
class Solution:
    """One fitted model, with the penalty that it was solved under.

    Attributes
    ----------
    coef, intercept : sparse (1, features) and (1,) for the positive one of two classes, or else
        (classes, features) and (classes,).
    objective : loss plus penalty, divided by the number of rows.
    gap : the objective exceeds the optimum by at most this share of itself; None if not proved.
    outcome, steps : how the solver ended, and after how many steps.
    history : the objective along the way.
    aliases : (pairs, 2). A selected column, and a copy of it that was left out.
    """

    coef: sp.csr_matrix
    intercept: np.ndarray
    objective: float
    gap: float | None
    outcome: Outcome
    steps: int
    history: np.ndarray
    penalty: Penalty = field(default_factory=lambda: Penalty(1.0))
    aliases: np.ndarray = field(default_factory=lambda: np.empty((0, 2), np.int64))

    @property
    def weights(self) -> Weights:
        """`coef` and `intercept`, as a solver takes them for a start."""
        return self.coef, self.intercept

    @property
    def support(self) -> np.ndarray:
        """The columns in which any class has a weight."""
        columns = np.sort(self.coef.indices[self.coef.data != 0])  # far quicker than `np.unique`
        return columns[np.diff(columns, prepend=-1) > 0]

    def widened(self, columns: np.ndarray, width: int) -> "Solution":
        """The same model among `width` features, of which its own are these `columns`."""
        entries = self.coef.data, columns[self.coef.indices], self.coef.indptr
        coef = sp.csr_matrix(entries, (self.coef.shape[0], width))
        return replace(self, coef=coef, aliases=columns[self.aliases])


@dataclass(frozen=True)
class SolutionPath:
    """One model for each of n values of C. Indexing or iterating gives each as a `Solution`.

    Attributes
    ----------
    Cs : (n,).
    coefs, intercepts : sparse (n, features) and (n,). With K > 2 classes, each C has K rows.
    objectives : (n,). Loss plus penalty, divided by the number of rows.
    passes : reads of the rows; each serves all the values of C that are then running.
    outcomes, histories : for each C, how it ended, and its objective after each step.
    penalty : what the models share, apart from C.
    gaps : (n,). The relative duality gaps, or None if none was asked for.

    Examples
    --------
    >>> from lassoflow.solvers import logistic_path
    >>> path = logistic_path([[1, 0], [1, 1], [0, 1], [0, 0]] * 25, [1, 1, 0, 0] * 25, [0.01, 1])
    >>> path.coefs.shape, path[1].support.tolist()
    ((2, 2), [0])
    """

    Cs: np.ndarray
    coefs: sp.csr_matrix
    intercepts: np.ndarray
    objectives: np.ndarray
    passes: int
    outcomes: list[Outcome]
    histories: list[np.ndarray]
    penalty: Penalty = field(default_factory=lambda: Penalty(1.0))
    gaps: np.ndarray | None = None

    @classmethod
    def of(cls, solutions: Sequence[Solution], passes: int) -> "SolutionPath":
        """The path through these solutions."""
        return cls(
            np.array([solution.penalty.C for solution in solutions]),
            sp.vstack([solution.coef for solution in solutions], format="csr"),
            np.concatenate([solution.intercept for solution in solutions]),
            np.array([solution.objective for solution in solutions]),
            passes,
            [solution.outcome for solution in solutions],
            [solution.history for solution in solutions],
            solutions[0].penalty,
        )

    def __len__(self) -> int:
        return len(self.Cs)

    def __getitem__(self, k: int) -> Solution:
        rows = np.arange(len(self.intercepts)).reshape(len(self), -1)[k]
        history, penalty = self.histories[k], self.penalty.at(float(self.Cs[k]))
        weights, objective = (self.coefs[rows], self.intercepts[rows]), float(self.objectives[k])
        gap = None if self.gaps is None else float(self.gaps[k])
        return Solution(*weights, objective, gap, self.outcomes[k], len(history), history, penalty)

    def __iter__(self) -> Iterator[Solution]:
        return (self[k] for k in range(len(self)))

    def to_arrays(self) -> dict[str, np.ndarray]:
        """The stored format: plain arrays, for `numpy.savez`."""
        return {
            "Cs": self.Cs,
            "weights": self.coefs.data,
            "columns": self.coefs.indices,
            "indptr": self.coefs.indptr,
            "shape": np.array(self.coefs.shape),
            "intercepts": self.intercepts,
            "objectives": self.objectives,
            "passes": np.array(self.passes),
            "outcomes": np.array([str(outcome) for outcome in self.outcomes]),
            "histories": np.concatenate(self.histories),
            "history_ends": np.cumsum([len(history) for history in self.histories]),
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays, penalty: Penalty) -> "SolutionPath":
        """The path that `to_arrays` saved."""
        entries = arrays["weights"], arrays["columns"], arrays["indptr"]
        return cls(
            arrays["Cs"],
            sp.csr_matrix(entries, tuple(arrays["shape"])),
            arrays["intercepts"],
            arrays["objectives"],
            int(arrays["passes"]),
            [Outcome(outcome) for outcome in arrays["outcomes"]],
            np.split(arrays["histories"], arrays["history_ends"][:-1]),
            penalty,
        )


class Progress(Protocol):
    """A path while it is being solved. Arrays have an entry for each C that was asked for."""

    @property
    def passes(self) -> int: ...

    @property
    def finished(self) -> np.ndarray: ...

    @property
    def running(self) -> np.ndarray:
        """Whether each C has begun, and not finished."""

    @property
    def nnz(self) -> np.ndarray:
        """The number of features that each C uses so far."""

    def path(self) -> SolutionPath:
        """The models as they stand. Those that have not begun may be missing from its end."""

    def to_arrays(self) -> dict[str, np.ndarray]:
        """A checkpoint, which `Solver.path` takes as `resume`."""


# Called as the work goes on. It may return positions in Cs to give up.
Callback = Callable[[Progress], Iterable[int] | None]


class Solver(Protocol):
    """A method, bound to its training rows and settings. `dispatch.open_solver` picks one."""

    @property
    def n_rows(self) -> int: ...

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
        """Solve at each of rising `Cs`. One that is given up before it begins is left out.

        Results that are `known` at other rising values give each C a better start than one `start`.
        """

    def refine(self, penalty: Penalty, start: Weights | None = None) -> Solution:
        """Solve at one C, until a duality gap proves how near the optimum the result is."""

    def first_slopes(self, signs: np.ndarray | None = None) -> np.ndarray:
        """For each feature, the size of the loss's steepest slope in the model without features.

        It is 0 where the loss falls only in a direction that `signs` forbids.
        """

    def restrict(self, columns: np.ndarray) -> "Solver":
        """The same solver on only these rising columns, renumbered from 0."""

    def rough(self, n_rows: float, tol: float) -> "Solver":
        """The same solver on a `RowBlocks.sample`, whose paths may stop as early as at `tol`."""

    def imitating(self, weights: Weights, n_rows: float, tol: float) -> "Solver | None":
        """As `rough`, with this model's expected labels, which have no noise, for the sample's own.

        None if a sample would save little, and from a solver that takes only class codes.
        """

    def without(
        self, penalty: Penalty, start: Weights, groups: Sequence[np.ndarray]
    ) -> list[Solution]:
        """Solve at one C for each group of columns, with that group's weights held at zero."""

    def curvatures(self, weights: Weights) -> np.ndarray:
        """The loss's second derivative in each weight, less what the intercept would take up."""

    def hessian(self, weights: Weights) -> np.ndarray | None:
        """The matrix whose diagonal is `curvatures`, for few features. A solver may give None."""

    def associations(self) -> np.ndarray | None:
        """For each feature, the size of its weight in a model of it alone.

        None from a solver that takes no penalty factors, and if all labels are equal.
        """


def smallest_useful_C(solver: Solver, penalty: Penalty) -> float | None:
    """Below this C, no slope at the base rate reaches the penalty. None if none ever does."""
    slopes = solver.first_slopes(penalty.signs)
    factors = penalty.factors_of(np.arange(len(slopes)))
    steepest = np.max(slopes[factors > 0] / factors[factors > 0], initial=0)
    return float(max(penalty.l1_ratio, 1e-3) / steepest) if steepest else None
