"""The two sides of a decision: the model that asks for the alias, and the one that holds it."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import pyarrow as pa

from lassoflow.configs.schema import Config
from lassoflow.datasets.features.fitted import FittedFeaturizer
from lassoflow.datasets.source import Data, open_data
from lassoflow.datasets.splits import SPLITS
from lassoflow.models.model import Model
from lassoflow.tracking.registry.observed import Observed, observe_training
from lassoflow.tracking.registry.profile import DataProfile
from lassoflow.training.budgets import Limits
from lassoflow.training.dataset import Dataset
from lassoflow.training.online.folder import Holdout
from lassoflow.training.online.learner import OnlineLearner
from lassoflow.training.online.published import Published
from lassoflow.training.seen_rows import marks_of, unseen_by


@dataclass(frozen=True)
class NewModel:
    """A model that asks for the alias, with the evidence by which it is judged.

    Attributes
    ----------
    uri : where `model` is logged.
    held_out : gives raw labelled rows that the judged model has not trained on, with the
        given columns too, even if that model has no use for them.
    label_counts, observed : its training rows by label, and all of the run's rows over time.
    marks : hashes of every row that `model` trained on, unless its split rule tells them.
    vocabulary : every feature of the training rows, selected or not.
    judged : stands in for a `model` that went on to learn the held-out rows too.
    forecasts : of an online model; see `DataProfile`.
    over_budget : the size or latency budget that `model` breaks.
    """

    model: Model
    uri: str
    held_out: Callable[[Collection[str]], Iterable[pa.Table]]
    label_counts: Mapping[str, float]
    observed: Observed
    marks: np.ndarray | None = None
    vocabulary: FittedFeaturizer | None = None
    judged: Model | None = None
    over_budget: str | None = None
    forecasts: tuple[np.ndarray, np.ndarray] | None = None


def trained_candidate(
    config: Config, opened: Data, data: Dataset, model: Model, tested: Model, uri: str
) -> NewModel:
    """A training run's winning model. `tested` is that model before any refit."""
    rows, rule = data.ingested, model.origin.split_rule
    # The rule knows nothing of rows that came in files of their own.
    rule_tells = rule.stable and not (config.data.validation or config.data.test)
    refitted = model.origin.trained_on != tested.origin.trained_on

    def marks(trained: Model) -> np.ndarray:
        return marks_of(rule, chain.from_iterable(map(rows.batches, trained.origin.trained_on)))

    tested_marks = None if rule_tells else marks(tested)

    split, read = "test" if rows.parts["test"] else "validation", set(data.sample().column_names)

    def held_out(columns: Collection[str]) -> Iterable[pa.Table]:
        batches = rows.batches(split)
        unread = set(rows.layout.feature_columns).intersection(columns) - read
        if unread and split in opened.splits:
            batches = opened.source(split).batches(read | unread)
        elif unread and rule.stable:
            every = opened.source().batches(read | unread)
            batches = (batch.filter(rule.assign(batch) == SPLITS.index(split)) for batch in every)
        if split in tested.origin.trained_on:  # too few rows to make a stand-in without them
            return []
        if tested_marks is None:
            return batches
        return (batch.filter(unseen_by(tested.origin, tested_marks, batch)) for batch in batches)

    classes = data.target.classes
    weights = np.bincount(data.store.labels("train"), data.store.weights("train"), len(classes))
    return NewModel(
        model,
        uri,
        held_out,
        label_counts=dict(zip(classes, weights.tolist(), strict=True)),
        observed=observe_training(data, opened, config.split.negative_rate),
        marks=marks(model) if refitted else tested_marks,
        vocabulary=data.store.featurizer,
        judged=tested if refitted else None,
        over_budget=Limits.of(config.choice).exceeded_by(model, data.sample),
    )


def online_candidate(
    config: Config,
    learner: OnlineLearner,
    published: Published,
    holdout: Holdout | None,
    observed: Observed,
    uri: str,
) -> NewModel:
    """An update's model. It is judged on `data.test`, or as it was just before the `holdout`."""
    model, lane, marks = published.model, published.lane, learner.all_marks()
    judged = holdout and learner.model(holdout.coefs[lane], holdout.intercepts[lane])

    def held_out(_columns: Collection[str]) -> Iterator[pa.Table]:
        if not config.data.test:
            yield from holdout.tables if holdout else []
            return
        with open_data(config.data, trained=model.origin.layout) as data:
            for batch in data.source("test").batches():
                yield batch.filter(unseen_by(model.origin, marks, batch))

    counts = zip(model.target.classes, learner.class_rows.tolist(), strict=True)
    return NewModel(
        model,
        uri,
        held_out,
        label_counts=dict(counts),
        observed=observed,
        marks=marks,
        forecasts=learner.forecasts(lane),
        judged=replace(judged, threshold=model.threshold) if judged else None,
        over_budget=published.curve.chosen.over_budget,
    )


@dataclass(frozen=True)
class CurrentChampion:
    """The version that holds the alias."""

    version: int
    model: Model
    profile: DataProfile

    def __str__(self) -> str:
        return f"version {self.version}"
