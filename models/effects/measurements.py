"""What a model's account needs from the training rows. It holds sums over rows, and no row."""

import zlib
from typing import Self

from pydantic import Field

from lassoflow.core.storage import Value
from lassoflow.models.effects.account import Scores

# Rows, their share of the weight, and then their outcome unless it is hidden.
Tally = tuple[int | float, ...]


class MeasuredColumn(Value):
    """One column in the training rows.

    Attributes
    ----------
    mean : what its own features add to the average row's linear score.
    centre : what is taken from its contributions, so that they average 0.
    listed : the features that have levels, unless all do.
    plain : common categories that have no weight.
    decimals : as many as spell all of its numbers.
    levels, bars : a tally for each of its levels as they are made, and for each gap in `edges`.
    overall : `Level.overall` for each of its levels, and then for each bar.
    """

    mean: Scores
    centre: Scores
    importance: float
    listed: tuple[int, ...] | None = None
    plain: tuple[str, ...] = ()
    decimals: int | None = None
    levels: tuple[Tally, ...] = ()
    edges: tuple[float, ...] = ()
    bars: tuple[Tally, ...] = ()
    overall: tuple[Scores | None, ...] = ()


class MeasuredTerm(Value):
    """A rule, or a value of a cross.

    `passing` has the share of rows that pass each set of its columns' tests. A set is a number,
    from 1 on, with a bit for each column.
    """

    feature: int
    rows: Tally
    passing: tuple[float, ...] = ()


class Measurements(Value):
    """`columns` are in the order of `Parts.columns`. `Account` explains the rest.

    `items` holds the mean contribution of each item that most rows have, by its feature. Like a
    column, such an item is measured from the average row.
    """

    rows: Tally
    base: Scores
    columns: tuple[MeasuredColumn, ...]
    joint: tuple[MeasuredTerm, ...] = ()
    items: dict[int, Scores] = Field(default_factory=dict)
    trees: float | None = None

    def to_bytes(self) -> bytes:
        return zlib.compress(self.model_dump_json(exclude_defaults=True).encode(), 9)

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        return cls.model_validate_json(zlib.decompress(content))
