"""Infers what kind of data a column holds, from counts of its cells and a sample of its rows."""

import re
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lassoflow.configs.features import Kind
from lassoflow.core.errors import shown
from lassoflow.datasets.features.categories import as_categories
from lassoflow.datasets.features.cells import (
    Cells,
    cell_start,
    fitting_orders,
    read_dates,
    share_like_dates,
)
from lassoflow.datasets.numbers import (
    FORMATTED,
    LARGEST_NUMBER,
    MISSING,
    N_FORMS,
    UNREADABLE,
    ZERO_PADDED,
    read_numbers,
)
from lassoflow.datasets.strings import as_bytes, cell_buffers, is_binary, is_stringlike

STRAY_WORDS_SHARE = 0.02  # of a column's cells, before it stops being numeric
ENOUGH_ROWS = 20  # to call a column unique per row
_LONGEST_DATE = 48
_SUBSAMPLE = 500  # cells that the slower tests read

_ID_NAME = re.compile(
    r"id .*|(.* )?(id|uid|uuid|guid|key|idx|code|zip|zipcode|postcode|sku|isbn|ean|phone)"
    r"|(user|item|customer|product|store|account|campaign|session|shop)(id)?|.* (no|nr|number)"
)
_COUNTER_NAME = re.compile(r"|i|no|nr|row.*|index.*|unnamed|column|serial|seq|record|line")
_DATE_NAME = re.compile(r"(.* )?(date|day|time|datetime|timestamp|at|on)|date .*")
_SERIAL_DAYS = (20_000, 60_000)  # 1954 to 2064
_TEXT_NAME = re.compile(r"(.* )?(text|body|message|review|comment|title|description|subject)s?")
_MEASURE = r"^(?:[A-Z]{3} |R\$ ?)?[-+]?\d+(?:[.,]\d+){0,3} ?[a-zA-Zµ°/²³€$%]{0,6}$"
_URL = r"^(?i:[a-z][a-z0-9+.-]*://|www\.)\S+$|^[\w-]+(\.[\w-]+)*\.[a-zA-Z]{2,}([:/?]\S*)?$"


@dataclass(frozen=True)
class CellExample:
    cell: bytes
    place: str

    def __str__(self) -> str:
        return f"{shown(self.cell)} in {self.place}"


@dataclass
class CellStats:
    """Each `first_` field describes a cell: no number, too large, or the likes of `$5`."""

    forms: np.ndarray = field(default_factory=lambda: np.zeros(N_FORMS, np.int64))
    first_word: CellExample | None = None
    first_huge: CellExample | None = None
    first_formatted: CellExample | None = None
    longest: int = 0

    @classmethod
    def of(cls, batch: Cells, name: str, source: str, first_row: int = 0) -> "CellStats":
        cells, read = batch.column(name), batch.parsed(name)

        def first(found: np.ndarray) -> CellExample | None:
            if not found.any():
                return None
            row = int(found.argmax())
            return CellExample(
                cell_start(cells, row), f"data row {first_row + row + 1} of {source}"
            )

        return cls(
            np.array([np.count_nonzero(read.forms == form) for form in range(N_FORMS)]),
            first(read.forms == UNREADABLE),
            first(np.abs(read.values) > LARGEST_NUMBER),
            first(read.forms == FORMATTED),
            int(np.diff(cell_buffers(cells)[0]).max(initial=0)) if is_stringlike(cells.type) else 0,
        )

    def __add__(self, later: "CellStats") -> "CellStats":
        return CellStats(
            self.forms + later.forms,
            self.first_word or later.first_word,
            self.first_huge or later.first_huge,
            self.first_formatted or later.first_formatted,
            max(self.longest, later.longest),
        )

    @property
    def filled(self) -> int:
        return int(self.forms.sum() - self.forms[MISSING])

    @property
    def words(self) -> int:
        return int(self.forms[UNREADABLE])

    @property
    def zero_padded(self) -> bool:
        return bool(self.forms[ZERO_PADDED])


