"""How a run validates its models: on one split or, if the data is small, in folds.

A `Scheme` is settled as soon as the rows are read. It gives the `Validation` that the searches
use, and answers every other step that needs to know which rows a model may learn from.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from lassoflow.core.errors import InputError
from lassoflow.datasets.ingestion.parts import Ingested
from lassoflow.datasets.readers.layout import PLACE
from lassoflow.datasets.sampling import row_weights
from lassoflow.datasets.splits import SPLITS, SplitRule
from lassoflow.datasets.store.rows import StoredRows
from lassoflow.datasets.targets.interface import Target
from lassoflow.solvers.evaluation.folds import Fold, dealt, forward, units_of
from lassoflow.solvers.evaluation.validation import (
    FoldValidation,
    HoldoutValidation,
    Shifts,
    Validation,
)
from lassoflow.solvers.interface import Solution
from lassoflow.solvers.problems import Candidate
from lassoflow.solvers.rows.arrays import ArrayRows
from lassoflow.solvers.validation import as_csr
from lassoflow.training.curve import Scored
from lassoflow.training.settings import SchemeSettings

# `benchmarks.small_data` shows what one split loses below this size. Folds work in memory.
SMALL_ROWS, SMALL_BYTES = 1000, 64 << 20
_MOST_FOLDED_ROWS = 5000  # however few groups they make up
FOLDS = 5
LARGE_WORK = 6_000_000  # the training rows' non-zeros, times the margins of a row


@dataclass(frozen=True)
class Scheme:
    """One split: the training rows fit, the validation rows choose, and the test rows measure.

    Attributes
    ----------
    splits : those that the model learns from.
    unseen : those that only ever judge it.
    count : the number of folds, or 0.
    """

    rule: SplitRule
    target: Target
    splits: tuple[str, ...] = ("train",)
    unseen: tuple[str, ...] = ("validation", "test")
    count: int = 0

    @property
    def allows_discovery(self) -> bool:
        """Features may be sought by their labels only if other rows will judge them."""
        return "validation" in self.unseen

    def validation(
        self,
        rows: StoredRows,
        shifts: Shifts,
        n_jobs: int | None,
        seen: np.ndarray | None,
        units: Callable[[str], np.ndarray | None],
    ) -> Validation:
        """For the training `rows` or, within an outer fold, for those of them that are `seen`."""
        store, held = rows.store, StoredRows(rows.store, ["validation"], rows.engine)
        labels, weights = store.labels("validation"), store.weights("validation")
        judged = labels, weights, shifts, self.target, units("validation")
        work = sum(block.nnz for block in store.blocks["train"]) * self.target.n_margins
        return HoldoutValidation(rows, held.margins, *judged, is_large=work >= LARGE_WORK)

    def held_out(self, split: str) -> tuple[tuple[str, ...], np.ndarray | None]:
        """The splits whose rows judge in place of `split`, and which of their rows, unless all."""
        return (split,), None

    def outermost(
        self, rows: StoredRows, n_jobs: int | None, units: Callable[[str], np.ndarray | None]
    ) -> Validation:
        """For a choice that reads no held-out label, and so needs no folds within folds."""
        return self.validation(rows, 0.0, n_jobs, None, units)

    def hold_out(self, table: pa.Table, share: float) -> Fold:
        """Holds out a share of some training rows as the split does: whole groups, or the last."""
        rule, places = self.rule, table[PLACE].to_numpy()
        cut = np.quantile(places, 1 - share, method="higher") if len(places) else math.inf
        return np.flatnonzero(places < cut - rule.gap), np.flatnonzero(places >= cut)


@dataclass(frozen=True, kw_only=True)
class FoldScheme(Scheme):
    """Nested cross-validation on the rows of `splits`, which are numbered one after another.

    Attributes
    ----------
    keys : each row's place, as `Ingested.places` gives it.
    n_before_last : how many rows lie before the last of `splits`.
    """

    labels: np.ndarray
    weights: np.ndarray
    keys: np.ndarray
    n_before_last: int
    repeats: int

    @property
    def key(self) -> str:
        """For the cache. All else follows from the rows."""
        return f"{self.count} folds, {self.repeats} times"

    @cached_property
    def outer(self) -> list[Fold]:
        """The folds that measure accuracy. Each one's training rows are divided again."""
        folds = self.draw(np.arange(len(self.labels)), self.repeats, salt=1)
        return [fold for fold in folds if self.can_divide(fold[0])]

    def subsets(self) -> list[np.ndarray]:
        """The rows of each outer fold's choice, and then those of the registry's stand-in.

        A stand-in is needed if the model learns from the test split, and is made without it.
        """
        earlier = np.arange(self.n_before_last)
        has_stand_in = "test" not in self.unseen and len(earlier) and self.can_divide(earlier)
        return [train for train, _ in self.outer] + ([earlier] if has_stand_in else [])

    def out_of_fold(self, rows: StoredRows, fits: Sequence[Solution]) -> np.ndarray:
        """The margins of the rows that the outer folds hold out, each under its fold's fit."""
        return FoldValidation(_in_memory(rows, 1), self.outer, self.weights).out_of_fold(fits)

    def held_out(self, split: str) -> tuple[tuple[str, ...], np.ndarray | None]:
        if split in self.unseen:
            return super().held_out(split)
        return self.splits, np.unique(np.concatenate([held for _, held in self.outer]))

    def pooled(self, predictions: np.ndarray) -> Scored:
        """Each of those rows once, with the mean of its `predictions`, given fold by fold."""
        held = np.concatenate([held for _, held in self.outer])
        rows, places, counts = np.unique(held, return_inverse=True, return_counts=True)
        np.add.at(sums := np.zeros((len(rows), predictions.shape[1])), places, predictions)
        scored = self.labels[rows], sums / counts[:, None], self.weights[rows]
        return Scored(self.target, *scored, units=units_of(self.keys[rows]))

    def validation(
        self,
        rows: StoredRows,
        shifts: Shifts,
        n_jobs: int | None,
        seen: np.ndarray | None,
        units: Callable[[str], np.ndarray | None],
    ) -> Validation:
        matrix = _in_memory(rows, n_jobs)
        if seen is None:
            folds = self.draw(np.arange(len(self.labels)), self.repeats)
        else:
            matrix, folds = matrix.subset(seen), self.draw(seen)
        return _ConstantsTie(
            matrix, folds, self.weights, shifts, self.target, self.keys, self.labels
        )

    def outermost(
        self, rows: StoredRows, n_jobs: int | None, units: Callable[[str], np.ndarray | None]
    ) -> Validation:
        judged = self.weights, 0.0, self.target, self.keys, self.labels
        return _ConstantsTie(_in_memory(rows, n_jobs), self.outer, *judged)

    def draw(self, rows: np.ndarray, repeats: int = 1, salt: int = 0) -> list[Fold]:
        """Folds of these rows. One that would learn from a single label is left out."""
        if self.rule.method == "time":
            draws = [forward(self.keys[rows], self.count, self.rule.gap)]
        else:
            random = np.random.default_rng([self.rule.seed, salt])
            strata = self.target.strata(self.labels[rows])
            draws = [dealt(strata, self.keys[rows], self.count, random) for _ in range(repeats)]
        folds = ((rows[train], rows[held]) for draw in draws for train, held in draw)
        return [fold for fold in folds if self._varies(fold[0])]

    def can_divide(self, rows: np.ndarray) -> bool:
        return self.can_judge(self.draw(rows))

    def can_judge(self, folds: Sequence[Fold]) -> bool:
        return bool(folds) and self._varies(np.concatenate([held for _, held in folds]))

    def _varies(self, rows: np.ndarray) -> bool:
        return self.target.varies(self.labels[rows], self.weights[rows])


