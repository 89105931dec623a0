"""Finds the lines of JSON that bring a new key, many times faster than parsing them all."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lassoflow.core.kernels import kernel
from lassoflow.datasets.readers import limits
from lassoflow.datasets.readers.lines import Chunk
from lassoflow.datasets.strings import NEWLINE, SPACE, byte_at

_QUOTE, _BACKSLASH, _COLON, _OPEN, _CLOSE, _OPEN_ARRAY, _CLOSE_ARRAY = b'"\\:{}[]'
_FNV_START, _FNV_PRIME = 0x4BF29CE484222325, 0x100000001B3


class KeyScan:
    """Remembers the keys of the chunks that it has been shown."""

    def __init__(self) -> None:
        self._seen: set[int] = set()

    def first_uses(
        self, chunk: Chunk, parse: Callable[[bytes], dict[str, Any] | None]
    ) -> Iterator[dict[str, Any]]:
        """The rows in which some key first occurs. Malformed lines are left for the reader."""
        hashes, starts = np.empty((2, chunk.data.count(b":")), np.int64)
        parents = np.empty(limits.MAX_JSON_DEPTH + 1, np.int64)
        count = _hash_keys(chunk.array, hashes, starts, parents)
        is_new = ~np.array(pc.is_in(hashes[:count], pa.array(self._seen, pa.int64())))
        hashes, starts = hashes[:count][is_new], starts[:count][is_new]
        bounds = np.flatnonzero(np.diff(starts, prepend=-1, append=-1)).tolist()
        for first, end in pairwise(bounds):
            if not self._seen.issuperset(own := hashes[first:end].tolist()):
                with suppress(ValueError, RecursionError):
                    if record := parse(chunk.rest_of_line(int(starts[first]))):
                        self._seen.update(own)
                        yield record


@kernel()
def _hash_keys(
    text: np.ndarray, hashes: np.ndarray, starts: np.ndarray, parents: np.ndarray
) -> int:
    """Hash the path of each key outside arrays, note where its line starts, and count them."""
    count = position = line = depth = arrays = first = last = 0
    key = parents[0] = _FNV_START
    while position < len(text):
        byte = byte_at(text, position)
        position += 1
        if byte == _QUOTE:
            first = position
            while byte_at(text, position) != _QUOTE and byte_at(text, position) != NEWLINE:
                escapes = byte_at(text, position) == _BACKSLASH
                position += 2 if escapes and byte_at(text, position + 1) != NEWLINE else 1
            last = position
            position += byte_at(text, position) == _QUOTE
        elif byte == _COLON and not arrays:
            key = parents[min(depth, len(parents) - 1)]
            for at in range(first, last):
                key = (key ^ byte_at(text, at)) * _FNV_PRIME
            first = last
            while byte_at(text, position) <= SPACE and byte_at(text, position) != NEWLINE:
                position += 1
            # A key that holds an object in one row may be a column itself in another.
            key = (key ^ (256 + (byte_at(text, position) == _OPEN))) * _FNV_PRIME
            hashes[count], starts[count] = key, line
            count += 1
        elif byte == _OPEN:
            depth += 1
            parents[min(depth, len(parents) - 1)] = key
        elif byte == _CLOSE:
            depth = max(depth - 1, 0)
        elif byte == NEWLINE:
            line, depth, arrays, key = position, 0, 0, _FNV_START
        else:
            arrays += (byte == _OPEN_ARRAY) - (byte == _CLOSE_ARRAY)
    return int(count)
