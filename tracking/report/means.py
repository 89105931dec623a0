"""The predicted and the observed mean of a number, in groups of rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from lassoflow.configs.schema import ChoiceConfig
from lassoflow.tracking.report.groups import Grouping, exposures_of
from lassoflow.training.curve import Scored

_ROWS_FOR_AN_INTERVAL = 5


class Group(NamedTuple):
    """`share` is of the exposure, and the means are for one unit of it. `interval` may be empty."""

    name: str
    share: float
    predicted: float
    observed: float
    interval: tuple[float, ...]


@dataclass(frozen=True)
class Means:
    groups: list[Group]

    @classmethod
    def of(cls, rows: Scored, grouping: Grouping) -> Self:
        """Each group that has any weight, with the 95% interval of its observed mean."""
        exposures, groups, unit = exposures_of(rows), [], _unseen_rate(rows)
        for code, name in enumerate(grouping.names):
            if not (keep := (grouping.codes == code) & (exposures > 0)).any():
                continue
            part, interval = rows.subset(keep), tuple[float, ...]()
            predicted, observed = (part.figure(ChoiceConfig(), n) for n in rows.target.overall)
            if len(part.labels) >= _ROWS_FOR_AN_INTERVAL:
                # A mean that cannot be negative is skewed, as a loss is.
                skewed = replace(observed, higher_is_better=False, unit=unit)
                is_skewed = rows.target.loss.link == "log"
                interval = skewed.interval(None) if is_skewed else observed.normal_interval()
            share = float(exposures[keep].sum() / exposures.sum())
            groups.append(Group(name, share, predicted.value, observed.value, interval))
        return cls(groups)

    @cached_property
    def _values(self) -> np.ndarray:
        return np.array([[group.predicted, group.observed] for group in self.groups])

    @cached_property
    def size(self) -> float:
        """That of the largest mean, whose decimals all the others get."""
        return float(np.abs(self._values).max())

    def place(self, value: float) -> float:
        """In percent along a scale that holds every mean. A long interval is cut short."""
        low, high = self._values.min(), self._values.max()
        ends = [low, high, *(end for group in self.groups for end in group.interval)]
        low, high = max(min(ends), 1.5 * low - high / 2), min(max(ends), 1.5 * high - low / 2)
        return (
            round(100 * float(np.clip((value - low) / (high - low), 0, 1)), 1) if low < high else 50
        )


def _unseen_rate(rows: Scored) -> float:
    """The size of a claim that a group of zeros may have just missed. It is 0 if no label is."""
    values, exposures = rows.labels["value"], rows.labels["exposure"]
    if not (is_positive := values > 0).any():
        return 0.0
    return float(values[is_positive].mean() / exposures.mean() * (1 - is_positive.mean()))
