"""A loss over weighted rows with offsets, in float64."""

from dataclasses import dataclass

import numpy as np

from lassoflow.solvers.losses.interface import Loss


@dataclass(frozen=True)
class SummedLoss:
    """Σ weight·loss(label, margin + offset), and its derivatives by each row's margin."""

    loss: Loss
    labels: np.ndarray
    weights: np.ndarray
    offsets: np.ndarray | float

    def value(self, margins: np.ndarray) -> float:
        return float(np.sum(self.weights * self.loss.values(self.labels, margins + self.offsets)))

    def gradients(self, margins: np.ndarray) -> np.ndarray:
        return self.weights * self.loss.gradients(self.labels, margins + self.offsets)

    def hessians(self, margins: np.ndarray) -> np.ndarray:
        return self.weights * self.loss.hessians(self.labels, margins + self.offsets)

    def dual(self, gradients: np.ndarray) -> float:
        """The least that value − gradients·margins can be, for gradients within their range."""
        unweighted = gradients / np.where(self.weights > 0, self.weights, 1)
        duals = self.loss.duals(self.labels, unweighted)
        return float(np.sum(self.weights * duals + gradients * self.offsets))

    def gradient_range(self) -> list[np.ndarray]:
        """The lowest and the highest gradient of each row at which the dual is finite."""
        ends = self.loss.gradient_range(self.labels)
        return [self.weights * np.where(self.weights > 0, end, 0) for end in ends]
