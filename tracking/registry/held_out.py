"""Scores a run's raw rows under its own model, or under one that an earlier run made."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from lassoflow.configs.schema import Config
from lassoflow.core.errors import InputError
from lassoflow.datasets.features.cells import CellError, Cells
from lassoflow.datasets.features.plan import exact_name
from lassoflow.datasets.features.spellings import as_categories
from lassoflow.datasets.numbers import UNREADABLE
from lassoflow.datasets.readers.layout import PLACE
from lassoflow.models.model import Model
from lassoflow.solvers.evaluation.folds import units_of
from lassoflow.tracking.registry.candidate import CurrentChampion, NewModel
from lassoflow.training.assessment import joined, labelled
from lassoflow.training.curve import Scored
from lassoflow.training.seen_rows import periods_of

_MOST_STRAYS = 30  # in a batch: whole columns of words among numbers, and other single cells
_MOST_FOR_CHAMPION = 200_000  # rows, which are plenty to show that its skill has collapsed

# A model's predictions for a batch, and which of those rows it had not learned.
Prediction = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class HeldOut:
    """The new model's held-out rows, for the gates.

    Attributes
    ----------
    new, old : the scores of the new model, and of the champion on a sample, if it can give any.
    groups : each row's value in the columns by which `gates.floors` groups the rows.
    """

    new: Scored
    old: Scored | None
    groups: dict[str, pa.Array]


def score_held_out(
    config: Config, candidate: NewModel, champion: CurrentChampion | None
) -> HeldOut:
    """`champion` must have the same task."""
    model, old = candidate.judged or candidate.model, None
    columns = candidate.model.origin.layout.feature_columns
    by = {f.by: exact_name(f.by, columns, "gates.floors") for f in config.gates.floors if f.by}
    groups = {name: [as_categories(pa.nulls(0))] for name in by}

    def predict(batch: pa.Table) -> np.ndarray:
        for name, values in groups.items():
            values.append(as_categories(Cells(batch).column(by[name])))
        return model.batch_predictions(batch)

    new = candidate.reported
    if by or not candidate.reports_held_out:
        new = scored_rows(model, candidate.held_out([*by.values()]), predict)
    if champion:
        with suppress(InputError):  # the comparison says why
            batches = candidate.held_out(champion.model.featurizer.input_columns)
            if (stride := len(new.labels) // _MOST_FOR_CHAMPION + 1) > 1:
                batches = (batch.take(np.arange(0, len(batch), stride)) for batch in batches)
            old = scored_rows(model, batches, partial(lenient_predictions, champion.model))
    return HeldOut(new, old, {name: pa.concat_arrays(values) for name, values in groups.items()})


def scored_rows(
    model: Model,
    batches: Iterable[pa.Table],
    predict: Callable[[pa.Table], np.ndarray],
    *,
    by_time: bool = False,
) -> Scored:
    """The labelled rows, as `model` reads their labels. `by_time` makes days their units."""
    rule, parts, keys = model.origin.split_rule, [], [np.empty(0)]
    for batch, scored in labelled(model, batches, predict):
        parts.append(scored)
        if (cells := Cells(batch)).has(PLACE) and not by_time:
            keys.append(cells.column(PLACE).to_numpy())
        else:
            keys.append(periods_of(rule, cells) if by_time else rule.positions(cells))
    return replace(joined(model, parts), units=units_of(np.concatenate(keys)))


def fair_rows(
    model: Model,
    batches: Iterable[pa.Table],
    predict: Callable[[pa.Table], Prediction],
    *,
    by_time: bool = False,
) -> tuple[Scored, np.ndarray]:
    """Those of the `scored_rows` that the predicting model had not learned, and which they are."""
    fair = [np.empty(0, bool)]

    def noting(batch: pa.Table) -> np.ndarray:
        predictions, is_fair = predict(batch)
        fair.append(is_fair)
        return predictions

    scored = scored_rows(model, batches, noting, by_time=by_time)
    return scored.subset(keep := np.concatenate(fair)), keep


def lenient_predictions(model: Model, batch: pa.Table) -> np.ndarray:
    """The model's predictions, with a stray cell that it would refuse counted as missing."""
    for _ in range(_MOST_STRAYS):
        try:
            return model.batch_predictions(batch)
        except CellError as error:
            cells, name = Cells(batch), error.args[0]
            strays, words = error.rows_in(batch), cells.parsed(name).forms == UNREADABLE
            strays |= words & (words.mean() < 0.5)
            if not 0 < strays.mean() < 0.5:  # the column has changed its kind
                raise
            batch = without_cells(batch, name, strays)
    return model.batch_predictions(batch)


def without_cells(batch: pa.Table, name: str, rows: np.ndarray) -> pa.Table:
    """The batch with a column emptied in the marked rows."""
    column = Cells(batch).column(name).take(pa.array(np.arange(len(batch)), mask=rows))
    return batch.set_column(batch.schema.get_field_index(name), name, column)
