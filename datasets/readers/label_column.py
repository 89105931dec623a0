"""Which columns of a table could be its label, when the user has not said."""

import math
from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np
import pyarrow as pa

from lassoflow.configs.data import DataConfig
from lassoflow.core.errors import InputError
from lassoflow.datasets.numbers import canonical_number, finite_number, read_numbers
from lassoflow.datasets.readers.order import FirstValues, filled_cells

USUAL_LABEL_NAMES = ("label", "target", "class", "y", "labels", "outcome")
_ALSO_FEATURES = ("class", "outcome")  # a passenger's class, or an earlier call's outcome
_YES_NO = {"0", "1", "-1", "true", "false", "yes", "no"}
_MOST_CLASSES, _MOST_NUMBERED_CLASSES = 100, 20
_COLUMNS_AT_EACH_END = 250


class SeveralLabels(InputError):
    """Several columns could be the label. Its arguments are the message and the likeliest."""

    def __str__(self) -> str:
        return str(self.args[0])


def label_candidates(
    columns: Mapping[str, int], sample: FirstValues, config: DataConfig
) -> list[int]:
    """The positions of possible labels, likeliest first. `columns` has each name's position."""

    @cache
    def cells(at: int) -> list[str]:
        return filled_cells(sample(at), most=None)

    def values(at: int) -> set[str]:
        return {*map(canonical_number, set(cells(at)))}

    usual = {name: columns[name] for name in USUAL_LABEL_NAMES if name in columns}
    positions = [*columns.values()]
    examined = sorted({*positions[:_COLUMNS_AT_EACH_END], *positions[-_COLUMNS_AT_EACH_END:]})
    last_resort = [at for at in positions[-1:] if at == usual.get("y")]
    if "x" in columns and "y" in usual:  # then y may be a coordinate
        is_quantity = config.threshold is None and len(values(usual["y"])) > _MOST_NUMBERED_CLASSES
        if len(usual) > 1 or is_quantity:
            del usual["y"]
    if config.asks_for_numbers:
        named = [at for name, at in usual.items() if name not in _ALSO_FEATURES] or last_resort
        return named or [at for at in reversed(examined) if _are_numbers(cells(at))]
    named = [*usual.values()]
    if len(named) > 1 or usual.keys() - _ALSO_FEATURES or (named and values(named[0]) <= _YES_NO):
        return named
    if config.threshold is not None:  # it cuts a quantity, which no count of values can point out
        return named

    filled = [at for at in examined if cells(at)]
    ends = filled[:1] + filled[-1:]
    found = [at for at in filled if _are_classes(cells(at), is_last=at == filled[-1])]
    ids = {at for name, at in columns.items() if name.endswith("id") and at not in filled[-1:]}
    found = [at for at in found if at not in ids or len(values(at)) <= _MOST_NUMBERED_CLASSES]
    if config.positive is not None:
        positive = canonical_number(config.positive.lower())
        found = [at for at in found if positive in values(at)]
    if named:  # its name outweighs a column of several categories, unless that comes last
        rivals = [at for at in found if len(values(at)) == 2 or at == filled[-1]]
        return list(dict.fromkeys(named + rivals))
    if not found:
        return last_resort
    likeliest = sorted(found, key=lambda at: (len(values(at)) != 2, at not in ends))
    if {*found}.isdisjoint(ends):  # a label seldom stands in the middle
        return likeliest + ends[-1:]
    # In data that is sorted by its label, the first rows show only one class.
    return likeliest + [at for at in ends if len({*cells(at)}) == 1]


def _are_numbers(cells: Sequence[str]) -> bool:
    """Whether most of the cells are. A stray word must not hand the choice to another column."""
    numbers = read_numbers(pa.array(cells, pa.string())).values
    return 2 * int(np.count_nonzero(~np.isnan(numbers))) > len(cells)


def _are_classes(cells: Sequence[str], is_last: bool) -> bool:
    """Whether cells could be classes. Many distinct numbers can be only in the last column."""
    distinct = set(cells)
    if not 1 < len(distinct) <= max(2, min(_MOST_CLASSES, len(cells) / 2)):
        return False
    numbers = [*map(finite_number, distinct)]
    if any(map(math.isnan, numbers)) or len(distinct) <= _MOST_NUMBERED_CLASSES:
        return True
    return is_last and all(number.is_integer() for number in numbers)
