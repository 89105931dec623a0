import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn.datasets import load_breast_cancer, load_svmlight_file, load_wine
from sklearn.exceptions import ConvergenceWarning

from lassoflow.core.errors import InputError
from lassoflow.solvers import multinomial_path
from lassoflow.solvers.interface import SolverSettings
from lassoflow.solvers.multinomial import descent, newton, preconditioner
from lassoflow.solvers.multinomial.certificate import lower_bound
from lassoflow.solvers.multinomial.descent import solve
from lassoflow.solvers.multinomial.kernels import Strengths
from lassoflow.solvers.multinomial.problem import BlockProblem
from lassoflow.solvers.multinomial.working_set import WorkingSet, evaluate
from lassoflow.solvers.outcome import Outcome
from lassoflow.solvers.penalty import Penalty
from lassoflow.solvers.rows.rowblocks import array_row_blocks
from support.shared_data import shared_path
from support.softmax import loss_and_residuals, oracle


def problem_of(X, y, weights=None, *, n_classes=None, fit_intercept=True, reference=None):
    weights = np.ones(len(y)) if weights is None else weights
    # With one thread the row blocks hold nothing to close, and so outlive their context.
    with array_row_blocks(sp.csr_matrix(X), y, weights, n_jobs=1) as rows:
        n_classes = n_classes or int(y.max()) + 1
        return BlockProblem(rows, Penalty(1.0, 0.0), n_classes, fit_intercept, reference)


def solved(problem, penalty, *start, **settings):
    return solve(problem, penalty, problem.pack(*start), SolverSettings(**settings), certify=True)


@pytest.mark.parametrize("l1_ratio", [1.0, 0.95, 0.5, 0.0])
@pytest.mark.parametrize("reference", [None, 3])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_optimum_and_gap_agree_with_an_independent_solver(data, l1_ratio, reference, fit_intercept):
    X, y, s = data
    penalty = Penalty(0.7, l1_ratio)
    problem = problem_of(X, y, s, reference=reference, fit_intercept=fit_intercept)
    best = oracle(X, y, s, penalty, reference, fit_intercept)
    for order in ("cyclic", "random"):
        fit = solved(problem, penalty, gap=1e-7, order=order)
        W = fit.coef.toarray()
        recomputed = (loss_and_residuals(X, y, s, W, fit.intercept)[0] + penalty.value(W)) / len(y)
        assert fit.outcome == Outcome.CONVERGED
        assert fit.gap <= 1e-7
        assert fit.objective == pytest.approx(recomputed, rel=1e-12)
        assert fit.objective == pytest.approx(best, rel=2e-7)
        assert fit.intercept.any() == fit_intercept
        assert reference is None or not (W[reference].any() or fit.intercept[reference])


@pytest.mark.parametrize("l1_ratio", [1.0, 0.5, 0.0])
@pytest.mark.parametrize("reference", [None, 0])
@pytest.mark.parametrize("C", [0.01, 2.0])
def test_the_bound_holds_far_from_the_optimum(data, l1_ratio, reference, C):
    penalty, random = Penalty(C, l1_ratio), np.random.default_rng(1)
    problem = problem_of(*data, reference=reference)
    best = oracle(*data, penalty, reference) * problem.n_rows
    fit = solved(problem, penalty)
    bounds = []
    for noise in (3, 0.3, 0.03, 0.003, 0.0003):
        # Intercepts of 0 give more entropy than the optimum has, so they test the class balance.
        for intercept in (np.zeros(4), fit.intercept + random.normal(0, noise, 4)):
            start = problem.pack(fit.coef + random.normal(0, noise / 10, (4, 12)), intercept)
            probabilities = problem.evaluate(start)[1]
            strengths = Strengths(0.0, penalty.l1, penalty.l2)
            bounds.append(lower_bound(problem, strengths, probabilities, best))
    assert 0.99 * best < max(bounds) <= best * (1 + 1e-12)


@given(
    seed=st.integers(0, 10_000),
    strengths=st.sampled_from([(0.0, 1.0, 0.0), (0.0, 0.0, 1.0), (0.0, 0.1, 0.1), (0.5, 0.0, 0.0)]),
    spread=st.sampled_from([0.0, 1.0, 300.0]),
)
def test_no_single_block_step_raises_the_objective(data, seed, strengths, spread):
    X, y, s = data
    random, strengths = np.random.default_rng(seed), Strengths(*strengths)
    problem = problem_of(X.multiply(10 ** random.uniform(-2, 2, 12)), y, s)
    weights = problem.pack(random.normal(0, spread, (4, 12)) + 1e-9)
    working = WorkingSet(problem, strengths, weights.keys)
    _, first, probabilities = evaluate(problem, strengths, weights)
    objectives = [first]
    for block in random.integers(working.n_blocks, size=40):
        working.sweep(weights.values, probabilities, np.array([block]), 1.0)
        _, objective, probabilities = evaluate(problem, strengths, weights)
        objectives.append(objective)
    assert np.all(np.diff(objectives) <= 1e-12 * first)
    assert objectives[-1] < first


