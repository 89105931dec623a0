"""JSON Lines, and smaller files that hold one JSON array or indented objects."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from itertools import chain, islice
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
    folded,
    kept_columns,
    known_spellings,
    partitions_beside,
    repeated,
    table_layout,
)
from lassoflow.datasets.readers.json_keys import KeyScan
from lassoflow.datasets.readers.lines import NOT_TEXT, Chunk, TextFile, is_utf8
from lassoflow.datasets.readers.reader import BadRows, NoRows, Request, Wanted, lacks_column

_DOCUMENT_START = re.compile(rb"\s*(\[|\{[ \t]*\n)")
_BETWEEN_OBJECTS = re.compile(r"[\s,]*")
_DOCUMENT_BATCH_ROWS = 4096
_NESTING = frozenset([dict, list])

Record = dict[str, Any]
NumberedRecord = tuple[int, Record]  # with its line


class JsonLinesReader:
    def __init__(self, text: TextFile, request: Request) -> None:
        self._text = text
        self._request = request
        self._whole = frozenset(request.known.columns if request.known else ())
        self._spelt = lru_cache(1024)(partial(known_spellings, known=request.known))
        self._is_document = bool(_DOCUMENT_START.match(text.sample.data))
        sample = self._sample()
        self._keys = keys_of(sample)
        if request.known is None:  # then this file decides which columns there are
            sample += self._records_with_late_keys()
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
        layout = table_layout(
            text.name,
            "jsonl",
            names,
            request,
            lambda at: [r.get(names[at], self._partitions.get(names[at])) for r in sample],
        )
        self.layout = layout.model_copy(update={"encoding": text.encoding})

    def late_keys(self) -> list[str]:
        """The keys of each later row that has a key which the first rows lack."""
        return keys_of(self._records_with_late_keys())

    def batches(self, bad_rows: BadRows, wanted: Wanted = None) -> Iterator[pa.Table]:
        seen = set(self._partitions)
        kept = [self.layout.columns[at] for at in kept_columns(self.layout, wanted)]
        for lines, table in self._tables(bad_rows):
            if not lines:
                continue
            table = table.rename_columns(known_spellings(table.column_names, self.layout))
            late = [name for name in table.column_names if wanted is None or name in wanted]
            names = list(dict.fromkeys([*kept, *late]))
            present = set(table.column_names)
            seen |= present
            absent = {
                n: repeated(self._partitions.get(n), len(table)) for n in names if n not in present
            }
            table = pa.table({n: absent[n] if n in absent else table[n] for n in names})

            def reject(row: int, cause: str, table: pa.Table = table, at: list = lines) -> None:
                cells = json.dumps(table.slice(row, 1).to_pylist()[0], ensure_ascii=False)
                bad_rows.reject(self._text.name, at[row], cause, cells)

            yield as_batch(table, self.layout, bad_rows.screen, reject)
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

    def _records_with_late_keys(self) -> list[Record]:
        """For each key that the sample lacks, the first row that has it."""
        keys, found = set(self._keys), []
        for record in self._unusual_records():
            if not keys.issuperset(record):
                keys.update(record)
                check_width(self._text.name, len(keys))
                found.append(record)
        return found

    def _unusual_records(self) -> Iterator[Record]:
        """Every row that may be the first to have some key, and few others."""
        if self._is_document:
            yield from (record for _, record in self._document())
            return
        scan = KeyScan()
        for chunk in self._text.chunks():
            if chunk.first_line > 1 or not chunk.is_last:  # else the sample was the whole file
                yield from scan.first_uses(chunk, self._record)

    def _tables(self, bad_rows: BadRows) -> Iterator[tuple[list[int], pa.Table]]:
        required = bad_rows.scoring.required if bad_rows.scoring else frozenset()
        required = required.difference(self._partitions)
        if self._is_document:
            records = self._complete(self._document(), required, bad_rows)
            while located := list(islice(records, _DOCUMENT_BATCH_ROWS)):
                yield self._table(located)
            return
        spelt = dict(zip(self.layout.columns, self._keys, strict=False))
        # Where rows spell one known key in several ways, each row's keys are matched on their own.
        is_regular = not self._request.known or len({*map(folded, self._keys)}) == len(self._keys)
        for chunk in self._text.chunks():
            table = self._regular_table(chunk) if is_regular else None
            # Arrow gives null for an absent key too, so only the lines can tell the two apart.
            if table is not None and all(
                name in spelt and not table[spelt[name]].null_count for name in required
            ):
                yield list(range(chunk.first_line, chunk.first_line + chunk.n_lines)), table
            else:
                records = self._complete(self._records(chunk, bad_rows), required, bad_rows)
                yield self._table(list(records))

    def _complete(
        self, located: Iterable[NumberedRecord], required: frozenset[str], bad_rows: BadRows
    ) -> Iterator[NumberedRecord]:
        """The rows, with keys spelt as in training, unless they lack a `required` one."""
        for line, record in located:
            if self._whole and not self._whole.issuperset(record):
                record = dict(zip(self._spelt(tuple(record)), record.values(), strict=True))
            if not record.keys() >= required:
                # A null object says that all its fields are missing.
                nulls = tuple(f"{name}." for name, value in record.items() if value is None)
                if lacking := [n for n in required - record.keys() if not n.startswith(nulls)]:
                    cause = f"the row {lacks_column(min(lacking))}"
                    bad_rows.reject(self._text.name, line, cause, json.dumps(record))
                    continue
            yield line, record

    def _table(self, located: list[NumberedRecord]) -> tuple[list[int], pa.Table]:
        records = [record for _, record in located]
        keys = keys_of(records) or self._keys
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
            try:
                record = self._record(text)
            except (ValueError, RecursionError) as error:
                bad_rows.reject(self._text.name, line, _cause(error), text)
            else:
                if record is not None:
                    yield line, record

    def _record(self, text: bytes) -> Record | None:
        """The row on one line, or None for a blank line or a comment."""
        bare = text.strip(b" \t\r\x1e").removesuffix(b",")
        if not bare or bare.startswith((b"#", b"//")):
            return None
        return flatten(DECODER.decode(without_closing_commas(bare.decode())), self._whole)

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
        repeated_key, _ = Counter(key for key, _ in pairs).most_common(1)[0]
        raise ValueError(f"the key {shown(repeated_key)} appears twice")
    return record


# Not strict: a raw tab inside a string has only one meaning.
DECODER = json.JSONDecoder(object_pairs_hook=_without_repeats, strict=False)
_CLOSING_COMMA = re.compile(r",\s*[}\]]")
_STRING_OR_CLOSING_COMMA = re.compile(r'("(?:[^"\\]++|\\.)*+"?)|,(?=\s*[}\]])', re.DOTALL)


def without_closing_commas(text: str) -> str:
    """The text with a space for each closing comma, as in `{"a": 1,}`, so positions stay."""
    if not _CLOSING_COMMA.search(text):
        return text
    return _STRING_OR_CLOSING_COMMA.sub(lambda found: found[1] or " ", text)


def flatten(value: object, whole: Collection[str] = (), prefix: str = "") -> Record:
    """`{"a": {"b": 1}}` becomes `{"a.b": 1}`, unless `a` is to stay `whole`. Raises ValueError."""
    if not isinstance(value, dict):
        raise ValueError("expected a JSON object")
    if not prefix:
        kinds = set(map(type, value.values()))
        if kinds & _NESTING:
            _check_depth(value)
        if dict not in kinds and "".join(value).isascii():
            return value
    pairs: list[tuple[str, Any]] = []
    for key, item in value.items():
        name = prefix + _encodable(key)
        is_vector = (
            isinstance(item, dict) and item.keys() == SPARK_VECTOR and f"{name}.values" not in whole
        )
        if isinstance(item, dict) and name not in whole and not is_vector:
            pairs.extend(flatten(item, whole, name + ".").items())
        else:
            pairs.append((name, item))
    return _without_repeats(pairs)


def _check_depth(record: Record) -> None:
    """Refuse a row that is nested too deeply. The row itself is the first level."""
    level: list[Any] = [record]
    for _ in range(limits.MAX_JSON_DEPTH):
        items = [*chain.from_iterable(box.values() if type(box) is dict else box for box in level)]
        if _NESTING.isdisjoint(map(type, items)):
            return
        level = [item for item in items if type(item) in _NESTING]
    raise ValueError(f"the row is nested beyond the limit of {limits.MAX_JSON_DEPTH} levels")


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
    """The text without half surrogate pairs, which a cut in the middle of an emoji leaves."""
    return text if text.isascii() else text.encode(errors="replace").decode()
