"""Tells which rows a model has not trained on.

Usually its split rule says so. Where it cannot, as after a refit on all rows, a list of marks
does: 32-bit hashes of its training rows, or of their groups. A collision only loses a row.
"""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from lassoflow.datasets.features.cells import Cells
from lassoflow.datasets.features.hashing import among, salted
from lassoflow.datasets.splits import SPLITS, SplitRule
from lassoflow.models.model import Origin


def marks_of(rule: SplitRule, batches: Iterable[pa.Table]) -> np.ndarray:
    """Sorted and distinct."""
    return np.unique(
        np.concatenate([np.empty(0, np.uint32), *(row_marks(rule, b) for b in batches)])
    )


def unseen_by(origin: Origin, marks: np.ndarray | None, batch: pa.Table) -> np.ndarray:
    """For each row, whether the model is known not to have trained on it."""
    rule = origin.split_rule
    if marks is not None:
        return ~among(row_marks(rule, batch), marks)
    if not rule.stable:
        return np.zeros(batch.num_rows, bool)
    trained = [SPLITS.index(split) for split in origin.trained_on]
    return ~np.isin(rule.assign(batch), trained)


def short_hashes(keys: np.ndarray) -> np.ndarray:
    return (salted(keys, "mark") >> np.uint64(32)).astype(np.uint32)


def row_marks(rule: SplitRule, batch: pa.Table) -> np.ndarray:
    cells = Cells(batch)
    by_group = rule.method == "group"
    return short_hashes(rule.positions(cells).view(np.uint64) if by_group else rule.row_keys(cells))
