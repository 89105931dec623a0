"""Compares a candidate for the `champion` alias with its holder: in quality, and for drift."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from lassoflow.configs.schema import Config
from lassoflow.core.errors import InputError
from lassoflow.datasets import FittedFeaturizer
from lassoflow.datasets.ingestion.routing import row_weights
from lassoflow.datasets.source import open_data
from lassoflow.models.curve import Scored
from lassoflow.models.model import Model
from lassoflow.models.online.feed import Published
from lassoflow.models.online.folder import Holdout
from lassoflow.models.online.learner import OnlineLearner
from lassoflow.models.seen_rows import marks_of, unseen_by
from lassoflow.models.training.budgets import exceeded_budget
from lassoflow.models.training.problem import Dataset
from lassoflow.tracking.registry.profile import Profile


@dataclass(frozen=True)
class Candidate:
    """A model that asks for the alias, with the evidence by which it is judged.

    Attributes
    ----------
    uri : where `model` is logged.
    held_out : gives raw labelled rows that the judged model has not trained on.
    label_counts : training rows by label.
    marks : hashes of every row that `model` trained on, unless its split rule tells them.
    vocabulary : every feature of the training rows, selected or not.
    judged : stands in for a `model` that went on to learn the held-out rows too.
    over_budget : the size or latency budget that `model` breaks.
    """

    model: Model
    uri: str
    held_out: Callable[[], Iterable[pa.Table]]
    label_counts: Mapping[str, float]
    marks: np.ndarray | None = None
    vocabulary: FittedFeaturizer | None = None
    judged: Model | None = None
    over_budget: str | None = None


def trained_candidate(
    config: Config, data: Dataset, model: Model, tested: Model, uri: str
) -> Candidate:
    """A training run's winning model. `tested` is that model before any refit."""
    rows, rule = data.ingested, model.origin.split_rule
    # The rule knows nothing of rows that came in files of their own.
    rule_tells = rule.stable and not (config.data.validation or config.data.test)
    refitted = model.origin.trained_on != tested.origin.trained_on

    def marks(trained: Model) -> np.ndarray:
        return marks_of(rule, chain.from_iterable(map(rows.batches, trained.origin.trained_on)))

    tested_marks = None if rule_tells else marks(tested)

    def held_out() -> Iterable[pa.Table]:
        batches = rows.batches("test" if rows.parts["test"] else "validation")
        if tested_marks is None:
            return batches
        return (batch.filter(unseen_by(tested.origin, tested_marks, batch)) for batch in batches)

    classes = data.store.classes
    weights = np.bincount(data.store.labels("train"), data.store.weights("train"), len(classes))
    return Candidate(
        model,
        uri,
        held_out,
        label_counts=dict(zip(classes, weights.tolist(), strict=True)),
        marks=marks(model) if refitted else tested_marks,
        vocabulary=data.store.featurizer,
        judged=tested if refitted else None,
        over_budget=exceeded_budget(model, config.choice, data.sample),
    )


def online_candidate(
    config: Config, learner: OnlineLearner, published: Published, holdout: Holdout | None, uri: str
) -> Candidate:
    """An update's model. It is judged on `data.test`, or as it was just before the `holdout`."""
    model, lane, marks = published.model, published.lane, learner.all_marks()
    judged = holdout and learner.model(holdout.coefs[lane], holdout.intercepts[lane])

    def held_out() -> Iterator[pa.Table]:
        if not config.data.test:
            yield from holdout.tables if holdout else []
            return
        with open_data(config.data, trained=model.origin.layout) as data:
            for batch in data.source("test").batches():
                yield batch.filter(unseen_by(model.origin, marks, batch))

    counts = zip(model.origin.label_rule.classes, learner.class_rows.tolist(), strict=True)
    return Candidate(
        model,
        uri,
        held_out,
        label_counts=dict(counts),
        marks=marks,
        judged=replace(judged, threshold=model.threshold) if judged else None,
        over_budget=published.curve.chosen.over_budget,
    )


@dataclass(frozen=True)
class CurrentChampion:
    """The version that holds the alias."""

    version: int
    model: Model
    profile: Profile


@dataclass(frozen=True)
class Verdict:
    passed: bool
    reason: str
    figures: dict[str, float] = field(default_factory=dict)


def compare(config: Config, candidate: Candidate, holder: CurrentChampion) -> Verdict:
    them, metric = f"version {holder.version}", config.choice.metric
    if difference := _difference_in_task(candidate.model, holder.model):
        return Verdict(False, f"{them} {difference}; set registry.name for another task")
    try:
        scored = _on_shared_rows(candidate, holder)
    except InputError as cause:
        return Verdict(False, f"{them} cannot score this run's rows: {cause}")
    count, needed = np.count_nonzero(scored[0].weights), config.registry.min_rows
    if count < needed:
        found = f"only {count} rows (registry.min_rows is {needed})" if count else "no rows"
        return Verdict(False, f"there are {found} that neither it nor {them} trained on")
    new, old = (rows.estimate(config.choice) for rows in scored)
    if math.isnan(new.value) or math.isnan(old.value):
        return Verdict(False, f"{metric} is undefined on the {count:,} rows neither trained on")
    error = new.paired_error(old)
    passed = not old.beats(new, config.registry.tolerance)
    reason = (
        f"it is {'no worse' if passed else 'worse'} than {them}, with {metric} {new.value:.4f} "
        f"against {old.value:.4f} (paired error {error:.2g}) on {count:,} rows neither trained on"
    )
    if candidate.judged:
        reason += ", scored before it learned those rows too"
    figures = {"newcomer": new.value, "holder": old.value, "paired_error": error}
    figures["rows"] = float(count)
    return Verdict(passed, reason, figures)


