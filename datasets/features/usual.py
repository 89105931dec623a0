"""What a model's columns were like in training, and the watch for rows that are far from it."""

import base64
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from functools import cache
from typing import Self

import numpy as np
import pyarrow as pa
import pydantic
from scipy.special import rel_entr

from lassoflow.core.errors import listed, shown
from lassoflow.datasets.features.categories import Field, fields_of, number_columns
from lassoflow.datasets.features.cells import Cells
from lassoflow.datasets.features.family import Family, Spec
from lassoflow.datasets.features.hashing import salted
from lassoflow.datasets.features.quantities import Quantities, Quantity
from lassoflow.datasets.features.spellings import LOOSE, as_categories, category_keys
from lassoflow.datasets.numbers import MISSING, UNREADABLE
from lassoflow.datasets.readers.layout import IDS, VALUES

COMMON_VALUES = 128
WATCHED_ROWS = 2000  # of each batch
_LEAST_RISE = 0.15  # in a share of rows
_LEAST_USUAL = 0.01  # so that a single odd row is no news
_SURPRISE = 7.0  # in nats: about one chance in a thousand
_MOST_WARNINGS = 10


class CommonValues(Spec):
    """A categorical column's commonest values as 16-bit hashes, so that a model holds none.

    Attributes
    ----------
    share : of new filled cells, how many to expect among them.
    are_all : training showed no others.
    alike : their hashes with every respelling ignored, if `field` has to mind one.
    """

    field: Field
    hashes: str
    share: float
    are_all: bool
    alike: str = ""

    @classmethod
    def of(cls, field: Field, cells: Cells) -> Self:
        keys = field.hashes(cells)
        keys = keys[filled := keys != _blank_key()]
        distinct, counts = np.unique(keys, return_counts=True)
        if len(distinct) > COMMON_VALUES:
            # Measured on other rows than chose them, or they would seem commoner than they are.
            distinct, counts = np.unique(keys[::2], return_counts=True)
            common = distinct[np.argsort(-counts, kind="stable")[:COMMON_VALUES]]
            share = np.isin(keys[1::2], common).mean()
            return cls(field=field, hashes=_packed(common), share=share, are_all=False)
        share, alike = 1 - np.sum(counts == 1) / max(len(keys), 1), ""  # Good and Turing's estimate
        if not {*LOOSE} <= {*field.ignored}:
            alike = _packed(_loose_keys(cells.column(field.column))[filled])
        return cls(field=field, hashes=_packed(distinct), share=share, are_all=True, alike=alike)

    def joined(self, cells: Cells) -> Self:
        """With the commonest values of further rows that the model has learned from."""
        more = self.of(self.field, cells)
        hashes, alike = _union(self.hashes, more.hashes), _union(self.alike, more.alike)
        are_all = self.are_all and more.are_all
        return self.model_copy(update={"hashes": hashes, "alike": alike, "are_all": are_all})


class Usual(Spec):
    """By column: the share of missing cells if any, the common values, and the time zones."""

    missing: dict[str, float]
    common: dict[str, CommonValues] = pydantic.Field(default_factory=dict)
    zones: dict[str, list[int | None]] = pydantic.Field(default_factory=dict)
    gaps: tuple[str, ...] | None = None
    """The columns that were null or absent in any row, even outside the sample; None if unknown."""

    @classmethod
    def of(cls, families: Sequence[Family], sample: Cells, *, with_values: bool) -> Self:
        """A stream goes on to learn new values, so its first ones say nothing."""
        columns = _Columns(families)
        kinds, fields = columns.kinds, columns.fields
        missing = columns.missing(sample).mean(axis=1).round(4).tolist()
        plain = [f for f in fields.values() if f.kind == "categorical" and with_values]
        return cls(
            missing={name: share for name, share in zip(kinds, missing, strict=True) if share},
            common={field.column: CommonValues.of(field, sample) for field in plain},
            zones={
                name: sorted(field.dates(sample).zones(), key=str)
                for name, field in fields.items()
                if field.part
            },
        )

    def joined(self, cells: Cells) -> Self:
        common = {name: values.joined(cells) for name, values in self.common.items()}
        return self.model_copy(update={"common": common})

    def only(self, columns: Collection[str]) -> Self:
        parts = ((part, values) for part, values in self if isinstance(values, dict))
        return type(self)(
            **{part: {n: v for n, v in values.items() if n in columns} for part, values in parts},
            gaps=self.gaps and tuple(name for name in self.gaps if name in columns),
        )


