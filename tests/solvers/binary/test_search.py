from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from sklearn.exceptions import ConvergenceWarning

from lassoflow.solvers import InputError, L1LogisticRegression, logistic_path
from lassoflow.solvers.binary.search.driver import plan_buffers
from lassoflow.solvers.binary.solver import BinarySolver
from lassoflow.solvers.interface import SolverSettings
from lassoflow.solvers.outcome import Outcome
from lassoflow.solvers.penalty import Penalty
from lassoflow.solvers.rows import packed, rowblocks
from lassoflow.solvers.rows.rowblocks import array_row_blocks
from support.problems import cases, real_case, scipy_optimum, sparse_case

GRID = np.geomspace(0.01, 100, 16)


def run(case, Cs, **options):
    weights = case.sample_weight
    return logistic_path(case.X, case.y, Cs, sample_weight=weights, **case.options, **options)


def search(rows, Cs, **options):
    return BinarySolver(rows, SolverSettings(interpolate=False)).path(Penalty(1.0), Cs, **options)


def search_at_once(case):
    with array_row_blocks(case.X, case.y, case.weights) as rows:
        return search(rows, GRID)


@given(cases())
def test_lane_ends_within_tol_of_an_independent_optimum(case):
    optimum = scipy_optimum(case)
    for tol in (1e-3, 1e-5):
        path = run(case, [case.C], tol=tol)
        reached = case.objective(path.coefs[0], path.intercepts[0])
        assert reached <= optimum * (1 + tol)
        assert path.objectives[0] == pytest.approx(reached, rel=1e-6)
        assert path.outcomes == [Outcome.CONVERGED]


@pytest.mark.parametrize("name", ["a9a/a9a.gz", "w8a/w8a.gz", "rcv1-sample/train.svm.gz"])
def test_every_lane_agrees_with_its_c_solved_alone(name):
    case = real_case(name, 8000)
    path = run(case, GRID)
    for k, C in enumerate(GRID):
        alone = L1LogisticRegression(C, tol=1e-4).fit(case.X, case.y)
        assert path.objectives[k] == pytest.approx(alone.objective_, rel=1e-3)
        if C < 1:
            nnz = np.count_nonzero(alone.coef_)
            assert abs(path.coefs[k].nnz - nnz) <= max(1, nnz / 10)


def test_results_keep_the_order_of_more_cs_than_lanes():
    case = sparse_case()
    Cs = np.random.default_rng(0).permutation(np.geomspace(0.01, 100, 21))
    path = run(case, Cs)
    np.testing.assert_array_equal(path.Cs, Cs)
    np.testing.assert_allclose(path.objectives, [scipy_optimum(case.at(C)) for C in Cs], rtol=1e-3)


def test_lanes_share_their_passes():
    case = sparse_case()
    path = search_at_once(case)
    assert path.passes < sum(map(len, path.histories)) / 3
    assert run(case, GRID).passes < sum(run(case, [C]).passes for C in GRID) / 3


def test_values_started_between_their_neighbours_take_fewer_steps():
    case = sparse_case(n_features=400, density=0.05)
    at_once, path = search_at_once(case), run(case, GRID)
    np.testing.assert_allclose(path.objectives, at_once.objectives, rtol=1e-3)
    for k in (9, 11, 13, 14):
        assert len(path.histories[k]) < len(at_once.histories[k]) / 2


@pytest.mark.parametrize(
    "Cs",
    [np.geomspace(1e-6, 1e3, 10), [1.0] * 9, [0.1] * 4 + [10.0] * 6, np.linspace(0.01, 50, 35)],
    ids=["coarse", "one value", "two values", "linear"],
)
def test_any_long_grid_ends_within_tol(Cs):
    case = sparse_case(n_features=400, density=0.05)
    optima = [L1LogisticRegression(C, tol=1e-4).fit(case.X, case.y).objective_ for C in Cs]
    np.testing.assert_allclose(run(case, Cs).objectives, optima, rtol=1e-3)


def test_a_warm_start_reaches_the_same_optimum_sooner():
    case = sparse_case(n_features=400, density=0.05)
    cold = run(case, [10], tol=1e-5)
    warm = run(case, [10], tol=1e-5, coef_init=cold.coefs, intercept_init=cold.intercepts[0])
    assert warm.objectives == pytest.approx(cold.objectives, rel=1e-5)
    assert warm.passes < cold.passes / 2


def test_threads_give_the_same_optimum_and_repeat_exactly(monkeypatch):
    monkeypatch.setattr(rowblocks, "_NNZ_PER_THREAD", 1000)
    case = sparse_case(n_rows=20_000, n_features=3000, density=0.01)
    one, two, again = (run(case, [0.1, 1], n_jobs=n, tol=1e-6) for n in (1, 2, 2))
    np.testing.assert_allclose(one.coefs.toarray(), two.coefs.toarray(), atol=0.02)
    np.testing.assert_allclose(one.intercepts, two.intercepts, atol=1e-3)
    assert (two.coefs != again.coefs).nnz == 0


def test_small_memory_budget_batches_lanes_without_changing_the_result(monkeypatch):
    monkeypatch.setattr(rowblocks, "_LEAST_CHUNK", 1)  # the column sums take several reads too
    case = sparse_case()
    roomy, tight = run(case, GRID), run(case, GRID, memory_budget=1500)
    np.testing.assert_allclose(tight.objectives, roomy.objectives, rtol=1e-3)
    assert tight.passes > roomy.passes


