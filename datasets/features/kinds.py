"""Infers what kind of data a column holds, from counts of its cells and a sample of its rows."""

import re
import unicodedata
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lassoflow.configs.features import Kind
from lassoflow.datasets.dates import NumberForm
from lassoflow.datasets.features.cells import Cells
from lassoflow.datasets.features.date_columns import holds_dates, number_form
from lassoflow.datasets.features.items import UnreadableRow, kind_of_items, read_items
from lassoflow.datasets.features.spellings import as_categories
from lassoflow.datasets.features.stats import CellStats
from lassoflow.datasets.features.summaries import NumberSummary
from lassoflow.datasets.features.words import count_unspaced
from lassoflow.datasets.numbers import UNREADABLE, read_numbers
from lassoflow.datasets.readers.columns import positional_name, words_of
from lassoflow.datasets.readers.layout import CONTENT
from lassoflow.datasets.strings import as_bytes, as_words, is_binary, is_stringlike

STRAY_WORDS_SHARE = 0.02  # of a column's cells, before it stops being numeric
ENOUGH_ROWS = 20  # to call a column unique per row
_SUBSAMPLE = 500  # cells that the slower tests read

_ID_NAME = re.compile(
    r"id .*|(.* )?(id|uid|uuid|guid|key|idx|code|zip|zipcode|postcode|sku|isbn|ean|phone)"
    r"|(user|item|customer|product|store|account|campaign|session|shop)id|.* (no|nr|number)"
)
# Numbers under these names may as well be quantities, even if each row has its own.
_WEAK_ID_NAME = re.compile(r"(.* )?(no|nr|number|code|key|idx)")
# A number under one of these names may as well count such things.
_ENTITY_NAME = re.compile(r"user|item|customer|product|store|account|campaign|session|shop")
_PERSON_NAME = re.compile(r"patient|subject|participant|person|speaker|author|client|household")
_SHORTEST_DIALLED = 1e8
_LARGEST_COUNT = 99
_INDEX_NAME = re.compile(r"Unnamed: \d+(\.\d+)*|__\w*index\w*__|\.\.\.1")
_FORMULA_ERROR = re.compile(r"#[A-ZÜ_/0-9]+[!?]|Err:\d+")
_BRACKETED = r"(?s)^(\[.*\]|\{.*\}|NA|null|None|nan)$"
_COUNTER_NAME = re.compile(r"|i|no|nr|row.*|index.*|unnamed|column|serial|seq|record|line")
_DATE_NAME = re.compile(r"(.* )?(date|day|time|datetime|timestamp|at|on)|date .*")
_LIKE_A_DATE = r"\d[a-zA-Z]*[-/., ].*\d"  # a quick test, which every date passes
_TEXT_NAME = re.compile(r"(.* )?(text|body|message|review|comment|title|description|subject)s?")
_MEASURE = (
    r"^(?P<before>usd|eur|gbp|chf|jpy|cny|inr|cad|aud|sek|nok|dkk|pln|brl|rs\.?|r\$)? ?"
    r"[-+]?\d+(?:\.\d+)? ?(?P<after>[a-zµ°/²³ł][a-zµ°/²³ł]{0,9}\.?)?$"
)
_UNIT_SHARE = 0.9  # of a column's cells, that must have the same unit
_URL = r"^(?i:[a-z][a-z0-9+.-]*://|www\.)\S+$|^[\w-]+(\.[\w-]+)*\.[a-zA-Z]{2,}([:/?]\S*)?$"


@dataclass(frozen=True)
class InferredKind:
    """What a column holds.

    Attributes
    ----------
    reason : what the user is told about the guess.
    identifier : the categories are so many that those seen once are not worth a feature.
    also : a second kind that is as plausible. Categories are offered as numbers too only if the
        labels follow their order.
    unit, form : the unit that stands beside its numbers, and the way in which they are dates.
    """

    kind: Kind
    reason: str | None = None
    identifier: bool = False
    also: Kind | None = None
    unit: str = ""
    form: NumberForm | None = None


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
    text = _filled_text(cells)
    if len(text) and pc.match_substring_regex(_subsample(text), _BRACKETED).false_count == 0:
        if listed := _infer_items(text):
            return listed
        inferred = _infer_string(name, text)
        doubt = "holds lists or objects that cannot be read as a vector or as tags"
        return replace(inferred, reason=f"{doubt}, so it is read as {inferred.kind}")
    if not _ID_NAME.fullmatch(" ".join(words_of(name))) and (unit := _unit_of(text, ENOUGH_ROWS)):
        reason = f"holds numbers with the unit {unit!r}, so it is read as those numbers"
        return InferredKind("numeric", reason, unit=unit)
    inferred = _infer_string(name, text)
    if inferred.kind != "categorical" or numbers.distinct <= ENOUGH_ROWS or stats.first_huge:
        return inferred
    if stats.words < stats.filled / 2:
        reason = f"has many different words among its numbers, such as {stats.first_word}"
        inferred = replace(inferred, reason=f"{reason}, so it is read as categories")
    return replace(inferred, also="numeric")


def is_named_like_id(name: str) -> bool:
    words = " ".join(words_of(name))
    return any(pattern.fullmatch(words) for pattern in (_ID_NAME, _ENTITY_NAME, _PERSON_NAME))


def may_tie_rows(name: str) -> bool:
    """Whether a column is named like an ID, or like a date."""
    return is_named_like_id(name) or bool(_DATE_NAME.fullmatch(" ".join(words_of(name))))


def declared_categories(name: str, cells: pa.Array) -> InferredKind:
    """The kind of a column whose type says that it holds categories, which may be phrases."""
    inferred = _infer_string(name, _filled_text(cells))
    also = inferred.kind if inferred.kind in ("text", "url", "date") else None
    return InferredKind("categorical", identifier=inferred.identifier, also=also)


