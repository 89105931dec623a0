"""A model that asks for the `champion` alias, with the evidence by which it is judged."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pyarrow as pa

from lassoflow.configs.schema import Config
from lassoflow.datasets import FittedFeaturizer
from lassoflow.models.model import Model
from lassoflow.tasks.budgets import exceeded_budget
from lassoflow.tasks.data import Dataset
from lassoflow.tasks.registry.seen_rows import marks_of, unseen_by


@dataclass(frozen=True)
class Candidate:
    """
    Attributes
    ----------
    uri : where `model` is logged.
    held_out : gives raw labelled rows that the judged model has not trained on.
    label_counts : training rows by label.
    marks : of every row that `model` trained on, unless its split rule tells them.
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
    """A training run's champion. `tested` is that model before any refit."""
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
        over_budget=exceeded_budget(model, config.choice, data),
    )
