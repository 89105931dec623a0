"""FTRL-Proximal (McMahan et al., 2013), with one lane for each L1 strength.

Each feature keeps z and n. Its weight is 0 while |z| ≤ l1, and otherwise
−(z − sgn(z)·l1) / ((β + √n)/α + l2).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from lassoflow.core.errors import InputError
from lassoflow.core.kernels import kernel
from lassoflow.solvers.losses.logistic import loss_and_error
from lassoflow.solvers.online.state import OnlineState, Rows, check_rate, fetch_ahead
from lassoflow.solvers.rows.csr import CsrBlock


@dataclass(frozen=True)
class FTRLSettings:
    """A feature's learning rate is alpha / (beta + √n); l1 and l2 are against the summed loss.

    `l1` is one strength or several. The intercept is not penalised, and may be negative even if
    the weights are `nonnegative`.
    """

    alpha: float = 0.1
    beta: float = 1.0
    l1: float | Sequence[float] = 1.0
    l2: float = 1.0
    fit_intercept: bool = True
    nonnegative: bool = False

    def __post_init__(self) -> None:
        check_rate("alpha", self.alpha, positive=True)
        check_rate("beta", self.beta)
        check_rate("l2", self.l2)
        strengths = np.array(self.l1, object, ndmin=1)
        if not len(strengths):
            raise InputError("l1 must hold at least one strength")
        for strength in strengths:
            check_rate("l1", strength)
        object.__setattr__(self, "l1", tuple(map(float, strengths)))

    @property
    def l1s(self) -> np.ndarray:
        return np.array(self.l1)


@dataclass(frozen=True)
class FTRLTrace:
    """Chosen features after each row that held them. w, z and n have shape (events, lanes)."""

    steps: np.ndarray  # the row's number in the stream, from 1
    features: np.ndarray
    w: np.ndarray
    z: np.ndarray
    n: np.ndarray

    def of(self, feature: int) -> "FTRLTrace":
        """The events of one feature."""
        return self.take(self.features == feature)

    def take(self, events: np.ndarray) -> "FTRLTrace":
        """The events at these positions, or where this mask is true."""
        return FTRLTrace(*(array[events] for array in vars(self).values()))

    @staticmethod
    def join(traces: Sequence["FTRLTrace"]) -> "FTRLTrace":
        """One trace after another."""
        fields = zip(*(vars(trace).values() for trace in traces), strict=True)
        return FTRLTrace(*map(np.concatenate, fields))


class FTRLState(OnlineState):
    """All that FTRL has learned: table[feature, lane] is (z, n), so 16 bytes a feature and lane.

    Examples
    --------
    >>> state = FTRLState.start(3, FTRLSettings(l1=[0.1, 1]), coef=[0.5, 0, 0])
    >>> FTRLState.from_arrays(state.to_arrays()).margins([[2, 1, 1]]).round(6).tolist()
    [[1.0, 1.0]]
    """

    KIND = "ftrl"
    SETTINGS = FTRLSettings
    settings: FTRLSettings

    def __init__(self, n_features: int, settings: FTRLSettings) -> None:
        super().__init__(n_features, settings, (len(settings.l1s), 2), len(settings.l1s))
        self.steps = np.zeros(1)  # counts repeated rows too

    @classmethod
    def start(
        cls,
        n_features: int,
        settings: FTRLSettings,
        coef: Any = None,
        intercept: float = 0.0,
        n: float = 0.0,
    ) -> Self:
        """A new state whose weights are 0, or a batch model's `coef` (1 × d) and `intercept`.

        Non-zero weights start with the squared gradients `n`: the more, the slower they move.
        """
        check_rate("n", n)
        state = cls(n_features, settings)
        places, weights = state._starting_weights(coef, intercept)
        l1, stiffness = state._terms(places, np.full((len(places), 1), n))
        if not stiffness.all():
            raise InputError("starting from weights needs beta or n above 0")
        state.table[places, :, 0] = -weights[:, None] * stiffness - np.sign(weights)[:, None] * l1
        state.table[places, :, 1] = n
        return state

    def weights(self, features: np.ndarray) -> np.ndarray:
        return self._weights_from(features, self.table[features])

    def in_use(self, features: np.ndarray) -> np.ndarray:
        l1s, nonnegative = self.settings.l1s, bool(self.settings.nonnegative)
        return _outside_band(self.table, features.astype(np.int64), l1s, nonnegative)

    def adopt(self, settings: FTRLSettings) -> None:
        """Learn under other settings from here on. Weights follow from them, so change at once."""
        if len(settings.l1s) != self.table.shape[1]:
            raise InputError(
                f"l1 must keep its {self.table.shape[1]} strengths once learning began"
            )
        super().adopt(settings)

    def learn(self, block: CsrBlock, *, repeat: bool = False) -> np.ndarray:
        return self.learn_traced(block, (), repeat=repeat)[0]

    def learn_traced(
        self, block: CsrBlock, features: Sequence[int], *, repeat: bool = False
    ) -> tuple[np.ndarray, FTRLTrace]:
        """As `learn`, and also record w, z and n of `features`."""
        rows, settings = self._checked(block), self.settings
        watched, steps = self._watch(rows, features)
        margins = np.empty((block.n_rows, len(settings.l1s)))
        records = np.empty((len(watched), *self.table.shape[1:]))
        _learn(
            rows, float(settings.alpha), float(settings.beta), settings.l1s, float(settings.l2),
            bool(settings.fit_intercept), bool(settings.nonnegative), watched,
            self.table, self.totals.copy() if repeat else self.totals, margins, records,
        )  # fmt: skip
        self.steps += np.count_nonzero(rows.weights)
        traced = rows.indices[watched].astype(np.int64)
        w = self._weights_from(traced, records)
        return margins, FTRLTrace(steps, traced, w, records[..., 0], records[..., 1])

    def _watch(self, rows: Rows, features: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        """Where `features` occur among the entries that will be learned, and at which steps."""
        if not len(features):
            return np.empty(0, np.int64), np.empty(0, np.int64)
        chosen = np.asarray(features)
        if chosen.dtype.kind not in "iu" or not 0 <= chosen.min() <= chosen.max() < self.n_features:
            raise InputError(f"traced features must be column numbers below {self.n_features}")
        entries = np.flatnonzero(np.isin(rows.indices, chosen))
        row, learned = np.searchsorted(rows.indptr, entries, side="right") - 1, rows.weights > 0
        steps = int(self.steps[0]) + np.cumsum(learned)[row]
        return entries[learned[row]], steps[learned[row]]

    def _terms(self, features: np.ndarray, n: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The threshold on |z|, and the divisor that turns its excess into a weight."""
        settings, penalised = self.settings, (features < self.n_features)[:, None]
        stiffness = (settings.beta + np.sqrt(n)) / settings.alpha + penalised * settings.l2
        return penalised * settings.l1s, stiffness

    def _weights_from(self, features: np.ndarray, entries: np.ndarray) -> np.ndarray:
        z, (l1, stiffness) = entries[..., 0], self._terms(features, entries[..., 1])
        excess = np.clip(z, -l1, l1) - z
        if self.settings.nonnegative:
            excess[(excess < 0) & (features < self.n_features)[:, None]] = 0
        return np.divide(excess, stiffness, out=np.zeros_like(excess), where=stiffness > 0)

    def _small_arrays(self) -> dict[str, np.ndarray]:
        return {**super()._small_arrays(), "steps": self.steps}


