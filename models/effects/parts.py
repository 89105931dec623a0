"""Which raw columns a model's features belong to."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np
import scipy.sparse as sp

from lassoflow.datasets.features.base import Featurizer
from lassoflow.datasets.features.categories import Categories, Field, fields_of
from lassoflow.datasets.features.family import Family
from lassoflow.datasets.features.ids import SparseIds
from lassoflow.datasets.features.items import ItemFeatures
from lassoflow.datasets.features.operands import Condition
from lassoflow.datasets.features.quantities import NumberColumn, Quantity
from lassoflow.datasets.features.rules import Rule

UNNAMED = "(unnamed buckets)"


@dataclass
class Column:
    """A raw column, a part of a date, or one family of terms.

    Attributes
    ----------
    features : those that read nothing else, without rules.
    number, text : how it is read as a number, and as categories by their text.
    """

    name: str
    column: str
    features: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    number: NumberColumn | None = None
    text: Field | None = None

    @property
    def kind(self) -> Literal["number", "category", "terms"]:
        return "number" if self.number else "category" if self.text else "terms"


class Parts:
    """A featurizer's features, sorted into `columns`.

    Attributes
    ----------
    joint : the features that are rules or values of crosses.
    is_term, is_item : marks for those of columns of terms, and for those of them that hold a
        vector's or a sparse row's numbers as they are written.
    """

    def __init__(self, featurizer: Featurizer) -> None:
        self.featurizer, self._definitions = featurizer, featurizer.definitions()
        self._owners = self._definitions.table["family"].fill_null(-1).to_numpy()
        found: dict[str, Column] = {}
        self._read: list[tuple[np.ndarray, list[str]]] = []
        self.is_term, self.is_item, is_joint = np.zeros((3, featurizer.n_features), bool)
        order = np.argsort(self._owners, kind="stable")
        for features in np.split(order, np.flatnonzero(np.diff(self._owners[order])) + 1):
            if not len(features):
                continue
            read = _columns_of(family := self.family(features[0]), found)
            self._read.append((features, [*dict.fromkeys(column.name for column in read)]))
            self.is_term[features] = read[0].kind == "terms"
            self.is_item[features] = _holds_own_numbers(family)
            is_joint[features] = joins = isinstance(family, Rule) or len(read) > 1
            if not joins:
                read[0].features = np.append(read[0].features, features)
        self.columns, self.joint = [*found.values()], np.flatnonzero(is_joint)
        self.places = {name: at for at, name in enumerate(found)}

    def family(self, feature: int) -> Family | None:
        """An online model may not know what fell into a bucket."""
        return self.featurizer.families[at] if (at := self._owners[feature]) >= 0 else None

    def operands(self, feature: int) -> list[bytes]:
        return self._operands[feature] or []

    def conditions(self, feature: int) -> tuple[Condition, ...]:
        family, operands = self.family(feature), self.operands(feature)
        return family.conditions(operands) if family and operands else ()

    def term(self, feature: int) -> str:
        """An n-gram, tag or item without its column's name. Bytes are in hex."""
        name, family = self.names[feature], self.family(feature)
        if (conditions := self.conditions(feature)) and isinstance(conditions[0].value, bytes):
            return conditions[0].value.hex(" ")
        before, after = family.affixes if family else ("", "")
        if name.startswith(before) and name.endswith(after):
            return name[len(before) : len(name) - len(after)]
        return name

    def is_text(self, feature: int) -> bool:
        """Whether it is a category that is told by its text, and not by a number."""
        family = self.family(feature)
        return isinstance(family, Categories) and not family.fields[0].binned

    @cached_property
    def names(self) -> list[str]:
        return self.featurizer.names()

    @cached_property
    def _operands(self) -> list[list[bytes] | None]:
        return self._definitions.table["operands"].to_pylist()

    def evenly(self, places: dict[str, int]) -> sp.csr_matrix:
        """(features, columns): each feature in equal shares for the columns that it reads."""
        triples = [
            (np.full(len(features), 1 / len(names)), features, np.full(len(features), places[name]))
            for features, names in self._read
            for name in names
        ]
        shares, *at = map(np.concatenate, zip([np.empty(0, int)] * 3, *triples, strict=True))
        return sp.csr_matrix((shares.astype(float), tuple(at)), (len(self._owners), len(places)))


def _holds_own_numbers(family: Family | None) -> bool:
    if not isinstance(family, SparseIds | ItemFeatures) or family.type == "tags":
        return False
    is_scaled = family.normalize or family.uses_idf or family.weighting == "sublinear"
    return not (is_scaled or family.shifts or family.bits)


def _columns_of(family: Family | None, found: dict[str, Column]) -> list[Column]:
    """The columns that a family reads. They join those that are `found`."""

    def column(name: str, raw: str) -> Column:
        return found.setdefault(name, Column(name, raw))

    if family is None:
        return [column(UNNAMED, UNNAMED)]
    if isinstance(family, Quantity):
        column(family.title, family.title).number = family.column
    for own in (fields := fields_of(family)):
        read = column(own.title, own.column)
        read.number = read.number or own.binned
        read.text = read.text or (None if own.binned else own)
    if fields:
        return [found[own.title] for own in fields]
    return [column(family.title, next(iter(family.inputs)))]
