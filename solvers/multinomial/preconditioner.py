"""The preconditioner of a Newton step: the Hessian's diagonal, and its hardest rows in full.

Where weights outnumber rows, nearly every row is fitted, and the few that stay in doubt hold most
of the curvature. Each ties all its features together, which a diagonal cannot show.
"""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp

from lassoflow.solvers.multinomial.kernels import BlockColumns

MOST_HARD, HARD_SHARE = 500, 0.05
_LEAST_REST = 1e-3  # of the diagonal; it bounds the condition of the matrix that is inverted

Precondition = Callable[[np.ndarray], np.ndarray]


def hard_rows(columns: BlockColumns, keys: np.ndarray, probabilities: np.ndarray) -> sp.csr_matrix:
    """U, such that UᵀU holds the largest terms of the Hessian in the weights with these keys.

    A row adds p·q·uuᵀ for each pair of classes, where u has its x in one and −x in the other.
    """
    n_classes, n_rows = probabilities.shape
    count, likeliest = min(MOST_HARD, int(HARD_SHARE * n_rows) + 1), probabilities.argmax(axis=0)
    doubts = probabilities * (probabilities.max(axis=0) * columns.row_weights)
    doubts[likeliest, np.arange(n_rows)] = 0
    rivals, rows = np.divmod(np.argpartition(doubts.ravel(), -count)[-count:], n_rows)
    entries = np.flatnonzero(np.isin(columns.rows, rows, kind="table"))
    places = columns.rows[entries], columns.indptr.searchsorted(entries, "right") - 1
    X = sp.csr_matrix((columns.values[entries], places), (n_rows, len(columns.indptr)))
    x = (sp.diags(np.sqrt(doubts[rivals, rows])) @ X[rows]).tocoo()
    wanted = np.ravel(x.col * np.int64(n_classes) + np.array([likeliest[rows], rivals])[:, x.row])
    at = keys.searchsorted(wanted)
    has = keys.take(at, mode="clip") == wanted
    values, places = np.append(x.data, -x.data)[has], (np.tile(x.row, 2)[has], at[has])
    return sp.csr_matrix((values, places), (count, len(keys)))


def preconditioner(diagonal: np.ndarray, U: sp.csr_matrix | None, free: np.ndarray) -> Precondition:
    """Solves with UᵀU plus the rest of the diagonal, by Woodbury's identity, on `free` weights."""
    if U is None:
        return (free / diagonal).__mul__
    inverse = free / np.maximum(diagonal - np.ravel(U.power(2).sum(axis=0)), _LEAST_REST * diagonal)
    scaled = U.multiply(inverse).tocsr()
    middle = np.linalg.inv((scaled @ U.T).toarray() + np.eye(U.shape[0]))
    return lambda vector: inverse * vector - np.einsum("ab,b", middle, scaled @ vector) @ scaled
