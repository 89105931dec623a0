"""The facts about the loss on which screening and the certificate rest."""

import numpy as np
import pytest

from lassoflow.solvers import loss

RNG = np.random.default_rng(0)
SIGNED, MARGINS = RNG.normal(size=200), 8 * RNG.normal(size=200)
SLOPES = loss.logistic_slopes(SIGNED, MARGINS)


def test_derivatives_match_finite_differences():
    step = 1e-6 * RNG.normal(size=200)
    after, before = MARGINS + step, MARGINS - step
    rise = loss.logistic_loss(SIGNED, after) - loss.logistic_loss(SIGNED, before)
    assert rise == pytest.approx(2 * SLOPES @ step, rel=1e-5)
    bend = loss.logistic_slopes(SIGNED, after) - loss.logistic_slopes(SIGNED, before)
    curvatures = np.abs(SIGNED) * loss.logistic_curvatures(MARGINS)
    assert bend == pytest.approx(2 * curvatures * step, abs=1e-13)


def test_the_slope_bound_holds_and_is_reached():
    assert np.abs(SLOPES / SIGNED).max() == pytest.approx(loss.SLOPE_BOUND)
    assert (np.abs(SLOPES) <= loss.SLOPE_BOUND * np.abs(SIGNED)).all()


def test_the_dual_is_the_least_that_loss_minus_slopes_times_margins_can_be():
    def value(margins):
        return loss.logistic_loss(SIGNED, margins) - SLOPES @ margins

    dual = loss.logistic_dual(SIGNED, SLOPES)
    assert value(MARGINS) == pytest.approx(dual)
    assert min(value(MARGINS + RNG.normal(size=200)) for _ in range(20)) > dual
