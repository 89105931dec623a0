"""Writes a model's weights as CSV, for people."""

import csv
from typing import BinaryIO

import numpy as np

from lassoflow.datasets.features.fitted import FittedFeaturizer
from lassoflow.datasets.features.quantities import VALUE_KEY, Quantity
from lassoflow.models.model import Model
from lassoflow.models.output import as_spreadsheet_text, as_text

INTERCEPT = "(intercept)"


def write_weights(model: Model, file: BinaryIO) -> None:
    """A line for each feature in the reduced matrix's order, and then the intercept.

    A number's weight is for (x - center) / scale. Its odds ratio or, under a log link, its
    multiplier is for one unit of x itself. The intercept's multiplier is the base rate.
    """
    target = model.target
    ends = [""] if target.n_margins == 1 else [f"_{label}" for label in target.classes]
    is_log = target.loss.link == "log"
    factors = [f"odds_ratio{end}" for end in ends] if target.classes else ["multiplier"] * is_log
    header = ["feature", *(f"weight{end}" for end in ends), "center", "scale", *factors]
    lines = zip(model.feature_names, model.weights.T, _scalings(model), strict=True)
    with as_text(file) as text, np.errstate(over="ignore"):
        writer = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(map(as_spreadsheet_text, header))
        for name, weights, (center, scale) in lines:
            ratios = np.exp(weights / scale).tolist() if factors else []
            writer.writerow([as_spreadsheet_text(name), *weights.tolist(), center, scale, *ratios])
        base = np.exp(model.intercepts).tolist() if is_log else [None] * len(factors)
        writer.writerow([INTERCEPT, *model.intercepts.tolist(), None, None, *base])


def _scalings(model: Model) -> list[tuple[float, float]]:
    if not isinstance(featurizer := model.featurizer, FittedFeaturizer):
        return [(0.0, 1.0)] * model.nnz
    owners, keys, _ = featurizer.vocabulary.take(np.arange(model.nnz))
    pairs = zip((featurizer.families[at] for at in owners), keys, strict=True)
    return [
        (f.center, f.scale) if isinstance(f, Quantity) and key == VALUE_KEY else (offset, 1.0)
        for (f, key), offset in zip(pairs, featurizer.offsets().tolist(), strict=True)
    ]
