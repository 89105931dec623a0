"""On real processes: three workers, so that one of them adds up another's result."""

import os
import shutil
import signal
import socket
import sys
import threading
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import scipy.sparse as sp
from distributed import get_task_stream

from lassoflow.core.errors import InputError
from lassoflow.datasets.engines.cluster import ClusterEngine, ClusterExecutor, ShardScheduler
from lassoflow.datasets.engines.engine import ThreadEngine
from lassoflow.datasets.engines.worker import ShardSource
from lassoflow.datasets.store.blocks import BlockFile
from lassoflow.datasets.store.build import build_store
from lassoflow.datasets.store.rows import StoredRows
from lassoflow.solvers.dispatch import open_solver
from lassoflow.solvers.interface import SolverSettings
from lassoflow.solvers.losses.squared import SQUARED
from lassoflow.solvers.penalty import Penalty
from lassoflow.solvers.rows.csr import CsrBlock
from lassoflow.solvers.rows.executor import ByRow
from lassoflow.solvers.rows.packed import lane_array
from lassoflow.solvers.rows.rowblocks import LazyBlock
from lassoflow.tasks.ingest import ingest
from lassoflow.tasks.stage import open_run
from lassoflow.training.challenge import boost
from lassoflow.training.problem import TrainingProblem
from lassoflow.training.procedure import build, choose, refine, search
from support.amounts import policies, settings_for
from support.blocks import CS, certified, row_blocks, store_of
from support.clusters import impatient, running_cluster
from support.pipeline import additive_table, as_csv, default_config, quick_config, shaped_table
from support.problems import scipy_optimum, sparse_case
from support.processes import wait_for
from support.regression import elastic_net, numeric, with_offsets
from support.softmax import oracle, softmax_rows
from support.stores import Workshop, matrix_of, same_matrix
from support.trained import selected

CASE = sparse_case(n_rows=3000, n_features=300, density=0.05, C=CS[-1])


@pytest.fixture(scope="module")
def shared_cluster(tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("cluster"), 1, 1, 2) as cluster:
        yield cluster


@pytest.fixture
def cluster(shared_cluster, monkeypatch):
    shared_cluster.add_workers(*[1] * (3 - len(shared_cluster.workers)))
    monkeypatch.setenv("DASK_SCHEDULER_ADDRESS", shared_cluster.address)
    return shared_cluster


@pytest.fixture
def store(tmp_path):
    return store_of(CASE, tmp_path / "store", [0, 1000, 1001, 2800, 3000])


def engine(shared):
    return ClusterEngine(os.environ["DASK_SCHEDULER_ADDRESS"], shared)


def cluster_rows(store, **options):
    return row_blocks(store, ["train", "validation"], engine=engine(store.folder.parent), **options)


def pids(shared, count=1):
    return engine(shared).map_blocks(os.getpid, [()] * count)


def holders(rows):
    """The process of each shard."""
    return rows.executor.collect(lambda shard: os.getpid())


def maps(pid, store):
    return any(str(store.folder) in region.path for region in psutil.Process(pid).memory_maps())


def assert_certified_alike(result, undisturbed):
    (path, refined), (expected_path, expected) = result, undisturbed
    assert path.outcomes == expected_path.outcomes
    assert path.objectives == pytest.approx(expected_path.objectives, rel=1e-3)
    assert refined.objective == pytest.approx(expected.objective, rel=1e-8)
    assert refined.coef.indices.tolist() == expected.coef.indices.tolist()


@pytest.mark.skipif(not psutil.LINUX, reason="lists mapped files")
def test_workers_reach_the_optimum_and_the_driver_opens_no_block(cluster, store):
    with cluster_rows(store) as rows:
        path, refined = certified(rows)
        assert set(holders(rows)) == {worker.pid for worker in cluster.workers}
        assert maps(cluster.workers[0].pid, store)
        assert not maps(os.getpid(), store)
    assert refined.objective == pytest.approx(scipy_optimum(CASE), rel=1e-6)
    with cluster_rows(store, memory_budget=30_000) as rows:
        assert np.array_equal(certified(rows)[0].coefs.data, path.coefs.data)
    wait_for(lambda: not any(cluster.client.has_what().values()))


