"""Numeric columns: a scaled value, a bin and an indicator for missing."""

from itertools import pairwise
from typing import ClassVar, Literal

import numpy as np
import pyarrow as pa

from lassoflow.datasets.features.cells import Cells
from lassoflow.datasets.features.family import Family, Spec, Terms
from lassoflow.solvers.rows.csr import LARGEST_VALUE

VALUE_KEY, MISSING_KEY, FIRST_BIN_KEY = range(3)


class NumberColumn(Spec):
    """How to read a column's numbers, and the edges of its bins."""

    name: str
    lenient: bool = False
    edges: tuple[float, ...] = ()

    def read(self, cells: Cells) -> np.ndarray:
        return cells.numbers(self.name, self.lenient)

    def bins(self, numbers: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.edges, numbers, side="right")

    def bin_names(self) -> list[str]:
        edges = ["-inf", *(f"{edge:.15g}" for edge in self.edges), "inf"]
        return [f"[{low}, {high})" for low, high in pairwise(edges)]


def quantile_edges(numbers: np.ndarray, bins: int) -> tuple[float, ...]:
    """Edges for bins of about equal size, rounded as far as keeps them apart."""
    distinct = np.unique(numbers)
    if bins < 2 or len(distinct) < 2:
        return ()
    if len(distinct) > bins:
        distinct = np.unique(np.quantile(numbers, np.arange(bins) / bins, method="lower"))
    for digits in range(4, 16):
        rounded = np.unique([float(f"{edge:.{digits}g}") for edge in distinct])
        if len(rounded) == len(distinct):
            break
    return tuple(rounded[1:].tolist())


class Quantity(Family):
    """With `logarithmic`, the value is sign(x) log(1 + |x|), which needs no fitted scale."""

    open_ended: ClassVar[bool] = False

    type: Literal["quantity"] = "quantity"
    column: NumberColumn
    scaled: bool = True
    center: float = 0.0
    scale: float = 1.0
    logarithmic: bool = False
    skip_zeros: bool = False

    @property
    def title(self) -> str:
        return self.column.name

    @property
    def inputs(self) -> dict[str, str]:
        return {self.column.name: "numeric"}

    def raw(self) -> "Quantity":
        """The number as it was written."""
        return Quantity(column=self.column.model_copy(update={"edges": ()}))

    def key_names(self) -> list[str]:
        name = self.column.name
        bins = (f"{name}={interval}" for interval in self.column.bin_names())
        return [name, f"{name}=(missing)", *bins]

    def occurrences(self, cells: Cells) -> Terms:
        numbers = self.column.read(cells)
        missing = np.isnan(numbers)
        values = np.ones((len(numbers), 2), np.float32)
        values[:, 0] = np.where(missing, 1, self._scale(numbers) if self.scaled else 0)
        keys = np.empty(values.shape, np.uint64)
        keys[:, 0] = np.where(missing, MISSING_KEY, VALUE_KEY)
        keys[:, 1] = FIRST_BIN_KEY + self.column.bins(numbers)
        values[:, 1] = bool(self.column.edges) & ~missing & ((numbers != 0) | (not self.skip_zeros))
        stored = np.flatnonzero(values)
        ends = np.cumsum(values.ravel() != 0)[1::2]
        found = keys.ravel()[stored]
        return Terms(
            np.concatenate([[0], ends]),
            found,
            values.ravel()[stored],
            lambda at: pa.array(self.key_names(), pa.large_string()).take(found[at]),
        )

    def _scale(self, numbers: np.ndarray) -> np.ndarray:
        if self.logarithmic:
            return np.sign(numbers) * np.log1p(np.abs(numbers))
        return np.clip((numbers - self.center) / self.scale, -LARGEST_VALUE, LARGEST_VALUE)
