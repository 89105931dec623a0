"""Recognises a table whose weights count cases, so that its cases can be split one by one.

Such a table has a row for each combination of values and label. Holding out whole rows would leave
a few dozen of them to validate on, however many cases they stand for.
"""

import numpy as np

from lassoflow.core.storage import write_checked
from lassoflow.datasets.ingestion.parts import PartWriter
from lassoflow.datasets.ingestion.sparse_lists import taken
from lassoflow.datasets.ingestion.spool import Span, Spool
from lassoflow.datasets.sampling import row_weights, with_weights

MOST_COUNTED_ROWS = 100_000  # a longer table has enough rows to be split as it is
MOST_CASES = 300_000  # beyond this, a row that is written out stands for several cases
_DISTINCT_SHARE = 0.95
_COPIES_AT_ONCE = 16  # of a span, which bounds the memory that writing out cases takes


def write_out_counts(spool: Spool, *, is_number: bool) -> bool:
    """If the marked rows' weights count cases, replace each row by its cases."""
    if spool.rows > MOST_COUNTED_ROWS:
        return False
    marks = np.concatenate([*spool.marks()])
    weights = np.concatenate([row_weights(span.read()) for span in spool.spans])
    if (copies := _copies_of_rows(marks, weights, is_number)) is None:
        return False
    rows, folder = np.repeat(np.arange(len(copies)), copies), spool.spans[0].folder
    writer = PartWriter(folder, "cases")
    for span, start in spool.with_starts():
        table = span.read().combine_chunks()
        inside = rows[(rows >= start) & (rows < start + span.rows)]
        for piece in np.array_split(inside, 1 + len(inside) // span.rows // _COPIES_AT_ONCE):
            writer.add(with_weights(taken(table, piece - start), weights[piece] / copies[piece]))
    spool.spans = [Span(folder, at, [part]) for at, part in enumerate(writer.close())]
    for span, start in spool.with_starts():
        write_checked(span.path("marks"), marks[rows[start : start + span.rows]].tobytes())
    return True


def _copies_of_rows(marks: np.ndarray, weights: np.ndarray, is_number: bool) -> np.ndarray | None:
    """How often to write out each row, or None unless the weights count cases."""
    used = marks["code"] >= 0
    counts, labels = weights[used], np.unique(marks["label"][used], return_inverse=True)[1]
    if (counts % 1).any() or counts.max(initial=0) < 2:
        return None
    _, patterns = np.unique(marks["key"][used], return_inverse=True)
    pairs = np.unique(np.column_stack([patterns, labels]), axis=0)
    # Sampling weights are whole numbers too, but their rows repeat, or else have one label each.
    has_other_label = np.bincount(pairs[:, 0])[patterns] > 1
    is_rarer = labels != np.bincount(labels).argmax()
    if (
        len(pairs) < _DISTINCT_SHARE * len(labels)
        or 2 * has_other_label[is_rarer].sum() <= is_rarer.sum()
    ):
        return None
    # A count recurs beside most patterns. An average, weighted by its cases, is a row's own.
    if is_number and 2 * np.median(np.bincount(pairs[:, 1])[labels]) <= patterns.max() + 1:
        return None
    rate = min(1, MOST_CASES / counts.sum())
    return np.where(used, np.ceil(weights * rate), 1).astype(np.int64)
