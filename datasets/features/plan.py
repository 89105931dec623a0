"""Which families of features a data set gets, and what the user should know about them."""

import difflib
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import cast, get_args

import numpy as np
import pyarrow as pa

from lassoflow.configs.features import DatePart, FeaturesConfig
from lassoflow.core.errors import InputError, listed
from lassoflow.datasets.features.categories import Categories, Field
from lassoflow.datasets.features.cells import Cells
from lassoflow.datasets.features.ids import SparseIds, has_id_zero
from lassoflow.datasets.features.leaks import Degree, Leak, column_leaks
from lassoflow.datasets.features.ngrams import Ngrams
from lassoflow.datasets.features.ordered_crosses import ordered_cross
from lassoflow.datasets.features.planner import AnyFamily, ColumnPlanner, TableSample
from lassoflow.datasets.features.rules import Check
from lassoflow.datasets.features.spellings import as_categories
from lassoflow.datasets.features.stats import CellStats, cell_stats
from lassoflow.datasets.features.summaries import number_summaries
from lassoflow.datasets.features.term_leaks import term_leaks
from lassoflow.datasets.features.usual import Usual
from lassoflow.datasets.readers.columns import folded, positional_name
from lassoflow.datasets.readers.layout import IDS, RESERVED_PREFIX
from lassoflow.datasets.sampling import Sample
from lassoflow.datasets.strings import without_typing

MOST_VALUES_COMPARED = 2000
MOST_CROSSABLE_COLUMNS = 2000
_IF_LATE = "unless it is known before the label, "


@dataclass
class FeaturePlan:
    families: list[AnyFamily] = field(default_factory=list)
    kinds: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    identifiers: set[str] = field(default_factory=set)
    usual: Usual | None = None
    crossable: list[Field] = field(default_factory=list)

    @property
    def inputs(self) -> list[str]:
        return list(dict.fromkeys(name for family in self.families for name in family.inputs))

    @property
    def content_columns(self) -> list[str]:
        """The columns by which two rows count as the same. A document's ID is not among them."""
        has_documents = any(isinstance(family, Ngrams) for family in self.families)
        return [name for name in self.inputs if not (has_documents and name in self.identifiers)]


def plan_features(
    table: TableSample,
    all_rows: Callable[[list[str]], Iterable[pa.Table]],
    column_stats: Mapping[str, CellStats],
    config: FeaturesConfig,
    *,
    group: str | None = None,
    first_id: int = 1,
) -> FeaturePlan:
    """Plan from a sample. `all_rows` of some columns are read only to learn their stray cells."""
    cells, streaming = table.cells, table.streaming
    config = with_exact_names(config, column_stats)
    if cells.has(IDS):
        limits = {} if streaming else {"min_count": config.min_count or 1, "bits": config.hashing}
        ids = SparseIds.model_validate({"first_id": first_id, **limits})
        plan, ids = FeaturePlan(), ids.with_shifts_for(cells)
        plan.families.append(_without_leaks(ids, table, plan, keep=config.keep_leaks))
        return plan
    names = list(column_stats)
    # Without a header, a first column has no name either.
    has_header = not all(re.fullmatch(r"column_\d+", name) for name in names)
    summaries = number_summaries(cells.parsed_together(names).values)
    columns = {
        name: ColumnPlanner(name, table, stats, numbers, config, has_header)
        for (name, stats), numbers in zip(column_stats.items(), summaries, strict=True)
    }
    crosses = [[column_and_part(member, columns) for member in cross] for cross in config.crosses]
    crossed = {name for cross in crosses for name, _ in cross}
    used = [column for column in columns.values() if _is_used(column, crossed, group)]
    read = {column.name: column for column in used} | {name: columns[name] for name in crossed}
    with_strays = [column for column in read.values() if column.may_have_strays]
    for batch in map(Cells, all_rows([c.name for c in with_strays]) if with_strays else ()):
        for column in with_strays:
            distinct = batch.distinct(column.name)
            column.note_strays(distinct.cells if distinct else batch)
    _note_gaps(read.values(), map(Cells, table.learned))
    plan = FeaturePlan(kinds=dict.fromkeys(columns, "ignore"))
    kept = columns.keys() if config.keep_leaks else config.columns.keys() | crossed
    leaks, left_out = _leaking(used, table, kept)
    for column in used:
        kind, leak = column.inference.kind, leaks.get(column.name)
        if column.name in left_out:
            plan.warnings.append(
                f"column {column.name!r} {leak}, so it is left out; "
                f"to use it, set features.columns.{column.name}={kind}"
            )
            continue
        # A URL's runs of characters would still hold a word that is left out.
        keep = column.name in kept or kind == "url"
        plan.families += [_without_leaks(f, table, plan, keep=keep) for f in column.families()]
        if not column.time_count or column.time_count.helps:
            plan.kinds[column.name] = column.inference.kind
            plan.warnings += _warnings(column, leak)
        elif table.timeline and column.name != table.timeline.clock:
            plan.warnings.append(
                f"column {column.name!r} only counts time and does not help on later rows, "
                f"so it is left out; to use it, set features.columns.{column.name}={kind}"
            )
        if column.inference.identifier:
            plan.identifiers.add(column.name)
        elif not streaming and len(used) <= MOST_CROSSABLE_COLUMNS:
            plan.crossable += column.crossable()
    plan.families += _crosses(crosses, columns, config, table)
    plan.usual = None if streaming else Usual.of(plan.families, cells, with_values=True)
    return plan


