"""Pruning and cross-validation on matrices, against brute force, SciPy and scikit-learn."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold, cross_val_score

from lassoflow.core.errors import InputError
from lassoflow.solvers import L1FeatureSelector, L1LogisticRegressionCV
from lassoflow.solvers.dispatch import open_solver
from lassoflow.solvers.evaluation.folds import dealt, forward
from lassoflow.solvers.interface import SolverSettings
from lassoflow.solvers.penalty import Penalty
from lassoflow.solvers.problems import Method, Problem, survivors
from lassoflow.solvers.rows.arrays import ArrayRows
from support.problems import scipy_optimum, sparse_case


def solver_of(X, y, weights=None):
    return open_solver(ArrayRows.checked(X, y, weights, None), Penalty(1.0), SolverSettings())


def few_strong(n, n_classes=2, seed=0):
    """Of 300 features, the first 8 tell the label."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 300))
    truth = np.random.default_rng(0).choice([-1, 1], (8, n_classes))
    truth[:, 1] = -truth[:, 0]
    return X, (0.5 * X[:, :8] @ truth + rng.gumbel(size=(n, n_classes))).argmax(axis=1)


@pytest.mark.parametrize("seed", range(5))
def test_survivors_are_those_of_backward_elimination_by_least_squares(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(80, 12)) @ rng.normal(size=(12, 12)) * rng.lognormal(size=12)
    y, left = X @ rng.normal(size=12) + rng.normal(size=80), list(range(12))
    while len(left) > 4:
        left.remove(min(left[1:], key=lambda j: residue(X[:, [k for k in left if k != j]], y)))
    weights = np.linalg.lstsq(X, y)[0]
    assert survivors(weights, X.T @ X, np.arange(12) == 0, 4).tolist() == left


def residue(X, y):
    return np.linalg.lstsq(X, y)[1][0]


def test_the_hessian_is_the_losss_once_the_intercept_adjusts():
    case, weights = sparse_case(), np.random.default_rng(0).choice([0, 1, 3], 300)
    X = case.X.toarray()
    with solver_of(case.X, case.y, weights) as solver:
        fit = solver.refine(Penalty(1.0))
        hessian, curvatures = solver.hessian(fit.weights), solver.curvatures(fit.weights)
    chances = expit(X @ fit.coef.toarray()[0] + fit.intercept)
    bends = weights * chances * (1 - chances)
    centred = X - np.average(X, axis=0, weights=bends)
    np.testing.assert_allclose(hessian, centred.T * bends @ centred, atol=1e-4)
    np.testing.assert_allclose(curvatures[0], hessian.diagonal(), rtol=1e-4)


@pytest.mark.parametrize("pruned", [False, True])
def test_the_gap_bounds_the_methods_own_problem(pruned):
    case, method = sparse_case(C=2.0, l1_ratio=0.7), Method(0.7, label_aware=True, pruned=pruned)
    with solver_of(case.X, case.y) as solver:
        problem = Problem(solver, Penalty(1.0))
        start = replace(solver.refine(Penalty(0.2)), penalty=Penalty(case.C))
        fit, factors = problem.refine(method, start), problem.label_factors
    kept = start.support if pruned else np.arange(case.X.shape[1])
    own = replace(case, X=case.X[:, kept], penalty_factors=factors[kept])
    reached = own.objective(fit.coef[:, kept], fit.intercept)
    assert set(fit.support) <= set(kept)
    assert len(fit.support) > len(start.support) or pruned
    assert reached == pytest.approx(fit.objective)
    assert -1e-9 <= 1 - scipy_optimum(own) / reached <= fit.gap + 1e-9 <= 1e-3


def test_a_feature_that_tells_the_classes_apart_gets_the_lighter_penalty():
    y = np.arange(400) % 2
    X = sp.csr_matrix(np.column_stack([np.arange(400) < 40, y * (np.arange(400) < 80)]) * 1.0)
    with solver_of(X, y) as solver:
        neutral, telling = Problem(solver, Penalty(1.0)).label_factors
    assert telling < neutral / 5


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_pruned_selector_has_a_lower_loss_in_fewer_features(n_classes):
    (X, y), (fresh, truth) = few_strong(900, n_classes), few_strong(5000, n_classes, seed=1)

    def loss(selector):
        margins = fresh @ selector.coef_.T + selector.intercept_
        return log_loss(truth, expit(margins) if n_classes == 2 else softmax(margins, axis=1))

    plain, pruned = (L1FeatureSelector(prune=prune).fit(X, y) for prune in (False, True))
    assert pruned.support_[:8].all()
    assert pruned.support_.sum() < plain.support_.sum()
    assert loss(pruned) < loss(plain)


