"""The table of predictions that `predict` writes and MLflow serves, and their explanations."""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain, pairwise
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import numpy as np
import pyarrow as pa

from lassoflow.core.errors import InputError, Warn, log
from lassoflow.datasets.source import Data
from lassoflow.models.model import Model
from lassoflow.models.output import as_spreadsheet_text, as_text, csv_writer, whole_file
from lassoflow.solvers.evaluation.metrics import decide

MOST_CONTRIBUTIONS = 1000


def prediction_columns(model: Model, probabilities: np.ndarray) -> dict[str, np.ndarray]:
    """`probability` is the positive class's or, with more than two, the predicted class's."""
    columns = {"prediction": model.classes[decide(probabilities, model.threshold)]}
    if len(model.classes) == 2:
        return columns | {"probability": probabilities[:, 1]}
    labels = model.origin.label_rule.classes
    by_class = {f"probability_{label}": probabilities[:, k] for k, label in enumerate(labels)}
    return columns | {"probability": probabilities.max(axis=1)} | by_class


def empty_prediction_columns(model: Model) -> dict[str, np.ndarray]:
    return prediction_columns(model, np.empty((0, len(model.classes))))


def write_predictions(
    model: Model,
    rows: Any,
    file: TextIO,
    explain: int | None = None,
    escape: Callable[[str], str] = as_spreadsheet_text,
    watch: Callable[[pa.Table], None] = lambda batch: None,
    warn: Warn = log.warning,
) -> int:
    """Stream CSV, one line for each of `rows` in order, and return their number.

    `explain` adds that many pairs of columns: a feature's name and its contribution. `escape`
    makes the user's labels and names harmless for whatever will show them. `watch` is shown each
    batch of raw rows.
    """
    header = list(map(escape, empty_prediction_columns(model)))
    if explain is not None:
        check_count(explain)
        header += [f"{c}_{k + 1}" for k in range(explain) for c in ("feature", "contribution")]
    written = map(escape, model.origin.label_rule.classes)
    cells = dict(zip(model.classes.tolist(), written, strict=True))
    names = list(map(escape, model.feature_names)) if explain else []

    def lines_of(batch: pa.Table) -> Iterable[tuple[Any, ...]]:
        probabilities = model.batch_proba(batch)
        watch(batch)
        labels, *numbers = (c.tolist() for c in prediction_columns(model, probabilities).values())
        lines = zip(map(cells.get, labels), *numbers, strict=True)
        if not explain:
            return lines
        explained = explain_batch(model, batch, probabilities, names, explain)
        return (
            (*line, *chain.from_iterable(found), *[""] * (2 * (explain - len(found))))
            for line, found in zip(lines, explained, strict=True)
        )

    writer, count = csv_writer(file), 0
    for count, line in enumerate(chain.from_iterable(model.map_batches(lines_of, rows, warn)), 1):
        if count == 1:  # the header waits for a row, so that unreadable input prints nothing
            writer.writerow(header)
        writer.writerow(line)
    if not count:
        writer.writerow(header)
    return count


def save_predictions(model: Model, data: Data, out: Path, **options: Any) -> int:
    """`write_predictions` to a file, which appears whole or not at all."""
    with whole_file(out, data) as file, as_text(file) as text:
        return write_predictions(model, data.config, text, **options)


class Contribution(NamedTuple):
    """A feature's value times its weight."""

    feature: str
    amount: float


def explain(model: Model, rows: Any, n: int = 5) -> list[list[Contribution]]:
    """For each row, its `n` largest linear contributions by size, or as many as it has.

    They add to the positive class's log-odds or, with more than two classes, to the predicted
    class's score. Trees are not explained.

    Examples
    --------
    >>> from lassoflow.models import load_model
    >>> (row,) = explain(load_model("model"), {"colour": ["red"], "size": [2.0]}, n=1)
    >>> row[0].feature, row[0].amount > 0
    ('size', True)
    """
    check_count(n)
    names = model.feature_names

    def explained(batch: pa.Table) -> list[list[Contribution]]:
        return explain_batch(model, batch, model.batch_proba(batch), names, n)

    return list(chain.from_iterable(model.map_batches(explained, rows)))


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
