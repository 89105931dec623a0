"""Scores raw rows by the description of a lassoflow model, with the standard library alone.

A row is a dict of numbers, strings, ISO dates, bytes, lists and None. It may leave out a column
that was missing in training, or the exposure, which then counts as one unit. Any other absent key,
or a cell that its column cannot take, raises ValueError.
"""

import json
import math
import re
import unicodedata
from array import array
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from functools import lru_cache
from itertools import compress
from typing import Any

VERSION = 2
Description = dict[str, Any]
Row = Mapping[Any, Any]
Terms = list[tuple[int, float]]  # keys and values

MISSING_WORDS = ("", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-", ".", "\\n")
NO_DATES = (*MISSING_WORDS, "nat", "0000-00-00", "0000-00-00 00:00:00")
TRUTHS = dict.fromkeys(["true", "t", "yes", "y"], "1")
TRUTHS |= dict.fromkeys(["false", "f", "no", "n"], "0")
WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
BLANKS = "".join(map(chr, range(33)))
LARGEST_NUMBER, LARGEST_VALUE = 1e30, 1e15
FIRST_SPECIAL_KEY = 2000
TICKS_A_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
SPREADSHEET_DAYS = 25_569  # from a spreadsheet's day 0 to 1970
# Text of only these characters is no number that a spreadsheet has formatted, unless it ends in -.
PLAIN_MARKS = "0123456789-/.:+<>=#_* "
BEFORE_NO_STOP = "0123456789. "  # a point after one of these is no full stop
COMBINING = re.compile("[\u0300-\u036f\u1161-\u11c2\u3099\u309a]")

_MASK = 2**64 - 1
_ABSENT = object()
_REMEMBERED = 4096  # values of each column
_NUMBER = re.compile(r"[+-]?(?:\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_EPOCH = datetime(1970, 1, 1)
_BITS = bytes.maketrans(b"01", b"\0\1")
_ASCII_LOWER = {capital: capital + 32 for capital in range(65, 91)}
_NARROWED = {wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)}
_WHOLE = re.compile(r"(-?\d+|-)\.0+", re.ASCII)
_DATE = re.compile(
    r"(\d{4})-(\d\d?)-(\d\d?)(?:[t ]([01]?\d|2[0-4]):([0-5]\d)(?::(\d\d)(?:\.\d+)?)?"
    r" ?(z|utc|gmt|([+-])(\d\d):?(\d\d)?)?)?",
    re.ASCII,
)


class Scorer:
    """A model that is ready to score. Threads may share one."""

    def __init__(self, description: Description) -> None:
        self.classes: list[Any] = description["classes"]
        self._model, self._required = description, frozenset(description["required"])
        self._numbers = [*map(_number_reader, description["numbers"])]
        self._fields = [self._field(field) for field in description["fields"]]
        tables = [
            dict(zip(t["keys"], zip(t["features"], _idf(t), strict=False), strict=True))
            for t in description["tables"]
        ]
        self._crosses, self._families = [], []
        for family in description["families"]:
            table = tables[family["table"]]
            if family["type"] == "categories" and not (family["hashing"] or family["buckets"]):
                self._crosses.append((family["fields"][0], family["fields"][1:], table))
            else:
                self._families.append((family, _FINDERS[family["type"]], table))
        self._rules = _Rules(description["rules"], description["checks"])
        trees = description["trees"]
        self._roots = trees and [*zip(trees["outputs"], map(_node, trees["roots"]), strict=True)]

    def predict_proba(self, row: Row) -> list[float]:
        """The probability of each class, in the order of the classes."""
        margins = self.margins(row)
        if len(margins) == 1:
            return [_sigmoid(-margins[0]), _sigmoid(margins[0])]
        top = max(margins)
        powers = [math.exp(margin - top) for margin in margins]
        total = sum(powers)
        return [power / total for power in powers]

    def predict(self, row: Row) -> Any:
        """The expected value for the row's exposure, or the row's class.

        That is the positive class if it passes the threshold or, of more classes, the likeliest.
        """
        if not self.classes:
            return self._rate(row) * self._exposure(row)
        probabilities = self.predict_proba(row)
        if len(probabilities) == 2:
            return self.classes[probabilities[1] > self._model["threshold"]]
        return self.classes[probabilities.index(max(probabilities))]

    def _rate(self, row: Row) -> float:
        (margin,), cap = self.margins(row), self._model["largest_exponent"]
        return math.exp(max(-cap, min(margin, cap))) if self._model["link"] == "log" else margin

    def _exposure(self, row: Row) -> float:
        if not (exposure := self._model["exposure"]):
            return 1.0
        name, low, high = exposure["column"], exposure["low"], exposure["high"]
        if (number := read_number(value := cell(row, name), name)) is None:
            return 1.0
        if not low <= number <= high:
            raise ValueError(
                f"column {name!r} holds {value!r} where an exposure from {low:g} to {high:g} "
                "is expected"
            )
        return number

    def margins(self, row: Row) -> list[float]:
        model, values, margins = self._model, self.features(row), []
        for weights, intercept in zip(model["weights"], model["intercepts"], strict=True):
            total, weighted = 0.0, len(weights)
            for feature, value in values.items():
                if feature < weighted:
                    total += weights[feature] * value
            margins.append(total + intercept)
        if not self._roots:
            return margins
        trees = model["trees"]
        share, center, scale = trees["linear_share"], trees["center"], trees["scale"]
        # In single precision, as XGBoost adds them.
        sums = array("f", trees["base"] or [share * ((own - center) / scale) for own in margins])
        for output, node in self._roots:
            while type(node) is tuple:
                feature, threshold, below, others, absent = node
                if feature in values:
                    node = below if values[feature] < threshold else others
                else:
                    node = absent
            sums[output] += node
        return [total * scale + center for total in sums]

    def features(self, row: Row) -> dict[int, float]:
        """The row's features that are not zero, with their values in single precision."""
        if self._model["rows"] != "table":
            row = {"ids": sparse_terms(row, self._model["rows"])}
        for name in sorted(self._required.difference(row)):
            if cell(row, name, _ABSENT) is _ABSENT:
                raise ValueError(f"the row has no column {name!r}, which training always had")
        numbers = [read(row) for read in self._numbers]
        keys = [read(row, numbers) for read in self._fields]
        values = self._rules.features(numbers, keys)
        for first, others, table in self._crosses:  # the commonest kind of family, the short way
            key = keys[first]
            for field in others:
                key = chain(key, keys[field])
            if key in table:
                values[table[key][0]] = 1.0
        for family, find, table in self._families:
            for feature, value in _weighted(family, find(family, row, numbers, keys), table):
                values[feature] = single(values.get(feature, 0.0) + single(value))
                if not values[feature]:
                    del values[feature]
        return values

    @staticmethod
    def _field(field: Description) -> Callable[[Row, list[float | None]], int]:
        """What gives the key of a row's category."""
        if field["type"] == "bin":
            at, edges = field["number"], field["edges"]
            *keys, blank = map(text_key, [*field["labels"], ""])
            return lambda _, ns: blank if (n := ns[at]) is None else keys[bisect_right(edges, n)]
        if field["type"] == "level":
            at, factor = field["number"], 10.0 ** field["decimals"]
            return lambda _, ns: text_key(
                "" if (n := ns[at]) is None else str(math.floor(n * factor + 0.5))
            )

        @lru_cache(_REMEMBERED, typed=True)
        def key_of(value: Any) -> int:
            if field["type"] == "date":
                return text_key(date_part(value, field))
            return text_key(category(value, field["ignored"]))

        def key(row: Row, _: object, name: str = field["column"]) -> int:
            value = cell(row, name)
            return key_of(value if type(value) in (str, int) else as_text(value))

        return key


class _Rules:
    """Finds the rules that hold, with one look-up a column. A set of rules is an integer's bits."""

    def __init__(self, rules: list[Description], checks: list[Description]) -> None:
        self._features, self._all = [rule["feature"] for rule in rules], (1 << len(rules)) - 1
        tests: dict[tuple[bool, int], list[tuple[Description, int]]] = {}
        for at, rule in enumerate(rules):
            for check in (checks[place] for place in rule["checks"]):
                reader = "field" in check, check.get("field", check.get("number"))
                tests.setdefault(reader, []).append((check, 1 << at))
        self._by_key, self._by_number = [], []
        for (is_field, at), own in tests.items():
            if is_field:
                known = {check["key"]: self._standing(own, check["key"]) for check, _ in own}
                self._by_key.append((at, known, self._standing(own, None)))
            else:
                edges = sorted({check["edge"] for check, _ in own} - {None})
                standing = [self._standing(own, number) for number in [-math.inf, *edges, None]]
                self._by_number.append((at, edges, standing))

    def _standing(self, tests: list[tuple[Description, int]], read: float | None) -> int:
        return self._all - sum({bit for check, bit in tests if not _holds(check, read)})

    def features(self, numbers: list[float | None], keys: list[int]) -> dict[int, float]:
        values: dict[int, float] = {}
        if not (standing := self._all):
            return values
        for at, edges, by_bin in self._by_number:
            standing &= by_bin[-1 if (n := numbers[at]) is None else bisect_right(edges, n)]
        for at, known, others in self._by_key:
            standing &= known.get(keys[at], others)
        for feature in compress(self._features, f"{standing:b}"[::-1].encode().translate(_BITS)):
            values[feature] = values.get(feature, 0.0) + 1.0  # a stream's rules may share one
        return values


def _holds(check: Description, read: float | None) -> bool:
    """Whether a key or number passes. A missing number is neither at least an edge nor below it."""
    if check.get("edge") is None:
        return (read == check.get("key")) != check["negated"]
    return read is not None and (read >= check["edge"]) != check["negated"]


def _idf(table: Description) -> Sequence[float]:
    return array("f", table["idf"]) if table["idf"] else [1.0] * len(table["keys"])


def _node(node: Any) -> Any:
    if not isinstance(node, list):
        return single(node)
    below, others = _node(node[2]), _node(node[3])
    return node[0], single(node[1]), below, others, below if node[4] else others


def _sigmoid(margin: float) -> float:
    return 1 / (1 + math.exp(-margin)) if margin > -709 else 0.0


def single(value: float) -> float:
    """The value rounded to single precision."""
    return array("f", (value,))[0]


# Keys


def chain(key: int, following: int) -> int:
    """The key of a sequence, from the key of its start and of its last item."""
    x = ((key + 1) * 0x9E3779B97F4A7C15 + following) & _MASK
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 & _MASK
    x = (x ^ x >> 27) * 0x94D049BB133111EB & _MASK
    return x ^ x >> 31


@lru_cache(8 * _REMEMBERED)
def text_key(text: str) -> int:
    data = text.encode()
    key = len(data)
    for start in range(0, len(data), 8):
        key = chain(key, int.from_bytes(data[start : start + 8], "big"))
    return key


def name_id(name: str) -> int:
    """The id of a Vowpal Wabbit feature, such as `namespace^word`: its FNV-1a hash."""
    key = 0xCBF29CE484222325
    for byte in name.encode():
        key = (key ^ byte) * 0x100000001B3 & _MASK
    return key


def _bucket(key: int, hashing: Description) -> int:
    return chain(key, hashing["salt"]) >> 64 - hashing["bits"]


# Cells


def cell(row: Row, name: str, absent: Any = None) -> Any:
    """A row's cell. `user.age` may also stand as `age` in a dict under `user`."""
    if name in row:
        return row[name]
    for at in range(len(name)):
        if name[at] == "." and isinstance(inner := row.get(name[:at], ""), (Mapping, type(None))):
            return None if inner is None else cell(inner, name[at + 1 :], absent)
    return absent


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return value if value.isascii() else value.encode(errors="replace").decode()
    if isinstance(value, float):
        return _float_text(float(value))
    if isinstance(value, (bytes, bytearray, memoryview)):
        return bytes(value).decode(errors="replace")
    if isinstance(value, (bool, list, tuple, dict)):
        return json.dumps(value, default=str, ensure_ascii=False)
    return "" if value is None else str(value)


def _float_text(number: float) -> str:
    """A whole number in full, and others as Arrow writes them."""
    if not math.isfinite(number):
        return "" if math.isnan(number) else str(number)
    if number.is_integer() and abs(number) < 2.0**63:
        return str(int(number))
    digits = next(n for n in range(17) if float(f"{number:.{n}e}") == number)
    mantissa, _, power = f"{number:.{digits}e}".partition("e")
    if -6 <= int(power) < 10:
        return f"{number:.{digits - int(power)}f}"
    return f"{mantissa}e{int(power):+}"


def typed_text(value: Any, lowercase: bool) -> str:
    """The cell's text with straight apostrophes, plain spaces and composed accents."""
    text = as_text(value)
    if not text.isascii():
        text = text.replace("\u2019", "'").replace("\u00a0", " ")
        text = unicodedata.normalize("NFC", text) if COMBINING.search(text) else text
    return lower(text) if lowercase else text


def lower(text: str) -> str:
    """The text in lower case, letter by letter, whatever stands around each."""
    return text.replace("\u0130", "i").replace("\u03a3", "\u03c3").lower()


def category(value: Any, ignored: Sequence[str] = ()) -> str:
    """A cell's text without outer spaces, `.0` on an integer, and the `ignored` respellings."""
    text = typed_text(value, False)
    text = text.translate(_NARROWED) if "width" in ignored else text
    text = (lower(text) if "case" in ignored else text).strip(BLANKS)
    if "stop" in ignored and text.endswith(".") and text[-2:-1] not in BEFORE_NO_STOP:
        text = text[:-1]
    text = whole[1] if (whole := _WHOLE.fullmatch(text)) else text
    word = text.lower() if text.isascii() else text
    if "missing" in ignored and word in MISSING_WORDS:
        return ""
    if "boolean" in ignored and word in TRUTHS:
        return TRUTHS[word]
    if "number" in ignored and (found := _NUMBER.fullmatch(text)):
        number = float(text)
        if found[1]:
            return str(int(number)) if abs(number) < 2.0**53 and number.is_integer() else text
        digits = text[:-1].lstrip("+-0") + text[-1]
        return "-" * (number < 0) + (digits.rstrip("0") if "." in digits else digits)
    return word if word in ("true", "false") else text


def _word(value: Any) -> str:
    return as_text(value).strip(BLANKS).translate(_ASCII_LOWER)


def _number_reader(reading: Description) -> Callable[[Row], float | None]:
    """What gives a row's number, which is a special code or lies within training's range."""
    name, low, high = reading["column"], reading["low"], reading["high"]
    low, high = (-LARGEST_NUMBER, LARGEST_NUMBER) if low is None else (low, high)
    codes = [*zip(reading["special"], reading["tolerances"], strict=True)]

    def read(row: Row) -> float | None:
        value = cell(row, name)
        if type(value) in (int, float) and low <= value <= high and not codes:
            return float(value)
        if (number := read_number(value, name, reading)) is None:
            return reading["typical"]
        near = (code for code, tolerance in codes if abs(number - code) <= tolerance)
        return next(near, max(low, min(number, high)))

    return read


def read_number(value: Any, column: str, reading: Description | None = None) -> float | None:
    """The cell's number, or None if it is missing or is a word that the `reading` allows."""
    number, reading = value, reading or {}
    if isinstance(value, bool) or not isinstance(value, (int, float)):
        word, unit = _word(value), reading.get("unit", "")
        bare = word[len(unit) :] if word.startswith(unit) else word.removesuffix(unit)
        bare = TRUTHS.get(bare, bare) if reading.get("boolean") else bare.strip(BLANKS)
        is_word = re.search("[a-z]", word) or not (word.strip(PLAIN_MARKS) or word.endswith("-"))
        if _NUMBER.fullmatch(bare) or bare.lstrip("+-") in ("inf", "infinity"):
            number = float(bare)
        elif word in (*MISSING_WORDS, *reading.get("words", ())) or (
            reading.get("lenient") and is_word
        ):
            return None
        else:
            number = math.inf
    if abs(number) > LARGEST_NUMBER:
        raise ValueError(f"column {column!r} holds {value!r} where a finite number is expected")
    return None if math.isnan(number) else float(number)


def read_date(value: Any, column: str) -> tuple[datetime, int | None] | None:
    """The time on the clock, and its offset from UTC in seconds if it names one."""
    text = _word(value)
    if text in NO_DATES:
        return None
    if not (found := _DATE.fullmatch(text)) or text < "1":
        raise ValueError(f"column {column!r} holds {value!r} where an ISO date is expected")
    year, month, day, hour, minute, second = (int(part or 0) for part in found.groups()[:6])
    clock = datetime(year, month, day) + timedelta(hours=hour, minutes=minute, seconds=second)
    offset = int(found[9] or 0) * 3600 + int(found[10] or 0) * 60
    return clock, (-offset if found[8] == "-" else offset) if found[7] else None


def _time_of_number(number: float, form: str) -> datetime:
    if form == "digits":
        digits = str(int(number)) if number.is_integer() else ""
        if len(digits) not in (8, 10, 12, 14):
            raise ValueError
        pairs = (int(digits[at : at + 2]) for at in range(4, len(digits), 2))
        return datetime(int(digits[:4]), *pairs)  # type: ignore[arg-type]
    if form == "days":
        return _EPOCH + timedelta(-SPREADSHEET_DAYS, math.floor(number * 86_400 + 0.5))
    return _EPOCH + timedelta(0, math.floor(number / TICKS_A_SECOND[form]))


def _clock(value: Any, field: Description) -> datetime | None:
    """The time on the field's clock, or None if the cell is missing or is a placeholder."""
    word, column, offset = _word(value), field["column"], None
    if word in field["words"]:
        return None
    if field["form"] and _NUMBER.fullmatch(word):
        if float(word) in field["codes"]:
            return None
        try:
            clock = _time_of_number(float(word), field["form"])
        except (ValueError, OverflowError):
            clock = datetime.min
        if clock.year < 1000:
            raise ValueError(f"column {column!r} holds {value!r} where a date is expected")
    elif read := read_date(value, column):
        clock, offset = read
    else:
        return None
    if (clock - _EPOCH).days in field["placeholders"]:
        return None
    if offset is not None and field["zone"] is not None:
        clock += timedelta(seconds=field["zone"] - offset)
    return clock


def date_part(value: Any, field: Description) -> str:
    if (clock := _clock(value, field)) is None:
        return ""
    part = field["part"]
    if part == "weekday":
        return WEEKDAYS[clock.weekday()]
    return clock.date().isoformat() if part == "date" else str(getattr(clock, part))


def _items(value: Any, column: str) -> list[Any] | dict[Any, Any]:
    if value is None or isinstance(value, (str, float)):
        text = as_text(value).strip()
        value = [] if text.lower() in MISSING_WORDS else json.loads(text)
    if isinstance(value, Mapping):
        if value.keys() == {"type", "size", "indices", "values"}:  # a Spark vector
            items = value["values"] or []
            return items if value["type"] else dict(zip(value["indices"], items, strict=True))
        return {key: item for key, item in value.items() if item is not None}
    if not isinstance(value, (list, tuple, set)):
        raise ValueError(f"column {column!r} holds {value!r} where a list or dict is expected")
    is_map = value and all(isinstance(item, (list, tuple)) and len(item) == 2 for item in value)
    return dict(value) if is_map else list(value)


def _value(value: Any, name: Any) -> float:
    if abs(number := read_number(value, str(name)) or 0.0) > LARGEST_VALUE:
        raise ValueError(f"{name!r} holds {value!r}, which is beyond {LARGEST_VALUE:g}")
    return number


def sparse_terms(row: Row, format: str) -> Terms:
    """The terms of `{"line": text}`, or of values by id (svmlight) or name (Vowpal Wabbit)."""
    pairs: Any = row.items()
    if row.keys() == {"line"} and not isinstance(row["line"], (int, float)):
        pairs = (_vw_pairs if format == "vw" else _svmlight_pairs)(as_text(row["line"]))
    terms = [(name_id(n) if format == "vw" else int(n), _value(v, n)) for n, v in pairs]
    if format != "vw" and (len(dict(terms)) < len(terms) or min(terms, default=(0,))[0] < 0):
        raise ValueError("a row's ids must differ, and none may be negative")
    return terms


def _svmlight_pairs(line: str) -> Iterator[tuple[str, float]]:
    for at, word in enumerate(re.findall(r"[^ \t\r\n]+", line.partition("#")[0])):
        name, colon, value = word.partition(":")
        if (colon or at) and name != "qid":
            yield name, _plain_number(value, word)


def _vw_pairs(line: str) -> Iterator[tuple[str, float]]:
    if "|" not in line and line.strip():
        raise ValueError("expected a | before the features")
    for namespace in line.split("|")[1:]:
        head, *words = re.split(r"[ \t\r\n]+", namespace)
        space, colon, scale = head.partition(":")
        factor, unnamed = _plain_number(scale, head) if colon else 1.0, 0
        for word in filter(None, words):
            name, colon, value = word.partition(":")
            if not name:
                name, unnamed = str(unnamed), unnamed + 1
            number = _plain_number(value, word) if colon else 1.0
            yield f"{space}^{name}" if space else name, number * factor


def _plain_number(text: str, word: str) -> float:
    if not _NUMBER.fullmatch(text):
        raise ValueError(f"the value in {word!r} is not a number")
    return float(text)


# Families: each finder lists a row's terms, which `_weighted` turns into features.


def _categories(family: Description, row: Row, numbers: list, keys: list[int]) -> Terms:
    key = keys[family["fields"][0]]
    for field in family["fields"][1:]:
        key = chain(key, keys[field])
    return [(key, 1.0)]


def _quantity(family: Description, row: Row, numbers: list, keys: list[int]) -> Terms:
    """Key 0 is the value, 1 stands for missing, and the bins or steps start at 2."""
    if (number := numbers[family["number"]]) is None:
        return [(key, 1.0) for key in range(1, 2 + family["steps_of_missing"])]
    if number in family["special"]:
        return [(FIRST_SPECIAL_KEY + family["special"].index(number), 1.0)]
    value = max(clip[0], min(number, clip[1])) if (clip := family["clip"]) else number
    value = max(-LARGEST_VALUE, min((value - family["center"]) / family["scale"], LARGEST_VALUE))
    value = math.copysign(math.log1p(abs(number)), number) if family["logarithmic"] else value
    terms, passed = [(0, value)] * family["scaled"], bisect_right(family["edges"], number)
    if family["stepped"]:
        return terms + [(2 + step, 1.0) for step in range(passed)]
    has_bin = bool(family["edges"]) and not (family["skip_zeros"] and number == 0)
    return terms + [(2 + passed, 1.0)] * has_bin


def _bytes(family: Description, row: Row) -> bytes:
    value = cell(row, family["column"])
    is_binary = isinstance(value, (bytes, bytearray, memoryview))
    return (bytes(value) if is_binary else as_text(value).encode())[: family["max_bytes"]]


def _ngrams(family: Description, row: Row, numbers: list, keys: list[int]) -> Terms:
    tokens: Sequence[int]
    if family["unit"] == "bytes":
        tokens = _bytes(family, row)
    else:
        text = typed_text(cell(row, family["column"]), family["lowercase"])
        if family["unit"] == "words":
            tokens = [text_key(word) for word in re.findall(family["pattern"], text)]
        else:
            tokens = [ord(letter) for letter in re.sub("[\0- ]+", " ", text)]
    terms: Terms = []
    for length in range(family["shortest"], family["longest"] + 1):
        counts = Counter(zip(*(tokens[start:] for start in range(length)), strict=False))
        for gram, count in counts.items():
            key = length
            for token in gram:
                key = chain(key, token)
            terms.append((key, count))
    return terms


def _grams(family: Description, row: Row, numbers: list, keys: list[int]) -> Terms:
    """Byte n-grams of one length, whose keys are the bytes themselves."""
    data, length = _bytes(family, row), family["length"]
    counts = Counter(data[start : start + length] for start in range(len(data) - length + 1))
    return [(int.from_bytes(gram, "big"), count) for gram, count in counts.items()]


def _vector(family: Description, row: Row, numbers: list, keys: list[int]) -> Terms:
    items = _items(cell(row, name := family["column"]), name)
    pairs = items.items() if isinstance(items, dict) else enumerate(items)
    values = ((label, _value(item, name)) for label, item in pairs)
    terms = [(text_key(category(at, family["ignored"])), value) for at, value in values if value]
    return [(key, single(value)) for key, value in _shifted(family, terms)]


def _tags(family: Description, row: Row, numbers: list, keys: list[int]) -> Terms:
    items = _items(cell(row, name := family["column"]), name)
    if isinstance(items, dict):
        items = [f"{as_text(label)}:{as_text(item)}" for label, item in items.items()]
    return [(text_key(category(tag, family["ignored"])), 1.0) for tag in items if category(tag)]


def _ids(family: Description, row: Row, numbers: list, keys: list[int]) -> Terms:
    return _shifted(family, row["ids"])


def _shifted(family: Description, terms: Terms) -> Terms:
    """The terms with large values less their offsets, so that single precision suffices."""
    if not (shifts := family["shifts"]):
        return terms
    sums = dict.fromkeys((key for key, _ in terms), 0.0)
    for key, value in terms:
        sums[key] = single(sums[key]) + value
    found: Terms = []
    for key, value in sums.items():
        offset, presence_key = shifts.get(str(key), (0.0, None)) if value else (0.0, None)
        if presence_key is not None:
            found.append((presence_key, 1.0))
        found.append((key, value - offset))
    return found


_FINDERS = {
    "categories": _categories,
    "quantity": _quantity,
    "ngrams": _ngrams,
    "grams": _grams,
    "vector": _vector,
    "tags": _tags,
    "ids": _ids,
}


def _weighted(family: Description, terms: Terms, table: dict[int, tuple[int, float]]) -> Terms:
    """The terms that are features, with their values."""
    hashing, buckets, weighting = family["hashing"], family["buckets"], family["weighting"]
    if hashing:
        terms = [(_bucket(key, hashing), value) for key, value in terms]
    if family["type"] in ("vector", "ids") or weighting != "binary":
        sums: dict[int, float] = {}
        for key, value in terms:
            sums[key] = single(sums.get(key, 0.0) + value)
        terms = list(sums.items())
    elif family["type"] != "quantity":
        terms = list({key: 1.0 for key, _ in terms}.items())
    if weighting == "sublinear":
        terms = _unit_length([(key, 1 + math.log(count)) for key, count in terms])
    if buckets:  # a stream's features, which all its families share
        terms = _unit_length(terms) if family["normalize"] else terms
        terms = [(_bucket(key, buckets), value) for key, value in terms]
    found = [(entry[0], entry[1] * value) for key, value in terms if (entry := table.get(key))]
    if weighting == "tfidf":
        found = [(feature, single(value)) for feature, value in found]
    if family["normalize"] and not buckets:  # a feature of -1 counts towards the length alone
        found = [(feature, value) for feature, value in _unit_length(found) if feature >= 0]
    return found


def _unit_length(terms: Terms) -> Terms:
    length = math.sqrt(sum(value * value for _, value in terms)) or 1.0
    return [(key, value / length) for key, value in terms]
