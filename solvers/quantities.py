"""Tells a quantity from numbered classes, and finds its family, for pipeline and estimators."""

import numpy as np

from lassoflow.solvers.family import FamilyName

MOST_CLASSES = 1000
MANY_CLASSES, FEW_ROWS_PER_CLASS = 20, 10
_FEWEST_VALUES = 6  # that make a quantity, if hardly any of them repeats
_SPARSEST_NUMBERING = 3  # classes that are numbered use at least one number in so many
_SKIPPED = 0.05  # the share of their numbers that a sample of classes may well lack
_BELL_ENDS = 0.05  # the rows at either end of a bell, as a share of those at its peak
_MANY_ZEROS, _STRAY_SHARE, _LARGEST_USUAL_COUNT = 0.25, 0.01, 100


def why_a_quantity(labels: np.ndarray, counts: np.ndarray) -> str | None:
    """Why distinct labels with these counts of rows are a quantity; None if they are classes.

    A label that is no number is given as NaN.
    """
    is_number = np.isfinite(labels)
    values, places = np.unique(labels[is_number], return_inverse=True)
    rows = np.bincount(places, counts[is_number])
    if len(labels) > MOST_CLASSES:
        return f"the label has over {MOST_CLASSES:,} different numbers"
    if len(values) < _FEWEST_VALUES:
        return None
    reason, is_many = f"the label has {len(values):,} different numbers", len(values) > MANY_CLASSES
    if is_many and _is_a_bell(rows):
        return f"{reason}, which thin out on both sides of the commonest"
    if _may_number_classes(values):
        seldom_repeat = is_many and rows.mean() < 2
    else:
        # Most claims are 0. Many codes also occur only once, but the common ones make up for it.
        seldom_repeat = rows[values != 0].mean() < (FEW_ROWS_PER_CLASS if is_many else 2)
    return f"{reason}, most of which seldom repeat" if seldom_repeat else None


def _may_number_classes(values: np.ndarray) -> bool:
    """Whether they are whole, and either count from about 0 or leave hardly a number out."""
    starts_low = abs(values[0]) <= max(1, _SKIPPED * len(values))
    widest = _SPARSEST_NUMBERING if starts_low else 1 + _SKIPPED
    return bool(not (values % 1).any() and np.ptp(values) < widest * len(values))


def _is_a_bell(rows: np.ndarray) -> bool:
    """Whether the values' frequencies rise to one peak and fall, as classes' numbers do not."""
    peak, roots = int(rows.argmax()), np.sqrt(rows)
    if max(rows[0], rows[-1]) > _BELL_ENDS * rows[peak] or min(peak, len(rows) - 1 - peak) < 3:
        return False
    # The root of a count has a standard error of a half.
    setbacks = [np.maximum.accumulate(s) - s for s in (roots[: peak + 1], roots[peak:][::-1])]
    return bool(np.concatenate(setbacks).mean() < 0.5)


def suited_family(
    values: np.ndarray, lowest: float, *, has_exposure: bool
) -> tuple[FamilyName, str]:
    """The family for a sample of a quantity, and words that go on from `why_a_quantity`'s."""
    zeros, usual = float(np.mean(values == 0)), values[values >= 0]
    are_counts = has_exposure and _are_counts(usual)
    # A stray negative count or claim is a mistake to point out, and no cause for another family.
    are_strays = len(values) - len(usual) <= max(1, _STRAY_SHARE * len(values))
    if lowest < 0 and not (are_strays and (are_counts or (has_exposure and zeros >= _MANY_ZEROS))):
        return "gaussian", " and some labels are negative" * has_exposure
    if are_counts:
        return "poisson", " and the labels are counts"
    if zeros >= _MANY_ZEROS or (has_exposure and lowest == 0):
        share = f"{zeros:.0%}" if 0.01 <= zeros <= 0.99 else "some" if zeros < 0.5 else "nearly all"
        return "tweedie", f"; no label is negative, and {share} are 0"
    return ("gamma", " and every label is positive") if has_exposure else ("gaussian", "")


def _are_counts(values: np.ndarray) -> bool:
    """Whether they are small multiples of one step, whatever its size."""
    distinct = np.union1d(values, [0])
    if len(distinct) < 2:
        return False
    steps = values[values > 0] / np.diff(distinct).min()
    return bool(np.median(steps) <= _LARGEST_USUAL_COUNT and np.allclose(steps, steps.round()))
