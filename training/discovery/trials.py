"""Quick fits on a bounded sample of the training rows, under one set of features or another."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from lassoflow.configs.schema import ComputeConfig
from lassoflow.datasets.encoding import decoded
from lassoflow.datasets.engines.engine import ThreadEngine
from lassoflow.datasets.features.base import expected_terms
from lassoflow.datasets.features.cells import Cells
from lassoflow.datasets.features.planner import AnyFamily
from lassoflow.datasets.ingestion.parts import Ingested, PartWriter
from lassoflow.datasets.ingestion.routing import as_blocks
from lassoflow.datasets.readers.layout import PLACE, WEIGHT
from lassoflow.datasets.sampling import joined_table, row_weights
from lassoflow.datasets.store.build import build_store
from lassoflow.datasets.store.rows import StoredRows
from lassoflow.datasets.targets.choice import AnyTarget
from lassoflow.models.model import signs_of
from lassoflow.solvers.evaluation.folds import units_of
from lassoflow.solvers.evaluation.metrics import Estimate, Metric
from lassoflow.solvers.evaluation.validation import HoldoutValidation
from lassoflow.solvers.interface import SolverSettings
from lassoflow.solvers.penalty import Penalty
from lassoflow.solvers.problems import Method
from lassoflow.solvers.pruning import START_RATIO, WIDE_RATIO
from lassoflow.solvers.rows.shard import margins
from lassoflow.training.dataset import IngestedRows
from lassoflow.training.discovery.residuals import Residuals

MOST_ROWS, MOST_TERMS, MOST_BYTES = 400_000, 4_000_000, 128 << 20
HELD_SHARE = 0.25
_FIRST_C = 0.25


class Trial(NamedTuple):
    """What a model leaves unexplained in the sample, a metric of the held-out rows, and its C."""

    residuals: Residuals
    judged: Estimate
    C: float


@dataclass
class Trials:
    """Sampled rows, of which the first `n_fitted` are fitted and the others held out."""

    rows: Ingested
    table: pa.Table
    n_fitted: int
    solver: SolverSettings
    engine: ThreadEngine
    scratch: Path
    nonnegative: bool

    @classmethod
    def of(
        cls,
        source: IngestedRows,
        solver: SolverSettings,
        compute: ComputeConfig,
        scratch: Path,
        *,
        nonnegative: bool = False,
    ) -> "Trials | None":
        """None if the sample is so small that the labels on one side are all alike."""
        rows = source.ingested
        parts = rows.parts["train"]
        first, total = parts[0].read(rows.folder), sum(part.rows for part in parts)
        terms = total * expected_terms(rows.families, first) / len(first)
        size = sum(part.bytes for part in parts)
        rate = min(MOST_ROWS / total, MOST_TERMS / max(terms, 1), MOST_BYTES / size)
        random = np.random.default_rng([rows.split_rule.seed, 2])
        tables = [
            decoded(table.take(np.flatnonzero(random.random(len(table)) < rate)))
            for table in rows.batches("train", encoded=True)
        ]
        weights = np.concatenate([row_weights(table) for table in tables])
        table = joined_table(tables).append_column(WEIGHT, pa.array(weights / weights.mean()))
        sides = source.scheme.hold_out(table, HELD_SHARE)
        labels = rows.target.encode(table)
        if not all(rows.target.varies(labels[side], weights[side]) for side in sides):
            return None
        table, engine = table.take(np.concatenate(sides)), ThreadEngine(compute.n_jobs)
        solver = replace(solver, memory_budget=compute.memory_budget)
        return cls(rows, table, len(sides[0]), solver, engine, scratch, nonnegative)

    def __post_init__(self) -> None:
        self.cells, self._parts = Cells(self.table), {}
        self._labels = self.rows.target.encode(self.table)
        self._weights = row_weights(self.table)
        self.units = units_of(self.table[PLACE].to_numpy())
        sides = {"train": self.table[: self.n_fitted], "validation": self.table[self.n_fitted :]}
        for split, table in sides.items():
            (writer := PartWriter(self.scratch, split)).add(table)
            self._parts[split] = as_blocks(self.scratch, writer.close(), self.rows.families)

    def fit(
        self,
        families: Sequence[AnyFamily],
        *,
        label_aware: bool = False,
        wide: bool = False,
        target: AnyTarget | None = None,
        metric: Metric = Metric.LOG_LOSS,
        near: Trial | None = None,
    ) -> Trial:
        """Fits the elastic net on these features whose loss validates best.

        A `wide` one has less L1, unless it is label-aware. The search for its C starts at that of a
        trial that is `near`.
        """
        target = target or self.rows.target
        changes = {"folder": self.scratch, "families": tuple(families), "parts": self._parts}
        sample = self.rows.model_copy(update=changes | {"target": target})
        with tempfile.TemporaryDirectory(dir=self.scratch) as folder:
            # Nobody reads a trial's names, so no time goes into masking them.
            store = build_store(sample, Path(folder), engine=self.engine, mask_personal=False)
            fitted, held = store.load("train"), store.load("validation")
            validation = HoldoutValidation(
                StoredRows(store, ["train"], self.engine),
                partial(margins, held),
                self._labels[self.n_fitted :],
                self._weights[self.n_fitted :],
                target=target,
                units=units_of(self.table[PLACE].to_numpy()[self.n_fitted :]),
            )
            penalty = Penalty(1.0, signs=signs_of(store.featurizer, self.nonnegative))
            with validation.pruner(penalty, self.solver) as pruner:
                has_factors = label_aware and pruner.problems[0].label_factors is not None
                ratio = WIDE_RATIO if wide and not has_factors else START_RATIO
                best = pruner.best(Method(ratio, has_factors), near.C if near else _FIRST_C)
            scores = margins(fitted + held, *best.solution.weights)
            (judged,) = validation.estimates([best], metric)
        residuals = Residuals(target, self._labels, self._weights, scores, self.n_fitted)
        return Trial(residuals, judged, best.solution.penalty.C)
