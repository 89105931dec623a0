"""Rows cut into tiles, each stored column by column, and the fused pass on them.

Row by row, every entry is a jump to somewhere in W, which is far larger than the cache. Within a
tile the jumps go to its rows' scores, which stay in the cache, and W is read once, in order.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numba import uint64

from lassoflow.core.kernels import kernel
from lassoflow.solvers.losses.fused import apply_loss
from lassoflow.solvers.losses.interface import Loss
from lassoflow.solvers.rows.csr import Allocate
from lassoflow.solvers.rows.kernels.row_major import SparseRows
from lassoflow.solvers.rows.kernels.simd import is_zero, load, load_or_one, prefetch, splat, store

# The scores of sixteen lanes then take 512 kB.
TILE_ROWS = 8192
# A tile is built from a row-major copy, which this keeps small.
TILE_ENTRIES = 1 << 21
# Shorter runs are grouped by length, so that the CPU foresees where each ends.
_LONG_RUN = 16
_DIGIT_BITS, _AHEAD, _CACHED_COLUMNS = 11, 32, 1024

RUN = np.dtype(
    {
        "names": ["column", "start", "stop", "row", "value"],
        "formats": ["u4", "u4", "u4", "u4", "f4"],
        "offsets": [0, 4, 8, 4, 8],
    },
    align=True,
)

_RUNS_AHEAD = 32
_ONE, _TWO, _THREE, _FOUR = (np.uint64(k) for k in range(1, 5))


@dataclass(frozen=True)
class Tiles:
    """A *run* is one column's entries in one tile. Those of one entry, *singles*, come last.

    Attributes
    ----------
    firsts : each tile's first row, entry, run and single, and then the end of each.
    runs : a column, then a start and a stop among the tile's entries; or a single's row and value.
    rows : each entry's row within its tile.
    values : each entry's value, or None when all are 1.
    """

    firsts: np.ndarray
    runs: np.ndarray
    rows: np.ndarray
    values: np.ndarray | None
    responses: np.ndarray

    @classmethod
    def from_rows(
        cls,
        source: SparseRows,
        pieces: Iterable[SparseRows],
        counts: np.ndarray,
        allocate: Allocate,
        room: float,
    ) -> "Tiles":
        """`pieces` are the rows of `source`, a tile at a time, with their columns renumbered.

        The tiles end once they pass `room` bytes. `counts` has a zero for each column, to work in.
        """
        # Sized for the worst case, which saves a counting pass: pages never written cost nothing.
        most_entries = source.n_entries
        runs, rows, values = np.empty(most_entries, RUN), allocate(most_entries, np.uint16), None
        firsts, row, entry, run = [], 0, 0, 0
        for piece in pieces:
            if values is None and piece.values is not None:
                values = allocate(most_entries, np.float32)
            filled = rows[entry:], None if values is None else values[entry:]
            n_runs, n_singles = _build_tile(piece, counts, runs[run:], *filled)
            firsts.append((row, entry, run, run + n_runs - n_singles))
            row, run = row + len(piece.responses), run + n_runs
            entry += piece.n_entries - n_singles
            if _size(run, entry, values) >= room:
                break
        firsts.append((row, entry, run, run))
        runs, values = runs[:run], None if values is None else values[:entry]
        if allocate is not np.empty:  # it would have charged for the worst case, which is far off
            built, runs = runs, allocate(run, RUN)
            runs.view(np.uint32)[:] = built.view(np.uint32)
        return cls(np.array(firsts), runs, rows[:entry], values, source.responses[:row])

    @property
    def arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray | None]:
        return self.firsts, self.runs, self.rows, self.values

    @property
    def nbytes(self) -> int:
        return _size(len(self.runs), len(self.rows), self.values)

    def responses_of(self, tile: int) -> np.ndarray:
        return self.responses[self.firsts[tile, 0] : self.firsts[tile + 1, 0]]

    def restrict(self, position: np.ndarray, allocate: Allocate) -> "Tiles":
        """Renumber the columns, and drop those that go to −1. Only the runs are copied."""
        firsts, runs = self.firsts.copy(), allocate(len(self.runs) + 1, RUN)
        _keep_runs(self.runs, position, firsts, runs)
        return replace(self, firsts=firsts, runs=runs[: firsts[-1, -1]])


def _size(n_runs: int, n_entries: int, values: np.ndarray | None) -> int:
    return n_runs * RUN.itemsize + n_entries * (2 if values is None else 6)


def _build_tile(
    piece: SparseRows,
    counts: np.ndarray,
    runs: np.ndarray,
    rows: np.ndarray,
    values: np.ndarray | None,
) -> tuple[int, int]:
    """Returns the number of runs, and of singles. `counts` is all zeros, before and after."""
    columns = _in_run_order(_count_runs(piece.indices, counts), counts)
    _place_runs(columns, counts, runs)
    _transpose(piece.indptr, piece.indices, piece.values, counts, rows, values)
    return len(columns), _close_runs(runs[: len(columns)], counts, rows, values)


@kernel()
def _count_runs(indices: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Count each column's entries. Returns the columns that have any."""
    # In one loop, each write of a column would wait for the count before it to come from memory.
    is_first, last = np.empty(len(indices), np.bool_), uint64(len(indices) - 1)
    for k in range(uint64(len(indices))):
        prefetch(counts, indices[min(k + uint64(_AHEAD), last)])
        count = counts[uint64(indices[k])]
        is_first[k], counts[uint64(indices[k])] = count == 0, count + 1
    columns, n_runs = np.empty(min(len(indices), len(counts)) + 1, np.uint32), uint64(0)
    for k in range(uint64(len(indices))):
        columns[n_runs] = indices[k]
        n_runs += uint64(is_first[k])
    return columns[:n_runs]


