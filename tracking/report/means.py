"""The predicted and the observed mean or rate, in groups of rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from lassoflow.configs.schema import ChoiceConfig
from lassoflow.tracking.report.groups import Grouping, exposures_of
from lassoflow.training.curve import Scored, as_text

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
    are_rates: bool

    @classmethod
    def of(cls, rows: Scored, grouping: Grouping) -> Self:
        """Each group that has any weight, with the 95% interval of its observed mean."""
        exposures, groups = exposures_of(rows), []
        codes, total = np.where(exposures > 0, grouping.codes, -1).astype(np.int16), exposures.sum()
        unit = 0.0 if rows.target.classes else _unseen_rate(rows)
        for code, name in enumerate(grouping.names):
            if not len(keep := np.flatnonzero(codes == code)):
                continue
            part = rows.subset(keep)
            predicted, observed = (part.figure(ChoiceConfig(), n) for n in rows.target.overall)
            interval: tuple[float, ...] = ()
            if len(part.labels) >= _ROWS_FOR_AN_INTERVAL:
                # A mean that cannot be negative is skewed, as a loss is.
                interval = (
                    replace(observed, higher_is_better=False, unit=unit).interval(None)
                    if rows.target.loss.link == "log"
                    else part.interval(rows.target.overall[1], observed)
                )
            share = float(exposures[keep].sum() / total)
            groups.append(Group(name, share, predicted.value, observed.value, interval))
        return cls(groups, bool(rows.target.classes))

    @cached_property
    def _values(self) -> np.ndarray:
        return np.array([[group.predicted, group.observed] for group in self.groups])

    def text(self, mean: float) -> str:
        """All get the same decimals: those of the largest mean, or of the most extreme rate."""
        if not self.are_rates:
            return as_text(mean, np.abs(self._values).max())
        return f"{mean:.{2 if np.abs(self._values[:, 0] - 0.5).max() > 0.49 else 1}%}"

    @cached_property
    def _totals(self) -> np.ndarray:
        return np.array([group.share * group.observed for group in self.groups])

    @property
    def lifts(self) -> list[float]:
        """Each group's observed mean, as a multiple of that of all rows."""
        return [group.observed / (self._totals.sum() or np.nan) for group in self.groups]

    @property
    def caught(self) -> list[float]:
        """The share of all that was observed which lies in each group or a later one."""
        return [*self._totals[::-1].cumsum()[::-1] / (self._totals.sum() or np.nan)]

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
