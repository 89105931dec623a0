"""The columns that a search has to consider."""

from dataclasses import dataclass

import numpy as np

from lassoflow.solvers.penalty import Penalty
from lassoflow.solvers.rows.rowblocks import RowBlocks

# A column's spread is its variance over its mean square.
_CONSTANT_SPREAD = 1e-12
_NARROW_SPREAD = 1e-2


@dataclass(frozen=True)
class Candidates:
    """Columns, most frequent first. The other arrays have a last entry for the intercept.

    With an intercept, shifting a column changes no optimum. Full columns far from zero, such as
    timestamps, are packed less their `offsets`, or float32 would lose their variation. `means`,
    `mean_squares` and `spreads` describe the packed columns.
    """

    columns: np.ndarray
    counts: np.ndarray
    factors: np.ndarray
    offsets: np.ndarray
    means: np.ndarray
    mean_squares: np.ndarray
    spreads: np.ndarray

    def __len__(self) -> int:
        return len(self.columns)


def find_candidates(
    rows: RowBlocks, weakest: Penalty, factors: np.ndarray | None, *, merge: bool, centre: bool
) -> Candidates:
    """Leave out columns whose gradient can never reach the penalty and, if `merge`, copies."""
    stats, total = rows.stats(weakest, factors), sum(rows.class_totals)
    own_factors = np.broadcast_to(1.0, len(stats.columns))
    if factors is not None:
        own_factors = factors[stats.columns]
    wanted = stats.absolute_sums > weakest.l1 * own_factors
    if merge:
        wanted &= stats.originals(factors)
    kept = np.flatnonzero(wanted)
    if centre:
        kept = stats.varying(kept, total, _CONSTANT_SPREAD)
    # Sixteen-bit keys sort by radix, several times faster; the most frequent tie at the front.
    rarity = (65535 - np.minimum(stats.counts[kept], 65535)).astype(np.uint16)
    kept = kept[np.argsort(rarity, kind="stable")]

    means = stats.sums[kept] / total
    variances = np.maximum(stats.square_sums[kept] / total - means**2, 0)
    is_full = stats.counts[kept] == np.count_nonzero(rows.signed_weights)
    offsets = np.where(centre & is_full & (variances < _NARROW_SPREAD * means**2), means, 0)
    offsets = offsets.astype(np.float32)
    means -= offsets
    mean_squares = variances + means**2
    return Candidates(
        columns=stats.columns[kept],
        counts=np.append(stats.counts[kept], 0),
        factors=_with_intercept(own_factors[kept], 0),
        offsets=_with_intercept(offsets, 0),
        means=_with_intercept(means, 0),
        mean_squares=_with_intercept(np.maximum(mean_squares, 1e-36), 1),
        spreads=_with_intercept(variances / mean_squares, 1),
    )


def _with_intercept(by_column: np.ndarray, last: float) -> np.ndarray:
    return np.append(by_column, last).astype(np.float32)
