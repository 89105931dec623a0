import os
import subprocess
import sys

import numpy as np
import pytest
from scipy.special import expit

from lassoflow.solvers.batch import packed_shard, rowblocks
from lassoflow.solvers.batch.fused_pass import WIDTHS, lane_array
from lassoflow.solvers.batch.rowblocks import array_row_blocks
from support.problems import sparse_case


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("width", WIDTHS)
def test_pass_matches_float64_formulas(width, binary):
    case = sparse_case(n_rows=17_001, n_features=600, density=0.01, binary=binary)
    rng = np.random.default_rng(1)
    weights = rng.choice([0, 0.5, 2], len(case.y))
    W = lane_array(600, width)
    W[:] = rng.standard_normal(W.shape) * np.geomspace(0.1, 50, width)
    with array_row_blocks(case.X, case.y, weights) as rows:
        packed = rows.pack(np.arange(600), np.zeros(600), n_buffers=1)
        (losses, G), H = packed.gradient(W), packed.curvature(W)

    margins = case.X @ W[:-1].astype(float) + W[-1]
    slopes = weights[:, None] * (expit(margins) - case.y[:, None])
    curvatures = weights[:, None] * expit(margins) * expit(-margins)
    expected_losses = weights @ np.logaddexp(0, (1 - 2 * case.y[:, None]) * margins)
    np.testing.assert_allclose(losses, expected_losses, rtol=1e-6)
    np.testing.assert_allclose(G, [*case.X.T @ slopes, slopes.sum(0)], rtol=1e-5, atol=1e-4)
    expected_H = [*case.X.power(2).T @ curvatures, curvatures.sum(0)]
    np.testing.assert_allclose(H, expected_H, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("binary", [False, True])
def test_a_view_gives_what_a_copy_gives(binary, monkeypatch):
    monkeypatch.setattr(packed_shard, "_COPY_ENTRIES", 50_000)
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
