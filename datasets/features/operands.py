"""What a feature tests.

A feature's *operands* are the values that its family compares a row with: a category's text for
each field of a cross, an n-gram's text or bytes, a tag, or the position of a bin or step. They are
stored as bytes. A family reads them as `Condition`s for code, and as a name for people.
"""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple, Self

import pyarrow as pa
import pyarrow.compute as pc

from lassoflow.datasets.strings import as_text

# For several features of one family, a large_binary array for each of its operands.
Operands = list[pa.Array]

Test = Literal[
    "number", "missing", "equals", "within", "at_least", "below", "contains", "item", "has_item"
]

# A masked operand starts with these bytes. No text has the first, and no n-gram has so many.
MASKED = b"\xff(masked "


class Condition(NamedTuple):
    """One thing that a feature reads from a column. A cross has one for each of its fields.

    Attributes
    ----------
    test, value : "number" is the cell's own number, and "missing" holds where the cell is. Neither
        has a value. The cell "equals" a category or number, is "within" [low, high), is "at_least"
        or "below" a number, or "contains" a tag or n-gram. "item" is the number at a vector's
        position or key, or at a sparse row's id, and "has_item" holds where there is one.
    part : the part of a date that is tested, such as "weekday".
    masked : whether the value is personal, so that `value` holds only its mask.
    negated : whether the opposite of "equals" or "missing" is meant.
    """

    column: str
    test: Test
    value: Any = None
    part: str | None = None
    masked: bool = False
    negated: bool = False

    @classmethod
    def of(
        cls, column: str, test: Test, operand: bytes, read: Callable[[bytes], Any] = bytes.decode
    ) -> Self:
        """The condition whose value is the operand as `read`, or its mask."""
        if operand.startswith(MASKED):
            return cls(column, test, operand[1:].decode(), masked=True)
        return cls(column, test, read(operand))


def are_masked(operand: pa.Array) -> pa.Array:
    return pc.starts_with(operand, MASKED)


def operand_text(operand: pa.Array, spell: Callable[[pa.Array], pa.Array]) -> pa.Array:
    """The operand's text in names: as `spell` writes it, or its mask."""
    if not (masked := are_masked(operand)).true_count:
        return spell(operand)
    masks = as_text(pc.binary_replace_slice(operand.filter(masked), 0, 1, b""))
    return pc.replace_with_mask(spell(pc.if_else(masked, b"", operand)), masked, masks)
