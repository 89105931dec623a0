"""What kind of data a column holds, judged from a sample of training rows."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lassoflow.configs.features import Kind
from lassoflow.datasets.features.cells import cell_start, quoted
from lassoflow.datasets.features.dates import fitting_orders, read_dates, share_like_dates
from lassoflow.datasets.features.numbers import read_numbers
from lassoflow.datasets.features.survey import Survey
from lassoflow.datasets.features.text import as_bytes, as_categories, is_binary

STRAY_WORDS_SHARE = 0.02  # of a column's cells, before it stops being numeric
ENOUGH_ROWS = 20  # to call a column unique per row
_LONGEST_DATE = 48
_GLANCE = 500  # cells that the slower tests read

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
class Inference:
    """`identifier` marks categories so many that those seen once are not worth a feature."""

    kind: Kind
    reason: str | None = None
    identifier: bool = False


def infer_kind(name: str, cells: pa.Array, survey: Survey) -> Inference:
    if is_binary(cells.type):
        return Inference("text" if _is_prose(cells) else "bytes")
    if pa.types.is_nested(cells.type):
        return _infer_nested(cells.type)
    if not survey.filled:
        return Inference("ignore", "is empty, so it is left out")
    if survey.words <= STRAY_WORDS_SHARE * survey.filled:
        numbers = read_numbers(cells).values
        numbers = numbers[np.isfinite(numbers)]
        if not survey.words or len(np.unique(numbers)) > ENOUGH_ROWS:
            return _infer_number(name, numbers, survey)
    text = as_categories(cells)
    text = text.filter(pc.not_equal(text, ""))
    inferred = _infer_string(name, text)
    if inferred.kind != "date" and (doubt := _near_miss(text, survey)):
        return replace(inferred, reason=f"{doubt}, so it is read as {inferred.kind}")
    return inferred


def _near_miss(text: pa.Array, survey: Survey) -> str | None:
    """Why a column that was probably meant as numbers or dates is not."""
    glance = _glance(text)
    if pc.count_distinct(glance).as_py() <= ENOUGH_ROWS:
        return None
    if survey.words < survey.filled / 2:
        return f"is mostly numbers, but has {survey.words:,} cells such as {survey.first_word}"
    if _mean(pc.match_substring_regex(glance, _MEASURE)) > 0.9:
        return f"holds numbers with units or commas, such as {survey.first_word}"
    if share_like_dates(glance) < 0.8 or _mean(pc.binary_length(glance)) > _LONGEST_DATE:
        return None
    readings = (read_dates(text, day_first).unreadable for day_first in (True, False))
    odd = min(readings, key=np.sum)
    if not 0 < odd.mean() < 0.2:
        return None
    return f"is mostly dates, but has {quoted(cell_start(text, int(odd.argmax())))}"


def _glance(text: pa.Array) -> pa.Array:
    return text.take(np.linspace(0, len(text) - 1, min(len(text), _GLANCE)).astype(np.int64))


def _is_prose(files: pa.Array) -> bool:
    """Whether files are mostly short words between spaces."""
    heads = pc.binary_slice(as_bytes(files[:_GLANCE]), 0, 1000)
    content = b"".join(heads.to_pylist()).decode(errors="replace")
    letters, spaces = sum(map(str.isalpha, content)), content.count(" ")
    odd = content.count("\ufffd") + content.count("\0")
    return spaces > letters / 12 and letters > 0.6 * len(content) and odd < len(content) / 100


def _infer_nested(kind: pa.DataType) -> Inference:
    items = getattr(kind, "value_type", pa.null())
    if pa.types.is_string(items) or pa.types.is_large_string(items) or pa.types.is_integer(items):
        return Inference("text")
    return Inference("ignore", f"holds nested values ({kind}), so it is left out")


def _infer_number(name: str, numbers: np.ndarray, survey: Survey) -> Inference:
    if _DATE_NAME.fullmatch(_words(name)) and len(numbers):
        first, last = _SERIAL_DAYS
        if first < numbers.min() and numbers.max() < last:
            return Inference("numeric", "may hold a spreadsheet's dates, but is read as a number")
    if not len(numbers) or (numbers != np.floor(numbers)).any():
        return Inference("numeric")
    distinct = np.unique(numbers)
    unique = len(distinct) == len(numbers) >= ENOUGH_ROWS
    counts_rows = unique and distinct[-1] - distinct[0] < 2 * survey.filled
    if survey.zero_padded:
        sign = "has leading zeros"
    elif _ID_NAME.fullmatch(_words(name)):
        sign = "is named like an ID"
    elif counts_rows and (distinct[0] >= 1e4 or _COUNTER_NAME.fullmatch(_words(name))):
        sign = "counts the rows"
    elif _shaped_like_id(distinct, len(numbers)):
        sign = "holds long integers of one length"
    elif counts_rows:
        return Inference("numeric", "is unique per row and may be an ID, but is read as a number")
    else:
        return Inference("numeric")
    reason = f"{sign}{' and is unique per row' if unique else ''}, so it is read as categories"
    return Inference("categorical", reason, identifier=len(distinct) > len(numbers) / 4 > 5)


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


def _infer_string(name: str, text: pa.Array) -> Inference:
    if not len(text):
        return Inference("categorical")
    glance = _glance(text)
    if share_like_dates(glance) and fitting_orders(glance) and (orders := fitting_orders(text)):
        if len(orders) > 1:
            advice = "set day_first to get their parts"
            return Inference("categorical", f"holds dates that read both ways: {advice}")
        if np.isfinite(read_dates(glance, orders[0]).local).any():
            return Inference("date")
    distinct = pc.count_distinct(text).as_py()
    distinct_share = distinct / len(text)
    if (distinct_share > 0.1 or distinct > 1000) and _mean(
        pc.match_substring_regex(glance, _URL)
    ) > 0.8:
        return Inference("url")
    # Scripts without spaces take three bytes a character, and about two characters a word.
    wide = _mean(pc.binary_length(glance)) - _mean(pc.utf8_length(glance))
    words = 1 + _mean(pc.count_substring(glance, " ")) + wide / 4
    varied = distinct_share > 0.1 or distinct > 100
    phrases = distinct_share > 0.5 or _TEXT_NAME.fullmatch(_words(name))
    if words >= 6 or (words >= 3 and varied) or (words >= 2 and phrases):
        return Inference("text")
    if distinct_share > 0.98 and len(text) >= ENOUGH_ROWS:
        reason = (
            "is unique per row, so only values that repeat are used (kind url reads its letters)"
        )
        return Inference("categorical", reason, identifier=True)
    return Inference("categorical")


def _mean(values: pa.Array) -> float:
    return float(pc.mean(values).as_py())
