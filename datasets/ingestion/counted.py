"""Recognises a table whose weights count cases, so that its cases can be split one by one.

Such a table has a row for each combination of values and label. Holding out whole rows would leave
a few dozen of them to validate on, however many cases they stand for.
"""

import numpy as np

MOST_COUNTED_ROWS = 100_000  # a longer table has enough rows to be split as it is
MOST_CASES = 300_000  # beyond this, a row that is written out stands for several cases
_DISTINCT_SHARE = 0.95


def copies_of_rows(keys: np.ndarray, codes: np.ndarray, weights: np.ndarray) -> np.ndarray | None:
    """How often to write out each row, or None unless the weights count cases.

    `keys` tell rows apart by their values. A row with a negative class code has no label.
    """
    used = codes >= 0
    counts, labels = weights[used], codes[used]
    if (counts % 1).any() or counts.max(initial=0) < 2:
        return None
    _, patterns = np.unique(keys[used], return_inverse=True)
    pairs = np.unique(np.column_stack([patterns, labels]), axis=0)
    # Sampling weights are whole numbers too, but their rows repeat, or else have one label each.
    has_other_label = np.bincount(pairs[:, 0])[patterns] > 1
    is_rarer = labels != np.bincount(labels).argmax()
    if (
        len(pairs) < _DISTINCT_SHARE * len(labels)
        or 2 * has_other_label[is_rarer].sum() <= is_rarer.sum()
    ):
        return None
    rate = min(1, MOST_CASES / counts.sum())
    return np.where(used, np.ceil(weights * rate), 1).astype(np.int64)
