"""Lowers a whole model to lists, numbers and text. docs/exporting.md describes the result."""

import json
from collections.abc import Sequence
from functools import cache
from itertools import count
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lassoflow.datasets.features.base import Featurizer
from lassoflow.datasets.features.categories import Categories, Field
from lassoflow.datasets.features.fitted import FittedFeaturizer
from lassoflow.datasets.features.hashing import buckets_of, salt_key
from lassoflow.datasets.features.items import ItemFeatures
from lassoflow.datasets.features.ngrams import Ngrams
from lassoflow.datasets.features.operands import are_masked
from lassoflow.datasets.features.planner import AnyFamily
from lassoflow.datasets.features.quantities import NumberColumn, Quantity
from lassoflow.datasets.features.rules import RULE_KEY, Check, Reader, Rule, as_operand
from lassoflow.datasets.features.scanning import Grams
from lassoflow.datasets.features.shifts import Shiftable
from lassoflow.datasets.features.spellings import Respelling, as_categories
from lassoflow.datasets.features.stream import StreamFeaturizer
from lassoflow.datasets.features.words import word_pattern
from lassoflow.datasets.readers.layout import Layout
from lassoflow.datasets.targets.interface import Target
from lassoflow.datasets.targets.numbers import LARGEST_EXPOSURE, LEAST_EXPOSURE
from lassoflow.models.standalone.runtime import VERSION, Description
from lassoflow.solvers.losses.tweedie import LARGEST_EXPONENT

if TYPE_CHECKING:
    from lassoflow.models.trees import Trees

Part = dict[str, Any]


def describe(
    featurizer: Featurizer,
    weights: np.ndarray,
    intercepts: np.ndarray,
    trees: "Trees | None",
    layout: Layout,
    target: Target,
    classes: Sequence[Any],
    threshold: float,
) -> Description:
    """The features from `len(weights[0])` on have no weight, and are for the trees alone."""
    parts = _Parts(featurizer)
    exposure = {"column": target.exposure, "low": LEAST_EXPOSURE, "high": LARGEST_EXPOSURE}
    columns = [*featurizer.input_columns, *filter(None, [target.exposure])]
    return {
        "version": VERSION,
        "rows": "vw" if layout.format == "vw" else "svmlight" if layout.is_sparse else "table",
        "classes": list(classes),
        "threshold": threshold,
        "link": target.loss.link,
        "largest_exponent": LARGEST_EXPONENT,
        "exposure": exposure if target.exposure else None,
        "trees": trees and parts.add_trees(trees),
        "columns": [] if layout.is_sparse else list(dict.fromkeys(columns)),
        "numbers": parts.numbers,
        "fields": parts.fields,
        "families": parts.families,
        "tables": parts.tables,
        "checks": parts.checks,
        "rules": parts.rules,
        "weights": weights.tolist(),
        "intercepts": intercepts.tolist(),
    }


