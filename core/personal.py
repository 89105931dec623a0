"""Recognises personal values: e-mail addresses, IP addresses, and phone and payment card numbers.

Python's `re` and Arrow's RE2 both read these patterns, so they use no lookaround.
"""

import math
import re
import zlib

_EDGE = r"(?:\b|_)"
_GAP = "[ \u00a0.-]"
_IN_ADDRESS = r'[^\s@<>()\[\]{},;:"=/\\?&|^]'
_OCTET, _HEXTET = r"(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)", "[0-9a-f]{1,4}"

_EMAIL = rf"{_IN_ADDRESS}+(?:@|%40){_IN_ADDRESS}+\.[a-z][a-z]+"
_IPV6 = (
    rf"{_EDGE}(?:[23][0-9a-f]|f[c-e])[0-9a-f]{{2}}"  # the public and the local ranges
    rf"(?:(?::{_HEXTET}){{7}}|(?::{_HEXTET})*::(?:{_HEXTET}(?::{_HEXTET})*)?)"
)
_PHONE_WORD = (
    rf"(?:{_EDGE}(?:(?:tele|cell)?phone|tel|mobile|msisdn|fax|whatsapp|call(?:er|ee)?)"
    r"|(?-i:Phone|Mobile))(?:[^a-z\d]|n[uor])"
)
_NUMBERS = (
    rf"{_EDGE}{_OCTET}(?:\.{_OCTET}){{3}}",  # 192.0.2.1
    rf"{_EDGE}(?:2[2-7]|[456]\d)\d\d(?:[ -]?\d{{4}}){{3}}",  # 4111 1111 1111 1111
    rf"{_EDGE}3[47]\d\d[ -]?\d{{6}}[ -]?\d{{5}}",  # 3782 822463 10005
    rf"(?:\+|%2b|\b00\d{{1,3}}{_GAP})\d(?:(?:{_GAP}|[()])*\d){{8,14}}",  # +44 20 7946 0958
    rf"\(\d{{2,5}}\){_GAP}?\d{{3,5}}{_GAP}?\d{{3,4}}",  # (555) 010-4477
    rf"{_EDGE}1?[2-9]\d{{9}}",  # 5550104477
    rf"{_EDGE}\d{{3}}{_GAP}\d{{3,4}}{_GAP}\d{{4}}",  # 555-010-4477
    rf"{_EDGE}0[1-9](?:{_GAP}?\d){{8,9}}",  # 020 7946 0958
    rf"{_EDGE}0[1-9]\d{{1,3}}[ /-]\d{{6,8}}",  # 0151 23456789
    rf"{_EDGE}[6-9]\d{{4}}[ -]\d{{5}}",  # 98765 43210
    # Other runs of digits count only after a word that announces a phone number.
    rf"({_PHONE_WORD}\D{{0,12}}?)\+?(?:\d{{7,15}}|\d{{3}}(?:[ -]\d{{3,4}}){{1,2}})",
)
PERSONAL = f"(?i:{_EMAIL}|{_IPV6}|(?:{'|'.join(_NUMBERS)}){_EDGE})"
# Every personal value holds one of these. The pattern compiles far faster than that one.
MAYBE_PERSONAL = rf"(?i:@|%40|%2b|:\w*:|\d\.\d+\.\d|(?:^|[^a-z\d])(?:\d\W*){{6}}|{_PHONE_WORD})"

# What has the shape of an IP address or a phone number, and is none.
_LOOKALIKES = (
    r"(?:\bv|(?:version|build|release|firmware)[ :=]*|(?-i:\b[A-Z][a-z]\w*)/)\d+(?:\.\d+){3}",
    rf"(?:{_EDGE}(?:id|sku|isbn|code|key|order|invoice)|(?-i:[a-z]I[dD]))[ :=#]+\d{{10,11}}\b",
    r"\b\d+\.\d{5,}|\b\d{7,}\.\d*[1-9]|\+\d+\.\d{1,8}(?:[^.\d]|$)",  # decimal fractions
    r"[$€£¥] ?\d+|\b\d\d0{8,}\b",  # prices and round numbers
    r"\b\d\d[./-]\d\d[./-](?:19|20)\d\d\b|\b20[0-3]\d(?:0\d|1[0-2])[0-3]\d[0-2]\d\b",  # dates
    r"\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b",  # UUIDs
)
LOOKALIKE = f"(?i:{'|'.join(_LOOKALIKES)})"
# A match's groups hold what is not personal: the first a lookalike, the second a word like "tel".
LOOKALIKE_OR_PERSONAL = f"({LOOKALIKE})|{PERSONAL}"

_SHORTEST_PHONE_NUMBER = 1e6
_DIGITS_KEPT = 4


def masked(text: str) -> str:
    """A short text with a checksum in place of each personal value, so that two stay apart."""

    def mask(found: re.Match[str]) -> str:
        return found[1] or f"{found[2] or ''}(masked {zlib.crc32(ascii(found[0]).encode()):08x})"

    return re.sub(LOOKALIKE_OR_PERSONAL, mask, text, flags=re.ASCII)


def blurred_range(low: float, high: float) -> tuple[float, float]:
    """A column's range, slightly widened where its ends could be two people's phone numbers."""
    return _blurred(low, -1), _blurred(high, +1)


def _blurred(end: float, direction: int) -> float:
    if not _SHORTEST_PHONE_NUMBER <= end < math.inf or end % 1:
        return end
    step = 10.0 ** (len(f"{end:.0f}") - _DIGITS_KEPT)
    return direction * (direction * end // step + 1) * step
