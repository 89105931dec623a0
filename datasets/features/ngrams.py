"""Word, character and byte n-grams."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lassoflow.core.kernels import kernel
from lassoflow.datasets.features.cells import Cells
from lassoflow.datasets.features.family import Family, Terms
from lassoflow.datasets.features.hashing import chain, hash_spans
from lassoflow.datasets.features.operands import Condition, Operands
from lassoflow.datasets.features.words import BREAK, LAST_POINT, LETTER, MARK, WordRules, word_roles
from lassoflow.datasets.strings import (
    as_bytes,
    as_text,
    as_typed_text,
    string_buffers,
    strings_from,
)
from lassoflow.solvers.rows.csr import frozen

Unit = Literal["words", "chars", "bytes"]
_SPACE, _APOSTROPHE, _BACKSLASH = b" '\\"
_ESCAPES = pa.array(
    [chr(b) if _SPACE < b < 127 and b != _BACKSLASH else f"\\x{b:02x}" for b in range(256)],
    pa.large_string(),
)


class Ngrams(Family):
    """A feature for each n-gram of a column, whose text or bytes are its operand."""

    type: Literal["ngrams"] = "ngrams"
    column: str
    unit: Unit
    shortest: int
    longest: int
    lowercase: bool = True
    max_bytes: int | None = None
    word_rules: WordRules = 1

    @property
    def title(self) -> str:
        return f"{self.column}.{self.unit}"

    @property
    def inputs(self) -> dict[str, str]:
        return {self.column: "bytes" if self.unit == "bytes" else "text"}

    @property
    def repeats(self) -> bool:
        return True

    def expected_terms(self, cells: Cells) -> int:
        tokens = cells.column(self.column).nbytes // (5 if self.unit == "words" else 1)
        return tokens * (self.longest - self.shortest + 1)

    def occurrences(self, cells: Cells) -> Terms:
        offsets, data = string_buffers(self.strings(cells))
        return self._of_tokens(data, cut(offsets, data, self.unit, self.word_rules))

    def _of_tokens(self, data: np.ndarray, tokens: "Tokens") -> Terms:
        lengths = np.arange(self.shortest, self.longest + 1)
        # One run of keys for each row and length of n-gram.
        run_sizes = np.maximum(np.diff(tokens.indptr)[:, None] - lengths + 1, 0)
        run_starts = np.concatenate([[0], np.cumsum(run_sizes)])
        indptr = run_starts[:: len(lengths)].copy()

        def operands(positions: np.ndarray) -> Operands:
            runs = np.searchsorted(run_starts, positions, side="right") - 1
            rows, which = np.divmod(runs, len(lengths))
            firsts = tokens.indptr[rows] + positions - run_starts[runs]
            spaced, raw = self.unit == "words", self.unit == "bytes"
            grams = spell(data, tokens, firsts, lengths[which], spaced, raw)
            return [strings_from(*grams).view(pa.large_binary())]

        keys = ngram_keys(tokens, self.shortest, self.longest, indptr)
        return Terms(indptr, keys, None, operands)

    def token_keys(self, grams: pa.Array) -> list[tuple[int, ...]]:
        """The keys of the words in each of these operands."""
        tokens = cut(*string_buffers(grams), self.unit, self.word_rules)
        return [tuple(keys.tolist()) for keys in np.split(tokens.keys, tokens.indptr[1:-1])]

    def _are_left_out(self, cells: Cells, keys: np.ndarray) -> np.ndarray:
        """An n-gram holds a word that is left out if its key changes with that word's."""
        offsets, data = string_buffers(self.strings(cells))
        tokens = cut(offsets, data, self.unit, self.word_rules)
        changed = tokens._replace(keys=tokens.keys ^ super()._are_left_out(cells, tokens.keys))
        return self._of_tokens(data, changed).keys != keys

    @property
    def affixes(self) -> tuple[str, str]:
        return (f"{self.column}:", "") if self.unit == "words" else (f"{self.title}[", "]")

    def _spelt(self, operand: pa.Array) -> pa.Array:
        return _escaped(operand) if self.unit == "bytes" else as_text(operand)

    def conditions(self, operands: Sequence[bytes]) -> tuple[Condition, ...]:
        if self.unit == "bytes":
            return (Condition.of(self.column, "contains", operands[0], bytes),)
        return super().conditions(operands)

    def strings(self, cells: Cells) -> pa.Array:
        """The text or bytes that are cut into n-grams."""
        column = cells.column(self.column)
        if self.unit == "bytes":
            return pc.binary_slice(as_bytes(column), 0, self.max_bytes)
        text = as_typed_text(column)
        return pc.utf8_lower(text) if self.lowercase else text


class Tokens(NamedTuple):
    """Row r has the tokens indptr[r]:indptr[r + 1]; each is the bytes start:end."""

    indptr: np.ndarray
    keys: np.ndarray
    starts: np.ndarray
    ends: np.ndarray