class Watch:
    """Follows the batches that a model scores, to say which columns were unlike training's."""

    def __init__(self, families: Sequence[Family], usual: Usual) -> None:
        self._columns, self._usual, self._rows, self._seen = _Columns(families), usual, 0, 0
        self._missing = np.zeros(len(self._columns.kinds))
        self._filled, self._others = Counter[str](), Counter[str]()
        self._examples: dict[str, list[str]] = {}
        self._doubts: dict[str, str] = {}

    def add(self, cells: Cells) -> None:
        if not (count := cells.n_rows) or not self._columns.kinds:
            return
        if count > WATCHED_ROWS:
            rows = np.random.default_rng(0).choice(count, WATCHED_ROWS, replace=False)
            cells = Cells(cells.batch.take(rows))
        weight = count / cells.n_rows
        self._rows, self._seen = self._rows + count, self._seen + cells.n_rows
        if count > 1:  # one row shows no rise, and is often waited for
            self._missing += weight * self._columns.missing(cells).sum(axis=1)
        for name, common in self._usual.common.items():
            if name in self._columns.fields and (count > 1 or common.alike):
                self._note_values(name, common, cells, weight)
        for name, zones in self._usual.zones.items():
            self._note_zones(name, zones, cells)

    def _note_values(self, name: str, common: CommonValues, cells: Cells, weight: float) -> None:
        keys, column = common.field.hashes(cells), cells.column(name)
        filled = keys != _blank_key()
        rows = np.flatnonzero(filled & ~_among(keys, common.hashes))
        self._filled[name] += round(weight * filled.sum())
        self._others[name] += round(weight * len(rows))
        if not len(rows):
            return
        others = as_categories(column.take(rows)).unique()
        self._examples.setdefault(name, others[:2].to_pylist())
        if common.alike and len(alike := others.filter(_among(_loose_keys(others), common.alike))):
            doubt = f"holds {shown(alike[0].as_py())}, which the training data spelt differently"
            self._doubts.setdefault(name, f"{doubt}, so it counts as a new value")

    def _note_zones(self, name: str, usual: list[int | None], cells: Cells) -> None:
        if (field := self._columns.fields.get(name)) is None or not usual:
            return
        found = field.dates(cells).zones()
        found = found if field.zone is None else found & {None}
        if {zone or 0 for zone in found} - {zone or 0 for zone in usual}:
            doubt = "has a different time zone than in training"
            self._doubts.setdefault(
                name, f"{doubt}, so its times are used as written, without conversion"
            )

    def warnings(self) -> list[str]:
        found = [
            f"column {name!r} {doubt}" for name, doubt in [*self._doubts.items(), *self._risen()]
        ]
        if len(found) > _MOST_WARNINGS:
            found[_MOST_WARNINGS:] = [
                f"{len(found) - _MOST_WARNINGS:,} more columns differ from the training data"
            ]
        return found

    def _risen(self) -> Iterator[tuple[str, str]]:
        for name, count in zip(self._columns.kinds, self._missing.tolist(), strict=True):
            was = self._usual.missing.get(name, 0)
            if count and _rose(now := count / self._rows, was, self._seen, _LEAST_RISE):
                yield name, f"is missing in {now:.0%} of the rows, against {was:.0%} in training"
        for name, count in (+self._others).items():
            common, now = self._usual.common[name], count / self._filled[name]
            least = _LEAST_RISE if common.are_all else 0.6 * common.share
            seen = self._filled[name] * self._seen / self._rows
            if _rose(now, was := 1 - common.share, seen, least):
                what = "that training never saw" if common.are_all else "that were rare or unseen"
                rise = f"in {now:.0%} of the rows, against a usual {was:.0%}"
                yield name, f"has values {what}, such as {listed(self._examples[name])}, {rise}"


