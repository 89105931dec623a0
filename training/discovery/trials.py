"""Quick fits on a bounded sample of the training rows, under one set of features or another."""

import math
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from lassoflow.configs.schema import Config, solver_settings
from lassoflow.datasets import Ingested, build_store
from lassoflow.datasets.engines.engine import ThreadEngine
from lassoflow.datasets.features.cells import Cells
from lassoflow.datasets.features.featurizer import expected_terms
from lassoflow.datasets.features.planner import AnyFamily
from lassoflow.datasets.ingestion.parts import PartWriter
from lassoflow.datasets.ingestion.routing import as_blocks
from lassoflow.datasets.readers.layout import WEIGHT
from lassoflow.datasets.sampling import joined_table, row_weights
from lassoflow.datasets.store.rows import StoredRows
from lassoflow.solvers.dispatch import open_solver
from lassoflow.solvers.evaluation.metrics import Estimate, Metric, estimate, to_probabilities
from lassoflow.solvers.penalty import Penalty
from lassoflow.solvers.pruning import START_RATIO, Candidate, Method, Problem, Pruner
from lassoflow.solvers.rows.shard import margins
from lassoflow.training.discovery.residuals import Residuals

MOST_ROWS, MOST_TERMS, MOST_BYTES = 400_000, 4_000_000, 128 << 20
HELD_SHARE = 0.25
_FIRST_C = 0.25


@dataclass
class Trials:
    """Sampled rows, of which the first `n_fitted` are fitted and the others held out."""

    config: Config
    rows: Ingested
    table: pa.Table
    n_fitted: int
    scratch: Path

    @classmethod
    def of(cls, config: Config, rows: Ingested, scratch: Path) -> "Trials | None":
        """Holds out rows as the split does: whole groups, or the latest. None if too few."""
        parts, rule = rows.parts["train"], rows.split_rule
        first, total = parts[0].read(rows.folder), sum(part.rows for part in parts)
        terms = total * expected_terms(rows.families, first) / len(first)
        size = sum(part.bytes for part in parts)
        rate = min(MOST_ROWS / total, MOST_TERMS / max(terms, 1), MOST_BYTES / size)
        random = np.random.default_rng([config.seed, 2])
        tables = [
            table.take(np.flatnonzero(random.random(len(table)) < rate))
            for table in rows.batches("train")
        ]
        weights = np.concatenate([row_weights(table) for table in tables])
        table = joined_table(tables).append_column(WEIGHT, pa.array(weights / weights.mean()))
        places = rule.positions(Cells(table)) if rule.stable else random.random(len(table))
        cut = np.quantile(places, 1 - HELD_SHARE, method="higher") if len(places) else math.inf
        sides = np.flatnonzero(places < cut - rule.gap), np.flatnonzero(places >= cut)
        codes = rows.label_rule.encode(table)
        if any(np.count_nonzero(np.bincount(codes[side], weights[side])) < 2 for side in sides):
            return None
        return cls(config, rows, table.take(np.concatenate(sides)), len(sides[0]), scratch)

    def __post_init__(self) -> None:
        self.cells, self._parts = Cells(self.table), {}
        self._codes, self._weights = (
            self.rows.label_rule.encode(self.table),
            row_weights(self.table),
        )
        sides = {"train": self.table[: self.n_fitted], "validation": self.table[self.n_fitted :]}
        for split, table in sides.items():
            (writer := PartWriter(self.scratch, split)).add(table)
            self._parts[split] = as_blocks(self.scratch, writer.close(), self.rows.families)

    def fit(self, families: Sequence[AnyFamily], *, label_aware: bool = False) -> Residuals:
        """The sample under the elastic net on these features that validates best."""
        engine, penalty = ThreadEngine(self.config.compute.n_jobs), Penalty(1.0)
        sample = self.rows.changed(self.scratch, families=tuple(families), parts=self._parts)
        with tempfile.TemporaryDirectory(dir=self.scratch) as folder:
            # Nobody reads a trial's names, so no time goes into masking them.
            store = build_store(sample, Path(folder), engine=engine, mask_personal=False)

            def losses(candidates: Sequence[Candidate]) -> list[float]:
                blocks = store.blocks("validation")
                return [self.loss(margins(blocks, *c.solution.weights)).value for c in candidates]

            rows = StoredRows(store, ["train"], engine)
            with open_solver(rows, penalty, solver_settings(self.config)) as solver:
                problem = Problem(solver, penalty)
                method = Method(START_RATIO, label_aware and problem.label_factors is not None)
                best = Pruner([problem], losses).best(method, _FIRST_C).solution
            blocks = store.blocks("train") + store.blocks("validation")
            return Residuals(
                self._codes, self._weights, margins(blocks, *best.weights), self.n_fitted
            )

    def loss(self, held_margins: np.ndarray) -> Estimate:
        codes, weights = self._codes[self.n_fitted :], self._weights[self.n_fitted :]
        return estimate(Metric.LOG_LOSS, codes, to_probabilities(held_margins), weights)
