"""A table's columns: their names, which are the label and the weight, and their order."""

import difflib
import math
import re
import unicodedata
import zlib
from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lassoflow.configs.data import Format
from lassoflow.core.errors import InputError, listed, shown
from lassoflow.datasets.numbers import (
    MISSING_WORDS,
    canonical_number,
    finite_number,
    read_plain_numbers,
)
from lassoflow.datasets.readers import limits
from lassoflow.datasets.readers.layout import LABEL, RESERVED_PREFIX, WEIGHT, Layout, Profile
from lassoflow.datasets.readers.reader import NoRows, Request
from lassoflow.solvers.rows.csr import LARGEST_VALUE

USUAL_LABEL_NAMES = ("label", "target", "class", "y", "labels", "outcome")
# Gives the first values of the column at a position.
FirstValues = Callable[[int], Sequence[object]]


def folded(name: str) -> str:
    """A name without the differences that people ignore: case, spacing and Unicode form."""
    return re.sub(r"[\s_\-\u200b\ufeff]+", "", unicodedata.normalize("NFKC", name).casefold())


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
    exact = set(known.columns)
    return [name if name in exact else absent.pop(folded(name), name) for name in names]


def table_layout(
    file: str, format: Format, names: Sequence[str], request: Request, sample: FirstValues
) -> Layout:
    """The layout of a table."""
    config, known = request.config, request.known
    check_width(file, len(names))
    names = known_spellings(names, known)
    _check_names(file, names)
    if known is None:
        weight = None if config.weight is None else _find(file, names, config.weight, "weight")
        label: str | None = (
            _default_label(file, names, request, sample)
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
    return Layout(
        format=format, columns=tuple(names), label=label, weight=weight, profiles=profiles
    )


def as_batch(table: pa.Table, layout: Layout, reject: Callable[[int, str], None]) -> pa.Table:
    """Move the label and weight to their reserved columns. `reject(row, cause)` takes bad rows."""
    labels = pa.nulls(len(table), pa.string())
    if layout.label is not None:
        labels = canonical_labels(table[layout.label])
    roles = [name for name in (layout.label, layout.weight) if name is not None]
    batch = table.append_column(LABEL, labels).drop_columns(roles)
    if layout.weight is None:
        return batch
    weights = _weights(table[layout.weight])
    usable = is_weight(weights)
    for row in np.flatnonzero(~usable):
        reject(int(row), weight_problem(table[layout.weight][row].as_py()))
    batch = batch.append_column(WEIGHT, pa.array(weights))
    return batch if usable.all() else batch.filter(usable)


def is_weight(numbers: Any) -> Any:
    """Whether a number, or each of an array, may weigh a row."""
    return (numbers >= 0) & (numbers <= LARGEST_VALUE)


def weight_problem(cell: object) -> str:
    what = "is missing" if cell is None else f"{shown(str(cell))} is not a number from 0 up"
    return f"the weight {what}"


def _weights(column: pa.ChunkedArray) -> np.ndarray:
    """NaN stands for whatever is not a number."""
    try:
        text = pc.utf8_trim_whitespace(pc.cast(column, pa.string()))
    except pa.ArrowException:
        raise InputError(f"weights must be numbers, not {column.type}") from None
    return read_plain_numbers(text.combine_chunks())


def _check_names(file: str, names: Sequence[str]) -> None:
    seen: set[str] = set()
    for name in names:
        if name.startswith(RESERVED_PREFIX):
            raise InputError(f"{file}: column names may not start with {RESERVED_PREFIX}")
        if name in seen:
            raise InputError(f"{file} has two columns named {shown(name)}; rename one")
        seen.add(name)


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


def _default_label(file: str, names: list[str], request: Request, sample: FirstValues) -> str:
    """A column with a usual name; failing that, the only end column that looks like classes."""
    by_folded = {folded(name): name for name in names}
    usual = [by_folded[name] for name in USUAL_LABEL_NAMES if name in by_folded]
    if "x" in by_folded and len(usual) > 1:  # beside an x, y is a coordinate
        usual = [name for name in usual if folded(name) != "y"]
    if usual:
        if len(usual) > 1:
            request.warn(f"took {usual[0]!r} as the label, not {usual[1]!r}; --label changes that")
        return usual[0]
    ends: dict[str, list[str]] = {}
    for inwards in (range(len(names)), reversed(range(len(names)))):
        columns = ((at, [str(v) for v in sample(at) if v is not None]) for at in inwards)
        ends.update(islice(((names[at], values) for at, values in columns if values), 1))
    if not ends:
        raise NoRows(f"{file} has no rows")
    classes = {name: len(set(values)) for name, values in ends.items()}
    candidates = [name for name in ends if 1 < classes[name] <= min(100, len(ends[name]) / 2)]
    if len(candidates) != 1:
        candidates = [name for name in ends if classes[name] == 2]
    if len(candidates) != 1:
        raise InputError(
            f"{file}: cannot tell which column is the label; give its name or position with "
            f"--label (the columns are {listed(names)})"
        )
    request.warn(f"took {candidates[0]!r} as the label; --label changes that")
    return candidates[0]


def canonical_labels(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Labels as strings: "+1", "1.0" and 1 all give "1". Blank and NaN give null.

    Examples
    --------
    >>> canonical_labels(pa.array(["+1", "1.0", "TRUE", " "])).to_pylist()
    ['1', '1', 'true', None]
    """
    try:
        text = pc.cast(column, pa.string())
    except pa.ArrowException:
        raise InputError(f"labels must be numbers or text, not {column.type}") from None
    if isinstance(text, pa.ChunkedArray):
        text = text.combine_chunks()
    encoded = text.dictionary_encode()
    spellings = [canonical_label(label) or None for label in encoded.dictionary.to_pylist()]
    return pa.array(spellings, pa.string()).take(encoded.indices)


def canonical_label(label: str) -> str:
    """One label as `canonical_labels` gives it, but with the empty string for none."""
    label = unicodedata.normalize("NFC", label).strip()
    if label.lower() in ("", "nan"):
        return ""
    return label.lower() if label.lower() in ("true", "false") else canonical_number(label)


_MOST_COLUMNS = 200
_FEWEST_CELLS, _MOST_CELLS = 20, 300
_MOST_CATEGORIES = 30
_FAR_NARROWER = 20
_CLEAR_GAIN = 0.5  # in the share of a column's cells that fit


def profiles_of(names: Sequence[str], sample: FirstValues) -> dict[str, Profile]:
    columns = ((name, _filled_cells(sample(at))) for at, name in enumerate(names[:_MOST_COLUMNS]))
    # In sorted data, a column that is constant at the top says nothing of the rest.
    return {n: _profile(c) for n, c in columns if len(c) >= _FEWEST_CELLS and len(set(c)) > 1}


def check_order(file: str, names: Sequence[str], sample: FirstValues, known: Layout) -> None:
    """Refuse if two columns fit far better in another order. Drift in one column is not that."""
    from scipy.optimize import linear_sum_assignment

    columns = {
        at: _filled_cells(sample(at)) for at, name in enumerate(names) if name in known.profiles
    }
    positions = [at for at, cells in columns.items() if cells]
    profiles = [known.profiles[names[at]] for at in positions]
    if len(positions) < 2:
        return
    fits = np.array([_fits(columns[at], profiles) for at in positions])
    rows, best = linear_sum_assignment(fits, maximize=True)
    gains = fits[rows, best] - fits.diagonal()
    if np.count_nonzero(gains >= _CLEAR_GAIN) >= 2 and gains.sum() >= 2 * _CLEAR_GAIN:
        at, other = positions[gains.argmax()], positions[best[gains.argmax()]]
        raise InputError(
            f"{file} has no header, and its columns seem to be in another order than in training: "
            f"position {at} holds {shown(columns[at][0])}, which looks like {names[other]!r} "
            f"rather than {names[at]!r}; add a header line, or restore the order"
        )


def check_shift(
    file: str,
    names: Sequence[str],
    sample: FirstValues,
    used_width: Callable[[], int],
    request: Request,
) -> None:
    """Trailing delimiters can make rows without their label as wide as rows with it."""
    known = request.known
    assert known is not None
    # Where label and weight come last, their absence moves no other column.
    leading = names[: len(known.feature_columns)]
    role = next((name for name in leading if name in (known.label, known.weight)), None)
    if role is None or used_width() == len(names):
        return
    cells, profile = _filled_cells(sample(names.index(role))), known.profiles.get(role)
    doubt = f"{file} has no header and every row ends in a delimiter, so it may lack {role!r}"
    remedy = "add a header line, or remove the trailing delimiters"
    if cells and profile and _fits(cells, [profile])[0] < _CLEAR_GAIN:
        raise InputError(f"{doubt}, whose position holds {shown(cells[0])}; {remedy}")
    request.warn(f"{doubt}; it was read with {names[-1]!r} empty. If that is wrong, {remedy}")


def _filled_cells(values: Sequence[object]) -> list[str]:
    cells = (str(value).strip().lower() for value in values if value is not None)
    return list(islice((cell for cell in cells if cell not in MISSING_WORDS), _MOST_CELLS))


def _checksum(cell: str) -> int:
    return zlib.crc32(cell.encode(errors="replace"))


def _spread(numbers: Sequence[float]) -> float:
    return float(np.ptp(np.quantile(numbers, [0.1, 0.9])))


def _profile(cells: list[str]) -> Profile:
    numbers = [number for number in map(finite_number, cells) if not math.isnan(number)]
    if len(numbers) > len(cells) / 2:
        return Profile(numbers=(min(numbers), max(numbers)), spread=_spread(numbers))
    if len(distinct := set(cells)) <= min(_MOST_CATEGORIES, len(cells) / 2):
        return Profile(categories=tuple(sorted(map(_checksum, distinct))))
    return Profile(lengths=(min(map(len, cells)), max(map(len, cells))))


def _fits(cells: list[str], profiles: Sequence[Profile]) -> list[float]:
    """The share of the cells that each profile could have been made from."""
    numbers, checksums = np.array([*map(finite_number, cells)]), np.array([*map(_checksum, cells)])
    lengths = np.where(np.isnan(numbers), [*map(len, cells)], np.nan)

    finite = numbers[~np.isnan(numbers)].tolist()
    spread = _spread(finite) if len(finite) >= _FEWEST_CELLS else 0

    def fitting(profile: Profile) -> np.ndarray:
        if 0 < spread < profile.spread / _FAR_NARROWER:  # ages lie within the range of prices
            return np.zeros(1)
        if span := profile.numbers or profile.lengths:
            measured = numbers if profile.numbers else lengths
            return (span[0] <= measured) & (measured <= span[1])
        return np.isin(checksums, profile.categories)

    return [float(fitting(profile).mean()) for profile in profiles]
