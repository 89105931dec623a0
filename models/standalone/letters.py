"""The few facts of Unicode that a model's categories need, for languages that have none."""

import unicodedata
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from lassoflow.models.standalone.runtime import COMBINING, lower

_LETTERS_END = 0x1F000  # no later character has a case, or takes an accent


class Letters(NamedTuple):
    """Replacements beyond ASCII.

    Attributes
    ----------
    composed : the one letter for a letter and an accent. Those with fewer accents come first.
    lowered : the small letter for a capital.
    """

    composed: dict[str, str]
    lowered: dict[str, str]


def letters_for(texts: Iterable[str] | None) -> Letters:
    """The replacements that can turn another spelling into one of these texts, or all of them."""
    every = _all_letters()
    if texts is None:
        return every
    wanted = {*(joined := "".join(texts)), *lower(joined)}
    lowered = {capital: small for capital, small in every.lowered.items() if small in wanted}
    wanted |= {*lowered}
    for pair, letter in reversed(every.composed.items()):
        wanted |= {pair[0]} if letter in wanted else set()
    return Letters({p: letter for p, letter in every.composed.items() if letter in wanted}, lowered)


@cache
def _all_letters() -> Letters:
    letters = [*map(chr, range(0x80, _LETTERS_END))]
    apart = {c: parts for c in letters if len(parts := unicodedata.normalize("NFD", c)) > 1}
    composed = {}
    for letter in sorted(apart, key=lambda letter: len(apart[letter])):
        parts = apart[letter]
        for at in range(1, len(parts)):  # any of its accents may come last
            pair = unicodedata.normalize("NFC", parts[:at] + parts[at + 1 :]) + parts[at]
            is_pair = len(pair) == 2 and COMBINING.match(pair[1])
            if is_pair and unicodedata.normalize("NFC", pair) == letter:
                composed[pair] = letter
    return Letters(composed, {c: lower(c) for c in letters if lower(c) != c})
