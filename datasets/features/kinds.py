"""Infers what kind of data a column holds, from counts of its cells and a sample of its rows."""

import re
import unicodedata
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lassoflow.configs.features import Kind
from lassoflow.core.errors import shown
from lassoflow.datasets.dates import fitting_orders, read_dates, share_like_dates
from lassoflow.datasets.features.cells import Cells, cell_start
from lassoflow.datasets.features.items import UnreadableRow, kind_of_items, read_items
from lassoflow.datasets.features.spellings import as_categories
from lassoflow.datasets.features.stats import CellStats, NumberSummary
from lassoflow.datasets.features.words import count_unspaced
from lassoflow.datasets.numbers import (
    UNREADABLE,
    read_numbers,
)
from lassoflow.datasets.readers.columns import positional_name
from lassoflow.datasets.readers.layout import CONTENT
from lassoflow.datasets.strings import as_bytes, is_binary

STRAY_WORDS_SHARE = 0.02  # of a column's cells, before it stops being numeric
ENOUGH_ROWS = 20  # to call a column unique per row
_LONGEST_DATE = 48
_SUBSAMPLE = 500  # cells that the slower tests read

_ID_NAME = re.compile(
    r"id .*|(.* )?(id|uid|uuid|guid|key|idx|code|zip|zipcode|postcode|sku|isbn|ean|phone)"
    r"|(user|item|customer|product|store|account|campaign|session|shop)id|.* (no|nr|number)"
)
# A number under one of these names may as well count such things.
_ENTITY_NAME = re.compile(r"user|item|customer|product|store|account|campaign|session|shop")
_LARGEST_COUNT = 99
_INDEX_NAME = re.compile(r"Unnamed: \d+(\.\d+)*|__\w*index\w*__|\.\.\.1")
_FORMULA_ERROR = re.compile(r"#[A-ZÜ_/0-9]+[!?]|Err:\d+")
_BRACKETED = r"(?s)^(\[.*\]|\{.*\}|NA|null|None|nan)$"
_COUNTER_NAME = re.compile(r"|i|no|nr|row.*|index.*|unnamed|column|serial|seq|record|line")
_DATE_NAME = re.compile(r"(.* )?(date|day|time|datetime|timestamp|at|on)|date .*")
_SERIAL_DAYS = (20_000, 60_000)  # 1954 to 2064
_TEXT_NAME = re.compile(r"(.* )?(text|body|message|review|comment|title|description|subject)s?")
_MEASURE = r"^(?:[A-Z]{3} |R\$ ?)?[-+]?\d+(?:[.,]\d+){0,3} ?[a-zA-Zµ°/²³€$%]{0,6}$"
_URL = r"^(?i:[a-z][a-z0-9+.-]*://|www\.)\S+$|^[\w-]+(\.[\w-]+)*\.[a-zA-Z]{2,}([:/?]\S*)?$"


@dataclass(frozen=True)
class InferredKind:
    """`identifier` marks categories so many that those seen once are not worth a feature."""

    kind: Kind
    reason: str | None = None
    identifier: bool = False


_NUMERIC = InferredKind("numeric")


def infer_kind(
    name: str, sample: Cells, stats: CellStats, numbers: NumberSummary, has_header: bool
) -> InferredKind:
    if not stats.filled:
        return InferredKind("ignore", "is empty, so it is left out")
    is_unnamed = has_header and name == positional_name(0) and numbers.size == sample.n_rows
    if (is_unnamed or _INDEX_NAME.fullmatch(name)) and numbers.whole and not stats.words:
        return InferredKind(
            "ignore", "looks like the row numbers of pandas or R, so it is left out"
        )
    if not stats.words and name != CONTENT:  # raw files are never numbers
        return _infer_number(name, sample, stats, numbers)
    cells = sample.column(name)
    if is_binary(cells.type):
        return InferredKind("text" if _is_prose(cells) else "bytes")
    if pa.types.is_nested(cells.type):
        left_out = InferredKind("ignore", f"holds nested values ({cells.type}), so it is left out")
        return _infer_items(cells) or left_out
    if not stats.words or _are_strays(cells, stats, numbers):
        return _infer_number(name, sample, stats, numbers)
    text = as_categories(cells)
    text = text.filter(pc.not_equal(text, ""))
    if len(text) and pc.match_substring_regex(_subsample(text), _BRACKETED).false_count == 0:
        if listed := _infer_items(text):
            return listed
        doubt: str | None = "holds lists or objects that cannot be read as a vector or as tags"
    else:
        doubt = _near_miss(text, stats)
    inferred = _infer_string(name, text)
    if inferred.kind != "date" and doubt:
        return replace(inferred, reason=f"{doubt}, so it is read as {inferred.kind}")
    return inferred


def _are_strays(cells: pa.Array, stats: CellStats, numbers: NumberSummary) -> bool:
    """Whether the words among a column's numbers are slips or errors, and no categories."""
    if stats.words <= STRAY_WORDS_SHARE * stats.filled and numbers.distinct > ENOUGH_ROWS:
        return True
    if stats.first_word is None or 2 * stats.words > stats.filled:
        return False
    words = as_categories(cells.filter(read_numbers(cells).forms == UNREADABLE)).to_pylist()
    return all(map(_FORMULA_ERROR.fullmatch, words or [stats.first_word.cell.decode("latin-1")]))