def test_a_pruned_selector_fills_its_budget_and_keeps_what_is_spared():
    selector = L1FeatureSelector(max_features=5, prune=True, penalty_factors={299: 0})
    kept = selector.fit(*few_strong(900)).get_support(indices=True)
    assert (len(kept), kept[-1]) == (5, 299)
    assert kept[-2] < 8
    with pytest.raises(InputError, match="takes no C"):
        L1FeatureSelector(C=1, prune=True).fit(*few_strong(50))


def test_fold_scores_are_scikit_learns():
    case, cv = sparse_case(), KFold(3)
    model = L1LogisticRegressionCV(Cs=[0.1, 1, 100], cv=cv).fit(case.X, case.y)
    oracle = LogisticRegression(C=1, l1_ratio=1, solver="saga", max_iter=5000, random_state=0)
    theirs = -cross_val_score(oracle, case.X, case.y, cv=cv, scoring="neg_log_loss")
    np.testing.assert_allclose(model.fold_scores_[:, 1], theirs, atol=5e-3)
    np.testing.assert_allclose(model.fold_scores_.mean(axis=0), model.scores_)


def test_the_automatic_grid_follows_the_datas_scale():
    case = sparse_case()
    usual, tiny = (L1LogisticRegressionCV(Cs="auto").fit(case.X * k, case.y) for k in (1, 1e-5))
    assert usual.nnz_[0] <= 1 < usual.nnz_[2]
    assert pytest.approx(usual.C_ * 1e5) == tiny.C_


def test_a_choice_at_the_grids_edge_or_of_nothing_draws_a_warning():
    case = sparse_case()
    with pytest.warns(UserWarning, match="the grid's largest"):
        L1LogisticRegressionCV(Cs=[0.1, 0.2]).fit(case.X, case.y)
    with pytest.warns(UserWarning, match="selects no feature; the first enters above"):
        L1LogisticRegressionCV(Cs=[1e-4]).fit(case.X, case.y)


def test_dealt_folds_hold_each_row_out_once_with_its_group_and_share_out_the_classes():
    groups = np.arange(120) // 3
    codes = (groups < 10) * 1
    folds = dealt(codes, groups, 5, np.random.default_rng(0))
    assert sorted(np.concatenate([held for _, held in folds])) == list(range(120))
    assert [codes[held].sum() for _, held in folds] == [6] * 5
    assert not any(set(groups[train]) & set(groups[held]) for train, held in folds)


def test_forward_folds_learn_only_from_the_past():
    times = np.random.default_rng(0).integers(100, size=500)
    folds = forward(times, 5, gap=3)
    assert all(times[train].max() + 3 < times[held].min() for train, held in folds)
    assert sum(len(held) for _, held in folds) == np.sum(times >= np.median(times))


@pytest.mark.parametrize(("n_classes", "lanes"), [(2, 16), (2, 2), (3, 16)])
def test_a_fit_without_a_group_is_that_of_the_other_columns(n_classes, lanes):
    X, y = few_strong(400, n_classes)
    X, groups = X[:, :12], [np.empty(0, int), np.array([0, 5]), np.arange(6), np.arange(12)]
    X[:, 8] = X[:, 0] + X[:, 8] / 2  # it can stand in
    rows, settings = ArrayRows.checked(X, y, None, None), SolverSettings(tol=1e-6, max_lanes=lanes)
    with open_solver(rows, penalty := Penalty(0.3, 0.0), settings) as solver:
        fits = solver.without(penalty, solver.refine(penalty).weights, groups)
    for group, fit in zip(groups, fits, strict=True):
        rest = np.where(np.isin(np.arange(12), group), 0, X)
        oracle = LogisticRegression(C=0.3, tol=1e-8).fit(rest, y)
        assert not set(fit.support) & set(group)
        np.testing.assert_allclose(fit.coef.toarray(), oracle.coef_, atol=5e-3)


def test_a_sample_says_as_much_as_it_is_asked_to_and_loses_no_class():
    rng = np.random.default_rng(0)
    X, y = np.arange(1.0, 20_001)[:, None], np.arange(20_000) % 2
    with solver_of(X, y, weights := rng.choice([1, 9], len(y))) as solver:
        sample = solver.rows.sample(2000)
        rows = sample.margins(sp.csr_matrix([[1.0]]), np.zeros(1))[:, 0].astype(int) - 1
        labels, kept, _ = sample.responses
        assert (labels.tolist(), kept.tolist()) == (y[rows].tolist(), weights[rows].tolist())
        assert kept.sum() ** 2 / (kept @ kept) == pytest.approx(2000, rel=0.1)
        assert rows.mean() == pytest.approx(10_000, rel=0.05)
        assert solver.rows.sample(15_000) is solver.rows
    with solver_of(X, np.arange(20_000) == np.setdiff1d(np.arange(99), rows)[0]) as solver:
        assert solver.rows.sample(2000) is solver.rows
