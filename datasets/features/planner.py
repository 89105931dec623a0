"""The families of features that one column gets, from its kind, settings and sample."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pydantic

from lassoflow.configs.features import (
    IDF_WEIGHTINGS,
    OPTIONS_BY_KIND,
    ColumnConfig,
    DatePart,
    FeaturesConfig,
    Kind,
)
from lassoflow.core.errors import InputError
from lassoflow.datasets.dates import fitting_orders
from lassoflow.datasets.features.categories import Categories, Field
from lassoflow.datasets.features.cells import A_NUMBER, CellError, Cells
from lassoflow.datasets.features.ids import SparseIds
from lassoflow.datasets.features.items import ItemFeatures, read_items
from lassoflow.datasets.features.kinds import InferredKind, infer_kind
from lassoflow.datasets.features.ngrams import Ngrams, Unit
from lassoflow.datasets.features.quantities import NumberColumn, Quantity, quantile_edges
from lassoflow.datasets.features.spellings import harmless_respellings
from lassoflow.datasets.features.stats import CellStats, NumberSummary
from lassoflow.datasets.features.words import NEWEST_RULES

AnyFamily = Annotated[
    Categories | ItemFeatures | Ngrams | Quantity | SparseIds, pydantic.Field(discriminator="type")
]


def _in_brief(families: tuple[AnyFamily, ...]) -> list[dict[str, Any]]:
    """Without what is at its default, since a wide table has a family for each column."""
    brief = _FAMILIES.dump_python(families, mode="json", exclude_defaults=True)
    return [{"type": family.type, **values} for family, values in zip(families, brief, strict=True)]


_FAMILIES = pydantic.TypeAdapter(tuple[Any, ...])  # quicker than by the union
# As manifests store them. So the default of a family's field must never change.
Families = Annotated[tuple[AnyFamily, ...], pydantic.PlainSerializer(_in_brief)]

_NO_OPTIONS = ColumnConfig()
DEFAULT_BINS = 16
ROWS_FOR_BINS = 1000
DEFAULT_PARTS: tuple[DatePart, ...] = ("year", "month", "day", "weekday", "hour")
DEFAULT_NGRAMS: dict[Kind, dict[Unit, tuple[int, int]]] = {
    "text": {"words": (1, 2), "chars": (0, 0)},
    "url": {"words": (1, 1), "chars": (3, 5)},
    "bytes": {"bytes": (4, 4)},
}
DEFAULT_BYTE_NGRAMS = 100_000
DEFAULT_MAX_BYTES = 8 << 20  # counting a value's n-grams takes about 60 times its size
MOST_VALUES_TO_CROSS = 100  # integers with more distinct values are crossed by their bins
_DOUBLING = [2.0**power for power in range(-4, 41)]
DOUBLING_EDGES = (*(-edge for edge in reversed(_DOUBLING)), 0.0, *_DOUBLING)


@dataclass
class ColumnPlanner:
    """With `streaming`, nothing but the kind may depend on the sample."""

    name: str
    sample: Cells
    stats: CellStats
    numbers: NumberSummary
    config: FeaturesConfig
    n_rows: int
    streaming: bool
    has_header: bool

    @property
    def cells(self) -> pa.Array:
        return self.sample.column(self.name)

    @property
    def options(self) -> ColumnConfig:
        return self.config.columns.get(self.name, _NO_OPTIONS)

    @property
    def max_bytes(self) -> int:
        return self.options.max_bytes or DEFAULT_MAX_BYTES

    @cached_property
    def inference(self) -> InferredKind:
        """What the column holds. One that is set to be ignored can still be crossed."""
        if self.options.kind not in (None, "ignore"):
            return InferredKind(self.options.kind)
        given = set() if self.options is _NO_OPTIONS else self.options.options()
        if given & OPTIONS_BY_KIND["date"]:
            return InferredKind("date")
        if self.options.bytes or self.options.max_bytes:
            return InferredKind("bytes")
        if self.streaming and not self.stats.filled:
            return InferredKind("categorical")
        inferred = infer_kind(self.name, self.sample, self.stats, self.numbers, self.has_header)
        if stray := given - OPTIONS_BY_KIND[inferred.kind]:
            raise InputError(
                f"features.columns.{self.name}: {min(stray)} does not apply to a column that "
                f"looks {inferred.kind}; set its kind"
            )
        return inferred

    def families(self) -> list[AnyFamily]:
        match self.inference.kind:
            case "ignore":
                return []
            case "numeric":
                return [self._quantity()]
            case "categorical":
                limits = self._limits(2 if self.inference.identifier else 1)
                return [Categories(fields=(self._plain_field,), **limits)]
            case "date":
                return [Categories(fields=(self.field(part),)) for part in self._parts()]
            case "vector" | "tags" as kind:
                return [self._items(kind)]
            case kind:
                return self._ngrams(kind)

    def field(self, part: DatePart | None = None) -> Field:
        """The column as one category a row."""
        if part or self.inference.kind == "date":
            zone, *others = self.sample.dates(self.name, self._day_first).zones() or [None]
            zone = None if others else zone
            return Field(
                column=self.name, part=part or "date", day_first=self._day_first, zone=zone
            )
        few = self.numbers.distinct <= MOST_VALUES_TO_CROSS and self.numbers.whole
        if self.inference.kind != "numeric" or (few and not self.options.bins):
            return self._plain_field
        return Field(column=self.name, binned=self._binned(self.options.bins or DEFAULT_BINS))

    def crossable(self) -> list[Field]:
        """What a written cross could name of this column."""
        if self.inference.kind == "date":
            return [self.field(part) for part in dict.fromkeys([*self._parts(), "date"])]
        return [self.field()] if self.inference.kind in ("numeric", "categorical") else []

    @cached_property
    def _plain_field(self) -> Field:
        return Field(column=self.name, ignored=harmless_respellings(self.cells))

    def _items(self, kind: Literal["vector", "tags"]) -> ItemFeatures:
        family = ItemFeatures(type=kind, column=self.name, **self._limits(1))
        family.occurrences(self.sample)  # refuses cells that are no lists
        labels = family.labels(read_items(self.cells))
        ignored = tuple(name for name in harmless_respellings(labels) if name in ("case", "number"))
        family = family.model_copy(update={"ignored": ignored})
        return family.with_shifts_for(family.as_written(self.sample))

    def _limits(self, min_count: int, max_features: int | None = None) -> dict[str, Any]:
        if self.streaming:
            return {}
        return {
            "min_count": self.options.min_count or self.config.min_count or min_count,
            "max_features": self.options.max_features or max_features,
            "bits": self.config.hashing,
        }

    def _binned(self, bins: int) -> NumberColumn:
        stats, numbers = self.stats, self.numbers
        mostly_words = stats.words > stats.filled / 2
        if refused := stats.first_huge or (stats.first_word if mostly_words else None):
            raise CellError(self.name, refused.cell, A_NUMBER)
        edges: tuple[float, ...] = DOUBLING_EDGES if bins else ()
        if bins and not self.streaming:
            values = self.sample.parsed(self.name).values
            edges = quantile_edges(values[~np.isnan(values)], bins)
        boolean = numbers.whole and 0 <= numbers.low <= numbers.high <= 1 and not stats.words
        return NumberColumn(name=self.name, lenient=stats.words > 0, boolean=boolean, edges=edges)

    def _quantity(self) -> Quantity:
        scaled, bins, numbers = self.options.scaled is not False, self.options.bins, self.numbers
        if bins is None:
            varied = self.n_rows >= ROWS_FOR_BINS and numbers.distinct > 2
            bins = DEFAULT_BINS if varied or self.streaming or not scaled else 0
        if not (scaled or bins > 1):
            raise InputError(f"features.columns.{self.name}: with scaled off, bins must be over 1")
        column = self._binned(bins)
        if self.streaming:
            return Quantity(column=column, scaled=scaled, logarithmic=True, skip_zeros=True)
        # Centring a column of mostly zeros would make it dense.
        sparse, varies = numbers.nonzero * 2 <= numbers.size, numbers.distinct > 1
        return Quantity(
            column=column,
            scaled=scaled,
            center=0.0 if sparse else numbers.mean if varies else numbers.low,
            scale=numbers.deviation or 1.0 if varies else 1.0,
            skip_zeros=sparse,
        )

    @cached_property
    def _day_first(self) -> bool | None:
        if self.options.day_first is not None:
            return self.options.day_first
        return settle_day_first(self.name, self.cells)

    def _parts(self) -> tuple[DatePart, ...]:
        if self.options.parts or self.streaming:
            return tuple(dict.fromkeys(self.options.parts or DEFAULT_PARTS))
        counts = {p: pc.count_distinct(self.field(p).text(self.sample)) for p in DEFAULT_PARTS}
        return tuple(part for part, count in counts.items() if count.as_py() > 1)

    def _ngrams(self, kind: Kind) -> list[AnyFamily]:
        options = self.options
        if self.streaming and options.weighting in IDF_WEIGHTINGS:
            raise InputError(
                f"features.columns.{self.name}: a stream cannot be weighted by {options.weighting}"
            )
        limits = self._limits(2, DEFAULT_BYTE_NGRAMS if kind == "bytes" else None)
        lengths = {u: getattr(options, u) or usual for u, usual in DEFAULT_NGRAMS[kind].items()}
        return [
            Ngrams(
                column=self.name,
                unit=unit,
                shortest=shortest,
                longest=longest,
                lowercase=options.lowercase is not False,
                max_bytes=self.max_bytes if unit == "bytes" else None,
                word_rules=NEWEST_RULES,
                weighting=options.weighting or "binary",
                normalize=bool(options.normalize),
                **limits,
            )
            for unit, (shortest, longest) in lengths.items()
            if longest
        ]


def settle_day_first(name: str, cells: pa.Array) -> bool | None:
    """The one order of day and month that reads every cell."""
    orders = fitting_orders(cells)
    if len(orders) > 1:
        raise InputError(
            f"the dates in column {name!r} read both day first and month first: "
            f"set features.columns.{name}.day_first"
        )
    return orders[0] if orders else None
