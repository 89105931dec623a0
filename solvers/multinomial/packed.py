"""A shard's chosen columns in float32, and the pass that gives the softmax loss and its gradient.

A *band* is eight classes, whose weights for one feature fill a vector. Each band has its own W:
a row for each of its features, a last row of intercepts, and a column for each class.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from lassoflow.solvers.losses.fused import STRIDE
from lassoflow.solvers.losses.interface import Loss, Units
from lassoflow.solvers.losses.softmax import apply_softmax
from lassoflow.solvers.rows.csr import Allocate
from lassoflow.solvers.rows.kernels.tiles import TILE_ROWS, Tiles, add_sums, tile_scores
from lassoflow.solvers.rows.packed import FREQUENT_COLUMNS, aligned_zeros, lane_array, positions
from lassoflow.solvers.rows.shard import Shard

BAND = 8
LANES = (0,) * BAND


@dataclass(frozen=True)
class SoftmaxShard:
    """`whole` holds every candidate, and `narrowed` each band's own. Both have an entry a block."""

    n_features: int
    allocate: Allocate
    whole: Sequence[Tiles]
    narrowed: Sequence[Sequence[Tiles]] = ()

    @classmethod
    def of(
        cls, shard: Shard, columns: np.ndarray, centres: np.ndarray, loss: Loss, units: Units
    ) -> "SoftmaxShard":
        conversion = shard.conversion(columns, centres)
        whole = [conversion.tiles(rows, math.inf) for rows in shard.sparse_rows(loss, units)]
        return cls(len(columns), shard.allocate, whole)

    def narrow(self, by_band: Sequence[np.ndarray]) -> "SoftmaxShard":
        """Each band keeps these candidates, renumbered from 0."""
        places = (positions(columns, self.n_features) for columns in by_band)
        narrowed = [
            [tiles.restrict(place, self.allocate) for tiles in self.whole] for place in places
        ]
        return replace(self, narrowed=narrowed)

    def evaluate(
        self, Ws: Sequence[np.ndarray], curvature: bool, whole_bands: Sequence[int] = ()
    ) -> tuple[np.ndarray, ...]:
        """The summed loss, and then each band's gradient or Hessian's diagonal, shaped as its W.

        Given `whole_bands`, it gives only theirs, over every candidate.
        """
        bands = whole_bands or range(len(Ws))
        outs = [lane_array(self.n_features if whole_bands else len(Ws[b]) - 1, BAND) for b in bands]
        folded = [np.zeros(out[:FREQUENT_COLUMNS].shape) for out in outs]
        longest = min(TILE_ROWS, max(len(tiles.responses) for tiles in self.whole))
        scores = aligned_zeros(len(Ws), longest * BAND + -longest * BAND % STRIDE, np.float32)
        loss, sums = 0.0, np.zeros((len(Ws), BAND))
        for block, whole in enumerate(self.whole):
            by_band = [narrowed[block] for narrowed in self.narrowed]
            for tile in range(len(whole.firsts) - 1):
                for tiles, W, band_scores in zip(by_band, Ws, scores, strict=True):
                    tile_scores(*tiles.arrays, tile, W, band_scores, LANES)
                loss += apply_softmax(scores, whole.responses_of(tile), curvature, sums)
                for band, out, frequent in zip(bands, outs, folded, strict=True):
                    tiles = whole if whole_bands else by_band[band]
                    add_sums(*tiles.arrays, tile, scores[band], out, curvature, LANES)
                    frequent += out[:FREQUENT_COLUMNS]
                    out[:FREQUENT_COLUMNS] = 0
        for band, out, frequent in zip(bands, outs, folded, strict=True):
            out[:FREQUENT_COLUMNS] = frequent
            out[-1] = sums[band]
        return np.array([loss]), *outs
