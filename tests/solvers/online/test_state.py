import io
from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp

from lassoflow.core.errors import InputError
from lassoflow.solvers.online import FTRLSettings, FTRLState, LazySettings, LazyState

LEARNERS = {
    "ftrl": (FTRLState, FTRLSettings(alpha=np.float32(0.5), l1=[0.1, 3])),
    "sgd": (LazyState, LazySettings("sgd", 0.01, 0.1, 0.5, "inverse_sqrt")),
    "flushing fobos": (LazyState, LazySettings("fobos", 0.01, 100, 0.5)),
}


@pytest.fixture(params=LEARNERS)
def new(request):
    kind, settings = LEARNERS[request.param]
    return lambda *start, width=15: kind.start(width, settings, *start)


def through_a_file(state):
    file = io.BytesIO()
    np.savez(file, allow_pickle=False, **state.to_arrays())
    file.seek(0)
    return type(state).from_arrays(np.load(file, allow_pickle=False))


def test_chunks_with_a_save_between_them_equal_one_pass_exactly(new, stream, as_block):
    X, y, weights = stream()
    whole, chunked, margins = new(), through_a_file(new()), []
    expected = whole.learn(as_block(X, y, weights))
    for rows in np.split(np.arange(len(y)), [1, 1, 40, 170]):
        margins.append(chunked.learn(as_block(X[rows], y[rows], weights[rows])))
        chunked = through_a_file(chunked)
    np.testing.assert_array_equal(np.vstack(margins), expected)
    np.testing.assert_array_equal(chunked.table, whole.table)
    np.testing.assert_equal(chunked.to_arrays(), whole.to_arrays())
    assert chunked.rows_seen == np.count_nonzero(weights)


def test_only_seen_features_are_saved(new, as_block):
    state = new(width=1_000_000)
    state.learn(as_block(sp.csr_matrix(([1.0], [999_999], [0, 1])), [1], [1]))
    assert sum(array.nbytes for array in state.to_arrays().values()) < 2000


@pytest.mark.parametrize("container", [np.asarray, sp.csr_matrix])
def test_a_start_from_batch_weights_predicts_as_they_do(new, stream, as_block, container):
    X, y, _ = stream()
    coef = np.r_[np.linspace(-2, 2, 10), np.zeros(5)]
    state = new(container(coef), -0.7)
    scored = state.learn(as_block(X, y, np.zeros(len(y))))
    for margins in (*scored.T, *state.margins(X).T):
        np.testing.assert_allclose(margins, X @ coef - 0.7, atol=1e-12)
    np.testing.assert_allclose(state.margins(X[:2]), scored[:2])
    assert state.coefs()[0].nnz == 10
    assert np.isnan(state.progressive_losses).all()


def test_repeats_teach_but_leave_the_progressive_loss_alone(new, stream, as_block):
    state = new()
    state.learn(as_block(*stream()))
    losses, table = state.progressive_losses, state.table.copy()
    state.learn(as_block(*stream()), repeat=True)
    np.testing.assert_array_equal(state.progressive_losses, losses)
    assert (state.table != table).any()


def test_a_block_without_values_means_ones(new, stream, as_block):
    X, y, weights = stream()
    block = as_block((X != 0).astype(float), y, weights)
    np.testing.assert_array_equal(new().learn(replace(block, values=None)), new().learn(block))


def test_the_largest_values_leave_the_state_finite(new, stream, as_block):
    X, y, weights = stream()
    state = new()
    state.learn(as_block(np.sign(X) * 1e15, y, weights))
    assert np.isfinite(state.table).all()
    assert np.isfinite(state.progressive_losses).all()


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("indices", 15, "column outside"),
        ("indices", -1, "column outside"),
        ("values", np.nan, "NaN or beyond"),
        ("values", 1e200, "NaN or beyond"),
        ("labels", 2, "two classes"),
        ("weights", -1, "not negative"),
        ("weights", 1e200, "weight above"),
        ("indptr", 10**6, "do not agree"),
    ],
)
def test_a_bad_block_is_refused_whole(new, stream, as_block, field, value, message):
    state, block = new(), as_block(*stream())
    getattr(block, field)[-1] = value
    with pytest.raises(InputError, match=message):
        state.learn(block)
    np.testing.assert_equal(state.to_arrays(), new().to_arrays())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": np.array(2)}, "format version 2"),
        ({"kind": np.array("other")}, "learner 'other'"),
        ({"settings": np.array("{")}, "damaged"),
        ({"n_features": np.array(3)}, "damaged"),
        ({"totals": np.zeros(1)}, "damaged"),
        ({"touched": np.arange(2)}, "damaged"),
    ],
)
def test_a_foreign_or_damaged_state_is_refused(new, change, message):
    state = new(np.ones(15))
    with pytest.raises(InputError, match=message):
        type(state).from_arrays(state.to_arrays() | change)


def test_a_start_of_another_width_is_refused(new):
    with pytest.raises(InputError, match="must hold 15 weights"):
        new(np.ones(14))
