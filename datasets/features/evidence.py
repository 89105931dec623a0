"""Asks the training labels whether a second reading of a column of numbers is plausible.

Neither test decides what a model uses. A reading that passes is only offered to the selection.
"""

import numpy as np
from scipy.special import chdtrc

_GROUPS = 8
_LARGEST_TERM = (
    25  # so that one jump, which a step describes better, is not enough among many values
)
_OVERLAP = 35 / 18  # by which the variance of a sum grows when its terms share their neighbours


def chance_of_roughness(numbers: np.ndarray, labels: np.ndarray) -> float:
    """A p-value that is small if values differ from their neighbours in the labels, as codes do."""
    known = ~np.isnan(numbers)
    counts = _counts(np.unique(numbers[known], return_inverse=True)[1], labels[known])
    if len(counts) < 3 or counts.shape[1] < 2:
        return 1.0
    sizes = counts.sum(axis=1)
    shares = counts / sizes[:, None]
    deviations = shares[1:-1] - (shares[:-2] + shares[2:]) / 2
    # A class's variance follows its rate among each three neighbours, as it may be rare elsewhere.
    near = counts[:-2] + counts[1:-1] + counts[2:]
    totals, freedom = near.sum(axis=1), np.count_nonzero(near, axis=1) - 1
    variances = (1 / sizes[1:-1] + (1 / sizes[:-2] + 1 / sizes[2:]) / 4) / (totals - 1)
    terms = (deviations**2 / np.maximum(near, 1)).sum(axis=1) / variances
    if not len(terms := terms[freedom > 0] / freedom[freedom > 0]):
        return 1.0
    return float(chdtrc(len(terms) / _OVERLAP, np.minimum(terms, _LARGEST_TERM).sum() / _OVERLAP))


def chance_of_trend(numbers: np.ndarray, labels: np.ndarray) -> float:
    """A p-value that is small if nearby values have like labels, as those of a quantity do.

    Each value counts once, so that the label of one frequent ID is not taken for a trend.
    """
    known = ~np.isnan(numbers)
    labels = labels[known][np.unique(numbers[known], return_index=True)[1]]
    if len(labels) < 2 * _GROUPS:
        return 1.0
    counts = _counts(np.arange(len(labels)) * _GROUPS // len(labels), labels)
    if counts.shape[1] < 2:
        return 1.0
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    freedom = (_GROUPS - 1) * (counts.shape[1] - 1)
    return float(chdtrc(freedom, ((counts - expected) ** 2 / expected).sum()))


def _counts(groups: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The number of rows in each group and each class that occurs."""
    classes, codes = np.unique(labels, return_inverse=True)
    shape = groups.max(initial=-1) + 1, len(classes)
    return np.bincount(groups * shape[1] + codes, minlength=shape[0] * shape[1]).reshape(shape)
