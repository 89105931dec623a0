import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.metrics import log_loss

from lassoflow.core.errors import InputError
from lassoflow.solvers.online import FTRLSettings, FTRLState


def plain_ftrl(X, y, weights, alpha, beta, l1, l2, fit_intercept, nonnegative=False):
    """The paper's algorithm on dense rows: margins, and (w, z, n) after every row."""
    X = np.c_[X, np.full(len(y), float(fit_intercept))]
    l1, l2 = (np.r_[np.full(X.shape[1] - 1, strength), 0] for strength in (l1, l2))
    w, z, n = np.zeros((3, X.shape[1]))
    margins, history = [], []
    for x, label, weight in zip(X, y, weights, strict=True):
        margins.append(x @ w)
        g = weight * (expit(margins[-1]) - label) * x
        z = z + g - (np.sqrt(n + g**2) - np.sqrt(n)) / alpha * w
        n = n + g**2
        with np.errstate(invalid="ignore"):
            w = np.where(abs(z) <= l1, 0, -(z - np.sign(z) * l1) / ((beta + n**0.5) / alpha + l2))
        w[:-1] = np.maximum(w[:-1], 0 if nonnegative else -np.inf)
        history.append((w, z, n))
    return np.array(margins), np.array(history)


def test_nonnegative_weights_agree_with_the_reference(stream, as_block):
    (X, y, weights), rates = stream(), (0.5, 1, 0.1, 1, True)
    y = y * (np.arange(len(y)) % 2)  # so that the intercept is negative
    state = FTRLState(15, FTRLSettings(*rates, nonnegative=True))
    margins, history = plain_ftrl(X, y, weights, *rates, nonnegative=True)
    np.testing.assert_allclose(state.learn(as_block(X, y, weights))[:, 0], margins, atol=1e-10)
    np.testing.assert_allclose(state.weights(np.arange(16))[:, 0], history[-1, 0], atol=1e-10)
    assert state.in_use(np.arange(15)).tolist() == (history[-1, 0, :-1] > 0).tolist()
    with pytest.raises(InputError, match="nonnegative cannot change"):
        state.adopt(FTRLSettings(*rates))
    with pytest.raises(InputError, match="negative weights"):
        FTRLState.start(2, state.settings, coef=[1, -1])


def test_one_step_matches_the_worked_example(as_block):
    state = FTRLState(1, FTRLSettings(alpha=1, beta=1, l1=0.5, l2=0, fit_intercept=False))
    state.table[0, 0] = -0.5, 0.25
    state.learn(as_block([[1.0]], [1], [1]))
    assert list(state.table[0, 0]) == [-1, 0.5]
    assert state.coefs()[0, 0] == pytest.approx(0.292893, abs=1e-6)


@given(
    seed=st.integers(0, 10_000),
    alpha=st.floats(0.01, 2),
    beta=st.sampled_from([0, 0.1, 1]),
    l1s=st.lists(st.floats(0, 5), min_size=1, max_size=3),
    l2=st.sampled_from([0, 2]),
    fit_intercept=st.booleans(),
)
def test_every_lane_agrees_with_a_plain_reference(
    stream, as_block, seed, alpha, beta, l1s, l2, fit_intercept
):
    X, y, weights = stream(seed, 120)
    state = FTRLState(15, FTRLSettings(alpha, beta, l1s, l2, fit_intercept))
    margins = state.learn(as_block(X, y, weights))
    for lane, l1 in enumerate(l1s):
        expected, history = plain_ftrl(X, y, weights, alpha, beta, l1, l2, fit_intercept)
        found = np.r_[state.coefs()[lane].toarray()[0], state.intercepts[lane]]
        np.testing.assert_allclose(margins[:, lane], expected, atol=1e-9)
        np.testing.assert_allclose(found, history[-1, 0], atol=1e-9)
        np.testing.assert_array_equal(found == 0, history[-1, 0] == 0)
        loss = log_loss(y, expit(expected), sample_weight=weights)
        assert state.progressive_losses[lane] == pytest.approx(loss)


def test_a_trace_follows_the_reference_and_shows_a_return_to_zero(as_block):
    X = np.tile([[1.0, 1.0], [0.0, 1.0], [1.0, 0.0]], (8, 1))
    y, weights = np.repeat([1, 0], 12), np.r_[1, 1, 0, np.ones(21)]
    state = FTRLState(2, FTRLSettings(0.5, 1, [0, 1], 0))
    state.learn(as_block(X[:2], y[:2], weights[:2]))
    trace = state.learn_traced(as_block(X[2:], y[2:], weights[2:]), [0, 1])[1].of(0)
    rows = np.flatnonzero(X[:, 0] * weights)[1:]
    _, history = plain_ftrl(X, y, weights, 0.5, 1, 1, 0, True)
    np.testing.assert_array_equal(trace.steps, rows)  # from 1, less the row of weight 0
    found = np.stack([trace.w, trace.z, trace.n], axis=1)[..., 1]
    np.testing.assert_allclose(found, history[rows, :, 0], atol=1e-12)
    np.testing.assert_array_equal(trace.w[:, 1] == 0, abs(trace.z[:, 1]) <= 1)
    assert (trace.w[trace.w[:, 1].argmax() :, 1] == 0).any()


def test_a_start_with_more_evidence_moves_less(stream, as_block):
    def drift(n):
        state = FTRLState.start(15, FTRLSettings(), np.ones(15), 0.5, n=n)
        state.learn(as_block(*stream()))
        return abs(state.coefs().toarray() - 1).max()

    assert drift(1e6) < drift(0) / 20


def test_refusals(stream, as_block):
    with pytest.raises(InputError, match="beta or n above 0"):
        FTRLState.start(1, FTRLSettings(beta=0, l2=0), [1.0])
    with pytest.raises(InputError, match="column numbers below 15"):
        FTRLState(15, FTRLSettings()).learn_traced(as_block(*stream()), [15])
    with pytest.raises(InputError, match="keep its 2 strengths"):
        FTRLState(15, FTRLSettings(l1=[1, 2])).adopt(FTRLSettings())