@kernel(inline="always")
def _decode(data: np.ndarray, i: int) -> tuple[int, int]:
    """The code point at i in valid UTF-8, and its length."""
    point: Any = np.int64(data[i])
    if point < 0x80:
        return point, 1
    length = 2 + (point >= 0xE0) + (point >= 0xF0)
    point &= 0x7F >> length
    for j in range(i + 1, min(i + length, len(data))):
        point = (point << 6) | (data[j] & 0x3F)
    return point, length


@kernel()
def cut_words(offsets: np.ndarray, data: np.ndarray, roles: np.ndarray, out: Tokens) -> None:
    """Write where each word starts and ends into `out`, whose keys are left unset."""
    indptr, _, starts, ends = out
    size = 0
    for row in range(len(offsets) - 1):
        i, row_end = offsets[row], offsets[row + 1]
        while i < row_end:
            start = i
            point: Any = np.int64(data[np.uint64(i)])
            length = 1
            if point >= 0x80:
                point, length = _decode(data, i)
            role = roles[min(point, LAST_POINT)]
            i += length
            if role == BREAK:
                continue
            while role == LETTER and i < row_end:
                byte = data[np.uint64(i)]
                if byte < 0x80 and byte != _APOSTROPHE:  # most text, without decoding
                    if roles[byte] != LETTER:
                        break
                    i += 1
                    continue
                inner = np.int64(data[i] == _APOSTROPHE and i + 1 < row_end)
                point, length = _decode(data, i + inner)
                if roles[min(point, LAST_POINT)] != LETTER:
                    break
                i += inner + length
            while role != LETTER and i < row_end:
                point, length = _decode(data, i)
                if roles[min(point, LAST_POINT)] != MARK:
                    break
                i += length
            starts[size], ends[size] = start, i
            size += 1
        indptr[row + 1] = size


@kernel()
def cut_characters(offsets: np.ndarray, data: np.ndarray, as_bytes: bool, out: Tokens) -> None:
    """A run of white space is one character, unless `as_bytes`."""
    indptr, keys, starts, ends = out
    size = 0
    for row in range(len(offsets) - 1):
        i = offsets[row]
        while i < offsets[row + 1]:
            point, length = (np.int64(data[i]), 1) if as_bytes else _decode(data, i)
            point = point if as_bytes else max(point, _SPACE)
            if as_bytes or point != _SPACE or i == offsets[row] or data[i - 1] > _SPACE:
                keys[size], starts[size], ends[size] = point, i, i + length
                size += 1
            i += length
        indptr[row + 1] = size


def cut(offsets: np.ndarray, data: np.ndarray, unit: str, rules: WordRules) -> Tokens:
    most = offsets[-1] - offsets[0]  # pages that are never written cost no memory
    out = Tokens(
        np.zeros(len(offsets), np.int64),
        np.empty(most, np.uint64),
        np.empty(most, np.int64),
        np.empty(most, np.int64),
    )
    if unit == "words":
        cut_words(offsets, data, word_roles(rules), out)
        starts, ends = (frozen(bounds[: out.indptr[-1]]) for bounds in (out.starts, out.ends))
        return out._replace(keys=hash_spans(data, starts, ends))
    cut_characters(offsets, data, unit == "bytes", out)
    return out


@kernel()
def ngram_keys(tokens: Tokens, shortest: int, longest: int, indptr: np.ndarray) -> np.ndarray:
    """Each row's n-grams, the shortest first, then in reading order."""
    keys = np.empty(indptr[-1], np.uint64)
    size = 0
    for row in range(len(indptr) - 1):
        for n in range(shortest, longest + 1):
            first = tokens.indptr[row]
            grams = keys[size : size + max(tokens.indptr[row + 1] - first - n + 1, 0)]
            grams[:] = n
            for place in range(n):  # outermost, so that no step waits for the one before
                following = tokens.keys[first + place :]
                for gram in range(len(grams)):
                    grams[gram] = chain(grams[gram], following[gram])
            size += len(grams)
    return keys


@kernel()
def spell(
    data: np.ndarray,
    tokens: Tokens,
    firsts: np.ndarray,
    lengths: np.ndarray,
    spaced: bool,
    raw: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """Offsets and bytes of the n-grams. Unless `raw`, control characters become spaces."""
    spans = tokens.ends[firsts + lengths - 1] - tokens.starts[firsts]
    text = np.empty(2 * spans.sum(), np.uint8)
    offsets = np.zeros(len(firsts) + 1, np.int64)
    size = 0
    for gram in range(len(firsts)):
        for token in range(firsts[gram], firsts[gram] + lengths[gram]):
            if spaced and token > firsts[gram]:
                text[size] = _SPACE
                size += 1
            for i in range(tokens.starts[token], tokens.ends[token]):
                text[size] = data[i] if raw else max(data[i], _SPACE)
                size += 1
        offsets[gram + 1] = size
    return offsets, text[:size]


def _escaped(grams: pa.Array) -> pa.Array:
    """Bytes as text, in which those that do not print are written as \\xNN."""
    offsets, data = string_buffers(grams)
    spelt = _ESCAPES.take(data[offsets[0] : offsets[-1]])
    starts, text = string_buffers(spelt)
    return strings_from(starts[offsets - offsets[0]], text)
