"""Crosses with a monotone number. Its bins would not keep the order, so they are made of rules."""

import math
from collections.abc import Sequence
from itertools import product

from lassoflow.core.errors import InputError
from lassoflow.datasets.features.categories import Categories, Field
from lassoflow.datasets.features.cells import Cells
from lassoflow.datasets.features.masking import common_values
from lassoflow.datasets.features.quantities import NumberColumn
from lassoflow.datasets.features.rules import Check, Rule

MOST_RULES = 1000  # of one cross


def ordered_cross(
    numbers: Sequence[NumberColumn], others: tuple[Field, ...], sample: Cells
) -> list[Rule]:
    """A rule such as `x ≥ t & region=a` for each edge, and the commonest values of the `others`."""
    steps = [_steps(number, negated=number.sign != numbers[0].sign) for number in numbers]
    if (n_steps := math.prod(map(len, steps))) > MOST_RULES:
        names = " & ".join(number.name for number in numbers)
        raise InputError(
            f"features.crosses: {names} would give {n_steps:,} rules, since it is monotone; "
            "give it fewer bins"
        )
    values = _common_cells(others, sample, MOST_RULES // max(n_steps, 1)) if others else [()]
    return [Rule(checks=(*cuts, *checks)) for checks in values for cuts in product(*steps)]


def _steps(number: NumberColumn, *, negated: bool) -> list[Check]:
    field = Field(column=number.name, binned=number.model_copy(update={"edges": ()}))
    return [Check(field=field, edge=edge, negated=negated) for edge in number.edges]


def _common_cells(fields: tuple[Field, ...], sample: Cells, most: int) -> list[tuple[Check, ...]]:
    found, _ = common_values(Categories(fields=fields), sample, most)
    return [
        tuple(Check(field=field, value=value) for field, value in zip(fields, values, strict=True))
        for values in found
    ]
