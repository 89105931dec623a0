"""The solver for any `Loss`: LBFGS* for the path, and coordinate descent for the proof."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from lassoflow.solvers.binary.refine.driver import refine, suits_a_sample
from lassoflow.solvers.binary.search.driver import packed_curvatures, search
from lassoflow.solvers.interface import (
    SLOPE_ROUNDING,
    Arrays,
    Callback,
    Solution,
    SolutionPath,
    SolverSettings,
    Weights,
)
from lassoflow.solvers.penalty import Penalty, steepness
from lassoflow.solvers.rows.rowblocks import RowBlocks
from lassoflow.solvers.starts import predicted

# Passes cost less than coordinate descent, so a cold start is searched past the gap to be proved.
_SEARCH_SHARE, _TIGHTEST_SEARCH = 0.1, 1e-6
# A sample can repair a certificate only from very near the optimum.
_POLISH_SHARE = 0.01


@dataclass(frozen=True)
class BinarySolver:
    """A `Solver` for L1, L2 and elastic net. Its rows may lie on disk or on a cluster."""

    rows: RowBlocks
    settings: SolverSettings

    @property
    def n_rows(self) -> int:
        return self.rows.n_rows

    def path(
        self,
        penalty: Penalty,
        Cs: Iterable[float],
        *,
        start: Weights | None = None,
        known: Sequence[Solution] = (),
        resume: Arrays | None = None,
        callback: Callback | None = None,
    ) -> SolutionPath:
        penalties = penalty.along(Cs)
        starts = [predicted(known, each.C) if known else start for each in penalties]
        path = search(self.rows, penalties, self.settings, starts, resume, callback)
        if not (unbegun := np.isnan(path.objectives)).any():
            return path
        return SolutionPath.of([path[int(k)] for k in np.flatnonzero(~unbegun)], path.passes)

    def refine(self, penalty: Penalty, start: Weights | None = None) -> Solution:
        if start is None:
            start = self._searched(penalty, None, _SEARCH_SHARE)
        if in_sample := suits_a_sample(self.rows, penalty, start, self.settings.gap):
            start = self._searched(penalty, start, _POLISH_SHARE)
        self.rows.unpack()  # refinement needs the room
        return refine(self.rows, penalty, start, self.settings, in_sample)

    def _searched(self, penalty: Penalty, start: Weights | None, share_of_gap: float) -> Weights:
        tol = max(share_of_gap * self.settings.gap, _TIGHTEST_SEARCH)
        return search(self.rows, [penalty], replace(self.settings, tol=tol), [start])[0].weights

    def first_slopes(self, signs: np.ndarray | None = None) -> np.ndarray:
        rows = self.rows
        margins = np.full(rows.n_rows, rows.null_intercept * self.settings.fit_intercept)
        slopes = steepness(rows.correlations(rows.summed_loss.gradients(margins)), signs)
        slopes[slopes <= SLOPE_ROUNDING * rows.absolute_sums] = 0
        return slopes * (rows.units.objective / rows.units.margin)

    def restrict(self, columns: np.ndarray) -> "BinarySolver":
        return BinarySolver(self.rows.restrict(columns), self.settings)

    def rough(self, n_rows: float, tol: float) -> "BinarySolver":
        return BinarySolver(self.rows.sample(n_rows), self.settings.loosened(tol))

    def imitating(self, weights: Weights, n_rows: float, tol: float) -> "BinarySolver | None":
        if (sample := self.rows.sample(n_rows)) is self.rows:
            return None
        return BinarySolver(sample.labelled_by(*weights), self.settings.loosened(tol))

    def without(
        self, penalty: Penalty, start: Weights, groups: Sequence[np.ndarray]
    ) -> list[Solution]:
        """Each group has a lane, so they share their passes and one copy of the rows."""
        settings, found = replace(self.settings, variant="default", interpolate=False), []
        for first in range(0, len(groups), settings.max_lanes):
            barred = groups[first : first + settings.max_lanes]
            lanes = [penalty] * len(barred), settings, [start] * len(barred)
            found += list(search(self.rows, *lanes, barred=barred))
        return found

    def curvatures(self, weights: Weights) -> np.ndarray:
        if self.rows.is_tall and self.rows.is_packed:
            return packed_curvatures(self.rows, weights, self.settings)[None]
        by_row, shared = self._row_hessians(weights)
        return np.maximum(self.rows.correlations(by_row, squared=True) - shared**2, 0)[None]

    def hessian(self, weights: Weights) -> np.ndarray:
        by_row, shared = self._row_hessians(weights)
        return self.rows.gram(by_row) - np.outer(shared, shared)

    def _row_hessians(self, weights: Weights) -> tuple[np.ndarray, np.ndarray]:
        """The loss's curvature in each row, and the root of the intercept's part of a feature's."""
        units = self.rows.units
        margins = self.rows.margins(*units.standard_weights(weights))[:, 0]
        by_row = self.rows.summed_loss.hessians(margins) * (units.objective / units.margin**2)
        return by_row, self.rows.correlations(by_row) / np.sqrt(max(by_row.sum(), 1e-300))

    def associations(self) -> np.ndarray | None:
        """Of a sparse feature, the log ratio of its rates in the classes; else one Newton step."""
        labels, weights = self._two_classes()
        negative, positive = np.bincount(labels, weights, 2)
        if not (negative and positive):
            return None
        hits, misses = (self.rows.correlations(weights * (labels == code)) for code in (1, 0))
        squares, total = self.rows.correlations(weights, squared=True), negative + positive
        sums, share = hits + misses, positive / total
        variances = np.maximum(squares - sums**2 / total, 0)
        steps = (hits - share * sums) / (share * (1 - share) * variances + 1)
        # As if its values were all equal: their size, and two more rows shared out by class.
        is_sparse = (np.minimum(hits, misses) >= 0) & (sums > 0) & (sums**2 < squares * total / 2)
        prior = np.divide(2 * squares, sums, out=np.ones_like(sums), where=is_sparse)
        rates = [
            np.abs(found) / count + prior / total
            for found, count in ((hits, positive), (misses, negative))
        ]
        return np.abs(np.where(is_sparse, np.log(rates[0] / rates[1]), steps))

    def _two_classes(self) -> tuple[np.ndarray, np.ndarray]:
        """Labels and weights. A number is above its mean or below, and weighs by how far."""
        rows = self.rows
        labels, weights, _ = rows.responses
        if rows.loss.has_classes:
            return labels, weights
        gradients = rows.summed_loss.gradients(np.full(rows.n_rows, rows.null_intercept))
        sizes = np.abs(gradients)
        return (gradients < 0).astype(np.int32), sizes * (weights.sum() / (sizes.sum() or 1))
