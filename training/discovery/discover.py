"""Decides what to look for in a data set, and gives the families of features that result."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from lassoflow.configs.features import ColumnConfig
from lassoflow.configs.schema import Config
from lassoflow.core.storage import Value
from lassoflow.datasets import Ingested
from lassoflow.datasets.features.ngrams import Ngrams
from lassoflow.datasets.features.number_columns import ROWS_FOR_BINS
from lassoflow.datasets.features.plan import cross_of, with_exact_names
from lassoflow.datasets.features.planner import AnyFamily, Families
from lassoflow.datasets.features.quantities import Quantity
from lassoflow.training.dataset import Rows
from lassoflow.training.discovery.crosses import find_crosses
from lassoflow.training.discovery.steps import find_steps
from lassoflow.training.discovery.trials import Trials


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


class Discoverer:
    """What the user has set stays. Under folds nothing is sought, since that would see them all."""

    def __init__(self, config: Config, rows: Rows) -> None:
        self.config, self.rows = config, rows.ingested
        self.texts: list[int] = []
        self.numbers: list[int] = []
        self.most_crosses = 0
        if not (config.search.plain or rows.folding):
            self._settle(config, self.rows)

    def _settle(self, config: Config, rows: Ingested) -> None:
        columns = with_exact_names(config.features, rows.layout.feature_columns).columns
        wanted, unset = config.discover, ColumnConfig()
        has_rows_for_steps = sum(part.rows for part in rows.parts["train"]) >= ROWS_FOR_BINS
        for at, family in enumerate(rows.families):
            if isinstance(family, Ngrams) and family.unit != "bytes":
                own = columns.get(family.column, unset)
                if (
                    wanted.weighting
                    and config.search.prunes
                    and not (own.weighting or own.normalize)
                ):
                    self.texts.append(at)
            elif isinstance(family, Quantity) and wanted.steps and has_rows_for_steps:
                is_named = any(
                    k.startswith(f"{family.title}=[") for k in config.search.penalty_factors
                )
                is_free = columns.get(family.title, unset).bins is None and not is_named
                if is_free and family.scaled and not family.column.boolean:
                    self.numbers.append(at)
        if not config.features.crosses and len(rows.crossable) > 1:
            self.most_crosses = wanted.crosses

    @property
    def has_work(self) -> bool:
        return bool(self.texts or self.numbers or self.most_crosses)

    def run(self, scratch: Path) -> Discovery:
        families = list(self.rows.families)
        if not (trials := self.has_work and Trials.of(self.config, self.rows, scratch)):
            return Discovery(families=tuple(families))
        weighted = self._weigh(trials, families) if self.texts else ()
        steps = self._step(trials, families) if self.numbers else {}
        crosses = self._cross(trials, families) if self.most_crosses else ()
        return Discovery(families=tuple(families), crosses=crosses, steps=steps, weighted=weighted)

    def _weigh(self, trials: Trials, families: list[AnyFamily]) -> tuple[str, ...]:
        """Binary features read more easily, so they stay unless they lose by a standard error."""
        other = _replaced(families, self.texts, weighting="sublinear")
        binary, sublinear = (
            trials.loss(trials.fit(own, label_aware=True).margins[trials.n_fitted :])
            for own in (families, other)
        )
        if not sublinear.beats(binary, 1.0):
            return ()
        families[:] = other
        return tuple(dict.fromkeys(name for at in self.texts for name in families[at].inputs))

    def _step(self, trials: Trials, families: list[AnyFamily]) -> dict[str, tuple[float, ...]]:
        """Against a model with no bins, so that each column's shape is left in the residuals."""
        numbers = {at: f for at in self.numbers if isinstance(f := families[at], Quantity)}
        straight = {at: family.with_edges((), stepped=False) for at, family in numbers.items()}
        residuals, steps = trials.fit([straight.get(at, f) for at, f in enumerate(families)]), {}
        for at, family in numbers.items():
            values = family.column.read(trials.cells)
            values = np.where(np.isin(values, family.special), np.nan, values)
            edges, residuals = find_steps(values, residuals)
            if edges:
                families[at], steps[family.title] = family.with_edges(edges, stepped=True), edges
        return steps

    def _cross(self, trials: Trials, families: list[AnyFamily]) -> tuple[FoundCross, ...]:
        keys = {field: field.hashes(trials.cells) for field in self.rows.crossable}
        found = list(find_crosses(keys, trials.fit(families), self.most_crosses))
        families += [cross_of(fields, self.config.features) for fields, _ in found]
        return tuple(
            FoundCross(columns=tuple(field.title for field in fields), gain=gain)
            for fields, gain in found
        )


def _replaced(families: Sequence[AnyFamily], places: list[int], **fields: str) -> list[AnyFamily]:
    return [f.model_copy(update=fields) if at in places else f for at, f in enumerate(families)]
