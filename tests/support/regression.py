"""Small problems under squared error, their objective, and an independent solver."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp
from hypothesis import strategies as st
from sklearn.linear_model import ElasticNet

from lassoflow.solvers.losses import loss_of
from support.problems import Case, cases

# Each family's name and power, as `glm_path` takes them.
FAMILIES = {name: (name, None) for name in ("logistic", "gaussian", "poisson", "gamma")}
FAMILIES |= {f"tweedie {power}": ("tweedie", power) for power in (1.05, 1.5, 1.95)}
LOSSES = {name: loss_of(*family) for name, family in FAMILIES.items()}


@dataclass(frozen=True)
class NumericCase(Case):
    def losses(self, scores):
        return (scores - self.y) ** 2 / 2, scores - self.y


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
