"""64-bit keys for tokens, and the table that finds a key's place.

Saved models hold these keys, so a change to any hash here needs a new featurizer format.
"""

import numpy as np
import pyarrow as pa
import xxhash
from numba import njit

from lassoflow.datasets.features.buffers import frozen, string_buffers

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


@njit(nogil=True, cache=True)
def mix(x: np.uint64) -> np.uint64:
    """SplitMix64's output function: a bijection in which each bit affects all others."""
    x += _GOLDEN
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


@njit(nogil=True, cache=True)
def chain(key: np.uint64, following: np.uint64) -> np.uint64:
    """The key of a sequence, from the key of its start and of its last item."""
    return mix(key * _GOLDEN + following)


@njit(nogil=True, cache=True)
def word_at(data: np.ndarray, start: int, size: int) -> np.uint64:
    """One to eight bytes as a big-endian integer."""
    word = np.uint64(0)
    if start + 8 <= len(data):  # a fixed count compiles to one load, with no branch on the size
        for i in range(8):
            word = (word << np.uint64(8)) | np.uint64(data[np.uint64(start) + np.uint64(i)])
        return word >> np.uint64(64 - 8 * size)
    for i in range(start, start + size):
        word = (word << np.uint64(8)) | np.uint64(data[i])
    return word


@njit(nogil=True, cache=True, inline="always")
def hash_span(data: np.ndarray, start: int, end: int) -> np.uint64:
    key = np.uint64(end - start)
    while start < end:
        key = chain(key, word_at(data, start, min(8, end - start)))
        start += 8
    return key


@njit(nogil=True, cache=True)
def _hash_strings(offsets: np.ndarray, data: np.ndarray) -> np.ndarray:
    keys = np.empty(len(offsets) - 1, np.uint64)
    for row in range(len(keys)):
        keys[row] = hash_span(data, offsets[row], offsets[row + 1])
    return keys


@njit(nogil=True, cache=True)
def _chain_all(keys: np.ndarray, following: np.ndarray) -> np.ndarray:
    chained = np.empty(len(keys), np.uint64)
    for i in range(len(keys)):
        chained[i] = chain(keys[i], following[i if len(following) > 1 else 0])
    return chained


def hash_strings(strings: pa.Array) -> np.ndarray:
    return _hash_strings(*string_buffers(strings))


def chained(keys: np.ndarray, following: np.ndarray) -> np.ndarray:
    return _chain_all(frozen(keys), frozen(following))


def salted(keys: np.ndarray, salt: str) -> np.ndarray:
    """Uniform keys that are unrelated to those of any other salt."""
    return chained(keys, np.array([salt_key(salt)]))


def salt_key(salt: str) -> np.uint64:
    return np.uint64(xxhash.xxh64_intdigest(salt.encode()))


@njit(nogil=True, cache=True)
def _fill_slots(keys: np.ndarray, members: np.ndarray, slots: np.ndarray) -> None:
    mask = len(slots) - 1
    for member in members:
        slot = np.int64(mix(keys[member])) & mask
        while slots[slot] >= 0:
            slot = (slot + 1) & mask
        slots[slot] = member


@njit(nogil=True, cache=True)
def _find(keys: np.ndarray, slots: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    mask = len(slots) - 1
    found = np.empty(len(wanted), np.int32)
    # First probes in a loop of their own, so that their cache misses overlap.
    for i in range(len(wanted)):
        found[i] = slots[np.int64(mix(wanted[i])) & mask]
    for i in range(len(wanted)):
        if found[i] >= 0 and keys[found[i]] != wanted[i]:
            slot = (np.int64(mix(wanted[i])) + 1) & mask
            while slots[slot] >= 0 and keys[slots[slot]] != wanted[i]:
                slot = (slot + 1) & mask
            found[i] = slots[slot]
    return found


class KeyTable:
    """Finds keys among `keys[members]`, by open addressing."""

    def __init__(self, keys: np.ndarray, members: np.ndarray) -> None:
        self._keys = frozen(keys, np.uint64)
        self._slots = _empty_slots(len(members))
        _fill_slots(self._keys, frozen(members, np.int64), self._slots)

    def find(self, wanted: np.ndarray) -> np.ndarray:
        """Each wanted key's position in `keys`, or -1."""
        return _find(self._keys, self._slots, frozen(wanted))


@njit(nogil=True, cache=True)
def _first_equals(keys: np.ndarray, slots: np.ndarray) -> np.ndarray:
    mask = len(slots) - 1
    firsts = np.empty(len(keys), np.int32)
    for i, key in enumerate(keys):
        slot = np.int64(mix(key)) & mask
        while slots[slot] >= 0 and keys[slots[slot]] != key:
            slot = (slot + 1) & mask
        if slots[slot] < 0:
            slots[slot] = i
        firsts[i] = slots[slot]
    return firsts


def first_equals(keys: np.ndarray) -> np.ndarray:
    """For each key, the first position that holds it."""
    return _first_equals(frozen(keys, np.uint64), _empty_slots(len(keys)))


def commonest_in_groups(groups: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Rising positions, one of each group's commonest key. Equal keys are of one group."""
    counts = np.bincount(first_equals(keys))
    firsts = np.flatnonzero(counts)
    leaders = first_equals(groups[firsts])
    ranks = counts[firsts] * len(keys) - firsts
    best = np.zeros(len(firsts), np.int64)
    np.maximum.at(best, leaders, ranks)
    return firsts[ranks == best[leaders]]


def _empty_slots(n_keys: int) -> np.ndarray:
    return np.full(1 << (2 * n_keys).bit_length(), -1, np.int32)
