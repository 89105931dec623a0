"""JSON Lines, and smaller files that hold one JSON array or indented objects."""

import json
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.json

from lassoflow.configs.data import DataConfig
from lassoflow.core.errors import InputError, listed, shown
from lassoflow.datasets.readers import limits
from lassoflow.datasets.readers.arrow import SPARK_VECTOR
from lassoflow.datasets.readers.columns import (
    as_batch,
    check_width,
    kept_columns,
    known_spellings,
    partitions_beside,
    repeated,
    table_layout,
)
from lassoflow.datasets.readers.lines import NOT_TEXT, Chunk, TextFile, is_utf8
from lassoflow.datasets.readers.reader import BadRows, NoRows, Request, Wanted

_DOCUMENT_START = re.compile(rb"\s*(\[|\{[ \t]*\n)")
_BETWEEN_OBJECTS = re.compile(r"[\s,]*")
_DOCUMENT_BATCH_ROWS = 4096

Record = dict[str, Any]
NumberedRecord = tuple[int, Record]  # with its line


class JsonLinesReader:
    def __init__(self, text: TextFile, request: Request) -> None:
        self._text = text
        self._request = request
        self._whole = frozenset(request.known.columns if request.known else ())
        self._is_document = bool(_DOCUMENT_START.match(text.sample.data))
        sample = self._sample()
        self._keys = keys_of(sample)
        check_width(text.name, len(self._keys))
        self._schema = to_table(sample, self._keys).schema
        # A record may leave out any key, so one that the sample lacks may yet come.
        partitions = partitions_beside(self._keys, text.file)
        names = known_spellings([*self._keys, *partitions], request.known)
        self._partitions = dict(zip(names[len(self._keys) :], partitions.values(), strict=True))
        if request.known and set(names) & set(request.known.feature_columns):
            optional = set(request.known.columns) - set(names) - {request.known.weight}
            names += [name for name in request.known.columns if name in optional]
        self.layout = table_layout(
            text.name,
            "jsonl",
            names,
            request,
            lambda at: [r.get(names[at], self._partitions.get(names[at])) for r in sample],
        )
        self._expected = set(self.layout.columns)

    def batches(self, bad_rows: BadRows, wanted: Wanted = None) -> Iterator[pa.Table]:
        seen = set(self._partitions)
        names = [self.layout.columns[at] for at in kept_columns(self.layout, wanted)]
        for lines, table in self._tables(bad_rows):
            if not lines:
                continue
            table = table.rename_columns(known_spellings(table.column_names, self.layout))
            if late := [name for name in table.column_names if name not in self._expected]:
                self._request.warn(
                    f"{self._text.name}: ignored keys that its first rows lack: {listed(late)}"
                )
            present = set(table.column_names)
            seen |= present
            absent = {
                n: repeated(self._partitions.get(n), len(table)) for n in names if n not in present
            }
            table = pa.table({n: absent[n] if n in absent else table[n] for n in names})

            def reject(row: int, cause: str, table: pa.Table = table, at: list = lines) -> None:
                cells = json.dumps(table.slice(row, 1).to_pylist()[0], ensure_ascii=False)
                bad_rows.reject(self._text.name, at[row], cause, cells)

            bad_rows.screen(table, reject)
            yield as_batch(table, self.layout, reject)
        if never := [
            name
            for name in self.layout.feature_columns
            if name not in seen and (wanted is None or name in wanted)
        ]:
            self._request.warn(f"{self._text.name}: no row has {listed(never)}; read as missing")

    def _sample(self) -> list[Record]:
        if self._is_document:
            located = list(islice(self._document(), _DOCUMENT_BATCH_ROWS))
        else:
            chunk = next((c for c in self._text.chunks() if c.data.strip()), self._text.sample)
            located = list(self._records(chunk, BadRows(DataConfig(on_bad_rows="skip"))))
            if not located:  # say what is wrong with the first line
                list(self._records(chunk, BadRows(DataConfig())))
        if not any(record for _, record in located):
            raise NoRows(f"{self._text.name} has no rows")
        return [record for _, record in located]

    def _tables(self, bad_rows: BadRows) -> Iterator[tuple[list[int], pa.Table]]:
        if self._is_document:
            records = self._document()
            while located := list(islice(records, _DOCUMENT_BATCH_ROWS)):
                yield self._table(located)
            return
        for chunk in self._text.chunks():
            if (table := self._regular_table(chunk)) is not None:
                yield list(range(chunk.first_line, chunk.first_line + chunk.n_lines)), table
            else:
                yield self._table(list(self._records(chunk, bad_rows)))

    def _table(self, located: list[NumberedRecord]) -> tuple[list[int], pa.Table]:
        records = [record for _, record in located]
        keys = list(dict.fromkeys([*self._keys, *keys_of(records)]))
        check_width(self._text.name, len(keys))
        return [line for line, _ in located], to_table(records, keys)

    def _regular_table(self, chunk: Chunk) -> pa.Table | None:
        """Arrow's fast parser, if each line is one flat object with the sample's keys and types."""
        starts = chunk.data.startswith(b"{") + chunk.data.count(b"}\n{")
        if starts != chunk.n_lines or not is_utf8(chunk.data):
            return None
        try:
            table = pyarrow.json.read_json(
                pa.BufferReader(chunk.data),
                pyarrow.json.ReadOptions(use_threads=False, block_size=len(chunk.data) + 1),
                pyarrow.json.ParseOptions(self._schema, unexpected_field_behavior="error"),
            )
            table.validate(full=True)
        except pa.ArrowException:
            return None
        return table if len(table) == chunk.n_lines else None

    def _records(self, chunk: Chunk, bad_rows: BadRows) -> Iterator[NumberedRecord]:
        for line, text in enumerate(chunk.data.split(b"\n"), chunk.first_line):
            bare = text.strip(b" \t\r\x1e").removesuffix(b",")
            if not bare or bare.startswith((b"#", b"//")):
                continue
            try:
                record = flatten(DECODER.decode(without_closing_commas(bare.decode())), self._whole)
            except (ValueError, RecursionError) as error:
                bad_rows.reject(self._text.name, line, _cause(error), text)
            else:
                yield line, record

    def _document(self) -> Iterator[NumberedRecord]:
        text = without_closing_commas(self._whole_text())
        is_array = text.lstrip().startswith("[")
        position, line, counted = text.index("[") + 1 if is_array else 0, 1, 0
        while True:
            position = _BETWEEN_OBJECTS.match(text, position).end()  # type: ignore[union-attr]
            line, counted = line + text.count("\n", counted, position), position
            if len(text) - position <= 1 and text[position:] == ("]" if is_array else ""):
                return
            try:
                value, position = DECODER.raw_decode(text, position)
                record = flatten(value, self._whole)
            except (ValueError, RecursionError) as error:
                line = getattr(error, "lineno", line)
                raise InputError(f"{self._text.name}, line {line}: {_cause(error)}") from None
            yield line, record

    def _whole_text(self) -> str:
        data = bytearray()
        for chunk in self._text.chunks():
            data += chunk.data
            if len(data) > limits.MAX_JSON_DOCUMENT_BYTES:
                raise InputError(
                    f"{self._text.name} is one JSON document, beyond the limit of "
                    f"{limits.MAX_JSON_DOCUMENT_BYTES // limits.MIB} MiB; write one object a line"
                )
        try:
            return data.decode().rstrip()
        except UnicodeDecodeError as error:
            line = data.count(b"\n", 0, error.start) + 1
            raise InputError(f"{self._text.name}, line {line}: {_cause(error)}") from None