class _Parts:
    """The featurizer's side of a description. Equal readings of a column are listed once."""

    def __init__(self, featurizer: Featurizer) -> None:
        self.numbers: list[Part] = []
        self.fields: list[Part] = []
        self.families: list[Part] = []
        self.tables: list[Part] = []
        self.checks: list[Part] = []
        self.rules: list[Part] = []
        self._featurizer = featurizer
        self._places: dict[Any, int] = {}
        self._readers: dict[Reader, int] = {}  # of the checks, as many share each
        if isinstance(featurizer, StreamFeaturizer):
            self._add_stream(featurizer)
        elif isinstance(featurizer, FittedFeaturizer):
            self._add_fitted(featurizer)

    def _add_stream(self, featurizer: StreamFeaturizer) -> None:
        used, bits = featurizer.buckets, featurizer.bits
        table = self._table(used, np.arange(featurizer.n_features))
        for family in featurizer.families:
            if isinstance(family, Rule):
                bucket = buckets_of(np.array([RULE_KEY], np.uint64), bits, family.title)
                self._add_rule(family, np.flatnonzero(used == bucket))
            else:
                self._add(
                    family, table, buckets={"salt": int(salt_key(family.title)), "bits": bits}
                )

    def _add_rule(self, rule: Rule, features: np.ndarray) -> None:
        """A rule has one feature, or none if a stream has dropped it. Its cells are still read."""
        checks = [*map(self._check, rule.checks)]
        self.rules += [{"checks": checks, "feature": feature} for feature in features.tolist()]

    def _add_fitted(self, featurizer: FittedFeaturizer) -> None:
        owners, keys, idf = featurizer.vocabulary
        members = np.split(np.argsort(owners, kind="stable"), np.cumsum(np.bincount(owners)))
        values = _category_values(featurizer)
        for family, entries in zip(featurizer.families, members, strict=False):
            if isinstance(family, Rule):
                self._add_rule(family, entries)
                continue
            scanners = featurizer.scanners.get(family.title, [])
            whole = Grams(0, keys[entries], entries)
            for length, words, part in [s.grams for s in scanners] or [whole]:
                features = np.where(part < featurizer.n_features, part, -1)
                table = self._table(words, features, idf[part] if family.uses_idf else None)
                if isinstance(family, Categories | ItemFeatures) and family.bits is None:
                    self.tables[table]["values"] = [*map(values.get, features.tolist())]
                self._add(family, table, **({"type": "grams", "length": length} if length else {}))

    def add_trees(self, trees: "Trees") -> Part:
        """Describe the trees. A raw number becomes a feature when they first use it."""
        if not isinstance(featurizer := self._featurizer, FittedFeaturizer):
            return trees.described(lambda column: column)
        of_trees, unused = featurizer.for_trees(), count(featurizer.n_features)
        known = {_entry(featurizer, at): at for at in range(featurizer.n_features)}

        @cache
        def feature_of(column: int) -> int:
            family, key = entry = _entry(of_trees, column)
            if entry not in known:
                known[entry] = next(unused)
                self._add(family, self._table(np.array([key]), np.array([known[entry]])))
            return known[entry]

        return trees.described(feature_of)

    def _table(self, keys: np.ndarray, features: np.ndarray, idf: np.ndarray | None = None) -> int:
        table = {"keys": keys.tolist(), "features": features.tolist()}
        self.tables.append(table | {"idf": None if idf is None else short_floats(idf)})
        return len(self.tables) - 1

    def _add(self, family: AnyFamily, table: int, **more: Any) -> None:
        hashing = family.bits and {"salt": int(salt_key("")), "bits": family.bits}
        shared = family.model_dump(include={"type", "weighting", "normalize"})
        shared |= {"table": table, "hashing": hashing, "buckets": None}
        self.families.append(shared | self._particulars(family) | more)

    def _particulars(self, family: AnyFamily) -> Part:
        match family:
            case Categories():
                return {"fields": [self._field(field) for field in family.fields]}
            case Quantity():
                copied = {"scaled", "center", "scale", "logarithmic", "skip_zeros", "stepped"}
                number = {"number": self._number(family.column), "edges": [*family.column.edges]}
                number |= {"clip": family.clip and [*family.clip], "special": [*family.special]}
                number |= {"steps_of_missing": family.steps_of_missing}
                return number | family.model_dump(include=copied)
            case Ngrams():
                copied = {"column", "unit", "shortest", "longest", "lowercase", "max_bytes"}
                pattern = word_pattern(family.word_rules) if family.unit == "words" else None
                return family.model_dump(include=copied) | {"pattern": pattern}
            case ItemFeatures():
                return {"column": family.column, "ignored": list(family.ignored)} | _shifts(family)
        assert isinstance(family, Shiftable)
        return _shifts(family)

    def _check(self, check: Check) -> int:
        """A number with its edge, which is None to ask if it is missing; or a field with a key."""
        if (reader := check.reader) not in self._readers:
            place = self._field(reader) if isinstance(reader, Field) else self._number(reader)
            self._readers[reader] = place
        part: Part = {"number": self._readers[reader], "edge": check.edge}
        if isinstance(reader, Field):
            value = as_categories(as_operand(check.value), reader.ignored)[0].as_py()
            part = {"field": self._readers[reader], "key": check.key, "value": value}
        return self._listed(self.checks, part | {"negated": check.negated})

    def _field(self, field: Field) -> int:
        part: Part = {"type": "text", "column": field.column, "ignored": list(field.ignored)}
        if field.part:
            part = {"type": "date", "column": field.column, "part": field.part, "zone": field.zone}
            part |= field.style.model_dump(mode="json")
        elif field.binned and field.decimals is not None:
            number = self._number(field.binned)
            part = {"type": "level", "number": number, "decimals": field.decimals}
        elif binned := field.binned:
            part = {"type": "bin", "number": self._number(binned), "edges": list(binned.edges)}
            part["labels"] = binned.bin_names()
        return self._listed(self.fields, part)

    def _number(self, column: NumberColumn) -> int:
        part = column.model_dump(exclude={"name", "edges", "monotone"}, mode="json")
        part |= {"tolerances": column.tolerances}
        return self._listed(self.numbers, {"column": column.name} | part)

    def _listed(self, parts: list[Part], part: Part) -> int:
        if (place := self._places.setdefault(json.dumps(part), len(parts))) == len(parts):
            parts.append(part)
        return place


def _category_values(featurizer: FittedFeaturizer) -> dict[int, list[str | None]]:
    """By feature, the text that each of its fields or tags is compared with, or None if masked."""
    values: dict[int, list[str | None]] = {}
    for family, features, operands in featurizer.operands():
        if isinstance(family, Categories):
            texts = [_compared(o, f.ignored) for f, o in zip(family.fields, operands, strict=True)]
        elif isinstance(family, ItemFeatures):
            texts = [_compared(operands[0], family.ignored)]
        else:
            continue
        values.update(zip(features.tolist(), map(list, zip(*texts, strict=True)), strict=True))
    return values


def _compared(operand: pa.Array, ignored: Sequence[Respelling]) -> list[str | None]:
    text = as_categories(pc.if_else(masked := are_masked(operand), b"", operand), ignored)
    return pc.if_else(masked, None, text).to_pylist()


def _shifts(family: Shiftable) -> Part:
    """Each shift's offset and presence key, by its key as text, which JSON requires."""
    return {"shifts": {str(s.key): [s.offset, s.presence_key] for s in family.shifts}}


def _entry(featurizer: FittedFeaturizer, column: int) -> tuple[AnyFamily, int]:
    vocabulary = featurizer.vocabulary
    return featurizer.families[vocabulary.family[column]], int(vocabulary.key[column])


def short_floats(values: np.ndarray) -> list[float]:
    """float32 values in the fewest digits that round back to them."""
    return values.astype(np.float32).astype(str).astype(np.float64).tolist()
