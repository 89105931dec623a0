"""What spares reads and copies of very many rows, on few of them."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.special import expit

from lassoflow.solvers.binary.refine import driver
from lassoflow.solvers.binary.solver import BinarySolver
from lassoflow.solvers.interface import SolverSettings
from lassoflow.solvers.penalty import Penalty
from lassoflow.solvers.rows import rowblocks
from lassoflow.solvers.rows.rowblocks import RowBlocks, array_row_blocks
from support.problems import Case, scipy_optimum, sparse_case

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(autouse=True)
def _all_rows_are_tall(monkeypatch):
    monkeypatch.setattr(rowblocks, "TALL_ENTRIES", 0)
    monkeypatch.setattr(driver, "_COSTLY_ENTRIES", 0)


@pytest.fixture(scope="module")
def clicks():
    """Three one-hot columns, whose values range from common to rare."""
    rng, n = np.random.default_rng(0), 20_000
    codes = (np.array([6, 41, 81]) ** rng.random((n, 3))).astype(int) - 1 + [0, 5, 45]
    X = sp.csr_matrix((np.ones(3 * n), codes.ravel(), 3 * np.arange(n + 1)))
    truth = rng.normal(size=X.shape[1]) * (rng.random(X.shape[1]) < 0.5)
    return Case(X, (rng.random(n) < expit(X @ truth - 1)).astype(np.int32), C=0.3)


@pytest.mark.parametrize(
    "change",
    [
        {},
        {"l1_ratio": 0.7, "sample_weight": np.arange(20_000) % 3.0},
        {"fit_intercept": False, "penalty_factors": np.linspace(0.5, 2, 125)},
        {"signs": np.resize(np.array([1, 0, -1], np.int8), 125)},
    ],
)
def test_a_sample_repairs_the_certificate_of_all_rows(clicks, change, monkeypatch):
    case, fetched, fetch = replace(clicks, **change), [], RowBlocks.fetch
    monkeypatch.setattr(RowBlocks, "fetch", lambda *a: fetched.append(a[0].n_rows) or fetch(*a))
    penalty = Penalty(case.C, case.l1_ratio, case.penalty_factors, signs=case.signs)
    with array_row_blocks(case.X, case.y, case.weights) as rows:
        fit = BinarySolver(rows, SolverSettings(fit_intercept=case.fit_intercept)).refine(penalty)
    reached = case.objective(fit.coef, fit.intercept[0])
    assert fit.objective == pytest.approx(reached, rel=1e-12)
    assert 1 - scipy_optimum(case) / reached - 1e-11 <= fit.gap <= 1e-3
    assert 0 < max(fetched) < len(case.y) / 5


def test_a_view_of_packed_columns_answers_as_a_copy_of_them():
    case, rng = sparse_case(n_rows=900, n_features=30, density=0.5), np.random.default_rng(0)
    columns, by_row = np.delete(np.arange(30), [0, 7, 29]), rng.normal(size=900)
    X, fewer = case.X[:, columns], np.arange(1, 27, 2)
    with array_row_blocks(case.X, case.y, case.weights) as rows:
        BinarySolver(rows, SolverSettings(packs_all=True)).path(Penalty(1.0), [0.01])
        view = rows.restrict(columns)
        assert view.is_packed
        assert view.executor.shards[0].blocks[0].nnz == case.X.nnz
        coef = sp.random(2, 27, 0.5, "csr", rng=rng)
        np.testing.assert_allclose(view.margins(coef, np.ones(2)), (X @ coef.T).toarray() + 1)
        np.testing.assert_allclose(view.correlations(by_row), X.T @ by_row)
        np.testing.assert_allclose(view.gram(by_row), (X.T @ sp.diags(by_row) @ X).toarray())
        marked, ones = view.marked(marks := by_row > 0), np.ones(900)
        np.testing.assert_allclose(marked.correlations(ones[marks]), X[marks].T @ ones[marks])
        np.testing.assert_array_equal(view.counts(fewer), X.getnnz(axis=0)[fewer])
        (fit,) = BinarySolver(view, SolverSettings(tol=1e-6)).path(Penalty(1.0), [1])
        assert fit.objective == pytest.approx(scipy_optimum(replace(case, X=X)), rel=1e-5)
        np.testing.assert_allclose(view.restrict(fewer).correlations(by_row), X.T[fewer] @ by_row)


def test_curvatures_from_a_pass_are_close_to_the_exact_ones(clicks):
    with array_row_blocks(clicks.X, clicks.y, clicks.weights) as rows:
        solver = BinarySolver(rows, SolverSettings(packs_all=True))
        (fit,) = solver.path(Penalty(1.0), [clicks.C])
        quick, exact = solver.curvatures(fit.weights)[0], solver.hessian(fit.weights).diagonal()
    np.testing.assert_allclose(quick, exact, rtol=0.25)


def test_an_imitation_gives_back_its_model_from_a_sample(clicks):
    with array_row_blocks(clicks.X[:, :5], clicks.y, clicks.weights) as rows:
        solver = BinarySolver(rows, SolverSettings(fit_intercept=False, tol=1e-7))
        (fit,) = solver.path(Penalty(1.0), [100])
        assert solver.imitating(fit.weights, 19_000, 0.0) is None
        cheaper = solver.imitating(fit.weights, 500, 0.0), solver.rough(500, 0.0)
        imitated, sampled = (each.path(Penalty(1.0), [1e4])[0].coef - fit.coef for each in cheaper)
    assert abs(imitated).max() < 0.002 < 0.1 < abs(sampled).max()
