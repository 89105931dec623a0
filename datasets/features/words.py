"""Where words begin and end: the role that each character has in cutting a text."""

from functools import cache
from typing import Literal

import numpy as np

from lassoflow.solvers.rows.csr import frozen

# A run of LETTERs is a word. So is one character that stands ALONE, with the MARKs after it.
BREAK, LETTER, ALONE, MARK = range(4)
# A model keeps the rules that it was trained with. Releases up to 0.2.0 had the first.
WordRules = Literal[1, 2]
NEWEST_RULES: WordRules = 2
LAST_POINT = 0x10000  # all later code points share its role

# From each code point on, its role in a word. Fixed here, not taken from Python's Unicode
# tables, so that a model cuts words alike on every interpreter.
_ROLES_FROM = (
    (0x00, BREAK), (0x24, ALONE), (0x25, BREAK), (0x30, LETTER), (0x3A, BREAK),
    (0x41, LETTER), (0x5B, BREAK), (0x5F, LETTER), (0x60, BREAK), (0x61, LETTER),
    (0x7B, BREAK), (0xA2, ALONE), (0xA6, BREAK), (0xC0, LETTER),  # Latin, with currencies
    (0x60C, BREAK), (0x60D, LETTER), (0x61F, BREAK), (0x620, LETTER),  # Arabic marks
    (0x964, BREAK), (0x966, LETTER),  # dandas
    (0xE00, ALONE), (0xF00, LETTER),  # Thai and Lao, which have no spaces
    (0x2000, BREAK), (0x200C, LETTER), (0x200D, BREAK), (0x20A0, ALONE),  # symbols
    (0x2C00, LETTER), (0x2E00, BREAK), (0x3040, ALONE), (0xA000, LETTER),  # kana and Han
    (0xF900, ALONE), (0xFB00, LETTER), (0xFE00, BREAK), (0xFE70, LETTER), (0xFEFF, BREAK),
    (0xFF10, LETTER), (0xFF1A, BREAK), (0xFF21, LETTER), (0xFFE0, BREAK),  # full width
    (0x10000, ALONE),  # emoji and rare Han
)  # fmt: skip

# What the second rules change, as the first and last code points of ranges. Later ones prevail.
_SECOND_RULES = {
    # Scripts without spaces between their words.
    ALONE: (
        (0x1000, 0x109F), (0xA9E0, 0xA9FF), (0xAA60, 0xAA7F),  # Burmese
        (0x1780, 0x17FF), (0x1A00, 0x1A1F), (0x1BC0, 0x1BFF),  # Khmer, Buginese, Batak
        (0x1950, 0x19DF), (0x1A20, 0x1AAF), (0xAA80, 0xAADF),  # Tai scripts
        (0x1B00, 0x1B7F), (0xA980, 0xA9DF),  # Balinese, Javanese
        (0xA000, 0xA4CF), (0xFF66, 0xFF9F),  # Yi, half-width kana
    ),
    # Their vowel signs and tone marks.
    MARK: (
        (0xE31, 0xE31), (0xE34, 0xE3A), (0xE47, 0xE4E),  # Thai
        (0xEB1, 0xEB1), (0xEB4, 0xEBC), (0xEC8, 0xECE),  # Lao
        (0x102B, 0x103E), (0x1082, 0x108D), (0x17B4, 0x17D3),  # Burmese, Shan, Khmer
        (0x1A17, 0x1A1B), (0x1BE6, 0x1BF3), (0x1A55, 0x1A7F),  # Buginese, Batak, Tai Tham
        (0x1B00, 0x1B04), (0x1B34, 0x1B44), (0xA980, 0xA983), (0xA9B3, 0xA9C0),
        (0xFF9E, 0xFF9F),
    ),
    # Signs that stand where other scripts have a space or a full stop.
    BREAK: (
        (0xF01, 0xF14), (0x1360, 0x1368), (0x1680, 0x1680),  # Tibetan, Ethiopic, Ogham
        (0x16EB, 0x16ED), (0x1800, 0x180A),  # Runic, Mongolian
        (0x104A, 0x104B), (0x17D4, 0x17D6), (0x1B5A, 0x1B60), (0xA9C1, 0xA9CD), (0xFF61, 0xFF65),
    ),
}  # fmt: skip


@cache
def word_roles(rules: WordRules) -> np.ndarray:
    """The role of each code point up to LAST_POINT."""
    firsts, first_roles = zip(*_ROLES_FROM, strict=True)
    roles = np.repeat(np.array(first_roles, np.uint8), np.diff(firsts, append=LAST_POINT + 1))
    for role, ranges in _SECOND_RULES.items() if rules == 2 else ():
        for first, last in ranges:
            roles[first : last + 1] = role
    return frozen(roles)


@cache
def word_pattern(rules: WordRules) -> str:
    """A regular expression that finds the words which `cut_words` does."""
    roles = word_roles(rules)
    firsts = [0, *(np.flatnonzero(roles[1:] != roles[:-1]) + 1).tolist()]
    spans = list(zip(firsts, [*(first - 1 for first in firsts[1:]), 0x10FFFF], strict=True))
    letter, alone, mark = (
        "".join(f"\\U{first:08x}-\\U{last:08x}" for first, last in spans if roles[first] == role)
        for role in (LETTER, ALONE, MARK)
    )
    return f"[{letter}]+(?:'[{letter}]+)*|[{alone}{mark}]" + (f"[{mark}]*" if mark else "")


def count_unspaced(text: str) -> int:
    """How many of the characters are of scripts that have no spaces between words."""
    points = np.frombuffer(text.encode("utf-32-le"), np.uint32)
    roles = word_roles(NEWEST_RULES)[points[(points > 0xFF) & (points < LAST_POINT)]]
    is_tibetan = points >> 8 == 0xF
    return int(np.count_nonzero(roles >= ALONE) + np.count_nonzero(is_tibetan))
