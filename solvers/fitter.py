"""Fits on a matrix in memory, for the estimators: the binary solver or the multinomial one."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
import scipy.sparse as sp

from lassoflow.core.errors import InputError
from lassoflow.solvers.binary.refine.driver import refine
from lassoflow.solvers.binary.search.driver import SearchSettings, search
from lassoflow.solvers.binary.search.state import SearchState
from lassoflow.solvers.multinomial import (
    BlockSettings,
    MultinomialProblem,
    multinomial_path,
    solve_multinomial,
)
from lassoflow.solvers.outcome import Outcome
from lassoflow.solvers.penalty import Penalty
from lassoflow.solvers.rows.rowblocks import RowBlocks, array_row_blocks

# Passes cost less than coordinate descent, so the search goes past the gap that is to be proved.
_SEARCH_SHARE, _TIGHTEST_SEARCH = 0.1, 1e-6


@dataclass(frozen=True)
class Fit:
    """`coef` has one row for two classes, or else one for each. Only a refined fit has a gap."""

    coef: sp.csr_matrix
    intercept: np.ndarray
    objective: float
    outcome: Outcome
    gap: float | None = None
    steps: int = 0

    @property
    def support(self) -> np.ndarray:
        return np.unique(self.coef.indices)

    def margins(self, X: sp.csr_matrix) -> np.ndarray:
        return X @ self.coef.toarray().T + self.intercept


class Fitter(Protocol):
    def path(self, Cs: np.ndarray, enough_features: int | None = None) -> Sequence[Fit]:
        """Fits for rising Cs. It may end after the first one that has `enough_features`."""

    def certify(self, C: float, tol: float, max_iter: int, start: Fit | None = None) -> Fit: ...


@dataclass(frozen=True)
class Training:
    """Checked rows and options. `weights` includes class weights; `sample_weights` does not."""

    X: sp.csr_matrix
    codes: np.ndarray
    classes: np.ndarray
    weights: np.ndarray
    sample_weights: np.ndarray
    l1_ratio: float
    fit_intercept: bool
    factors: np.ndarray | None
    n_jobs: int | None

    def subset(self, rows: Any, scale: float = 1.0) -> "Training":
        """For fitting on `rows` alone, with their weights scaled."""
        weights = self.weights * scale * np.bincount(rows, minlength=len(self.codes))
        if np.count_nonzero(np.bincount(self.codes, weights)) < 2:
            raise InputError("a fold or subsample holds only one class with weight above zero")
        if len(self.classes) == 2:  # that solver skips rows with no weight, so X needs no copy
            return replace(self, weights=weights)
        kept = np.flatnonzero(weights)
        return replace(
            self,
            X=self.X[kept],
            codes=self.codes[kept],
            weights=weights[kept],
            sample_weights=self.sample_weights[kept],
        )

    @contextmanager
    def fitter(self) -> Iterator[Fitter]:
        if len(self.classes) > 2:
            yield _MultinomialFitter(self)
            return
        with array_row_blocks(self.X, self.codes, self.weights, self.n_jobs) as rows:
            yield _BinaryFitter(self, rows)


class _BinaryFitter:
    def __init__(self, training: Training, rows: RowBlocks) -> None:
        self.training, self.rows = training, rows
        self.settings = SearchSettings(training.l1_ratio, training.fit_intercept, interpolate=True)

    def path(self, Cs: np.ndarray, enough_features: int | None = None) -> list[Fit]:
        def retire_past_enough(state: SearchState) -> range:
            enough = np.flatnonzero(state.finished & (state.nnz >= enough_features))
            return range(enough[0] + 1 if len(enough) else len(Cs), len(Cs))

        callback = None if enough_features is None else retire_past_enough
        return self._search(Cs, self.settings, callback)

    def _search(self, Cs: Any, settings: SearchSettings, callback: Any = None) -> list[Fit]:
        path = search(self.rows, Cs, settings, callback, factors=self.training.factors)
        return [
            Fit(path.coefs[k], path.intercepts[k : k + 1], path.objectives[k], outcome)
            for k, outcome in enumerate(path.outcomes)
        ]

    def certify(self, C: float, tol: float, max_iter: int, start: Fit | None = None) -> Fit:
        penalty = Penalty(C, self.training.l1_ratio)
        if start is None:
            search_tol = max(_SEARCH_SHARE * tol, _TIGHTEST_SEARCH)
            (start,) = self._search([C], replace(self.settings, tol=search_tol))
        fit = refine(
            self.rows,
            penalty,
            start.coef,
            start.intercept[0],
            fit_intercept=self.training.fit_intercept,
            tol=tol,
            max_steps=max_iter,
            factors=self.training.factors,
        )
        intercept = np.array([fit.intercept])
        return Fit(fit.coef, intercept, fit.objective, fit.outcome, fit.gap, fit.steps)


class _MultinomialFitter:
    def __init__(self, training: Training) -> None:
        if training.factors is not None:
            raise InputError(f"penalty_factors needs two classes, not {len(training.classes)}")
        self.l1_ratio = training.l1_ratio
        self.problem = MultinomialProblem(
            training.X,
            training.codes,
            training.weights,
            n_classes=len(training.classes),
            fit_intercept=training.fit_intercept,
        )

    def path(self, Cs: np.ndarray, enough_features: int | None = None) -> list[Fit]:
        path = multinomial_path(
            self.problem,
            Cs,
            l1_ratio=self.l1_ratio,
            callback=lambda path: enough_features is not None and path.nnz[-1] >= enough_features,
        )
        return [Fit(fit.coef, fit.intercept, fit.objective, fit.outcome) for fit in path.fits]

    def certify(self, C: float, tol: float, max_iter: int, start: Fit | None = None) -> Fit:
        coef, intercept = (start.coef, start.intercept) if start else (None, None)
        settings = BlockSettings(tol=tol, max_iter=max_iter)
        fit = solve_multinomial(self.problem, Penalty(C, self.l1_ratio), coef, intercept, settings)
        return Fit(fit.coef, fit.intercept, fit.objective, fit.outcome, fit.gap, fit.steps)
