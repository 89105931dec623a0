"""Small problems whose labels are numbers, their objective, and an independent solver."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp
from hypothesis import strategies as st
from scipy.special import xlogy
from sklearn.linear_model import ElasticNet

from support.problems import Case, cases


@dataclass(frozen=True)
class NumericCase(Case):
    def losses(self, scores):
        return (scores - self.y) ** 2 / 2, scores - self.y


@dataclass(frozen=True)
class TweedieCase(Case):
    power: float = 1.0
    exposure: np.ndarray | None = None

    @property
    def family(self):
        return {1: "poisson", 2: "gamma"}.get(self.power, "tweedie")

    @property
    def options(self):
        power = self.power if self.family == "tweedie" else None
        return super().options | {"power": power, "exposure": self.exposure}

    def losses(self, scores):
        """The textbook's formulas. The cap is for the far trials of SciPy's line search."""
        exposure = 1 if self.exposure is None else self.exposure
        y, mean, p = self.y / exposure, np.exp(np.clip(scores, -100, 100)), self.power
        if p == 1:
            losses = xlogy(y, y / mean) - y + mean
        elif p == 2:
            losses = np.log(mean / y) + y / mean - 1
        else:
            losses = y ** (2 - p) / (1 - p) / (2 - p) - y * mean ** (1 - p) / (1 - p)
            losses += mean ** (2 - p) / (2 - p)
        return exposure * losses, exposure * (mean - y) * mean ** (1 - p)


def amounts(case, power, seed=0, exposure=None):
    """The same matrix and settings, with counts, amounts above zero, or amounts and zeros."""
    rng, (n_rows, n_features) = np.random.default_rng(seed), case.X.shape
    truth = 0.4 * rng.standard_normal(n_features) * (np.arange(n_features) % 4 == 0)
    means = 2 * np.exp(case.X @ truth) * (1 if exposure is None else exposure)
    counts, sizes = np.maximum(rng.poisson(means), np.arange(n_rows) == 0), rng.gamma(2, 2, n_rows)
    y = {1: counts * 1.0, 2: means * sizes}.get(power, counts * sizes)
    return TweedieCase(**vars(case) | {"y": y}, power=power, exposure=exposure)


POWERS = {"poisson": [1], "gamma": [2], "tweedie": [1.5, 1.02, 1.3, 1.98]}


def with_offsets(case, seed=0):
    return replace(case, offset=np.random.default_rng(seed).normal(size=len(case.y)))


def numeric(case, seed=0):
    """The same matrix and settings, with labels that are numbers."""
    rng, (n_rows, n_features) = np.random.default_rng(seed), case.X.shape
    truth = 5 * rng.standard_normal(n_features) * (np.arange(n_features) % 4 == 0)
    return NumericCase(**vars(case) | {"y": case.X @ truth + 3 * rng.standard_normal(n_rows) + 7})


@st.composite
def family_cases(draw, family):
    case, seed = draw(cases()), draw(st.integers(0, 10**6))
    case = numeric(case, seed) if family == "gaussian" else case
    if family in POWERS:
        exposure = np.random.default_rng(seed + 2).uniform(0.05, 2, len(case.y))
        exposure = exposure if draw(st.booleans()) else None
        case = amounts(case, draw(st.sampled_from(POWERS[family])), seed, exposure)
    return with_offsets(case, seed + 1) if draw(st.booleans()) else case


def elastic_net(case):
    """scikit-learn's weights and intercept. It divides the loss by the total weight."""
    alpha = 1 / (case.C * case.weights.sum())
    model = ElasticNet(
        alpha, l1_ratio=case.l1_ratio, fit_intercept=case.fit_intercept, tol=1e-13, max_iter=100_000
    )
    X = sp.csr_matrix(case.X, dtype=float).toarray()
    model.fit(X, case.y - case.offsets, case.weights)
    return model.coef_, model.intercept_
