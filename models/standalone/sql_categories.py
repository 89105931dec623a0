"""SQL that reads a cell as a category, which the model knows by its spelling in training.

A column that is not text has lost that spelling: the engine prints `18:00` as `18:00:00`, and
`1.50` as `1.5`. The spelling is restored where only one is possible. Elsewhere the row gets NULL.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from datetime import date, datetime, time
from uuid import UUID

from lassoflow.models.standalone.letters import letters_for
from lassoflow.models.standalone.runtime import (
    BEFORE_NO_STOP,
    COMBINING,
    MISSING_WORDS,
    TRUTHS,
    Description,
)
from lassoflow.models.standalone.sql_cells import (
    SINGLE_TYPES,
    ZONED_TYPE,
    cell_number,
    cell_text,
    cell_type,
    trimmed,
    truths,
)
from lassoflow.models.standalone.sql_syntax import Steps, among, case, double, either, number, text

Branches = list[tuple[str, str]]

_NESTED_CALLS = 12  # SQLite's parser has a small stack
_DIGITS = "'0123456789'"

_TEXT_TYPES = ("text", "varchar", "character varying")
_DOUBLE_TYPES = ("double", "double precision")
_INTEGER_TYPES = ("tinyint", "smallint", "integer", "bigint", "hugeint")
_UNSIGNED_TYPES = tuple(f"u{name}" for name in _INTEGER_TYPES)
_FRACTION_TYPES = (*SINGLE_TYPES, *_DOUBLE_TYPES, "decimal", "numeric")
_NUMBER_TYPES = (*_INTEGER_TYPES, *_UNSIGNED_TYPES, *_FRACTION_TYPES)
# Their text says too little of how a value was written.
_OPAQUE_TYPES = (ZONED_TYPE, "time with time zone", "interval", "money", "inet", "macaddr", "jsonb")
_TIMESTAMP_UNITS = ("timestamp_s", "timestamp_ms", "timestamp_ns")
# For each group of types, how to read a spelling as a value of that type.
_PARSERS: dict[tuple[str, ...], Callable[[str], object]] = {
    ("time", "time without time zone"): lambda cell: time.fromisoformat(_padded_time(cell)),
    ("date",): date.fromisoformat,
    ("timestamp", "timestamp without time zone", *_TIMESTAMP_UNITS): datetime.fromisoformat,
    ("uuid",): UUID,
}


def read_category(steps: Steps, field: Description, known: Collection[str]) -> str:
    """The cell's text, respelt only in those ways that can lead to a `known` one."""
    column, ignored = field["column"], field["ignored"]
    word, kind = _printed(steps, column), cell_type(steps, column)
    value = _respelt(steps, field, known)
    is_blank = among(word, ["", "nan"] if "missing" in ignored else [""])
    is_escaped = f"REPLACE({word}, '\\x', '') <> {word}"
    branches = [(doubt, "NULL") for doubt in _doubts(value, known, ignored)]
    branches += [
        (f"{among(kind, _TEXT_TYPES)} OR {is_blank}", value),
        (f"{among(kind, ['blob', 'bytea'])} AND {is_escaped}", "NULL"),
        (among(kind, _OPAQUE_TYPES), "NULL"),
        (among(kind, _NUMBER_TYPES), _from_number(steps, field, known, value)),
        (f"{kind} = 'boolean'", _from_boolean(word, ignored, known, value)),
        *(
            (among(kind, types), _from_printed(word, known, read))
            for types, read in _PARSERS.items()
        ),
    ]
    category = steps.let(case(*branches, otherwise=value))
    steps.refuse(f"{category} IS NULL")
    return category


# Columns that are not text


def _printed(steps: Steps, column: str) -> str:
    """The engine's own text for the cell, in lower case."""
    return f"LOWER({cell_text(steps, column)})"


def _from_boolean(word: str, ignored: Collection[str], known: Collection[str], value: str) -> str:
    """If training told truth words apart, a BOOLEAN cannot say which of them a cell was."""
    if "boolean" in ignored:
        return value
    others = {TRUTHS.get(v.lower(), v) for v in known if v not in ("true", "false")}
    doubtful = [printed for printed in ("true", "false") if TRUTHS[printed] in others]
    return case((among(word, doubtful), "NULL"), otherwise=value) if doubtful else value


