"""A table's columns: their names, and which are the label and the weight."""

import difflib
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from datetime import date
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lassoflow.configs.data import DataConfig, Format
from lassoflow.core.errors import InputError, listed, shown
from lassoflow.datasets.numbers import canonical_number, read_plain_numbers
from lassoflow.datasets.readers import limits
from lassoflow.datasets.readers.label_column import (
    USUAL_LABEL_NAMES,
    SeveralLabels,
    label_candidates,
)
from lassoflow.datasets.readers.layout import DAY, LABEL, RESERVED_PREFIX, WEIGHT, Layout
from lassoflow.datasets.readers.order import FirstValues, profiles_of
from lassoflow.datasets.readers.reader import NoRows, Request, Screen, Wanted
from lassoflow.datasets.readers.streams import DataFile
from lassoflow.solvers.rows.csr import LARGEST_VALUE

# In a code such as 250.10, the last zero may mean something.
_PADDED_DECIMAL = re.compile(r"\d+\.\d*[1-9]0+")
USUAL_NUMBER = r"[+-]?\d{1,40}(\.\d{0,40})?([eE][+-]?\d{1,2})?"
_SEPARATORS = re.compile(r"[\s_\-\u200b\ufeff]+")


def folded(name: str) -> str:
    """A name without the differences that people ignore: case, spacing and Unicode form."""
    return _SEPARATORS.sub("", unicodedata.normalize("NFKC", name).casefold())


def words_of(name: str) -> list[str]:
    """The words of a name: `userID` and `User_id_2` both give `user` and `id`."""
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def positional_name(position: int) -> str:
    return f"column_{position}"


def check_width(file: str, n_columns: int) -> None:
    if n_columns > limits.MAX_COLUMNS:
        raise InputError(
            f"{file} has {n_columns:,} columns, and the limit is {limits.MAX_COLUMNS:,}; "
            "use a sparse format such as svmlight"
        )


def known_spellings(names: Sequence[str], known: Layout | None) -> list[str]:
    """The names, spelled as the known layout spells them where they differ only trivially."""
    if known is None:
        return list(names)
    absent = {folded(name): name for name in set(known.columns).difference(names)}
    if not absent:
        return list(names)
    exact = set(known.columns)
    return [name if name in exact else absent.pop(folded(name), name) for name in names]


def table_layout(
    file: str, format: Format, names: Sequence[str], request: Request, sample: FirstValues
) -> Layout:
    """The layout of a table."""
    config, known = request.config, request.known
    check_width(file, len(names))
    names = known_spellings(names, known)
    check_names(file, names)
    if known is None:
        weight = None if config.weight is None else _find(file, names, config.weight, "weight")
        label: str | None = (
            _default_label(file, names, weight, request, sample)
            if config.label is None
            else _find(file, names, config.label, "label")
        )
        if label == weight:
            raise InputError(f"{file}: column {label!r} cannot be both the label and the weight")
        if not set(names) - {label, weight}:
            raise InputError(f"{file} has no column besides its label, {label!r}")
    else:
        if not set(names) & set(known.feature_columns):
            raise InputError(
                f"{file} has none of the expected columns ({listed(known.feature_columns)}); "
                f"it has {listed(names)}"
            )
        label = known.label if known.label in names else None
        weight = known.weight if known.weight in names else None
    profiles = {} if known else profiles_of(names, sample)
    cells = sample(names.index(label)) if label and not known and format == "parquet" else []
    return Layout(
        format=format,
        columns=tuple(names),
        label=label,
        weight=weight,
        profiles=profiles,
        text_labels=any(isinstance(cell, str) for cell in cells),
        exact_labels=known.exact_labels if known else config.merge_labels is False,
        durations_in_seconds=known.durations_in_seconds if known else True,
    )


def exposure_column(file: str, layout: Layout, config: DataConfig) -> str | None:
    """The column that `data.exposure` names. Readers treat it as any other."""
    if config.exposure is None:
        return None
    if layout.is_sparse:
        raise InputError(f"data.exposure names a column of a table, but {file} is {layout.format}")
    name = _find(file, [*layout.columns], config.exposure, "exposure")
    if name not in layout.feature_columns:
        role = "label" if name == layout.label else "weight"
        raise InputError(f"{file}: column {name!r} cannot be both the {role} and the exposure")
    return name


