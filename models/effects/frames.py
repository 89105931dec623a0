"""A model's effects and terms as DataFrames."""

from collections.abc import Iterator

import pandas as pd

from lassoflow.models.effects.tables import Row, level_rows, term_rows
from lassoflow.models.model import Model

_SEEN = ["rows", "share", "outcome"]
_NOT_NUMBERS = {"column", "level", "term", "kind", "value", "class"}


def effects_frame(model: Model) -> pd.DataFrame:
    names = ["column", "importance", "level", "kind", "value", "low", "high", *_class(model)]
    effects = ["effect", "effect_at_high", "overall"]
    return _frame(level_rows(model.account), [*names, *effects, *_SEEN])


def terms_frame(model: Model) -> pd.DataFrame:
    """The account's own terms have its figures. A column's other features are summed in it."""
    parts, outputs = model.parts, model.account.outputs or [None]
    known = {(r["column"], r["term"], r.get("class")): r for r in term_rows(model.account)}
    rows: list[Row] = []
    for feature, kind, column, listed_as in _features(model):
        for name, weight in zip(outputs, model.weights[:, feature].tolist(), strict=True):
            own = {"term": parts.names[feature], "kind": kind, "column": column, "class": name}
            if weight:
                rows.append(known.get((column, listed_as, name), {}) | own | {"weight": weight})
    rows.sort(key=lambda row: -abs(row["weight"]))
    return _frame(rows, ["term", "kind", "column", *_class(model), "weight", *_SEEN])


def _features(model: Model) -> Iterator[tuple[int, str, str, str]]:
    """Each one's position, kind and columns, and its name in the account."""
    parts = model.parts
    for feature in parts.joint.tolist():
        read = dict.fromkeys(condition.column for condition in parts.conditions(feature))
        yield feature, "joint", " & ".join(read), parts.names[feature]
    for column in parts.columns:
        for feature in column.features.tolist():
            if column.kind == "terms":
                yield feature, "term", column.name, parts.term(feature)
            else:
                yield feature, column.kind, column.name, ""


def _class(model: Model) -> list[str]:
    return ["class"] * bool(model.account.outputs)


def _frame(rows: list[Row], names: list[str]) -> pd.DataFrame:
    """Numbers stay numbers, even where there are no rows or no row has one."""
    types = {name: "float64" for name in names if name not in _NOT_NUMBERS} | {"rows": "Int64"}
    return pd.DataFrame(rows, columns=names).astype(types)