def _cause(error: Exception) -> str:
    if isinstance(error, UnicodeDecodeError):
        return f"the row {NOT_TEXT}"
    if isinstance(error, json.JSONDecodeError):
        return f"not valid JSON ({error.msg.removesuffix(' at')} at character {error.colno})"
    return "the row is nested too deeply" if isinstance(error, RecursionError) else str(error)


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


def flatten(value: object, whole: Collection[str] = (), prefix: str = "", depth: int = 0) -> Record:
    """`{"a": {"b": 1}}` becomes `{"a.b": 1}`, unless `a` is to stay `whole`. Raises ValueError."""
    if not isinstance(value, dict):
        raise ValueError("expected a JSON object")
    if depth > limits.MAX_JSON_DEPTH:
        raise ValueError(f"objects are nested beyond the limit of {limits.MAX_JSON_DEPTH}")
    if not prefix and dict not in set(map(type, value.values())) and "".join(value).isascii():
        return value
    pairs: list[tuple[str, Any]] = []
    for key, item in value.items():
        name = prefix + _encodable(key)
        is_vector = (
            isinstance(item, dict) and item.keys() == SPARK_VECTOR and f"{name}.values" not in whole
        )
        if isinstance(item, dict) and name not in whole and not is_vector:
            pairs.extend(flatten(item, whole, name + ".", depth + 1).items())
        else:
            pairs.append((name, item))
    return _without_repeats(pairs)


def keys_of(records: Iterable[Record]) -> list[str]:
    return list(dict.fromkeys(key for record in records for key in record))


def to_table(records: list[Record], keys: list[str]) -> pa.Table:
    return pa.table({key: json_column([record.get(key) for record in records]) for key in keys})


def json_column(values: list[Any]) -> pa.Array:
    """Values keep their type where they share one, and otherwise become text."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds == {list} and not any(isinstance(v[0], list) for v in values if v):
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