def test_many_classes_are_searched_and_certified_on_the_workers(cluster, tmp_path):
    (X, y, s), penalty = softmax_rows(900, 15, 11), Penalty(0.5)
    store = store_of(SimpleNamespace(X=X, y=y, weights=s), tmp_path / "store", [0, 400, 700, 900])
    rows = StoredRows(store, ["train", "validation"], engine(tmp_path))
    with open_solver(rows, penalty, SolverSettings(gap=1e-7, memory_budget=3000)) as solver:
        found = solver.path(penalty, [0.05, 0.5])[1]
        refined = solver.refine(penalty, found.weights)
        assert set(holders(solver.rows)) == {worker.pid for worker in cluster.workers}
    assert found.objective == pytest.approx(best := oracle(X, y, s, penalty), rel=1e-3)
    assert refined.objective == pytest.approx(best, rel=2e-7)


def test_squared_error_is_searched_and_certified_on_the_workers(cluster, tmp_path):
    weights, penalty = np.random.default_rng(0).choice([0, 0.5, 2], 3000), Penalty(0.02, 0.7)
    case = with_offsets(numeric(replace(CASE, C=0.02, l1_ratio=0.7, sample_weight=weights)), 1)
    whole = CsrBlock.from_scipy(case.X, case.y, weights, case.offset)
    pieces = whole.slice_rows(0, 1100), whole.slice_rows(1100, 3000)
    blocks = [LazyBlock(piece.n_rows, piece.nnz, partial(replace, piece)) for piece in pieces]
    rows = SimpleNamespace(
        n_classes=0, row_blocks=partial(engine(tmp_path).row_blocks, blocks, 300)
    )
    with open_solver(rows, penalty, SolverSettings(gap=1e-9), SQUARED) as solver:
        (found,) = solver.path(penalty, [penalty.C])
        refined = solver.refine(penalty, found.weights)
        assert set(holders(solver.rows)) == {worker.pid for worker in cluster.workers}
        signs = np.resize(np.int8([1, -1, 0]), 300)
        bound = solver.refine(replace(penalty, signs=signs))
    assert bound.objective == pytest.approx(scipy_optimum(replace(case, signs=signs)), rel=1e-7)
    optimum = case.objective(*elastic_net(case))
    assert found.objective == pytest.approx(optimum, rel=1e-3)
    assert refined.gap <= 1e-9
    assert case.objective(refined.coef, refined.intercept) == pytest.approx(optimum, rel=1e-9)


def test_every_row_is_loaded_once_in_order(cluster, store):
    by_row = np.random.default_rng(0).normal(size=3000)
    coef = sp.csr_matrix(np.arange(300.0))
    with cluster_rows(store, class_weights=np.array([2.0, 5.0])) as rows:
        assert rows.responses.labels.tolist() == CASE.y.tolist()
        assert rows.responses.weights.tolist() == np.where(CASE.y, 5, 2).tolist()
        assert rows.correlations(by_row) == pytest.approx(CASE.X.T @ by_row, abs=1e-5)
        assert rows.margins(coef, np.zeros(1)) == pytest.approx(
            (CASE.X @ coef.T).toarray(), abs=1e-3
        )
        sent = rows.executor.collect(lambda shard, own: own.values, ByRow(by_row))
        assert max(map(len, sent)) < 1600


def test_more_threads_than_rows(cluster, tmp_path):
    case = sparse_case(n_rows=2)
    with cluster_rows(store_of(case, tmp_path / "store", [0, 1, 2])) as rows:
        assert rows.responses.labels.tolist() == [0, 1]


