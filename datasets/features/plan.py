"""Which families of features a data set gets, and what the user should know about them."""

import difflib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any, cast, get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pydantic

from lassoflow.configs.features import OPTIONS_BY_KIND, ColumnConfig, DatePart, FeaturesConfig, Kind
from lassoflow.core.errors import InputError
from lassoflow.datasets.features.categories import Categories, Field
from lassoflow.datasets.features.cells import A_NUMBER, CellError, Cells, fitting_orders
from lassoflow.datasets.features.ids import SparseIds, has_id_zero
from lassoflow.datasets.features.kinds import CellStats, InferredKind, infer_kind
from lassoflow.datasets.features.leaks import Leak, find_leak
from lassoflow.datasets.features.ngrams import Ngrams, Unit
from lassoflow.datasets.features.quantities import NumberColumn, Quantity, quantile_edges
from lassoflow.datasets.readers.columns import folded, positional_name
from lassoflow.datasets.readers.layout import IDS, RESERVED_PREFIX
from lassoflow.datasets.sampling import Sample

AnyFamily = Annotated[
    Categories | Ngrams | Quantity | SparseIds, pydantic.Field(discriminator="type")
]

ROWS_TO_PROVE_LEAK = 1000
MOST_VALUES_OF_A_RATING = 20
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
class FeaturePlan:
    families: list[AnyFamily] = field(default_factory=list)
    kinds: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    identifiers: set[str] = field(default_factory=set)

    @property
    def inputs(self) -> list[str]:
        return list(dict.fromkeys(name for family in self.families for name in family.inputs))

    @property
    def content_columns(self) -> list[str]:
        """The columns by which two rows count as the same. A document's ID is not among them."""
        has_documents = any(isinstance(family, Ngrams) for family in self.families)
        return [name for name in self.inputs if not (has_documents and name in self.identifiers)]


def plan_features(
    sample: pa.Table,
    labelled: Sample | None,
    column_stats: Mapping[str, CellStats],
    config: FeaturesConfig,
    *,
    n_rows: int,
    group: str | None = None,
    first_id: int = 1,
    streaming: bool = False,
) -> FeaturePlan:
    """Plan from a sample of the `n_rows` training rows. Leaks are sought among the `labelled`."""
    config = with_exact_names(config, column_stats)
    if IDS in sample.schema.names:
        limits = {} if streaming else {"min_count": config.min_count or 1, "bits": config.hashing}
        return FeaturePlan([SparseIds.model_validate({"first_id": first_id, **limits})])
    cells = Cells(sample)
    columns = {
        n: ColumnPlanner(n, cells, s, config, n_rows, streaming) for n, s in column_stats.items()
    }
    crosses = [[column_and_part(member, columns) for member in cross] for cross in config.crosses]
    crossed = {name for cross in crosses for name, _ in cross}
    used = [column for column in columns.values() if _is_used(column, crossed, group)]
    plan = FeaturePlan(kinds=dict.fromkeys(columns, "ignore"))
    has_documents = any(column.inference.kind in ("text", "bytes") for column in used)
    for column in used:
        kind, leak = column.inference.kind, None
        if labelled and kind != "ignore" and labelled.cells.has(column.name):
            leak = find_leak(labelled.cells, column.name, kind, labelled.codes)
        if leak and has_documents and column.name not in crossed and _is_rating(column, leak):
            plan.warnings.append(
                f"column {column.name!r} gives the label away in all {leak.rows:,} rows checked, "
                f"so it is left out; to use it, set features.columns.{column.name}"
            )
            continue
        plan.families += column.families()
        plan.kinds[column.name] = column.inference.kind
        plan.warnings += _warnings(column, leak)
        if column.inference.identifier:
            plan.identifiers.add(column.name)
    plan.families += _crosses(crosses, columns, config, streaming)
    return plan


def plan_stream(batch: pa.Table, config: FeaturesConfig, labels: np.ndarray | None) -> FeaturePlan:
    if labels is not None and (labels >= 0).any():
        batch, labels = batch.filter(labels >= 0), labels[labels >= 0]
    else:
        labels = None
    cells = Cells(batch)
    column_stats = {
        name: CellStats.of(cells, name, "the stream") for name in table_columns(batch.schema)
    }
    first_id = 0 if has_id_zero(batch) else 1
    return plan_features(
        batch,
        None if labels is None else Sample(cells, labels, 0 * labels, np.ones(len(labels))),
        column_stats,
        config,
        n_rows=batch.num_rows,
        first_id=first_id,
        streaming=True,
    )


