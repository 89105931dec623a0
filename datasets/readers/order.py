"""Tells whether a file without a header has its columns in the order of training."""

import math
import zlib
from collections.abc import Callable, Sequence
from itertools import islice

import numpy as np

from lassoflow.core.errors import InputError, shown
from lassoflow.core.personal import blurred_range
from lassoflow.datasets.numbers import MISSING_WORDS, finite_number
from lassoflow.datasets.readers.layout import Layout, Profile

_MOST_COLUMNS = 200
_FEWEST_CELLS, _MOST_CELLS = 20, 300
_MOST_CATEGORIES = 30
_FAR_NARROWER = 20
_CLEAR_GAIN = 0.5  # in the share of a column's cells that fit

# Gives the first values of the column at a position.
FirstValues = Callable[[int], Sequence[object]]


def profiles_of(names: Sequence[str], sample: FirstValues) -> dict[str, Profile]:
    columns = ((name, filled_cells(sample(at))) for at, name in enumerate(names[:_MOST_COLUMNS]))
    # In sorted data, a column that is constant at the top says nothing of the rest.
    return {n: _profile(c) for n, c in columns if len(c) >= _FEWEST_CELLS and len(set(c)) > 1}


def check_order(file: str, names: Sequence[str], sample: FirstValues, known: Layout) -> None:
    """Refuse a file if two or more of its columns fit far better in another order."""
    columns = {
        at: filled_cells(sample(at)) for at, name in enumerate(names) if name in known.profiles
    }
    positions = [at for at, cells in columns.items() if cells]
    profiles = [known.profiles[names[at]] for at in positions]
    if len(positions) < 2:
        return
    fits = np.array([_fits(columns[at], profiles) for at in positions])
    if np.count_nonzero(fits.max(axis=1) - fits.diagonal() >= _CLEAR_GAIN) < 2:
        return
    from scipy.optimize import linear_sum_assignment  # loads slowly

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
    known: Layout,
) -> None:
    """Refuse a file whose trailing delimiters may hide that it lacks the label or the weight."""
    # Where label and weight come last, their absence moves no other column.
    leading = names[: len(known.feature_columns)]
    role = next((name for name in leading if name in (known.label, known.weight)), None)
    if role is None or used_width() == len(names):
        return
    # Without that column, its position would hold the first feature that follows it.
    at, profiles = names.index(role), known.profiles
    follower = next(name for name in names[at:] if name in known.feature_columns)
    if (cells := filled_cells(sample(at))) and role in profiles:
        fit, *other = _fits(
            cells, [profiles[name] for name in (role, follower) if name in profiles]
        )
        if fit - sum(other) >= _CLEAR_GAIN:
            return
    raise InputError(
        f"{file} has no header and every row ends in a delimiter, so it may lack {role!r}; "
        "add a header line, or remove the trailing delimiters"
    )


def is_category(cell: str, profile: Profile) -> bool:
    """Whether the first rows of training had this value in the column."""
    return _checksum(cell.strip().lower()) in profile.categories


def filled_cells(values: Sequence[object], most: int | None = _MOST_CELLS) -> list[str]:
    """The first values that are not missing, as text in lower case."""
    cells = (str(value).strip().lower() for value in values if value is not None)
    return list(islice((cell for cell in cells if cell not in MISSING_WORDS), most))


def _checksum(cell: str) -> int:
    return zlib.crc32(cell.encode(errors="replace"))


def _spread(numbers: Sequence[float]) -> float:
    return float(np.ptp(np.quantile(numbers, [0.1, 0.9])))


def _profile(cells: list[str]) -> Profile:
    numbers = [number for number in map(finite_number, cells) if not math.isnan(number)]
    if len(numbers) > len(cells) / 2:
        return Profile(numbers=blurred_range(min(numbers), max(numbers)), spread=_spread(numbers))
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