def test_each_pass_is_a_task_on_each_worker_however_large_its_weights(cluster, store):
    W = lane_array(300, 16) + np.float32(0.01)
    with row_blocks(store, ["train", "validation"]) as local, cluster_rows(store) as rows:
        here, there = (r.pack(np.arange(300), np.zeros(300, np.float32), 2) for r in (local, rows))
        with get_task_stream(cluster.client) as stream:
            np.testing.assert_allclose(there.gradient(W)[1], here.gradient(W)[1], atol=1e-3)
        passes = [task["worker"] for task in stream.data if task["key"].startswith("work_on_rows")]
        assert {*passes} == {*cluster.client.nthreads()}
        large = np.arange(100_000.0)
        total = rows.executor.total(lambda shard, own: own + 1, large)
        assert total.tolist() == (len(holders(rows)) * (large + 1)).tolist()


def test_workers_free_the_shards_of_an_executor_that_is_dropped(cluster, store):
    with cluster_rows(store) as rows:
        for _ in range(4):
            derived = rows.executor.derive(lambda shard: 1).derive(lambda one: np.array([one + 1]))
        assert derived.total(np.copy) == 2 * len(holders(rows))
        wait_for(lambda: [*map(len, cluster.client.has_what().values())] == [2] * 3)


def test_a_sample_is_brought_to_the_driver_and_is_that_of_threads(cluster, store):
    with cluster_rows(store) as rows, row_blocks(store, ["train", "validation"]) as local:
        ours, theirs = rows.sample(500), local.sample(500)
        assert {*holders(ours)} == {os.getpid()}
        assert ours.n_rows == theirs.n_rows < 1500
        assert ours.absolute_sums == pytest.approx(theirs.absolute_sums)


def test_a_few_columns_are_brought_to_the_driver(cluster, store):
    with cluster_rows(store) as rows:
        narrow = rows.restrict(np.array([3, 7]))
        assert {*holders(narrow)} == {os.getpid()}
        assert narrow.correlations(np.ones(3000)) == pytest.approx(CASE.X[:, [3, 7]].sum(0).A1)


@pytest.mark.skipif(not psutil.LINUX, reason="gives back mapped pages")
def test_a_worker_reads_more_than_its_memory_limit(tmp_path):
    indices = np.tile(np.arange(1000, dtype=np.int32), 5000)
    block = CsrBlock(np.arange(5001) * 1000, indices, None, np.arange(5000) % 2, np.ones(5000))
    file = BlockFile.write(tmp_path, "block", block)
    blocks = [LazyBlock(file.rows, file.nnz, partial(file.read, tmp_path, check=True))] * 75
    with running_cluster(tmp_path) as cluster:
        cluster.add_workers(1, memory_limit="1GB")
        with ClusterEngine(cluster.address, tmp_path).row_blocks(blocks, 1000, 10**9) as rows:
            assert rows.absolute_sums.tolist() == [75 * 5000] * 1000
            assert psutil.Process(cluster.workers[0].pid).memory_info().rss < 8e8
    assert "Pausing" not in (tmp_path / "log").read_text()


def test_an_error_on_a_worker_is_raised_as_it_is(cluster, store):
    def fail_last(shard):
        if shard.first_row > 0:
            raise OSError("the disk broke")
        return np.zeros(1)

    with cluster_rows(store) as rows, pytest.raises(OSError, match="the disk broke"):
        rows.executor.total(fail_last)


def test_the_search_outlives_a_killed_worker_and_uses_one_that_joins(cluster, store):
    seen = []

    def disturb(state):
        if len(seen) == 2:
            cluster.kill_worker(holders(rows)[0])
        if len(seen) == 5:
            cluster.add_workers(1)
            wait_for(lambda: cluster.workers[-1].pid in holders(rows))
        seen.append(len(set(holders(rows))))

    with cluster_rows(store) as rows:
        undisturbed = certified(rows)
        assert_certified_alike(certified(rows, disturb), undisturbed)
    assert seen[:8] == [3, 3, 2, 2, 2, 3, 3, 3]


