"""Crosses with a monotone number. Its bins would not keep the order, so they are made of rules."""

import math
from collections.abc import Sequence
from itertools import product

import numpy as np

from lassoflow.core.errors import InputError
from lassoflow.datasets.features.categories import Categories, Field
from lassoflow.datasets.features.cells import Cells
from lassoflow.datasets.features.edges import HANDFUL
from lassoflow.datasets.features.masking import with_masks
from lassoflow.datasets.features.operands import MASKED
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
    values = _common_values(others, sample, MOST_RULES // max(n_steps, 1)) if others else [()]
    return [Rule(checks=(*cuts, *checks)) for checks in values for cuts in product(*steps)]


def _steps(number: NumberColumn, *, negated: bool) -> list[Check]:
    field = Field(column=number.name, binned=number.model_copy(update={"edges": ()}))
    return [Check(field=field, edge=edge, negated=negated) for edge in number.edges]


def _common_values(fields: tuple[Field, ...], sample: Cells, most: int) -> list[tuple[Check, ...]]:
    """A rule holds its values in clear, so none of these is personal."""
    family = Categories(fields=fields)
    terms = with_masks(family, family.occurrences(sample), sample)
    _, firsts, counts = np.unique(terms.keys, return_index=True, return_counts=True)
    common = np.argsort(-counts, kind="stable")[: min(most, np.count_nonzero(counts >= HANDFUL))]
    found = zip(*(operand.to_pylist() for operand in terms.operands(firsts[common])), strict=True)
    return [
        tuple(Check(field=f, value=value.decode()) for f, value in zip(fields, values, strict=True))
        for values in found
        if not any(value.startswith(MASKED) for value in values)
    ]
