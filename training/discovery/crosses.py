"""Finds crosses of two and three columns, each by one Newton step on the residuals."""

from collections.abc import Iterator, Mapping
from itertools import chain, combinations, islice

import numpy as np
import pyarrow as pa

from lassoflow.datasets.features.categories import Field
from lassoflow.training.discovery.residuals import Residuals

LEAST_GAIN = 15.0  # in nats, on the held-out rows
# The first candidates are as many as this much work allows: candidates × rows × margins.
WORK, FEWEST_CANDIDATES, MOST_CANDIDATES = 40_000_000, 100, 5000
MOST_PARTNERS = 30  # a pair that is taken is tried with each of so many further columns
LEAST_ERRORS = 2.0  # standard errors by day or group, if a cross has a column that describes those

Cross = tuple[int, ...]


def find_crosses(
    keys: Mapping[Field, np.ndarray],
    residuals: Residuals,
    most: int,
    units: np.ndarray | None,
    widest: int = 3,
) -> Iterator[tuple[tuple[Field, ...], float]]:
    """Each cross with its gain in held-out log loss per row, on top of those before it.

    `keys` holds each field's value in every row, and `units` each row's day or group.
    """
    fields, codes = list(keys), [_numbered(values) for values in keys.values()]
    by_unit = _constant_within(units, [cells for cells, _ in codes])

    def step(cross: Cross, residuals: Residuals) -> tuple[float, np.ndarray]:
        cells, size = codes[cross[0]]
        for more, count in (codes[at] for at in cross[1:]):
            cells, size = cells * np.int64(count) + more, size * count
        cells, size = (cells, size) if size <= len(cells) else _numbered(cells)
        return _step(cells, size, residuals, None if by_unit.isdisjoint(cross) else units)

    # With many columns, those that tell most by themselves are paired first.
    flat = residuals.moved(residuals.margins.mean(axis=0)[:, None] - residuals.margins.T)
    varied = [at for at, (_, count) in enumerate(codes) if count > 1]
    ranked = sorted(varied, key=lambda at: -_step(*codes[at], flat, None)[0])
    allowed = int(np.clip(WORK // residuals.margins.size, FEWEST_CANDIDATES, MOST_CANDIDATES))
    first = islice(
        chain(_best_first(ranked, 2), _best_first(ranked, 3) if widest > 2 else ()), allowed
    )
    gains = {cross: step(cross, residuals)[0] for cross in first}
    fresh, n_held = set(gains), len(residuals.labels) - residuals.n_fitted
    for _ in range(most):
        # Gains mostly fall as crosses are taken, so only the leader's is measured again.
        while gains and (best := max(gains, key=gains.__getitem__)) not in fresh:
            gains[best] = step(best, residuals)[0]
            fresh.add(best)
        if not gains or gains[best] < LEAST_GAIN:
            return
        yield tuple(fields[at] for at in best), gains[best] / n_held
        residuals, gains[best], fresh = residuals.moved(step(best, residuals)[1]), -np.inf, set()
        for partner in ranked[:MOST_PARTNERS] if len(best) == 2 < widest else []:
            if partner not in best:
                gains.setdefault(tuple(sorted((*best, partner))), np.inf)


def _constant_within(units: np.ndarray | None, columns: list[np.ndarray]) -> set[int]:
    """The columns that have one value for each unit, as a weekday has for each day."""
    if units is None:
        return set()
    _, firsts, places = np.unique(units, return_index=True, return_inverse=True)
    return {at for at, cells in enumerate(columns) if (cells == cells[firsts][places]).all()}


def _best_first(ranked: list[int], size: int) -> Iterator[Cross]:
    """Every set of so many columns, in the order of its worst member."""
    for place, worst in enumerate(ranked):
        for others in combinations(ranked[:place], size - 1):
            yield tuple(sorted((*others, worst)))


def _numbered(values: np.ndarray) -> tuple[np.ndarray, int]:
    encoded = pa.array(values).dictionary_encode()
    return encoded.indices.to_numpy(), len(encoded.dictionary)


def _step(
    cells: np.ndarray, size: int, residuals: Residuals, units: np.ndarray | None
) -> tuple[float, np.ndarray]:
    """A shrunk step for each cell from the fitted rows, scaled to gain most on the others.

    It gains nothing unless the `units` agree: two stormy days may share a weekday by chance.
    """
    n_fitted = residuals.n_fitted
    slopes, curvatures = residuals.sums(cells[:n_fitted], size)
    steps = np.take(slopes / (curvatures + residuals.shrinkage), cells, axis=1)
    held = steps[:, n_fitted:]
    slopes, curvatures = residuals.derivatives
    slope = np.sum(held * slopes[:, n_fitted:])
    curvature = np.sum(held**2 * curvatures[:, n_fitted:])
    scale = np.clip(slope / max(curvature, 1e-300), 0, 1)
    gain = float(scale * slope - scale**2 * curvature / 2)
    if units is not None and gain >= LEAST_GAIN:
        terms = (held * slopes[:, n_fitted:]).sum(axis=0)
        sums = np.bincount(_numbered(units[n_fitted:])[0], terms)
        if len(sums) < 2 or slope < LEAST_ERRORS * sums.std(ddof=1) * np.sqrt(len(sums)):
            return 0.0, 0 * steps
    return gain, scale * steps
