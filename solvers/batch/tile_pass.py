"""The fused pass on tiles."""

import numpy as np
from numba import njit, uint64

from lassoflow.solvers.batch.logistic import apply_logistic
from lassoflow.solvers.batch.simd import is_zero, load, load_or_one, prefetch, splat, store

_SCORES_AT_ONCE = 1024
_RUNS_AHEAD = 32
_ONE, _TWO, _THREE, _FOUR = (np.uint64(k) for k in range(1, 5))


@njit(nogil=True, cache=True)
def pass_tiles(
    firsts: np.ndarray,
    runs: np.ndarray,
    rows: np.ndarray,
    values: np.ndarray | None,
    signed_weights: np.ndarray,
    scores: np.ndarray,
    W: np.ndarray,
    out: np.ndarray,
    sums: np.ndarray,
    curvature: bool,
    lanes: tuple[int, ...],
) -> None:
    """The first arguments are `Tiles`' fields. `scores` has room for a tile's, and to spare."""
    width = len(lanes)
    weights = np.empty(_SCORES_AT_ONCE, np.float32)
    intercepts = load(W, W.size - width, lanes)
    for tile in range(len(firsts) - 1):
        signed = signed_weights[firsts[tile, 0] : firsts[tile + 1, 0]]
        base, first_single = uint64(firsts[tile, 1]), uint64(firsts[tile, 3])
        longer = range(uint64(firsts[tile, 2]), first_single)
        singles = range(first_single, uint64(firsts[tile + 1, 2]))
        last = uint64(len(runs) - 1)
        for row in range(len(signed)):
            store(scores, row * width, intercepts)

        for place in longer:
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
        for place in singles:
            prefetch(W, runs[min(place + uint64(_RUNS_AHEAD), last)].column * width)
            run = runs[place]
            term, at = load(W, run.column * width, lanes) * run.value, run.row * width
            store(scores, at, load(scores, at, lanes) + term)

        for first in range(0, len(signed), _SCORES_AT_ONCE // width):
            own = signed[first : first + _SCORES_AT_ONCE // width]
            for row in range(len(own)):
                store(weights, row * width, splat(own[row], lanes))
            apply_logistic(scores[first * width :], weights, len(own) * width, curvature, sums)

        for place in longer:
            run, later = runs[place], runs[min(place + uint64(_RUNS_AHEAD), last)]
            prefetch(out, later.column * width)
            prefetch(rows, base + later.start)
            prefetch(values, base + later.start)
            at, k, stop = run.column * width, base + run.start, base + run.stop
            # Four running sums, so that none waits for its last addition.
            a = b = c = d = splat(0.0, lanes)
            while not curvature and k + _FOUR <= stop:
                k1, k2, k3 = k + _ONE, k + _TWO, k + _THREE
                a = a + load(scores, rows[k] * width, lanes) * load_or_one(values, k)
                b = b + load(scores, rows[k1] * width, lanes) * load_or_one(values, k1)
                c = c + load(scores, rows[k2] * width, lanes) * load_or_one(values, k2)
                d = d + load(scores, rows[k3] * width, lanes) * load_or_one(values, k3)
                k += _FOUR
            while k < stop:
                x = load_or_one(values, k)
                term = load(scores, rows[k] * width, lanes) * (x * x if curvature else x)
                a, b, k = b, a + term, k + _ONE
            store(out, at, load(out, at, lanes) + ((a + b) + (c + d)))
        for place in singles:
            prefetch(out, runs[min(place + uint64(_RUNS_AHEAD), last)].column * width)
            run = runs[place]
            x, at = run.value * run.value if curvature else run.value, run.column * width
            store(out, at, load(out, at, lanes) + load(scores, run.row * width, lanes) * x)
