"""Compiled loops over the columns of X: block steps, margins and sums.

A weight is named by its key, feature · K + class. Keys are sorted, so that the weights of a
feature, its block, lie together.
"""

import math
from typing import NamedTuple

import numpy as np

from lassoflow.core.kernels import kernel

# Sums may be reordered so that they vectorise; infinities and NaN keep their meaning.
vectorised = kernel(error_model="numpy", fastmath={"reassoc", "contract", "arcp", "nsz"})

SERIES_RANGE = 0.25  # up to here, ten terms give expm1 to float64 precision
SUFFICIENT_DECREASE = 0.25  # of what the step's quadratic model promises
MAX_TRIALS = 40
TINY = 1e-280


class BlockColumns(NamedTuple):
    """X in column-major order with its labels. The last column is the intercept's."""

    indptr: np.ndarray  # int64
    rows: np.ndarray  # uint32
    values: np.ndarray  # float64
    largest: np.ndarray  # max |x| by column
    lipschitz: np.ndarray  # Σ s·x²/2 by column
    signs: np.ndarray  # int8 by column, as in `Penalty`
    labels: np.ndarray  # int32
    row_weights: np.ndarray


class Strengths(NamedTuple):
    """The penalty l0·[w ≠ 0] + l1·|w| + l2/2·w² on each weight."""

    l0: float
    l1: float
    l2: float


@vectorised
def _prox(point: float, metric: float, strengths: Strengths) -> float:
    size = max(abs(point) * metric - strengths.l1, 0.0) / (metric + strengths.l2)
    return math.copysign(size, point) if metric * size * size > 2 * strengths.l0 else 0.0


@vectorised
def _penalty_change(old: float, new: float, strengths: Strengths) -> float:
    return (
        strengths.l0 * (int(new != 0) - int(old != 0))
        + strengths.l1 * (abs(new) - abs(old))
        + strengths.l2 / 2 * (new - old) * (new + old)
    )


@vectorised
def _grow(
    step: float, reach: float, x: np.ndarray, p: np.ndarray, factor: np.ndarray, rise: np.ndarray
) -> None:
    """Set factor = exp(step·x), and add what it does to each row's total probability to `rise`."""
    if reach > SERIES_RANGE:
        for t in range(len(x)):
            factor[t] = math.exp(step * x[t])
            rise[t] += p[t] * (factor[t] - 1)
        return
    for t in range(len(x)):
        u = step * x[t]
        tail = 1 / 720 + u * (1 / 5040 + u * (1 / 40320 + u * (1 / 362880 + u / 3628800)))
        expm1 = u * (1 + u * (1 / 2 + u * (1 / 6 + u * (1 / 24 + u * (1 / 120 + u * tail)))))
        factor[t] = 1 + expm1
        rise[t] += p[t] * expm1


@vectorised
def _log_rise(rise: np.ndarray, s: np.ndarray, reach: float) -> float:
    """An upper bound on Σ s·log(1 + rise), tight enough to judge a step."""
    total = 0.0
    if reach > SERIES_RANGE:
        for t in range(len(rise)):
            total += s[t] * math.log1p(rise[t] + 1e-15)  # the margin covers rounding near -1
    else:
        for t in range(len(rise)):
            u = rise[t]
            total += s[t] * u * (1 + u * (-1 / 2 + u * (1 / 3 + u * (-1 / 4 + u / 5))))
    return total


@vectorised
def _renormalise(odds: np.ndarray, scales: np.ndarray, rows: np.ndarray, rise: np.ndarray) -> None:
    for t in range(len(rows)):
        i = rows[t]
        scales[i] /= 1 + rise[t]
        if not 1e-2 < scales[i] < 1e2:  # sum afresh before precision or range runs out
            total = 0.0
            for k in range(len(odds)):
                total += odds[k, i] + TINY
            for k in range(len(odds)):
                odds[k, i] = (odds[k, i] + TINY) / total
            scales[i] = 1.0


