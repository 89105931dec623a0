"""What one read of the rows tells about each column, and which columns repeat others."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields
from functools import cached_property, partial

import numpy as np
from numba import njit, uint64

from lassoflow.core.kernels import kernel
from lassoflow.solvers.rows.executor import Map, over_ranges
from lassoflow.solvers.rows.kernels.simd import add_to_doubles, load, prefetch

# A column's sums: entries, Σs|x|, Σsx, Σsx², and four projections on random row vectors.
N_SUMS = 8
_SUMS = (0,) * N_SUMS
_FIRST_PROJECTION = 4
_PROJECTION_STEPS = 2.0**18
_AHEAD = 16
# Variances as shares of the squared mean.
_NARROW_SPREAD, _UNRESOLVED_SPREAD = 1e-2, 1e-8


@dataclass(frozen=True)
class ColumnStats:
    """One entry for each column whose Σs|x| passes `floor`, with s the row weights.

    `n_rows` counts the rows that have weight, and `counts` each column's entries in them. Columns
    that are multiples of each other share a signature, unless rounding parts them. Their
    `orientations`, of 1 or −1, are equal if the multiple is positive.
    """

    floor: float
    n_rows: int
    columns: np.ndarray
    counts: np.ndarray
    absolute_sums: np.ndarray
    means: np.ndarray
    variances: np.ndarray
    signatures: np.ndarray
    orientations: np.ndarray

    @classmethod
    def from_sums(
        cls,
        floor: float,
        weights: np.ndarray,
        columns: np.ndarray,
        chunks: Iterable[np.ndarray],
        run: Map,
    ) -> "ColumnStats":
        """`chunks` hold the sums of the columns, in order. `weights` are those above zero."""
        counts, moments = np.empty(len(columns), np.int64), np.empty((3, len(columns)))
        signatures, done = np.empty(len(columns), np.uint64), 0
        orientations = np.empty(len(columns), np.int8)
        found = counts, moments, signatures, orientations
        for sums in chunks:
            fill = partial(_unpack, sums, weights.sum(), done, *found)
            over_ranges(run, len(sums), fill)
            done += len(sums)
            del sums, fill  # before the next is made
        sizes, means, variances = moments
        return cls(
            floor, len(weights), columns, counts, sizes, means, variances, signatures, orientations
        )

    def only(self, columns: np.ndarray) -> "ColumnStats":
        """Those of these rising columns, which are renumbered from 0."""
        places = np.searchsorted(self.columns, columns)
        known = np.flatnonzero(np.append(self.columns, -1)[places] == columns)
        arrays = (getattr(self, field.name) for field in fields(self)[3:])
        floor = 0.0 if len(known) == len(columns) else self.floor
        return ColumnStats(floor, self.n_rows, known, *(array[places[known]] for array in arrays))

    def narrow(self, entries: np.ndarray, spread: float) -> np.ndarray:
        """Whether each is in every row, with a variance below `spread` times its squared mean."""
        is_full = self.counts[entries] == self.n_rows
        return is_full & (self.variances[entries] < spread * self.means[entries] ** 2)

    def centres(self, entries: np.ndarray) -> np.ndarray:
        """The mean of each column that lies far from zero, such as a timestamp, and else 0.

        With an intercept, subtracting it changes no optimum, and saves the column's variation
        from being rounded away.
        """
        return np.where(self.narrow(entries, _NARROW_SPREAD), self.means[entries], 0)

    def correct(self, read: Callable[[np.ndarray], np.ndarray], weights: np.ndarray) -> None:
        """Measure again the columns that vary too little for their sums of squares to show it.

        `read` gives the values of such entries, one column after another.
        """
        entries = np.flatnonzero(self.counts == self.n_rows)
        entries = entries[self.narrow(entries, _UNRESOLVED_SPREAD)]
        self.variances[entries] = 0
        # A column of ones is common, and not worth another read.
        if len(entries := entries[np.abs(self.means[entries] - 1) > 1e-9]):
            for entry, values in zip(entries, read(entries).reshape(len(entries), -1), strict=True):
                moved = values.astype(np.float64) - values[0]
                moved -= np.average(moved, weights=weights)
                self.variances[entry] = np.average(moved**2, weights=weights)
                if self.variances[entry]:  # it only looked like a multiple of the constant ones
                    self.signatures[entry] = entry

    def representatives(self, factors: np.ndarray | None, signs: np.ndarray | None) -> np.ndarray:
        """For each entry, the entry of the copy that gives its effect for the least L1 penalty."""
        if factors is None and signs is None:
            return self._largest_copies
        signatures = self.signatures
        if signs is not None:  # a copy stands in only if it may move the scores the same way
            signatures = signatures + (signs[self.columns] * self.orientations).astype(np.uint64)
        prices = 1 if factors is None else factors[self.columns]
        return _cheapest_copies(signatures, prices / self.absolute_sums)

    @cached_property
    def _largest_copies(self) -> np.ndarray:
        return _cheapest_copies(self.signatures, 1 / self.absolute_sums)

    def originals(self, factors: np.ndarray | None, signs: np.ndarray | None) -> np.ndarray:
        """Which entries represent themselves."""
        return self.representatives(factors, signs) == np.arange(len(self.columns), dtype=np.int32)


@njit(inline="always")
def _mix(bits: np.uint64) -> np.uint64:
    """The SplitMix64 finaliser."""
    bits = (bits ^ (bits >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> uint64(27))) * uint64(0x94D049BB133111EB)
    return bits ^ (bits >> uint64(31))


@kernel()
def add_column_sums(
    indptr: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray | None,
    weights: np.ndarray,
    first_row: int,
    position: np.ndarray,
    sums: np.ndarray,
) -> None:
    """`position` maps each column to its row of `sums`, or to −1."""
    terms, last = np.empty(N_SUMS, np.float32), uint64(len(indices) - 1)
    draws = terms[_FIRST_PROJECTION:]
    for row in range(len(weights)):
        weight = weights[row]
        if weight == 0:
            continue
        for k in range(len(draws)):
            seed = uint64((first_row + row) * len(draws) + k + 1) * uint64(0x9E3779B97F4A7C15)
            draws[k] = np.sqrt(weight) * (_mix(seed) * 2.0**-63 - 1)
        terms[0], terms[1:_FIRST_PROJECTION] = 1, weight
        first, second, third, fourth = draws
        of_a_one, is_exact = load(terms, 0, _SUMS), values is None and terms[1] == weight
        for k in range(uint64(indptr[row]), uint64(indptr[row + 1])):
            prefetch(position, indices[min(k + uint64(2 * _AHEAD), last)])
            prefetch(sums, position[uint64(indices[min(k + uint64(_AHEAD), last)])] * N_SUMS)
            if position[uint64(indices[k])] < 0:
                continue
            x = 1.0 if values is None else np.float64(values[k])
            j = uint64(position[uint64(indices[k])])
            if is_exact:
                add_to_doubles(sums, j * uint64(N_SUMS), of_a_one)
                continue
            sums[j, 0] += 1
            sums[j, 1] += weight * abs(x)
            sums[j, 2] += weight * x
            sums[j, 3] += weight * x * x
            sums[j, 4] += first * x
            sums[j, 5] += second * x
            sums[j, 6] += third * x
            sums[j, 7] += fourth * x


@kernel(error_model="numpy")
def _unpack(
    sums: np.ndarray,
    total_weight: float,
    first: int,
    counts: np.ndarray,
    moments: np.ndarray,
    signatures: np.ndarray,
    orientations: np.ndarray,
    start: int,
    stop: int,
) -> None:
    for j in range(start, stop):
        counts[first + j] = sums[j, 0]
        mean = sums[j, 2] / total_weight
        moments[0, first + j], moments[1, first + j] = sums[j, 1], mean
        moments[2, first + j] = max(sums[j, 3] / total_weight - mean * mean, 0)
        unit = np.copysign(_PROJECTION_STEPS, sums[j, _FIRST_PROJECTION]) / np.sqrt(sums[j, 3])
        signature = _mix(uint64(sums[j, 0]))
        for k in range(_FIRST_PROJECTION, N_SUMS):
            signature = _mix(signature + uint64(np.int64(np.floor(sums[j, k] * unit))))
        signatures[first + j], orientations[first + j] = signature, 1 if unit > 0 else -1


@kernel()
def _cheapest_copies(signatures: np.ndarray, cost: np.ndarray) -> np.ndarray:
    size = 2
    while size < 2 * len(signatures):
        size *= 2
    cheapest = np.full(size, -1, np.int32)
    slots = np.empty(len(signatures), np.uint32)
    mask = uint64(size - 1)
    for entry, signature in enumerate(signatures):
        prefetch(cheapest, signatures[min(entry + 2 * _AHEAD, len(signatures) - 1)] & mask)
        rival = cheapest[signatures[min(entry + _AHEAD, len(signatures) - 1)] & mask]
        prefetch(signatures, rival)
        prefetch(cost, rival)
        slot = signature & mask
        while cheapest[slot] >= 0 and signatures[cheapest[slot]] != signature:
            slot = (slot + uint64(1)) & mask
        if cheapest[slot] < 0 or cost[entry] < cost[cheapest[slot]]:
            cheapest[slot] = entry
        slots[entry] = slot
    return cheapest[slots]