def declared_kind(
    kind: Kind, cells: pa.Array, stats: CellStats, numbers: NumberSummary
) -> InferredKind:
    """A kind that the settings give, with the way in which the column writes it."""
    unit = _unit_of(_filled_text(cells), 0) if kind == "numeric" and stats.words else ""
    form = number_form(cells, numbers, is_named=True) if kind == "date" else None
    return InferredKind(kind, unit=unit, form=form)


def _filled_text(cells: pa.Array) -> pa.Array:
    text = as_categories(cells)
    is_filled = pc.not_equal(text, "")
    return text.filter(is_filled) if is_filled.false_count else text


def _are_strays(cells: pa.Array, stats: CellStats, numbers: NumberSummary) -> bool:
    """Whether the words among a column's numbers are slips, errors or remarks such as `<5`."""
    is_varied = numbers.distinct > ENOUGH_ROWS
    if is_varied and stats.words <= STRAY_WORDS_SHARE * stats.filled:
        return True
    if stats.first_word is None or 2 * stats.words > stats.filled:
        return False
    words = as_categories(cells.filter(read_numbers(cells).forms == UNREADABLE)).unique()
    if is_varied and len(words) <= min(ENOUGH_ROWS, numbers.distinct / 4):
        return True
    found = words.to_pylist() or [stats.first_word.cell.decode("latin-1")]
    return all(map(_FORMULA_ERROR.fullmatch, found))


def _unit_of(text: pa.Array, fewest_values: int) -> str:
    """The unit of the likes of `12 kg`, if nearly all cells have it and they vary enough."""
    if not len(text):
        return ""
    subsample = _subsample(text)
    parts = pc.extract_regex(as_words(subsample), _MEASURE).drop_null()
    if len(parts) < _UNIT_SHARE * len(subsample) or len(subsample.unique()) <= fewest_values:
        return ""
    pairs = zip(parts.field("before").to_pylist(), parts.field("after").to_pylist(), strict=True)
    units = Counter(before or after for before, after in pairs)
    bare = units.pop("", 0)
    unit, count = max(units.items(), key=lambda item: item[1], default=("", 0))
    # A few cells such as `90 kg` among bare numbers may be in any unit.
    return unit if count > bare and count + bare >= _UNIT_SHARE * len(subsample) else ""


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
    if numbers.low >= _SHORTEST_DIALLED and _are_dialled(sample.column(name)):
        reason = "holds phone numbers, so it is read as categories"
        return InferredKind("categorical", reason, identifier=True)
    words = " ".join(words_of(name))
    is_named_id, is_named_date = bool(_ID_NAME.fullmatch(words)), bool(_DATE_NAME.fullmatch(words))
    if numbers.high > 1e4 and (
        form := number_form(sample.column(name), numbers, is_named=is_named_date)
    ):
        if is_named_date or form == "digits":
            return InferredKind("date", also="numeric", form=form)
        if not is_named_id:
            return InferredKind("numeric", also="date", form=form)
    if not (numbers.size and numbers.whole):
        return _NUMERIC
    unique = numbers.distinct == numbers.size >= ENOUGH_ROWS
    counts_rows = unique and numbers.high - numbers.low < 2 * stats.filled
    is_entity = bool(_ENTITY_NAME.fullmatch(words))
    if stats.zero_padded:
        sign = "has leading zeros"
    elif _are_codes_with_an_e(sample, name, stats, numbers):
        return InferredKind("categorical", "holds codes such as 12E4, so it is read as categories")
    elif is_named_id or (is_entity and numbers.high > _LARGEST_COUNT):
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
    # An ID that each row has to itself may follow the order of a file that is sorted by label.
    is_serial = counts_rows or (unique and is_named_id and not _WEAK_ID_NAME.fullmatch(words))
    return InferredKind(
        "categorical",
        reason,
        identifier=numbers.distinct > numbers.size / 4 > 5,
        also=None if is_serial or stats.first_huge else "numeric",
    )


def _are_dialled(cells: pa.Array) -> bool:
    """Whether they are written as +447700900123. As numbers, they would escape masking."""
    if not is_stringlike(cells.type):
        return False
    return pc.match_substring_regex(_filled_text(cells), r"^\+\d{9,15}$").false_count == 0


def _are_codes_with_an_e(
    sample: Cells, name: str, stats: CellStats, numbers: NumberSummary
) -> bool:
    """Whether cells of one length are digits, with an E among them that is no exponent."""
    if not (stats.first_huge or numbers.high >= 1000) or numbers.low < 0:
        return False
    if not is_stringlike((cells := sample.column(name)).type):
        return False
    text = _filled_text(cells)
    has_an_e = pc.match_substring_regex(text, r"^\d+[eE]\d+$").true_count > 0
    return has_an_e and len(pc.binary_length(text).unique()) == 1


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
    may_be_dates = pc.match_substring_regex(subsample, _LIKE_A_DATE).true_count
    if may_be_dates and holds_dates(subsample) and holds_dates(text):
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
    phrases = distinct_share > 0.5 or _TEXT_NAME.fullmatch(" ".join(words_of(name)))
    if words >= 6 or (words >= 3 and varied) or (words >= 2 and phrases):
        return InferredKind("text")
    if distinct_share > 0.98 and len(text) >= ENOUGH_ROWS:
        reason = (
            "is unique per row, so only values that repeat are used (the kind url uses parts of it)"
        )
        return InferredKind("categorical", reason, identifier=True)
    return InferredKind("categorical")


def _mean(values: pa.Array) -> float:
    return float(pc.mean(values).as_py())
