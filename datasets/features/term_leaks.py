"""Finds the words, tags and sparse features that give the label away."""

from typing import NamedTuple

import numpy as np

from lassoflow.datasets.features.definitions import whole_names
from lassoflow.datasets.features.family import Family, Terms
from lassoflow.datasets.features.leaks import (
    Degree,
    Labels,
    Leak,
    copies_of,
    strongest,
    unless_easy,
)
from lassoflow.datasets.features.masking import with_masks
from lassoflow.datasets.features.ngrams import Ngrams
from lassoflow.datasets.features.shifts import Shiftable
from lassoflow.datasets.sampling import Sample

_MOST_ROWS, _MOST_BYTES, _MOST_CELLS, _MOST_CLASSES = 8000, 2 << 20, 2_000_000, 100
_FEWEST_ROWS = 6  # that hold a term, before it can mark a class beyond chance
# A class with so many common terms of its own has its own vocabulary, as a language has.
_OWN_VOCABULARY, _COMMON = 10, 0.25


class TermLeak(NamedTuple):
    """`barred` is what the family's `left_out` must hold for no model to learn from the term."""

    name: str
    leak: Leak
    barred: tuple[int, ...]


def term_leaks(rows: Sample, family: Family) -> list[TermLeak]:
    """A family's terms that tell the label, if it has words, items or ids. The surest are first."""
    if not (
        isinstance(family, Shiftable) or (isinstance(family, Ngrams) and family.unit == "words")
    ):
        return []
    rows = rows.thinned(_MOST_ROWS, _MOST_BYTES)
    if not 2 <= (labels := Labels(rows)).n_classes <= _MOST_CLASSES and rows.amounts is None:
        return []
    terms = family.model_copy(update={"bits": None, "weighting": "binary"}).terms(rows.cells)
    terms = terms if terms.values is None else terms.only(terms.values != 0)
    _, firsts, groups, sizes = np.unique(
        terms.keys, return_index=True, return_inverse=True, return_counts=True
    )
    is_common = sizes >= max(_FEWEST_ROWS, _COMMON * labels.sizes.min())
    if len(sizes) < 2 or not is_common.any():  # nothing would be left without a lone term
        return []
    kept, firsts = is_common[groups], firsts[is_common]
    terms_kept, groups = terms.only(kept), (np.cumsum(is_common) - 1)[groups[kept]]
    holders = np.repeat(np.arange(len(rows.codes)), np.diff(terms_kept.indptr))
    tested, values = _own_values(terms_kept, groups, holders, len(rows.codes))
    found: dict[int, Leak] = {}

    def note(by_value: dict[int, Leak]) -> None:
        for at, leak in zip(tested[[*by_value]].tolist(), by_value.values(), strict=True):
            found[at] = strongest([found.get(at), leak]) or leak

    if labels.n_classes > 1:
        found |= _by_presence(labels, labels.table(groups, holders))
        note(unless_easy(labels.by_numbers(values), values, len(sizes)))
        found |= {at: labels.worded(leak) for at, leak in found.items()}
    if rows.amounts is not None:
        note(copies_of(rows.amounts, values))
    if not found:
        return []
    positions = firsts[[*found]]
    shown = with_masks(family, terms, rows.cells).operands(positions)
    names = whole_names(family.name_parts(shown)).to_pylist()
    if isinstance(family, Ngrams):
        barred = family.token_keys(terms.operands(positions)[0])
    else:
        barred = [(key,) for key in terms.keys[positions].tolist()]
    leaks = map(TermLeak, names, found.values(), barred)
    return sorted(leaks, key=lambda term: (-term.leak.degree, len(term.barred), term.name))


def _by_presence(labels: Labels, counts: np.ndarray) -> dict[int, Leak]:
    marks = labels.marks(counts)
    found, own = marks.leaks(), marks.are_exclusive & (marks.shares >= _COMMON)
    # Terms that always stand together, as in a set phrase, are equally common and count once.
    kinds = np.unique([marks.classes[own], marks.shares[own]], axis=1)[0].astype(int)
    is_easy = np.bincount(kinds, minlength=1).max() >= _OWN_VOCABULARY
    named: set[int] = set() if is_easy else set(found)
    if labels.n_classes > 2:  # it is usual for some of many classes to have a key word
        named = {at for at in named if found[at].degree == Degree.SURE}
        named = named if 2 * len(set(marks.classes[[*named]])) > labels.n_classes else set()
    return {at: leak if at in named else leak.at_most(Degree.STRONG) for at, leak in found.items()}


def _own_values(
    terms: Terms, groups: np.ndarray, holders: np.ndarray, n_rows: int
) -> tuple[np.ndarray, np.ndarray]:
    """The commonest of the terms that have values of their own, and those as columns of numbers."""
    if terms.values is None:
        return groups[:0], np.empty((0, n_rows))
    sizes = np.bincount(groups, terms.values != 1)
    most = min(int(np.count_nonzero(sizes)), _MOST_CELLS // n_rows)
    tested = np.argsort(-sizes, kind="stable")[:most]
    places = np.full(len(sizes), most)
    places[tested] = np.arange(most)
    values = np.zeros((most + 1, n_rows), np.float32)  # the last row takes all others
    values[places[groups], holders] = terms.values
    return tested, values[:-1]
