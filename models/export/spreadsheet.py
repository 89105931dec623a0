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

    A number's weight is for (x - center) / scale, and its odds ratio for one unit of x itself.
    """
    ends = [""] if model.target.positive else [f"_{label}" for label in model.target.classes]
    header = ["feature", *(f"weight{end}" for end in ends), "center", "scale"]
    header += [f"odds_ratio{end}" for end in ends]
    lines = zip(model.feature_names, model.weights.T, _scalings(model), strict=True)
    with as_text(file) as text, np.errstate(over="ignore"):
        writer = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(map(as_spreadsheet_text, header))
        for name, weights, (center, scale) in lines:
            ratios = np.exp(weights / scale).tolist()
            writer.writerow([as_spreadsheet_text(name), *weights.tolist(), center, scale, *ratios])
        writer.writerow([INTERCEPT, *model.intercepts.tolist(), *[None] * (2 + len(ends))])


def _scalings(model: Model) -> list[tuple[float, float]]:
    if not isinstance(featurizer := model.featurizer, FittedFeaturizer):
        return [(0.0, 1.0)] * model.nnz
    owners, keys, _ = featurizer.vocabulary.take(np.arange(model.nnz))
    pairs = zip((featurizer.families[at] for at in owners), keys, strict=True)
    return [
        (f.center, f.scale) if isinstance(f, Quantity) and key == VALUE_KEY else (offset, 1.0)
        for (f, key), offset in zip(pairs, featurizer.offsets().tolist(), strict=True)
    ]
