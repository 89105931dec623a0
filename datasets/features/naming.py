"""Find the columns that settings refer to."""

import difflib
from collections.abc import Collection
from typing import cast, get_args

import pyarrow as pa

from lassoflow.configs.features import DatePart, FeaturesConfig
from lassoflow.core.errors import InputError
from lassoflow.datasets.readers.columns import folded, positional_name
from lassoflow.datasets.readers.layout import RESERVED_PREFIX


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
