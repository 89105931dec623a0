"""Tells copies of a row from a common pattern of values, by whether their labels agree.

Copies are one case that was written down several times, so they must stay on one side of a split.
A common pattern is shared by many independent cases, and belongs on every side.
"""

from dataclasses import dataclass

import numpy as np

from lassoflow.datasets.features.hashing import numbered, ranked, salted

ALWAYS = 0.9  # the agreement from which labels count as never varying
_ENOUGH_CHANCE = 12  # disagreements that chance must lead one to expect, before their lack tells
_FEW_PATTERNS = 16  # too few for a model to be judged on patterns that it has not seen
_LARGE_SET, _TIMES_THE_USUAL = 20, 10


def label_keys(values: np.ndarray) -> np.ndarray:
    """32 bits for each of a target's `values`, which are equal where those are."""
    if values.dtype.kind != "f":
        return values.astype(np.uint32)
    return salted((values + 0.0).view(np.uint64), "label").astype(np.uint32)


def impurity(codes: np.ndarray) -> float:
    """The chance that two of these rows have different labels."""
    return float(1 - np.sum((np.bincount(codes) / max(len(codes), 1)) ** 2))


@dataclass(frozen=True)
class Sets:
    """The rows of each key, in the keys' order.

    Attributes
    ----------
    codes : the place of each set's first label among the distinct ones.
    disagreements : each set's size times its impurity. For independent labels, its mean is the
        impurity of all rows times one less than the size.
    """

    keys: np.ndarray
    sizes: np.ndarray
    codes: np.ndarray
    disagreements: np.ndarray
    repeated_impurity: float
    overall_impurity: float

    @classmethod
    def of(cls, keys: np.ndarray, labels: np.ndarray) -> "Sets":
        codes, (firsts, sets) = ranked(labels)[1], ranked(keys)
        sizes = np.bincount(sets)
        repeats, width = sizes[sets] > 1, int(codes.max(initial=0)) + 1
        cells = numbered(sets[repeats] * width + codes[repeats])[1]
        agreeing = np.bincount(sets[repeats], np.bincount(cells)[cells], len(sizes)) / sizes
        disagreements = np.where(sizes > 1, sizes - agreeing, 0)
        impurities = impurity(codes[repeats]), impurity(codes)
        return cls(keys[firsts], sizes, codes[firsts], disagreements, *impurities)

    def agreement(self, chance: float, among: np.ndarray | slice = slice(None)) -> float:
        """1 if labels never vary within a set, 0 if they vary as by `chance`, NaN if unclear."""
        expected = chance * (self.sizes[among] - 1).sum()
        return (
            1 - self.disagreements[among].sum() / expected if expected >= _ENOUGH_CHANCE else np.nan
        )


@dataclass(frozen=True)
class Repeats:
    """What the equal rows of a data set are. Those that are not `common` stay together.

    Attributes
    ----------
    common : the sorted keys of the common patterns.
    has_copies : whether the labels of the other equal rows show them to be copies.
    """

    common: np.ndarray
    has_copies: bool

    @classmethod
    def of(cls, keys: np.ndarray, labels: np.ndarray, all_common: bool = False) -> "Repeats":
        """`labels` are a target's `values`. If `all_common`, equal rows are separate cases."""
        if len(numbered(keys)[0]) == len(keys):
            return cls(keys[:0], False)
        sets = Sets.of(keys, labels)
        # Copies may all be of one class, as after oversampling.
        chance, sizes = max(sets.repeated_impurity, sets.overall_impurity), sets.sizes
        is_mixed = sets.disagreements > (1 - ALWAYS) * chance * (sizes - 1)
        usual = np.zeros(sets.codes.max() + 1)
        for code in np.unique(sets.codes[(sizes >= _LARGE_SET) & ~is_mixed]):
            usual[code] = np.median(sizes[sets.codes == code])
        stands_out = sizes >= _TIMES_THE_USUAL * usual[sets.codes]
        is_common = (sizes >= _LARGE_SET) & (is_mixed | stands_out)
        agreement = sets.agreement(chance, ~is_common)
        if all_common or len(sizes) <= _FEW_PATTERNS or agreement < ALWAYS:
            return cls(sets.keys[sizes > 1], False)
        return cls(sets.keys[is_common], bool(agreement >= ALWAYS))
