"""The facts about each loss on which the passes, the screening and the certificate rest."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lassoflow.solvers.losses import loss_of
from lassoflow.solvers.losses.fused import STRIDE, apply_loss, empty_responses
from lassoflow.solvers.losses.interface import Responses
from lassoflow.solvers.losses.summed import SummedLoss
from lassoflow.solvers.rows.packed import WIDTHS

ROWS = 203
LOSSES = {family: loss_of(family) for family in ("logistic", "gaussian", "poisson", "gamma")}
LOSSES |= {f"tweedie {power}": loss_of("tweedie", power) for power in (1.05, 1.95)}
each_family = pytest.mark.parametrize("family", LOSSES)
seeds = st.integers(0, 10**6)


def drawn(family, seed):
    """The loss of some weighted rows with offsets, and margins for them."""
    loss, rng = LOSSES[family], np.random.default_rng(seed)
    means = loss.inverse_link(3 * rng.normal(size=ROWS))
    labels = (rng.random(ROWS) < means).astype(np.int32) if loss.has_classes else means
    labels = np.where(loss.refuses(0 * means) | (rng.random(ROWS) < 0.7), labels, 0)
    summed = SummedLoss(loss, labels, rng.choice([0, 0.3, 1, 4], ROWS), rng.normal(size=ROWS))
    return summed, 6 * rng.normal(size=ROWS), rng


@each_family
@given(seeds)
def test_derivatives_match_finite_differences(family, seed):
    summed, margins, _ = drawn(family, seed)
    loss, labels, step = summed.loss, summed.labels, 1e-5
    after, before = margins + summed.offsets + step, margins + summed.offsets - step
    for function, derivative in (loss.values, summed.gradients), (loss.gradients, summed.hessians):
        difference = (function(labels, after) - function(labels, before)) / (2 * step)
        assert derivative(margins) == pytest.approx(summed.weights * difference, rel=1e-6, abs=1e-7)


@each_family
@given(seeds)
def test_gradients_keep_within_their_bound_and_their_range(family, seed):
    summed, margins, _ = drawn(family, seed)
    gradients, (lowest, highest) = summed.gradients(5 * margins), summed.gradient_range()
    assert ((lowest <= gradients) & (gradients <= highest) & (lowest <= 0) & (highest >= 0)).all()
    unweighted = summed.loss.gradients(summed.labels, 5 * margins)
    assert np.abs(unweighted).max() <= summed.loss.gradient_bound


@each_family
@given(seeds)
def test_the_dual_is_the_least_that_loss_minus_gradients_times_margins_can_be(family, seed):
    summed, margins, rng = drawn(family, seed)
    gradients = summed.gradients(margins)
    dual = summed.dual(gradients)
    assert summed.value(margins) - gradients @ margins == pytest.approx(dual)
    for other in margins + rng.normal(size=(5, ROWS)):
        assert summed.value(other) - gradients @ other > dual


@each_family
@given(seeds, st.booleans())
def test_the_null_intercept_is_stationary_and_predicts_the_mean(family, seed, with_offsets):
    summed, _, _ = drawn(family, seed)
    loss, labels, weights = summed.loss, summed.labels, summed.weights
    offsets = summed.offsets if with_offsets else 0.0
    intercept = np.full(ROWS, loss.null_intercept(Responses(labels, weights, offsets)))
    assert weights @ loss.gradients(labels, intercept + offsets) == pytest.approx(0, abs=1e-9)
    if not with_offsets:
        assert loss.inverse_link(intercept) == pytest.approx(np.average(labels, weights=weights))


@each_family
@pytest.mark.parametrize("curvature", [False, True])
@pytest.mark.parametrize("width", WIDTHS)
def test_the_fused_kernel_matches_float64(family, width, curvature):
    summed, _, rng = drawn(family, width)
    records = empty_responses(ROWS + STRIDE)
    records["weight"] = 1  # the rows that follow must not count
    records = records[:ROWS]
    responses = summed.loss.for_passes(Responses(summed.labels, summed.weights, summed.offsets))
    records["label"], records["weight"], records["offset"] = responses
    # Rounding a score of 20 to float32 would alone move its exponential by a millionth.
    spread = 1.5 if summed.loss.link == "log" else 6
    margins = (spread * rng.normal(size=(ROWS, width))).astype(np.float32)
    scores, sums = np.append(margins, np.full(STRIDE, np.nan, np.float32)), np.zeros((2, STRIDE))
    apply_loss(summed.loss, records, scores, width, curvature, sums)
    expected = np.transpose([*map(summed.hessians if curvature else summed.gradients, margins.T)])
    np.testing.assert_allclose(scores[: margins.size], expected.ravel(), rtol=1e-5, atol=1e-5)
    losses, totals = sums.reshape(2, -1, width).sum(axis=1)
    np.testing.assert_allclose(losses, [*map(summed.value, margins.T)], rtol=1e-6)
    np.testing.assert_allclose(totals, expected.sum(axis=0), rtol=1e-5, atol=1e-3)


COUNT_COMPILED = """
import pickle, sys, numpy as np
from numba.core.event import install_recorder
from lassoflow.solvers import path
from lassoflow.solvers.losses import loss_of
family, power = sys.argv[1], float(sys.argv[2]) if sys.argv[2:] else None
X = np.random.default_rng(0).normal(size=(40, 70))
loss = pickle.loads(pickle.dumps(loss_of(family, power)))  # as it reaches a worker
path.loss_of = lambda *_: loss
with install_recorder("numba:compile") as compiled:
    for matrix in X, X * (X > 0):
        path.glm_path(matrix, X[:, 0] > 0, [1.0], family, gap=1e-3)
print(len(compiled.buffer))
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("first", "second"),
    [("logistic", "logistic"), ("gaussian", "gaussian"), ("poisson", "tweedie 1.37")],
)
def test_a_new_process_loads_every_kernel_from_disk_whatever_the_power(first, second):
    command = [sys.executable, "-c", COUNT_COMPILED]
    subprocess.run([*command, first], check=True, capture_output=True)
    assert subprocess.check_output([*command, *second.split()], text=True).strip() == "0"
