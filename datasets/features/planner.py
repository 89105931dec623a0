"""The families of features that one column gets, from its kind, settings and sample."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal

import numpy as np
import pyarrow as pa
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
from lassoflow.datasets.dates import SECONDS_A_DAY, DateStyle
from lassoflow.datasets.features.categories import Categories, Field
from lassoflow.datasets.features.cells import Cells
from lassoflow.datasets.features.date_columns import date_style, settle_day_first, stray_cells
from lassoflow.datasets.features.edges import HANDFUL
from lassoflow.datasets.features.evidence import chance_of_roughness, chance_of_trend
from lassoflow.datasets.features.ids import SparseIds
from lassoflow.datasets.features.items import ItemFeatures, read_items
from lassoflow.datasets.features.kinds import (
    InferredKind,
    declared_categories,
    declared_kind,
    infer_kind,
)
from lassoflow.datasets.features.ngrams import Ngrams, Unit
from lassoflow.datasets.features.number_columns import MOST_WORDS, NumberPlanner, stray_words
from lassoflow.datasets.features.quantities import Quantity
from lassoflow.datasets.features.rules import Rule
from lassoflow.datasets.features.spellings import harmless_respellings
from lassoflow.datasets.features.stats import CellStats
from lassoflow.datasets.features.summaries import NumberSummary
from lassoflow.datasets.features.timeline import Timeline, Worth
from lassoflow.datasets.features.words import NEWEST_RULES
from lassoflow.datasets.sampling import Sample

AnyFamily = Annotated[
    Categories | ItemFeatures | Ngrams | Quantity | Rule | SparseIds,
    pydantic.Field(discriminator="type"),
]


def _in_brief(families: tuple[AnyFamily, ...]) -> list[dict[str, Any]]:
    """A family's JSON without its defaults, since a wide table has one for each column.

    Rules share their fields. Each is written out once, and from then on given by its position.
    """
    brief = _FAMILIES.dump_python(families, mode="json", exclude_defaults=True)
    places: dict[Field, int] = {}
    for family, values in zip(families, brief, strict=True):
        if isinstance(family, Rule):
            for field, check in zip(family.fields, values["checks"], strict=True):
                check["field"] = places.get(field, check["field"])
                places.setdefault(field, len(places))
    return [{"type": family.type, **values} for family, values in zip(families, brief, strict=True)]


def _in_full(families: Iterable[Any]) -> list[Any]:
    """The families, or their JSON with the field of each rule's checks in place."""
    fields: dict[int, Field] = {}

    def whole(check: dict[str, Any]) -> dict[str, Any]:
        if not isinstance(place := check["field"], int):
            fields[place := len(fields)] = Field.model_validate(check["field"])
        return check | {"field": fields[place]}

    return [
        family | {"checks": [*map(whole, family["checks"])]}
        if isinstance(family, dict) and "checks" in family
        else family
        for family in families
    ]


_FAMILIES = pydantic.TypeAdapter(tuple[Any, ...])  # quicker than by the union
# As manifests store them. So the default of a family's field must never change.
Families = Annotated[
    tuple[AnyFamily, ...], pydantic.BeforeValidator(_in_full), pydantic.PlainSerializer(_in_brief)
]

_NO_OPTIONS = ColumnConfig()
DEFAULT_PARTS: tuple[DatePart, ...] = ("year", "month", "day", "weekday", "hour")
DEFAULT_NGRAMS: dict[Kind, dict[Unit, tuple[int, int]]] = {
    "text": {"words": (1, 2), "chars": (0, 0)},
    "url": {"words": (1, 1), "chars": (3, 5)},
    "bytes": {"bytes": (4, 4)},
}
DEFAULT_BYTE_NGRAMS = 100_000
DEFAULT_MAX_BYTES = 8 << 20  # counting a value's n-grams takes about 60 times its size
_BY_CHANCE = 0.01  # that any column of a table gets a second reading for which there is no cause
_MOST_TESTED_COLUMNS = 2000  # a wider table holds measurements, and would be slow to test
_ROWS_A_LEVEL = 3  # on average, before numbers may be codes
_ROWS_A_WORD = 5  # before a word among numbers is worth a feature
_LONGEST_CYCLE = 366  # a count of days, weeks or months that is no higher may start again


