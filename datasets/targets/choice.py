"""Decides whether a label holds classes or a number, and which family suits the number.

No rule for numbers depends on their unit.
"""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from lassoflow.configs.data import DataConfig
from lassoflow.datasets.labels import MOST_CLASSES
from lassoflow.datasets.numbers import MISSING, read_numbers
from lassoflow.datasets.targets.classes import ClassTarget
from lassoflow.datasets.targets.numbers import NumberTarget
from lassoflow.solvers.family import DEFAULT_POWER, FamilyName

AnyTarget = ClassTarget | NumberTarget
MANY_CLASSES, FEW_ROWS_PER_CLASS = 20, 10
_FEWEST_VALUES = 6  # that make a quantity, if hardly any of them repeats
_STRAY_SHARE = 0.02  # of a quantity's distinct labels may be words, which are then bad cells
_SPARSEST_NUMBERING = 3  # classes that are numbered use at least one number in so many
_BELL_ENDS = 0.05  # the rows at either end of a bell, as a share of those at its peak
_MANY_ZEROS, _LEAST_SKEW = 0.25, 0.5
_LARGEST_USUAL_COUNT = 100


def quantity_reason(counts: Mapping[str, int], config: DataConfig) -> str | None:
    """Why the label is a number, or None if it holds classes. `counts` has each label's rows."""
    if config.asks_for_classes:
        return None
    if config.asks_for_numbers:
        return "data.exposure is set"
    values, forms = read_numbers(pa.array([*counts], pa.string()))
    is_number = ~np.isnan(values)
    if np.count_nonzero(~is_number & (forms != MISSING)) > max(1, _STRAY_SHARE * len(values)):
        return None
    values, places = np.unique(values[is_number], return_inverse=True)
    rows = np.bincount(places, np.array([*counts.values()], float)[is_number])
    if len(counts) > MOST_CLASSES:
        return f"the label has over {MOST_CLASSES:,} different numbers"
    if len(values) < _FEWEST_VALUES:
        return None
    reason, is_many = f"the label has {len(values):,} different numbers", len(values) > MANY_CLASSES
    if is_many and _is_a_bell(rows):
        return f"{reason}, which thin out on both sides of the commonest"
    if not (values % 1).any() and np.ptp(values) < _SPARSEST_NUMBERING * len(values):
        seldom_repeat = is_many and rows.mean() < 2
    else:
        seldom_repeat = np.median(rows) < 2 or (is_many and rows.mean() < FEW_ROWS_PER_CLASS)
    return f"{reason}, which seldom repeat" if seldom_repeat else None


def _is_a_bell(rows: np.ndarray) -> bool:
    """Whether the values' frequencies rise to one peak and fall, as classes' numbers do not."""
    peak, roots = int(rows.argmax()), np.sqrt(rows)
    if max(rows[0], rows[-1]) > _BELL_ENDS * rows[peak] or min(peak, len(rows) - 1 - peak) < 3:
        return False
    # The root of a count has a standard error of a half.
    setbacks = [np.maximum.accumulate(s) - s for s in (roots[: peak + 1], roots[peak:][::-1])]
    return bool(np.concatenate(setbacks).mean() < 0.5)


def number_target(
    sample: np.ndarray, lowest: float, reason: str, exposure: str | None, config: DataConfig
) -> NumberTarget:
    """The target for a `sample` of the amounts. `lowest` is the lowest value in any row."""
    family = config.family
    if family is None:
        family, shape = _family(sample["value"], lowest, has_exposure=exposure is not None)
        reason += shape
    else:
        reason = "data.family says so"
    power = (config.power or DEFAULT_POWER) if family == "tweedie" else None
    target = NumberTarget(family=family, power=power, exposure=exposure, reason=reason)
    return target.stratified(sample)


def rival_of(target: NumberTarget, sample: np.ndarray, lowest: float) -> NumberTarget | None:
    """The family gamma, if a label that was taken as gaussian is positive and has a long tail."""
    if target.family != "gaussian" or lowest <= 0:
        return None
    deviations = (shares := sample["value"] / sample["value"].max()) - shares.mean()
    if np.mean(deviations**3) <= _LEAST_SKEW * np.mean(deviations**2) ** 1.5:
        return None
    reason = "the label is a positive, skewed number, and gaussian did no better in a trial"
    return target.model_copy(update={"family": "gamma", "reason": reason})


def _family(values: np.ndarray, lowest: float, *, has_exposure: bool) -> tuple[FamilyName, str]:
    if lowest < 0:
        return "gaussian", " and some labels are negative" * has_exposure
    zeros = float(np.mean(values == 0))
    if has_exposure and _are_counts(values):
        return "poisson", " and the labels are counts"
    if zeros >= _MANY_ZEROS or (has_exposure and lowest == 0):
        return "tweedie", f", no label is negative and {zeros:.0%} are 0"
    return ("gamma", " and every label is positive") if has_exposure else ("gaussian", "")


def _are_counts(values: np.ndarray) -> bool:
    """Whether they are small multiples of one step, whatever its size."""
    distinct = np.union1d(values, [0])
    if len(distinct) < 2:
        return False
    steps = values[values > 0] / np.diff(distinct).min()
    return bool(np.median(steps) <= _LARGEST_USUAL_COUNT and np.allclose(steps, steps.round()))