@vectorised
def sweep(
    columns: BlockColumns,
    keys: np.ndarray,
    targets: np.ndarray,
    starts: np.ndarray,
    order: np.ndarray,
    penalty: Strengths,
    stretch: float,
    weights: np.ndarray,
    odds: np.ndarray,
    scales: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Take one proximal gradient step on each block, updating the last four arguments.

    Block b holds keys[starts[b]:starts[b + 1]]. Class k has probability odds[k, i]·scales[i] in
    row i. A step first tries `stretch` over the local curvature, and shortens towards the safe
    1/L until the objective falls enough. `scratch` has shape (2K + 3, rows).
    """
    n_classes = len(odds)
    gradient, curvature, trial = np.empty(n_classes), np.empty(n_classes), np.empty(n_classes)
    for block in order:
        first, size = starts[block], starts[block + 1] - starts[block]
        j = keys[first] // n_classes
        strengths = penalty if j < len(columns.largest) - 1 else Strengths(0.0, 0.0, 0.0)
        rows = columns.rows[columns.indptr[j] : columns.indptr[j + 1]]
        x = columns.values[columns.indptr[j] : columns.indptr[j + 1]]
        s, scale, rise = scratch[-1, : len(x)], scratch[-2, : len(x)], scratch[-3, : len(x)]
        for t in range(len(x)):
            s[t], scale[t] = columns.row_weights[rows[t]], scales[rows[t]]

        for a in range(size):
            class_odds, p = odds[keys[first + a] - j * n_classes], scratch[2 * a]
            for t in range(len(x)):
                p[t] = class_odds[rows[t]] * scale[t]
            slope, hessian = 0.0, 0.0
            for t in range(len(x)):
                slope += s[t] * x[t] * p[t]
                hessian += s[t] * x[t] * p[t] * x[t] * (1 - p[t])
            gradient[a] = slope - targets[first + a]
            curvature[a] = max(hessian, 1e-30 * columns.lipschitz[j]) / stretch

        shortening, ceiling, accepted = 1.0, columns.lipschitz[j], False
        for attempt in range(MAX_TRIALS):
            promised, change, reach, safe = 0.0, 0.0, 0.0, True
            rise[:] = 0.0
            for a in range(size):
                metric = min(curvature[a] * shortening, ceiling)
                safe &= metric == ceiling
                old = weights[first + a]
                trial[a] = _prox(old - gradient[a] / metric, metric, strengths)
                if columns.signs[j] * trial[a] < 0:
                    trial[a] = 0.0
                step = trial[a] - old
                if step != 0:
                    cost = _penalty_change(old, trial[a], strengths)
                    promised += step * (gradient[a] + metric / 2 * step) + cost
                    change += cost - step * targets[first + a]
                    extent = abs(step) * columns.largest[j]
                    reach = max(reach, extent)
                    _grow(step, extent, x, scratch[2 * a], scratch[2 * a + 1], rise)
            if reach == 0:
                break
            accepted = change + _log_rise(rise, s, reach) <= SUFFICIENT_DECREASE * promised
            if accepted or (safe and reach <= SERIES_RANGE):  # then only rounding refused it
                break
            shortening *= attempt + 2
            if safe:  # the step overflowed
                ceiling *= 4

        if accepted:
            for a in range(size):
                if trial[a] != weights[first + a]:
                    weights[first + a] = trial[a]
                    class_odds, factor = odds[keys[first + a] - j * n_classes], scratch[2 * a + 1]
                    for t in range(len(x)):
                        class_odds[rows[t]] *= factor[t]
            _renormalise(odds, scales, rows, rise)


@vectorised
def add_margins(
    columns: BlockColumns, keys: np.ndarray, weights: np.ndarray, out: np.ndarray
) -> None:
    """Add the weights' scores to `out`, of shape (K, rows)."""
    for at in range(len(keys)):
        weight = weights[at]
        if weight != 0:
            j, k = divmod(keys[at], len(out))
            rows = columns.rows[columns.indptr[j] : columns.indptr[j + 1]]
            x = columns.values[columns.indptr[j] : columns.indptr[j + 1]]
            scores = out[k]
            for t in range(len(x)):
                scores[rows[t]] += weight * x[t]


@vectorised
def column_sums(
    columns: BlockColumns, keys: np.ndarray, terms: np.ndarray, squared: bool
) -> np.ndarray:
    """For each key, Σ x·terms[class] over its column, or Σ x²·terms[class]."""
    out = np.empty(len(keys))
    for at in range(len(keys)):
        j, k = divmod(keys[at], len(terms))
        rows = columns.rows[columns.indptr[j] : columns.indptr[j + 1]]
        x = columns.values[columns.indptr[j] : columns.indptr[j + 1]]
        class_terms, total = terms[k], 0.0
        for t in range(len(x)):
            total += (x[t] * x[t] if squared else x[t]) * class_terms[rows[t]]
        out[at] = total
    return out


@vectorised
def class_sums(columns: BlockColumns, keys: np.ndarray, n_classes: int) -> np.ndarray:
    """For each key, Σ s·x over the rows of its class: the constant part of the gradient."""
    out, sums, summed = np.empty(len(keys)), np.empty(n_classes), -1
    for at in range(len(keys)):
        j, k = divmod(keys[at], n_classes)
        if j != summed:
            summed = j
            sums[:] = 0.0
            for t in range(columns.indptr[j], columns.indptr[j + 1]):
                i = columns.rows[t]
                sums[columns.labels[i]] += columns.row_weights[i] * columns.values[t]
        out[at] = sums[k]
    return out
