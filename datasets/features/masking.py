"""Masks the operands that are personal values. A model scores by keys, which stay as they are.

A masked name keeps its column, as in `email=(masked kqzhwmbtrdxe)`. The letters are a hash of the
name in clear, so masks differ from each other, and are the same in every run.
"""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lassoflow.core.personal import LOOKALIKE, LOOKALIKE_OR_PERSONAL, MAYBE_PERSONAL, PERSONAL
from lassoflow.datasets.features.base import Featurizer
from lassoflow.datasets.features.categories import Categories
from lassoflow.datasets.features.cells import Cells
from lassoflow.datasets.features.definitions import whole_names
from lassoflow.datasets.features.edges import HANDFUL
from lassoflow.datasets.features.family import Family, Terms
from lassoflow.datasets.features.hashing import KeyTable, hash_strings
from lassoflow.datasets.features.ids import SparseIds
from lassoflow.datasets.features.items import ItemFeatures
from lassoflow.datasets.features.ngrams import Ngrams
from lassoflow.datasets.features.operands import MASKED, Operands, are_masked
from lassoflow.datasets.readers.layout import NAMES
from lassoflow.datasets.strings import as_typed_text, is_binary

_MANY_TEXTS = 20_000  # testing so many for MAYBE_PERSONAL takes as long as compiling PERSONAL
_LETTERS = 12


def with_masks(family: Family, terms: Terms, cells: Cells) -> Terms:
    """The `terms` that `family` found in `cells`, with their personal operands masked."""

    def operands(positions: np.ndarray) -> Operands:
        found = terms.operands(positions)
        if isinstance(family, Categories):
            for at, field in enumerate(family.fields):
                if field.kind == "categorical" or field.decimals == 0:
                    found[at] = _masked_if_personal(found[at], field.names(found[at]))
        elif isinstance(family, Ngrams) and _reads_text(family, cells):
            if (personal := _cut_from_personal(family, terms, cells, positions)).any():
                (names,) = family.name_parts([found[0].filter(personal)])
                found[0] = pc.replace_with_mask(found[0], personal, _masks(names))
        elif isinstance(family, ItemFeatures) or (
            isinstance(family, SparseIds) and cells.has(NAMES)
        ):
            found[0] = _masked_if_personal(found[0], *family.name_parts(found))
        return found

    return replace(terms, operands=operands)


def common_values(
    family: Categories, cells: Cells, most: int, n_known: int | None = None
) -> tuple[list[tuple[str, ...]], np.ndarray]:
    """The values that a rule may hold in clear, and each row's place among them, or -1.

    They are the commonest in the first `n_known` rows, have a handful, and are not personal.
    """
    terms = with_masks(family, family.occurrences(cells), cells)
    _, firsts, found = np.unique(terms.keys, True, True)
    counts = np.bincount(found[:n_known], minlength=len(firsts))
    common = np.argsort(-counts, kind="stable")[: min(most, np.count_nonzero(counts >= HANDFUL))]
    operands = terms.operands(firsts[common])
    is_clear = ~np.any([np.array(are_masked(operand), bool) for operand in operands], axis=0)
    places = np.full(len(counts), -1)
    places[common[is_clear]] = np.arange(is_clear.sum())
    values = zip(*(operand.filter(is_clear).to_pylist() for operand in operands), strict=True)
    return [tuple(part.decode() for part in value) for value in values], places[found]


def as_written(featurizer: Featurizer, written: Collection[str]) -> list[str]:
    """The features' names, with those in clear that a setting has `written` in clear."""
    pieces = [piece for name in written for piece in (name, *name.split(" & "))]
    clear, names = pa.array(pieces, pa.large_string()), featurizer.names()
    masks = _masks(clear)
    for family, columns, operands in featurizer.operands():
        if any(are_masked(operand).true_count for operand in operands):
            parts = [
                pc.coalesce(clear.take(pc.index_in(operand, masks)), part)
                for operand, part in zip(operands, family.name_parts(operands), strict=False)
            ]
            for column, name in zip(columns, whole_names(parts).to_pylist(), strict=True):
                names[column] = name if name in written else names[column]
    return names


def _are_personal(texts: pa.Array) -> np.ndarray:
    found = _matching(texts, PERSONAL)
    # Replacing is far slower than matching, so it is kept for the few texts that match both ways.
    doubtful = np.flatnonzero(found)[_matching(texts.filter(found), LOOKALIKE)]
    if len(doubtful):
        found[doubtful] = pc.not_equal(texts := texts.take(doubtful), _without_personal(texts))
    return found


def _matching(texts: pa.Array, pattern: str) -> np.ndarray:
    """Which texts match. If they are few, a quick test mostly spares compiling the pattern."""
    first = pattern if len(texts) > _MANY_TEXTS else MAYBE_PERSONAL
    found = np.array(pc.match_substring_regex(texts, first).fill_null(False), bool)
    if first != pattern and found.any():
        found[found] = pc.match_substring_regex(texts.filter(found), pattern)
    return found


def _without_personal(texts: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(texts, LOOKALIKE_OR_PERSONAL, r"\1\2")


def _reads_text(family: Ngrams, cells: Cells) -> bool:
    """Whether the family reads text. Binary files are not masked: a scanner needs the bytes."""
    return family.unit != "bytes" or not is_binary(cells.column(family.column).type)


def _cut_from_personal(
    family: Ngrams, terms: Terms, cells: Cells, positions: np.ndarray
) -> np.ndarray:
    """Which of these n-grams vanish from their rows once the personal values are taken out.

    An n-gram such as `ann example` does not show by itself that it is part of an address.
    """
    row_of = np.searchsorted(terms.indptr, positions, side="right") - 1
    rows = np.bincount(row_of, minlength=cells.n_rows) > 0
    texts = as_typed_text(cells.column(family.column).filter(rows))
    (personal := np.zeros(cells.n_rows, bool))[rows] = _matching(texts, PERSONAL)
    if (found := personal[row_of]).any():
        keys = terms.keys if terms.unhashed is None else terms.unhashed
        cleaned = pa.table({family.column: _without_personal(texts.filter(personal[rows]))})
        harmless = keys[np.repeat(rows & ~personal, np.diff(terms.indptr))]
        doubtful = keys[positions[found]]
        table, remains = (
            KeyTable(doubtful, np.arange(len(doubtful))),
            np.zeros(len(doubtful) + 1, bool),
        )
        for rest in harmless, family.occurrences(Cells(cleaned)).keys:
            remains[table.find(rest)] = True
        found[found] = ~remains[table.find(doubtful)]
    return found


def _masked_if_personal(operand: pa.Array, names: pa.Array) -> pa.Array:
    """The operand, masked where the name is personal. A column such as `phone` is a clue."""
    if not (personal := _are_personal(names)).any():
        return operand
    return pc.replace_with_mask(operand, personal, _masks(names.filter(personal)))


def _masks(names: pa.Array) -> pa.Array:
    """The masked operands for these names. They are in letters, so that none looks personal."""
    blank = np.frombuffer(MASKED + b"a" * _LETTERS + b")", np.uint8)
    hashes, masks = hash_strings(names), np.tile(blank, (len(names), 1))
    for place in range(len(MASKED), len(MASKED) + _LETTERS):
        hashes, letters = np.divmod(hashes, np.uint64(26))
        masks[:, place] += letters.astype(np.uint8)
    buffers = [None, pa.py_buffer(masks)]
    return pa.Array.from_buffers(pa.binary(len(blank)), len(names), buffers).cast(pa.large_binary())
