"""Decides whether a label holds classes or a number, and which family suits the number.

No rule for numbers depends on their unit.
"""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from lassoflow.configs.data import DataConfig
from lassoflow.datasets.numbers import MISSING, read_numbers
from lassoflow.datasets.targets.classes import ClassTarget
from lassoflow.datasets.targets.numbers import NumberTarget
from lassoflow.solvers.family import DEFAULT_POWER
from lassoflow.solvers.quantities import suited_family, why_a_quantity

AnyTarget = ClassTarget | NumberTarget
_STRAY_SHARE = 0.02  # of a quantity's distinct labels may be words, which are then bad cells
_LEAST_SKEW = 0.5


def quantity_reason(counts: Mapping[str, int], config: DataConfig) -> str | None:
    """Why the label is a number, or None if it holds classes. `counts` has each label's rows."""
    if config.asks_for_classes:
        return None
    if config.asks_for_numbers:
        return "data.exposure is set"
    values, forms = read_numbers(pa.array([*counts], pa.string()))
    if np.count_nonzero(np.isnan(values) & (forms != MISSING)) > max(1, _STRAY_SHARE * len(values)):
        return None
    return why_a_quantity(values, np.array([*counts.values()], float))


def number_target(
    sample: np.ndarray, lowest: float, reason: str, exposure: str | None, config: DataConfig
) -> NumberTarget:
    """The target for a `sample` of the amounts. `lowest` is the lowest value in any row."""
    family = config.family
    if family is None:
        family, shape = suited_family(sample["value"], lowest, has_exposure=exposure is not None)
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
    reason = "the label is a positive, skewed number, and gaussian did not win a trial"
    return target.model_copy(update={"family": "gamma", "reason": reason})
