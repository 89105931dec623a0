import numpy as np
import pytest
import scipy.sparse as sp


@pytest.fixture(scope="session")
def data():
    """Sparse rows with an empty and a repeated column, four uneven classes, and row weights."""
    random = np.random.default_rng(0)
    X = random.normal(0.5, 1, (150, 12)) * (random.random((150, 12)) < 0.4)
    X[:, 3], X[:, 7] = 0, X[:, 6]
    scores = X @ random.normal(size=(12, 4)) + [1, 0, 0, -1] + random.gumbel(size=(150, 4))
    return sp.csr_matrix(X), scores.argmax(axis=1), random.uniform(0.2, 3, 150)