@dataclass
class ColumnPlanner:
    """With `streaming`, nothing but the kind may depend on the sample."""

    name: str
    sample: Cells
    stats: CellStats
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
    def inference(self) -> InferredKind:
        """What the column holds. One that is set to be ignored can still be crossed."""
        if self.options.kind not in (None, "ignore"):
            return InferredKind(self.options.kind)
        if self.options.options() & OPTIONS_BY_KIND["date"]:
            return InferredKind("date")
        if self.options.bytes or self.options.max_bytes:
            return InferredKind("bytes")
        if self.streaming and not self.stats.filled:
            return InferredKind("categorical")
        inferred = infer_kind(self.name, self.cells, self.stats)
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
        stats = self.stats
        mostly_words = stats.words > stats.filled / 2
        if refused := stats.first_huge or (stats.first_word if mostly_words else None):
            raise CellError(self.name, refused.cell, A_NUMBER)
        return NumberColumn(name=self.name, lenient=stats.words > 0)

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


def _is_used(column: ColumnPlanner, crossed: Collection[str], group: str | None) -> bool:
    if column.name in column.config.columns:
        return column.options.kind != "ignore"
    # A group's own name says nothing about the groups that are held out.
    return column.name != group and (
        column.name in crossed or column.config.other_columns == "infer"
    )


def _crosses(
    crosses: list[list[tuple[str, DatePart | None]]],
    columns: Mapping[str, ColumnPlanner],
    config: FeaturesConfig,
    streaming: bool,
) -> list[Categories]:
    limits = {} if streaming else {"min_count": config.min_count or 1, "bits": config.hashing}
    families: dict[frozenset[Field], Categories] = {}
    for cross in crosses:
        fields = tuple(dict.fromkeys(columns[name].field(part) for name, part in cross))
        if len(fields) < 2:
            raise InputError(f"features.crosses: {cross[0][0]!r} is crossed only with itself")
        families.setdefault(
            frozenset(fields), Categories.model_validate({"fields": fields, **limits})
        )
    return list(families.values())


def _is_rating(column: ColumnPlanner, leak: Leak) -> bool:
    """A flawless score or tag beside a document is what the document's label was made from."""
    flawless = leak.errors == 0 and leak.rows >= ROWS_TO_PROVE_LEAK
    asked_for = column.name in column.config.columns
    is_short = column.inference.kind in ("numeric", "categorical", "date")
    return flawless and is_short and leak.n_values <= MOST_VALUES_OF_A_RATING and not asked_for


def _warnings(column: ColumnPlanner, leak: Leak | None) -> list[str]:
    stats, notes = column.stats, []
    if column.inference.reason:
        notes.append(f"{column.inference.reason}; features.columns.{column.name} sets its kind")
    if column.inference.kind == "numeric" and stats.words:
        notes.append(
            f"has {stats.words:,} cells that are not numbers and count as missing, "
            f"such as {stats.first_word}"
        )
    if column.inference.kind == "numeric" and stats.first_formatted:
        notes.append(
            f"has formatted numbers, such as {stats.first_formatted}; currency signs are "
            "dropped, (5) is -5 and 5% is 0.05"
        )
    if column.inference.kind == "bytes" and stats.longest > column.max_bytes:
        notes.append(
            f"has values of up to {stats.longest:,} bytes, of which the first "
            f"{column.max_bytes:,} are read; features.columns.{column.name}.max_bytes sets that"
        )
    if leak:
        notes.append(
            f"gives the label away in {leak.rows - leak.errors:,} of {leak.rows:,} rows checked; "
            f"unless it is known before the label, set features.columns.{column.name}=ignore"
        )
    return [f"column {column.name!r} {note}" for note in notes]


def table_columns(schema: pa.Schema) -> list[str]:
    """The user's columns, without the label and the weight."""
    return [name for name in schema.names if not name.startswith(RESERVED_PREFIX)]


def _match(name: str, columns: Collection[str]) -> str | None:
    if name in columns:
        return name
    if name.isdecimal() and positional_name(int(name)) in columns:
        return positional_name(int(name))
    alike = [column for column in columns if folded(column) == folded(name)]
    return alike[0] if len(alike) == 1 else None


def exact_name(name: str, columns: Collection[str], setting: str) -> str:
    """The column's own spelling of a name, or of its position in a file with no header."""
    if (found := _match(name, columns)) is not None:
        return found
    near = difflib.get_close_matches(name, columns, n=1, cutoff=0.5)
    hint = f"; did you mean {near[0]!r}?" if near else ""
    raise InputError(f"{setting}: {name!r} is not among the data's feature columns{hint}")


def column_and_part(member: str, columns: Collection[str]) -> tuple[str, DatePart | None]:
    """Read a member of a cross: a column, or `column.part` of a date."""
    name, _, part = member.rpartition(".")
    if name and part in get_args(DatePart) and _match(member, columns) is None:
        return exact_name(name, columns, "features.crosses"), cast(DatePart, part)
    return exact_name(member, columns, "features.crosses"), None


def with_exact_names(config: FeaturesConfig, columns: Collection[str]) -> FeaturesConfig:
    """The settings keyed by the data's own names. Refuses names that the data lacks."""
    for cross in config.crosses:
        for member in cross:
            column_and_part(member, columns)
    named = {exact_name(n, columns, "features.columns"): c for n, c in config.columns.items()}
    return config.model_copy(update={"columns": named})
