"""Rules that are made by hand, and featurizers that hold them."""

import numpy as np
import pyarrow as pa

from lassoflow.datasets.features.categories import Categories, Field, number_columns
from lassoflow.datasets.features.definitions import Definitions
from lassoflow.datasets.features.fitted import FittedFeaturizer, Vocabulary
from lassoflow.datasets.features.rules import RULE_KEY, Check, Rule

# As float32, 0.7 is a little less and 0.3 a little more. The others are values that rows have.
EDGES = (0.0, 0.3, 0.7, 1.0, 3.0, 12.5)


def checks_for(featurizer):
    """By field, a check of every value that the features name, and of numbers at many edges."""
    found = {}
    for family, _, operands in featurizer.operands():
        if isinstance(family, Categories):
            for field, operand in zip(family.fields, operands, strict=True):
                values = sorted({b"", *operand.to_pylist()})
                found[field] = [Check(field=field, value=value.decode()) for value in values]
    for column in number_columns(featurizer.families):
        field = Field(column=column.name, binned=column.model_copy(update={"edges": ()}))
        edges = dict.fromkeys([None, *EDGES, column.low, column.high, *column.special])
        found[field] = [Check(field=field, edge=edge, is_free=edge != 1.0) for edge in edges]
    return found


def random_rules(featurizer, count, rng):
    """Of two to four checks, half of which are negated. A rule may test one field twice."""
    by_field, rules = [*checks_for(featurizer).values()], {}
    while len(rules) < count:
        fields = (by_field[at] for at in rng.integers(len(by_field), size=rng.integers(2, 5)))
        checks = (own[rng.integers(len(own))] for own in fields)
        rule = Rule(checks=[c.model_copy(update={"negated": rng.random() < 0.5}) for c in checks])
        rules[rule.title] = rule
    return [*rules.values()]


def with_rules(featurizer, rules):
    """The featurizer with a further feature for each rule."""
    places = np.arange(len(rules), dtype=np.int32)
    keys, ones = np.full(len(rules), RULE_KEY, np.uint64), np.ones(len(rules), np.float32)
    added = Vocabulary(places + len(featurizer.families), keys, ones)
    operands = [pa.array([b""] * len(rules), pa.large_binary())]
    parts = featurizer.definitions(), Definitions.of(places + featurizer.n_features, operands)
    return FittedFeaturizer(
        [*featurizer.families, *rules],
        Vocabulary(*map(np.concatenate, zip(featurizer.vocabulary, added, strict=True))),
        featurizer.n_features + len(rules),
        Definitions.joined(parts).replaced(family=None).to_parquet(),
    )