def kept_columns(layout: Layout, wanted: Wanted) -> list[int]:
    """The positions of the columns to read: at least one, so that rows can be counted."""
    if wanted is None:
        return list(range(len(layout.columns)))
    needed = {*wanted, layout.label, layout.weight}
    return [at for at, name in enumerate(layout.columns) if name in needed] or [0]


def partitions_beside(names: Sequence[str], file: DataFile) -> dict[str, Any]:
    """The columns that a file stands for but does not hold, with their values.

    They are its partitions and, as missing, those that its Delta table gained after it was written.
    """
    if not (file.partitions or file.table_columns):
        return {}
    present = set(map(folded, names))
    added = [name for name in file.table_columns if not _is_among(name, present)]
    columns = file.partitions | {name: None for name in added if name not in file.partitions}
    return {name: value for name, value in columns.items() if folded(name) not in present}


def without_hidden(layout: Layout, file: DataFile) -> Layout:
    """The layout without the columns that a Delta table hides, such as `_change_type`."""
    if not file.table_columns:
        return layout
    structs = (name.partition(".")[0] for name in file.table_columns)
    declared = {*map(folded, [*file.table_columns, *structs, *file.partitions])}
    shown_columns = tuple(name for name in layout.columns if _is_among(name, declared))
    return layout.model_copy(update={"columns": shown_columns})


def _is_among(name: str, folded_names: set[str]) -> bool:
    """Whether the column is there, or the struct that it is a field of."""
    return any(folded(name[: dot.start()]) in folded_names for dot in re.finditer(r"\.|$", name))


def repeated(value: Any, count: int) -> pa.Array:
    return pa.repeat(pa.scalar(value, pa.string() if value is None else None), count)


def with_day(batch: pa.Table, day: date | None) -> pa.Table:
    return batch.append_column(DAY, repeated(day, len(batch))) if day else batch


def as_batch(
    table: pa.Table, layout: Layout, screen: Screen, reject: Callable[[int, str], None]
) -> pa.Table:
    """Move the label and weight to their reserved columns. `reject(row, cause)` takes bad rows."""
    labels = pa.nulls(len(table), pa.string())
    if layout.label is not None:
        labels = canonical_labels(table[layout.label], exact=layout.exact_labels)
    roles = [name for name in (layout.label, layout.weight) if name is not None]
    batch = table.append_column(LABEL, labels).drop_columns(roles)
    faults = screen(batch)
    if layout.weight is not None:
        weights = _weights(cells := table[layout.weight])
        for row in np.flatnonzero(~is_weight(weights)).tolist():
            faults.setdefault(row, weight_problem(cells[row].as_py()))
        batch = batch.append_column(WEIGHT, pa.array(weights))
    for row in sorted(faults):
        reject(row, faults[row])
    return batch.filter(~np.isin(np.arange(len(batch)), [*faults])) if faults else batch


def is_weight(numbers: Any) -> Any:
    """Whether a number, or each of an array, may weigh a row."""
    return (numbers >= 0) & (numbers <= LARGEST_VALUE)


def weight_problem(cell: object) -> str:
    what = "is missing" if cell is None else f"{shown(str(cell))} is not a number of 0 or more"
    return f"the weight {what}"


def _weights(column: pa.ChunkedArray) -> np.ndarray:
    """The column as numbers, with NaN for each cell that is not one."""
    try:
        text = pc.utf8_trim_whitespace(pc.cast(column, pa.string()))
    except pa.ArrowException:
        raise InputError(f"weights must be numbers, not {column.type}") from None
    return read_plain_numbers(text.combine_chunks())


def check_names(file: str, names: Sequence[str]) -> None:
    """Refuse a name that occurs twice, or that is one of ours."""
    for name, count in Counter(names).items():
        if name.startswith(RESERVED_PREFIX):
            raise InputError(f"{file}: column names may not start with {RESERVED_PREFIX}")
        if count > 1:
            raise InputError(f"{file} has two columns named {shown(name)}; rename one")


