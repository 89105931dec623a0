"""Made-up rows that vary together, and how often their intervals hold the truth."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from lassoflow.configs.schema import ChoiceConfig
from lassoflow.datasets.targets.classes import ClassTarget
from lassoflow.solvers.evaluation.folds import units_of
from lassoflow.solvers.evaluation.metrics import to_probabilities
from lassoflow.training.curve import Scored

TARGET, CHOICE = ClassTarget(classes=("0", "1")), ChoiceConfig()
FIGURES = [
    *map(str, TARGET.metrics),
    *("precision", "recall", "false_positive_rate", "predicted_rate", "observed_rate"),
]


@dataclass(frozen=True)
class World:
    """So many `units`, with a mean of `size` rows each.

    Attributes
    ----------
    uneven : the standard deviation of the logarithm of a unit's size.
    shared : how far a unit moves its rows' risk, and their feature, in standard deviations.
    tied : what is the same in all of a unit's rows: nothing, the `label`, or the whole `row`.
    tested : how many of the units give the figures, if the others only show how units vary.
    """

    units: int
    size: int = 1
    uneven: float = 0.0
    shared: float = 0.0
    tied: str = ""
    intercept: float = -1.0
    slope: float = 1.5
    threshold: float = 0.5
    tested: int = 0

    def draw(self, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each row's feature, label and unit."""
        random = np.random.default_rng(seed)
        sizes = self.size * random.lognormal(-(self.uneven**2) / 2, self.uneven, self.units)
        unit = np.repeat(np.arange(self.units), np.maximum(sizes.round(), 1).astype(int))
        level, risk, clarity, own = random.normal(size=(4, self.units))[:, unit]
        noise = random.normal(size=len(unit))
        feature = own if self.tied else noise + self.shared * level / 2
        slope = self.slope * (1 + self.shared * clarity / 3)
        chance = expit(self.intercept + slope * feature + self.shared * risk)
        luck = random.random(self.units)[unit] if self.tied else random.random(len(unit))
        feature = feature + noise / 2 if self.tied == "label" else feature
        return feature, (luck < chance).astype(np.int32), unit

    def scored(self, seed: int) -> Scored:
        feature, labels, unit = self.draw(seed)
        predictions = to_probabilities(self.intercept + self.slope * feature)
        weights = np.ones(len(labels))
        rows = Scored(TARGET, labels, predictions, weights, self.threshold, units_of(unit))
        return replace(rows.subset(unit < self.tested), wider=rows) if self.tested else rows

    def endless(self, rows: int) -> "World":
        """So many units of one row, whose figures are the true ones."""
        return replace(self, units=rows, size=1, uneven=0.0, tested=0)


def intervals(rows: Scored) -> np.ndarray:
    """The ends of each of `FIGURES`, which are NaN where it is undefined."""
    found = {name: rows.figure(CHOICE, name) for name in FIGURES}
    undefined = np.nan, np.nan
    return np.array(
        [undefined if np.isnan(e.value) else rows.interval(n, e) for n, e in found.items()]
    )


def true_figures(rows: Scored) -> np.ndarray:
    return np.array([rows.figure(CHOICE, name).value for name in FIGURES])


def held(ends: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """By figure, the share of the runs' intervals that hold the truth, and their mean width."""
    low, high = ends[..., 0], ends[..., 1]
    hits = (low <= truth) & (truth <= high)
    return hits.sum(axis=0) / np.isfinite(low).sum(axis=0), np.nanmean(high - low, axis=0)


def coverage(world: World, runs: int, true_rows: int) -> tuple[np.ndarray, np.ndarray]:
    ends = np.array([intervals(world.scored(seed)) for seed in range(1, runs + 1)])
    return held(ends, true_figures(world.endless(true_rows).scored(0)))
