"""Which families of features a data set gets, and what the user should know about them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from lassoflow.configs.features import DatePart, FeaturesConfig
from lassoflow.core.errors import InputError
from lassoflow.datasets.features.categories import Categories, Field
from lassoflow.datasets.features.cells import Cells
from lassoflow.datasets.features.column import Column
from lassoflow.datasets.features.featurizer import AnyFamily
from lassoflow.datasets.features.ids import SparseIds, has_id_zero
from lassoflow.datasets.features.leaks import Leak, leak_by_threshold, leak_by_value
from lassoflow.datasets.features.naming import column_and_part, table_columns, with_exact_names
from lassoflow.datasets.features.ngrams import Ngrams
from lassoflow.datasets.features.survey import Survey
from lassoflow.datasets.readers import IDS

ROWS_TO_PROVE_LEAK = 1000
MOST_VALUES_OF_A_RATING = 20


@dataclass
class Plan:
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
    labels: np.ndarray | None,
    surveys: Mapping[str, Survey],
    config: FeaturesConfig,
    *,
    n_rows: int,
    group: str | None = None,
    first_id: int = 1,
    streaming: bool = False,
) -> Plan:
    """Plan from a sample of the `n_rows` training rows, with their class codes if known."""
    config = with_exact_names(config, surveys)
    if IDS in sample.schema.names:
        limits = {} if streaming else {"min_count": config.min_count or 1, "bits": config.hashing}
        return Plan([SparseIds.model_validate({"first_id": first_id, **limits})])
    cells = Cells(sample)
    columns = {n: Column(n, cells, s, config, n_rows, streaming) for n, s in surveys.items()}
    crosses = [[column_and_part(member, columns) for member in cross] for cross in config.crosses]
    crossed = {name for cross in crosses for name, _ in cross}
    used = [column for column in columns.values() if _is_used(column, crossed, group)]
    plan = Plan(kinds=dict.fromkeys(columns, "ignore"))
    has_documents = any(column.inference.kind in ("text", "bytes") for column in used)
    for column in used:
        leak = None if labels is None else _find_leak(column, labels)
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


def plan_stream(batch: pa.Table, config: FeaturesConfig, labels: np.ndarray | None) -> Plan:
    if labels is not None and (labels >= 0).any():
        batch, labels = batch.filter(labels >= 0), labels[labels >= 0]
    else:
        labels = None
    cells = Cells(batch)
    surveys = {name: Survey.of(cells, name, "the stream") for name in table_columns(batch.schema)}
    first_id = 0 if has_id_zero(batch) else 1
    return plan_features(
        batch, labels, surveys, config, n_rows=batch.num_rows, first_id=first_id, streaming=True
    )


def _is_used(column: Column, crossed: Collection[str], group: str | None) -> bool:
    if column.name in column.config.columns:
        return column.options.kind != "ignore"
    # A group's own name says nothing about the groups that are held out.
    return column.name != group and (
        column.name in crossed or column.config.other_columns == "infer"
    )


def _crosses(
    crosses: list[list[tuple[str, DatePart | None]]],
    columns: Mapping[str, Column],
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


def _find_leak(column: Column, labels: np.ndarray) -> Leak | None:
    if column.inference.kind == "numeric":
        numbers = column.number.read(column.sample)
        return leak_by_value(numbers, labels) or leak_by_threshold(numbers, labels)
    if column.inference.kind in ("categorical", "date"):
        return leak_by_value(Field(column=column.name).keys(column.sample), labels)
    return None


def _is_rating(column: Column, leak: Leak) -> bool:
    """A flawless score or tag beside a document is what the document's label was made from."""
    flawless = leak.errors == 0 and leak.rows >= ROWS_TO_PROVE_LEAK
    asked_for = column.name in column.config.columns
    return flawless and leak.n_values <= MOST_VALUES_OF_A_RATING and not asked_for


def _warnings(column: Column, leak: Leak | None) -> list[str]:
    survey, notes = column.survey, []
    if column.inference.reason:
        notes.append(f"{column.inference.reason}; features.columns.{column.name} sets its kind")
    if column.inference.kind == "numeric" and survey.words:
        notes.append(
            f"has {survey.words:,} cells that are not numbers and count as missing, "
            f"such as {survey.first_word}"
        )
    if column.inference.kind == "numeric" and survey.first_formatted:
        notes.append(
            f"has formatted numbers, such as {survey.first_formatted}; currency signs are "
            "dropped, (5) is -5 and 5% is 0.05"
        )
    if column.inference.kind == "bytes" and survey.longest > column.max_bytes:
        notes.append(
            f"has values of up to {survey.longest:,} bytes, of which the first "
            f"{column.max_bytes:,} are read; features.columns.{column.name}.max_bytes sets that"
        )
    if leak:
        notes.append(
            f"gives the label away in {leak.rows - leak.errors:,} of {leak.rows:,} rows checked; "
            f"unless it is known before the label, set features.columns.{column.name}=ignore"
        )
    return [f"column {column.name!r} {note}" for note in notes]
