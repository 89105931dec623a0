"""Seeded labelled rows, made a chunk at a time, for benchmarks whose data outgrows memory."""

from collections.abc import Iterator

import numpy as np
from scipy.special import expit

CHUNK_ENTRIES = 4_000_000
USEFUL_FEATURES = 1000


def wide_rows(
    n_rows: int, row_length: int, n_features: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each chunk's columns, a sorted row for each row, and its labels from a logistic model.

    A row takes one level from each of `row_length` equal fields; low levels are the commoner.
    """
    rng = np.random.default_rng(0)
    levels = n_features // row_length
    firsts = np.arange(row_length, dtype=np.int32) * levels
    effects = np.zeros(n_features, np.float32)
    useful = rng.choice(firsts, USEFUL_FEATURES) + rng.integers(0, levels // 10, USEFUL_FEATURES)
    effects[useful] = rng.standard_normal(USEFUL_FEATURES)
    chunk_rows = CHUNK_ENTRIES // row_length
    for start in range(0, n_rows, chunk_rows):
        draws = rng.random((min(chunk_rows, n_rows - start), row_length), np.float32)
        columns = firsts + (draws * draws * levels).astype(np.int32)
        margins = effects[columns].sum(axis=1)
        chances = expit(2 * (margins - margins.mean()) / margins.std())
        yield columns, (rng.random(len(columns)) < chances).astype(np.int32)