@dataclass(frozen=True)
class InferredKind:
    """`identifier` marks categories so many that those seen once are not worth a feature."""

    kind: Kind
    reason: str | None = None
    identifier: bool = False


def infer_kind(name: str, cells: pa.Array, stats: CellStats) -> InferredKind:
    if is_binary(cells.type):
        return InferredKind("text" if _is_prose(cells) else "bytes")
    if pa.types.is_nested(cells.type):
        return _infer_nested(cells.type)
    if not stats.filled:
        return InferredKind("ignore", "is empty, so it is left out")
    if stats.words <= STRAY_WORDS_SHARE * stats.filled:
        numbers = read_numbers(cells).values
        numbers = numbers[np.isfinite(numbers)]
        if not stats.words or len(np.unique(numbers)) > ENOUGH_ROWS:
            return _infer_number(name, numbers, stats)
    text = as_categories(cells)
    text = text.filter(pc.not_equal(text, ""))
    inferred = _infer_string(name, text)
    if inferred.kind != "date" and (doubt := _near_miss(text, stats)):
        return replace(inferred, reason=f"{doubt}, so it is read as {inferred.kind}")
    return inferred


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
    """Whether files are mostly short words between spaces."""
    heads = pc.binary_slice(as_bytes(files[:_SUBSAMPLE]), 0, 1000)
    content = b"".join(heads.to_pylist()).decode(errors="replace")
    letters, spaces = sum(map(str.isalpha, content)), content.count(" ")
    odd = content.count("\ufffd") + content.count("\0")
    return spaces > letters / 12 and letters > 0.6 * len(content) and odd < len(content) / 100


def _infer_nested(kind: pa.DataType) -> InferredKind:
    items = getattr(kind, "value_type", pa.null())
    if pa.types.is_string(items) or pa.types.is_large_string(items) or pa.types.is_integer(items):
        return InferredKind("text")
    return InferredKind("ignore", f"holds nested values ({kind}), so it is left out")


def _infer_number(name: str, numbers: np.ndarray, stats: CellStats) -> InferredKind:
    if _DATE_NAME.fullmatch(_words(name)) and len(numbers):
        first, last = _SERIAL_DAYS
        if first < numbers.min() and numbers.max() < last:
            return InferredKind(
                "numeric", "may hold a spreadsheet's dates, but is read as a number"
            )
    if not len(numbers) or (numbers != np.floor(numbers)).any():
        return InferredKind("numeric")
    distinct = np.unique(numbers)
    unique = len(distinct) == len(numbers) >= ENOUGH_ROWS
    counts_rows = unique and distinct[-1] - distinct[0] < 2 * stats.filled
    if stats.zero_padded:
        sign = "has leading zeros"
    elif _ID_NAME.fullmatch(_words(name)):
        sign = "is named like an ID"
    elif counts_rows and (distinct[0] >= 1e4 or _COUNTER_NAME.fullmatch(_words(name))):
        sign = "counts the rows"
    elif _shaped_like_id(distinct, len(numbers)):
        sign = "holds long integers of one length"
    elif counts_rows:
        return InferredKind(
            "numeric", "is unique per row and may be an ID, but is read as a number"
        )
    else:
        return InferredKind("numeric")
    reason = f"{sign}{' and is unique per row' if unique else ''}, so it is read as categories"
    return InferredKind("categorical", reason, identifier=len(distinct) > len(numbers) / 4 > 5)


def _words(name: str) -> str:
    """`userID` and `User_id_2` both give `user id`."""
    return " ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)).lower()


def _shaped_like_id(distinct: np.ndarray, n_rows: int) -> bool:
    """Quantities vary in length, are often round, and seldom repeat when they are large."""
    if len(distinct) < ENOUGH_ROWS or distinct[0] < 1e4 or np.mean(distinct % 10 == 0) > 0.5:
        return False
    one_length = len(f"{distinct[0]:.0f}") == len(f"{distinct[-1]:.0f}")
    scattered = distinct[-1] - distinct[0] > 5 * len(distinct)
    return one_length and scattered and len(distinct) < n_rows / 3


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