def _from_number(steps: Steps, field: Description, known: Collection[str], value: str) -> str:
    """The known spelling of a number, which is found by its value."""
    column, ignored = field["column"], field["ignored"]
    word, kind = _printed(steps, column), cell_type(steps, column)
    # A float that is printed with an exponent, or with this many digits, may have been rounded.
    digits = f"LENGTH(LTRIM(REPLACE({value}, '.', ''), '-0'))"
    is_rounded = f"{among(kind, SINGLE_TYPES)} AND {digits} > 6"
    is_rounded += f" OR {among(kind, _DOUBLE_TYPES)} AND {digits} > 14 OR UPPER({word}) <> {word}"

    spellings: dict[float, list[str]] = defaultdict(list)
    for form in sorted(known):
        if "number" not in ignored or re.search("[a-zA-Z]", form):  # as in 1e-3 or 0x1F
            with suppress(ValueError, OverflowError):
                spellings[float(int(form, 0) if form.lower()[:2] in ("0x", "0b") else form)] += [
                    form
                ]
    # Training ignores a number's form unless it saw one number in two forms, such as 7 and 007.
    has_rivals = bool(ignored) and "number" not in ignored
    parsed, branches = cell_number(steps, column), [(is_rounded, "NULL")]
    for amount, forms in spellings.items():
        if abs(amount) < 2**53:
            restored = "NULL" if has_rivals or forms[1:] else text(forms[0])
            branches.append((f"{parsed} = {number(amount)}", restored))
    return case(*branches, otherwise=value)


def _from_printed(word: str, known: Collection[str], parse: Callable[[str], object]) -> str:
    """The known spelling of a time, a date or a UUID, from the way that the engines print it."""
    spellings: dict[str, list[str]] = defaultdict(list)
    for form in sorted(form for form in known if re.search(r"\d", form)):
        try:
            parsed = parse(form)
        except ValueError:  # the engine may have read it, but there is no telling how
            return "NULL"
        if getattr(parsed, "tzinfo", None):
            return "NULL"
        spellings[re.sub(r"(\.\d*?)0+$", r"\1", str(parsed))] += [form]
    branches = [
        (f"{word} = {text(printed)}", "NULL" if forms[1:] else text(forms[0]))
        for printed, forms in spellings.items()
        if forms != [printed]
    ]
    # PostgreSQL's DateStyle can put the day first or the month's name, which nothing would match.
    is_restyled = f"{word} LIKE '%/%' OR {word} LIKE '__-__-%' OR {word} LIKE '__.%'"
    return case(*branches, (f"{is_restyled} OR {word} LIKE '___ %'", "NULL"), otherwise=word)


def _padded_time(spelling: str) -> str:
    """`09:30` for `9:30`."""
    if ":" not in spelling:
        raise ValueError(f"{spelling!r} is no time of day")
    return re.sub(r"\b(?<!\.)(\d)\b", r"0\1", spelling)


# Text