def _difference_in_task(newcomer: Model, holder: Model) -> str | None:
    new, old = newcomer.origin.layout, holder.origin.layout
    if new.is_sparse != old.is_sparse or (new.format == "vw") != (old.format == "vw"):
        return f"reads {old.format} data"
    if newcomer.origin.label_rule.classes != holder.origin.label_rule.classes:
        return "predicts other classes"
    if new.label != old.label:
        return f"predicts the column {old.label!r}"
    return None


def _on_shared_rows(candidate: Candidate, holder: CurrentChampion) -> list[Scored]:
    """The newcomer's scores, then the holder's."""
    _check_recognisable(candidate.model, holder.model)
    models = [candidate.judged or candidate.model, holder.model]
    labels, weights = [np.empty(0, np.int32)], [np.empty(0)]
    scores = [[np.empty((0, len(model.classes)))] for model in models]
    for batch in candidate.held_out():
        codes = candidate.model.origin.label_rule.encode(batch)
        keep = (codes >= 0) & unseen_by(holder.model.origin, holder.profile.marks, batch)
        if keep.any():
            shared = batch.filter(keep)
            labels.append(codes[keep])
            weights.append(row_weights(shared))
            for model, parts in zip(models, scores, strict=True):
                parts.append(model.batch_proba(shared))
    return [
        Scored(np.concatenate(labels), np.vstack(parts), np.concatenate(weights), model.threshold)
        for model, parts in zip(models, scores, strict=True)
    ]


def _check_recognisable(newcomer: Model, holder: Model) -> None:
    """A row that lost a column has another hash, and would pass for one that the holder never saw.

    In JSON Lines an absent key is an empty cell, which no hash counts.
    """
    rule, layout = holder.origin.split_rule, newcomer.origin.layout
    if rule.key is None and not layout.is_sparse and layout.format != "jsonl":
        for name in rule.columns:
            if name not in layout.columns:
                raise InputError(f"without the column {name!r} its training rows cannot be told")


SAMPLED_ROWS = 20_000
LISTED_FEATURES = 100


@dataclass(frozen=True)
class Drift:
    """`details` is keyed by users' text, which MLflow may refuse as metric names."""

    figures: dict[str, float]
    details: dict[str, Any]


def measure_drift(candidate: Candidate, profile: Profile, holder: CurrentChampion) -> Drift:
    new_rates, old_rates = profile.label_rates, holder.profile.label_rates
    changes = [abs(new_rates.get(k, 0) - old_rates.get(k, 0)) for k in new_rates | old_rates]
    figures = {"label_shift": sum(changes) / 2}
    if len(classes := candidate.model.origin.label_rule.classes) == 2 and classes[1] in old_rates:
        figures["label_rate"] = new_rates.get(classes[1], 0)
        figures["holder_label_rate"] = old_rates[classes[1]]

    # Some terms are new on any held-out rows, so the newcomer's own rate is the yardstick.
    unseen = _unseen_terms(holder.profile, candidate)
    for name, counts in (
        ("unseen_rate", unseen),
        ("own_unseen_rate", _unseen_terms(profile, candidate)),
    ):
        if counts:
            missing, total = map(sum, zip(*counts.values(), strict=True))
            figures[name] = missing / total

    new, old = set(candidate.model.feature_names), set(holder.model.feature_names)
    figures["feature_overlap"] = len(new & old) / len(new | old) if new | old else 1.0
    details = {
        "holder": holder.version,
        "label_rates": {"newcomer": new_rates, "holder": old_rates},
        "unseen_rates": {title: missing / total for title, (missing, total) in unseen.items()},
        "features_gained": sorted(new - old)[:LISTED_FEATURES],
        "features_lost": sorted(old - new)[:LISTED_FEATURES],
    }
    return Drift(figures, figures | details)


def _unseen_terms(profile: Profile, candidate: Candidate) -> dict[str, tuple[int, int]]:
    try:
        return profile.unseen_terms(_sample(candidate)) if profile.families else {}
    except InputError:  # a column changed its kind, which the comparison reports
        return {}


def _sample(candidate: Candidate) -> Iterator[pa.Table]:
    """Evenly spaced, since rows are often in order of time."""
    stride = sum(batch.num_rows for batch in candidate.held_out()) // SAMPLED_ROWS + 1
    return (b.take(list(range(0, len(b), stride))) for b in candidate.held_out() if len(b))
