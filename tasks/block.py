"""The search and refinement by the block proximal solver, which serves any number of classes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import psutil
import scipy.sparse as sp

from lassoflow.configs.schema import Config
from lassoflow.core.errors import InputError
from lassoflow.datasets import BlockStore
from lassoflow.solvers.multinomial.problem import MultinomialProblem, reference_class
from lassoflow.solvers.multinomial.solver import (
    BlockSettings,
    MultinomialFit,
    named_penalty,
    solve_multinomial,
)
from lassoflow.tasks.data import class_weights

# At the peak: the rows, their column-major copy in float64, and the scratch that builds it.
BYTES_PER_ENTRY = 44
# Probabilities, their trial copies and the sweeps' scratch, for each row and class.
BYTES_PER_SCORE = 64

Weights = tuple[sp.csr_matrix, np.ndarray]


class BlockSolver:
    """Holds the rows of `splits` in memory. Weights have one row for two classes, else K."""

    def __init__(self, config: Config, store: BlockStore, splits: Sequence[str]) -> None:
        _check_memory(store, splits)
        self._config, n_classes = config, len(store.classes)
        labels = np.concatenate([store.labels(split) for split in splits])
        weights = np.concatenate([store.weights(split) for split in splits])
        if (by_class := class_weights(config, store)) is not None:
            weights *= by_class[labels]
        self._problem = MultinomialProblem(
            sp.vstack([store.matrix(split) for split in splits], format="csr"),
            labels,
            weights,
            n_classes=n_classes,
            fit_intercept=config.search.fit_intercept,
            reference=reference_class(config.search.form, n_classes),
        )

    def search(self, C: float, start: Weights | None) -> MultinomialFit:
        search = self._config.search
        return self._solve(C, start, tol=search.tol, max_iter=search.max_passes, certify=False)

    def refine(self, C: float, start: Weights) -> MultinomialFit:
        return self._solve(C, start, tol=self._config.refine.tol)

    def _solve(self, C: float, start: Weights | None, **stopping: Any) -> MultinomialFit:
        search, (coef, intercept) = self._config.search, start or (None, None)
        settings = BlockSettings(order=search.order, seed=self._config.seed, **stopping)
        penalty = named_penalty(search.penalty, C, search.l1_ratio)
        if self._problem.n_classes > 2:
            return solve_multinomial(self._problem, penalty, coef, intercept, settings)
        if start is not None:  # the first class is the reference, whose row is zero
            coef, intercept = sp.vstack([0 * start[0], start[0]]), np.append(0, start[1])
        fit = solve_multinomial(self._problem, penalty, coef, intercept, settings)
        return replace(fit, coef=fit.coef[1:], intercept=fit.intercept[1:])


def _check_memory(store: BlockStore, splits: Sequence[str]) -> None:
    sizes = [store.summary["splits"][split] for split in splits]
    per_row = BYTES_PER_SCORE * len(store.classes)
    needed = sum(BYTES_PER_ENTRY * size["nnz"] + per_row * size["rows"] for size in sizes)
    if needed > (total := psutil.virtual_memory().total):
        raise InputError(
            f"the block solver works in memory and needs about {needed / 1e9:.3g} GB for these "
            f"rows and {len(store.classes)} classes, but the machine has {total / 1e9:.3g} GB: "
            "use fewer rows, or set data.positive to train one class against the rest"
        )