def test_sweeps_keep_the_probabilities_current(data):
    problem, strengths = problem_of(*data), Strengths(0.0, 0.1, 0.0)
    weights = problem.pack(np.random.default_rng(0).normal(0, 3, (4, 12)))
    working, probabilities = (
        WorkingSet(problem, strengths, weights.keys),
        problem.evaluate(weights)[1],
    )
    for _ in range(30):
        working.sweep(weights.values, probabilities, np.arange(working.n_blocks), 1.0)
    np.testing.assert_allclose(probabilities, problem.evaluate(weights)[1], rtol=1e-8)


@pytest.mark.parametrize(
    "penalty", [Penalty(5), Penalty(5, 0.5), Penalty(5, 0), Penalty(1, is_l0=True)]
)
@pytest.mark.parametrize("order", ["cyclic", "random"])
@pytest.mark.parametrize("reference", [None, 3])
def test_the_objective_never_rises(data, penalty, order, reference):
    problem = problem_of(*data, reference=reference)
    fit = solved(problem, penalty, gap=1e-7, order=order)
    assert len(fit.history) > 3
    assert np.all(np.diff(fit.history) <= 1e-13)
    assert fit.history[-1] == fit.objective


@pytest.mark.parametrize("C", [0.2, 1.0, 10.0])
@pytest.mark.parametrize("order", ["cyclic", "random"])
@pytest.mark.parametrize("reference", [None, 3])
def test_l0_ends_at_a_fixed_point_of_its_prox(data, C, order, reference):
    X, y, s = data
    problem = problem_of(X, y, s, reference=reference)
    fit = solved(problem, Penalty(C, is_l0=True), gap=1e-6, order=order)
    W = fit.coef.toarray()
    loss, residuals = loss_and_residuals(X, y, s, W, fit.intercept)
    lipschitz = np.maximum(X.power(2).T @ s / 2, 1e-12)
    moved = W - (X.T @ residuals).T / lipschitz
    moved *= np.abs(moved) > np.sqrt(2 / (C * lipschitz))
    np.testing.assert_allclose(moved[:reference], W[:reference], atol=1e-6)
    assert (fit.outcome, fit.gap) == (Outcome.CONVERGED, None)
    assert 0 < fit.coef.nnz < 44
    assert fit.objective == pytest.approx((loss + fit.coef.nnz / C) / len(y))


@pytest.mark.parametrize("load", [load_wine, load_breast_cancer])
def test_unscaled_collinear_columns_converge_in_few_steps(load):
    problem = problem_of(*load(return_X_y=True))
    fit = solved(problem, Penalty(1.0), gap=1e-6, max_steps=40)
    assert fit.outcome == Outcome.CONVERGED


def test_text_meets_the_optimality_conditions_with_a_banded_hessian(monkeypatch):
    monkeypatch.setattr(newton, "BANDS_ABOVE", 0)
    X, y = load_svmlight_file(shared_path("news20-sample/news20-multiclass.gz"))
    y = y.astype(int) - 1
    fit = solved(problem_of(X, y), Penalty(1.0), gap=1e-5, max_steps=40)
    W = fit.coef.toarray()
    gradient = (X.T @ loss_and_residuals(X, y, np.ones(len(y)), W, fit.intercept)[1]).T
    assert fit.outcome == Outcome.CONVERGED
    assert np.abs(gradient).max() < 1.001
    np.testing.assert_allclose(gradient[W != 0], -np.sign(W[W != 0]), atol=1e-3)


def test_with_every_row_in_full_the_preconditioner_solves_with_the_hessian(monkeypatch):
    """Each row is in doubt between two classes, so it has just one term."""
    monkeypatch.setattr(preconditioner, "HARD_SHARE", 1)
    rng, n, d = np.random.default_rng(0), 12, 9
    X, chances = rng.normal(size=(n, d)) * (rng.random((n, d)) < 0.7), rng.random((n, 3))
    chances[np.arange(n), np.arange(n) % 3] = 0
    chances /= chances.sum(axis=1, keepdims=True)
    problem = problem_of(X, np.arange(n) % 3, s := rng.uniform(1, 2, n), fit_intercept=False)
    problem.hold(keys := np.flatnonzero(rng.random(3 * d) < 0.8))
    terms = (
        w * np.kron(np.outer(x, x), np.diag(p) - np.outer(p, p))
        for w, x, p in zip(s, X, chances, strict=True)
    )
    hessian = sum(terms)[np.ix_(keys, keys)] + 0.1 * np.eye(len(keys))
    free, vector = np.arange(len(keys)) % 5 > 0, rng.normal(size=len(keys))
    hard = preconditioner.hard_rows(problem.columns, keys, chances.T)
    found = preconditioner.preconditioner(hessian.diagonal(), hard, free)(vector)
    np.testing.assert_allclose(found[free], np.linalg.solve(hessian[free][:, free], vector[free]))
    assert not found[~free].any()