def _near_miss(text: pa.Array, stats: CellStats) -> str | None:
    """Why a column that was probably meant as numbers or dates is not."""
    subsample = _subsample(text)
    if pc.count_distinct(subsample).as_py() <= ENOUGH_ROWS:
        return None
    if stats.words < stats.filled / 2:
        return f"is mostly numbers, but has {stats.words:,} cells such as {stats.first_word}"
    if _mean(pc.match_substring_regex(subsample, _MEASURE)) > 0.9:
        return f"holds numbers with units or commas, such as {stats.first_word}"
    if share_like_dates(subsample) < 0.8 or _mean(pc.binary_length(subsample)) > _LONGEST_DATE:
        return None
    readings = (read_dates(text, day_first).unreadable for day_first in (True, False))
    odd = min(readings, key=np.sum)
    if not 0 < odd.mean() < 0.2:
        return None
    return f"is mostly dates, but has {shown(cell_start(text, int(odd.argmax())))}"


def _subsample(text: pa.Array) -> pa.Array:
    return text.take(np.linspace(0, len(text) - 1, min(len(text), _SUBSAMPLE)).astype(np.int64))


def _is_prose(files: pa.Array) -> bool:
    """Whether files are mostly short words between spaces, or in a script that has none."""
    heads = pc.binary_slice(as_bytes(files[:_SUBSAMPLE]), 0, 1000)
    content = b"".join(heads.to_pylist()).decode(errors="replace")
    letters = sum(unicodedata.category(character)[0] in "LM" for character in content)
    spaces = content.count(" ") + count_unspaced(content) / 4
    odd = content.count("\ufffd") + content.count("\0")
    return spaces > letters / 12 and letters > 0.6 * len(content) and odd < len(content) / 100


def _infer_items(cells: pa.Array) -> InferredKind | None:
    with suppress(UnreadableRow):
        if kind := kind_of_items(read_items(cells)):
            return InferredKind(kind)
    return None


def _infer_number(
    name: str, sample: Cells, stats: CellStats, numbers: NumberSummary
) -> InferredKind:
    words = _words(name)
    if _SERIAL_DAYS[0] < numbers.low <= numbers.high < _SERIAL_DAYS[1] and _DATE_NAME.fullmatch(
        words
    ):
        return InferredKind("numeric", "may hold a spreadsheet's dates, but is read as a number")
    if not (numbers.size and numbers.whole):
        return _NUMERIC
    unique = numbers.distinct == numbers.size >= ENOUGH_ROWS
    counts_rows = unique and numbers.high - numbers.low < 2 * stats.filled
    is_entity = bool(_ENTITY_NAME.fullmatch(words))
    if stats.zero_padded:
        sign = "has leading zeros"
    elif _ID_NAME.fullmatch(words) or (is_entity and numbers.high > _LARGEST_COUNT):
        sign = "is named like an ID"
    elif counts_rows and (numbers.low >= 1e4 or _COUNTER_NAME.fullmatch(words)):
        sign = "counts the rows"
    elif _shaped_like_id(sample, name, numbers):
        sign = "holds long integers of one length"
    elif counts_rows or is_entity:
        doubt = "is unique per row and may be" if counts_rows else "may be a count or"
        return InferredKind("numeric", f"{doubt} an ID, but is read as a number")
    else:
        return _NUMERIC
    reason = f"{sign}{' and is unique per row' if unique else ''}, so it is read as categories"
    return InferredKind("categorical", reason, identifier=numbers.distinct > numbers.size / 4 > 5)


def _words(name: str) -> str:
    """`userID` and `User_id_2` both give `user id`."""
    return " ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)).lower()


def _shaped_like_id(sample: Cells, name: str, numbers: NumberSummary) -> bool:
    """Quantities vary in length, are often round, and seldom repeat when they are large."""
    if numbers.low < 1e4 or not ENOUGH_ROWS <= numbers.distinct < numbers.size / 3:
        return False
    values = sample.parsed(name).values
    one_length = len(f"{numbers.low:.0f}") == len(f"{numbers.high:.0f}")
    scattered = numbers.high - numbers.low > 5 * numbers.distinct
    return (
        one_length
        and scattered
        and np.mean(np.unique(values[np.isfinite(values)]) % 10 == 0) <= 0.5
    )


def _infer_string(name: str, text: pa.Array) -> InferredKind:
    if not len(text):
        return InferredKind("categorical")
    subsample = _subsample(text)
    if (
        share_like_dates(subsample)
        and fitting_orders(subsample)
        and (orders := fitting_orders(text))
    ):
        if len(orders) > 1:
            advice = "set day_first to get their parts"
            return InferredKind("categorical", f"holds dates that read both ways: {advice}")
        if np.isfinite(read_dates(subsample, orders[0]).local).any():
            return InferredKind("date")
    distinct = pc.count_distinct(text).as_py()
    distinct_share = distinct / len(text)
    if (distinct_share > 0.1 or distinct > 1000) and _mean(
        pc.match_substring_regex(subsample, _URL)
    ) > 0.8:
        return InferredKind("url")
    # Scripts without spaces take three bytes a character, and about two characters a word.
    wide = _mean(pc.binary_length(subsample)) - _mean(pc.utf8_length(subsample))
    words = 1 + _mean(pc.count_substring(subsample, " ")) + wide / 4
    varied = distinct_share > 0.1 or distinct > 100
    phrases = distinct_share > 0.5 or _TEXT_NAME.fullmatch(_words(name))
    if words >= 6 or (words >= 3 and varied) or (words >= 2 and phrases):
        return InferredKind("text")
    if distinct_share > 0.98 and len(text) >= ENOUGH_ROWS:
        reason = (
            "is unique per row, so only values that repeat are used (kind url reads its letters)"
        )
        return InferredKind("categorical", reason, identifier=True)
    return InferredKind("categorical")


def _mean(values: pa.Array) -> float:
    return float(pc.mean(values).as_py())
