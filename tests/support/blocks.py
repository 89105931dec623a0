"""A problem's matrix as a block store, and the solvers run on that."""

from itertools import pairwise

import numpy as np

from lassoflow.datasets.engines.engine import ThreadEngine
from lassoflow.datasets.store.blocks import BlockFile, BlockStore
from lassoflow.datasets.store.rows import StoredRows
from lassoflow.datasets.targets.classes import ClassTarget
from lassoflow.solvers.binary.solver import BinarySolver
from lassoflow.solvers.interface import SolverSettings
from lassoflow.solvers.penalty import Penalty
from lassoflow.solvers.rows.csr import CsrBlock

CS = [0.03, 0.3, 1.0]


def store_of(case, folder, edges):
    """A block between each two `edges`, of which the last is the validation split."""
    X = case.X.astype(np.float32)
    files = [
        BlockFile.write(
            folder, f"{a}-{b}.csr", CsrBlock.from_scipy(X[a:b], case.y[a:b], case.weights[a:b])
        )
        for a, b in pairwise(edges)
    ]
    blocks = {"train": files[:-1], "validation": files[-1:], "test": []}
    target = ClassTarget(classes=tuple(map(str, range(case.y.max() + 1))))
    BlockStore(n_features=X.shape[1], target=target, blocks=blocks, summary={}, warnings=[]).write(
        folder
    )
    return BlockStore.open(folder)


def certified(rows, callback=None):
    """The search's path, and its last C refined to a gap of 1e-8."""
    solver = BinarySolver(rows, SolverSettings(gap=1e-8))
    path = solver.path(Penalty(1.0), CS, callback=callback)
    refined = solver.refine(Penalty(CS[-1]), path[-1].weights)
    assert refined.gap <= 1e-8
    return path, refined


def row_blocks(store, splits, *, engine=None, class_weights=None, n_jobs=None, **budget):
    rows = StoredRows(store, splits, engine or ThreadEngine(n_jobs), class_weights)
    return rows.row_blocks(**budget)
