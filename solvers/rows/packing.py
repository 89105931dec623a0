"""The copy of the rows that the search passes over, which later searches share."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np

from lassoflow.solvers.losses.interface import Loss
from lassoflow.solvers.rows.executor import Executor
from lassoflow.solvers.rows.packed import PackedShard


class PackedRows(Protocol):
    """Chosen columns of every row, laid out for passes: all that the search's loop needs of them.

    W is float32, with a row for each feature, a last row of intercepts, and a column for each lane.
    """

    @property
    def n_features(self) -> int: ...

    def gradient(self, W: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each lane's summed loss, and its gradient in W's shape."""

    def curvature(self, W: np.ndarray) -> np.ndarray:
        """The diagonal of each lane's Hessian, in W's shape."""

    def restrict(self, columns: np.ndarray) -> "PackedRows":
        """The same rows with only these columns, renumbered from 0."""


@dataclass(frozen=True)
class PackedShards:
    """`PackedRows` for the CPU: an executor whose shards are `PackedShard`s."""

    executor: Executor
    n_features: int
    loss: Loss

    def gradient(self, W: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.executor.total(PackedShard.evaluate, self.loss, W, False)

    def curvature(self, W: np.ndarray) -> np.ndarray:
        return self.executor.total(PackedShard.evaluate, self.loss, W, True)[1]

    def restrict(self, columns: np.ndarray) -> "PackedShards":
        executor = self.executor.derive(PackedShard.restrict, columns)
        return PackedShards(executor, len(columns), self.loss)


class Packing(NamedTuple):
    """Packed rows, with each column's place in them or −1, and the centre at each place."""

    rows: PackedShards
    position: np.ndarray
    centres: np.ndarray

    def holds(self, columns: np.ndarray, centres: np.ndarray | None = None) -> bool:
        if ((places := self.position[columns]) < 0).any():
            return False
        return centres is None or np.array_equal(self.centres[places], centres)

    def of(self, columns: np.ndarray, n_buffers: int) -> PackedShards:
        """Those of its columns, in that order. Leaving some out costs far less than packing."""
        rows, places = self.rows, self.position[columns]
        rows = replace(rows, executor=rows.executor.limited(n_buffers))
        return rows if np.array_equal(places, np.arange(rows.n_features)) else rows.restrict(places)
