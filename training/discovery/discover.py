"""Decides what to look for in a data set, and gives the families of features that result."""

from typing import NamedTuple

import numpy as np

from lassoflow.configs.features import ColumnConfig, FeaturesConfig
from lassoflow.core.storage import Value
from lassoflow.datasets.features.number_columns import ROWS_FOR_BINS
from lassoflow.datasets.features.plan import cross_of, with_exact_names
from lassoflow.datasets.features.planner import AnyFamily, Families
from lassoflow.datasets.features.quantities import Quantity
from lassoflow.datasets.ingestion.parts import Ingested
from lassoflow.training.discovery.crosses import find_crosses
from lassoflow.training.discovery.steps import find_steps
from lassoflow.training.discovery.texts import Text, texts_in, try_texts
from lassoflow.training.discovery.trials import Trials
from lassoflow.training.settings import DiscoverySettings


class FoundCross(Value):
    """`gain` is the fall in held-out log loss per row, on top of the crosses before it."""

    columns: tuple[str, ...]
    gain: float


class Discovery(Value):
    """All families of features, with the `steps` and `weighted` columns that were changed."""

    families: Families
    crosses: tuple[FoundCross, ...] = ()
    steps: dict[str, tuple[float, ...]] = {}  # noqa: RUF012 (pydantic copies it)
    weighted: tuple[str, ...] = ()
    with_characters: tuple[str, ...] = ()


class Sought(NamedTuple):
    """The positions of the families to weigh and to give steps, and the most crosses to add."""

    texts: list[Text]
    numbers: list[int]
    crosses: int


def sought_in(rows: Ingested, wanted: DiscoverySettings) -> Sought:
    """What there is to look for. Whatever the user has set for a column stays."""
    columns = with_exact_names(wanted.features, rows.layout.feature_columns).columns
    has_rows_for_steps = sum(part.rows for part in rows.parts["train"]) >= ROWS_FOR_BINS
    texts, numbers, unset = texts_in(rows, wanted, columns), [], ColumnConfig()
    for at, family in enumerate(rows.families):
        if isinstance(family, Quantity) and wanted.steps and has_rows_for_steps:
            is_named = any(name.startswith(f"{family.title}=[") for name in wanted.named_features)
            is_free = columns.get(family.title, unset).bins is None and not is_named
            if is_free and family.scaled and not family.column.boolean:
                numbers.append(at)
    can_cross = not wanted.features.crosses and len(rows.crossable) > 1
    return Sought(texts, numbers, wanted.crosses if can_cross else 0)


def find_features(trials: Trials, sought: Sought, features: FeaturesConfig) -> Discovery:
    families = list(trials.rows.families)
    weighted, spelt = try_texts(trials, families, sought.texts) if sought.texts else ((), ())
    steps = _step(trials, families, sought.numbers) if sought.numbers else {}
    crosses = _cross(trials, families, sought.crosses, features) if sought.crosses else ()
    return Discovery(
        families=tuple(families),
        crosses=crosses,
        steps=steps,
        weighted=weighted,
        with_characters=spelt,
    )


def _step(
    trials: Trials, families: list[AnyFamily], places: list[int]
) -> dict[str, tuple[float, ...]]:
    """Steps are sought against a model with no bins, whose residuals hold each column's shape."""
    numbers = {at: f for at in places if isinstance(f := families[at], Quantity)}
    straight = {at: family.with_edges((), stepped=False) for at, family in numbers.items()}
    residuals = trials.fit([straight.get(at, f) for at, f in enumerate(families)]).residuals
    steps = {}
    for at, family in numbers.items():
        values = family.column.read(trials.cells)
        values = np.where(np.isin(values, family.special), np.nan, values)
        edges, residuals = find_steps(values, residuals)
        if edges:
            families[at], steps[family.title] = family.with_edges(edges, stepped=True), edges
    return steps


def _cross(
    trials: Trials, families: list[AnyFamily], most: int, features: FeaturesConfig
) -> tuple[FoundCross, ...]:
    keys = {field: field.hashes(trials.cells) for field in trials.rows.crossable}
    found = list(find_crosses(keys, trials.fit(families).residuals, most, trials.units))
    families += [cross_of(fields, features) for fields, _ in found]
    return tuple(
        FoundCross(columns=tuple(field.title for field in fields), gain=gain)
        for fields, gain in found
    )