def test_a_worker_killed_inside_a_call_is_made_up_for_with_its_derived_shards(cluster, store):
    def count_rows(weights, victim):
        if os.getpid() == victim:
            os.kill(victim, signal.SIGKILL)
        return np.array([len(weights)])

    with cluster_rows(store) as rows:
        derived = rows.executor.derive(lambda shard: [block.weights for block in shard.blocks])
        derived = derived.derive(np.concatenate)
        relayed_to = list(dict.fromkeys(holders(rows)))[1]
        assert derived.total(count_rows, relayed_to) == 3000
        cluster.kill_worker(relayed_to)


def test_a_worker_that_hangs_is_given_up_with_the_scheduler(cluster, store):
    with cluster_rows(store) as rows:
        frozen, address = holders(rows)[0], rows.executor.scheduler.slots[0].address

        def freeze(shard):
            if os.getpid() == frozen:
                (store.folder / "frozen").touch()
                os.kill(frozen, signal.SIGSTOP)
            return np.concatenate([block.weights for block in shard.blocks])

        def expire():
            wait_for((store.folder / "frozen").exists)
            client = cluster.client
            client.sync(client.scheduler.unregister, address=address, stimulus_id="expired")

        threading.Thread(target=expire).start()
        assert len(np.concatenate(rows.executor.collect(freeze))) == 3000
        cluster.kill_worker(frozen)


def tasks_run(cluster):
    return cluster.client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)


@pytest.mark.parametrize("family", ["logistic", "tweedie"])
def test_the_address_moves_the_stages_to_the_workers(family, cluster, tmp_path, monkeypatch):
    def fit(home):
        monkeypatch.setenv("LASSOFLOW_HOME", str(tmp_path / home))
        with open_run(config) as run:
            counts = [tasks_run(cluster)]
            data = build(run, ingest(run))
            counts.append(tasks_run(cluster))
            searched = search(run, data)
            counts.append(tasks_run(cluster))
            selection = refine(run, data, searched, choose(run, data, searched))
        return selection, np.diff([*counts, tasks_run(cluster)])

    table, label, settings = additive_table(), "bought", []
    if family != "logistic":
        table, label, settings = policies(family), "cost", settings_for(family)
    config = quick_config(as_csv(table, tmp_path), "refine.tol=1e-8", *settings, label=label)
    remote, tasks = fit("remote")
    assert tasks.all()
    monkeypatch.delenv("DASK_SCHEDULER_ADDRESS")
    local, tasks = fit("local")
    assert not tasks.any()
    assert (remote.fit.C, remote.nnz) == (local.fit.C, local.nnz)
    assert remote.fit.objective == pytest.approx(local.fit.objective, rel=1e-8)


def test_validation_and_scoring_run_on_the_workers(cluster, tmp_path, monkeypatch):
    def validated(data):
        (rows,) = TrainingProblem(run.settings.problem, data).validate(
            [selection.curve.chosen.candidate]
        )
        return rows

    def scored(data):
        return data.score(selection.model(), "validation")

    monkeypatch.setenv("LASSOFLOW_HOME", str(tmp_path / "home"))
    config = quick_config(as_csv(additive_table(), tmp_path), label="bought")
    run, data, selection = selected(config)
    here = replace(data, engine=ThreadEngine())
    for work in validated, scored:
        before = tasks_run(cluster)
        expected = work(here).predictions
        assert tasks_run(cluster) == before
        np.testing.assert_array_equal(work(data).predictions, expected)
        assert tasks_run(cluster) > before
    remote = boost(run, data, selection).figures
    shutil.rmtree(tmp_path / "home" / "cache" / "xgboost")
    assert boost(run, here, selection).figures == remote


