import os
import subprocess
import sys

import numpy as np
import pytest
from scipy.special import expit

from lassoflow.solvers.rows import packed as packed_module
from lassoflow.solvers.rows import rowblocks
from lassoflow.solvers.rows.kernels.row_major import DenseRows
from lassoflow.solvers.rows.packed import WIDTHS, lane_array
from lassoflow.solvers.rows.rowblocks import array_row_blocks
from support.problems import sparse_case


def check_pass(case, width, largest_weight, columns, centres=None):
    """Compares with float64 formulas, also on a third of the columns. Returns the shard read."""
    rng = np.random.default_rng(1)
    weights = rng.choice([0, 0.5, 2], len(case.y))
    weights[-1] = 1
    centres = np.zeros(len(columns)) if centres is None else centres
    X = case.X[:, columns]
    X.data -= centres[X.indices]
    kept = rng.permutation(len(columns))[::3]
    with array_row_blocks(case.X, case.y, weights, n_jobs=1) as rows:
        packed = rows.pack(columns, centres, n_buffers=1)
        for own, matrix in [(packed, X), (packed.restrict(kept), X[:, kept])]:
            W = lane_array(own.n_features, width)
            W[:] = rng.standard_normal(W.shape) * np.geomspace(0.1, largest_weight, width)
            W[::5], W[1::5, :-1] = 0, 0  # only a feature that no lane uses may be skipped
            check_formulas(own, W, matrix, case.y[:, None], weights)
    return packed.executor.shards[0]


def check_formulas(packed, W, X, y, weights):
    (losses, G), H = packed.gradient(W), packed.curvature(W)
    margins = X @ W[:-1].astype(float) + W[-1]
    slopes = weights[:, None] * (expit(margins) - y)
    curvatures = weights[:, None] * expit(margins) * expit(-margins)
    np.testing.assert_allclose(losses, weights @ np.logaddexp(0, (1 - 2 * y) * margins), rtol=1e-6)
    np.testing.assert_allclose(G, [*X.T @ slopes, slopes.sum(0)], rtol=1e-5, atol=1e-4)
    expected_H = [*X.power(2).T @ curvatures, curvatures.sum(0)]
    np.testing.assert_allclose(H, expected_H, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("width", WIDTHS)
def test_pass_matches_float64_formulas(width, binary, monkeypatch):
    monkeypatch.setattr(packed_module, "_FOLD_TILES", 2)
    case = sparse_case(n_rows=16_501, n_features=1200, density=0.005, binary=binary)
    (tiles,) = check_pass(case, width, 50, np.arange(1200)).copies
    first_singles, ends = tiles.firsts[:-1, 3], tiles.firsts[1:, 2]
    assert len(ends) == 3
    assert 0 < (ends - first_singles).sum() < len(tiles.runs)


def test_tiles_of_long_rows_end_early(monkeypatch):
    monkeypatch.setattr(packed_module, "TILE_ENTRIES", 20)
    case = sparse_case(n_rows=300, n_features=90, density=0.2)
    (tiles,) = check_pass(case, 4, 1, np.arange(90)).copies
    assert len(tiles.firsts) > 150


@pytest.mark.parametrize("width", [1, 16])
@pytest.mark.parametrize("flaw", [None, "empty row", "other order"])
def test_only_dense_rows_take_the_dense_pass(width, flaw, monkeypatch):
    monkeypatch.setattr(packed_module, "_FOLD_ROWS", 48)
    monkeypatch.setattr(packed_module, "_CACHED_ENTRIES", 5000)
    case = sparse_case(n_rows=301, n_features=90, density=1)
    if flaw == "empty row":
        case.X.data[-90:] = 0
        case.X.eliminate_zeros()
    elif flaw == "other order":
        case.X.indices[1800:-90] = np.tile(np.arange(90)[::-1], 280)
    (copy,) = check_pass(case, width, 1, np.random.default_rng(0).permutation(90)[:70]).copies
    assert isinstance(copy, DenseRows) == (flaw is None)


@pytest.mark.parametrize(("binary", "shifted"), [(False, True), (True, True), (True, False)])
def test_rows_that_find_no_room_are_read_where_they_are(binary, shifted, monkeypatch):
    monkeypatch.setattr(packed_module, "_CACHED_ENTRIES", 5000)
    monkeypatch.setattr(packed_module, "TILE_ENTRIES", 200)
    monkeypatch.setattr(rowblocks, "LARGE_ENTRIES", 0)
    monkeypatch.setattr(rowblocks, "COPY_BYTES_PER_ENTRY", 1)
    case = sparse_case(n_rows=1000, n_features=100, density=0.6, binary=binary)
    rng = np.random.default_rng(1)
    centres = rng.random(80, np.float32) * shifted
    shard = check_pass(case, 4, 0.2, rng.permutation(100)[:80], centres)
    assert shard.uncopied
    assert sum(copy.nbytes for copy in shard.copies) == pytest.approx(case.X.nnz, rel=0.03)


def test_pass_works_on_a_cpu_without_wide_vectors(tmp_path):
    environment = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-m", "pytest", __file__, "-qk", "float64 and (16-False or 1-True)"]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
    assert "2 passed" in result.stdout, result.stdout
