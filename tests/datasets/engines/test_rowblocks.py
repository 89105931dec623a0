import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from support.blocks import CS, certified, row_blocks, store_of
from support.problems import scipy_optimum, sparse_case

CASE = sparse_case(n_rows=400, C=CS[-1])
EVERY_SPLIT = ["train", "validation", "test"]


@pytest.fixture
def store(tmp_path):
    return store_of(CASE, tmp_path / "store", [0, 120, 121, 300, 400])


def test_rows_of_the_chosen_splits_come_in_order_with_class_weights(store, tmp_path):
    weights = np.array([1.0, 3.0])
    with row_blocks(store, ["train"], class_weights=weights) as rows:
        assert rows.responses.labels.tolist() == CASE.y[:300].tolist()
        assert rows.responses.weights.tolist() == np.where(CASE.y[:300], 3, 1).tolist()


def test_the_store_gives_the_optimum_of_the_weighted_problem(store, tmp_path):
    weights = np.array([0.5, 2.0])
    with row_blocks(store, EVERY_SPLIT, class_weights=weights) as rows:
        _, refined = certified(rows)
    optimum = scipy_optimum(replace(CASE, sample_weight=weights[CASE.y]))
    assert refined.objective == pytest.approx(optimum, rel=1e-6)


@pytest.mark.parametrize(("budget", "spills"), [(1 << 30, False), (2000, True)])
def test_copies_go_to_disk_past_the_budget(store, tmp_path, budget, spills):
    with row_blocks(store, EVERY_SPLIT, memory_budget=budget) as rows:
        fetched = rows.fetch(np.arange(CASE.X.shape[1]), CASE.X.getnnz(axis=0))
        assert (rows.allocate.disk_used >= fetched.rows.nbytes) == spills
        del fetched
        sizes = []
        _, refined = certified(rows, lambda state: sizes.append(rows.allocate.disk_used))
    assert (max(sizes) >= 4 * CASE.X.nnz) == spills
    assert refined.objective == pytest.approx(scipy_optimum(CASE), rel=1e-6)


def test_threads_cover_each_row_once(tmp_path, monkeypatch):
    monkeypatch.setattr("lassoflow.solvers.rows.rowblocks._NNZ_PER_THREAD", 1000)
    case = sparse_case(n_rows=6000, n_features=200, density=0.5)
    store = store_of(case, tmp_path / "store", [0, 2500, 5000, 6000])
    by_row = np.random.default_rng(0).normal(size=6000)
    with row_blocks(store, EVERY_SPLIT, n_jobs=3) as rows:
        assert rows.executor.n_buffers == 3
        assert rows.correlations(by_row) == pytest.approx(case.X.T @ by_row, abs=1e-4)


def test_past_the_budget_the_rows_take_no_heap(tmp_path):
    n_rows, columns = 200_000, np.arange(4)
    case = sparse_case(n_rows=n_rows, n_features=len(columns), density=0.3)
    store = store_of(case, tmp_path / "store", [0, n_rows - 2, n_rows - 1, n_rows])

    def heap_held():
        tracemalloc.start()
        try:
            with row_blocks(store, EVERY_SPLIT, n_jobs=1, memory_budget=2) as rows:
                rows.pack(columns, np.zeros(len(columns)), 1)
                assert rows.n_rows == n_rows
                return tracemalloc.get_traced_memory()[0]
        finally:
            tracemalloc.stop()

    heap_held()  # loads the kernels
    assert heap_held() < 2 * n_rows
