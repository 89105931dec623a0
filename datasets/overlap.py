"""Rows that a held-out file shares with the training data."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from lassoflow.datasets.features.cells import Cells
from lassoflow.datasets.features.hashing import KeyTable
from lassoflow.datasets.parts import Part
from lassoflow.datasets.splits import hash_rows


def count_overlap(
    folder: Path, training: Sequence[Part], held_out: Sequence[Part], columns: Sequence[str]
) -> int:
    """How many held-out rows equal a training row in these columns."""
    keys = np.concatenate([hash_rows(Cells(part.read(folder)), columns) for part in held_out])
    distinct, counts = np.unique(keys, return_counts=True)
    table, seen = KeyTable(distinct, np.arange(len(distinct))), np.zeros(len(distinct), bool)
    for part in training:
        found = table.find(hash_rows(Cells(part.read(folder)), columns))
        seen[found[found >= 0]] = True
    return int(counts[seen].sum())
