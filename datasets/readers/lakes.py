"""Tables with a log, whose folders may hold files that are no longer part of them."""

import glob
import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
from fsspec import AbstractFileSystem

from lassoflow.core.errors import InputError, optional
from lassoflow.core.redaction import redact
from lassoflow.datasets.readers.arrow import plain_columns
from lassoflow.datasets.readers.copies import Copies
from lassoflow.datasets.readers.streams import DataFile

DELTA_LOG = "_delta_log"
_UNREAD = {
    "Hudi": re.compile(r"/\.hoodie(/|$)"),
    "Iceberg": re.compile(r"/metadata/[^/]*\.metadata\.json(\.gz)?$"),
}


def current_files(
    system: AbstractFileSystem,
    folder: str,
    listing: Sequence[str],
    files: dict[str, DataFile],
    version: int | None,
    copies: Copies,
) -> list[DataFile]:
    """A folder's `files`, given by path, less those that a Delta table lacks at `version`."""
    while "=" in posixpath.basename(folder):
        folder = posixpath.dirname(folder)
    around = [path for name in (DELTA_LOG, ".hoodie") if system.exists(path := f"{folder}/{name}")]
    if posixpath.basename(folder) == "data":
        around += system.glob(f"{glob.escape(posixpath.dirname(folder))}/metadata/*.metadata.json")
    paths = [*around, *listing]
    for kind, mark in _UNREAD.items():
        if found := next(filter(None, map(mark.search, paths)), None):
            table = redact(found.string[: found.start()])
            raise InputError(f"{table} is an Apache {kind} table; export it as Parquet or Delta")
    roots = {path.partition(f"/{DELTA_LOG}")[0] for path in paths if f"/{DELTA_LOG}/" in f"{path}/"}
    if version is not None and not roots:
        raise InputError(f"data.version is for a Delta table, and {redact(folder)} is none")
    current, others = [], dict(files)
    for root in sorted(roots):
        own = {path: others.pop(path) for path in files if path.startswith(f"{root}/")}
        is_whole = any(path.startswith(f"{root}/{DELTA_LOG}/") for path in listing)
        current += _delta_files(system, root, own, is_whole, version, copies)
    return [*others.values(), *current]


def _delta_files(
    system: AbstractFileSystem,
    root: str,
    files: dict[str, DataFile],
    is_whole: bool,
    version: int | None,
    copies: Copies,
) -> list[DataFile]:
    url = root if "file" in system.protocol else system.unstrip_protocol(root)
    deltalake = optional("deltalake", f"reading the Delta table {redact(url)}", "delta")
    table = deltalake.DeltaTable(url, version=version)
    columns = table.metadata().partition_columns
    actions = pa.table(table.get_add_actions(flatten=True))
    actions = actions.select(
        ["modification_time", "path", *(f"partition.{name}" for name in columns)]
    )
    found, is_complete = [], True
    # In the order of their writing, so that an appended table begins as it did.
    for _, path, *values in sorted(
        (row.values() for row in actions.to_pylist()), key=lambda row: [*row][:2]
    ):
        if file := files.get(f"{root}/{unquote(path)}") or files.get(f"{root}/{path}"):
            found.append(replace(file, partitions=dict(zip(columns, values, strict=True))))
        is_complete &= bool(file)
    if not _holds_plain_files(table) or (is_whole and not is_complete):
        if not is_whole:
            raise InputError(
                f"{redact(url)} is a Delta table that can only be read whole: name that folder"
            )
        found = copies.of_tables((url, table.version()), url, "delta", _scanned(table))
    return [replace(file, made_from="delta", table_version=table.version()) for file in found]


def _holds_plain_files(table: Any) -> bool:
    """False where the log also deletes single rows, or renames columns."""
    is_mapped = table.metadata().configuration.get("delta.columnMapping.mode", "none") != "none"
    has_vectors = "deletionVectors" in (table.protocol().reader_features or [])
    return not (is_mapped or (has_vectors and pa.table(table.deletion_vectors()).num_rows))


def _scanned(table: Any) -> Iterator[pa.Table]:
    for batch in pa.RecordBatchReader.from_stream(table.scan()):
        yield plain_columns(pa.Table.from_batches([batch]), None)