def test_a_warm_start_begins_where_it_is_put(data):
    problem = problem_of(*data)
    cold = solved(problem, Penalty(1.0), gap=1e-8)
    warm = solved(problem, Penalty(1.0), cold.coef, cold.intercept, gap=1e-8)
    assert warm.history[0] == pytest.approx(cold.objective, rel=1e-12)
    assert warm.steps == 1 < cold.steps


def test_a_wild_warm_start_still_reaches_the_optimum(data):
    problem = problem_of(*data, reference=1)
    start = np.random.default_rng(0).normal(0, 1000, (4, 12))
    fit = solved(problem, Penalty(1.0), start, np.arange(4.0), gap=1e-8)
    assert fit.objective == pytest.approx(oracle(*data, Penalty(1.0), 1), rel=1e-7)


def test_a_class_without_rows_gets_no_probability(data):
    fit = solved(problem_of(*data, n_classes=5), Penalty(1.0))
    assert fit.outcome == Outcome.CONVERGED
    assert fit.objective == pytest.approx(oracle(*data, Penalty(1.0)), rel=1e-3)
    assert softmax(data[0] @ fit.coef.T.toarray() + fit.intercept, axis=1)[:, 4].max() < 1e-9


def test_limits_end_the_solve_with_an_honest_outcome(data):
    problem = problem_of(*data)
    short = solved(problem, Penalty(9.0), gap=1e-9, max_steps=1)
    assert (short.outcome, short.steps) == (Outcome.OUT_OF_STEPS, 1)
    assert short.gap >= 1 - oracle(*data, Penalty(9.0)) / short.objective > 0
    exact = solved(problem, Penalty(9.0), gap=0)
    assert exact.steps < 100
    assert exact.gap < 1e-9


def test_millions_of_empty_columns_cost_nothing():
    X = sp.csr_matrix(([1.0] * 3, [4_999_999, 0, 7], [0, 1, 2, 3]))
    problem = problem_of(X, np.arange(3))
    assert list(problem.features) == [0, 7, 4_999_999]
    assert list(solved(problem, Penalty(10.0)).coef.indices) == [4_999_999, 0, 7]


def test_the_path_is_sorted_and_agrees_with_an_independent_solver(data):
    X, y, s = data
    path = multinomial_path(
        X, np.array([*"abcd"])[y], [3, 0.001, 0.3], l1_ratio=0.9, sample_weight=s
    )
    assert list(path.Cs) == [0.001, 0.3, 3]
    assert path.outcomes == [Outcome.CONVERGED] * 3
    assert not len(path[0].support)
    for fit in path:
        W, penalty = fit.coef.toarray(), Penalty(fit.penalty.C, 0.9)
        reached = (loss_and_residuals(X, y, s, W, fit.intercept)[0] + penalty.value(W)) / len(y)
        assert reached == pytest.approx(oracle(*data, penalty), rel=1e-4)


def test_a_path_that_stops_short_says_so(data):
    with pytest.warns(ConvergenceWarning, match="C=9 ended out of steps"):
        multinomial_path(*data[:2], [9], tol=1e-9, max_iter=1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X, y: multinomial_path(X, y[1:], [1]), "one label for each"),
        (lambda X, y: multinomial_path(X, y, [1], sample_weight=y == 1), "only one class"),
        (lambda X, y: multinomial_path(X * 1e200, y, [1]), "the limit is"),
        (lambda X, y: multinomial_path(X, y, []), "at least one"),
        (lambda X, y: problem_of(X, y).pack(np.zeros((4, 5))), r"shape \(4, 12\)"),
    ],
)
def test_bad_input_names_its_cause(data, call, message):
    with pytest.raises(InputError, match=message):
        call(*data[:2])


def test_a_large_start_takes_no_step_only_if_it_meets_the_gap(data, monkeypatch):
    monkeypatch.setattr(descent, "MANY_WEIGHTS", 10)
    problem, penalty = problem_of(*data), Penalty(0.7, 0.05)
    best, exact = oracle(*data, penalty, None, True), solved(problem, penalty, gap=1e-9)
    near = solved(problem, penalty, exact.coef * 1.005, exact.intercept, gap=1e-3)
    assert (near.steps, near.outcome) == (0, Outcome.CONVERGED)
    assert 0 < 1 - best / near.objective <= near.gap <= 1e-3
    far = solved(problem, penalty, exact.coef * 1.5, exact.intercept, gap=1e-3)
    assert far.steps > 0
    assert far.objective == pytest.approx(best, rel=1e-3)
