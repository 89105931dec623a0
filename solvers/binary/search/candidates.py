"""The columns that a search has to consider."""

from dataclasses import dataclass

import numpy as np

from lassoflow.solvers.loss import SLOPE_BOUND
from lassoflow.solvers.penalty import Penalty
from lassoflow.solvers.rows.rowblocks import RowBlocks


@dataclass(frozen=True)
class Candidates:
    """Columns, most frequent first. All arrays but `offsets` have a last entry for the intercept.

    Columns are packed less their `offsets` (see `ColumnStats.offsets`). `means`, `mean_squares`
    and `spreads`, the variances over the mean squares, describe the packed columns.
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


def find_candidates(rows: RowBlocks, weakest: Penalty, *, merge: bool, centre: bool) -> Candidates:
    """Leave out columns whose gradient can never reach the penalty and, if `merge`, copies."""
    stats = rows.stats(weakest)
    factors = weakest.factors_of(stats.columns)
    wanted = SLOPE_BOUND * stats.absolute_sums > weakest.l1 * factors
    if merge:
        wanted &= stats.originals(weakest.factors)
    if centre:  # the intercept does the work of a constant column
        wanted &= stats.variances > 0
    kept = np.flatnonzero(wanted)
    # Sixteen-bit keys sort by radix, several times faster; the most frequent tie at the front.
    rarity = (65535 - np.minimum(stats.counts[kept], 65535)).astype(np.uint16)
    kept = kept[np.argsort(rarity, kind="stable")]
    offsets = stats.offsets(kept) if centre else np.zeros(len(kept))
    means, variances = stats.means[kept] - offsets, stats.variances[kept]
    mean_squares = variances + means**2
    return Candidates(
        columns=stats.columns[kept],
        counts=np.append(stats.counts[kept], 0),
        factors=_with_intercept(factors[kept], 0),
        offsets=offsets,
        means=_with_intercept(means, 0),
        mean_squares=_with_intercept(np.maximum(mean_squares, 1e-36), 1),
        spreads=_with_intercept(variances / mean_squares, 1),
    )


def _with_intercept(by_column: np.ndarray, last: float) -> np.ndarray:
    return np.append(by_column, last).astype(np.float32)
