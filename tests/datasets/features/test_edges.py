import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lassoflow.datasets.features.edges import HANDFUL, quantile_edges
from lassoflow.datasets.features.summaries import number_summaries


@given(st.integers(0, 999), st.integers(0, 4), st.sampled_from([0.5, 7, 3000]), st.integers(2, 40))
def test_no_edge_lies_on_a_value_in_either_precision(seed, decimals, spread, bins):
    values = (np.random.default_rng(seed).normal(size=2000) * spread / 10**decimals).round(decimals)
    edges = np.array(quantile_edges(values, bins))
    assert len(edges)
    assert np.allclose(edges * 10**decimals % 1, 0.5)
    places = np.searchsorted(edges, values, "right")
    np.testing.assert_array_equal(np.searchsorted(edges, values.astype("f4"), "right"), places)
    assert np.bincount(places).min() >= HANDFUL
    assert quantile_edges(values.astype("f4").astype("f8"), bins) == tuple(edges)


def test_edges_of_unrounded_numbers_are_short_and_give_even_bins():
    values = np.random.default_rng(0).lognormal(size=8000)
    edges = quantile_edges(values, 16)
    assert max(len(repr(edge)) for edge in edges) <= 5
    np.testing.assert_allclose(np.bincount(np.searchsorted(edges, values)), 500, rtol=0.26)


def summary(*runs):
    return number_summaries(np.concatenate(runs)[None].astype(float))[0]


AGES = np.tile(np.arange(20, 70), 10)


@pytest.mark.parametrize(
    ("others", "special"),
    [
        ([-999] * 12, (-999,)),
        ([999] * 5000, (999,)),
        ([996] * 10 + [998] * 30 + [-999] * 10, (-999, 996, 998)),
        ([999_999_999], ()),
        ([1e6, 3e7, 5e8, 2e9, -1e12] * 3, ()),
    ],
)
def test_outliers_and_codes_set_no_scale(others, special):
    found, clean = summary(AGES, others), summary(AGES)
    assert found.special == special
    assert (found.usual_low, found.usual_high) == (20, 69)
    assert (found.mean, found.deviation) == pytest.approx((clean.mean, clean.deviation), rel=0.05)


def test_round_amounts_in_a_long_tail_are_no_codes():
    amounts = np.random.default_rng(0).lognormal(6, 2, 20_000).round()
    assert summary(amounts, [20_000] * 50, [50_000] * 20).special == ()


def test_a_rare_flag_keeps_both_its_values():
    for common, rare in (0, 1), (1, 0):
        found = summary([common] * 2000, [rare] * 3)
        assert (found.usual_low, found.usual_high, found.special) == (0, 1, ())
