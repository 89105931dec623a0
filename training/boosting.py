"""Trains XGBoost on the features that a linear model selected."""

import json
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
import xgboost

from lassoflow.configs.schema import XgboostConfig
from lassoflow.configs.start import Start
from lassoflow.core.errors import log
from lassoflow.datasets.sampling import thinned
from lassoflow.datasets.targets.interface import Target
from lassoflow.models.model import Model
from lassoflow.models.trees import COLUMNS, Trees, base_margin, with_zeros_in_place
from lassoflow.training.dataset import Dataset
from lassoflow.training.schemes import FoldScheme
from lassoflow.training.settings import BoostSettings

FEATURES_A_SPLIT, LEAST_COLSAMPLE = 200, 0.1
# Every node has a histogram, so features with many values share out so many bins.
ALL_BINS, FEWEST_BINS, MOST_BINS = 65_536, 16, 256
# Trees from scratch either fail their short trial, or win by enough to end the others' early.
RACE_ORDER: tuple[Start, ...] = ("scratch", "linear", "shrunk")
# By start: the rounds of its trial, times the learning rate; and the most that each doubling of
# the rounds is taken to gain, in gains of the last one. On a fitted margin, gains start slowly.
OUTLOOK: dict[Start, tuple[int, float]] = {
    "linear": (2, 2.5),
    "shrunk": (2, 2.5),
    "scratch": (1, 1.25),
}
FEWEST_TRIAL_ROUNDS = 6
# Memory limits the stopping rows to a quarter of the training sample, but to no fewer than this.
FEWEST_STOPPING_ROWS = 1000
WORTHWHILE = 0.002  # the share of the loss that a start must be able to gain
# Rounds are dear on a large matrix. By its non-zeros, the share that more must be able to gain.
LEAST_FURTHER_GAIN = {5e6: 0.0, 15e6: 0.005}
# A first race shows whether trees gain anything. Its sample has so many rows, and so many nats of
# loss, which takes more rows if a class is rare. It pays if it has at most this share of the rows.
SAMPLED_ROWS, SAMPLED_NATS, LARGEST_SAMPLE = 200_000, 80_000, 0.4
# A teacher's predictions have little noise, so small leaves are safe, and no rows stop trees.
TAUGHT = {"min_child_weight": 0.01, "disable_default_eval_metric": True}
TAUGHT_ROUNDS, TAUGHT_COLSAMPLE = 12, 0.6  # the rounds times the learning rate


class Goal(NamedTuple):
    """To go on, a start must be able to reach `loss`, and to gain that share of its own so far.

    If that loss `is_enough`, the start also ends once it has reached it.
    """

    loss: float
    further_gain: float
    is_enough: bool = False


@dataclass(frozen=True)
class TreeRows:
    """Rows as trees see them. Class weights stay out, so probabilities need no correction.

    Trees may only rise with a feature whose entry in `signs` is 1, and only fall if it is -1.
    Given a teacher's `soft_labels`, they learn those.
    """

    target: Target
    features: sp.csr_matrix
    linear_margins: np.ndarray
    labels: np.ndarray
    weights: np.ndarray
    signs: np.ndarray | None = None
    soft_labels: np.ndarray | None = None

    def take(self, rows: np.ndarray) -> "TreeRows":
        arrays = self.features, self.linear_margins, self.labels, self.weights
        features, margins, labels, weights = (array[rows] for array in arrays)
        soft_labels = None if self.soft_labels is None else self.soft_labels[rows]
        return TreeRows(self.target, features, margins, labels, weights, self.signs, soft_labels)

    def strongest(self, count: int) -> np.ndarray:
        """The features, rising, whose variance the label's strata explain best."""
        X, strata = self.features.astype(np.float64), self.target.strata(self.labels)
        sizes = np.bincount(strata)
        sums = (sp.eye(len(sizes), format="csr")[strata].T @ X).toarray()
        offsets = sums.sum(axis=0) ** 2 / sizes.sum()
        between = (1 / np.maximum(sizes, 1)) @ sums**2 - offsets
        overall = np.ravel(X.power(2).sum(axis=0)) - offsets
        return np.sort(np.argsort(-between / np.maximum(overall, 1e-12), kind="stable")[:count])

    def only(self, columns: np.ndarray) -> "TreeRows":
        signs = None if self.signs is None else self.signs[columns]
        return replace(self, features=self.features[:, columns], signs=signs)

    def matrix(self, n_jobs: int | None) -> xgboost.DMatrix:
        labels, weights = self.target.responses(self.labels, self._even_weights)
        if not self.target.classes:  # `derivatives` reads them, and they may not fit in float32
            labels = np.zeros(len(labels))
        if self.signs is None:
            features, missing = self.features, 0.0
        else:  # no constraint binds a missing value, so the zeros are spelt out
            features, missing = _with_stored_zeros(self.features, self.signs != 0), np.nan
        return xgboost.DMatrix(features, labels, weight=weights, missing=missing, nthread=n_jobs)

    @cached_property
    def _even_weights(self) -> np.ndarray:
        """XGBoost's regularisation assumes weights near 1."""
        return self.weights / self.weights.mean()

    def derivatives(self, margins: np.ndarray, _matrix: object) -> tuple[np.ndarray, np.ndarray]:
        """XGBoost's objective, where it has none of its own."""
        scores = margins.astype(np.float64).reshape(len(self.labels), -1)
        labels = self.labels if self.soft_labels is None else self.soft_labels
        slopes, curvatures = self.target.residuals(labels, scores, self._even_weights)
        return -slopes.T, curvatures.T

    def loss(self, margins: np.ndarray) -> float:
        """At these margins, in the user's units."""
        target, predictions = self.target, self.target.inverse_link(margins)
        return target.estimate(target.loss_metric, self.labels, predictions, self.weights).value


