"""Looks at a label that is a number, to settle its family, its strata and its units."""

import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np

from lassoflow.configs.data import DataConfig
from lassoflow.core.errors import InputError
from lassoflow.datasets.engines.engine import Engine
from lassoflow.datasets.features.cells import CellError
from lassoflow.datasets.ingestion.parts import Part
from lassoflow.datasets.ingestion.spool import Span, Spool
from lassoflow.datasets.sampling import row_weights
from lassoflow.datasets.targets.choice import number_target, rival_of
from lassoflow.datasets.targets.numbers import NumberTarget

_SAMPLED_ROWS, _SCALING_ROWS = 200_000, 2_000_000


def number_targets(
    spools: Mapping[str, Spool],
    reader: NumberTarget,
    config: DataConfig,
    engine: Engine,
    set_aside: Callable[[NumberTarget], None],
) -> list[NumberTarget]:
    """The target, and then any rival that a trial must judge.

    `reader` takes every label that the settings allow, and says why they are numbers. `set_aside`
    fills the `spools` again, without the rows that a target refuses.
    """
    skips = config.on_bad_rows == "skip"
    try:
        sample, lowest = _sample([*spools.values()], reader, engine)
    except CellError:
        if not skips:
            raise
        set_aside(reader)
        sample, lowest = _sample([*spools.values()], reader, engine)
    target = number_target(sample, lowest, reader.reason, reader.exposure, config)
    if skips and target.loss.refuses(np.array([lowest])).any():
        set_aside(target)
    rival = None if config.family else rival_of(target, sample, lowest)
    return [target, rival] if rival else [target]


def _sample(spools: list[Spool], reader: NumberTarget, engine: Engine) -> tuple[np.ndarray, float]:
    """Labels of the training data, which comes first, and the lowest value in any spool."""
    training, stride = spools[0], math.ceil(spools[0].rows / _SAMPLED_ROWS)
    calls = [(reader, span, stride) for spool in spools for span in spool.spans]
    samples, lowest = zip(*engine.map_blocks(sampled_amounts, calls), strict=True)
    if not len(sample := np.concatenate(samples[: len(training.spans)])):
        raise InputError(f"no row of {training.name} has a label")
    return sample, min(lowest)


def sampled_amounts(reader: NumberTarget, span: Span, stride: int) -> tuple[np.ndarray, float]:
    """Some of a span's labels, and the lowest of them all."""
    labels = reader.encode(span.read())
    labels = labels[reader.strata(labels) >= 0]
    return labels[::stride].copy(), float(labels["value"].min(initial=np.inf))


def in_units_of(
    targets: Sequence[NumberTarget], folder: Path, training: Sequence[Part], source: str
) -> list[NumberTarget]:
    """The targets with the units of the training rows, or of an even share of many."""
    stride = math.ceil(sum(part.rows for part in training) / _SCALING_ROWS)
    tables = (part.read_narrow(folder) for part in training[:: stride or 1])
    rows = [(targets[0].encode(table), row_weights(table)) for table in tables]
    joined = [*map(np.concatenate, zip(*rows, strict=True))]
    if not (rows and targets[0].varies(*joined)):
        raise InputError(f"{source}: the label is the same in every training row")
    return [target.scaled(*joined) for target in targets]