def plan_stream(batch: pa.Table, config: FeaturesConfig, labels: np.ndarray | None) -> FeaturePlan:
    cells = Cells(batch)
    column_stats = cell_stats(cells, table_columns(batch.schema), "the stream")
    first_id = 0 if has_id_zero(batch) else 1
    labelled = None if labels is None else Sample(cells, labels, 0 * labels, np.ones(len(labels)))
    table = TableSample(cells, labelled, batch.num_rows, streaming=True)
    return plan_features(table, lambda _: [batch], column_stats, config, first_id=first_id)


def _note_gaps(columns: Iterable[ColumnPlanner], batches: Iterator[Cells]) -> None:
    """Reads no further than it must, which is seldom past the first batch."""
    while (columns := [c for c in columns if c.may_have_gaps]) and (cells := next(batches, None)):
        for column in columns:
            column.note_gaps(cells)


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
    table: TableSample,
) -> list[AnyFamily]:
    families: dict[frozenset[Field | Check], AnyFamily] = {}
    for cross in crosses:
        fields = tuple(dict.fromkeys(columns[name].field(part) for name, part in cross))
        if len(fields) < 2:
            raise InputError(f"features.crosses: {cross[0][0]!r} is crossed only with itself")
        ordered = {f: f.binned for f in fields if f.binned and f.binned.monotone}
        if len(fields := tuple(f for f in fields if f not in ordered)) > 1:
            family = Categories(fields=fields) if table.streaming else cross_of(fields, config)
            families.setdefault(frozenset(fields), family)
        for rule in ordered_cross([*ordered.values()], fields, table.cells) if ordered else ():
            families.setdefault(frozenset(rule.checks), rule)
    return list(families.values())


def cross_of(fields: tuple[Field, ...], config: FeaturesConfig) -> Categories:
    return Categories(fields=fields, min_count=config.min_count or 1, bits=config.hashing)


def _leaking(
    used: list[ColumnPlanner], table: TableSample, kept: Collection[str]
) -> tuple[dict[str, Leak], set[str]]:
    """The columns that give the label away or nearly so, and those of them to leave out."""
    if not table.labelled:
        return {}, set()
    kinds = {c.name: c.inference.kind for c in used if c.inference.kind != "ignore"}
    found = column_leaks(table.labelled, kinds)
    found = {name: leak for name, leak in found.items() if leak.degree >= Degree.NEAR}
    proven = {name for name, leak in found.items() if leak.is_proven_by(table.n_rows)}
    others = (column for column in used if column.name in kinds and column.name not in proven)
    return found, proven - {*kept} if proven and any(c.may_tell for c in others) else set()


def _without_leaks(
    family: AnyFamily, table: TableSample, plan: FeaturePlan, *, keep: bool
) -> AnyFamily:
    """The family without its words or items that give the label away, which the plan names."""
    found = term_leaks(table.labelled, family) if table.labelled else []
    proven = [t for t in found if t.leak.is_proven_by(table.n_rows, is_term=True) and not keep]
    barred = {key for term in proven for key in term.barred}
    others = [t for t in found if t.leak.degree >= Degree.NEAR and barred.isdisjoint(t.barred)]
    left_out = ", so it is left out; to use it, set features.keep_leaks=true"
    endings = left_out, f"; {_IF_LATE}remove it from the data"
    for terms, ending in zip((proven, others), endings, strict=True):
        if terms:
            more = f" (like {listed([term.name for term in terms[1:]], 3)})" if terms[1:] else ""
            plan.warnings.append(f"feature {terms[0].name!r}{more} {terms[0].leak}{ending}")
    return family.model_copy(update={"left_out": tuple(sorted(barred))}) if barred else family


def _warnings(column: ColumnPlanner, leak: Leak | None) -> list[str]:
    stats, notes, has_strays = column.stats, [], not column.holds_truths
    if column.kinds[:2] == ["categorical", "numeric"]:
        notes.append(
            "may hold codes or quantities, so it is read both ways; "
            f"features.columns.{column.name} sets its kind"
        )
    elif column.inference.reason:
        notes.append(f"{column.inference.reason}; features.columns.{column.name} sets its kind")
    if (
        has_strays
        and column.inference.kind == "numeric"
        and stats.words
        and not column.inference.unit
    ):
        notes.append(
            f"has {stats.words:,} cells that are not numbers and count as missing, "
            f"such as {stats.first_word}"
        )
    elif has_strays and column.inference.kind in ("numeric", "date") and column.strays:
        what = "dates" if column.inference.kind == "date" else "numbers"
        notes.append(
            f"has cells that are not {what} and count as missing: {listed(column.strays, 4)}"
        )
    if column.inference.kind == "numeric" and stats.first_formatted:
        notes.append(
            f"has formatted numbers, such as {stats.first_formatted}; currency signs are "
            "dropped, (5) is -5 and 5% is 0.05"
        )
    if column.inference.kind == "categorical" and (alike := _variants(column)):
        notes.append(f"has values that look alike, such as {listed(alike, 4)}; they are kept apart")
    if column.inference.kind == "bytes" and stats.longest > column.max_bytes:
        notes.append(
            f"has values of up to {stats.longest:,} bytes, of which the first "
            f"{column.max_bytes:,} are read; features.columns.{column.name}.max_bytes sets that"
        )
    if leak:
        notes.append(f"{leak}; {_IF_LATE}set features.columns.{column.name}=ignore")
    return [f"column {column.name!r} {note}" for note in notes]


def _variants(column: ColumnPlanner) -> list[str]:
    """The first few values that differ only as typing varies."""
    spellings = defaultdict(list)
    values = as_categories(column.cells, column.field().ignored).unique()
    for value in values[:MOST_VALUES_COMPARED].to_pylist():
        spellings[without_typing(value)].append(value)
    return next((alike for plain, alike in spellings.items() if len(plain) > 1 and alike[1:]), [])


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
