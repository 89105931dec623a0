"""A column's levels, and which of them each row has."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from lassoflow.datasets.features.cells import Cells
from lassoflow.datasets.features.rules import Check
from lassoflow.models.effects.account import Level
from lassoflow.models.effects.measurements import MeasuredColumn
from lassoflow.models.effects.numbers import NumberEffect, spelt
from lassoflow.models.effects.parts import Column, Parts

MISSING, OTHER = "(missing)", "(other)"
MOST_CATEGORIES, MOST_TERMS = 1000, 200


def listable(parts: Parts, column: Column) -> np.ndarray:
    """The features that could each have a level of their own."""
    if column.kind != "number":
        return column.features
    return column.features[[*map(parts.is_text, column.features)] or slice(0)]


def most_telling(parts: Parts, column: Column, sizes: np.ndarray) -> tuple[int, ...] | None:
    """The features to list, by their `sizes`, or None if there is room for all."""
    features = listable(parts, column)
    if len(features) <= (most := MOST_TERMS if column.kind == "terms" else MOST_CATEGORIES):
        return None
    return tuple(np.sort(features[np.argsort(-sizes[features], kind="stable")[:most]]).tolist())


class Levels:
    """A column's `levels`, in the order in which their tallies are stored."""

    def __init__(
        self, parts: Parts, column: Column, weights: np.ndarray, known: MeasuredColumn
    ) -> None:
        self._parts, self._column, self._known = parts, column, known
        self._mean, self._listable = np.array(known.mean), listable(parts, column)
        self._listed = self._listable.tolist() if known.listed is None else [*known.listed]
        self.unlisted = len(self._listable) - len(self._listed)
        self.number = column.number and NumberEffect(parts, column, weights, self._mean)
        self.levels: list[Level] = []
        if self.number and column.number:
            self.levels += self.number.ranges(known.decimals, column.number.boolean)
            self._n_ranges, self._codes = len(self.levels), sorted(self.number.codes)
            self.levels += [self._level(spelt(code), code, code) for code in self._codes]
        self._first_listed = len(self.levels)
        self.levels += [self._of_feature(f, weights[:, f]) for f in self._listed]
        self.levels += [self._level(text or MISSING, text or None) for text in known.plain]
        if column.kind != "terms":
            has_missing = any(level.kind == "missing" for level in self.levels)
            is_plain_number = column.kind == "number" and not len(self._listable)
            if column.kind == "number" and not has_missing:
                self.levels.append(self._level(MISSING, None))
            if not is_plain_number:
                self.levels.append(self._level(OTHER, None).model_copy(update={"kind": "other"}))

    def _level(
        self,
        name: str,
        value: str | float | None,
        number: float = math.nan,
        weight: np.ndarray | float = 0,
    ) -> Level:
        effect = (self.number.at(number) if self.number else -self._mean) + weight
        kind: Literal["missing", "value"] = "missing" if value is None else "value"
        return Level(name=name, kind=kind, value=value, effect=effect.tolist())

    def _of_feature(self, feature: int, weight: np.ndarray) -> Level:
        name, conditions = self._parts.names[feature], self._parts.conditions(feature)
        if self._column.kind == "terms":
            name = self._parts.term(feature)
            return Level(name=name, kind="value", value=name, effect=weight.tolist())
        name = name.removeprefix(f"{self._column.name}=")
        value, number = conditions[0].value if conditions else name, math.nan
        if (column := self._column.number) and value:
            lenient = column.model_copy(update={"lenient": True})
            number = float(lenient.read(Cells(pa.table({column.name: [value]})))[0])
        return self._level(name, value, number, weight)

    def members(self, cells: Cells, features: sp.csc_matrix) -> sp.spmatrix:
        """(rows, levels), which is 1 where a row has a level. `features` are those rows'."""
        if self._column.kind == "terms":
            return features[:, self._listed] != 0
        places = np.full(cells.n_rows, len(self.levels) - 1)
        if number := self._column.number:
            written, read = number.as_written(cells), number.read(cells)
            ends = np.array([level.high for level in self.levels[: self._n_ranges - 1]], float)
            places = np.where(np.isnan(read), places, np.searchsorted(ends, written, "right"))
            for at, code in enumerate(self._codes, self._n_ranges):
                places[(read if code in number.special else written) == code] = at
        if text := self._column.text:
            for at, level in enumerate(self.levels[self._first_listed :], self._first_listed):
                if level.kind == "missing" or level.value in self._known.plain:
                    places[Check(field=text, value=str(level.value or "")).holds(cells)] = at
        _mark(places, features, self._listable, -1)
        _mark(places, features, self._listed, self._first_listed + np.arange(len(self._listed)))
        return one_hot(places, len(self.levels))


def _mark(
    places: np.ndarray,
    features: sp.csc_matrix,
    which: Sequence[int] | np.ndarray,
    marks: np.ndarray | int,
) -> None:
    if len(which):
        entries = features[:, which].tocoo()
        places[entries.row] = np.broadcast_to(marks, len(which))[entries.col]


def one_hot(places: np.ndarray, width: int) -> sp.csr_matrix:
    """A row for each place, which is empty if that is not from 0 up to `width`."""
    kept = (places >= 0) & (places < width)
    indptr = np.append(0, kept.cumsum())
    return sp.csr_matrix((np.ones(indptr[-1]), places[kept], indptr), (len(places), width))
