"""Runs an SQL export on real rows in real databases, and compares it with the model."""

import tempfile
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, get_args

import numpy as np
import pyarrow as pa

from lassoflow.core.errors import InputError, listed, log
from lassoflow.datasets import strings
from lassoflow.datasets.features.cells import Cells
from lassoflow.models.export.check import TOLERANCE, relative_errors, require_equal
from lassoflow.models.export.databases import Database, Rows, open_database
from lassoflow.models.model import Model
from lassoflow.models.output import distinct
from lassoflow.models.records import Record, typed_rows
from lassoflow.models.standalone.runtime import as_text
from lassoflow.models.standalone.sql import outputs_of
from lassoflow.models.standalone.sql_syntax import Dialect

_MISREAD = (
    ". The engine may have misread a date or rounded a time: write dates as 2024-12-31, "
    "and give all of a column's times a zone, or none"
)


class Checked(NamedTuple):
    """What a check that passed found. `notes` are for the user, such as which rows got NULL."""

    n_rows: int
    difference: float
    engines: list[str]
    notes: list[str]


def check_query(model: Model, query: str, rows: Any, dialect: Dialect | None = None) -> Checked:
    """Runs on the dialect's engine or, without a dialect, on each engine that is at hand.

    The rows are loaded twice. As text, each must get the model's result. With the types that the
    engine gives their columns, each must get that or NULL. Anything else is an InputError.
    """
    count, largest = 0, 0.0
    nulls: Counter[str] = Counter()
    first_nulls: dict[str, int] = {}
    repeated: list[str] = []
    outputs, has_exposure = outputs_of(model.description), True
    with ExitStack() as stack:
        databases = _at_hand(dialect, stack)

        def read(cells: Cells) -> tuple[Cells, Callable[[Rows], np.ndarray], pa.Table]:
            model.batch_columns(cells)  # so that a bad cell is refused here, with its line
            records = typed_rows(cells.batch, model.featurizer, model.origin.layout, model.exposure)
            compare = _class_errors if model.target.classes else _value_errors
            return cells, partial(compare, model, cells), _as_text(model, records)

        for cells, errors, texts in model.map_batches(read, rows, also=outputs):
            repeated = [*filter(cells.has, outputs)]
            has_exposure &= not model.exposure or cells.has(model.exposure)
            for database in databases if cells.n_rows else []:
                name = database.name
                exact = errors(database.run(query, texts))
                require_equal(exact, count, f"on {name}, ")
                loaded = _as_loaded(model, cells, database)
                typed = errors(database.run(query, loaded))
                is_null = np.isnan(typed)
                typed[is_null] = 0
                where = f"with the types that {name} gives the columns, "
                require_equal(typed, count, where, _MISREAD)
                if is_null.any():
                    first_nulls.setdefault(name, count + int(is_null.argmax()) + 1)
                    nulls[name] += int(is_null.sum())
                largest = max(largest, exact.max(), typed.max())
            count += cells.n_rows
    notes = [
        f"as {name} loads this data, the query gives NULL for {nulls[name]:,} of {count:,} rows, "
        f"starting at row {row:,}. It scores them all if the columns are text, with plain numbers "
        "and ISO dates"
        for name, row in first_nulls.items()
    ]
    if repeated and dialect != "duckdb":
        notes.append(
            f"the data has its own column {listed(repeated)}, and the query repeats it. "
            f"The model's results are the last {'two columns' if outputs[1:] else 'column'}"
        )
    if not has_exposure:
        notes.append(
            f"the data has no column {model.exposure!r}, which the query reads as the exposure. "
            "Add it to the table, with 1 or NULL for one unit"
        )
    return Checked(count, float(largest), [database.name for database in databases], notes)


def _at_hand(dialect: Dialect | None, stack: ExitStack) -> list[Database]:
    scratch, databases = Path(stack.enter_context(tempfile.TemporaryDirectory())), []
    for engine in [dialect] if dialect else get_args(Dialect):
        try:
            databases.append(stack.enter_context(open_database(engine, scratch)))
        except InputError as error:
            if dialect:
                raise
            log.info(f"the query is not checked on {engine}: {error}")
    return databases


def _value_errors(model: Model, cells: Cells, results: Rows) -> np.ndarray:
    """Each row's error. It is NaN where the query gave NULL."""
    return relative_errors(model, cells, np.array([row[-1] for row in sorted(results)], float))


def _class_errors(model: Model, cells: Cells, results: Rows) -> np.ndarray:
    """Each row's error. It is NaN where the query gave NULL, and 1 for another class."""
    _, probabilities, labels = zip(*sorted(results), strict=True)
    wanted = model.target.scores(expected := model.batch_predictions(cells))
    rival = model.threshold if model.target.positive else np.sort(expected)[:, -2]
    predicted = model.target.columns(expected, model.threshold)["prediction"].tolist()
    # An engine may give a class that is a number as a Decimal.
    is_other = [
        label is None or type(expected)(label) != expected
        for label, expected in zip(labels, predicted, strict=True)
    ]
    differences = np.abs(np.array(probabilities, float) - wanted)
    is_close, is_clear = differences <= TOLERANCE, np.abs(wanted - rival) > 2 * TOLERANCE
    return np.where(is_close & is_other & is_clear, 1.0, differences)


def _as_text(model: Model, rows: Sequence[Record]) -> pa.Table:
    names = model.description["columns"]
    cells = {name: pa.array([as_text(row[name]) for row in rows], "string") for name in names}
    return _numbered(cells, len(rows))


def _as_loaded(model: Model, cells: Cells, database: Database) -> pa.Table:
    """A column that has a type keeps it, and the engine chooses one for a column of text."""
    read, outputs = model.description["columns"], outputs_of(model.description)
    names, absent = [*read, *filter(cells.has, outputs)], pa.nulls(cells.n_rows, pa.string())
    columns = {name: cells.column(name) if cells.has(name) else absent for name in names}
    if texts := [name for name in names if strings.is_stringlike(columns[name].type)]:
        typed = database.typed(pa.table({name: columns[name] for name in texts}))
        columns |= {name: typed[name] for name in texts}
    return _numbered(columns, cells.n_rows)


def _numbered(columns: dict[str, Any], n_rows: int) -> pa.Table:
    """A first column numbers the rows, since a query may give them in another order."""
    name = distinct([*map(str.lower, columns), "row_number"])[-1]
    return pa.table({name: pa.arange(0, n_rows)} | columns)
