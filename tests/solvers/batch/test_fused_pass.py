import os
import subprocess
import sys

import numpy as np
import pytest
from scipy.special import expit

from lassoflow.solvers.batch import fused_pass, packed_shard, rowblocks
from lassoflow.solvers.batch.fused_pass import WIDTHS, lane_array
from lassoflow.solvers.batch.rowblocks import array_row_blocks
from support.problems import sparse_case


def check_pass(case, width, largest_weight, columns):
    """Compares with float64 formulas, and returns the blocks that the pass read."""
    rng = np.random.default_rng(1)
    weights = rng.choice([0, 0.5, 2], len(case.y))
    weights[-1] = 1
    W = lane_array(len(columns), width)
    W[:] = rng.standard_normal(W.shape) * np.geomspace(0.1, largest_weight, width)
    with array_row_blocks(case.X, case.y, weights, n_jobs=1) as rows:
        packed = rows.pack(columns, np.zeros(len(columns)), n_buffers=1)
        (losses, G), H = packed.gradient(W), packed.curvature(W)

    X = case.X[:, columns]
    margins = X @ W[:-1].astype(float) + W[-1]
    slopes = weights[:, None] * (expit(margins) - case.y[:, None])
    curvatures = weights[:, None] * expit(margins) * expit(-margins)
    expected_losses = weights @ np.logaddexp(0, (1 - 2 * case.y[:, None]) * margins)
    np.testing.assert_allclose(losses, expected_losses, rtol=1e-6)
    np.testing.assert_allclose(G, [*X.T @ slopes, slopes.sum(0)], rtol=1e-5, atol=1e-4)
    expected_H = [*X.power(2).T @ curvatures, curvatures.sum(0)]
    np.testing.assert_allclose(H, expected_H, rtol=1e-4, atol=1e-5)
    return packed.crew.shards[0].blocks


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("width", WIDTHS)
def test_pass_matches_float64_formulas(width, binary):
    case = sparse_case(n_rows=17_001, n_features=600, density=0.01, binary=binary)
    check_pass(case, width, 50, np.arange(600))


@pytest.mark.parametrize("width", [1, 16])
@pytest.mark.parametrize("flaw", [None, "empty row", "other order"])
def test_only_dense_rows_take_the_dense_pass(width, flaw, monkeypatch):
    monkeypatch.setattr(fused_pass, "_FOLD_ROWS", 50)
    case = sparse_case(n_rows=300, n_features=90, density=1)
    if flaw == "empty row":
        case.X.data[-90:] = 0
        case.X.eliminate_zeros()
    elif flaw == "other order":
        case.X.indices[90:-90] = np.tile(np.arange(90)[::-1], 298)
        case.X.indices[:1800] = np.tile(np.arange(90), 20)
    (block,) = check_pass(case, width, 1, np.random.default_rng(0).permutation(90)[:70])
    assert block.dense == (flaw is None)


@pytest.mark.parametrize("binary", [False, True])
def test_a_view_gives_what_a_copy_gives(binary, monkeypatch):
    monkeypatch.setattr(packed_shard, "_VIEW_ENTRIES", 50_000)
    monkeypatch.setattr(rowblocks, "COPY_BYTES_PER_ENTRY", 1)  # so that copies are partial
    case = sparse_case(n_rows=3000, n_features=400, density=0.6, binary=binary)
    rng = np.random.default_rng(1)
    columns, offsets = rng.permutation(400)[:300], rng.random(300, np.float32)
    kept = rng.permutation(300)[:100]
    with array_row_blocks(case.X, case.y, rng.choice([0.0, 2], 3000), n_jobs=1) as rows:
        copy, view = rows.pack(columns, offsets, 1), rows.view(columns, offsets, 1)
        pairs = [(copy, view), (copy, view.copied()), (copy.restrict(kept), view.restrict(kept))]
        assert all(shard.blocks and shard.unconverted for shard in view.copied().crew.shards)
        for expected, found in pairs:
            W = lane_array(expected.n_features, 4)
            W[:] = rng.standard_normal(W.shape) / 10
            for left, right in zip(found.gradient(W), expected.gradient(W), strict=True):
                np.testing.assert_allclose(left, right, rtol=1e-5, atol=1e-3)


def test_pass_works_on_a_cpu_without_wide_vectors(tmp_path):
    environment = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-m", "pytest", __file__, "-qk", "float64 and (16-False or 1-True)"]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
    assert "2 passed" in result.stdout, result.stdout
