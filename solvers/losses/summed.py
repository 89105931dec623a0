"""A loss over weighted rows with offsets, in float64."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from lassoflow.solvers.losses.interface import Loss
from lassoflow.solvers.rows.executor import Map, over_ranges, serial_map

_OfRows = Callable[[np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class SummedLoss:
    """Σ weight·loss(label, margin + offset), and its derivatives by each row's margin.

    It takes many rows a range at a time, which spares memory and lets `run` share them out.
    """

    loss: Loss
    labels: np.ndarray
    weights: np.ndarray
    offsets: np.ndarray | float
    run: Map = serial_map

    def value(self, margins: np.ndarray) -> float:
        return self._sum(lambda rows: self._weighted(self.loss.values, margins, rows))

    def gradients(self, margins: np.ndarray) -> np.ndarray:
        return self._by_row(self.loss.gradients, margins)

    def hessians(self, margins: np.ndarray) -> np.ndarray:
        return self._by_row(self.loss.hessians, margins)

    def dual(self, gradients: np.ndarray, scale: float = 1.0) -> float:
        """The least that value − scale·gradients·margins can be, for gradients within range."""

        def terms(rows: slice) -> np.ndarray:
            own, weights = scale * gradients[rows], self.weights[rows]
            duals = self.loss.duals(self.labels[rows], own / np.where(weights > 0, weights, 1))
            return weights * duals + own * self._offsets(rows)

        return self._sum(terms)

    def gradient_range(self) -> list[np.ndarray]:
        """The lowest and the highest gradient of each row at which the dual is finite."""
        ends = self.loss.gradient_range(self.labels)
        return [self.weights * np.where(self.weights > 0, end, 0) for end in ends]

    def _offsets(self, rows: slice) -> np.ndarray | float:
        return self.offsets[rows] if isinstance(self.offsets, np.ndarray) else self.offsets

    def _weighted(self, function: _OfRows, margins: np.ndarray, rows: slice) -> np.ndarray:
        return self.weights[rows] * function(self.labels[rows], margins[rows] + self._offsets(rows))

    def _sum(self, terms: Callable[[slice], np.ndarray]) -> float:
        sums = over_ranges(self.run, len(self.labels), lambda *ends: np.sum(terms(slice(*ends))))
        return float(np.sum(sums))

    def _by_row(self, function: _OfRows, margins: np.ndarray) -> np.ndarray:
        out = np.empty(len(self.labels))

        def fill(start: int, stop: int) -> None:
            out[start:stop] = self._weighted(function, margins, slice(start, stop))

        over_ranges(self.run, len(out), fill)
        return out
