"""The two sides of a decision: the model that asks for the alias, and the one that holds it."""

import json
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
import xxhash

from lassoflow.configs.schema import Config
from lassoflow.datasets.features.fitted import FittedFeaturizer
from lassoflow.datasets.source import open_data
from lassoflow.datasets.splits import distinct_keys
from lassoflow.models.model import Model
from lassoflow.tracking.registry.observed import Observed, observe_training
from lassoflow.tracking.registry.profile import DataProfile, StandIn
from lassoflow.tracking.registry.run_rows import RunRows, end_of_day
from lassoflow.training.budgets import Limits
from lassoflow.training.curve import Figures, Scored
from lassoflow.training.online.folder import Holdout
from lassoflow.training.online.learner import OnlineLearner
from lassoflow.training.online.published import Published
from lassoflow.training.seen_rows import LearnedRows, newest_time, unseen_by


@dataclass(frozen=True)
class Remakable:
    """A training run's rows, and a maker of its model from those that lie before a time."""

    rows: RunRows
    before: Callable[[float], Model]


@dataclass(frozen=True)
class NewModel:
    """A model that asks for the alias, with the evidence by which it is judged.

    Attributes
    ----------
    uri : where `model` is logged.
    held_out : gives raw labelled rows that the judged model has not trained on, with the
        given columns too, even if that model has no use for them.
    label_counts, observed : its training rows by label, and all of the run's rows over time.
    reported : the rows behind the figures that its run reports.
    reports_held_out : whether those are the `held_out` rows, under the judged model.
    vocabulary : every feature of the training rows, selected or not.
    judged : stands in for a `model` that went on to learn the held-out rows too.
    learned, marks, stand_in, forecasts, label_mean : for its profile; see `DataProfile`.
    over_budget : the size or latency budget that `model` breaks.
    run : None for an online model.
    """

    model: Model
    uri: str
    held_out: Callable[[Collection[str]], Iterable[pa.Table]]
    label_counts: Mapping[str, float]
    observed: Observed
    reported: Scored
    reports_held_out: bool = False
    vocabulary: FittedFeaturizer | None = None
    judged: Model | None = None
    learned: LearnedRows | None = None
    marks: np.ndarray | None = None
    stand_in: StandIn | None = None
    forecasts: tuple[np.ndarray, np.ndarray] | None = None
    label_mean: float | None = None
    over_budget: str | None = None
    run: Remakable | None = None


def trained_candidate(
    config: Config, run: Remakable, model: Model, judged: Model, reported: Scored, uri: str
) -> NewModel:
    """A training run's winning model. `judged` is that model without the held-out rows."""
    rows, data, splits = run.rows, run.rows.data, model.origin.trained_on
    learned, rule = LearnedRows.of(data, splits, rows.glances), rows.rule
    is_apart = splits != judged.origin.trained_on
    stand_in = StandIn(judged, None) if is_apart else None
    if not rows.has_test_file and rows.can_learn_before(start := rows.judged_from):
        if is_apart and rule.method == "time":
            stand_in = StandIn(
                judged, newest_time(rows.glances[s] for s in judged.origin.trained_on)
            )
        elif rule.method != "time":  # `judged` has seen other rows of every day
            stand_in = StandIn(run.before(start), rows.last_before(start))
    compared = (stand_in.model if stand_in else model).origin.trained_on
    # The rule knows nothing of rows that came in files of their own.
    rule_tells = rule.stable and not (config.data.validation or config.data.test)
    # Too few rows may leave no way to make a model without the held-out ones.
    has_learned_all = rows.held_out_split in judged.origin.trained_on
    if not len(reported.labels) and "validation" in data.scheme.unseen:
        reported = data.score(judged, "validation")
    classes, constant = data.target.classes, data.constant(splits).tolist()
    return NewModel(
        model,
        uri,
        (lambda _: []) if has_learned_all else partial(rows.of_split, rows.held_out_split),
        label_counts=dict(zip(classes, constant, strict=False)),
        label_mean=None if classes else constant[0],
        observed=observe_training(rows, config.split.negative_rate),
        reported=reported,
        reports_held_out=rows.held_out_split in data.scheme.unseen,
        vocabulary=data.store.featurizer,
        judged=judged if is_apart else None,
        learned=learned,
        marks=None
        if rule_tells
        else distinct_keys((rows.glances[s].marks for s in compared), np.uint32),
        stand_in=stand_in,
        over_budget=Limits.of(config.choice).exceeded_by(model, data.sample),
        run=run,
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
        reported=published.scored,
        marks=marks,
        forecasts=learner.forecasts(lane),
        judged=replace(judged, threshold=model.threshold) if judged else None,
        over_budget=published.curve.chosen.over_budget,
    )


@dataclass(frozen=True)
class CurrentChampion:
    """The version that holds the alias. `reported` holds the test figures of its run."""

    version: int
    model: Model
    profile: DataProfile
    reported: Figures

    def __str__(self) -> str:
        return f"version {self.version}"

    def learned_until(self, rows: RunRows) -> float | None:
        """The time of those rows after which it has learned nothing, if that is known."""
        learned = self.profile.learned
        until = rows.as_own_time(learned.until if learned else None, self.model.origin.split_rule)
        return self.data_until(rows) if until is None else until

    def data_until(self, rows: RunRows) -> float | None:
        """The time of those rows at which its data ended, if that is known."""
        usual, rule = self.profile.baseline, rows.rule
        if usual.newest is None or not rule.time_column:
            return None
        if rule.dates:
            return None if usual.clock else end_of_day(usual.newest)
        return usual.newest if usual.clock == rule.time_column else None

    def has_memorised_days(self, rows: RunRows) -> bool:
        """Whether it could read the rows' time, and was never judged on times that were new."""
        is_by_time = self.model.origin.split_rule.method == "time" or self.model.is_online
        return not is_by_time and rows.rule.time_column in self.model.featurizer.input_columns


def digest_of(model: Model) -> str:
    """A hash of the model, which is equal for two runs on the same data and settings."""
    digest = xxhash.xxh3_64(json.dumps([model.feature_names, model.threshold]).encode())
    for part in model.weights.tobytes(), model.intercepts.tobytes():
        digest.update(part)
    digest.update(model.trees.to_bytes() if model.trees else b"")
    return digest.hexdigest()
