"""Totals past 32 bits, and work that does not grow with what is unused."""

import tracemalloc

import numpy as np

from lassoflow.core.storage import write_checked
from lassoflow.datasets.features.ids import SparseIds
from lassoflow.datasets.store.blocks import BlockFile, BlockStore
from lassoflow.datasets.store.vocabulary import SortedRun, merge_runs
from lassoflow.datasets.targets.classes import ClassTarget
from lassoflow.solvers.rows.csr import CsrBlock
from support.blocks import row_blocks
from support.stores import alternating


def test_a_feature_may_be_held_by_more_rows_than_32_bits_count(tmp_path):
    run = np.array([7, 2**64 - 1, 2**30 << 32, 1 << 32], np.uint64)
    write_checked(path := tmp_path / "keys", run.data)
    tally = merge_runs(SparseIds(min_count=6), [SortedRun(path, 0, 2)] * 5, [(np.uint64(0), None)])
    assert (tally.keys.tolist(), tally.counts.tolist()) == ([7], [5 * 2**30])


def test_a_store_may_hold_more_non_zeros_than_32_bits_count(tmp_path):
    """One block on disk stands for all of them."""
    n_rows, width, n_blocks = 1024, 1024, 2049
    indptr = np.arange(n_rows + 1) * width
    indices = np.tile(np.arange(width, dtype=np.int32), n_rows)
    block = CsrBlock(indptr, indices, None, np.int32(alternating(n_rows)), np.ones(n_rows))
    files = [BlockFile.write(tmp_path, "block.csr", block)] * n_blocks
    BlockStore(
        n_features=width,
        target=ClassTarget(classes=("0", "1")),
        blocks={"train": files},
        summary={},
        warnings=[],
    ).write(tmp_path)
    store = BlockStore.open(tmp_path)
    assert len(store.labels("train")) == n_rows * n_blocks
    with row_blocks(store, ["train"]) as rows:
        assert rows.correlations(np.ones(rows.n_rows)).sum() == 2**31 + 2**20


def test_nothing_is_allocated_by_the_largest_id(shop):
    path = shop.file("1 1:1 100000000:1\n0 2000000000:1\n", ".svm")
    shop.store(path)  # loads the kernels
    tracemalloc.start()
    try:
        store = shop.store(path)
        assert store.featurizer.names() == ["1", "100000000", "2000000000"]
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()
