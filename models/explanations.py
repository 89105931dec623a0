"""Which features move each row's linear score most."""

from collections.abc import Sequence
from itertools import pairwise
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from lassoflow.models.inputs import tracing_rows
from lassoflow.models.model import Model
from lassoflow.solvers.errors import InputError

MOST_CONTRIBUTIONS = 1000


class Contribution(NamedTuple):
    """A feature's value times its weight."""

    feature: str
    amount: float


def explain(model: Model, rows: Any, n: int = 5) -> list[list[Contribution]]:
    """For each row, its `n` largest linear contributions by size, or as many as it has.

    They add to the positive class's log-odds or, with more than two classes, to the predicted
    class's score. Trees are not explained.
    """
    check_count(n)
    names = model.feature_names
    with tracing_rows(rows, model.origin.layout):
        return [
            row
            for batch in model.batches(rows)
            for row in explain_batch(model, batch, model.batch_proba(batch), names, n)
        ]


def check_count(n: int) -> None:
    if not isinstance(n, Integral) or not 1 <= n <= MOST_CONTRIBUTIONS:
        raise InputError(f"explain takes 1 to {MOST_CONTRIBUTIONS:,} features a row, not {n!r}")


def explain_batch(
    model: Model, batch: pa.Table, probabilities: np.ndarray, names: Sequence[str], n: int
) -> list[list[Contribution]]:
    entries = model.featurizer.transform(batch).tocoo()
    weight_row = probabilities.argmax(axis=1)[entries.row] if len(model.weights) > 1 else 0
    amounts = entries.data * model.weights[weight_row, entries.col]
    order = np.lexsort((entries.col, -np.abs(amounts), entries.row))
    order = order[amounts[order] != 0]
    rows = entries.row[order]
    ranks = np.arange(len(order)) - np.searchsorted(rows, rows)
    kept = order[ranks < n]
    features = [names[column] for column in entries.col[kept].tolist()]
    found = list(map(Contribution, features, amounts[kept].tolist()))
    bounds = np.searchsorted(entries.row[kept], np.arange(batch.num_rows + 1))
    return [found[start:end] for start, end in pairwise(bounds.tolist())]
