"""Problems of many classes, and an independent solver for them."""

import numpy as np
import scipy.sparse as sp
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax


def softmax_rows(n_rows, n_features, n_classes, seed=0):
    """X, class codes and row weights, some of which are 0."""
    random = np.random.default_rng(seed)
    shape = n_rows, n_features
    X = random.normal(0.5, 1, shape).astype(np.float32) * (random.random(shape) < 0.3)
    scores = X @ random.normal(size=(n_features, n_classes))
    y = np.argmax(scores + random.gumbel(size=scores.shape), axis=1).astype(np.int32)
    return sp.csr_matrix(X), y, random.choice([0, 0.5, 1, 3], n_rows)


def loss_and_residuals(X, y, s, W, b):
    scores = X @ W.T + b
    loss = s @ (logsumexp(scores, axis=1) - scores[np.arange(len(y)), y])
    return loss, s[:, None] * (softmax(scores, axis=1) - np.eye(len(b))[y])


def oracle(X, y, s, penalty, reference=None, fit_intercept=True):
    """The optimum over the rows, by L-BFGS-B on W = U − V with U, V ≥ 0."""
    K, d = y.max() + 1, X.shape[1]

    def objective(point):
        (U, V), b = point[:-K].reshape(2, K, d), point[-K:]
        loss, residuals = loss_and_residuals(X, y, s, U - V, b)
        slope = (X.T @ residuals).T + penalty.l2 * (U - V)
        value = loss + penalty.l1 * (U + V).sum() + penalty.l2 / 2 * ((U - V) ** 2).sum()
        return value, np.r_[(penalty.l1 + slope).flat, (penalty.l1 - slope).flat, residuals.sum(0)]

    bounds = 2 * [(0, 0 if k == reference else None) for k in range(K) for _ in range(d)]
    bounds += [(None, None) if fit_intercept and k != reference else (0, 0) for k in range(K)]
    options = {"ftol": 1e-15, "gtol": 1e-9, "maxiter": 5000}
    start = np.zeros(len(bounds))
    return minimize(objective, start, jac=True, bounds=bounds, options=options).fun / len(y)