class _ConstantsTie(FoldValidation):
    """A model without features ranks no rows, whatever its folds selected."""

    def margins(self, candidates: Sequence[Candidate]) -> Iterator[np.ndarray]:
        for candidate, scores in zip(candidates, super().margins(candidates), strict=True):
            if not candidate.nnz:
                scores[:] = candidate.solution.intercept
            yield scores


def _in_memory(rows: StoredRows, n_jobs: int | None) -> ArrayRows:
    """The rows as a matrix. Threads would only slow a pass over few of them."""
    X, codes, weights = rows.in_memory()
    n_jobs = 1 if len(codes) < SMALL_ROWS else n_jobs
    return ArrayRows(as_csr(X), np.arange(rows.n_classes), codes, weights, n_jobs)


def scheme_for(rows: Ingested, wanted: SchemeSettings) -> Scheme:
    """Folds if the user asks for them, or if the data is small and they can be drawn."""
    rule, unseen = rows.split_rule, ("test",) if wanted.has_test_file else ()
    splits = tuple(split for split in SPLITS if rows.parts[split] and split not in unseen)
    parts = [part for split in splits for part in rows.parts[split]]
    n_rows, size = sum(part.rows for part in parts), sum(part.bytes for part in parts)
    is_small = n_rows < _MOST_FOLDED_ROWS and size <= SMALL_BYTES
    if not (wanted.folds or (wanted.folds is None and is_small)):
        return Scheme(rule, rows.target)
    tables = [table for split in splits for table in rows.batches(split)]
    labels = np.concatenate([rows.target.encode(table) for table in tables])
    keys = np.concatenate([rows.places(split) for split in splits])
    # Copies and the rows of a group say little more than one of them does.
    n_units = n_rows if rule.method == "time" else len(np.unique(keys))
    if not wanted.folds and n_rows >= SMALL_ROWS and n_units >= SMALL_ROWS / 2:
        return Scheme(rule, rows.target)
    scheme = FoldScheme(
        rule,
        rows.target,
        splits,
        unseen,
        wanted.folds or FOLDS,
        labels=labels,
        weights=np.concatenate([row_weights(table) for table in tables]),
        keys=keys,
        n_before_last=n_rows - sum(part.rows for part in rows.parts[splits[-1]]),
        repeats=wanted.repeats,
    )
    is_sound = scheme.can_divide(np.arange(n_rows)) and scheme.can_judge(scheme.outer)
    sizes = np.sort(np.bincount(rows.target.strata(labels)))
    if is_sound and (wanted.folds or sizes[-2:][0] >= 2 * FOLDS):
        return scheme
    if wanted.folds:
        raise InputError("split.folds: too few rows, groups or times hold labels that differ")
    return Scheme(rule, rows.target)
