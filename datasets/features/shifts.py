"""Subtracts an offset from values that are large and close together, such as timestamps.

Features are float32, which at 1.7e9 cannot tell apart values that differ by less than 128.
"""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lassoflow.datasets.features.cells import Cells
from lassoflow.datasets.features.family import Family, Spec, Terms
from lassoflow.datasets.features.operands import Condition, Operands, are_masked
from lassoflow.datasets.readers.sparse_rows import LARGE
from lassoflow.datasets.strings import as_bytes, joined

# Flipping it gives the key of a presence feature from the key of its value.
PRESENCE_BIT = 1 << 63
_PRESENCE = b" is present"
_CLOSE = 1 / 256  # the largest range of a key's values, as a share of their size
_FEWEST_VALUES = 10
_LEAST_OFFSET = 2 * LARGE  # so that readers round no value that lies near one


class Shift(Spec):
    """The offset of one key. A row that lacks the key, or holds 0 for it, is not shifted."""

    key: int
    offset: float
    presence_key: int | None = None
    """If some training rows lacked the key, a second feature says that a row has it."""


class Shiftable(Family):
    """A family whose values are the user's own numbers.

    A feature's operand is its item's label. With shifts, a second marks the presence features.
    """

    shifts: tuple[Shift, ...] = ()
    """By rising key."""

    def name_parts(self, operands: Operands) -> list[pa.Array]:
        (names,) = super().name_parts(operands)
        if operands[1:]:  # a mask stands for the ending too
            names = joined(names, pc.if_else(are_masked(operands[0]), b"", operands[1]))
        return [names]

    def conditions(self, operands: Sequence[bytes]) -> tuple[Condition, ...]:
        column = next(iter(self.inputs))
        return (Condition.of(column, "has_item" if any(operands[1:]) else "item", operands[0]),)

    @abstractmethod
    def as_written(self, cells: Cells) -> Terms: ...

    def with_shifts_for(self, sample: Cells) -> Self:
        """The family with a shift for each key whose values are large and close in this sample."""
        terms = self.as_written(sample)
        keys, values = terms.keys, terms.values
        if values is None or not (large := np.abs(values) >= _LEAST_OFFSET).any():
            return self
        places = np.flatnonzero(np.isin(keys, keys[large]) & (values != 0))
        places = places[np.lexsort((values[places], keys[places]))]
        keys, starts, counts = np.unique(keys[places], return_index=True, return_counts=True)
        lows, medians, highs = (values[places[starts + at]] for at in (0, counts // 2, counts - 1))
        close = (lows < highs) & (highs - lows < _CLOSE * np.abs(medians))
        found = np.flatnonzero(close & (counts >= _FEWEST_VALUES))
        has_gaps = counts < len(terms.indptr) - 1
        shifts = (
            Shift(key=key, offset=offset, presence_key=key ^ PRESENCE_BIT if gaps else None)
            for key, offset, gaps in zip(
                *(array[found].tolist() for array in (keys, medians, has_gaps)), strict=True
            )
        )
        return self.model_copy(update={"shifts": tuple(shifts)})

    def occurrences(self, cells: Cells) -> Terms:
        """The terms less their offsets, and only then rounded to float32."""
        terms = self.as_written(cells)
        if not self.shifts:
            values = terms.values
            return terms if values is None else replace(terms, values=np.asarray(values, "f4"))
        values = np.ones(len(terms.keys)) if terms.values is None else terms.values.astype(float)
        keys = np.array([shift.key for shift in self.shifts], np.uint64)
        which = np.searchsorted(keys, terms.keys).clip(max=len(keys) - 1)
        moved = np.flatnonzero((keys[which] == terms.keys) & (values != 0))
        values[moved] -= np.array([shift.offset for shift in self.shifts])[which[moved]]
        has_gaps = np.array([shift.presence_key is not None for shift in self.shifts])
        terms = replace(terms, values=values.astype(np.float32))
        return _with_presence(terms, moved[has_gaps[which[moved]]])


def _with_presence(terms: Terms, positions: np.ndarray) -> Terms:
    """The terms, with a presence feature in front of each of those at these positions."""
    assert terms.values is not None
    sources = np.insert(np.arange(len(terms.keys)), positions, positions)
    is_new = np.insert(np.zeros(len(terms.keys), bool), positions, True)

    def operands(at: np.ndarray) -> Operands:
        return [*terms.operands(sources[at]), as_bytes(pc.if_else(is_new[at], _PRESENCE, b""))]

    return Terms(
        terms.indptr + np.searchsorted(positions, terms.indptr),
        np.insert(terms.keys, positions, terms.keys[positions] ^ np.uint64(PRESENCE_BIT)),
        np.insert(terms.values, positions, 1),
        operands,
    )
