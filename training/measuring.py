"""Gives the final models what their accounts need from the rows that they learned from."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from lassoflow.core.cache import Output
from lassoflow.core.errors import log
from lassoflow.datasets.encoding import decoded
from lassoflow.datasets.engines.engine import ThreadEngine
from lassoflow.datasets.features.base import expected_terms
from lassoflow.datasets.sampling import joined_table, row_weights
from lassoflow.models.effects.measuring import measure
from lassoflow.models.folder import read_model, saved_bytes, write_model
from lassoflow.models.model import Kind, Model
from lassoflow.training.dataset import Dataset
from lassoflow.training.refitting import Models
from lassoflow.training.runner import Runner, key_of, stage

MOST_ROWS, MOST_BYTES, MOST_TERMS = 100_000, 64 << 20, 16_000_000
FEWEST_BYTES = 4 << 20  # a smaller sample would blur the figures, and save next to nothing
_COPIES = 8  # of its sample, which measuring holds at once
MOST_FOR_BEATEN_TREES = 5000  # rows, since that model is saved only for the curious


@stage("measure", "measuring the model's effects on its training rows")
def measured(run: Runner, data: Dataset, models: Models, winner: Kind = "linear") -> Models:
    """The same models, each with its measurements if `choice.max_bytes` leaves room for them."""
    models, most = dict(models), run.settings.limits.max_bytes
    room = min(MOST_BYTES, max(FEWEST_BYTES, data.compute.memory_budget // _COPIES))
    output = run.output("measure", _write_measured, data, winner, room, *models.values())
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


def _write_measured(folder: Path, data: Dataset, winner: Kind, room: int, *saved: Output) -> None:
    """The models share one sample. One that was not refitted gets the first splits' rows."""
    models = [read_model(own.folder) for own in saved]
    splits = max((model.origin.trained_on for model in models), key=len)
    marks = data.marks_at(splits, positions := _drawn(data, splits, models, room))
    batches = [
        batch for split in splits for batch in data.map_batches(decoded, split, marks[split])
    ]
    table = joined_table(batches)
    labels, weights = (
        np.concatenate([*map(of, batches)]) for of in (data.target.encode, row_weights)
    )

    def write(at: int) -> None:
        n_rows = data.ingested.n_rows(*(model := models[at]).origin.trained_on)
        own = np.flatnonzero(positions < n_rows)
        if model.trees and model.kind != winner and len(own) > MOST_FOR_BEATEN_TREES:
            own = np.sort(np.random.default_rng(0).choice(own, MOST_FOR_BEATEN_TREES, False))
        rows = table if len(own) == len(table) else table.take(own)
        known = measure(model, rows, labels[own], weights[own], n_rows)
        write_model(replace(model, measurements=known.to_bytes()), folder / str(at))

    ThreadEngine(data.compute.n_jobs).map_blocks(write, [(at,) for at in range(len(models))])


def _drawn(data: Dataset, splits: Sequence[str], models: Sequence[Model], room: int) -> np.ndarray:
    """The sorted positions of as many of these splits' rows as `room` bytes and the limits hold."""
    first, n_rows = data.sample(), data.ingested.n_rows(*splits)
    size = sum(part.bytes for split in splits for part in data.ingested.parts[split])
    terms = max(expected_terms(m.featurizer.readers, first) for m in models) * n_rows / len(first)
    rate = min(MOST_ROWS / n_rows, room / size, MOST_TERMS / max(terms, 1))
    count = min(n_rows, max(1, round(rate * n_rows)))
    positions = np.sort(np.random.default_rng(0).choice(n_rows, count, replace=False))
    positions[0] = min(positions[0], data.ingested.n_rows(splits[0]) - 1)  # every model needs one
    return positions
