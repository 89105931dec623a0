from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

from lassoflow.solvers import InputError, glm_path
from lassoflow.solvers.interface import smallest_useful_C
from lassoflow.solvers.losses.squared import Squared
from lassoflow.solvers.outcome import Outcome
from lassoflow.solvers.penalty import Penalty
from lassoflow.solvers.rows import rowblocks
from support.glm import penalty_of, reached, run, solver_of
from support.problems import scipy_optimum, sparse_case
from support.regression import POWERS, elastic_net, family_cases, numeric, with_offsets

pytestmark = pytest.mark.filterwarnings("error")
FAMILIES = ["logistic", "gaussian", *POWERS]
CASE = numeric(sparse_case())


@pytest.mark.parametrize(("l1_ratio", "fit_intercept"), [*product([1, 0.4], [True, False])])
@pytest.mark.parametrize("layout", ["tiles on threads", "dense", "uncopied"])
def test_squared_error_equals_scikit_learn(layout, l1_ratio, fit_intercept, monkeypatch):
    monkeypatch.setattr(rowblocks, "_NNZ_PER_THREAD", 1000)
    if layout == "uncopied":
        monkeypatch.setattr(rowblocks, "LARGE_ENTRIES", 0)
        monkeypatch.setattr(rowblocks, "COPY_BYTES_PER_ENTRY", 0)
    weights = np.random.default_rng(0).choice([0, 0.3, 1, 4], 401)
    case = sparse_case(0, 401, 70, 1 if layout == "dense" else 0.15, sample_weight=weights)
    case = with_offsets(numeric(replace(case, l1_ratio=l1_ratio, fit_intercept=fit_intercept)), 1)
    Cs = np.geomspace(1e-3, 1, 10) if layout == "tiles on threads" else [0.02]
    searched, certified = run(case, Cs, n_jobs=3), run(case, Cs, n_jobs=3, gap=1e-10)
    for C, rough, fit in zip(Cs, searched, certified, strict=True):
        coef, intercept = elastic_net(at := case.at(C))
        optimum = at.objective(coef, intercept)
        assert rough.objective == pytest.approx(reached(at, rough), rel=1e-5)
        assert rough.objective == pytest.approx(optimum, rel=1e-3)
        assert fit.gap <= 1e-10
        assert fit.objective == pytest.approx(optimum, rel=1e-10)
        np.testing.assert_allclose(fit.coef.toarray()[0], coef, atol=1e-4)
        np.testing.assert_allclose(fit.intercept, intercept, atol=1e-4)


@pytest.mark.parametrize("family", FAMILIES)
@given(st.data())
def test_search_and_refinement_match_scipy(family, data):
    case = data.draw(family_cases(family))
    optimum, (rough,) = scipy_optimum(case), run(case, family=family)
    assert reached(case, rough) <= optimum * (1 + 1e-3)
    (fit,) = run(case, family=family, gap=1e-7)
    assert fit.gap <= 1e-7
    assert fit.objective == pytest.approx(reached(case, fit), rel=1e-12)
    assert fit.objective == pytest.approx(optimum, rel=1e-6)


@pytest.mark.parametrize("family", FAMILIES)
@settings(max_examples=60)
@given(st.data(), st.sampled_from([0, 0.3, 3]), st.integers(1, 4), st.sampled_from([0, 0.01, 0.3]))
def test_gap_is_never_below_the_true_distance(family, data, spread, steps, gap):
    case = data.draw(family_cases(family))
    start = spread * np.random.default_rng(0).standard_normal((1, case.X.shape[1]))
    with solver_of(case, family, gap=gap, max_steps=steps) as solver:
        fit = solver.refine(penalty_of(case), (sp.csr_matrix(start), np.zeros(1)))
    assert fit.gap >= 1 - scipy_optimum(case) / reached(case, fit) - 1e-11


def with_outlier(seed):
    """A last column has one entry, below the penalty in any units, in a row with a huge error."""
    case = numeric(sparse_case(seed, 400, 20, C=1 / 3000), seed)
    case.y[0] += 20_000
    return replace(case, X=sp.hstack([case.X, np.eye(400, 1)], format="csr"))


@given(st.integers(0, 10**6))
def test_a_small_column_enters_where_its_errors_are_large(seed):
    case = with_outlier(seed)
    optimum = case.objective(*elastic_net(case))
    for fit in *run(case), *run(case, gap=1e-3):
        assert 20 in fit.support
        assert reached(case, fit) <= optimum * (1 + 1e-3)


def test_the_gap_holds_even_if_screening_drops_a_column_that_matters(monkeypatch):
    monkeypatch.setattr(Squared, "gradient_bound", 1.0)
    case = with_outlier(0)
    with solver_of(case) as solver:
        fit = solver.refine(penalty_of(case))
    assert fit.outcome == Outcome.STALLED
    assert fit.gap >= 1 - case.objective(*elastic_net(case)) / reached(case, fit) > 0.5