@kernel(error_model="numpy")
def _weight(z: float, l1: float, stiffness: float) -> float:
    return (min(max(z, -l1), l1) - z) / stiffness if stiffness > 0 else 0.0


@kernel(error_model="numpy")
def _outside_band(
    table: np.ndarray, features: np.ndarray, l1s: np.ndarray, nonnegative: bool
) -> np.ndarray:
    outside = np.zeros(len(features), np.bool_)
    for t in range(len(features)):
        fetch_ahead(table, features, t, 2 * len(l1s))
        for lane in range(len(l1s)):
            z = table[features[t], lane, 0]
            outside[t] |= (-z if nonnegative else abs(z)) > l1s[lane]
    return outside


@kernel(error_model="numpy")
def _learn(
    rows: Rows,
    alpha: float,
    beta: float,
    l1s: np.ndarray,
    l2: float,
    fit_intercept: bool,
    nonnegative: bool,
    watched: np.ndarray,
    table: np.ndarray,
    totals: np.ndarray,
    margins: np.ndarray,
    records: np.ndarray,
) -> None:
    """Update `table` and `totals`; fill `margins`, and `records` for the `watched` entries."""
    # A row's entries are copied side by side, so that the roots and quotients are vectorised.
    zs, ns = np.empty(rows.longest), np.empty(rows.longest)
    weights, roots = np.empty(rows.longest), np.empty(rows.longest)
    rate, recorded, lowest = 1 / alpha, 0, 0.0 if nonnegative else -np.inf
    for i in range(len(rows.labels)):
        features = rows.indices[rows.indptr[i] : rows.indptr[i + 1]]
        x, s = rows.values[rows.indptr[i] : rows.indptr[i + 1]], rows.weights[i]
        for lane in range(len(l1s)):
            bias_root = math.sqrt(table[-1, lane, 1])
            margin = bias = _weight(table[-1, lane, 0], 0.0, (beta + bias_root) * rate)
            for t in range(len(x)):
                fetch_ahead(table, rows.indices, rows.indptr[i] + t, 2 * len(l1s))
                zs[t], ns[t] = table[features[t], lane, 0], table[features[t], lane, 1]
            l1 = l1s[lane]
            for t in range(len(x)):
                roots[t] = math.sqrt(ns[t])
                weights[t] = max(_weight(zs[t], l1, (beta + roots[t]) * rate + l2), lowest)
            for t in range(len(x)):
                margin += weights[t] * x[t]
            margins[i, lane] = margin
            if s == 0:
                continue
            loss, error = loss_and_error(margin, rows.labels[i])
            totals[2 + lane] += s * loss
            for t in range(len(x)):
                g = s * error * x[t]
                ns[t] += g * g
                zs[t] += g - (math.sqrt(ns[t]) - roots[t]) * rate * weights[t]
            for t in range(len(x)):
                table[features[t], lane, 0], table[features[t], lane, 1] = zs[t], ns[t]
            if fit_intercept:
                g = s * error
                n = table[-1, lane, 1] + g * g
                table[-1, lane, 0] += g - (math.sqrt(n) - bias_root) * rate * bias
                table[-1, lane, 1] = n
        totals[0] += s > 0
        totals[1] += s
        while recorded < len(watched) and watched[recorded] < rows.indptr[i + 1]:
            j = rows.indices[watched[recorded]]
            for lane in range(len(l1s)):
                for part in range(2):
                    records[recorded, lane, part] = table[j, lane, part]
            recorded += 1
