"""Numeric columns: a scaled value, a bin or steps, and an indicator for missing."""

from functools import cached_property
from itertools import pairwise
from typing import ClassVar, Literal

import numpy as np
import pyarrow as pa

from lassoflow.datasets.features.cells import Cells
from lassoflow.datasets.features.family import Family, Spec, Terms
from lassoflow.datasets.numbers import LARGEST_NUMBER, UNREADABLE
from lassoflow.solvers.rows.csr import LARGEST_VALUE

VALUE_KEY, MISSING_KEY, FIRST_BIN_KEY = range(3)
KEYS_A_COLUMN = 2048  # more than any column has bins


class NumberColumn(Spec):
    """How to read a column's numbers, and the edges of its bins."""

    name: str
    lenient: bool = False
    boolean: bool = False
    edges: tuple[float, ...] = ()

    def read(self, cells: Cells) -> np.ndarray:
        return cells.numbers(self.name, self.lenient, self.boolean)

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
    """With `logarithmic`, the value is sign(x) log(1 + |x|), which needs no fitted scale.

    With `stepped`, each edge t gives a feature x ≥ t, and there are no bins.
    """

    open_ended: ClassVar[bool] = False

    type: Literal["quantity"] = "quantity"
    column: NumberColumn
    scaled: bool = True
    center: float = 0.0
    scale: float = 1.0
    logarithmic: bool = False
    skip_zeros: bool = False
    stepped: bool = False

    @property
    def title(self) -> str:
        return self.column.name

    @property
    def inputs(self) -> dict[str, str]:
        return {self.column.name: "numeric"}

    def raw(self) -> "Quantity":
        """The number as it was written."""
        return Quantity(column=self.column.model_copy(update={"edges": ()}))

    def with_edges(self, edges: tuple[float, ...], *, stepped: bool) -> "Quantity":
        column = self.column.model_copy(update={"edges": edges})
        return self.model_copy(update={"column": column, "stepped": stepped})

    def key_names(self) -> list[str]:
        name = self.column.name
        if self.stepped:
            return [name, f"{name}=(missing)", *(f"{name} ≥ {t:.15g}" for t in self.column.edges)]
        bins = self.column.bin_names() if self.column.edges else []
        return [name, f"{name}=(missing)", *(f"{name}={interval}" for interval in bins)]

    def expected_terms(self, cells: Cells) -> int:
        return cells.n_rows * (1 + self.stepped * len(self.column.edges) // 2)

    def occurrences(self, cells: Cells) -> Terms:
        return Quantities(members=(self,)).occurrences(cells)


class Quantities(Family):
    """Numeric columns, computed as one matrix. Member m's key k is m * KEYS_A_COLUMN + k."""

    open_ended: ClassVar[bool] = False

    members: tuple[Quantity, ...]

    @property
    def title(self) -> str:
        return "numbers"

    @cached_property
    def inputs(self) -> dict[str, str]:
        return {member.column.name: "numeric" for member in self.members}

    @cached_property
    def _settings(self) -> np.ndarray:
        own = [
            (m.center, m.scale, m.scaled, m.logarithmic, m.skip_zeros, len(m.column.edges))
            for m in self.members
        ]
        return np.array(own, np.float64).T[:, :, None]

    def occurrences(self, cells: Cells) -> Terms:
        center, scale, scaled, logarithmic, skip_zeros, n_edges = self._settings
        numbers, binned = self._numbers(cells), np.flatnonzero(n_edges)
        missing = np.isnan(numbers)
        own = np.clip((numbers - center) / scale, -LARGEST_VALUE, LARGEST_VALUE)
        if logarithmic.any():
            own = np.where(logarithmic, np.sign(numbers) * np.log1p(np.abs(numbers)), own)
        # By row, column, and then the value and the bin.
        values = np.zeros((cells.n_rows, len(numbers), 1 + bool(len(binned))), np.float32)
        keys = np.empty(values.shape, np.uint64)
        firsts = np.arange(len(numbers)) * KEYS_A_COLUMN
        values[:, :, 0] = np.where(missing, 1, own * scaled).T
        keys[:, :, 0] = firsts + np.where(missing.T, MISSING_KEY, VALUE_KEY)
        counts = np.ones(values.shape, np.int16)
        for at in binned:
            bins, stepped = self.members[at].column.bins(numbers[at]), self.members[at].stepped
            keys[:, at, 1] = firsts[at] + FIRST_BIN_KEY + (0 if stepped else bins)
            is_kept = (numbers[at] != 0) | (stepped or not skip_zeros[at, 0])
            values[:, at, 1], counts[:, at, 1] = ~missing[at] & is_kept, bins if stepped else 1
        counts *= values != 0
        indptr, counts = np.append(0, counts.sum(axis=(1, 2)).cumsum()), counts.ravel()
        found = np.repeat(keys, counts)
        if counts.max(initial=0) > 1:  # a number's steps take the keys from its first one on
            starts = np.repeat(counts.cumsum() - counts, counts)
            found += (np.arange(len(found)) - starts).astype(np.uint64)
        return Terms(indptr, found, np.repeat(values, counts), lambda at: self._names(found[at]))

    def _numbers(self, cells: Cells) -> np.ndarray:
        values, forms = cells.parsed_together(list(self.inputs))
        odd = ((forms == UNREADABLE) | (np.abs(values) > LARGEST_NUMBER)).any(axis=1)
        for at in np.flatnonzero(odd):
            values[at] = self.members[at].column.read(cells)
        return values

    def _names(self, keys: np.ndarray) -> pa.Array:
        members, own = (part.tolist() for part in np.divmod(keys, KEYS_A_COLUMN))
        names = {member: self.members[member].key_names() for member in set(members)}
        return pa.array([names[m][k] for m, k in zip(members, own, strict=True)], pa.large_string())
