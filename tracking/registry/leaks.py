"""Finding the parts of a new model that give the label away, for the gate `leak`."""

import numpy as np

from lassoflow.datasets.features.leaks import Leak, find_leak, leak_by_presence, leak_by_threshold
from lassoflow.datasets.readers.layout import IDS, VALUES
from lassoflow.tracking.registry.candidate import NewModel

_FEATURES_TRIED_FOR_LEAKS = 5


def find_leaks(candidate: NewModel) -> dict[str, Leak]:
    """The model's columns that give the label away or, for sparse data, its strongest features."""
    model, sample, found = candidate.model, candidate.observed.sample, {}
    if sample is None or len(np.unique(sample.codes)) < 2:
        return {}
    for name, kind in model.featurizer.input_columns.items():
        if name not in (IDS, VALUES) and sample.cells.has(name):
            found[f"column {name!r}"] = find_leak(sample.cells, name, kind, sample.codes)
    if model.origin.layout.is_sparse and model.nnz:
        heaviest = np.argsort(-np.abs(model.weights).max(axis=0))[:_FEATURES_TRIED_FOR_LEAKS]
        values = model.featurizer.transform(sample.cells.batch)[:, heaviest].toarray().T
        for name, column in zip(model.featurizer.names(heaviest), values, strict=True):
            by_threshold = leak_by_threshold(column, sample.codes)
            found[f"feature {name!r}"] = by_threshold or leak_by_presence(column != 0, sample.codes)
    return {name: leak for name, leak in found.items() if leak}