@kernel()
def _in_run_order(columns: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """By falling length up to that of a long run, and then rising: a radix sort."""
    shift = 0
    while len(counts) >> shift:
        digits = (columns >> shift) & ((1 << _DIGIT_BITS) - 1)
        columns, shift = _sorted_by(columns, digits), shift + _DIGIT_BITS
    return _sorted_by(columns, _LONG_RUN - np.minimum(counts[columns], _LONG_RUN))


@kernel()
def _sorted_by(columns: np.ndarray, digits: np.ndarray) -> np.ndarray:
    ends, out = np.zeros((1 << _DIGIT_BITS) + 1, np.uint32), np.empty_like(columns)
    for digit in digits:
        ends[uint64(digit + 1)] += 1
    for digit in range(1 << _DIGIT_BITS):
        ends[digit + 1] += ends[digit]
    for k, digit in enumerate(digits):
        out[ends[uint64(digit)]] = columns[k]
        ends[uint64(digit)] += 1
    return out


@kernel()
def _place_runs(columns: np.ndarray, counts: np.ndarray, runs: np.ndarray) -> None:
    """Fill `runs`, and replace each count by its run's start."""
    start = 0
    for run, column in enumerate(columns):
        stop = start + counts[column]
        runs[run].column, runs[run].start, runs[run].stop = column, start, stop
        counts[column], start = start, stop


@kernel()
def _transpose(
    indptr: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray | None,
    ends: np.ndarray,
    rows: np.ndarray,
    new_values: Any,
) -> None:
    last, scattered = uint64(len(indices) - 1), len(ends) > _CACHED_COLUMNS
    for row in range(len(indptr) - 1):
        for k in range(uint64(indptr[row]), uint64(indptr[row + 1])):
            if scattered:
                prefetch(ends, indices[min(k + uint64(2 * _AHEAD), last)])
                later = ends[uint64(indices[min(k + uint64(_AHEAD), last)])]
                prefetch(rows, later)
                if values is not None:
                    prefetch(new_values, later)
            column = uint64(indices[k])
            at = ends[column]
            rows[at], ends[column] = row, at + 1
            if values is not None:
                new_values[at] = values[k]


@kernel()
def _close_runs(
    runs: np.ndarray, counts: np.ndarray, rows: np.ndarray, values: np.ndarray | None
) -> int:
    """Clear the counts, and move each single's entry into its run. Returns how many there are."""
    n_singles = 0
    for run in runs:
        counts[run.column] = 0
        if run.stop - run.start == 1:
            run.value = 1 if values is None else values[run.start]
            run.row = rows[run.start]
            n_singles += 1
    return n_singles


@kernel()
def _keep_runs(
    runs: np.ndarray, position: np.ndarray, firsts: np.ndarray, kept: np.ndarray
) -> None:
    """`kept` needs one spare element. `firsts` is changed to match it."""
    run = n_kept = uint64(0)
    for tile in range(len(firsts)):
        for mark in (2, 3):
            while run < uint64(firsts[tile, mark]):
                column, new = position[runs[run].column], kept[n_kept]
                new.column, new.start, new.stop = column, runs[run].start, runs[run].stop
                run, n_kept = run + uint64(1), n_kept + uint64(column >= 0)
            firsts[tile, mark] = n_kept


def pass_tiles(
    tiles: Tiles,
    which: range,
    scores: np.ndarray,
    loss: Loss,
    W: np.ndarray,
    out: np.ndarray,
    sums: np.ndarray,
    curvature: bool,
    lanes: tuple[int, ...],
) -> None:
    """`scores` has room for a tile's, and to spare. As one kernel, it would compile slowly."""
    arrays = tiles.arrays
    for tile in which:
        tile_scores(*arrays, tile, W, scores, lanes)
        apply_loss(loss, tiles.responses_of(tile), scores, len(lanes), curvature, sums)
        add_sums(*arrays, tile, scores, out, curvature, lanes)


@kernel()
def tile_scores(
    firsts: np.ndarray,
    runs: np.ndarray,
    rows: np.ndarray,
    values: np.ndarray | None,
    tile: int,
    W: np.ndarray,
    scores: np.ndarray,
    lanes: tuple[int, ...],
) -> None:
    """scores = X·W for the rows of one tile."""
    width, last = len(lanes), uint64(len(runs) - 1)
    base, first_single = uint64(firsts[tile, 1]), uint64(firsts[tile, 3])
    intercepts = load(W, W.size - width, lanes)
    for row in range(firsts[tile + 1, 0] - firsts[tile, 0]):
        store(scores, row * width, intercepts)
    for place in range(uint64(firsts[tile, 2]), first_single):
        run, later = runs[place], runs[min(place + uint64(_RUNS_AHEAD), last)]
        prefetch(W, later.column * width)
        # A restricted tile has gaps between its runs, which the CPU cannot foresee.
        prefetch(rows, base + later.start)
        prefetch(values, base + later.start)
        w = load(W, run.column * width, lanes)
        if run.stop - run.start > _FOUR and is_zero(w):
            continue
        for k in range(base + run.start, base + run.stop):
            at = rows[k] * width
            store(scores, at, load(scores, at, lanes) + w * load_or_one(values, k))
    for place in range(first_single, uint64(firsts[tile + 1, 2])):
        prefetch(W, runs[min(place + uint64(_RUNS_AHEAD), last)].column * width)
        run = runs[place]
        term, at = load(W, run.column * width, lanes) * run.value, run.row * width
        store(scores, at, load(scores, at, lanes) + term)


@kernel()
def add_sums(
    firsts: np.ndarray,
    runs: np.ndarray,
    rows: np.ndarray,
    values: np.ndarray | None,
    tile: int,
    scores: np.ndarray,
    out: np.ndarray,
    squared: bool,
    lanes: tuple[int, ...],
) -> None:
    """out += Xᵀ·scores for the rows of one tile, or the same for the squares of X's entries."""
    width, last = len(lanes), uint64(len(runs) - 1)
    base, first_single = uint64(firsts[tile, 1]), uint64(firsts[tile, 3])
    for place in range(uint64(firsts[tile, 2]), first_single):
        run, later = runs[place], runs[min(place + uint64(_RUNS_AHEAD), last)]
        prefetch(out, later.column * width)
        prefetch(rows, base + later.start)
        prefetch(values, base + later.start)
        at, k, stop = run.column * width, base + run.start, base + run.stop
        # Four running sums, so that none waits for its last addition.
        a = b = c = d = splat(0.0, lanes)
        while not squared and k + _FOUR <= stop:
            k1, k2, k3 = k + _ONE, k + _TWO, k + _THREE
            a = a + load(scores, rows[k] * width, lanes) * load_or_one(values, k)
            b = b + load(scores, rows[k1] * width, lanes) * load_or_one(values, k1)
            c = c + load(scores, rows[k2] * width, lanes) * load_or_one(values, k2)
            d = d + load(scores, rows[k3] * width, lanes) * load_or_one(values, k3)
            k += _FOUR
        while k < stop:
            x = load_or_one(values, k)
            term = load(scores, rows[k] * width, lanes) * (x * x if squared else x)
            a, b, k = b, a + term, k + _ONE
        store(out, at, load(out, at, lanes) + ((a + b) + (c + d)))
    for place in range(first_single, uint64(firsts[tile + 1, 2])):
        prefetch(out, runs[min(place + uint64(_RUNS_AHEAD), last)].column * width)
        run = runs[place]
        x, at = run.value * run.value if squared else run.value, run.column * width
        store(out, at, load(out, at, lanes) + load(scores, run.row * width, lanes) * x)
