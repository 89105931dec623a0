from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning

from lassoflow.solvers import L1LogisticRegression, logistic_path
from lassoflow.solvers.binary.refine import driver
from lassoflow.solvers.binary.solver import BinarySolver
from lassoflow.solvers.interface import SolverSettings
from lassoflow.solvers.outcome import Outcome
from lassoflow.solvers.penalty import Penalty
from lassoflow.solvers.rows.rowblocks import array_row_blocks
from support.problems import Case, cases, liblinear_optimum, real_case, scipy_optimum, sparse_case

pytestmark = pytest.mark.filterwarnings("error")


def fit(case, **options):
    model = L1LogisticRegression(case.C, **case.options, **options)
    return model.fit(case.X, case.y, case.sample_weight)


def refine_from(case, coef, memory_budget=1 << 30, **options):
    penalty = Penalty(case.C, case.l1_ratio, case.penalty_factors)
    with array_row_blocks(case.X, case.y, case.weights, None, memory_budget) as rows:
        solver = BinarySolver(rows, SolverSettings(fit_intercept=case.fit_intercept, **options))
        return solver.refine(penalty, (sp.csr_matrix(coef), np.zeros(1)))


@pytest.mark.parametrize("C", [0.01, 1, 100])
@pytest.mark.parametrize(
    "name", ["heart_scale/heart_scale", "a9a/a9a.gz", "w8a/w8a.gz", "rcv1-sample/train.svm.gz"]
)
def test_objective_matches_liblinear(name, C):
    case = real_case(name, 3000, C=C, fit_intercept=False)
    model = fit(case, tol=1e-6)
    assert model.dual_gap_ <= 1e-6
    assert case.objective(model.coef_, 0) == pytest.approx(liblinear_optimum(case, 1e-7), rel=1e-5)


@given(cases())
def test_objective_matches_scipy_with_elastic_net_weights_and_intercept(case):
    model = fit(case, tol=1e-7)
    reached = case.objective(model.coef_, model.intercept_[0])
    assert reached == pytest.approx(scipy_optimum(case), rel=1e-6)
    assert model.objective_ == pytest.approx(reached, rel=1e-12)


@settings(max_examples=120)
@given(cases(), st.sampled_from([0, 0.3, 3]), st.integers(1, 4), st.sampled_from([0, 0.01, 0.3]))
def test_gap_is_never_below_the_true_distance(case, spread, steps, tol):
    start = spread * np.random.default_rng(0).standard_normal((1, case.X.shape[1]))
    refined = refine_from(case, start, gap=tol, max_steps=steps)
    distance = 1 - scipy_optimum(case) / case.objective(refined.coef, refined.intercept[0])
    assert refined.gap >= distance - 1e-11


def test_cold_start_finds_features_outside_its_first_working_set():
    case = sparse_case(n_rows=4000, n_features=9000, density=0.002, C=30)
    refined = refine_from(case, np.zeros((1, 9000)), memory_budget=100_000)
    assert refined.outcome == Outcome.CONVERGED
    assert refined.coef.nnz > 2000
    assert refined.objective == pytest.approx(fit(case).objective_, rel=1e-3)


def test_stopping_short_is_reported():
    with pytest.warns(ConvergenceWarning, match="out of steps with a duality gap"):
        model = fit(sparse_case(n_features=400, C=100), tol=1e-14, max_iter=1)
    assert model.outcome_ == Outcome.OUT_OF_STEPS
    assert model.dual_gap_ > 1e-14


def test_aliases_list_the_copies_of_selected_columns():
    case = sparse_case()
    doubled = replace(case, X=sp.hstack([case.X, case.X], format="csr"))
    refined = refine_from(doubled, np.zeros((1, 120)))
    assert refined.aliases.tolist() == [[j, j + 60] for j in refined.coef.indices]


def unscaled(rng):
    X = rng.standard_normal((400, 8))
    y = rng.random(400) < expit(X.sum(axis=1))
    shifts = rng.choice([0, 3, 1000], 8)
    return (X + shifts) * np.geomspace(1e-3, 1e9, 8) / (1 + shifts), y


def repeated_and_constant(rng):
    X = rng.random((400, 10)) < 0.3
    y = rng.random(400) < expit(X @ rng.standard_normal(10))
    return np.hstack([X, X, 1 - X, np.full((400, 2), [1, 7.5]), np.zeros((400, 1))]), y


def separable(rng):
    X = rng.standard_normal((200, 10))
    return X, X @ rng.standard_normal(10) > 0


def imbalanced(rng):
    X = (rng.random((30_003, 12)) < 0.1).astype(float)
    X[:3, :2] = 1
    return X, np.arange(len(X)) < 3


@pytest.mark.parametrize("draw", [unscaled, repeated_and_constant, separable, imbalanced])
@settings(max_examples=12)
@given(st.integers(0, 10**6), st.sampled_from([0.01, 1, 100]), st.booleans())
@example(4096, 100, False)  # two huge columns that are all but constant
def test_hard_data_reaches_the_certificate(draw, seed, C, fit_intercept):
    X, y = draw(np.random.default_rng(seed))
    case = Case(sp.csr_matrix(X), y.astype(int), C, fit_intercept=fit_intercept)
    model = fit(case)
    assert model.dual_gap_ <= 1e-3
    if fit_intercept:
        path = logistic_path(X, y, [C])
        assert case.objective(path.coefs[0], path.intercepts[0]) <= model.objective_ * (1 + 1e-3)


@pytest.mark.parametrize("C", [0.05, 1, 20])
@pytest.mark.parametrize(
    "shape",
    [
        {"n_rows": 2000, "n_features": 40, "density": 0.9},
        {"n_rows": 600, "n_features": 20_000, "density": 0.003},
        {"n_rows": 3000, "n_features": 500, "density": 0.02, "binary": True},
    ],
    ids=["tall", "wide", "binary"],
)
def test_objective_matches_liblinear_on_generated_data(shape, C):
    case = sparse_case(**shape, C=C, fit_intercept=False)
    optimum = liblinear_optimum(case, 1e-7)
    assert case.objective(fit(case, tol=1e-7).coef_, 0) == pytest.approx(optimum, rel=1e-6)
    path = logistic_path(case.X, case.y, [C], fit_intercept=False)
    assert case.objective(path.coefs, 0) == pytest.approx(optimum, rel=1e-3)


@pytest.mark.parametrize(("scale", "is_enough"), [(0.999, True), (0.5, False), (0, False)])
def test_on_many_entries_a_start_takes_steps_only_if_its_gap_needs_them(
    monkeypatch, scale, is_enough
):
    case = sparse_case(fit_intercept=False)
    start = scale * fit(case, tol=1e-8).coef_
    monkeypatch.setattr(driver, "_COSTLY_ENTRIES", 0)
    refined = refine_from(case, start)
    assert (refined.steps == 0) == is_enough
    assert 1 - scipy_optimum(case) / case.objective(refined.coef, 0) <= refined.gap <= 1e-3
