"""Looks for known byte n-grams, which is far quicker than hashing every n-gram of a file."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from lassoflow.core.kernels import kernel
from lassoflow.datasets.features.cells import Cells
from lassoflow.datasets.features.family import CsrRows
from lassoflow.datasets.features.hashing import GOLDEN, find_key, slots_of
from lassoflow.datasets.features.ngrams import Ngrams
from lassoflow.datasets.strings import string_buffers
from lassoflow.solvers.rows.csr import frozen

_FEWEST_BITS, _MOST_BITS, _SPARE_BITS = 12, 22, 5
_ALONE, _SHARED = 1, 2


class ByteGram(NamedTuple):
    """The bytes that a feature looks for, and the family that cuts them from a row."""

    family: Ngrams
    content: bytes

    @property
    def hex_name(self) -> str:
        """The feature's name with every byte in hex, as reports and explanations show it."""
        return self.content.hex(" ").join(self.family.affixes)


def is_scannable(family: Ngrams) -> bool:
    """Whether its values depend on the vocabulary's n-grams alone."""
    is_plain = family.bits is None and not family.normalize and family.weighting != "sublinear"
    return family.unit == "bytes" and is_plain


class Grams(NamedTuple):
    """Byte n-grams of one length as big-endian integers, with their entries in a vocabulary."""

    length: int
    words: np.ndarray
    entries: np.ndarray


def filter_bits(n_grams: int) -> int:
    """The size of a filter that few other n-grams pass, and that still fits a processor's cache."""
    return min(max(n_grams.bit_length() + _SPARE_BITS, _FEWEST_BITS), _MOST_BITS)


def grams_by_length(grams: pa.Array, entries: np.ndarray) -> list[Grams]:
    """The byte n-grams of these entries of a vocabulary, grouped by their length."""
    offsets, data = string_buffers(grams)
    lengths, found = np.diff(offsets), []
    for length in np.unique(lengths).tolist():
        rows = np.flatnonzero(lengths == length)
        words = np.zeros(len(rows), np.uint64)
        for place in range(length):
            words = words << np.uint64(8) | data[offsets[rows] + place]
        found.append(Grams(length, words, entries[rows]))
    return found


class Scanner:
    """Finds one family's n-grams of one length in each row, in the order of first appearance."""

    def __init__(self, family: Ngrams, grams: Grams) -> None:
        self.family, self.grams = family, grams
        self._words = frozen(grams.words)
        self._slots = slots_of(self._words, np.arange(len(grams.words)))
        # Its low zeros push the older bytes of a word out of the product.
        self._factor = GOLDEN << np.uint64(64 - 8 * grams.length)
        self._shift = np.uint64(64 - (bits := filter_bits(len(grams.words))))
        places = (grams.words * self._factor >> self._shift).astype(np.int64)
        sharing = np.bincount(places, minlength=1 << bits)
        self._filter = np.minimum(sharing, _SHARED).astype(np.uint8)

    def rows(self, cells: Cells) -> CsrRows:
        """The entries that each row holds and, unless the family is binary, how often."""
        is_binary, words = self.family.weighting == "binary", self._words
        offsets, data = string_buffers(self.family.strings(cells))
        most = int(np.minimum(np.diff(offsets), len(words)).sum())
        indptr, found, counts = _scan(
            *(offsets, data, self.grams.length, self._factor, self._shift, self._filter.copy()),
            *(words, self._slots, is_binary, most),
        )
        return CsrRows(indptr, self.grams.entries[found], None if is_binary else counts)


@kernel()
def _scan(
    offsets: np.ndarray,
    data: np.ndarray,
    length: int,
    factor: np.uint64,
    shift: np.uint64,
    wanted: np.ndarray,
    words: np.ndarray,
    slots: np.ndarray,
    once: bool,
    most: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """With `once`, a found n-gram leaves the filter `wanted` for the rest of its row."""
    indptr, found = np.zeros(len(offsets), np.int64), np.empty(most, np.int32)
    counts, places = np.zeros(most, np.float32), np.full(len(words), -1, np.int64)
    mask, size = ~np.uint64(0) >> np.uint64(64 - 8 * length), 0
    for row in range(len(offsets) - 1):
        word, first = np.uint64(0), np.uint64(offsets[row] + length - 1)
        for i in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
            word = word << np.uint64(8) | np.uint64(data[i])
            spot = word * factor >> shift
            if not wanted[spot] or i < first:
                continue
            at = find_key(words, slots, word & mask)
            if at >= 0:
                if places[at] < indptr[row]:
                    places[at], found[size], size = size, at, size + 1
                counts[places[at]] += 1
                if once and wanted[spot] == _ALONE:
                    wanted[spot] = 0
        for at in found[indptr[row] : size]:
            spot = words[at] * factor >> shift
            wanted[spot] = max(wanted[spot], _ALONE)
        indptr[row + 1] = size
    return indptr, found[:size], counts[:size]
