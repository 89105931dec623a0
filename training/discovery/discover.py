"""Decides what to look for in a data set, and gives the families of features that result."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from lassoflow.configs.features import ColumnConfig, FeaturesConfig
from lassoflow.core.storage import Value
from lassoflow.datasets.features.categories import Categories
from lassoflow.datasets.features.number_columns import ROWS_FOR_BINS
from lassoflow.datasets.features.plan import cross_of, with_exact_names
from lassoflow.datasets.features.planner import AnyFamily, Families
from lassoflow.datasets.features.quantities import Quantity
from lassoflow.datasets.features.rules import Rule
from lassoflow.datasets.ingestion.parts import Ingested
from lassoflow.training.discovery.coded import Coded, with_rules
from lassoflow.training.discovery.crosses import find_crosses
from lassoflow.training.discovery.plain_rules import find_rules
from lassoflow.training.discovery.texts import Text, texts_in, try_texts
from lassoflow.training.discovery.trials import Trials
from lassoflow.training.settings import DiscoverySettings


class FoundCross(Value):
    """`gain` is the fall in held-out log loss per row, on top of the crosses before it."""

    columns: tuple[str, ...]
    gain: float


class Discovery(Value):
    """All families of features, with the `crosses` that were added and the `weighted` columns."""

    families: Families
    crosses: tuple[FoundCross, ...] = ()
    weighted: tuple[str, ...] = ()
    with_characters: tuple[str, ...] = ()

    @property
    def steps(self) -> dict[str, tuple[float, ...]]:
        numbers = (f for f in self.families if isinstance(f, Quantity) and f.stepped)
        return {family.title: family.column.edges for family in numbers}

    @property
    def rules(self) -> list[Rule]:
        """Those of several tests."""
        return [family for family in self.families if isinstance(family, Rule)]


class Sought(NamedTuple):
    """The texts to try, the positions of the families that rules may test, and the limits."""

    texts: list[Text]
    tested: list[int]
    crosses: int
    most_tests: int
    nonnegative: bool
    crosses_numbers: bool = True

    @property
    def is_anything(self) -> bool:
        return bool(self.texts or self.tested or self.crosses)


def sought_in(rows: Ingested, wanted: DiscoverySettings) -> Sought:
    """What there is to look for. Whatever the user has set for a column stays."""
    columns = with_exact_names(wanted.features, rows.layout.feature_columns).columns
    texts, tested, unset = texts_in(rows, wanted, columns), [], ColumnConfig()
    named = [name for name in wanted.named_features if " & " not in name]
    for at, family in enumerate(rows.families if wanted.rules else ()):
        own = [*family.inputs, family.title]
        if any(name in own or name.startswith(f"{family.title}=") for name in named):
            continue  # a rule would get round the column's penalty
        if isinstance(family, Quantity):
            if wanted.steps and columns.get(family.title, unset).bins is None:
                tested.append(at)
        elif isinstance(family, Categories) and len(family.fields) == 1 and family.bits is None:
            # A number is tested by its size, even if its values have features too.
            tested += [at] * (not family.beside_number)
    can_cross = not wanted.features.crosses and min(len(rows.crossable), wanted.max_tests) > 1
    crosses = wanted.crosses if can_cross else 0
    return Sought(texts, tested, crosses, wanted.max_tests, wanted.nonnegative)


def before_teacher(sought: Sought) -> Sought:
    """The teacher's rules take the place of crosses that cut numbers into bins."""
    return sought._replace(tested=[], crosses_numbers=False)


def without_teacher(rows: Ingested, sought: Sought) -> Sought:
    """Labels are noisy, so they give rules only from many rows, and only for numbers."""
    has_rows = rows.n_rows("train") >= ROWS_FOR_BINS
    numbers = (f for at in sought.tested if isinstance(f := rows.families[at], Quantity))
    has_numbers = any(not family.column.boolean for family in numbers)
    return sought if has_rows and has_numbers else sought._replace(tested=[])


def without_bins(families: Sequence[AnyFamily], places: Collection[int]) -> list[AnyFamily]:
    return [
        f.with_edges((), stepped=False) if at in places and isinstance(f, Quantity) else f
        for at, f in enumerate(families)
    ]


def with_slopes(families: Sequence[AnyFamily]) -> list[AnyFamily]:
    return [
        f.model_copy(update={"scaled": True}) if isinstance(f, Quantity) else f for f in families
    ]


def find_features(trials: Trials, sought: Sought, features: FeaturesConfig) -> Discovery:
    families = list(trials.rows.families)
    weighted, spelt = try_texts(trials, families, sought.texts) if sought.texts else ((), ())
    if sought.tested:
        families = with_rules(families, _rules(trials, families, sought))
    crosses = _cross(trials, families, sought, features) if sought.crosses else ()
    return Discovery(
        families=tuple(families), crosses=crosses, weighted=weighted, with_characters=spelt
    )


def _rules(trials: Trials, families: list[AnyFamily], sought: Sought) -> list[Rule]:
    """They are sought against a model with no bins, whose residuals hold each column's shape.

    A monotone number's slope is left to the search, whose sign would let it take none of it back.
    """
    straight = [
        f.model_copy(update={"scaled": False})
        if at in sought.tested and isinstance(f, Quantity) and f.column.monotone
        else f
        for at, f in enumerate(without_bins(families, sought.tested))
    ]
    residuals = trials.fit(straight).residuals
    coded = Coded.of([families[at] for at in sought.tested], trials.cells)
    return find_rules(
        coded, residuals, trials.units, sought.most_tests, needs_number=bool(sought.crosses)
    )


def _cross(
    trials: Trials, families: list[AnyFamily], sought: Sought, features: FeaturesConfig
) -> tuple[FoundCross, ...]:
    fields = [
        field for field in trials.rows.crossable if sought.crosses_numbers or not field.binned
    ]
    if len(fields) < 2:
        return ()
    keys = {field: field.hashes(trials.cells) for field in fields}
    residuals = trials.fit(families).residuals
    found = list(find_crosses(keys, residuals, sought.crosses, trials.units, sought.most_tests))
    families += [cross_of(fields, features) for fields, _ in found]
    return tuple(
        FoundCross(columns=tuple(field.title for field in fields), gain=gain)
        for fields, gain in found
    )