@dataclass(frozen=True)
class TableSample:
    """What is known of a table when its features are planned.

    Attributes
    ----------
    cells : a sample of the `n_rows` training rows.
    labelled : another, which has enough rows of a rare class, with their labels.
    categories : the columns whose type says that they hold categories.
    streaming : more rows will come, so nothing but the kinds may depend on these.
    timeline : the `labelled` rows in time, if the rows are split by time.
    n_read : how many rows the columns' stats may have counted.
    learned : all rows that a model of the run may learn from. They are read once at most.
    """

    cells: Cells
    labelled: Sample | None
    n_rows: int
    categories: Collection[str] = ()
    streaming: bool = False
    timeline: Timeline | None = None
    n_read: int = 0
    learned: Iterable[pa.Table] = ()


@dataclass
class ColumnPlanner:
    """If the column `may_have_strays`, `note_strays` must see all rows before it is planned.

    Likewise, `note_gaps` must see the rows that are learned for as long as it `may_have_gaps`.
    """

    name: str
    table: TableSample
    stats: CellStats
    numbers: NumberSummary
    config: FeaturesConfig
    has_header: bool

    def __post_init__(self) -> None:
        self.sample, self.streaming = self.table.cells, self.table.streaming
        self._strays: set[str] = set()
        self._gaps = 0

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
            return declared_kind(self.options.kind, self.cells, self.stats, self.numbers)
        given = set() if self.options is _NO_OPTIONS else self.options.options()
        if given & {"edges", "special", "monotone"}:
            return declared_kind("numeric", self.cells, self.stats, self.numbers)
        if given & OPTIONS_BY_KIND["date"]:
            return declared_kind("date", self.cells, self.stats, self.numbers)
        if self.options.bytes or self.options.max_bytes:
            return InferredKind("bytes")
        if self.streaming and not self.stats.filled:
            return InferredKind("categorical")
        is_declared = self.name in self.table.categories and self.stats.filled
        if is_declared and given <= OPTIONS_BY_KIND["categorical"]:
            return declared_categories(self.name, self.cells)
        inferred = infer_kind(self.name, self.sample, self.stats, self.numbers, self.has_header)
        if inferred.also and given - OPTIONS_BY_KIND[inferred.kind]:
            inferred = InferredKind(inferred.also, form=inferred.form)  # the options decide
        if stray := given - OPTIONS_BY_KIND[inferred.kind]:
            raise InputError(
                f"features.columns.{self.name}: {min(stray)} does not apply to a column that "
                f"looks {inferred.kind}; set its kind"
            )
        return inferred

    @cached_property
    def kinds(self) -> list[Kind]:
        """The ways in which the column is read, the likeliest first."""
        kind, also = self.inference.kind, self.inference.also
        if (kind, also) == ("categorical", "numeric") and not self._labels_show(chance_of_trend):
            return [kind]
        return [kind, also] if also else [kind]

    def _labels_show(self, chance_of: Callable[[np.ndarray, np.ndarray], float]) -> bool:
        rows = self.table.labelled
        if not rows or rows.cells.batch.num_columns > _MOST_TESTED_COLUMNS:
            return False
        numbers = rows.cells.numbers(self.name, lenient=True, unit=self.inference.unit)
        return chance_of(numbers, rows.codes) < _BY_CHANCE / rows.cells.batch.num_columns

    @property
    def may_tell(self) -> bool:
        """Whether a model could learn from the column, which is no constant and no row's own ID."""
        if self.inference.kind not in ("numeric", "categorical"):
            return True
        distinct = len(self.cells.unique())
        return distinct > 1 and not (self.inference.identifier and distinct == len(self.cells))

    @property
    def may_have_strays(self) -> bool:
        return "date" in self.kinds or ("numeric" in self.kinds and self.stats.words > 0)

    def note_strays(self, cells: Cells) -> None:
        """Remember the cells of these rows that the column's kind cannot read."""
        if len(self._strays) <= MOST_WORDS and cells.has(self.name):
            column, inference = cells.column(self.name), self.inference
            if "date" in self.kinds:
                found = stray_cells(column, inference.form)
            else:
                found = stray_words(column, inference.unit).unique()
            self._strays.update(found[: MOST_WORDS + 1].to_pylist())

    @property
    def may_have_gaps(self) -> bool:
        """Whether enough rows lack a plain number, and yet the learned ones have not shown it."""
        stats = self.stats
        lacking = self.table.n_read - stats.filled + stats.words
        is_open = not self._has_gaps and lacking >= self._fewest_gaps
        return is_open and "numeric" in self.kinds and not stats.first_huge

    def note_gaps(self, cells: Cells) -> None:
        name, truths, unit = self.name, bool(self.options.monotone), self.inference.unit
        numbers = cells.numbers(name, True, truths, unit=unit) if cells.has(name) else ()
        self._gaps += cells.n_rows - np.count_nonzero(~np.isnan(numbers))

    @property
    def _fewest_gaps(self) -> int:
        """Those that a model can learn from: a handful, or one in a hundred of few rows."""
        return min(HANDFUL, 1 + self.table.n_rows // 100)

    @property
    def _has_gaps(self) -> bool:
        return self.streaming or self._gaps >= self._fewest_gaps

    @property
    def strays(self) -> list[str]:
        """The cells that count as missing though they are filled."""
        return sorted(self._strays)

    @property
    def holds_truths(self) -> bool:
        return bool(self.options.monotone) and self._number.holds_truths

    def families(self) -> list[AnyFamily]:
        if self._rising_dates is not None:
            return self._families("date")
        if self.time_count and not self.time_count.helps:
            return []
        if self.time_count and not self.time_count.recurs:
            return self._families("numeric")
        families = [family for kind in self.kinds for family in self._families(kind)]
        if self.kinds == ["numeric"] and not self.options.kind and (levels := self._levels()):
            families.append(levels)
        return families

    def _families(self, kind: Kind) -> list[AnyFamily]:
        match kind:
            case "ignore":
                return []
            case "numeric":
                return [self._number.quantity()]
            case "categorical":
                limits = self._limits(2 if self.inference.identifier else 1)
                beside = "numeric" in self.kinds
                return [Categories(fields=(self._plain_field,), beside_number=beside, **limits)]
            case "date":
                return [Categories(fields=(self.field(part),)) for part in self._parts()]
            case "vector" | "tags":
                return [self._items(kind)]
            case _:
                return self._ngrams(kind)

    def _levels(self) -> Categories | None:
        """A numeric column as categories, if its words differ or its numbers may be codes."""
        if self.options is not _NO_OPTIONS and self.options.options():
            return None
        number = self._number
        word_rows = number.fewest_rows_of_a_word(_ROWS_A_WORD)
        distinct, bins = number.summary.distinct, 0 if self.streaming else number.bins
        repeats = max(2, bins) < distinct <= number.summary.size / _ROWS_A_LEVEL
        are_codes = repeats and self._labels_show(chance_of_roughness)
        # As text, a fraction would have other levels in float32 than in float64.
        field = number.levels() if are_codes and not word_rows else None
        if not (word_rows or field or (are_codes and number.summary.whole)):
            return None
        limits = self._limits(2 if are_codes else word_rows)
        return Categories(fields=(field or self._plain_field,), beside_number=True, **limits)

    @cached_property
    def _number(self) -> NumberPlanner:
        # A new word is a new category where the column is read as categories first, or in a stream.
        is_open = self.kinds[0] == "categorical" or (self.streaming and self.stats.words > 0)
        return NumberPlanner(
            self.name,
            self.sample,
            self.stats,
            self.numbers,
            self.inference.unit,
            None if is_open else self.strays,
            self.options,
            self.table.n_rows,
            self.streaming,
            self.config.scaled,
            self._has_gaps,
        )

    def field(self, part: DatePart | None = None) -> Field:
        """The column as one category a row."""
        if part and self.options.monotone:
            raise InputError(f"features.crosses: {self.name!r} is monotone, so it has no {part}")
        if part or self.inference.kind == "date":
            dates = self.sample.dates(self.name, self._day_first, self._date_style)
            zone, *others = dates.zones() or [None]
            return Field(
                column=self.name,
                part=part or "date",
                day_first=self._day_first,
                zone=None if others else zone,
                style=self._date_style,
            )
        is_numeric = self.inference.kind == "numeric"
        return (self._number.crossed() if is_numeric else None) or self._plain_field

    def crossable(self) -> list[Field]:
        """The fields of this column that a cross can use. Its bins would not keep an order."""
        if self.options.monotone:
            return []
        if self._rising_dates is not None:
            return [self.field(part) for part, worth in self._worths.items() if worth.recurs]
        if self.time_count and not self.time_count.recurs:
            return []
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
        return family.with_shifts_for(self.sample)

    def _limits(self, min_count: int, max_features: int | None = None) -> dict[str, Any]:
        if self.streaming:
            return {}
        return {
            "min_count": self.options.min_count or self.config.min_count or min_count,
            "max_features": self.options.max_features or max_features,
            "bits": self.config.hashing,
        }

    @cached_property
    def _date_style(self) -> DateStyle:
        return date_style(self.cells, self.inference.form, self.strays)

    @cached_property
    def _day_first(self) -> bool | None:
        if self.options.day_first is not None:
            return self.options.day_first
        return settle_day_first(self.name, self.cells, self._date_style)

    def _parts(self) -> tuple[DatePart, ...]:
        if self._rising_dates is not None:
            return tuple(part for part, worth in self._worths.items() if worth.helps)
        if self.options.parts:
            return tuple(dict.fromkeys(self.options.parts))
        if self.streaming:  # first dates that lie close together move on with the stream
            dates = self.field("date").dates(self.sample).local
            dates = dates[~np.isnan(dates)]
            is_close = len(dates) and np.ptp(dates) < _LONGEST_CYCLE * SECONDS_A_DAY
            return ("weekday", "hour") if is_close else DEFAULT_PARTS
        keys = {part: self.field(part).hashes(self.sample) for part in DEFAULT_PARTS}
        return tuple(part for part in keys if len(np.unique(keys[part])) > 1)

    @cached_property
    def _rising_dates(self) -> np.ndarray | None:
        """The local dates of the timeline's rows, if the column has dates that rise with it."""
        if not (timeline := self.table.timeline) or "date" not in self.kinds:
            return None
        field = self.field("date")
        dates = field.dates(timeline.rows.cells)
        local = (dates if field.zone is None else dates.in_zone(field.zone)).local
        return local if self.name == timeline.clock or timeline.rises_with(local) else None

    @cached_property
    def _worths(self) -> dict[DatePart, Worth]:
        """That of each part of the rising dates. Parts that the user names are not doubted."""
        timeline, dates = self.table.timeline, self._rising_dates
        assert timeline
        assert dates is not None
        if self.options.parts:
            return dict.fromkeys(self.options.parts, Worth(recurs=True, helps=True))
        return {part: timeline.worth(part, dates) for part in DEFAULT_PARTS}

    @cached_property
    def time_count(self) -> Worth | None:
        """What the column is worth if it only counts time, as `month` or a running number does."""
        timeline, kind = self.table.timeline, self.inference.kind
        if not timeline or self.name in self.config.columns or "date" in self.kinds:
            return None
        cells, is_clock = timeline.rows.cells, self.name == timeline.clock
        is_tested = is_clock or cells.batch.num_columns <= _MOST_TESTED_COLUMNS
        if not is_tested or kind not in ("numeric", "categorical"):
            return None
        if kind == "numeric" and self.numbers.distinct < 2:  # which gives no features
            return None
        numbers = cells.parsed(self.name).values
        keys = self._plain_field.hashes(cells) if kind == "categorical" else None
        part = timeline.part_numbered_by(numbers)
        if part := part or (None if keys is None else timeline.part_named_by(keys)):
            return timeline.worth(part, timeline.times)
        if keys is not None:
            # A running ID gives features only where it repeats, and those rows belong together.
            is_count = not self.inference.identifier and timeline.is_counted_by(numbers)
            return Worth() if is_clock or is_count or timeline.is_divided_by(keys) else None
        if not (is_clock or timeline.is_counted_by(numbers)):
            return None
        # A later number is read as training's last, so it carries the latest level forward.
        may_start_again = self.numbers.whole and 0 <= self.stats.high <= _LONGEST_CYCLE
        return Worth(helps=not may_start_again and timeline.drifts)

    def _ngrams(self, kind: Kind) -> list[AnyFamily]:
        options = self.options
        if self.streaming and options.weighting in IDF_WEIGHTINGS:
            raise InputError(
                f"features.columns.{self.name}: online learning cannot use "
                f"the weighting {options.weighting}"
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
