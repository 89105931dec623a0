import os
import subprocess
import sys

import numpy as np
import pytest
from scipy.special import expit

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


def test_pass_works_on_a_cpu_without_wide_vectors(tmp_path):
    environment = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-m", "pytest", __file__, "-qk", "float64 and (16-False or 1-True)"]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert "2 passed" in result.stdout, result.stdout
