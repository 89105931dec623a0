"""Works out a delimited file's decimal mark from its numbers."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lassoflow.core.errors import InputError, shown
from lassoflow.datasets.numbers import MISSING_WORDS, SPELLINGS, NumberStyle
from lassoflow.datasets.readers.reader import Request

_SHARE_OF_NUMBERS = 0.9
_MOST_CELLS_SNIFFED = 2000


def sniff_numbers(
    file: str, request: Request, delimiter: str, columns: pa.ListArray, lines: np.ndarray
) -> NumberStyle:
    """Decide the decimal mark by the values that can be read in only one way."""
    encoded, width = columns.values.dictionary_encode(), len(columns)
    words, codes = encoded.dictionary, encoded.indices.to_numpy().reshape(width, len(lines))
    # Each column's first distinct cells, as their columns, rows and words.
    order = np.argsort(codes, axis=1, kind="stable")
    is_first = np.zeros(codes.shape, bool)
    np.put_along_axis(
        is_first, order, np.diff(np.take_along_axis(codes, order, 1), prepend=-1) > 0, 1
    )
    is_missing = np.array(
        pc.is_in(pc.utf8_lower(pc.utf8_trim_whitespace(words)), pa.array(MISSING_WORDS)), bool
    )
    is_first &= ~is_missing[codes]
    positions, rows = np.nonzero(is_first & (is_first.cumsum(axis=1) <= _MOST_CELLS_SNIFFED))
    cells, counts = codes[positions, rows], np.bincount(positions, minlength=width)

    def having(pattern: str) -> np.ndarray:
        return np.array(pc.match_substring_regex(words, pattern), bool)[cells]

    read = {mark: having(SPELLINGS[mark].pattern) for mark in ".,"}
    numeric, evidence, examples = {}, {}, {}
    for mark, other in (".", ","), (",", "."):
        numeric[mark] = (
            np.bincount(positions[read[mark]], minlength=width) >= _SHARE_OF_NUMBERS * counts
        )
        readable = read[mark] & numeric[mark][positions]
        evidence[mark] = int(np.count_nonzero(readable & ~read[other]))
        for at in np.flatnonzero(readable & having(re.escape(mark)))[:1]:
            cell = shown(words[cells[at]].as_py())
            examples[mark] = f"{file}, line {lines[rows[at]]}: the {mark!r} in {cell}"
    decimal = request.config.decimal or _decimal_mark(request, delimiter, evidence, examples)
    return NumberStyle(decimal, frozenset(np.flatnonzero(numeric[decimal or "."]).tolist()))


def typed_with_commas(
    file: str,
    request: Request,
    names: Sequence[str],
    columns: pa.ListArray,
    lines: np.ndarray,
    usual: NumberStyle,
) -> NumberStyle:
    """The columns of a sheet whose numbers were typed as text with a comma, such as `12,5`."""
    config = request.config.model_copy(update={"decimal": ","})
    found = sniff_numbers(file, replace(request, config=config), ",", columns, lines).columns
    profiles = request.known.profiles if request.known else {}
    # What a model learned as categories has to stay text.
    text = {at for at, name in enumerate(names) if name in profiles and not profiles[name].numbers}
    return NumberStyle(",", found - usual.columns - text)


def _decimal_mark(
    request: Request, delimiter: str, evidence: dict[str, int], examples: dict[str, str]
) -> str | None:
    if any(evidence.values()):
        return max(evidence, key=lambda mark: evidence[mark])
    usual = request.known.dialect if request.known else None
    if examples and usual and usual.delimiter == delimiter and usual.decimal:
        return usual.decimal
    # Semicolons are the delimiter of the locales in which 1.234 is a thousand and more.
    for mark, is_doubtful in (",", delimiter != ","), (".", delimiter == ";"):
        if mark in examples and is_doubtful:
            raise InputError(
                f"{examples[mark]} may mark decimals or thousands; set data.decimal to ',' or '.'"
            )
    # Locales with a decimal comma do not separate cells by commas.
    return "." if examples else None