def _with_stored_zeros(features: sp.csr_matrix, marked: np.ndarray) -> sp.csr_matrix:
    least = np.finfo(np.float32).tiny  # a sum of matrices would drop a zero
    row = sp.csr_matrix(marked * least, dtype=np.float32)
    filled = features + row[np.zeros(features.shape[0], int)]
    filled.data[filled.data == least] = 0
    return filled


def tree_rows(
    linear: Model,
    data: Dataset,
    keep: dict[str, np.ndarray],
    taught: Mapping[str, np.ndarray] | None = None,
) -> TreeRows:
    """The rows that `keep` marks in each split, with any predictions that are `taught`."""

    def kept(of: Callable[[str], np.ndarray]) -> np.ndarray:
        return np.concatenate([of(split)[marks] for split, marks in keep.items()])

    parts = (data.map_batches(linear.tree_inputs, split, marks) for split, marks in keep.items())
    features, margins = zip(*chain.from_iterable(parts), strict=True)
    target, labels, soft_labels = linear.target, kept(data.store.labels), None
    if taught:
        soft_labels = target.soft_labels(labels, kept(taught.__getitem__))
    rows = sp.vstack(features, format="csr"), np.concatenate(margins), labels
    return TreeRows(target, *rows, kept(data.store.weights), linear.tree_signs, soft_labels)


def training_sample(
    linear: Model,
    data: Dataset,
    most: int,
    seed: int,
    seen: np.ndarray | None = None,
    taught: Mapping[str, np.ndarray] | None = None,
) -> TreeRows:
    """At most so many of the rows in the splits that `linear` trained on, or of those `seen`."""
    sizes = {split: len(data.store.labels(split)) for split in linear.origin.trained_on}
    marks = thinned(np.ones(sum(sizes.values()), bool) if seen is None else seen, most, seed)
    by_split = np.split(marks, np.cumsum(list(sizes.values()))[:-1])
    return tree_rows(linear, data, dict(zip(sizes, by_split, strict=True)), taught)


