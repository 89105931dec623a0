"""A data set of one or many files, read as one stream of batches."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from lassoflow.configs.data import DataConfig, Location
from lassoflow.core.errors import InputError, listed
from lassoflow.datasets.readers.formats import RawFilesReader, holds_raw_files, open_reader
from lassoflow.datasets.readers.layout import Layout
from lassoflow.datasets.readers.locations import files_at, find_files, location_name, unzipped
from lassoflow.datasets.readers.reader import BadRows, NoRows, Reader, Request, RowSearch
from lassoflow.datasets.readers.streams import DataFile, fingerprinted

_HELD_OUT_NAME = re.compile(r"(?<![a-z])(test|val|valid|validation|dev)(?![a-z])|\.t\b", re.I)


class Source:
    """Rows in file order. `batches()` may be called again, and gives the same batches.

    Attributes
    ----------
    layout : how the first file is read. Its `label` is None if a table has no label column.
    files : the files' names, without credentials.
    warnings : guesses that the user should hear of; reading may add to them.
    skipped_rows : the malformed rows set aside by the latest pass.
    """

    def __init__(
        self, name: str, files: list[DataFile], request: Request, rejects: Path | None
    ) -> None:
        self.name = name
        self._files = files
        self._request = request
        self._rejects = rejects
        self.files = [file.name for file in self._files]
        self.warnings = request.warnings
        self.skipped_rows = 0
        self._first: Reader
        self._others: list[DataFile] = []
        if holds_raw_files(self._files, request):
            self._first = RawFilesReader(self._files, request)
        else:
            # Jobs that write in parts leave empty ones.
            first, *self._others = [f for f in self._files if f.head] or self._files[:1]
            self._first = open_reader(first, request)
            _warn_of_test_files(self._files, request)
            _check_kind(first, self._first.layout, request.known)
        self.layout = self._first.layout

    def fingerprint(self) -> str:
        """A hash of the files' bytes and of their folders, which may be labels or columns."""
        return fingerprinted(self._files)[0]

    def batches(self) -> Iterator[pa.Table]:
        """Tables of bounded size, none of them empty."""
        n_rows = 0
        with closing(BadRows(self._request.config, self._rejects)) as bad_rows:
            for reader in self._readers():
                for batch in reader.batches(bad_rows):
                    self.skipped_rows = bad_rows.count
                    n_rows += len(batch)
                    if len(batch):
                        yield batch
            self.skipped_rows = bad_rows.count
            bad_rows.check_share(n_rows)
        if not n_rows:
            raise NoRows(f"{self.name} has no rows")

    def place_of(self, find: Callable[[pa.Table], int | None]) -> str | None:
        """The file and line of the first row that `find` picks from a batch of a table."""
        search = RowSearch(find)
        for reader in self._readers():
            for _ in reader.batches(search):
                if search.place:
                    return search.place
        return None

    def _readers(self) -> Iterator[Reader]:
        yield self._first
        request = replace(self._request, known=self._request.known or self.layout)
        for file in self._others:
            reader = open_reader(file, request)
            _check_kind(file, reader.layout, self.layout)
            differing = sorted(set(reader.layout.columns) ^ set(self.layout.columns))
            if differing and reader.layout.format != "jsonl":
                raise InputError(
                    f"{file.name} and {self.files[0]} have different columns: only one of "
                    f"them has {listed(differing)}"
                )
            yield reader


def open_source(
    path: Location | os.PathLike[str],
    config: DataConfig | None = None,
    *,
    trained: Layout | None = None,
    rejects: Path | None = None,
) -> Source:
    """Open a file, folder, glob or URL, or a tuple of them, looking only at its start.

    With `trained`, the layout of the training data, columns get the names they had there and the
    label is optional. With `on_bad_rows: skip`, malformed rows are written to `rejects`.

    Examples
    --------
    >>> source = open_source("shop.csv", DataConfig(label="bought"))
    >>> source.layout.feature_columns, sum(map(len, source.batches()))
    (['colour', 'size', 'noise', 'shop'], 3000)
    """
    location = path if isinstance(path, tuple) else os.fspath(path)
    config = config or DataConfig()
    files, _ = data_files(location, config, trained)
    return Source(location_name(location), files, Request(config, trained), rejects)


def data_files(
    location: Location, config: DataConfig, known: Layout | None = None
) -> tuple[list[DataFile], bool]:
    """A location's files, with archives unpacked, and whether each file is one row."""
    return unpacked(stored_files(location, config), Request(config, known))


def unpacked(files: list[DataFile], request: Request) -> tuple[list[DataFile], bool]:
    """The files with each archive replaced by its members, and whether each file is one row."""
    if len(files) == 1 or not holds_raw_files(files, request):
        files = [member for file in files for member in unzipped(file)]
    return files, holds_raw_files(files, request)


def open_files(
    files: list[DataFile],
    config: DataConfig,
    *,
    trained: Layout | None = None,
    rejects: Path | None = None,
) -> Source:
    """`open_source` over some of a location's `data_files`."""
    return Source(files[0].name, files, Request(config, trained), rejects)


def stored_files(
    location: Location, config: DataConfig, list_path: Callable[[str], list[DataFile]] = files_at
) -> list[DataFile]:
    """A location's files, less the validation and test files that a training folder holds."""
    files = find_files(location, list_path)
    if location != config.path or len(files) == 1:
        return files
    held_out = (find_files(at, list_path) for at in (config.validation, config.test) if at)
    names = {os.path.abspath(file.name) for found in held_out for file in found}
    return [file for file in files if os.path.abspath(file.name) not in names] or files


def _warn_of_test_files(files: list[DataFile], request: Request) -> None:
    held_out = [file.name for file in files if _HELD_OUT_NAME.search(str(file.relative))]
    if request.known is None and 0 < len(held_out) < len(files):
        request.warn(
            f"{held_out[0]} is read as training data with the other files; "
            "name it as data.test or data.validation to hold it out"
        )


def _check_kind(file: DataFile, layout: Layout, known: Layout | None) -> None:
    """Tables stand in for each other; each sparse format numbers its features in its own way."""
    if known and (layout.is_sparse or known.is_sparse) and layout.format != known.format:
        raise InputError(f"{file.name} is {layout.format} data, but {known.format} is expected")