def _respelt(steps: Steps, field: Description, known: Collection[str]) -> str:
    """The cell's text, respelt as `runtime.category` does it."""
    ignored, letters = field["ignored"], letters_for(known)
    pairs = {"\u00a0": " "} | ({"\u2019": "'"} if "'" in "".join(known) else {})
    pairs |= letters.composed | (letters.lowered if "case" in ignored else {})
    value = cell_text(steps, field["column"])
    for done, (old, new) in enumerate(pairs.items(), 1):
        value = f"REPLACE({value}, {text(old)}, {text(new)})"
        value = value if done % _NESTED_CALLS else steps.let(value)
    value = trimmed(value)
    value = steps.let(f"LOWER({value})" if "case" in ignored else value)
    if "stop" in ignored:
        before = f"SUBSTR(' ' || {value}, LENGTH({value}), 1)"
        has_stop = f"{value} LIKE '%.' AND NOT {among(before, BEFORE_NO_STOP)}"
        without = f"SUBSTR({value}, 1, LENGTH({value}) - 1)"
        value = steps.let(case((has_stop, without), otherwise=value))
    has_numbers = any(re.fullmatch(r"-?[\d.]+", form) for form in known)
    if has_numbers or "-" in known:
        body = steps.let(f"RTRIM({value}, '0')")
        rest = "LTRIM(" + _after(body, "'-'") + f", {_DIGITS})"
        is_whole = f"{rest} = '.' AND {body} NOT IN ('.', {value})"
        value = steps.let(case((is_whole, f"RTRIM({body}, '.')"), otherwise=value))
    word, branches = f"LOWER({value})", []
    if "missing" in ignored and "" in known:
        branches.append((among(word, MISSING_WORDS), "''"))
    if "boolean" in ignored:
        branches += truths(word, "'{}'")
    if {"true", "false"} & {*known}:
        branches.append((among(word, ["true", "false"]), word))
    if "number" in ignored and has_numbers:
        branches += _plain_number(steps, value)
    return steps.let(case(*branches, otherwise=value))


def _plain_number(steps: Steps, value: str) -> Branches:
    """The branches that give 7 for 007, +7 and 7e0."""
    signs = "'+', '-'"
    unsigned = steps.let(_after(value, signs))
    fraction = steps.let(f"LTRIM({unsigned}, {_DIGITS})")
    rest = steps.let("LTRIM(" + _after(fraction, "'.'") + f", {_DIGITS})")
    has_digit = f"{unsigned} NOT IN ({rest}, '.' || {rest})"
    power = steps.let(_after(f"SUBSTR({rest}, 2)", signs))
    has_power = f"SUBSTR({rest}, 1, 1) IN ('e', 'E') AND {power} <> ''"
    has_power += f" AND LTRIM({power}, {_DIGITS}) = '' AND LENGTH(LTRIM({power}, '0')) < 3"
    has_power += f" AND LENGTH({value}) < 200"  # so that it fits a double
    amount = steps.let(case((f"{has_digit} AND {has_power}", double(value))))
    digits = f"LTRIM({unsigned}, '0')"
    digits = case(
        (f"{digits} = ''", "'0'"),
        (f"{fraction} = ''", digits),
        otherwise=f"RTRIM({digits}, '0')",
    )
    is_negative = f"SUBSTR({value}, 1, 1) = '-' AND LTRIM({unsigned}, '0.') <> ''"
    sign = case((is_negative, "'-'"), otherwise="''")
    is_whole = f"ABS({amount}) < {2**53} AND {amount} = FLOOR({amount})"
    return [
        (f"{has_digit} AND {rest} = ''", f"{sign} || {digits}"),
        (is_whole, f"CAST(CAST({amount} AS BIGINT) AS TEXT)"),
    ]


def _after(value: str, firsts: str) -> str:
    """The text without its first character, if that is one of these."""
    return case((f"SUBSTR({value}, 1, 1) IN ({firsts})", f"SUBSTR({value}, 2)"), otherwise=value)


def _doubts(value: str, known: Collection[str], ignored: Collection[str]) -> Iterator[str]:
    """The conditions under which text that matches no known category may yet be one."""
    mark, joined = COMBINING.pattern, " ".join(known)
    # Accents compose one by one here, which cannot put three of them, or a loose one, in order.
    if re.search(f"{mark}{{3}}", unicodedata.normalize("NFD", joined)) or re.search(mark, joined):
        yield f"{_has(value, mark)} AND NOT {among(value, sorted(known))}"
    if "width" in ignored:  # narrowing each letter would slow every row down, for a rare one
        yield _has(value, "[\uff01-\uff5e]")
    # `predict` drops the carriage return from a line break in a text file, and not in a table.
    if broken := sorted(form for form in known if "\n" in form):
        plain = "REPLACE({}, {}, '')".format(value, text("\r"))
        yield f"{among(plain, broken)} AND NOT {among(value, broken)}"


def _has(value: str, letters: str) -> str:
    return either(sqlite=f"{value} GLOB '*{letters}*'", others=f"{value} ~ '^.*{letters}.*$'")
