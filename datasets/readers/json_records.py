"""JSON objects as flat records, and records as a table."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import pyarrow as pa

from lassoflow.core.errors import shown
from lassoflow.datasets.readers import limits

Record = dict[str, Any]


def _without_repeats(pairs: list[tuple[str, Any]]) -> Record:
    record = dict(pairs)
    if len(record) < len(pairs):
        seen: set[str] = set()
        for key, _ in pairs:
            if key in seen:
                raise ValueError(f"the key {shown(key)} appears twice")
            seen.add(key)
    return record


# Not strict: a raw tab inside a string has only one meaning.
DECODER = json.JSONDecoder(object_pairs_hook=_without_repeats, strict=False)
_CLOSING_COMMA = re.compile(r",\s*[}\]]")
_STRING_OR_CLOSING_COMMA = re.compile(r'("(?:[^"\\]++|\\.)*+"?)|,(?=\s*[}\]])', re.DOTALL)


def without_closing_commas(text: str) -> str:
    """People type `{"a": 1,}`, which has only one meaning. Positions stay as they were."""
    if not _CLOSING_COMMA.search(text):
        return text
    return _STRING_OR_CLOSING_COMMA.sub(lambda found: found[1] or " ", text)


def flatten(value: object, prefix: str = "", depth: int = 0) -> Record:
    """`{"a": {"b": 1}}` becomes `{"a.b": 1}`. Raises ValueError with the cause."""
    if not isinstance(value, dict):
        raise ValueError("expected a JSON object")
    if depth > limits.MAX_JSON_DEPTH:
        raise ValueError(f"objects are nested beyond the limit of {limits.MAX_JSON_DEPTH}")
    if not prefix and dict not in set(map(type, value.values())) and "".join(value).isascii():
        return value
    pairs: list[tuple[str, Any]] = []
    for key, item in value.items():
        name = prefix + _encodable(key)
        if isinstance(item, dict):
            pairs.extend(flatten(item, name + ".", depth + 1).items())
        else:
            pairs.append((name, item))
    return _without_repeats(pairs)


def keys_of(records: Iterable[Record]) -> list[str]:
    return list(dict.fromkeys(key for record in records for key in record))


def to_table(records: list[Record], keys: list[str]) -> pa.Table:
    return pa.table({key: _column([record.get(key) for record in records]) for key in keys})


def _column(values: list[Any]) -> pa.Array:
    """Values keep their type where they share one, and otherwise become text."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds == {list}:
        items = [None if value is None else list(map(_text, value)) for value in values]
        return pa.array(items, pa.list_(pa.string()))
    if kinds in ({str}, {bool}, {int}, {float}, {int, float}):
        # An integer too large to be held exactly stays exact as text.
        with suppress(OverflowError, UnicodeEncodeError, pa.ArrowInvalid):
            return pa.array(values)
    return pa.array(map(_text, values), pa.string())


def _text(value: object) -> str | None:
    if value is None:
        return None
    return _encodable(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))


def _encodable(text: str) -> str:
    """Text cut in the middle of an emoji leaves half a surrogate pair."""
    return text if text.isascii() else text.encode(errors="replace").decode()
