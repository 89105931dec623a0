"""A row's own values, as its reasons give them. Personal ones are masked."""

import numpy as np
import pyarrow as pa

from lassoflow.datasets.features.categories import Categories, Field
from lassoflow.datasets.features.cells import Cells
from lassoflow.datasets.features.masking import with_masks
from lassoflow.datasets.features.operands import Condition
from lassoflow.models.effects.levels import MISSING
from lassoflow.models.effects.parts import Column
from lassoflow.models.model import Model

ABSENT = "(absent terms)"


def categories(field: Field, cells: Cells, rows: np.ndarray) -> list[Condition]:
    """For each of these rows, the test for its own category."""
    family = Categories(fields=(field,))
    (operands,) = with_masks(family, family.occurrences(cells), cells).operands(rows)
    distinct = operands.dictionary_encode()
    tests = [*map(field.condition, distinct.dictionary.to_pylist())]
    return [tests[at] for at in distinct.indices.to_pylist()]


def column_values(column: Column, cells: Cells, rows: np.ndarray) -> np.ndarray:
    values = np.full(len(rows), ABSENT if column.kind == "terms" else MISSING, object)
    is_text = np.ones(len(rows), bool)
    if column.number:
        is_text = np.isnan(numbers := column.number.as_written(cells)[rows])
        values[~is_text] = numbers[~is_text]
        # A long whole number may be a phone's or a card's.
        long = np.flatnonzero((numbers >= 1e6) & (numbers < 1e18) & (np.floor(numbers) == numbers))
        texts = Cells(pa.table({column.column: numbers[long].astype(np.int64)}))
        tests = (
            categories(Field(column=column.column), texts, np.arange(len(long)))
            if len(long)
            else []
        )
        for at, test in zip(long.tolist(), tests, strict=True):
            values[at] = test.value if test.masked else values[at]
    if column.text:
        for at, test in enumerate(categories(column.text, cells, rows)):
            if test.masked or (is_text[at] and test.value):
                values[at] = test.value
    return values


def item_values(model: Model, cells: Cells, rows: np.ndarray, features: np.ndarray) -> np.ndarray:
    """The numbers of those terms that are a vector's or a sparse row's items."""
    values = np.full(len(rows), None, object)
    if (is_item := model.parts.is_item[features]).any():
        numbers = np.ravel(model.featurizer.transform(cells)[rows[is_item], features[is_item]])
        values[is_item] = numbers.astype(str).astype(float)  # as few digits as float32 needs
    return values
