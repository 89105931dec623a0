"""From one column's sample and settings to its families of features."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lassoflow.configs.features import (
    OPTIONS_BY_KIND,
    ColumnConfig,
    DatePart,
    FeaturesConfig,
    Kind,
)
from lassoflow.core.errors import InputError
from lassoflow.datasets.features.categories import Categories, Field
from lassoflow.datasets.features.cells import A_NUMBER, CellError, Cells
from lassoflow.datasets.features.dates import fitting_orders
from lassoflow.datasets.features.featurizer import AnyFamily
from lassoflow.datasets.features.kinds import Inference, infer_kind
from lassoflow.datasets.features.ngrams import Ngrams, Unit
from lassoflow.datasets.features.quantities import NumberColumn, Quantity, quantile_edges
from lassoflow.datasets.features.survey import Survey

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
class Column:
    """With `streaming`, nothing but the kind may depend on the sample."""

    name: str
    sample: Cells
    survey: Survey
    config: FeaturesConfig
    n_rows: int
    streaming: bool

    @property
    def cells(self) -> pa.Array:
        return self.sample.column(self.name)

    @property
    def options(self) -> ColumnConfig:
        return self.config.columns.get(self.name) or ColumnConfig()

    @property
    def max_bytes(self) -> int:
        return self.options.max_bytes or DEFAULT_MAX_BYTES

    @cached_property
    def inference(self) -> Inference:
        """What the column holds. One that is set to be ignored can still be crossed."""
        if self.options.kind not in (None, "ignore"):
            return Inference(self.options.kind)
        if self.options.options() & OPTIONS_BY_KIND["date"]:
            return Inference("date")
        if self.options.bytes or self.options.max_bytes:
            return Inference("bytes")
        if self.streaming and not self.survey.filled:
            return Inference("categorical")
        inferred = infer_kind(self.name, self.cells, self.survey)
        if stray := self.options.options() - OPTIONS_BY_KIND[inferred.kind]:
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
                return [Categories(fields=(Field(column=self.name),), **limits)]
            case "date":
                return [Categories(fields=(self.field(part),)) for part in self._parts()]
            case kind:
                return self._ngrams(kind)

    def field(self, part: DatePart | None = None) -> Field:
        """The column as one category a row."""
        if part or self.inference.kind == "date":
            return Field(column=self.name, part=part or "date", day_first=self._day_first)
        if self.inference.kind != "numeric":
            return Field(column=self.name)
        distinct = np.unique(self._present)
        few = len(distinct) <= MOST_VALUES_TO_CROSS and (distinct == np.floor(distinct)).all()
        if few and not self.options.bins:
            return Field(column=self.name)
        return Field(column=self.name, binned=self._binned(self.options.bins or DEFAULT_BINS))

    def _limits(self, min_count: int, max_features: int | None = None) -> dict[str, Any]:
        if self.streaming:
            return {}
        return {
            "min_count": self.options.min_count or self.config.min_count or min_count,
            "max_features": self.options.max_features or max_features,
            "bits": self.config.hashing,
        }

    @cached_property
    def number(self) -> NumberColumn:
        survey = self.survey
        mostly_words = survey.words > survey.filled / 2
        if refused := survey.first_huge or (survey.first_word if mostly_words else None):
            raise CellError(self.name, refused.cell, A_NUMBER)
        return NumberColumn(name=self.name, lenient=survey.words > 0)

    @cached_property
    def _present(self) -> np.ndarray:
        numbers = self.number.read(self.sample)
        return numbers[~np.isnan(numbers)]

    def _binned(self, bins: int) -> NumberColumn:
        edges = DOUBLING_EDGES if self.streaming and bins else quantile_edges(self._present, bins)
        return self.number.model_copy(update={"edges": edges})

    def _quantity(self) -> Quantity:
        scaled, bins, present = self.options.scaled is not False, self.options.bins, self._present
        if bins is None:
            varied = self.n_rows >= ROWS_FOR_BINS and len(np.unique(present)) > 2
            bins = DEFAULT_BINS if varied or self.streaming or not scaled else 0
        if not (scaled or bins > 1):
            raise InputError(f"features.columns.{self.name}: with scaled off, bins must be over 1")
        column = self._binned(bins)
        if self.streaming:
            return Quantity(column=column, scaled=scaled, logarithmic=True, skip_zeros=True)
        # Centring a column of mostly zeros would make it dense.
        sparse = bool(np.count_nonzero(present) * 2 <= len(present))
        varies = len(present) > 0 and present.min() < present.max()
        return Quantity(
            column=column,
            scaled=scaled,
            center=0.0 if sparse else float(present.mean() if varies else present[0]),
            scale=float(present.std()) or 1.0 if varies else 1.0,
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
        if self.streaming and options.weighting == "tfidf":
            raise InputError(f"features.columns.{self.name}: a stream cannot be weighted by tfidf")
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
