"""Leaves out of the user's validation and test files the rows that are copies of training rows."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from lassoflow.datasets.engines.engine import Engine
from lassoflow.datasets.features.cells import Cells
from lassoflow.datasets.features.hashing import among
from lassoflow.datasets.ingestion.parts import Part
from lassoflow.datasets.ingestion.repeats import Repeats
from lassoflow.datasets.ingestion.sparse_lists import taken
from lassoflow.datasets.ingestion.waves import map_in_waves
from lassoflow.datasets.splits import distinct_keys, hash_rows
from lassoflow.datasets.targets.interface import Target

_PARTS_A_WAVE = 64


def without_copies(
    folder: Path,
    training: Sequence[Part],
    held_out: Sequence[Part],
    columns: Sequence[str],
    target: Target,
    all_common: bool,
    engine: Engine,
) -> tuple[list[Part], np.ndarray]:
    """The parts that remain, and the strata of the rows that went. Rows are equal by `columns`."""
    held = engine.map_blocks(keyed_rows, [(folder, part, columns, target) for part in held_out])
    wanted, twins = distinct_keys(keys for keys, _ in held), []
    calls = ((folder, part, columns, target) for part in training)
    for keys, labels in map_in_waves(engine, keyed_rows, calls, _PARTS_A_WAVE):
        found = among(keys, wanted)
        twins.append((keys[found], labels[found]))
    keys, labels = map(np.concatenate, zip(*held, *twins, strict=True))
    repeats = Repeats.of(keys, target.values(labels), all_common)
    copied = distinct_keys(keys[~among(keys, repeats.common)] for keys, _ in twins)
    remaining, gone = [], []
    for part, (keys, labels) in zip(held_out, held, strict=True):
        gone.append(target.strata(labels)[is_copy := among(keys, copied)])
        if not is_copy.any():
            remaining.append(part)
        elif not is_copy.all():
            table = taken(part.read_narrow(folder), np.flatnonzero(~is_copy))
            remaining.append(Part.write_narrow(folder, part.file, table))
    return remaining, np.concatenate(gone)


def keyed_rows(
    folder: Path, part: Part, columns: Sequence[str], target: Target
) -> tuple[np.ndarray, np.ndarray]:
    table = part.read_narrow(folder)
    return hash_rows(Cells(table), columns), target.encode(table)
