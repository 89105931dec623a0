"""Small data is cross-validated: whether it is, and which rows fall in which fold."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lassoflow.configs.schema import Config
from lassoflow.core.errors import InputError
from lassoflow.datasets import Ingested
from lassoflow.datasets.features.cells import Cells
from lassoflow.datasets.ingestion.routing import STRATIFIED
from lassoflow.datasets.sampling import row_weights
from lassoflow.datasets.splits import SPLITS
from lassoflow.solvers.evaluation.folds import Fold, dealt, forward

# `benchmarks.small_data` shows what one split loses below this size. Folds work in memory.
SMALL_ROWS, SMALL_BYTES = 1000, 64 << 20
FOLDS = 5


@dataclass(frozen=True)
class Folding:
    """The rows of `splits`, one after another, and how to draw folds of them.

    Attributes
    ----------
    keys : each row's time if there is a `gap`, or else its group.
    gap : by time, how far a fold's training rows end before those that it holds out.
    """

    splits: tuple[str, ...]
    codes: np.ndarray
    weights: np.ndarray
    keys: np.ndarray
    gap: float | None
    count: int
    repeats: int
    seed: int

    def draw(self, rows: np.ndarray, repeats: int = 1, salt: int = 0) -> list[Fold]:
        """Folds of these rows. One that would leave a single class to learn from is left out."""
        if self.gap is None:
            random, codes = np.random.default_rng([self.seed, salt]), self.codes[rows]
            draws = [dealt(codes, self.keys[rows], self.count, random) for _ in range(repeats)]
        else:
            draws = [forward(self.keys[rows], self.count, self.gap)]
        folds = ((rows[train], rows[held]) for draw in draws for train, held in draw)
        return [fold for fold in folds if self._has_two_classes(fold[0])]

    @cached_property
    def outer(self) -> list[Fold]:
        """The folds that measure accuracy. Each one's training rows are divided again."""
        folds = self.draw(np.arange(len(self.codes)), self.repeats, salt=1)
        return [fold for fold in folds if self.can_divide(fold[0])]

    def can_divide(self, rows: np.ndarray) -> bool:
        return self._holds_out_two_classes(self.draw(rows))

    @property
    def is_sound(self) -> bool:
        return self.can_divide(np.arange(len(self.codes))) and self._holds_out_two_classes(
            self.outer
        )

    def _holds_out_two_classes(self, folds: Sequence[Fold]) -> bool:
        return bool(folds) and self._has_two_classes(np.concatenate([held for _, held in folds]))

    def _has_two_classes(self, rows: np.ndarray) -> bool:
        return len(np.unique(self.codes[rows][self.weights[rows] > 0])) > 1


def folding_for(config: Config, rows: Ingested) -> Folding | None:
    """None for one split. A test file of the user's own stays out of the folds."""
    split, rule = config.split, rows.split_rule
    splits = tuple(s for s in SPLITS if rows.parts[s] and not (s == "test" and config.data.test))
    if (
        config.search.plain
        or split.folds == 0
        or not (split.folds or _is_small(config, rows, splits))
    ):
        return None
    tables = [table for name in splits for table in rows.batches(name)]
    codes = np.concatenate([rows.label_rule.encode(table) for table in tables])
    keys = np.concatenate([rule.positions(Cells(table)) for table in tables])
    folding = Folding(
        splits,
        codes,
        np.concatenate([row_weights(table) for table in tables]),
        keys,
        rule.gap if rule.method == "time" else None,
        split.folds or FOLDS,
        split.repeats,
        config.seed,
    )
    # Copies of a row share a fold, unless there are so few kinds of row that all recur.
    if rule.key is None and 2 * len(np.unique(keys)) < len(keys) and not rule.stable:
        folding = replace(folding, keys=np.arange(len(keys)))
    if folding.is_sound and (split.folds or np.sort(np.bincount(codes))[-2] >= 2 * FOLDS):
        return folding
    if split.folds:
        raise InputError("split.folds: too few rows, groups or times hold both of two classes")
    return None


def reading_warnings(rows: Ingested, folding: Folding | None) -> list[str]:
    """Those of `rows`, less any about a split that the folds replace."""
    return [warning for warning in rows.warnings if not (folding and warning.endswith(STRATIFIED))]


def _is_small(config: Config, rows: Ingested, splits: Sequence[str]) -> bool:
    """And not divided by the user, whose own division stands."""
    split, parts = config.split, [part for name in splits for part in rows.parts[name]]
    usual = type(split)(group=split.group, time=split.time, gap=split.gap, repeats=split.repeats)
    if config.data.validation or split != usual:
        return False
    return sum(p.rows for p in parts) < SMALL_ROWS and sum(p.bytes for p in parts) <= SMALL_BYTES
