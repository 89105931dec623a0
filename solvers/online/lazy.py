"""SGD and FoBoS with an elastic-net penalty, touching only each row's non-zero features.

Step t shrinks every weight by |w| ← max(aₜ·|w| − cₜ, 0). With P = a₁⋯aₜ and B = Σ c/P, a weight
that was current at step ψ is now worth P·max(|w|/P(ψ) + B(ψ) − B, 0). So the table holds
sgn(w)·(|w|/P(ψ) + B(ψ)), which no shrink changes: catching up is one subtraction and one product,
and neither ψ nor the past values of P and B need to be kept.
"""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from lassoflow.core.errors import InputError
from lassoflow.core.kernels import kernel
from lassoflow.solvers.losses.logistic import loss_and_error
from lassoflow.solvers.online.state import OnlineState, Rows, check_rate, fetch_ahead
from lassoflow.solvers.rows.csr import CsrBlock

SCHEDULES = {"constant": 0.0, "inverse_sqrt": 0.5, "inverse": 1.0}  # the power of 1/t

# Past either limit, a flush brings every weight current and restarts P and B.
SMALLEST_PRODUCT = 1e-150  # keeps |w|/P finite
LARGEST_SHRINKAGE = 16.0  # P·B; subtracting B loses precision in proportion to it


@dataclass(frozen=True)
class LazySettings:
    """Step t has the length eta0, eta0/√t or eta0/t; l1 and l2 are against one row's loss."""

    method: str = "sgd"
    l1: float = 1e-6
    l2: float = 1e-6
    eta0: float = 0.1
    schedule: str = "constant"
    fit_intercept: bool = True
    nonnegative: bool = False  # a step then stops a weight at 0, the intercept aside

    def __post_init__(self) -> None:
        if self.method not in ("sgd", "fobos"):
            raise InputError(f"method must be 'sgd' or 'fobos', not {self.method!r}")
        if self.schedule not in SCHEDULES:
            raise InputError(f"schedule must be one of {list(SCHEDULES)}, not {self.schedule!r}")
        check_rate("l1", self.l1)
        check_rate("l2", self.l2)
        check_rate("eta0", self.eta0, positive=True)
        if self.method == "sgd" and self.eta0 * self.l2 >= 1:
            raise InputError("eta0 times l2 must be below 1 for 'sgd'; lower one, or use 'fobos'")


class LazyState(OnlineState):
    """One lane, in 8 bytes a feature however long the stream. `clock` is (t, P, B).

    Examples
    --------
    >>> LazyState.start(3, LazySettings(), coef=[0.5, 0, 0]).coefs().toarray().tolist()
    [[0.5, 0.0, 0.0]]
    """

    KIND = "lazy"
    SETTINGS = LazySettings
    settings: LazySettings

    def __init__(self, n_features: int, settings: LazySettings) -> None:
        super().__init__(n_features, settings, entry=(), lanes=1)
        self.clock = np.array([0.0, 1.0, 0.0])

    @classmethod
    def start(
        cls,
        n_features: int,
        settings: LazySettings,
        coef: Any = None,
        intercept: float = 0.0,
        steps: int = 0,
    ) -> Self:
        """A new state whose weights are 0, or a batch model's `coef` (1 × d) and `intercept`.

        A falling schedule continues as if it had taken `steps` already.
        """
        check_rate("steps", steps)
        state = cls(n_features, settings)
        places, weights = state._starting_weights(coef, intercept)
        state.table[places], state.clock[0] = weights, steps
        return state

    def weights(self, features: np.ndarray) -> np.ndarray:
        (_, product, shrinkage), stored = self.clock, self.table[features]
        current = product * (stored - np.clip(stored, -shrinkage, shrinkage))
        return np.where(features < self.n_features, current, stored)[:, None]

    def learn(self, block: CsrBlock, *, repeat: bool = False) -> np.ndarray:
        rows, settings = self._checked(block), self.settings
        margins = np.empty(block.n_rows)
        _learn(
            rows, settings.method == "fobos", float(settings.l1), float(settings.l2),
            float(settings.eta0), SCHEDULES[settings.schedule], bool(settings.fit_intercept),
            bool(settings.nonnegative),
            self.table, self.clock, self.totals.copy() if repeat else self.totals, margins,
        )  # fmt: skip
        return margins[:, None]

    def _small_arrays(self) -> dict[str, np.ndarray]:
        return {**super()._small_arrays(), "clock": self.clock}


@kernel(error_model="numpy")
def _beyond(stored: float, shrinkage: float) -> float:
    return stored - min(max(stored, -shrinkage), shrinkage)


@kernel(error_model="numpy")
def _learn(
    rows: Rows,
    fobos: bool,
    l1: float,
    l2: float,
    eta0: float,
    power: float,
    fit_intercept: bool,
    nonnegative: bool,
    table: np.ndarray,
    clock: np.ndarray,
    totals: np.ndarray,
    margins: np.ndarray,
) -> None:
    """Update `table`, `clock` and `totals`, and fill `margins`."""
    step, product, shrinkage = clock[0], clock[1], clock[2]
    scaled = np.empty(rows.longest)  # the row's weights over P
    lowest = 0.0 if nonnegative else -np.inf
    for i in range(len(rows.labels)):
        features = rows.indices[rows.indptr[i] : rows.indptr[i + 1]]
        x, s = rows.values[rows.indptr[i] : rows.indptr[i + 1]], rows.weights[i]
        score = 0.0
        for t in range(len(x)):
            fetch_ahead(table, rows.indices, rows.indptr[i] + t, 1)
            scaled[t] = _beyond(table[features[t]], shrinkage)
            score += scaled[t] * x[t]
        margins[i] = product * score + table[-1]
        if s == 0:
            continue
        loss, error = loss_and_error(margins[i], rows.labels[i])
        totals[0] += 1
        totals[1] += s
        totals[2] += s * loss

        step += 1
        eta = eta0 / step**power if power else eta0
        move = eta * s * error / product
        for t in range(len(x)):
            moved = max(scaled[t] - move * x[t], lowest)
            table[features[t]] = moved + math.copysign(shrinkage, moved)
        if fit_intercept:
            table[-1] -= eta * s * error

        kept = 1 / (1 + eta * l2) if fobos else 1 - eta * l2
        shrinkage += eta * l1 / (product if fobos else product * kept)
        product *= kept
        if product < SMALLEST_PRODUCT or product * shrinkage > LARGEST_SHRINKAGE:
            for j in range(len(table) - 1):
                table[j] = product * _beyond(table[j], shrinkage)
            product, shrinkage = 1.0, 0.0
    clock[0], clock[1], clock[2] = step, product, shrinkage
