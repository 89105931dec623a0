"""Tables with a log, whose folders may hold files that are no longer part of them."""

import glob
import os
import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
from fsspec import AbstractFileSystem
from fsspec.utils import glob_translate

from lassoflow.core.errors import InputError, optional, shown
from lassoflow.core.redaction import redact
from lassoflow.datasets.readers.arrow import plain_columns
from lassoflow.datasets.readers.copies import Copies
from lassoflow.datasets.readers.streams import DataFile

DELTA_LOG = "_delta_log"
_PART = re.compile(r"/part-[^/]*\.parquet$")
_UNREAD = {
    "Hudi": re.compile(r"/\.hoodie(/|$)"),
    "Iceberg": re.compile(r"/metadata/[^/]*\.metadata\.json(\.gz)?$"),
}


def table_folder(path: str) -> str:
    """The path without its partitions and wildcards, which is where a table's log would be."""
    folder = re.split(r"/[^/]*[*?\[]", path)[0].rstrip("/").removeprefix("file://")
    folder = _above_partitions(folder)
    return folder if "://" in folder else os.path.abspath(os.path.expanduser(folder))


def refuse_zipped_table(archive: str, members: Sequence[str]) -> None:
    """Refuse a zipped table: its log cannot be read there, and its files may hold deleted rows."""
    _refuse_unread([f"{archive}/{member}" for member in members])
    if any(DELTA_LOG in member.split("/") for member in members):
        raise InputError(f"{archive} holds a Delta table; unpack it, and give the table's folder")


def _refuse_unread(paths: Sequence[str]) -> None:
    for kind, mark in _UNREAD.items():
        if found := next(filter(None, map(mark.search, paths)), None):
            table = redact(found.string[: found.start()])
            raise InputError(f"{table} is an Apache {kind} table; export it as Parquet or Delta")


def current_files(
    system: AbstractFileSystem,
    folder: str,
    pattern: str | None,
    listing: Sequence[str],
    files: dict[str, DataFile],
    version: int | None,
    copies: Copies,
) -> list[DataFile]:
    """A folder's `files`, given by path, without those that a Delta table lacks at `version`.

    `pattern` is the glob that chose them, if one did.
    """
    selected = re.compile(glob_translate(pattern or glob.escape(folder)))
    folder = _above_partitions(folder)
    # A glob may match the files of several tables, and none of their logs.
    parts = (path for path in files if pattern and _PART.search(path))
    tops = {folder, *(_above_partitions(posixpath.dirname(path)) for path in parts)}
    marks = (f"{top}/{name}" for top in tops for name in (DELTA_LOG, ".hoodie"))
    around = [path for path in marks if system.exists(path)]
    if posixpath.basename(folder) == "data":
        around += system.glob(f"{glob.escape(posixpath.dirname(folder))}/metadata/*.metadata.json")
    _refuse_unread(paths := [*around, *listing])
    roots = {path.partition(f"/{DELTA_LOG}")[0] for path in paths if f"/{DELTA_LOG}/" in f"{path}/"}
    if version is not None and not roots and files:
        raise InputError(f"data.version is for a Delta table, and {redact(folder)} is not one")
    current, others = [], dict(files)
    for root in sorted(roots):
        inside = {path: others.pop(path) for path in files if path.startswith(f"{root}/")}
        is_whole = any(path.startswith(f"{root}/{DELTA_LOG}/") for path in listing)
        current += _delta_files(
            system, root, inside, None if is_whole else selected, version, copies
        )
    return [*others.values(), *current]


def _above_partitions(folder: str) -> str:
    while "=" in posixpath.basename(folder):
        folder = posixpath.dirname(folder)
    return folder


def _delta_files(
    system: AbstractFileSystem,
    root: str,
    files: dict[str, DataFile],
    part: re.Pattern[str] | None,
    version: int | None,
    copies: Copies,
) -> list[DataFile]:
    """The files of one Delta table. `part` matches those that were asked for; None means all."""
    url = root if "file" in system.protocol else system.unstrip_protocol(root)
    deltalake = optional("deltalake", f"reading the Delta table {redact(url)}", "delta")
    table = deltalake.DeltaTable(url, version=version)
    columns = table.metadata().partition_columns
    actions = pa.table(table.get_add_actions(flatten=True))
    actions = actions.select(
        ["modification_time", "path", *(f"partition.{name}" for name in columns)]
    )
    found, are_plain = [], _holds_plain_files(table)
    # In the order of their writing, so that an appended table begins as it did.
    for _, path, *values in sorted(
        (row.values() for row in actions.to_pylist()), key=lambda row: [*row][:2]
    ):
        if file := files.get(f"{root}/{unquote(path)}") or files.get(f"{root}/{path}"):
            found.append(replace(file, partitions=dict(zip(columns, values, strict=True))))
        elif "://" in path or path.startswith("/"):  # as in a clone of another table
            are_plain = False
        elif _is_selected(at := f"{root}/{unquote(path)}", part) and not system.exists(at):
            raise InputError(
                f"version {table.version()} of the Delta table {redact(url)} needs the file "
                f"{shown(path)}, which is gone; if it was vacuumed, choose a later data.version"
            )
        elif part is None:
            are_plain = False
    if not are_plain:
        if part is not None:
            raise InputError(
                f"{redact(url)} is a Delta table that can only be read whole; give its folder"
            )
        found = copies.of_tables((url, table.version()), url, "delta", _scanned(table))
    names = tuple(
        plain_columns(pa.schema(table.schema().to_arrow()).empty_table(), None).column_names
    )
    return [
        replace(file, made_from="delta", table_version=table.version(), table_columns=names)
        for file in found
    ]


def _is_selected(path: str, part: re.Pattern[str] | None) -> bool:
    return part is None or any(part.match(str(p)) for p in (path, *PurePosixPath(path).parents))


def _holds_plain_files(table: Any) -> bool:
    """Whether the files can be read directly: the log deletes no rows and renames no columns."""
    is_mapped = table.metadata().configuration.get("delta.columnMapping.mode", "none") != "none"
    has_vectors = "deletionVectors" in (table.protocol().reader_features or [])
    return not (is_mapped or (has_vectors and pa.table(table.deletion_vectors()).num_rows))


def _scanned(table: Any) -> Iterator[pa.Table]:
    for batch in pa.RecordBatchReader.from_stream(table.scan()):
        yield plain_columns(pa.Table.from_batches([batch]), None)
