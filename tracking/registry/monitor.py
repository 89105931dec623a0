"""How a batch that was scored compares with the model's own training data."""

import math
from dataclasses import dataclass

import numpy as np

from lassoflow.datasets.features.categories import Categories
from lassoflow.datasets.readers.layout import IDS, VALUES
from lassoflow.datasets.sampling import Sample
from lassoflow.models.model import Model
from lassoflow.tracking.registry.observed import FEWEST_ROWS, ColumnCells
from lassoflow.tracking.registry.profile import DataProfile

SAMPLED_ROWS = 20_000
PERCENTILES = (1, 10, 25, 50, 75, 90, 99)
_LEAST_RISE = 0.2  # in a share of terms
_FURTHEST_SCORES = 0.4  # between two distribution functions; a stormy day stays within it


@dataclass(frozen=True)
class BatchFigures:
    """`missing` and `unseen` are shares, by column. Without a profile, nothing is `unseen`."""

    scores: dict[str, float]
    missing: dict[str, float]
    unseen: dict[str, float]
    warnings: list[str]


def measure_batch(model: Model, sample: Sample, profile: DataProfile | None) -> BatchFigures:
    batch, used = sample.cells.batch, sorted(model.featurizer.input_columns.keys() - {IDS, VALUES})
    scores = np.sort(model.target.scores(model.batch_predictions(batch)))
    figures = {f"p{share:02}": float(np.percentile(scores, share)) for share in PERCENTILES}
    figures["mean"] = float(scores.mean())
    missing = {name: float(ColumnCells.of(sample, name).missing.mean()) for name in used}
    if profile is None:
        return BatchFigures(figures, missing, {}, [])
    # The model itself watches its missing cells and its categories.
    titles = {f.title for f in model.featurizer.families if type(f) is not Categories}
    usual = profile.baseline
    counts = profile.unseen_terms([batch])
    unseen = {name: n / total for name, (n, total) in counts.items()}
    warnings = [
        f"{now:.0%} of the values in {name!r} were not seen in training, against a usual {was:.0%}"
        for name, now in unseen.items()
        if name in titles & usual.unseen.keys()
        and counts[name][1] >= FEWEST_ROWS
        and now - (was := usual.unseen[name]) > _LEAST_RISE
    ]
    if usual.scores and len(scores) >= FEWEST_ROWS:
        distance = figures["distance"] = _distance(scores, np.array(usual.scores))
        if distance > _FURTHEST_SCORES + 1 / math.sqrt(len(scores)):
            warnings.append(
                f"the scores have shifted: their median is {figures['p50']:.3g}, against "
                f"{np.median(usual.scores):.3g} on the model's held-out rows"
            )
    return BatchFigures(figures, missing, unseen, warnings)


def _distance(ours: np.ndarray, theirs: np.ndarray) -> float:
    """The Kolmogorov-Smirnov distance between two sorted samples."""
    at = np.concatenate([ours, theirs])
    below = [np.searchsorted(side, at, "right") / len(side) for side in (ours, theirs)]
    return float(np.abs(below[0] - below[1]).max())
