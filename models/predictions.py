"""The table of predictions that `predict` writes and MLflow serves, and their explanations."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import numpy as np
import pyarrow as pa

from lassoflow.configs.data import Location
from lassoflow.core.errors import InputError
from lassoflow.models.inputs import tracing_rows
from lassoflow.models.model import Model
from lassoflow.models.output import as_spreadsheet_text, as_text, csv_writer, whole_file
from lassoflow.solvers.evaluation.metrics import decide

MOST_CONTRIBUTIONS = 1000


def prediction_columns(model: Model, probabilities: np.ndarray) -> dict[str, np.ndarray]:
    """`probability` is the positive class's or, with more than two, the predicted class's."""
    columns = {"prediction": model.classes[decide(probabilities, model.threshold)]}
    if len(model.classes) == 2:
        return columns | {"probability": probabilities[:, 1]}
    by_class = {
        f"probability_{label}": probabilities[:, k] for k, label in enumerate(model.classes)
    }
    return columns | {"probability": probabilities.max(axis=1)} | by_class


def empty_prediction_columns(model: Model) -> dict[str, np.ndarray]:
    return prediction_columns(model, np.empty((0, len(model.classes))))


def write_predictions(model: Model, rows: Any, file: TextIO, explain: int | None = None) -> int:
    """Streams CSV, one line for each of `rows` in order, and returns their number.

    `explain` adds that many pairs of columns: a feature's name and its contribution.
    """
    header = list(map(as_spreadsheet_text, empty_prediction_columns(model)))
    if explain is not None:
        check_count(explain)
        header += [f"{c}_{k + 1}" for k in range(explain) for c in ("feature", "contribution")]
    writer, count = csv_writer(file), 0
    with tracing_rows(rows, model.origin.layout):
        for count, line in enumerate(_lines(model, rows, explain), 1):
            if count == 1:  # the header waits for a row, so that unreadable input prints nothing
                writer.writerow(header)
            writer.writerow(line)
    if not count:
        writer.writerow(header)
    return count


def save_predictions(model: Model, data: Location, out: Path, explain: int | None = None) -> int:
    """`write_predictions` to a file, which appears whole or not at all."""
    with whole_file(out, source=data) as file, as_text(file) as text:
        return write_predictions(model, data, text, explain)


def _lines(model: Model, rows: Any, explain: int | None) -> Iterator[tuple[Any, ...]]:
    cells = {label: as_spreadsheet_text(str(label)) for label in model.classes.tolist()}
    names = list(map(as_spreadsheet_text, model.feature_names)) if explain else []
    for batch in model.batches(rows):
        probabilities = model.batch_proba(batch)
        labels, *numbers = (c.tolist() for c in prediction_columns(model, probabilities).values())
        lines = zip(map(cells.get, labels), *numbers, strict=True)
        if not explain:
            yield from lines
            continue
        explained = explain_batch(model, batch, probabilities, names, explain)
        for line, found in zip(lines, explained, strict=True):
            blanks = [""] * (2 * (explain - len(found)))
            yield (*line, *(cell for pair in found for cell in pair), *blanks)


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
