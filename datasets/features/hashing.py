"""64-bit keys for tokens, and the table that finds a key's place.

Saved models hold these keys, so a change to any hash here needs a new featurizer format.
"""

import numpy as np
import pyarrow as pa
import xxhash

from lassoflow.core.kernels import kernel
from lassoflow.datasets.strings import string_buffers
from lassoflow.solvers.rows.csr import frozen

GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_DENSE_RANGE = 8  # times the number of keys
_FEW_KEYS = 50  # that insertion sorts quickly
_CACHED_KEYS = 1 << 14  # tables this small stay in cache even when spread out to avoid collisions


@kernel()
def mix(x: np.uint64) -> np.uint64:
    """SplitMix64's output function: a bijection in which each bit affects all others."""
    x += GOLDEN
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


@kernel()
def chain(key: np.uint64, following: np.uint64) -> np.uint64:
    """The key of a sequence, from the key of its start and of its last item."""
    return mix(key * GOLDEN + following)


@kernel()
def hash_spans(data: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Chains each span's length and its bytes, eight at a time as big-endian integers."""
    keys = np.empty(len(starts), np.uint64)
    for span in range(len(keys)):
        start, end = starts[span], ends[span]
        key = np.uint64(end - start)
        while start < end:
            word, size = np.uint64(0), min(8, end - start)
            if start + 8 <= len(data):  # a fixed count compiles to one load
                for i in range(8):
                    word = (word << np.uint64(8)) | np.uint64(data[np.uint64(start) + np.uint64(i)])
                word >>= np.uint64(64 - 8 * size)
            else:
                for i in range(start, start + size):
                    word = (word << np.uint64(8)) | np.uint64(data[i])
            key = chain(key, word)
            start += 8
        keys[span] = key
    return keys


@kernel()
def _chain_all(keys: np.ndarray, following: np.ndarray) -> np.ndarray:
    chained = np.empty(len(keys), np.uint64)
    for i in range(len(keys)):
        chained[i] = chain(keys[i], following[i if len(following) > 1 else 0])
    return chained


def hash_strings(strings: pa.Array) -> np.ndarray:
    offsets, data = string_buffers(strings)
    return hash_spans(data, offsets[:-1], offsets[1:])


def chained(keys: np.ndarray, following: np.ndarray) -> np.ndarray:
    return _chain_all(frozen(keys), frozen(following))


def salted(keys: np.ndarray, salt: str) -> np.ndarray:
    """Uniform keys that are unrelated to those of any other salt."""
    return chained(keys, np.array([salt_key(salt)]))


def among(values: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    """`np.isin` without sorting a long array again for every batch."""
    if not len(ordered):
        return np.zeros(len(values), bool)
    return ordered[np.searchsorted(ordered, values) % len(ordered)] == values


def buckets_of(keys: np.ndarray, bits: int, salt: str = "") -> np.ndarray:
    """Each key's bucket among 2**bits."""
    return salted(keys, salt) >> np.uint64(64 - bits)


def salt_key(salt: str) -> np.uint64:
    return np.uint64(xxhash.xxh64_intdigest(salt.encode()))


@kernel()
def _fill_slots(keys: np.ndarray, members: np.ndarray, slots: np.ndarray) -> None:
    mask = len(slots) - 1
    for member in members:
        slot = np.int64(mix(keys[member])) & mask
        while slots[slot] >= 0:
            slot = (slot + 1) & mask
        slots[slot] = member


def slots_of(keys: np.ndarray, members: np.ndarray) -> np.ndarray:
    """An open-addressing table of `keys[members]`: each slot holds a member, or -1."""
    room = len(members) * (8 if len(members) < _CACHED_KEYS else 2)
    slots = np.full(1 << room.bit_length(), -1, np.int32)
    _fill_slots(keys, frozen(members, np.int64), slots)
    return slots


@kernel(inline="always")
def find_key(keys: np.ndarray, slots: np.ndarray, wanted: np.uint64) -> int:
    mask = len(slots) - 1
    slot = np.int64(mix(wanted)) & mask
    while slots[slot] >= 0 and keys[slots[slot]] != wanted:
        slot = (slot + 1) & mask
    return slots[slot]


@kernel()
def _find(keys: np.ndarray, slots: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    mask = len(slots) - 1
    found = np.empty(len(wanted), np.int32)
    # First probes in a loop of their own, so that their cache misses overlap.
    for i in range(len(wanted)):
        found[i] = slots[np.int64(mix(wanted[i])) & mask]
    for i in range(len(wanted)):
        if found[i] >= 0 and keys[found[i]] != wanted[i]:
            found[i] = find_key(keys, slots, wanted[i])
    return found


@kernel()
def _look_up(places: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    found = np.empty(len(wanted), np.int32)
    for i in range(len(wanted)):
        found[i] = places[min(wanted[i], np.uint64(len(places) - 1))]
    return found


class KeyTable:
    """Finds keys among `keys[members]`: by open addressing or, if they are dense, by index."""

    def __init__(self, keys: np.ndarray, members: np.ndarray) -> None:
        self._keys = frozen(keys, np.uint64)
        held = self._keys[members]
        self._is_dense = (largest := int(held.max(initial=0))) <= _DENSE_RANGE * len(members)
        if self._is_dense:
            self._slots = np.full(largest + 2, -1, np.int32)
            self._slots[held] = members
        else:
            self._slots = slots_of(self._keys, members)

    def find(self, wanted: np.ndarray) -> np.ndarray:
        """Each wanted key's position in `keys`, or -1."""
        if self._is_dense:
            return _look_up(self._slots, frozen(wanted, np.uint64))
        return _find(self._keys, self._slots, frozen(wanted))


def numbered(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each distinct key first stands, in rising order, and each key's place among those."""
    return _numbered(frozen(keys, np.uint64), np.full(2 << len(keys).bit_length(), -1, np.int32))


@kernel()
def _numbered(keys: np.ndarray, slots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    firsts, numbers = np.empty(len(keys), np.int32), np.empty(len(keys), np.int32)
    distinct, size, mask = np.empty(len(keys), np.uint64), 0, np.uint64(len(slots) - 1)
    for row, key in enumerate(keys):
        slot = mix(key) & mask
        while slots[slot] >= 0 and distinct[np.uint32(slots[slot])] != key:
            slot = (slot + np.uint64(1)) & mask
        if slots[slot] < 0:
            slots[slot], distinct[size], firsts[size] = size, key, row
            size += 1
        numbers[row] = slots[slot]
    return firsts[:size], numbers


def ranked(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As `numbered`, but with the distinct keys in rising order. Integers must not be negative."""
    if keys.dtype.kind == "f":
        return np.unique(keys, return_index=True, return_inverse=True)[1:]
    firsts, numbers = numbered(keys)
    if not len(order := _rising_if_even(distinct := frozen(keys.take(firsts), np.uint64))):
        order = np.argsort(distinct)
    (ranks := np.empty_like(order))[order] = np.arange(len(order))
    return firsts.take(order), ranks.take(numbers)


@kernel()
def _rising_if_even(keys: np.ndarray) -> np.ndarray:
    """The order of keys that are spread as evenly as hashes, in linear time. Else it is empty."""
    low, high = ~np.uint64(0), np.uint64(0)
    for key in keys:
        low, high = min(low, key), max(high, key)
    shift = np.uint64(0)
    while (high - low) >> shift > np.uint64(2 * len(keys) + 1):
        shift += np.uint64(1)
    starts, order = np.zeros(2 * len(keys) + 3, np.int32), np.empty(len(keys), np.int64)
    for key in keys:
        starts[((key - low) >> shift) + np.uint64(1)] += 1
    for bucket in range(1, len(starts)):
        if starts[bucket] > _FEW_KEYS:
            return order[:0]
        starts[bucket] += starts[bucket - 1]
    for at, key in enumerate(keys):
        order[starts[(key - low) >> shift]] = at
        starts[(key - low) >> shift] += 1
    for end in range(1, len(order)):  # only keys of one bucket are still out of order
        at, moved = end, order[end]
        while at and keys[order[at - 1]] > keys[moved]:
            order[at], at = order[at - 1], at - 1
        order[at] = moved
    return order


def commonest_in_groups(groups: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """The position of each group's commonest key, in rising order. A key is in one group."""
    firsts, numbers = numbered(keys)
    leaders, ranks = numbered(groups[firsts])[1], np.bincount(numbers) * len(keys) - firsts
    best = np.zeros(len(firsts), np.int64)
    np.maximum.at(best, leaders, ranks)
    return firsts[ranks == best[leaders]]