@given(st.integers(0, 10**6), st.sampled_from([1e-3, 1, 1e3]), st.sampled_from([1e-2, 1e-7]))
def test_columns_of_any_size_and_far_from_zero_are_certified(seed, C, gap):
    rng = np.random.default_rng(seed)
    X, sizes = rng.standard_normal((200, 8)), np.geomspace(1e-3, 1e6, 8)
    y, shifts = X.sum(axis=1) + rng.standard_normal(200), rng.choice([0, 3, 1e6], 8)
    case = replace(CASE, X=sp.csr_matrix((X + shifts) * sizes), y=y, C=C)
    # The same problem, in a form that the other solver can take.
    optimum = scipy_optimum(replace(case, X=sp.csr_matrix(X), penalty_factors=1 / sizes))
    (fit,) = run(case, gap=gap)
    assert 1 - optimum / reached(case, fit) - 1e-9 <= fit.gap <= gap


@pytest.mark.parametrize(("unit", "origin"), [(1e-30, 0), (0.01, 0), (1e12, 0), (1, 1e9)])
@pytest.mark.parametrize("gap", [None, 1e-8])
def test_the_unit_and_origin_of_y_do_not_matter(unit, origin, gap):
    Cs = np.geomspace(1e-3, 10, 4)
    plain = run(CASE, Cs, gap=gap)
    moved = run(replace(CASE, y=CASE.y * unit + origin), Cs / unit, gap=gap)
    assert moved.passes == pytest.approx(plain.passes, rel=0.1)
    np.testing.assert_allclose(moved.objectives / unit**2, plain.objectives, rtol=1e-5)
    np.testing.assert_allclose(moved.coefs.toarray() / unit, plain.coefs.toarray(), atol=1e-3)
    np.testing.assert_allclose((moved.intercepts - origin) / unit, plain.intercepts, atol=1e-3)


def test_a_constant_label_gives_the_intercept_alone():
    (fit,) = run(replace(CASE, y=np.full(300, 0.1)), gap=1e-6)
    assert (fit.coef.nnz, fit.intercept[0], fit.objective, fit.gap) == (0, 0.1, 0, 0)


def test_starts_slopes_and_hessians_are_in_the_units_of_y():
    case = replace(CASE, y=1000 * CASE.y, C=1e-4)
    (cold,), centred = run(case, tol=1e-6), CASE.X.toarray() - CASE.X.toarray().mean(axis=0)
    (warm,) = run(case, coef_init=cold.coef, intercept_init=cold.intercept[0])
    # From so near the optimum it may take no step at all, as the processor's rounding decides.
    assert [*warm.history, warm.objective][0] == pytest.approx(cold.objective, rel=1e-5)
    assert cold.history[-1] == pytest.approx(cold.objective, rel=1e-5)
    with solver_of(case) as solver:
        first_C = smallest_useful_C(solver, Penalty(1.0))
        assert first_C == pytest.approx(1 / np.abs(centred.T @ case.y).max())
        np.testing.assert_allclose(solver.hessian(cold.weights), centred.T @ centred, atol=1e-9)
        (narrow,) = solver.restrict(cold.support).path(Penalty(1.0), [case.C])
    assert narrow.objective == pytest.approx(cold.objective, rel=1e-3)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"family": "normal"}, "family must be one of .*gaussian.*, not 'normal'"),
        ({"y": [1, np.nan]}, "y holds nan at row 1"),
        ({"y": [1e200, 1]}, r"y holds 1e\+200 at row 0"),
        ({"y": ["a", "b"]}, "y must hold numbers"),
        ({"y": [1, 2, 3]}, r"y must have shape \(2,\)"),
        ({"offset": [0, np.inf]}, "offset holds inf at row 1"),
        ({"sample_weight": [0, 0]}, "every sample weight is zero"),
        ({"X": np.empty((0, 2)), "y": []}, "X has no rows"),
        ({"class_weight": "balanced"}, "class_weight needs"),
        ({"variant": "paper"}, "only with the logistic loss"),
        ({"family": "poisson", "y": [1, -2]}, "y holds -2 at row 1, where a number of 0 or more"),
        ({"family": "gamma", "y": [1, 0]}, "y holds 0 at row 1, where a number above 0"),
        ({"family": "tweedie", "y": [0, 3], "sample_weight": [1, 0]}, "y is zero in every row"),
        ({"family": "poisson", "exposure": [1, 0]}, "exposure holds 0 at row 1, where a number"),
        ({"family": "poisson", "exposure": [1, np.nan]}, "exposure holds nan at row 1"),
        (
            {"family": "poisson", "exposure": [1, 1e-320]},
            "by exposure holds inf at row 1",
        ),
        ({"family": "logistic", "y": [0, 1], "exposure": [1, 1]}, "exposure needs"),
        ({"family": "tweedie", "power": 2}, "power must lie above 1 and below 2, not 2"),
        ({"family": "tweedie", "power": np.nan}, "power must lie"),
        ({"family": "poisson", "power": 1.5}, "power needs the family 'tweedie'"),
        ({"gap": -1}, "gap must be"),
    ],
)
def test_bad_input_names_its_cause(change, cause):
    with pytest.raises(InputError, match=cause):
        glm_path(**{"X": np.eye(2), "y": [0.5, 2], "Cs": [1]} | change)
