"""Arrow columns as text, whatever their type, and as the flat bytes that kernels scan."""

import json
import unicodedata
from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numba import njit

from lassoflow.core.kernels import kernel
from lassoflow.solvers.rows.csr import frozen

NEWLINE, TAB, SPACE, HASH, COLON = map(ord, "\n\t #:")
# Accents, Hangul letters and kana marks that macOS stores apart, and how they start in UTF-8.
_COMBINING = "[\u0300-\u036f\u1161-\u11c2\u3099\u309a]"
_COMBINING_STARTS = (b"\xcc", b"\xcd", b"\xe1\x85", b"\xe1\x86", b"\xe1\x87", b"\xe3\x82")
_SMALL_TYPES = (pa.string(), pa.binary())


def is_binary(kind: pa.DataType) -> bool:
    return pa.types.is_binary(kind) or pa.types.is_large_binary(kind)


def is_stringlike(kind: pa.DataType) -> bool:
    return is_binary(kind) or pa.types.is_string(kind) or pa.types.is_large_string(kind)


def as_text(values: pa.Array) -> pa.Array:
    """A large_string array in which a missing value is the empty string."""
    if pa.types.is_floating(values.type):
        values = _float_text(values)
    elif pa.types.is_timestamp(values.type):
        values = pc.replace_substring_regex(values.cast(pa.string()), r"\.0+($|[Z+-])", r"\1")
    elif pa.types.is_nested(values.type):
        values = pa.array([_nested_text(value) for value in values.to_pylist()], pa.large_string())
    try:
        text = values if values.type == pa.large_string() else values.cast(pa.large_string())
    except pa.ArrowInvalid:  # bytes that are not UTF-8
        decoded = [(value or b"").decode(errors="replace") for value in values.to_pylist()]
        text = pa.array(decoded, pa.large_string())
    return text.fill_null("") if text.null_count else text


def as_typed_text(values: pa.Array) -> pa.Array:
    """`as_text` as a keyboard gives it: straight apostrophes, plain spaces, accents composed."""
    text = as_text(values)
    offsets, data = string_buffers(text)
    if is_ascii(offsets, data):
        return text
    data = data[offsets[0] : offsets[-1]]
    content = data[data >= 0x80].tobytes()  # mostly a tiny share, and so quick to search
    for fancy, plain in ("’", "'"), ("\u00a0", " "):
        if fancy.encode() in content:
            text = pc.replace_substring(text, fancy, plain)
    if not any(start in content for start in _COMBINING_STARTS):
        return text
    apart = pc.match_substring_regex(text, _COMBINING)
    composed = [unicodedata.normalize("NFC", cell) for cell in text.filter(apart).to_pylist()]
    return pc.replace_with_mask(text, apart, pa.array(composed, text.type))


def as_words(values: pa.Array) -> pa.Array:
    """The cells' text without outer blanks, and with its ASCII letters in lower case."""
    return pc.ascii_lower(pc.ascii_trim(as_text(values), "".join(map(chr, range(SPACE + 1)))))


def is_among(values: pa.Array, words: Collection[str]) -> np.ndarray:
    """Whether each cell is one of these words, as `as_words` spells them."""
    found = pc.is_in(as_words(values), pa.array(words, pa.large_string()))
    return found.to_numpy(zero_copy_only=False)


def is_ascii(offsets: np.ndarray, data: np.ndarray) -> bool:
    return bool(data[offsets[0] : offsets[-1]].max(initial=0) < 0x80)


def cell_buffers(values: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The offsets and bytes of `as_bytes`, without a copy where none is needed."""
    if not is_stringlike(values.type):
        return string_buffers(as_text(values))
    return string_buffers(values.fill_null("") if values.null_count else values)


def as_bytes(values: pa.Array) -> pa.Array:
    raw = (values if is_binary(values.type) else as_text(values)).cast(pa.large_binary())
    return raw.fill_null(b"") if raw.null_count else raw


def _float_text(values: pa.Array) -> pa.Array:
    """Whole numbers in full, since a table with gaps often holds its integer IDs as floats."""
    numbers = values.to_numpy(zero_copy_only=False).astype(np.float64)
    whole = (numbers == np.floor(numbers)) & (np.abs(numbers) < 2.0**63)
    integers = pa.array(np.where(whole, numbers, 0).astype(np.int64)).cast(pa.string())
    others = pc.if_else(pa.array(np.isnan(numbers)), "", values.cast(pa.string()))
    return pc.if_else(pa.array(whole), integers, others)


def _nested_text(value: object) -> str | None:
    return None if value is None else json.dumps(value, default=str, ensure_ascii=False)


@kernel(inline="always")
def trimmed(data: np.ndarray, start: int, end: int) -> tuple[int, int]:
    while start < end and data[start] <= SPACE:
        start += 1
    while start < end and data[end - 1] <= SPACE:
        end -= 1
    return start, end


@kernel(inline="always")
def short_word(data: np.ndarray, start: int, end: int) -> int:
    """Up to eight bytes as one integer, with ASCII letters in lower case; else -1."""
    if end - start > 8:
        return -1
    word = 0
    for i in range(start, end):
        word = (word << 8) | (data[i] | 32 if 65 <= data[i] <= 90 else data[i])
    return word


def string_buffers(strings: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The int64 offsets and the bytes of a string or binary array that has no nulls."""
    _, offsets, data = strings.buffers()
    if not len(strings):
        return frozen(np.zeros(1, np.int64)), frozen(np.empty(0, np.uint8))
    width = 4 if strings.type in _SMALL_TYPES else 8
    offsets = np.frombuffer(offsets, f"i{width}", len(strings) + 1, width * strings.offset)
    return (frozen(offsets, np.int64), frozen(np.frombuffer(data or b"", np.uint8)))


def strings_from(offsets: np.ndarray, data: np.ndarray) -> pa.Array:
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.large_string(), len(offsets) - 1, buffers)


def joined(*pieces: str | pa.Array) -> pa.Array:
    """Row by row, the concatenation of constants and string arrays."""
    text = pa.large_string()
    typed = [pa.scalar(p, text) if isinstance(p, str) else p.cast(text) for p in (*pieces, "")]
    return pc.binary_join_element_wise(*typed)


@njit(inline="always")
def byte_at(text: np.ndarray, position: int) -> np.int64:
    # An unsigned index spares the check for a negative one.
    return np.int64(text[np.uint64(position)])


def without_typing(word: str) -> str:
    """Without what people vary as they type: case, letter width and a closing full stop."""
    return unicodedata.normalize("NFKC", word).casefold().removesuffix(".")
