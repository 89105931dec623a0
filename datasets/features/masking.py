"""Takes personal values out of features' names. A model scores by keys, which stay as they are.

A masked name keeps its column, as in `email=(masked kqzhwmbtrdxe)`. The letters are a hash of the
name in clear, so masked names differ from each other, and are the same in every run.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lassoflow.core.personal import LOOKALIKE, LOOKALIKE_OR_PERSONAL, PERSONAL
from lassoflow.datasets.features.categories import Categories
from lassoflow.datasets.features.cells import Cells
from lassoflow.datasets.features.family import Family, Terms
from lassoflow.datasets.features.hashing import hash_strings
from lassoflow.datasets.features.ids import SparseIds
from lassoflow.datasets.features.items import ItemFeatures
from lassoflow.datasets.features.ngrams import Ngrams
from lassoflow.datasets.readers.layout import NAMES
from lassoflow.datasets.strings import as_typed_text, is_binary, joined, strings_from

# Every personal value holds one of these.
_SUSPECT = r"@|%40|:\w*:|(\d\W*){4}"
_LETTERS = 12
MASK = re.compile(rf"\(masked [a-z]{{{_LETTERS}}}\)")


def with_masked_names(family: Family, terms: Terms, cells: Cells) -> Terms:
    """The `terms` that `family` found in `cells`, under names that hold nothing personal."""

    def name(positions: np.ndarray) -> pa.Array:
        names = terms.name(positions).cast(pa.large_string())
        match family:
            case Categories() if family.fields[1:] and _are_personal(names).any():
                return _cross_names(family, cells, _rows_of(terms, positions))
            case Categories(fields=[field]) if field.kind == "categorical" or field.decimals == 0:
                return _masked(names, _are_personal(names), f"{field.title}=")
            case ItemFeatures(type="tags"):
                return _masked(names, _are_personal(names), f"{family.column}=")
            case ItemFeatures():
                return _masked(names, _are_personal(names), f"{family.column}[", "]")
            case SparseIds() if cells.has(NAMES):
                return _masked(names, _are_personal(names))
            case Ngrams() if _reads_text(family, cells):
                around = (
                    [f"{family.column}:"] if family.unit == "words" else [f"{family.title}[", "]"]
                )
                return _masked(names, _cut_from_personal(family, terms, cells, positions), *around)
        return names

    return replace(terms, name=name)


def as_written(names: Sequence[str], written: Collection[str]) -> list[str]:
    """`names`, with those in clear that a setting has `written` in clear."""
    parts = [part for name in written for part in (name, *name.split(" & "))]
    clear = dict(zip(_masks(pa.array(parts, pa.large_string())).to_pylist(), parts, strict=True))

    def unmasked(name: str) -> str:
        if not (masks := MASK.findall(name)) or not all(mask in clear for mask in masks):
            return name
        if clear[masks[0]] in written and " & " not in name:
            return clear[masks[0]]
        own = ((part, MASK.search(part)) for part in name.split(" & "))
        whole = " & ".join(clear[found[0]] if found else part for part, found in own)
        return whole if whole in written else name

    return list(map(unmasked, names))


def _are_personal(texts: pa.Array) -> np.ndarray:
    found = _matching(texts, PERSONAL)
    # Replacing is far slower than matching, so it is kept for the few texts that match both ways.
    doubtful = np.flatnonzero(found)[_matching(texts.filter(found), LOOKALIKE)]
    if len(doubtful):
        found[doubtful] = pc.not_equal(own := texts.take(doubtful), _without_personal(own))
    return found


def _matching(texts: pa.Array, pattern: str) -> np.ndarray:
    """Compiling a long pattern takes a millisecond, which most columns are spared."""
    found = np.array(pc.match_substring_regex(texts, _SUSPECT).fill_null(False), bool)
    if found.any():
        found[found] = pc.match_substring_regex(texts.filter(found), pattern)
    return found


def _without_personal(texts: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(texts, LOOKALIKE_OR_PERSONAL, r"\1\2")


def _reads_text(family: Ngrams, cells: Cells) -> bool:
    """Byte n-grams of binary files are left alone: a scanner reads them from their names."""
    return family.unit != "bytes" or not is_binary(cells.column(family.column).type)


def _cut_from_personal(
    family: Ngrams, terms: Terms, cells: Cells, positions: np.ndarray
) -> np.ndarray:
    """Which of these n-grams vanish from their rows once the personal values are taken out.

    An n-gram such as `ann example` does not show by itself that it is part of an address.
    """
    row_of = _rows_of(terms, positions)
    rows = np.bincount(row_of, minlength=cells.n_rows) > 0
    texts = as_typed_text(cells.column(family.column).filter(rows))
    found = _matching(texts, PERSONAL)[rows.cumsum()[row_of] - 1]
    if found.any():
        keys = (terms.keys if terms.unhashed is None else terms.unhashed)[positions[found]]
        rest = family.occurrences(Cells(pa.table({family.column: _without_personal(texts)})))
        found[found] = ~np.isin(keys, rest.keys[np.array(pc.is_in(rest.keys, pa.array(keys)))])
    return found


def _cross_names(cross: Categories, cells: Cells, rows: np.ndarray) -> pa.Array:
    """Each field is named as it would be alone, so only the personal ones are masked."""
    pieces: list[str | pa.Array] = []
    for field in cross.fields:
        alone = Categories(fields=(field,))
        pieces += [" & ", with_masked_names(alone, alone.occurrences(cells), cells).name(rows)]
    return joined(*pieces[1:])


def _rows_of(terms: Terms, positions: np.ndarray) -> np.ndarray:
    return np.searchsorted(terms.indptr, positions, side="right") - 1


def _masked(names: pa.Array, personal: np.ndarray, before: str = "", after: str = "") -> pa.Array:
    if not personal.any():
        return names
    masks = joined(before, _masks(names.filter(personal)), after)
    return pc.replace_with_mask(names, pa.array(personal), masks)


def _masks(names: pa.Array) -> pa.Array:
    """In letters, so that no mask looks like a number in its turn."""
    hashes, letters = hash_strings(names), np.empty((len(names), _LETTERS), np.uint8)
    for place in range(_LETTERS):
        hashes, letters[:, place] = np.divmod(hashes, np.uint64(26))
    offsets = np.arange(len(names) + 1, dtype=np.int64) * _LETTERS
    return joined("(masked ", strings_from(offsets, letters.ravel() + ord("a")), ")")
