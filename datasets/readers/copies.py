"""Local copies of what may not give the same rows twice: web files, and the results of queries."""

import os
import posixpath
import tempfile
from collections.abc import Callable, Hashable, Iterable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path, PurePosixPath
from typing import IO, Any

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
from fsspec import AbstractFileSystem

from lassoflow.core.errors import InputError
from lassoflow.core.redaction import reaching, redact
from lassoflow.datasets.readers.streams import DataFile, open_naming

Info = dict[str, Any]  # what fsspec tells of a path
_STAMPS = ("ETag", "etag", "generation", "md5Hash", "LastModified", "mtime", "created")


class Copies:
    """Makes each copy once, and remembers a failure. If `lazy`, a URL is fetched when read.

    The copies are deleted when `held` is closed.
    """

    def __init__(self, held: ExitStack, lazy: bool) -> None:
        self._held, self._lazy = held, lazy
        self._made: dict[Hashable, list[DataFile] | InputError] = {}

    def of_url(self, url: str) -> DataFile:
        return self._once(url, url, self._described if self._lazy else self._fetched)[0]

    def of_tables(
        self, key: Hashable, location: str, made_from: str, tables: Iterable[pa.Table]
    ) -> list[DataFile]:
        """Save tables as Parquet, starting a new file wherever the columns' types change."""

        def write(location: str) -> list[DataFile]:
            files, n_rows = list[DataFile](), 0
            for schema, alike in groupby(tables, lambda table: table.schema):
                name = redact(location) + f" from row {n_rows + 1:,}" * bool(files)
                with self._new_file() as copy, pq.ParquetWriter(copy, schema) as writer:
                    for table in alike:
                        writer.write_table(table)
                        n_rows += len(table)
                files.append(replace(_as_data(copy.name, name), made_from=made_from))
            return files

        return self._once(key, location, write)

    def _once(
        self, key: Hashable, location: str, make: Callable[[str], list[DataFile]]
    ) -> list[DataFile]:
        if key not in self._made:
            try:
                with reaching(location):
                    self._made[key] = make(location)
            except InputError as error:
                self._made[key] = error
        if isinstance(found := self._made[key], InputError):
            raise found
        return found

    def _fetched(self, url: str) -> list[DataFile]:
        with self._new_file() as copy:
            _web().get_file(url, copy)
        return [_as_data(copy.name, redact(url))]

    def _described(self, url: str) -> list[DataFile]:
        info, name = _web().info(url), redact(url)

        def open_stored() -> IO[bytes]:
            return self._once(("fetched", url), url, self._fetched)[0].open_stored()

        stamp = stamp_of(info) if name == url else None  # a query may be all that tells two apart
        return [DataFile(name, _last_part(name), info["size"] or 0, open_stored, stamp=stamp)]

    def _new_file(self) -> IO[bytes]:
        descriptor, path = tempfile.mkstemp(prefix="lassoflow-")
        os.close(descriptor)
        self._held.callback(Path(path).unlink, missing_ok=True)
        return open(path, "wb")


def _as_data(path: str, name: str) -> DataFile:
    opener = partial(open_naming, open, path, name)
    return DataFile(name, _last_part(name), os.path.getsize(path), opener)


def stamp_of(info: Info) -> str | None:
    """A remote file's size, and its ETag or failing that its time."""
    return next((f"{info.get('size')} {info[key]}" for key in _STAMPS if info.get(key)), None)


def _last_part(name: str) -> PurePosixPath:
    return PurePosixPath(posixpath.basename(name))


def _web() -> AbstractFileSystem:
    from aiohttp import ClientTimeout

    # Give up on a silent server, but never on a long download.
    timeout = ClientTimeout(total=None, sock_connect=30, sock_read=120)
    return fsspec.filesystem("http", client_kwargs={"timeout": timeout, "trust_env": True})
