import numpy as np
import pytest
import scipy.sparse as sp

from lassoflow.solvers.rows.csr import CsrBlock


@pytest.fixture(scope="session")
def stream():
    """Makes dense rows with features from common to rare, labels, and weights, some of them 0."""

    def make(seed=0, n_rows=300):
        random = np.random.default_rng(seed)
        present = random.random((n_rows, 15)) < np.geomspace(0.6, 0.01, 15)
        X = random.normal(0.3, 1, present.shape) * present
        y = (X @ random.normal(0, 2, 15) + random.logistic(size=n_rows) > 0).astype(np.int32)
        return X, y, random.choice([0, 0.5, 1, 1, 2.5], n_rows)

    return make


@pytest.fixture(scope="session")
def as_block():
    def make(X, y, weights):
        X = sp.csr_matrix(X)
        labels, weights = np.asarray(y, np.int32), np.asarray(weights, float)
        return CsrBlock(X.indptr.astype(np.int64), X.indices, X.data, labels, weights)

    return make