def test_large_data_is_only_partly_copied_with_the_same_result(monkeypatch):
    case = sparse_case(n_features=400, density=0.05)
    copied = run(case, GRID)
    monkeypatch.setattr(packed, "TILE_ENTRIES", 2000)
    monkeypatch.setattr(rowblocks, "LARGE_ENTRIES", 0)
    np.testing.assert_allclose(run(case, GRID).objectives, copied.objectives, rtol=1e-6)


@pytest.mark.parametrize("gibibytes", [2, 16, 64, 1024])
def test_buffers_fit_the_budget_on_a_large_node(gibibytes):
    lanes, buffers = plan_buffers(10**8, 128, SolverSettings(memory_budget=gibibytes << 30))
    assert 4 * 10**8 * lanes * (buffers + 2) <= gibibytes << 30
    assert lanes == 1 or buffers == 128


@pytest.mark.parametrize(("l1_ratio", "copies_used"), [(1.0, 1), (0.5, 3)])
def test_copies_of_a_column_merge_under_l1_only(l1_ratio, copies_used):
    case = sparse_case(l1_ratio=l1_ratio, C=10)
    tripled = replace(case, X=sp.hstack([case.X, -case.X, case.X], format="csr"))
    path = run(tripled, [10], tol=1e-6)
    assert set(np.bincount(path.coefs.indices % 60)) - {0} == {copies_used}
    assert path.objectives[0] == pytest.approx(scipy_optimum(tripled), rel=1e-5)


def test_the_largest_multiple_of_a_column_is_the_one_used():
    case = sparse_case()
    path = logistic_path(sp.hstack([case.X, 3 * case.X]), case.y, [1.0])
    assert path.coefs.indices.min() >= 60


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("l1_ratio", [1.0, 0.5])
def test_paper_variant_comes_near_the_optimum_and_prunes(l1_ratio):
    case = sparse_case(n_rows=2000, n_features=300, density=0.05, l1_ratio=l1_ratio)
    Cs = [1e-4, 0.1, 1.0]
    path = run(case, Cs, variant="paper")
    for k, C in enumerate(Cs):
        reached = case.at(C).objective(path.coefs[k], path.intercepts[k])
        assert reached == pytest.approx(scipy_optimum(case.at(C)), rel=1e-2)
    assert path.coefs[0].nnz == 0
    assert path.coefs[1].nnz < 150


def test_running_out_of_passes_is_reported():
    with pytest.warns(ConvergenceWarning, match="C=100 ended out of steps"):
        path = run(sparse_case(), [100], max_passes=2)
    assert path.outcomes == [Outcome.OUT_OF_STEPS]


def test_callback_retires_lanes():
    case = sparse_case()
    with array_row_blocks(case.X, case.y, case.weights) as rows:
        path = search(rows, [1, 100], callback=lambda state: [1])
    assert path.outcomes == [Outcome.CONVERGED, Outcome.STOPPED_EARLY]
    assert len(path.histories[1]) == 1


def test_search_resumes_from_a_checkpoint():
    case = sparse_case(n_features=400, density=0.05)
    saved = []
    with array_row_blocks(case.X, case.y, case.weights) as rows:
        whole = search(rows, GRID, callback=lambda state: saved.append(state.to_arrays()))
        checkpoint, seen = saved[len(saved) // 2], []
        resumed = search(rows, GRID, callback=lambda _: seen.append(1), resume=checkpoint)
        with pytest.raises(InputError, match="other values of C"):
            search(rows, [1], resume=checkpoint)
    np.testing.assert_allclose(resumed.objectives, whole.objectives, rtol=1e-3)
    assert len(seen) < 0.8 * len(saved)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"X": [[1.0], [np.nan]]}, "NaN at row 1, column 0"),
        ({"X": sp.csr_matrix([[0, np.inf], [1, 0]])}, "infinity at row 0, column 1"),
        ({"X": [[1e200], [1.0]]}, "1e\\+200 at row 0"),
        ({"y": [1, 1]}, "only one class"),
        ({"y": [0, 1, 1]}, "one label for each of 2 rows"),
        ({"X": np.eye(3), "y": [0, 1, 2]}, "two classes, not 3"),
        ({"Cs": []}, "empty"),
        ({"Cs": [0]}, "C must be a positive"),
        ({"l1_ratio": 2}, "l1_ratio"),
        ({"sample_weight": [1, -1]}, "not negative"),
        ({"sample_weight": [1, 0]}, "only one class has weight"),
        ({"penalty_factors": [1]}, "penalty_factors must have shape"),
        ({"coef_init": [1]}, "coef_init must hold 2 weights"),
        ({"variant": "fast"}, "variant"),
    ],
)
def test_bad_input_names_its_cause(change, cause):
    with pytest.raises(InputError, match=cause):
        logistic_path(**{"X": np.eye(2), "y": [0, 1], "Cs": [1]} | change)


def test_short_first_epochs_save_passes_on_sparse_counts():
    rng = np.random.default_rng(0)
    words = np.minimum(rng.zipf(1.1, (8000, 50)), 200_000).ravel() - 1
    X = sp.csr_matrix((np.ones(len(words)), words, np.arange(0, len(words) + 1, 50)))
    X.sum_duplicates()
    margins = X @ rng.normal(size=X.shape[1])
    y = (margins + rng.logistic(size=8000) > np.median(margins)).astype(np.int32)
    with array_row_blocks(X, y, np.ones(8000)) as rows:
        slow = BinarySolver(rows, SolverSettings()).path(Penalty(1.0), [1.0])
    assert logistic_path(X, y, [1.0]).passes < slow.passes
