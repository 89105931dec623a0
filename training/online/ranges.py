"""Keeps each numeric column's range over the rows learned, within which a model reads its numbers.

A stream's numbers have no fitted scale. Without a range, one wild value could swing a score.
"""

import numpy as np
import pyarrow as pa

from lassoflow.core.personal import blurred_range
from lassoflow.datasets.features.base import Featurizer
from lassoflow.datasets.features.cells import Cells
from lassoflow.datasets.features.planner import AnyFamily
from lassoflow.datasets.features.quantities import Quantity
from lassoflow.datasets.features.stream import StreamFeaturizer
from lassoflow.datasets.sampling import row_weights


def with_ranges(featurizer: Featurizer, rows: pa.Table, *, first: bool = False) -> Featurizer:
    """The featurizer with ranges that cover these rows too. The `first` rows start the ranges.

    A column that an earlier release learned has no range, and gets none: its rows are gone.
    A column from a batch model keeps that model's, to which its scale and its bins were fitted.
    """
    if not isinstance(featurizer, StreamFeaturizer):
        return featurizer
    cells, counted = Cells(rows), row_weights(rows) > 0

    def covering(family: AnyFamily) -> AnyFamily:
        if not (isinstance(family, Quantity) and family.logarithmic):
            return family
        if (column := family.column).low is None and not first:
            return family
        numbers = column.as_written(cells)
        numbers = numbers[counted & ~np.isnan(numbers)]
        if not len(numbers):
            ends = (0.0, 0.0) if first else ()
        else:
            ends = blurred_range(float(numbers.min()), float(numbers.max()))
        known = [end for end in (column.low, column.high, *ends) if end is not None]
        if (min(known), max(known)) == (column.low, column.high):
            return family
        column = column.model_copy(update={"low": min(known), "high": max(known)})
        return family.model_copy(update={"column": column})

    return StreamFeaturizer([*map(covering, featurizer.families)], featurizer.bits)