class RangeWatch:
    """Counts the scored rows that hold a number beyond training's range."""

    def __init__(self, families: Sequence[Family]) -> None:
        bounded = {c.name: c for c in number_columns(families) if c.low is not None}
        self._numbers = Quantities(members=tuple(Quantity(column=c) for c in bounded.values()))
        self._by_column, self._beyond, self._rows = np.zeros(len(bounded), int), 0, 0

    def add(self, cells: Cells) -> None:
        if self._numbers.members:
            is_beyond = self._numbers.beyond_range(cells)
            self._by_column += is_beyond.sum(axis=1)
            self._beyond += int(is_beyond.any(axis=0).sum())
            self._rows += cells.n_rows

    def warnings(self) -> list[str]:
        if not self._beyond:
            return []
        counts = zip(self._numbers.inputs, self._by_column.tolist(), strict=True)
        columns = [name for name, count in sorted(counts, key=lambda pair: -pair[1]) if count]
        return [
            f"{self._beyond:,} of {self._rows:,} rows hold a number beyond training's range, "
            f"and are scored as at its edge: see {listed(columns, 4)}"
        ]


def _rose(now: float, was: float, count: float, least: float) -> bool:
    """Whether a share has risen by much, and by more than chance explains."""
    usual = max(was, _LEAST_USUAL)
    surprise = count * (rel_entr(now, usual) + rel_entr(1 - now, 1 - usual))
    return now - was > least and surprise > _SURPRISE


class _Columns:
    """Each column's kind, and the field of those that are read as categories or dates."""

    def __init__(self, families: Sequence[Family]) -> None:
        kinds = {name: kind for family in families for name, kind in family.inputs.items()}
        fields = (field for family in families for field in fields_of(family))
        self.kinds = {name: kind for name, kind in kinds.items() if name not in (IDS, VALUES)}
        self.fields = {field.column: field for field in fields if not field.binned}
        self._units = {column.name: column.unit for column in number_columns(families)}

    def missing(self, cells: Cells) -> np.ndarray:
        """Which cells count as missing in the features, of shape (columns, rows)."""
        forms = cells.parsed_together(list(self.kinds)).forms
        missing = forms == MISSING
        for at, (name, kind) in enumerate(self.kinds.items()):
            if (field := self.fields.get(name)) and field.part:
                missing[at] = np.isnan(field.dates(cells).local)
            elif field:
                missing[at] = field.hashes(cells) == _blank_key()
            elif kind == "numeric" and UNREADABLE in forms[at].tobytes():
                missing[at] = np.isnan(cells.numbers(name, True, True, unit=self._units[name]))
        return missing


@cache
def _blank_key() -> np.uint64:
    return category_keys(pa.array([""]))[0]


def _loose_keys(values: pa.Array) -> np.ndarray:
    return category_keys(values, LOOSE)


def _short(keys: np.ndarray) -> np.ndarray:
    return salted(keys, "usual").astype("<u2")


def _packed(keys: np.ndarray) -> str:
    return base64.b64encode(np.unique(_short(keys)).tobytes()).decode()


def _union(*packed: str) -> str:
    shorts = np.frombuffer(b"".join(map(base64.b64decode, packed)), "<u2")
    return base64.b64encode(np.unique(shorts).tobytes()).decode()


def _among(keys: np.ndarray, packed: str) -> np.ndarray:
    return np.isin(_short(keys), np.frombuffer(base64.b64decode(packed), "<u2"))
