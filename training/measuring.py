"""Gives the final models what their accounts need from the rows that they learned from."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from lassoflow.core.cache import Output
from lassoflow.core.errors import log
from lassoflow.datasets.features.base import expected_terms
from lassoflow.datasets.sampling import joined_table, row_weights
from lassoflow.models.effects.measuring import measure
from lassoflow.models.folder import read_model, saved_bytes, write_model
from lassoflow.models.model import Model
from lassoflow.training.dataset import Dataset
from lassoflow.training.refitting import Models
from lassoflow.training.runner import Runner, key_of, stage

MOST_ROWS, MOST_BYTES, MOST_TERMS = 100_000, 64 << 20, 16_000_000


@stage("measure", "measuring the model's effects on its training rows")
def measured(run: Runner, data: Dataset, models: Models) -> Models:
    """The same models, each with its measurements if `choice.max_bytes` leaves room for them."""
    models, most = dict(models), run.settings.limits.max_bytes
    output = run.output("measure", _write_measured, data, *models.values())
    for at, (kind, found) in enumerate(models.items()):
        size = saved_bytes(replace(found, folder=(folder := output.folder / str(at))).model())
        if most and size > most:
            log.info(
                f"measure: choice.max_bytes leaves the {kind} model no room for figures of its "
                f"training rows, with which it takes {size:,} bytes"
            )
            continue
        test = found.test and replace(found.test, figures=found.test.figures | {"bytes": size})
        models[kind] = replace(found, folder=folder, key=key_of([output, at]), test=test)
    return models


def _write_measured(folder: Path, data: Dataset, *saved: Output) -> None:
    for at, model in enumerate(read_model(own.folder) for own in saved):
        known = measure(model, *_sample(data, model))
        write_model(replace(model, measurements=known.to_bytes()), folder / str(at))


def _sample(data: Dataset, model: Model) -> tuple[pa.Table, np.ndarray, np.ndarray, int]:
    """Some of the model's training rows, their labels and weights, and how many it had in all."""
    splits, first = model.origin.trained_on, data.sample()
    n_rows = data.ingested.n_rows(*splits)
    size = sum(part.bytes for split in splits for part in data.ingested.parts[split])
    terms = expected_terms(model.featurizer.readers, first) * n_rows / len(first)
    rate = min(MOST_ROWS / n_rows, MOST_BYTES / size, MOST_TERMS / max(terms, 1))
    count = min(n_rows, max(1, round(rate * n_rows)))
    batches = data.rows_at(splits, np.random.default_rng(0).choice(n_rows, count, replace=False))
    labels, weights = (
        np.concatenate([*map(of, batches)]) for of in (model.target.encode, row_weights)
    )
    return joined_table(batches), labels, weights, n_rows
