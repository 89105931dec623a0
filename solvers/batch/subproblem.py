"""The problem restricted to a working set of columns, and its quadratic model at a point."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit

from lassoflow.solvers.batch import column_kernels
from lassoflow.solvers.batch.shard import Columns
from lassoflow.solvers.penalty import Penalty

# Floors that keep the model strictly convex: under saturated rows, and for constant columns.
_SMALLEST_CURVATURE = 1e-12
_SMALLEST_SPREAD = 1e-13


@dataclass(frozen=True)
class Point:
    """Weights of the working set, the intercept, and every row's margin."""

    weights: np.ndarray
    intercept: float
    margins: np.ndarray


@dataclass(frozen=True)
class Subproblem:
    X: Columns
    signed_weights: np.ndarray
    penalty: Penalty
    factors: np.ndarray
    fit_intercept: bool

    @property
    def arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        return self.X.indptr, self.X.rows, self.X.values

    @cached_property
    def l1(self) -> np.ndarray:
        return self.penalty.l1 * self.factors

    @cached_property
    def l2(self) -> np.ndarray:
        return self.penalty.l2 * self.factors

    def objective(self, point: Point) -> float:
        loss = logistic_loss(self.signed_weights, point.margins)
        return loss + self.penalty.value(point.weights, self.factors)


@dataclass(frozen=True)
class QuadraticModel:
    """The loss to second order; `column_kernels` explains the terms."""

    slopes: np.ndarray
    curvatures: np.ndarray
    couplings: np.ndarray
    diagonal: np.ndarray
    inverse_total: float

    @classmethod
    def at(cls, problem: Subproblem, point: Point) -> "QuadraticModel":
        signed = problem.signed_weights
        slopes = logistic_slopes(signed, point.margins)
        tails = expit(-np.abs(point.margins))
        curvatures = np.abs(signed) * np.maximum(tails * (1 - tails), _SMALLEST_CURVATURE)
        couplings, squares = column_kernels.column_moments(*problem.arrays, curvatures)
        inverse_total = problem.fit_intercept / curvatures.sum()
        diagonal = np.maximum(squares - couplings**2 * inverse_total, _SMALLEST_SPREAD * squares)
        return cls(slopes, curvatures, couplings, diagonal + 1e-300, inverse_total)

    @property
    def arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
        return self.curvatures, self.couplings, self.diagonal, self.inverse_total

    def settle_intercept(self, slopes: np.ndarray) -> None:
        """Move the intercept to its optimum, where the slopes sum to zero."""
        slopes -= slopes.sum() * self.inverse_total * self.curvatures


def logistic_loss(signed_weights: np.ndarray, margins: np.ndarray) -> float:
    agreement = np.sign(signed_weights) * margins
    losses = np.log1p(np.exp(-np.abs(agreement))) - np.minimum(agreement, 0)
    return float(np.sum(np.abs(signed_weights) * losses))


def logistic_slopes(signed_weights: np.ndarray, margins: np.ndarray) -> np.ndarray:
    """The loss's derivative by each row's margin."""
    return -signed_weights * expit(-np.sign(signed_weights) * margins)