class Grower:
    """Grows trees from any start on the same rows, whose matrix it builds once.

    Given `stopping` rows, it keeps as many trees as gave those the least loss. Further
    `parameters` go to XGBoost.
    """

    def __init__(
        self,
        boost: BoostSettings,
        n_jobs: int | None,
        rows: TreeRows,
        stopping: TreeRows | None = None,
        **parameters: float,
    ) -> None:
        settings = boost.xgboost
        self._settings, self._columns = settings, None
        if rows.features.shape[1] > settings.max_features:
            self._columns = columns = rows.strongest(settings.max_features)
            rows, stopping = rows.only(columns), stopping and stopping.only(columns)
        features = rows.features
        n_varied = np.count_nonzero(np.bincount(features.indices[features.data != 1]))
        widest = 1 if rows.soft_labels is None else TAUGHT_COLSAMPLE
        colsample = min(widest, max(LEAST_COLSAMPLE, FEATURES_A_SPLIT / features.shape[1]))
        self._parameters = rows.target.xgboost_objective | {
            "learning_rate": settings.learning_rate,
            "max_depth": settings.max_depth,
            "subsample": settings.subsample,
            "colsample_bynode": settings.colsample or colsample,
            "max_bin": min(max(ALL_BINS // max(int(n_varied), 1), FEWEST_BINS), MOST_BINS),
            "seed": boost.seed,
            "nthread": n_jobs or 0,
            **({} if rows.soft_labels is None else TAUGHT),
            **parameters,
        }
        if rows.signs is not None:
            self._parameters["monotone_constraints"] = tuple(rows.signs.tolist())
        self._sets = [(part.matrix(n_jobs), part) for part in (rows, stopping) if part]
        self._units = rows.target.units
        self._is_custom = rows.soft_labels is not None or "objective" not in self._parameters

    def grow(self, start: Start, rounds: int, goal: Goal | None = None) -> tuple[Trees, float]:
        """The trees, and their loss on the stopping rows. It gives up a goal out of its reach."""
        for matrix, rows in self._sets:
            margin = base_margin(start, rows.linear_margins, self._units)
            matrix.set_base_margin(np.empty(0) if margin is None else margin)
        training, *stopping = (matrix for matrix, _ in self._sets)
        follower = _Follower(start, self._settings, goal, self._latest_loss if stopping else None)
        booster = xgboost.train(
            self._parameters,
            training,
            rounds,
            evals=[(matrix, "stopping") for matrix in stopping],
            obj=self._sets[0][1].derivatives if self._is_custom else None,
            verbose_eval=False,
            callbacks=[follower],
        )
        losses = follower.losses
        booster = booster[: int(np.argmin(losses)) + 1] if losses else booster
        if (signs := self._sets[0][1].signs) is not None:
            booster = with_zeros_in_place(booster, signs != 0)
        if self._columns is not None:
            booster.set_attr(**{COLUMNS: json.dumps(self._columns.tolist())})
        return Trees(booster, start, self._units), min(losses, default=math.inf)

    def _latest_loss(self, booster: xgboost.Booster, logged: Any) -> float:
        if not self._is_custom:
            return next(iter(logged["stopping"].values()))[-1]
        matrix, rows = self._sets[1]
        margins = booster.predict(matrix, output_margin=True).astype(np.float64)
        return rows.loss(self._units.users_margins(margins))


def taught_rounds(settings: XgboostConfig) -> int:
    return min(settings.rounds, math.ceil(TAUGHT_ROUNDS / settings.learning_rate))


def taught_trees(
    boost: BoostSettings,
    data: Dataset,
    linear: Model,
    n_rows: int,
    taught: Mapping[str, np.ndarray],
) -> list[Trees]:
    """Trees from each start that learn a teacher's predictions."""
    rows, settings = training_sample(linear, data, n_rows, boost.seed, taught=taught), boost.xgboost
    grower, starts = Grower(boost, data.compute.n_jobs, rows), dict.fromkeys(settings.starts)
    return [grower.grow(start, taught_rounds(settings))[0] for start in starts]


def trial_rows(
    settings: XgboostConfig, target: Target, linear_loss: float, most_rows: int
) -> int | None:
    """The size of a sample that shows whether trees gain anything, if one pays."""
    nats = linear_loss / target.loss_unit(linear_loss) if linear_loss else 0.0
    sampled = max(SAMPLED_ROWS, SAMPLED_NATS / nats) if nats else math.inf
    # Trees from scratch have more to learn, so a sample says too little of them alone.
    has_trial = settings.drop_hopeless and "linear" in settings.starts
    return int(sampled) if has_trial and sampled <= LARGEST_SAMPLE * most_rows else None


def raced_trees(
    boost: BoostSettings,
    data: Dataset,
    linear: Model,
    n_rows: int,
    stopping_marks: np.ndarray,
    *,
    is_trial: bool = False,
) -> list[Trees]:
    """Trees from each start in turn, which the marked validation rows stop.

    The best start so far sets the loss that the next must reach. A trial gives no trees if a start
    does reach it, since they then deserve more rows.
    """
    settings, rows = boost.xgboost, training_sample(linear, data, n_rows, boost.seed)
    marks = thinned(stopping_marks, max(n_rows // 4, FEWEST_STOPPING_ROWS), boost.seed)
    stopping = tree_rows(linear, data, {"validation": marks})
    grower, found = Grower(boost, data.compute.n_jobs, rows, stopping), []
    to_beat, gains = stopping.loss(stopping.linear_margins), LEAST_FURTHER_GAIN
    further = 0.0 if is_trial else float(np.interp(rows.features.nnz, [*gains], [*gains.values()]))
    for start in (start for start in RACE_ORDER if start in settings.starts):
        goal = Goal((1 - WORTHWHILE) * to_beat, further, is_trial)
        trees, loss = grower.grow(start, settings.rounds, goal if settings.drop_hopeless else None)
        if is_trial and loss <= goal.loss:
            return []
        to_beat = min(to_beat, loss)
        found.append(trees)
    return found


def cross_validated_trees(
    boost: BoostSettings,
    data: Dataset,
    scheme: FoldScheme,
    linear: Model,
    fold_models: Sequence[Model],
) -> Iterator[tuple[Trees, np.ndarray]]:
    """For each start: trees on all rows, as many as the folds needed, and the folds' predictions.

    The linear margin has seen a fold's stopping rows, so trees that start on it may grow too long.
    The held-out rows then show that.
    """
    lessons, models = data.lessons, [linear, *fold_models]
    taught = (lessons.predictions(at) if lessons else None for at in range(len(models)))
    everything, *by_fold = (
        training_sample(model, data, len(scheme.labels), boost.seed, taught=own)
        for model, own in zip(models, taught, strict=True)
    )
    starts, n_jobs = list(dict.fromkeys(boost.xgboost.starts)), data.compute.n_jobs
    most = taught_rounds(boost.xgboost) if lessons else boost.xgboost.rounds
    rounds: dict[Start, list[int]] = {start: [] for start in starts}
    predictions: dict[Start, list[np.ndarray]] = {start: [] for start in starts}
    for (train, held), rows in zip(scheme.outer, by_fold, strict=True):
        parts = map(rows.take, [train] if lessons else scheme.draw(train)[-1])
        grower = Grower(boost, n_jobs, *parts) if rows.features.shape[1] else None
        for start in starts:
            margins = rows.linear_margins[held]
            if grower:
                trees, _ = grower.grow(start, most)
                margins = trees.margins(rows.features[held], margins)
                rounds[start].append(trees.rounds)
            predictions[start].append(rows.target.inverse_link(margins))
    grower = Grower(boost, n_jobs, everything)
    for start in starts:
        trees, _ = grower.grow(start, int(np.median(rounds[start] or 1)))
        yield trees, np.concatenate(predictions[start])


class _Follower(xgboost.callback.TrainingCallback):
    """Shows progress, and ends the boosting once it has stalled or cannot reach its goal."""

    def __init__(
        self,
        start: Start,
        settings: XgboostConfig,
        goal: Goal | None,
        measure: Callable[[Any, Any], float] | None,
    ) -> None:
        self._start, self._settings, self._goal, self._measure = start, settings, goal, measure
        trial, self._growth = OUTLOOK[start]
        self._trial = max(FEWEST_TRIAL_ROUNDS, round(trial / settings.learning_rate))
        self.losses: list[float] = []

    def after_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
        log.info(f"xgboost: round {epoch + 1} from {self._start}", extra={"transient": True})
        if not self._measure:
            return False
        self.losses.append(self._measure(model, evals_log))
        if self._goal and self._goal.is_enough and self.losses[-1] <= self._goal.loss:
            return True
        return self._is_hopeless() or epoch - int(np.argmin(self.losses)) >= self._settings.patience

    def _is_hopeless(self) -> bool:
        if not self._goal or len(losses := self.losses) < self._trial:
            return False
        gain = min(losses[: len(losses) // 2]) - min(losses)
        doublings = math.log2(self._settings.rounds / len(losses))
        needed = min(self._goal.loss, (1 - self._goal.further_gain) * min(losses))
        return min(losses) - self._growth * doublings * gain > needed
