"""Small two-class problems, their objective, and independent solvers to compare with."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp
from hypothesis import strategies as st
from liblinear import liblinearutil
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.datasets import load_svmlight_file

from support.shared_data import shared_path


@dataclass(frozen=True)
class Case:
    X: sp.csr_matrix
    y: np.ndarray
    C: float = 1.0
    l1_ratio: float = 1.0
    fit_intercept: bool = True
    sample_weight: np.ndarray | None = None
    penalty_factors: np.ndarray | None = None
    offset: np.ndarray | None = None
    signs: np.ndarray | None = None

    @property
    def options(self):
        names = ("l1_ratio", "fit_intercept", "penalty_factors")
        return {name: getattr(self, name) for name in names}

    @property
    def weights(self):
        return np.ones(len(self.y)) if self.sample_weight is None else self.sample_weight

    @property
    def factors(self):
        return np.ones(self.X.shape[1]) if self.penalty_factors is None else self.penalty_factors

    @property
    def offsets(self):
        return 0 if self.offset is None else self.offset

    def losses(self, scores):
        """Each row's loss, and its derivative."""
        signs = 2 * self.y - 1
        return np.logaddexp(0, -signs * scores), -signs * expit(-signs * scores)

    def at(self, C):
        return replace(self, C=C)

    def objective(self, coef, intercept):
        w = (coef.toarray() if sp.issparse(coef) else coef).ravel()
        sizes = self.l1_ratio * np.abs(w) + (1 - self.l1_ratio) / 2 * w**2
        loss = self.weights @ self.losses(self.X @ w + intercept + self.offsets)[0]
        return (loss + self.factors @ sizes / self.C) / len(self.y)


def sparse_case(seed=0, n_rows=300, n_features=60, density=0.15, binary=False, **settings):
    rng = np.random.default_rng(seed)
    draw = np.ones if binary else rng.standard_normal
    X = sp.random(n_rows, n_features, density, "csr", rng=rng, data_rvs=draw)
    truth = 2 * rng.standard_normal(n_features) * (np.arange(n_features) % 4 == 0)
    y = (rng.random(n_rows) < expit(X @ truth - 0.5)).astype(np.int32)
    y[:2] = 0, 1
    return Case(X, y, **settings)


@st.composite
def cases(draw):
    """Problems with and without each of elastic net, weights, intercept and penalty factors."""
    seed = draw(st.integers(0, 10**6))
    rng = np.random.default_rng(seed)
    n_rows, n_features = draw(st.integers(60, 200)), draw(st.integers(3, 40))
    weights = rng.choice([0, 0.3, 1, 4], n_rows)
    weights[:2] = 1
    factors = rng.choice([0.5, 1, 3], n_features)
    factors[0] = 0
    case = sparse_case(seed, n_rows, n_features, 0.3, draw(st.booleans()))
    # An unpenalised column that separates the classes has no optimum; noise in every row does not.
    X = sp.hstack([rng.standard_normal((n_rows, 1)), case.X[:, 1:]], format="csr")
    with_factors = draw(st.booleans())
    return Case(
        X if with_factors else case.X,
        case.y,
        C=draw(st.sampled_from([0.03, 0.3, 3, 30])),
        l1_ratio=draw(st.sampled_from([1.0, 0.9, 0.3, 0.0])),
        fit_intercept=draw(st.booleans()),
        sample_weight=weights if draw(st.booleans()) else None,
        penalty_factors=factors if with_factors else None,
    )


def real_case(name, n_rows=None, **settings):
    X, y = load_svmlight_file(str(shared_path(name)))
    return Case(X[:n_rows], (y > 0).astype(np.int32)[:n_rows], **settings)


def scipy_optimum(case):
    """The optimal objective by L-BFGS-B, with w split into its positive and negative parts."""
    d = case.X.shape[1]
    l1, l2 = case.factors * case.l1_ratio / case.C, case.factors * (1 - case.l1_ratio) / case.C

    def value_and_gradient(parts):
        w = parts[:d] - parts[d:-1]
        losses, derivatives = case.losses(case.X @ w + parts[-1] + case.offsets)
        slopes = case.weights * derivatives
        smooth = case.X.T @ slopes + l2 * w
        value = case.weights @ losses + l2 @ w**2 / 2
        gradient = np.concatenate([l1 + smooth, l1 - smooth, [slopes.sum()]])
        return value + l1 @ (parts[:d] + parts[d:-1]), gradient

    signs = np.zeros(d) if case.signs is None else case.signs
    bounds = [(0, 0 if sign == -side else None) for side in (1, -1) for sign in signs]
    bounds += [(None, None) if case.fit_intercept else (0, 0)]
    options = {"ftol": 1e-16, "gtol": 1e-10, "maxiter": 20_000, "maxfun": 50_000, "maxcor": 30}
    parts, last, value = np.zeros(2 * d + 1), np.inf, 1e300
    while value < last * (1 - 1e-12):  # a stale history can stop it short
        found = minimize(value_and_gradient, parts, jac=True, bounds=bounds, options=options)
        parts, last, value = found.x, value, max(found.fun, 0)
    return case.objective(parts[:d] - parts[d:-1], parts[-1])


def liblinear_optimum(case, tolerance):
    """LIBLINEAR's objective, with no intercept."""
    X = sp.csr_matrix(case.X, dtype=np.float64)
    model = liblinearutil.train(2.0 * case.y - 1, X, f"-s 6 -c {case.C} -e {tolerance} -q")
    weights, _ = model.get_decfun(model.get_labels().index(1))
    return case.objective(np.pad(weights, (0, X.shape[1] - len(weights))), 0)
