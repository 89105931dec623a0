"""A model as a notebook shows it: as DataFrames, and as HTML."""

import base64
from collections.abc import Iterator
from html import escape

import pandas as pd

from lassoflow.models.effects.plots import PANELS_A_ROW, main_columns, plot_effects
from lassoflow.models.effects.style import as_svg, styled, visible
from lassoflow.models.effects.tables import Row, level_rows, term_rows
from lassoflow.models.model import Model

_SHOWN_COLUMNS, _SHOWN_TERMS = 2 * PANELS_A_ROW, 5
_SEEN = ["rows", "share", "outcome"]


def effects_frame(model: Model) -> pd.DataFrame:
    names = ["column", "importance", "level", "kind", "value", "low", "high", *_class(model)]
    return _frame(level_rows(model.account), [*names, "effect", "effect_at_high", *_SEEN])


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
    numbers = {
        "importance",
        "low",
        "high",
        "effect",
        "effect_at_high",
        "weight",
        "share",
        "outcome",
    }
    types = dict.fromkeys(numbers.intersection(names), "float64") | {"rows": "Int64"}
    return pd.DataFrame(rows, columns=names).astype(types)


def as_html(model: Model) -> str:
    """What the model is, the plots of its main columns, and its main rules and crosses."""
    account = model.account
    html = [f"<p>{escape(visible(text))}</p>" for text in (repr(model)[1:-1], *account.notes)]
    if columns := [column.name for column in main_columns(model)[:_SHOWN_COLUMNS]]:
        with styled():
            picture = base64.b64encode(as_svg(plot_effects(model, columns)).encode()).decode()
        html.append(f'<img alt="The columns\' effects" src="data:image/svg+xml;base64,{picture}">')
    if joint := account.joint[:_SHOWN_TERMS]:
        rows = term_rows(account.model_copy(update={"joint": joint, "columns": ()}))
        table = _frame(rows, ["term", *_class(model), "weight", *_SEEN])
        table = table.loc[table["weight"].abs().groupby(table["term"], sort=False).idxmax()]
        table = table.rename(columns={"term": "main rules and crosses"})
        html.append(table.to_html(index=False, border=0, na_rep="", float_format="{:.3g}".format))
    return f"<div>{''.join(html)}</div>"
