"""LBFGS* on the softmax loss, and block steps that read their rows through row blocks."""

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.datasets import load_digits, load_wine

from lassoflow.solvers.dispatch import open_solver
from lassoflow.solvers.interface import SolverSettings
from lassoflow.solvers.outcome import Outcome
from lassoflow.solvers.penalty import Penalty
from lassoflow.solvers.rows import rowblocks
from lassoflow.solvers.rows.arrays import ArrayRows
from support.softmax import loss_and_residuals, oracle, softmax_rows

CS = [0.002, 0.1, 2.0]


def solver_for(X, y, s=None, n_jobs=1, **settings):
    rows = ArrayRows.checked(X, y, s, None, n_jobs)
    return open_solver(rows, Penalty(1.0), SolverSettings(**settings))


def objective(X, y, s, fit):
    W = fit.coef.toarray()
    return (loss_and_residuals(X, y, s, W, fit.intercept)[0] + fit.penalty.value(W)) / len(y)


@pytest.mark.parametrize("l1_ratio", [1.0, 0.5, 0.0])
@pytest.mark.parametrize("form", ["symmetric", "reference"])
@pytest.mark.parametrize("n_classes", [3, 8, 9])
def test_the_path_reaches_an_independent_solvers_optimum(n_classes, form, l1_ratio):
    X, y, s = softmax_rows(400, 12, n_classes)
    reference = n_classes - 1 if form == "reference" else None
    with solver_for(X, y, s, form=form) as solver:
        path = solver.path(Penalty(1.0, l1_ratio), CS)
    for fit in path:
        assert fit.outcome == Outcome.CONVERGED
        assert fit.objective == pytest.approx(objective(X, y, s, fit), rel=1e-5)
        assert fit.objective == pytest.approx(oracle(X, y, s, fit.penalty, reference), rel=1e-3)
        assert reference is None or not (fit.coef[-1].nnz or fit.intercept[-1])


@pytest.mark.parametrize("load", [load_wine, load_digits])
def test_unscaled_columns_end_within_the_tolerance_of_the_certified_optimum(load):
    X, y = load(return_X_y=True)
    X[:, 1] += 1e7  # as a timestamp does, it lies far from zero
    with solver_for(X, y) as solver:
        path = solver.path(Penalty(1.0), CS)
    X[:, 1] -= 1e7
    with solver_for(X, y, gap=1e-6) as solver:
        best = [solver.refine(Penalty(C)).objective for C in CS]
    assert path.objectives == pytest.approx(best, rel=1e-3)


def test_threads_tiles_and_a_tight_budget_change_no_result(monkeypatch):
    X, y, s = softmax_rows(20_000, 30, 11)
    with solver_for(X, y, s) as solver:
        expected = solver.path(Penalty(1.0), CS[:2]), solver.refine(Penalty(CS[0]))
    monkeypatch.setattr(rowblocks, "_NNZ_PER_THREAD", 1000)
    monkeypatch.setattr(rowblocks, "_LEAST_CHUNK", 50)
    with solver_for(X, y, s, n_jobs=2, memory_budget=2000) as solver:
        path, refined = solver.path(Penalty(1.0), CS[:2]), solver.refine(Penalty(CS[0]))
    assert path.objectives == pytest.approx(expected[0].objectives, rel=1e-3)
    assert refined.objective == pytest.approx(expected[1].objective, rel=1e-3)
    assert path.objectives[1] == pytest.approx(objective(X, y, s, path[1]), rel=1e-5)


def test_slopes_and_curvatures_are_the_losss_derivatives():
    X, y, s = softmax_rows(300, 10, 5)
    shares, W = np.bincount(y, s) / s.sum(), np.random.default_rng(0).normal(size=(5, 10))
    with solver_for(X, y, s) as solver:
        slopes, curvatures = solver.first_slopes(), solver.curvatures((sp.csr_matrix(W), shares))
    X = X.toarray().astype(float)
    at_start = X.T @ loss_and_residuals(X, y, s, 0 * W, np.log(shares))[1]
    assert slopes == pytest.approx(np.abs(at_start).max(axis=1))
    chances = loss_and_residuals(X, y, np.ones(300), W, shares)[1] + np.eye(5)[y]
    for own, bends in zip(curvatures, (s[:, None] * chances * (1 - chances)).T, strict=True):
        assert own == pytest.approx(bends @ (X - np.average(X, 0, bends)) ** 2)


def test_a_start_and_a_limit_on_the_passes_are_obeyed():
    X, y, s = softmax_rows(400, 12, 9)
    with solver_for(X, y, s, form="reference") as solver:
        cold = solver.path(Penalty(1.0), [2.0])[0]
    shifted = cold.coef + np.ones(cold.coef.shape), cold.intercept + 1  # the same model
    with solver_for(X, y, s, form="reference", max_passes=2) as solver:
        short = solver.path(Penalty(1.0), [2.0])[0]
        warm = solver.path(Penalty(1.0), [2.0], start=(sp.csr_matrix(shifted[0]), shifted[1]))[0]
    assert short.outcome == Outcome.OUT_OF_STEPS
    assert short.objective > 1.01 * cold.objective
    assert warm.objective == pytest.approx(cold.objective, rel=1e-3)
