"""Copies and products over one block of rows, apart from the fused pass.

`position` maps each column to its place among the chosen columns, or to −1.
"""

import numpy as np
from numba import uint64

from lassoflow.core.kernels import kernel
from lassoflow.solvers.rows.kernels.simd import prefetch

# Prefetching pays only once an array with an entry for each column has outgrown the cache.
_AHEAD, _CACHED_COLUMNS = 48, 1 << 14
_ENTRIES_AT_ONCE = 4096


@kernel()
def copy_columns(
    indptr: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray | None,
    responses: np.ndarray,
    position: np.ndarray,
    centres: np.ndarray | None,
    new_indptr: np.ndarray,
    new_indices: np.ndarray,
    new_values: np.ndarray,
) -> None:
    """Copy weighted rows' entries in the chosen columns. The new arrays need one spare element."""
    end, reach = uint64(0), _AHEAD if len(position) > _CACHED_COLUMNS else 0
    new_indptr[0] = 0
    for row in range(len(indptr) - 1):
        stop = indptr[row + (responses[row].weight != 0)]
        ahead = uint64(min(reach, len(indices) - stop))
        for k in range(uint64(indptr[row]), uint64(stop)):
            if ahead:
                prefetch(position, indices[k + ahead])
            # Always writing, then advancing or not, avoids an unpredictable branch.
            column = position[uint64(indices[k])]
            new_indices[end] = column
            if centres is not None:  # subtracted before the value is rounded to float32
                new_values[end] = (1.0 if values is None else values[k]) - centres[column]
            elif values is not None:
                new_values[end] = values[k]
            end += uint64(column >= 0)
        new_indptr[row + 1] = end


@kernel()
def count_kept(indices: np.ndarray, position: np.ndarray) -> int:
    """How many entries lie in the chosen columns."""
    count = 0
    for column in indices:
        count += position[uint64(column)] >= 0
    return count


@kernel()
def keep_columns(
    indptr: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray | None,
    position: np.ndarray,
    new_indptr: np.ndarray,
    new_indices: np.ndarray,
    new_values: np.ndarray | None,
) -> None:
    """Copy the entries in the chosen columns as they are. The new arrays need one spare element."""
    end, new_indptr[0] = uint64(0), 0
    for row in range(len(indptr) - 1):
        for k in range(uint64(indptr[row]), uint64(indptr[row + 1])):
            column = position[uint64(indices[k])]
            new_indices[end] = column
            if values is not None and new_values is not None:
                new_values[end] = values[k]
            end += uint64(column >= 0)
        new_indptr[row + 1] = end


@kernel()
def transpose_columns(
    indptr: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray | None,
    weights: np.ndarray,
    position: np.ndarray,
    first_row: int,
    ends: np.ndarray,
    rows: np.ndarray,
    new_values: np.ndarray,
) -> None:
    """Append each entry of a weighted row to its column, at `ends`, which advance."""
    for row in range(len(weights)):
        if weights[row] == 0:
            continue
        for k in range(uint64(indptr[row]), uint64(indptr[row + 1])):
            column = position[uint64(indices[k])]
            if column >= 0:
                at = uint64(ends[uint64(column)])
                rows[at] = first_row + row
                if values is not None:
                    new_values[at] = values[k]
                ends[uint64(column)] += 1


@kernel()
def count_columns(
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    position: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Count the entries of weighted rows. The last count takes the columns not chosen."""
    for row in range(len(weights)):
        if weights[row] != 0:
            for k in range(uint64(indptr[row]), uint64(indptr[row + 1])):
                counts[position[uint64(indices[k])]] += 1


@kernel()
def add_correlations(
    indptr: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray | None,
    by_row: np.ndarray,
    absolute: bool,
    squared: bool,
    out: np.ndarray,
) -> None:
    """out += Xᵀ·by_row in float64, or the same for the sizes or the squares of X's entries."""
    reach = _AHEAD if len(out) > _CACHED_COLUMNS else 0
    for row, factor in enumerate(by_row):
        ahead = uint64(min(reach, len(indices) - indptr[row + 1]))
        for k in range(uint64(indptr[row]), uint64(indptr[row + 1])):
            if ahead:
                prefetch(out, indices[k + ahead])
            x = 1.0 if values is None else values[k]
            out[uint64(indices[k])] += factor * (x * x if squared else abs(x) if absolute else x)


@kernel()
def add_products(
    indptr: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray | None,
    position: np.ndarray,
    by_row: np.ndarray,
    squared: bool,
    out: np.ndarray,
) -> None:
    """out += X[:, chosen]ᵀ·by_row for a matrix `by_row`, or the same for X's squared entries."""
    for row in range(len(by_row)):
        for k in range(uint64(indptr[row]), uint64(indptr[row + 1])):
            column = position[uint64(indices[k])]
            if column >= 0:
                x = 1.0 if values is None else np.float64(values[k])
                x *= x if squared else 1.0
                for lane in range(uint64(by_row.shape[1])):
                    out[uint64(column), lane] += x * by_row[row, lane]


@kernel()
def add_margins(
    indptr: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray | None,
    position: np.ndarray,
    W: np.ndarray,
    out: np.ndarray,
) -> None:
    """out += X[:, chosen]·W, in float64. W ends with a row of zeros, for the other columns."""
    places, last = np.empty(_ENTRIES_AT_ONCE, np.uint32), uint64(len(indices) - 1)
    first, width, unchosen = 0, uint64(W.shape[1]), np.uint32(len(W) - 1)
    # Looked up a stretch at a time, the places need not wait for each other, nor W for them.
    while first < len(out):
        start, stop = uint64(indptr[first]), first + 1
        while stop < len(out) and indptr[stop + 1] - indptr[first] <= _ENTRIES_AT_ONCE:
            stop += 1
        if indptr[stop] - indptr[first] > len(places):
            places = np.empty(indptr[stop] - indptr[first], np.uint32)
        for k in range(start, uint64(indptr[stop])):
            prefetch(position, indices[min(k + uint64(_AHEAD), last)])
            places[k - start] = min(np.uint32(position[uint64(indices[k])]), unchosen)
        for row in range(first, stop):
            entries = range(uint64(indptr[row]), uint64(indptr[row + 1]))
            if width == 1:
                total = 0.0
                for k in entries:
                    weight = W[places[k - start], 0]
                    total += weight if values is None else weight * values[k]
                out[row, 0] += total
                continue
            for k in entries:
                x, place = 1.0 if values is None else np.float64(values[k]), places[k - start]
                if place != unchosen:
                    for lane in range(width):
                        out[row, lane] += x * W[place, lane]
        first = stop