def test_pruning_on_workers_finds_what_threads_find(cluster, tmp_path, monkeypatch):
    config = default_config(as_csv(shaped_table(), tmp_path), "choice.max_nnz=12")
    monkeypatch.setenv("LASSOFLOW_HOME", str(tmp_path / "remote"))
    run, _, remote = selected(config)
    assert isinstance(run.engine, ClusterEngine)
    monkeypatch.delenv("DASK_SCHEDULER_ADDRESS")
    monkeypatch.setenv("LASSOFLOW_HOME", str(tmp_path / "local"))
    local = selected(config)[2]
    assert remote.fit.pruned
    assert (remote.nnz, remote.found) == (local.nnz, local.found)
    assert remote.curve.chosen.figures == pytest.approx(local.curve.chosen.figures, abs=0.02)


def test_the_build_on_workers_gives_the_same_store(cluster, tmp_path):
    workshop = Workshop(tmp_path)
    ingested = workshop.ingest({"label": [0, 1, 1] * 40, "shop": list("abcd") * 30})
    assert os.getpid() not in pids(tmp_path, 4)
    built = build_store(ingested, tmp_path / "built", engine=engine(tmp_path))
    assert same_matrix(matrix_of(built, "train"), matrix_of(workshop.build(ingested), "train"))


@pytest.mark.skipif(not psutil.LINUX, reason="needs a path that differs between processes")
def test_a_store_that_the_workers_cannot_see(cluster, store, monkeypatch):
    monkeypatch.chdir(store.folder.parent)
    private = Path("/proc/self/cwd/store")
    message = f"worker tcp://.* cannot see {private}; put LASSOFLOW_HOME"
    with pytest.raises(InputError, match=message):
        pids(private)
    late = ShardScheduler(cluster.client, ShardSource(private, [], 1, 1))  # as for one that joins
    with pytest.raises(InputError, match=message):
        ClusterExecutor(late).collect(len)


@pytest.mark.parametrize("place", ["worker", "scheduler"])
def test_a_process_with_another_version(cluster, tmp_path, place):
    (tmp_path / "lassoflow-0.0.1.dist-info").mkdir()
    (tmp_path / "lassoflow-0.0.1.dist-info" / "METADATA").write_text("Version: 0.0.1")
    run = cluster.client.run if place == "worker" else cluster.client.run_on_scheduler
    run(lambda: sys.path.insert(0, str(tmp_path)))
    try:
        with pytest.raises(InputError, match=rf"Dask {place} .*has lassoflow 0\.0\.1"):
            pids(tmp_path)
    finally:
        run(lambda: sys.path.pop(0))


@pytest.mark.parametrize("form", ["tcp://127.0.0.1:{}", "http://127.0.0.1:{}", "127.0.0.1:{}x"])
def test_a_scheduler_that_does_not_answer(form, monkeypatch, tmp_path):
    with socket.socket() as unused, impatient():
        unused.bind(("127.0.0.1", 0))
        monkeypatch.setenv("DASK_SCHEDULER_ADDRESS", form.format(unused.getsockname()[1]))
        with pytest.raises(InputError, match="no Dask scheduler"):
            pids(tmp_path)


def test_a_cluster_that_loses_every_worker_and_then_its_scheduler(store, tmp_path, monkeypatch):
    with running_cluster(tmp_path, 1) as cluster:
        monkeypatch.setenv("DASK_SCHEDULER_ADDRESS", cluster.address)
        with impatient(seconds=8), cluster_rows(store) as rows:
            cluster.kill_worker(holders(rows)[0])
            with impatient():
                for use in (lambda: holders(rows), lambda: pids(tmp_path)):
                    with pytest.raises(
                        InputError, match=r"no workers for 2 s; start .* worker tcp"
                    ):
                        use()
                cluster.scheduler.kill()
                cluster.scheduler.wait()
                with pytest.raises(InputError, match="scheduler stopped answering"):
                    holders(rows)
