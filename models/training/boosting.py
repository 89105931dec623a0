"""Trains XGBoost on the features that a linear model selected."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse as sp
import xgboost

from lassoflow.configs.schema import Config, Start
from lassoflow.core.errors import log
from lassoflow.models.model import Model
from lassoflow.models.training.dataset import Dataset
from lassoflow.models.training.outer_loop import OuterLoop
from lassoflow.models.trees import COLUMNS, Trees, base_margin
from lassoflow.solvers.evaluation.metrics import to_probabilities

FEATURES_A_SPLIT, LEAST_COLSAMPLE = 200, 0.1
# Every node has a histogram, so features with many values share out so many bins.
ALL_BINS, FEWEST_BINS, MOST_BINS = 65_536, 16, 256


@dataclass(frozen=True)
class TreeRows:
    """Rows as trees see them. Class weights stay out, so probabilities need no correction."""

    features: sp.csr_matrix
    linear_margins: np.ndarray
    labels: np.ndarray
    weights: np.ndarray

    def take(self, rows: np.ndarray) -> "TreeRows":
        arrays = self.features, self.linear_margins, self.labels, self.weights
        return TreeRows(*(array[rows] for array in arrays))

    def strongest(self, count: int) -> np.ndarray:
        """The features, rising, whose variance the classes explain best."""
        X, sizes = self.features.astype(np.float64), np.bincount(self.labels)
        sums = (sp.eye(len(sizes), format="csr")[self.labels].T @ X).toarray()
        offsets = sums.sum(axis=0) ** 2 / sizes.sum()
        between = (1 / np.maximum(sizes, 1)) @ sums**2 - offsets
        overall = np.ravel(X.power(2).sum(axis=0)) - offsets
        return np.sort(np.argsort(-between / np.maximum(overall, 1e-12), kind="stable")[:count])

    def only(self, columns: np.ndarray) -> "TreeRows":
        return replace(self, features=self.features[:, columns])

    def matrix(self, start: Start, n_jobs: int | None) -> xgboost.DMatrix:
        return xgboost.DMatrix(
            self.features,
            self.labels,
            # XGBoost's regularisation assumes weights near 1.
            weight=self.weights / self.weights.mean(),
            base_margin=base_margin(start, self.linear_margins),
            missing=0.0,
            nthread=n_jobs,
        )


def tree_rows(linear: Model, data: Dataset, keep: dict[str, np.ndarray]) -> TreeRows:
    """The rows that `keep` marks in each split."""
    features, margins = [], []
    for split, marks in keep.items():
        for batch in _marked(data.ingested.batches(split), marks):
            features.append(linear.tree_featurizer.transform(batch))
            margins.append(linear.linear_margins(batch))
    return TreeRows(
        sp.vstack(features, format="csr"),
        np.concatenate(margins),
        np.concatenate([data.store.labels(split)[marks] for split, marks in keep.items()]),
        np.concatenate([data.store.weights(split)[marks] for split, marks in keep.items()]),
    )


def thinned(marks: np.ndarray, most: int, seed: int) -> np.ndarray:
    """At most so many of the marks, drawn at random."""
    kept = np.zeros(len(marks), bool)
    kept[np.random.default_rng(seed).permutation(np.flatnonzero(marks))[:most]] = True
    return kept


def training_sample(linear: Model, data: Dataset, most: int, seed: int) -> TreeRows:
    """At most so many of the rows that `linear` trained on."""
    sizes = {split: len(data.store.labels(split)) for split in linear.origin.trained_on}
    marks = thinned(np.ones(sum(sizes.values()), bool), most, seed)
    by_split = np.split(marks, np.cumsum(list(sizes.values()))[:-1])
    return tree_rows(linear, data, dict(zip(sizes, by_split, strict=True)))


def grow_trees(
    config: Config, start: Start, rows: TreeRows, rounds: int, stopping: TreeRows | None = None
) -> Trees:
    """Up to `rounds` trees; given `stopping` rows, as many as gave them the least loss."""
    settings, n_jobs = config.xgboost, config.compute.n_jobs
    n_outputs, columns = rows.linear_margins.shape[1], None
    if rows.features.shape[1] > settings.max_features:
        columns = rows.strongest(settings.max_features)
        rows, stopping = rows.only(columns), stopping and stopping.only(columns)
    n_varied = int(np.bincount(rows.features.indices[rows.features.data != 1]).astype(bool).sum())
    objective: dict[str, Any] = {"objective": "binary:logistic"}
    if n_outputs > 1:
        objective = {"objective": "multi:softprob", "num_class": n_outputs}
    colsample = min(1, max(LEAST_COLSAMPLE, FEATURES_A_SPLIT / rows.features.shape[1]))
    parameters = objective | {
        "learning_rate": settings.learning_rate,
        "max_depth": settings.max_depth,
        "subsample": settings.subsample,
        "colsample_bynode": settings.colsample or colsample,
        "max_bin": min(max(ALL_BINS // max(n_varied, 1), FEWEST_BINS), MOST_BINS),
        "seed": config.seed,
        "nthread": n_jobs or 0,
    }
    booster = xgboost.train(
        parameters,
        rows.matrix(start, n_jobs),
        rounds,
        evals=[(stopping.matrix(start, n_jobs), "stopping")] if stopping else None,
        early_stopping_rounds=settings.patience if stopping else None,
        verbose_eval=False,
        callbacks=[_Progress(start)],
    )
    booster = booster[: booster.best_iteration + 1] if stopping else booster
    if columns is not None:
        booster.set_attr(**{COLUMNS: json.dumps(columns.tolist())})
    return Trees(booster, start)


def cross_validated_trees(
    config: Config, outer: OuterLoop, linear: Model
) -> Iterator[tuple[Trees, np.ndarray]]:
    """For each start: trees on all rows, as many as the folds needed, and the folds' predictions.

    The linear margin has seen a fold's stopping rows, so trees that start on it may grow too long.
    The held-out rows then show that.
    """
    data, folding = outer.problem.data, outer.folding
    everything, *by_fold = (
        training_sample(model, data, len(folding.codes), config.seed)
        for model in [linear, *outer.models()]
    )
    for start in dict.fromkeys(config.xgboost.starts):
        rounds, chances = [], []
        for (train, held), rows in zip(folding.outer, by_fold, strict=True):
            margins = rows.linear_margins[held]
            if rows.features.shape[1]:
                grown, stopping = map(rows.take, folding.draw(train)[-1])
                trees = grow_trees(config, start, grown, config.xgboost.rounds, stopping)
                margins = trees.margins(rows.features[held], margins)
                rounds.append(trees.rounds)
            chances.append(to_probabilities(margins))
        trees = grow_trees(config, start, everything, int(np.median(rounds or 1)))
        yield trees, np.concatenate(chances)


def _marked(batches: Iterable[pa.Table], marks: np.ndarray) -> Iterator[pa.Table]:
    offset = 0
    for batch in batches:
        keep = marks[offset : offset + batch.num_rows]
        offset += batch.num_rows
        if keep.any():
            yield batch if keep.all() else batch.filter(pa.array(keep))


class _Progress(xgboost.callback.TrainingCallback):
    def __init__(self, start: Start) -> None:
        self._start = start

    def after_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
        log.info(f"xgboost: round {epoch + 1} from {self._start}", extra={"transient": True})
        return False
