import numpy as np
import pytest
from scipy.special import expit

from lassoflow.solvers.online import LazySettings, LazyState


def dense_updates(X, y, weights, settings):
    """Shrink every weight at every step. Also gives the product of the factors."""
    w, intercept, product = np.zeros(X.shape[1]), 0.0, 1.0
    kept = weights > 0
    for t, (x, label, weight) in enumerate(zip(X[kept], y[kept], weights[kept], strict=True), 1):
        eta = (
            settings.eta0 / {"constant": 1, "inverse": t, "inverse_sqrt": t**0.5}[settings.schedule]
        )
        move = eta * weight * (expit(x @ w + intercept) - label)
        w, intercept = w - move * x, intercept - move * settings.fit_intercept
        w = np.maximum(w, 0) if settings.nonnegative else w
        if settings.method == "sgd":
            factor = 1 - eta * settings.l2
            size = factor * abs(w) - eta * settings.l1
        else:
            factor = 1 / (1 + eta * settings.l2)
            size = factor * (abs(w) - eta * settings.l1)
        w, product = np.sign(w) * np.maximum(size, 0), product * factor
    return w, intercept, product


def assert_equal_to_dense(state, X, y, weights):
    w, intercept, product = dense_updates(X, y, weights, state.settings)
    assert w.any()
    np.testing.assert_allclose(state.coefs().toarray()[0], w, rtol=0, atol=1e-10)
    assert list(state.coefs().indices) == list(np.flatnonzero(w))
    assert state.intercepts[0] == pytest.approx(intercept, abs=1e-10)
    return product


@pytest.mark.parametrize("method", ["sgd", "fobos"])
@pytest.mark.parametrize(("l1", "l2"), [(0, 0), (0.01, 0), (0, 0.05), (0.01, 0.05)])
@pytest.mark.parametrize("schedule", ["constant", "inverse", "inverse_sqrt"])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_lazy_weights_equal_dense_ones(stream, as_block, method, l1, l2, schedule, fit_intercept):
    state = LazyState(15, LazySettings(method, l1, l2, 0.5, schedule, fit_intercept))
    state.learn(as_block(*stream()))
    assert_equal_to_dense(state, *stream())


@pytest.mark.parametrize("method", ["sgd", "fobos"])
def test_nonnegative_weights_equal_dense_ones_that_stop_at_zero(stream, as_block, method):
    state = LazyState(15, LazySettings(method, 0.01, 0.05, 0.5, nonnegative=True))
    state.learn(as_block(*stream()))
    assert_equal_to_dense(state, *stream())


@pytest.mark.parametrize("method", ["sgd", "fobos"])
@pytest.mark.parametrize("l1", [0, 0.01])
def test_equal_across_flushes_that_prevent_underflow(stream, as_block, method, l1):
    data = stream(n_rows=3000)
    state = LazyState(15, LazySettings(method, l1, l2=1.5, eta0=0.5))
    state.learn(as_block(*data))
    assert assert_equal_to_dense(state, *data) < 1e-300 < state.clock[1]


@pytest.mark.parametrize("method", ["sgd", "fobos"])
@pytest.mark.parametrize(("schedule", "eta0"), [("constant", 0.5), ("inverse_sqrt", 8)])
def test_equal_across_flushes_that_keep_precision(stream, as_block, method, schedule, eta0):
    data = stream(n_rows=3000)
    state = LazyState(15, LazySettings(method, 0.04, 0, eta0, schedule))
    state.learn(as_block(*data))
    assert_equal_to_dense(state, *data)
    assert state.clock[2] <= 16  # the shrinkage sums to over 30


def test_a_start_can_continue_a_falling_schedule(as_block):
    settings = LazySettings(l1=0, l2=0, eta0=1, schedule="inverse")
    state = LazyState.start(1, settings, steps=99)
    state.learn(as_block([[1.0]], [1], [1]))
    assert state.coefs()[0, 0] == pytest.approx(0.5 / 100)