def _find(file: str, names: list[str], wanted: str | int, role: str) -> str:
    if isinstance(wanted, str) and wanted in names:
        return wanted
    if re.fullmatch(r"-?[0-9]{1,9}", wanted := str(wanted)):
        if -len(names) <= int(wanted) < len(names):
            return names[int(wanted)]
        if wanted not in names:
            raise InputError(
                f"{file} has no {role} column at position {wanted}: "
                f"positions run from 0 to {len(names) - 1}"
            )
    alike = [name for name in names if folded(name) == folded(wanted)]
    if len(alike) == 1:
        return alike[0]
    by_folded = {folded(name): name for name in names}
    near = alike or [by_folded[n] for n in difflib.get_close_matches(folded(wanted), by_folded)]
    if names[0] == positional_name(0) and names[-1] == positional_name(len(names) - 1):
        hint = "it seems to have no header, so give a position from 0, or set data.header"
    elif near:
        hint = f"did you mean {' or '.join(map(shown, near))}?"
    else:
        hint = f"its columns are {listed(names)}"
    raise InputError(f"{file} has no {role} column {shown(wanted)}; {hint}")


def _default_label(
    file: str, names: list[str], weight: str | None, request: Request, sample: FirstValues
) -> str:
    """The only column that can be the label. If there are several, the user has to choose."""
    given = request.config.exposure
    exposure = None if given is None else _find(file, names, given, "exposure")
    columns = {folded(name): at for at, name in enumerate(names) if name not in (weight, exposure)}
    found = [names[at] for at in label_candidates(columns, sample, request.config)]
    if len(found) == 1:
        if folded(found[0]) not in USUAL_LABEL_NAMES:
            request.warn(f"took {found[0]!r} as the label; --label changes that")
        return found[0]
    if not any(value is not None for at in range(len(names)) for value in sample(at)):
        raise NoRows(f"{file} has no rows")
    choices = f"it could be {listed(found)}" if found else f"the columns are {listed(names)}"
    message = (
        f"{file}: cannot tell which column is the label ({choices}); "
        "give its name or position with --label"
    )
    raise SeveralLabels(message, found[0]) if found else InputError(message)


def canonical_labels(column: pa.Array | pa.ChunkedArray, *, exact: bool | None = None) -> pa.Array:
    """Labels as strings: "+1", "1.0" and 1 all give "1". Blank and NaN give null.

    If `exact` is true, labels stay as written. If it is false, only codes such as 250.10 do.
    """
    column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    try:
        is_typed = pa.types.is_integer(column.type) or pa.types.is_boolean(column.type)
        encoded = (column if is_typed else column.cast(pa.string())).dictionary_encode()
    except pa.ArrowException:
        raise InputError(
            f"a row takes one label, which must be a number or text, not {column.type}"
        ) from None

    def spelt(label: str) -> str | None:
        is_kept = exact or (exact is False and _PADDED_DECIMAL.fullmatch(label))
        return (label if is_kept else canonical) if (canonical := canonical_label(label)) else None

    spellings = _canonical_numbers(distinct := encoded.dictionary.cast(pa.string()), exact)
    others = [spelt(label.strip()) for label in distinct.filter(spellings.is_null()).to_pylist()]
    spellings = pc.replace_with_mask(spellings, spellings.is_null(), pa.array(others, pa.string()))
    return spellings.take(encoded.indices)


def _canonical_numbers(labels: pa.Array, exact: bool | None) -> pa.Array:
    """`canonical_labels` for the usual spellings of numbers, which may be millions; else null."""

    def spelt_as(pattern: str) -> np.ndarray:
        return np.array(pc.match_substring_regex(labels, f"^{pattern}$"), bool)

    is_usual = spelt_as(USUAL_NUMBER)
    numbers = pc.if_else(is_usual, labels, "0").cast(pa.float64()).to_numpy()
    is_whole = spelt_as(r"[+-]?\d{1,15}(\.0{0,40})?")
    # Outside this range, Arrow and Python write a fraction differently.
    is_fraction = (numbers % 1 != 0) & (np.abs(numbers) >= 1e-4) & (np.abs(numbers) < 1e9)
    spellings = pc.if_else(
        is_whole,
        pa.array(np.where(is_whole, numbers, 0).astype(np.int64)).cast(pa.string()),
        pa.array(numbers, mask=~is_fraction).cast(pa.string()),
    )
    if exact is None:
        return spellings
    return pc.if_else(is_usual & (exact | spelt_as(_PADDED_DECIMAL.pattern)), labels, spellings)


def canonical_label(label: str) -> str:
    """One label as `canonical_labels` gives it, but with the empty string for none."""
    label = unicodedata.normalize("NFC", label).strip()
    if label.lower() in ("", "nan"):
        return ""
    return label.lower() if label.lower() in ("true", "false") else canonical_number(label)
