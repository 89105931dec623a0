"""Moves the lanes' own compact vectors into W, and back out of a matrix of W's shape.

Lane by lane, each would drag the whole matrix through the cache for one float a line, and
threads would fight over those lines. So all lanes take their turn on one run of rows at a time.
"""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numba import njit, uint64

from lassoflow.solvers.rows.executor import Map, over_ranges, serial_map
from lassoflow.solvers.rows.packed import WIDTHS

_CACHED_ROWS = 1024
_NO_SLOTS, _NO_VALUES = np.empty(0, np.int32), np.empty(0, np.float32)


class LaneView(Protocol):
    """What an exchange needs of a lane: its column and sorted rows in W, and its next point.

    `shift` is what centring the features has added to the point's intercept.
    """

    column: int
    slots: np.ndarray
    proposed: np.ndarray
    shift: float


def write_lanes(W: np.ndarray, lanes: Sequence[LaneView], run: Map = serial_map) -> None:
    if W.shape[1] == 1:
        W[:, 0][lanes[0].slots.astype(np.intp)] = lanes[0].proposed
    else:
        _exchange_all(W, lanes, [lane.proposed for lane in lanes], True, run)
    for lane in lanes:
        W[-1, lane.column] = float(lane.proposed[-1]) - lane.shift


def read_lanes(G: np.ndarray, lanes: Sequence[LaneView], run: Map = serial_map) -> list[np.ndarray]:
    if G.shape[1] == 1:
        return [G[:, 0].take(lanes[0].slots)]
    found = [np.empty(len(lane.slots), np.float32) for lane in lanes]
    _exchange_all(G, lanes, found, False, run)
    return found


def _exchange_all(
    matrix: np.ndarray, lanes: Sequence[LaneView], own: list[np.ndarray], write: bool, run: Map
) -> None:
    # Tuples of one length, so that the kernel is compiled once.
    slots, values = [_NO_SLOTS] * WIDTHS[-1], [_NO_VALUES] * WIDTHS[-1]
    for lane, vector in zip(lanes, own, strict=True):
        slots[lane.column], values[lane.column] = lane.slots, vector
    arguments = matrix, tuple(slots), tuple(values), write
    over_ranges(run, len(matrix), lambda start, stop: _exchange(*arguments, start, stop))


@njit(nogil=True, cache=True)
def _exchange(
    matrix: np.ndarray,
    slots: tuple[np.ndarray, ...],
    values: tuple[np.ndarray, ...],
    write: bool,
    start: int,
    stop: int,
) -> None:
    done = np.zeros(matrix.shape[1], np.uint64)
    for lane in range(len(done)):
        done[lane] = _count_below(slots[lane], start)
    for first in range(start, stop, _CACHED_ROWS):
        beyond = min(first + _CACHED_ROWS, stop)
        for lane in range(len(done)):
            rows, vector, k = slots[lane], values[lane], done[lane]
            while k < uint64(len(rows)) and rows[k] < beyond:
                if write:
                    matrix[uint64(rows[k]), uint64(lane)] = vector[k]
                else:
                    vector[k] = matrix[uint64(rows[k]), uint64(lane)]
                k += uint64(1)
            done[lane] = k


@njit(inline="always")
def _count_below(rising: np.ndarray, limit: int) -> int:
    """`np.searchsorted`, which takes numba seconds to compile."""
    low, high = 0, len(rising)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if rising[middle] < limit else (low, middle)
    return low
